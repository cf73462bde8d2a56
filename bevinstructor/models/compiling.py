"""Compiled layers, for training on a GPU. There, a layer's many small kernels would take longer than its products."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

logger = logging.getLogger(__name__)
Step = Callable[..., Tensor]


@cache
def _compiled(step: Step) -> Step:
    return torch.compile(step, dynamic=True)


@cache
def can_compile(device: torch.device) -> bool:
    """Triton needs a C compiler and Python's headers, which a slim image lacks."""
    if device.type != "cuda":
        return False
    try:
        _compiled(lambda x: x + 1)(torch.zeros(2, device=device))
    except RuntimeError as error:
        logger.warning(f"Training is slower, as torch.compile fails here. Install gcc and Python's headers. {error}")
        return False
    return True


def compiled(step: Step, x: Tensor) -> Step:
    """`step`, compiled if it trains `x` on a GPU. One compilation serves all layers, and batches of any size.

    Not in fp32, where attention runs in blocks whose number changes with the batch.
    """
    trains = torch.is_grad_enabled() and x.requires_grad and x.dtype == torch.bfloat16
    return _compiled(step) if trains and can_compile(x.device) else step
