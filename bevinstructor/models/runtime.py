"""Where a model runs, and in what precision."""

import torch
from torch import nn

from bevinstructor.config import Device, Precision
from bevinstructor.errors import InputError


def pick_device(choice: Device) -> torch.device:
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but PyTorch sees no GPU. Set device=cpu, or install a CUDA build of torch.")
    use_gpu = choice != "cpu" and torch.cuda.is_available()
    return torch.device("cuda", torch.cuda.current_device()) if use_gpu else torch.device("cpu")


def pick_dtype(choice: Precision, device: torch.device) -> torch.dtype:
    """auto is bf16 where the hardware multiplies it natively."""
    if choice == "auto":
        gpu = device.type == "cuda"
        native = torch.cuda.is_bf16_supported(False) if gpu else torch.cpu._is_avx512_bf16_supported()
        choice = "bf16" if native else "fp32"
    return torch.bfloat16 if choice == "bf16" else torch.float32


def place[M: nn.Module](model: M, device: torch.device, dtype: torch.dtype) -> M:
    """Casts parameters only: rotary frequencies and the BEV's geometry stay in fp32."""
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    return model.to(device)
