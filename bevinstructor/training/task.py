"""What the training loop is handed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn

from bevinstructor.training.journal import Entry

Report = Callable[[Entry], None]


class Batch(Protocol):
    counts: dict[str, int]  # what each loss is a sum over
    names: list[str]  # of its samples

    @property
    def inputs(self) -> Sequence[Any]:
        """The model's arguments."""

    @property
    def work(self) -> Mapping[str, int]:
        """What throughput is counted in."""

    def to(self, device: torch.device) -> Self: ...


@dataclass(frozen=True)
class Validation:
    score: float  # higher is better
    metrics: dict[str, float]
    samples: list[dict[str, Any]] = field(default_factory=list)


class Task(Protocol):
    name: str
    model: nn.Module  # takes a batch's inputs; returns each loss as a sum
    loss_weights: Mapping[str, float]

    def learning_rate(self, parameter: str) -> float: ...

    def batches(self, start: int) -> Iterator[Sequence[Batch]]:
        """For each step from `start` on, this rank's batches to accumulate over."""

    def validate(self) -> Validation:
        """Called on every rank, with the same result on each."""

    def save(self, folder: Path, trained: Mapping[str, Tensor]) -> None: ...
