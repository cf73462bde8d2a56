"""Groups of tensors that move between devices, or to a file, as one."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import save


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy from pageable memory would make the host wait for all the work that the GPU has queued."""
    if tensor.is_cpu and device.type == "cuda":
        with torch.cuda.device(device):  # or a new thread would pin on the first GPU
            return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@dataclass
class Tensors:
    def to(self, device: torch.device) -> Self:
        def moved(value: Any) -> Any:
            if isinstance(value, list):
                return [moved(item) for item in value]
            if isinstance(value, torch.Tensor):
                return send(value, device)
            return value.to(device) if isinstance(value, Tensors) else value

        return replace(self, **{field.name: moved(getattr(self, field.name)) for field in fields(self)})


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    """safetensors' own writer would hide a full disk in an error of its own."""
    path.write_bytes(save(dict(tensors)))
