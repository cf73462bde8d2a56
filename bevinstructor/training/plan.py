"""What every kind of run settles before any weights load."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch

from bevinstructor.config import RunConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.errors import InputError
from bevinstructor.recipes import flatten
from bevinstructor.training.ds_config import ds_config_path, read_ds_config
from bevinstructor.training.task import Report

C = TypeVar("C", bound=RunConfig)


class Plan(Protocol):
    """Made by the driver, and sent to the workers."""

    @property
    def config(self) -> RunConfig:
        """With absolute paths, and nothing left to the data."""

    @property
    def identity(self) -> dict[str, str]:
        """Hashes of the inputs, which a resumed run must match."""

    @property
    def facts(self) -> dict[str, Any]:
        """For the log."""

    def train(self, device: torch.device, report: Report) -> None:
        """Runs on every rank of a process group, and carries on from whatever checkpoints OUT holds."""


def absolute(config: C) -> C:
    """Workers change directory."""
    read_ds_config(config.deepspeed)
    changes: dict[str, Any] = {name: value.resolve() for name, value in config if isinstance(value, Path)}
    if Path(config.deepspeed) == ds_config_path(config.deepspeed):
        changes["deepspeed"] = str(Path(config.deepspeed).resolve())
    return config.model_copy(update=changes)


def check_splits(data: Dataset, train: Sequence[str], val: str | None) -> dict[str, str]:
    """Returns the hashes of those splits and of the store."""
    names = [*train, val] if val else train
    data.verify(names)
    data.refuse_leaks(train)
    if val in train:
        raise InputError(f"{val} is in both splits.train and splits.val. Validate on another split.")
    hashes = data.hashes().items()
    return {f"sha256/{name}": digest for name, digest in hashes if name in names or name.startswith("store/")}


def check_agree(given: Mapping[str, Any], saved: Mapping[str, Any], origin: Path, free: Collection[str] = ()) -> None:
    """The model's settings against those of a saved model that the run starts from."""
    before = flatten(dict(saved))
    for key, value in flatten(dict(given)).items():
        if before[key] != value and key not in free:
            raise InputError(f"model.{key} is {value}, but {origin} was trained with {before[key]}. Make them agree.")
