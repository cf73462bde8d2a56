"""A stage's latest state and best model.

A checkpoint holds whole fp32 tensors under their parameters' names, in safetensors. So it opens on any number of
workers, and opening it runs no code, neither of which is true of DeepSpeed's own pickled partitions.
"""

import shutil
from pathlib import Path

import torch.distributed as dist
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from bevinstructor.errors import InputError
from bevinstructor.files import check_format, read_json, staged, write_json
from bevinstructor.training.engine import Engine
from bevinstructor.training.task import Task

FORMAT_VERSION = 1


class State(BaseModel):
    format_version: int = FORMAT_VERSION
    step: int = 0
    skipped: int = 0  # steps whose gradient was not finite
    seconds: float = 0.0
    done: bool = False
    best_step: int | None = None
    best_score: float | None = None


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _latest(self, step: int) -> Path:
        return self.folder / f"step-{step:08d}"

    def best(self, state: State) -> Path:
        return self.folder / f"best-{state.best_step or 0:08d}"

    def state(self) -> State:
        latest = max(self.folder.glob("step-*"), default=None)
        if latest is None:
            return State()
        values = read_json(latest / "state.json")
        check_format(latest, values.get("format_version"), FORMAT_VERSION)
        return State.model_validate(values)

    def restore(self, engine: Engine, state: State) -> None:
        latest = self._latest(state.step)
        try:
            weights, moments = (load_file(latest / f"{name}.safetensors") for name in ("weights", "moments"))
        except (SafetensorError, OSError) as error:
            raise InputError(f"The checkpoint {latest} is damaged ({error}). Copy it again, or start anew.") from None
        engine.restore(weights, moments, state.step - state.skipped)

    def save(self, engine: Engine, task: Task, state: State) -> None:
        """Older files go only once the new ones are whole."""
        weights, moments = engine.weights(), engine.moments()
        if dist.get_rank() == 0:
            if state.best_step == state.step:
                shutil.rmtree(self.best(state), ignore_errors=True)  # left by a run that died before its checkpoint
                with staged(self.best(state)) as partial:
                    task.save(partial, weights)
            with staged(self._latest(state.step)) as partial:
                partial.mkdir()
                save_file(weights, partial / "weights.safetensors")
                save_file(moments, partial / "moments.safetensors")
                write_json(partial / "state.json", state.model_dump())
            for pattern in ("step-*", "best-*", ".*.partial"):
                for path in set(self.folder.glob(pattern)) - {self._latest(state.step), self.best(state)}:
                    shutil.rmtree(path)
        dist.barrier()
