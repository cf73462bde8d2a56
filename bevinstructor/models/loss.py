"""Cross-entropy through a frozen output head, without ever holding all the logits."""

from typing import Any

import torch
from torch import Tensor

CHUNK = 128  # tokens


class _FrozenHeadLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
        total = torch.zeros((), device=hidden.device)
        grads = []
        for rows, wanted in zip(hidden.split(CHUNK), targets[:, None].split(CHUNK), strict=True):
            log_p = (rows @ head.T).log_softmax(-1, dtype=torch.float32)
            right = log_p.gather(1, wanted)
            total -= right.sum()
            if ctx.needs_input_grad[0]:
                grads.append(log_p.exp_().scatter_(1, wanted, right.expm1()).to(head.dtype) @ head)
        if grads:
            ctx.save_for_backward(torch.cat(grads))
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        (grad,) = ctx.saved_tensors
        return (grad.float() * scale).to(grad.dtype), None, None


def summed_nll(hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    return _FrozenHeadLoss.apply(hidden, head, targets)
