"""What the workers tell each other. Every rank must make the same calls, in the same order."""

import math
from collections.abc import Mapping, Sequence

import torch
import torch.distributed as dist

from bevinstructor.data.tensors import send


def summed(values: Sequence[float] | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Each value summed over ranks, left on the device."""
    tensor = send(torch.as_tensor(values, dtype=torch.float64).clone(), device)
    dist.all_reduce(tensor)
    return tensor


def total(values: Mapping[str, float], device: torch.device) -> dict[str, float]:
    return dict(zip(values, summed(list(values.values()), device).tolist(), strict=True))


def own_share[T](items: Sequence[T]) -> Sequence[T]:
    """This rank's run of the items, so that `gather` puts results back in order."""
    size = math.ceil(len(items) / dist.get_world_size())
    return items[dist.get_rank() * size :][:size]


def gather[T](share: list[T]) -> list[T]:
    """Every rank's list, joined in the order of the ranks."""
    shares: list[list[T]] = [[] for _ in range(dist.get_world_size())]
    dist.all_gather_object(shares, share)
    return [item for part in shares for item in part]
