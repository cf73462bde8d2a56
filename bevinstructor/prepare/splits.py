"""Users' route files as checked splits."""

from collections.abc import Sequence
from pathlib import Path

from bevinstructor.data.graphs import Graphs
from bevinstructor.data.leaks import refuse_leaks
from bevinstructor.data.route import Route, Step
from bevinstructor.data.routes import RouteEntry, read_routes, split_name
from bevinstructor.data.store import panorama_key
from bevinstructor.errors import InputError
from bevinstructor.geometry import arrival_headings
from bevinstructor.prepare.objects import ObjectNames


def read_splits(files: Sequence[Path]) -> dict[Path, list[RouteEntry]]:
    if not files:
        raise InputError("No routes were given. Name at least one R2R or REVERIE file.")
    named: dict[str, Path] = {}
    for file in files:
        if (name := split_name(file)) in named:
            raise InputError(f"{named[name]} and {file} would both be the split {name}. Rename one, or leave it out.")
        named[name] = file
    splits = {file: read_routes(file) for file in files}
    for file, entries in splits.items():
        _refuse_start_only(file, entries)
    scans = {split_name(file): {entry.scan for entry in entries} for file, entries in splits.items()}
    refuse_leaks(scans, [name for name in scans if "train" in name.lower() or "aug" in name.lower()])
    return splits


def _refuse_start_only(file: Path, entries: Sequence[RouteEntry]) -> None:
    if all(len(entry.path) == 1 for entry in entries):
        raise InputError(
            f"{file} gives only the start viewpoint of each route, such as route {entries[0].id}, as the "
            "leaderboards' test splits do. A speaker needs the whole path: leave this file out."
        )


def build_route(entry: RouteEntry, file: Path, graphs: Graphs, objects: ObjectNames | None) -> Route:
    positions = graphs.positions(entry, file)
    headings = arrival_headings(positions, entry.heading)
    return Route(
        id=entry.id,
        scan=entry.scan,
        steps=tuple(
            Step(key=panorama_key(entry.scan, viewpoint), position=position, heading=heading)
            for viewpoint, position, heading in zip(entry.path, positions, headings, strict=True)
        ),
        instructions=entry.instructions,
        target=objects.target(entry, file) if objects else None,
        source=entry.source,
    )
