"""A layer's elementwise steps, with backward passes that keep few activations. N tokens, F features."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Activation = Callable[[Tensor], Tensor]


def scaled(x: Tensor, offset: Tensor | None) -> Tensor:
    """`x` times a scale vector, which is given as its offset from 1."""
    return x if offset is None else torch.addcmul(x, x, offset)


class FrozenNorm(nn.Module):
    """The base model's RMS norm."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.weight: Tensor = stock.weight
        self.eps: float = stock.variance_epsilon

    def factor(self, x: Tensor) -> Tensor:
        """One over each row's root mean square, in fp32."""
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
        return length.square_().div_(x.shape[-1]).add_(self.eps).rsqrt_()

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.requires_grad:
            return _Normed.apply(x, self)
        return torch.rms_norm(x, x.shape[-1:], self.weight, self.eps)


class _Normed(torch.autograd.Function):
    """On a CPU, PyTorch's own norm would keep two fp32 copies of its input."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, norm: FrozenNorm) -> Tensor:
        exact = x.to(torch.float32, copy=True)
        factor = norm.factor(exact)
        unit = exact.mul_(factor).to(x.dtype)
        ctx.save_for_backward(unit, factor, norm.weight)
        return unit * norm.weight

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        unit, factor, weight = ctx.saved_tensors
        grad = grad * weight
        along = (grad * unit).mean(-1, keepdim=True)
        return grad.addcmul_(unit, along, value=-1).mul_(factor.to(grad.dtype)), None


def _unscale(grad_NF: Tensor, raw_NF: Tensor, offset: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The gradients of `scaled`'s two inputs. Overwrites `grad_NF`."""
    if offset is None:
        return grad_NF, None
    of_offset = (grad_NF * raw_NF).sum(0)
    return grad_NF.addcmul_(grad_NF, offset), of_offset


class _Gated(torch.autograd.Function):
    """Keeps its two inputs, where autograd would keep five tensors of this, the widest, size."""

    @staticmethod
    def forward(ctx: Any, activation: Activation, gate: Tensor, up: Tensor, *offsets: Tensor | None) -> Tensor:
        ctx.activation = activation
        ctx.save_for_backward(gate, up, *offsets)
        return scaled(activation(scaled(gate, offsets[0])) * up, offsets[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        gate, up, gate_offset, up_offset = ctx.saved_tensors
        before = scaled(gate, gate_offset).detach().requires_grad_()
        with torch.enable_grad():
            after = ctx.activation(before)
        of_up, of_up_offset = _unscale(grad * after, up, up_offset)
        (of_before,) = torch.autograd.grad(after, before, scaled(grad * up, up_offset))
        of_gate, of_gate_offset = _unscale(of_before, gate, gate_offset)
        return None, of_gate, of_up, of_gate_offset, of_up_offset


def gated(activation: Activation, gate_NF: Tensor, up_NF: Tensor, *offsets: Tensor | None) -> Tensor:
    """SwiGLU's product, with the offsets of a scale vector for each side."""
    return _Gated.apply(activation, gate_NF, up_NF, *offsets)


def rotate(x_NHC: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    return (x_NHC * cos).addcmul_(x_NHC.roll(x_NHC.shape[-1] // 2, -1), signed_sin)
