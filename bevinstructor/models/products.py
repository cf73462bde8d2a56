"""Linear layers whose weights will not change again. N tokens, I inputs, O outputs."""

import math
from functools import cache, reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bevinstructor.errors import InputError

USUAL_ROWS = 64  # what oneDNN lays weights out for
LIMIT = 126  # not 127, so that rounding in bf16 cannot leave int8's range
CUDA_ROWS = 32  # cuBLAS multiplies integers only in more than 16 rows


def check_int8(device: torch.device) -> None:
    if device.type == "cpu" and not (torch.backends.mkldnn.is_available() and torch.cpu._is_vnni_supported()):
        raise InputError("quantize is int8, but this CPU lacks AVX-512 VNNI, so it would be slower. Remove quantize.")


def _has_onednn(weight: Tensor) -> bool:
    usable = weight.is_cpu and torch.backends.mkldnn.is_available()
    return usable and (weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())


class FixedLinear(nn.Module):
    """On a CPU, the weights are laid out for oneDNN once. Otherwise every product would begin by doing that."""

    def __init__(self, weight_OI: Tensor, bias_O: Tensor | None = None) -> None:
        super().__init__()
        self.onednn, self.bias = _has_onednn(weight_OI), bias_O
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight_OI, USUAL_ROWS) if self.onednn else weight_OI

    def forward(self, x: Tensor) -> Tensor:
        if self.onednn:
            return torch.ops.mkldnn._linear_pointwise.default(x, self.weight, self.bias, "none", [], "")
        return F.linear(x, self.weight, self.bias)


@cache
def _hadamard(size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    return reduce(torch.kron, [pair] * (size.bit_length() - 1), torch.ones(1, 1)).to(device, dtype)


def _rounded(rows: Tensor, mixer: Tensor) -> tuple[Tensor, Tensor]:
    """The mixed rows as int8, and what each was multiplied by to fill the range."""
    mixed = (rows.reshape(-1, len(mixer)) @ mixer).view(rows.shape)
    gain = mixed.abs().amax(-1, keepdim=True).clamp_min_(1e-12).reciprocal_().mul_(LIMIT)
    return mixed.mul_(gain).round_().to(torch.int8), gain


class Int8Linear(nn.Module):
    """Weights and inputs in int8, with a scale for each output and for each token.

    A LLaMA's activations have a few huge channels, which would leave the rest no precision. So both sides are first
    mixed by a Hadamard matrix, which spreads those channels out and cancels in the product. It needs no calibration.
    """

    def __init__(self, weight_OI: Tensor, bias_O: Tensor | None = None) -> None:
        super().__init__()
        size, device = math.gcd(weight_OI.shape[1], 128), weight_OI.device
        self.mixer, self.bias = _hadamard(size, device, weight_OI.dtype), bias_O
        self.weight, gain = _rounded(weight_OI.float(), _hadamard(size, device, torch.float32))
        self.scale_O = 1 / (size * gain.flatten())
        # Without VNNI, oneDNN's sums of products saturate.
        self.onednn = _has_onednn(weight_OI) and torch.cpu._is_vnni_supported()
        if self.onednn:
            self.zero_O = torch.zeros(len(weight_OI), dtype=torch.int64)
            self.weight = torch.ops.onednn.qlinear_prepack(self.weight, [USUAL_ROWS, weight_OI.shape[1]])

    def forward(self, x_NI: Tensor) -> Tensor:
        whole_NI, gain_N1 = _rounded(x_NI, self.mixer)
        if self.onednn:
            inputs = whole_NI.view(torch.uint8).add_(128), 1.0, 128  # it has no fast kernel for signed inputs
            weights = self.weight, self.scale_O, self.zero_O
            out = torch.ops.onednn.qlinear_pointwise.default(
                *inputs, *weights, None, 1.0, 0, x_NI.dtype, "none", [], ""
            )
        else:
            sums = torch._int_mm(F.pad(whole_NI, (0, 0, 0, -len(x_NI) % CUDA_ROWS)), self.weight.T)
            out = (sums[: len(x_NI)] * self.scale_O).to(x_NI.dtype)
        return out.div_(gain_N1) if self.bias is None else torch.addcdiv(self.bias, out, gain_N1)
