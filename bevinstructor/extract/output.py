"""HDF5 files that are filled in over any number of runs, and appear only when they are complete.

HDF5 does not survive a kill while its structure changes. So every dataset gets its place in a draft first, and from
then on only values are written. A journal lists the keys whose values have reached the disk.
"""

import json
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from bevinstructor.data.features import FEATURES_ATTRIBUTE, FEATURES_VERSION, Features
from bevinstructor.errors import InputError
from bevinstructor.files import read_json, refuse_existing, write_json

COMMIT_EVERY_S = 5.0  # the most work that a kill loses, besides the batch under way


@contextmanager
def workspace(out: Path) -> Iterator[Path]:
    """A hidden, locked sibling of `out`. Its folder `out` takes that place if the block succeeds."""
    out = out.resolve()
    folder = out.with_name(f".{out.name}.partial")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock", timeout=0):
            try:
                refuse_existing(out)
                yield folder
                (folder / "out").replace(out)
            finally:
                if not (folder / "out").exists():
                    shutil.rmtree(folder, ignore_errors=True)  # on NFS, the held lock stays
    except Timeout:
        raise InputError(f"Another process is extracting to {out}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write {out}: {error}. Make room and repeat the command, or choose another place."
        ) from None


class Output:
    def __init__(self, folder: Path, features: Mapping[str, Features], precision: str) -> None:
        self._folder, self._features, self._precision = folder, features, precision
        self._journal = folder / "done.jsonl"
        self._paths = {name: folder / "out" / f"{name}.hdf5" for name in features}

    def finished(self, stamp: Callable[[str], str | None]) -> dict[str, str]:
        """The stamps of the keys that earlier runs finished, and whose pictures and poses are still the same."""
        begun = self._journal.exists() and (self._folder / "out").exists()
        lines = self._journal.read_bytes().split(b"\n")[:-1] if begun else []
        settings: dict[str, Any] = {"format_version": FEATURES_VERSION, "precision": self._precision}
        for name, features in self._features.items():
            settings |= {f"{name}' encoder": features.encoder, f"{name}' cameras": features.rig.model_dump(mode="json")}
        if not lines:
            shutil.rmtree(self._folder / "out", ignore_errors=True)
            write_json(self._folder / "settings.json", settings)
        earlier = read_json(self._folder / "settings.json")
        for name in earlier | settings:
            if earlier.get(name) != settings.get(name):
                raise InputError(
                    f"{self._folder} holds unfinished work with other settings ({name}: {earlier.get(name)} then, "
                    f"{settings.get(name)} now). Repeat the earlier command, or remove that folder to start again."
                )
        done = {}
        for line in lines if all(path.exists() for path in self._paths.values()) else []:
            with suppress(ValueError):  # a line that a power cut damaged
                key, earlier_stamp = json.loads(line)
                if stamp(key) == earlier_stamp:
                    done[key] = earlier_stamp
        return done

    def _lay_out(self, name: str, keys: Sequence[str]) -> None:
        features, path = self._features[name], self._paths[name]
        path.parent.mkdir(exist_ok=True)
        draft = self._folder / "draft.hdf5"
        draft.unlink(missing_ok=True)
        if path.exists():
            with h5py.File(path) as file:
                if set(file) == set(keys):
                    return
            shutil.copyfile(path, draft)
        with h5py.File(draft, "a") as file:
            present = set(file)
            file.attrs[FEATURES_ATTRIBUTE] = features.model_dump_json()
            file.attrs["format_version"] = FEATURES_VERSION
            file.attrs["precision"] = self._precision
            for key in present - set(keys):
                del file[key]
            reserve = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            reserve.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            reserve.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            grid, dtype = ([features.side**2], "<f2") if name == "patches" else ([], "<f4")
            for key in keys:
                if key not in present:
                    file.create_dataset(key, (len(features.rig), *grid, features.width), dtype, dcpl=reserve)
        draft.replace(path)

    @contextmanager
    def writing(
        self, keys: Sequence[str], done: Mapping[str, str]
    ) -> Iterator[Callable[[str, str, Mapping[str, NDArray[Any]]], None]]:
        """Yields `write(key, stamp, values by name)`. What was written is kept even if the block fails."""
        fresh = self._journal.with_suffix(".new")
        fresh.write_text(_lines(done), encoding="ascii")
        fresh.replace(self._journal)
        for name in self._features:
            self._lay_out(name, keys)
        waiting: dict[str, str] = {}
        committed_s = -math.inf

        def commit() -> None:
            nonlocal committed_s
            for file in files.values():
                file.flush()
                os.fsync(file.id.get_vfd_handle())
            with self._journal.open("a", encoding="ascii") as journal:
                journal.write(_lines(waiting))
            waiting.clear()
            committed_s = time.monotonic()

        def write(key: str, stamp: str, values: Mapping[str, NDArray[Any]]) -> None:
            for name, file in files.items():
                file[key][...] = values[name]
            waiting[key] = stamp
            if time.monotonic() - committed_s > COMMIT_EVERY_S:
                commit()

        with ExitStack() as stack:
            files = {name: stack.enter_context(h5py.File(path, "r+")) for name, path in self._paths.items()}
            stack.callback(commit)
            yield write


def _lines(stamps: Mapping[str, str]) -> str:
    return "".join(json.dumps(pair) + "\n" for pair in stamps.items())
