"""Cross-entropy through a frozen output head, without ever holding all the logits."""

from typing import Any

import torch
from torch import Tensor

CHUNK = 256  # tokens whose logits exist at a time
CPU_ROWS = 16  # of those, in fp32 at a time, so that they stay in the cache


def _to_gradient(logits: Tensor, targets: Tensor) -> Tensor:
    """Returns the summed loss, and overwrites the logits with its gradient."""
    log_p = logits.log_softmax(-1, dtype=torch.float32)
    right = log_p.gather(1, targets)
    logits.copy_(log_p.exp_().scatter_(1, targets, right.expm1()))
    return -right.sum()


class _FrozenHeadLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
        total = torch.zeros((), device=hidden.device)
        grads = []
        for rows, wanted in zip(hidden.split(CHUNK), targets[:, None].split(CHUNK), strict=True):
            logits, size = rows @ head.T, CPU_ROWS if rows.is_cpu else CHUNK
            for part, right in zip(logits.split(size), wanted.split(size), strict=True):
                total += _to_gradient(part, right)
            if ctx.needs_input_grad[0]:
                grads.append(logits @ head)
        if grads:
            ctx.save_for_backward(torch.cat(grads))
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        (grad,) = ctx.saved_tensors
        return (grad.float() * scale).to(grad.dtype), None, None


def summed_nll(hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    return _FrozenHeadLoss.apply(hidden, head, targets)
