"""A job cut into parts, each written whole under NAME.parts/, so that a restart does only those that are missing."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from bevinstructor.config import GenerateConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.errors import InputError
from bevinstructor.files import check_format, publish_json, read_json, refuse_existing, sha256
from bevinstructor.inference.job import Job
from bevinstructor.inference.output import BY_ROUTE, Piece, open_output, provenance_path
from bevinstructor.locks import hold
from bevinstructor.storage import Location, remove, store_errors

FORMAT_VERSION = 1
RECORD = "job.json"
FREE_TO_CHANGE = {"batch", "device", "llm", "bev_cache"}  # these change a text by rounding at most


class Part(NamedTuple):
    number: int
    shard: int
    start: int  # in the shard
    routes: int
    place: int  # of its first route in the split


def parts_folder(out: Location) -> Location:
    return out.with_name(f"{out.stem}.parts")


def _files(job: Job, part: Part) -> tuple[Location, Location]:
    """A part is finished once the first exists."""
    folder = parts_folder(job.out)
    return folder / f"routes-{part.number:06d}.json", folder / f"provenance-{part.number:06d}.json"


def cut(job: Job) -> list[Part]:
    parts: list[Part] = []
    place, size = 0, job.config.part_routes
    for index, shard in enumerate(Dataset(job.data).split(job.split).shards):
        for start in range(0, shard.samples, size):
            parts.append(Part(len(parts), index, start, min(size, shard.samples - start), place + start))
        place += shard.samples
    return parts


def _fixed(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in FREE_TO_CHANGE}


def _identity(job: Job) -> dict[str, Any]:
    hashes = job.origin["data_hashes"].items()
    return {
        "the hash of the model's weights": job.origin["weights_sha256"],
        "the hash of the model's config.json": sha256(job.model / "config.json"),
        "the split": job.split,
        **{f"the hash of {name}": digest for name, digest in hashes if name == job.split or name.startswith("store/")},
        **_fixed(job.origin["settings"]),
        "part_routes": job.config.part_routes,
    }


def _check_record(folder: Location, identity: dict[str, Any]) -> None:
    anew = f"remove {folder} to start anew"
    record = read_json(path) if (path := folder / RECORD).is_file() else None
    if isinstance(record, dict):
        check_format(path, record.get("format_version"), FORMAT_VERSION)
    if not isinstance(record, dict) or not isinstance(before := record.get("identity"), dict):
        raise InputError(f"{path} is missing or damaged, so the parts beside it are unknown. Restore it, or {anew}.")
    before = _fixed(GenerateConfig().model_dump(mode="json")) | before  # a setting that it lacks had its default
    for key in identity | before:
        if before.get(key) != identity.get(key):
            raise InputError(
                f"{folder} holds parts of another job: {key} was {before.get(key)}, and is now {identity.get(key)}. "
                f"Repeat the first command, choose another --out, or {anew}."
            )


def _remove_partial_files(out: Location) -> None:
    """Those of a killed process. A store has none."""
    if isinstance(out, Path):
        beside = [f".{glob.escape(file.name)}" for file in (out, provenance_path(out))]
        for start in (f"{glob.escape(parts_folder(out).name)}/", *beside):
            for path in list(out.parent.glob(f"{start}.*.partial")):
                remove(path)


def missing(job: Job, parts: list[Part]) -> list[Part]:
    with store_errors(folder := parts_folder(job.out), "read"):
        names = {path.name for path in folder.iterdir()}
    return [part for part in parts if _files(job, part)[0].name not in names]


@contextmanager
def claim(job: Job, parts: list[Part]) -> Iterator[list[Part]]:
    """Hold the folder of parts, if it is new or this job's. Yields the parts that it lacks."""
    with hold(folder := parts_folder(job.out)):
        with store_errors(folder, "read"):
            begun = any(path.name.startswith("routes-") for path in folder.iterdir())
        if begun:
            _check_record(folder, _identity(job))
        else:
            publish_json(folder / RECORD, {"format_version": FORMAT_VERSION, "identity": _identity(job)})
        if todo := missing(job, parts):
            refuse_existing(provenance_path(job.out))
        _remove_partial_files(job.out)
        yield todo


class PartWriter:
    def __init__(self, job: Job) -> None:
        from bevinstructor.inference.generate import Generator  # the driver is spared transformers' models

        self.job, self.data = job, job.open_data()
        self.controlled = job.shown(list(self.data.routes(job.split))) if job.config.control else None
        self.generator = Generator(job, self.data)

    def write(self, part: Part) -> None:
        routes_file, provenance_file = _files(self.job, part)
        if routes_file.exists():  # by a worker that died before it could say so
            return
        routes = list(islice(self.data.routes(self.job.split, [part.shard]), part.start, part.start + part.routes))
        shown = self.controlled[part.place : part.place + part.routes] if self.controlled else routes
        piece = self.generator.piece(routes, self.generator.describe(shown))
        publish_json(provenance_file, piece.provenance)
        publish_json(routes_file, piece.routes)


def _read(job: Job, part: Part) -> Piece:
    files = _files(job, part)
    redo = f"Remove {files[0]} and run the command again, to redo that part alone."
    try:
        routes, provenance = map(read_json, files)
    except InputError as error:
        raise InputError(f"{error}\nOr else: {redo}") from None
    whole = isinstance(routes, list) and isinstance(provenance, dict) and provenance.keys() >= {"settings", *BY_ROUTE}
    if not (whole and len(routes) == len(provenance["routes"]) == part.routes):
        raise InputError(f"Part {part.number} no longer holds its {part.routes} routes and their provenance. {redo}")
    return Piece(routes, provenance)


def merge(job: Job, parts: list[Part]) -> None:
    with open_output(job.out) as output:
        for part in parts:
            output.add(_read(job, part))
