"""A run's folder: what it records, and who may write to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel
from ruamel.yaml import YAML

from bevinstructor.config import RunConfig
from bevinstructor.errors import InputError
from bevinstructor.files import check_format, read_json, staged, write_json
from bevinstructor.recipes import flatten

FORMAT_VERSION = 1
RECORD = "run.json"
# Settings that a resumed run may change, by their first part.
FREE_TO_CHANGE = {
    *("data", "out", "resume", "workers", "accumulation", "device", "activation_checkpointing", "deepspeed"),
    *("log_every", "checkpoint_every", "minutes", "bev_cache"),
}


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    config: dict[str, Any]
    identity: dict[str, str]  # hashes of the data and the base model
    mlflow_uri: str | None  # None for the store inside the run's folder
    mlflow_run: str | None = None

    @classmethod
    def read(cls, out: Path) -> "Record":
        if not (out / RECORD).is_file():
            raise InputError(f"{out} is not a training run: it has no {RECORD}. Name the folder given as out=.")
        values = read_json(out / RECORD)
        check_format(out / RECORD, values.get("format_version"), FORMAT_VERSION)
        return cls.model_validate(values)

    def write(self, out: Path) -> None:
        with staged(out / RECORD) as partial:
            write_json(partial, self.model_dump())

    def check_same(self, new: "Record", out: Path) -> None:
        before = flatten(self.config) | self.identity
        for key, value in (flatten(new.config) | new.identity).items():
            if key.partition(".")[0] not in FREE_TO_CHANGE and before.get(key, value) != value:
                raise InputError(
                    f"{out} was started with {key} = {before[key]}, but it is now {value}. Resume with the same "
                    "settings and data, or choose another out."
                )


def _has_progress(out: Path) -> bool:
    """A run that failed before its first checkpoint has nothing to lose, so it may start again with new settings."""
    return (out / "model").exists() or any(out.glob("checkpoints/*/step-*"))


def check_out(config: RunConfig) -> None:
    out = config.out
    if (out / RECORD).is_file():
        if _has_progress(out) and not config.resume:
            raise InputError(f"{out} already holds a run. Add resume=true to carry it on, or choose another out.")
    elif out.exists() and (not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())):
        raise InputError(f"{out} is not empty, and holds no run to resume. Choose another out.")


@contextmanager
def claim(config: RunConfig, new: Record) -> Iterator[Record]:
    """Hold OUT for this process. Yields the run's record, which is the earlier one when resuming."""
    out = config.out
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is training in {out}. Wait for it, or choose another out.") from None
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another out.") from None
    with lock:
        check_out(config)
        if _has_progress(out):
            record = Record.read(out)
            record.check_same(new, out)
        else:
            record = new
            record.write(out)
        with staged(out / "config.yaml") as partial:
            YAML().dump(new.config | {"resume": False}, partial)
        yield record
