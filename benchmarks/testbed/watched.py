"""One training on the cluster, watched from outside and stopped in its tracks for a fault to strike."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from safetensors.torch import load_file

from bevinstructor.recipes import load_config
from bevinstructor.training.checkpoints import Checkpoints
from testbed.cluster import Cluster
from testbed.services import Mlflow

SLICE_S = 0.002  # how long workers run between two looks


class Watched:
    def __init__(self, cluster: Cluster, mlflow: Mlflow, out: Path, settings: Sequence[str]) -> None:
        """`settings` starts with the recipe. The run has an MLflow experiment to itself."""
        self.cluster, self.mlflow, self.out = cluster, mlflow, out
        self.settings = [*settings, f"out={out}", f"mlflow.uri={mlflow.uri}", f"mlflow.experiment={out.name}"]
        self.config = load_config(self.settings[0], self.settings[1:])
        self.checkpoints = out / "checkpoints" / "speaker"
        self.submissions = 0

    def submit(self, *more: str) -> None:
        self.job = self.cluster.submit("train", *self.settings, "resume=true", *more)
        self.submissions += 1

    def saved(self) -> int:
        """The last checkpoint's step."""
        return max((int(path.name.removeprefix("step-")) for path in self.checkpoints.glob("step-*")), default=0)

    def logged(self) -> list[int]:
        return [step for run in self.mlflow.runs(self.out.name) for step in self.mlflow.steps(run)]

    def statuses(self) -> list[str]:
        return [run.info.status for run in self.mlflow.runs(self.out.name)]

    def order(self) -> int:
        return Checkpoints(self.checkpoints).state().order

    def tensors(self, name: str = "weights") -> dict[str, torch.Tensor]:
        return load_file(self.checkpoints / f"step-{self.saved():08d}" / f"{name}.safetensors")

    def half_written(self) -> list[Path]:
        """The files so far of a checkpoint that is being written."""
        return list(self.checkpoints.glob(".step-*.partial/*/*"))

    def is_ahead(self) -> bool:
        """Whether MLflow has steps that the one checkpoint lacks, which a crash now would have taken twice."""
        settled = len([*self.checkpoints.glob("step-*"), *self.checkpoints.glob(".*.partial")]) == 1
        return settled and max(self.logged(), default=0) > self.saved()

    @contextmanager
    def frozen(self, moment: Callable[[], object] | None = None) -> Iterator[list[psutil.Process]]:
        """Holds the workers at the first such moment after a checkpoint. By default, that is when `is_ahead`."""
        workers = self.job.until(lambda: self.cluster.workers() if self.saved() else None, 0.01)

        def thaw() -> None:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.resume()

        def caught() -> bool:
            thaw()
            time.sleep(SLICE_S)
            for worker in workers:
                worker.suspend()
            while any(worker.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE) for worker in workers):
                time.sleep(SLICE_S / 10)
            return bool((moment or self.is_ahead)())

        try:
            self.job.until(caught, 0)
            self.struck_after = self.saved()
            yield workers
        finally:
            thaw()
