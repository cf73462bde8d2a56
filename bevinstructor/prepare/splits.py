"""Users' routes and boxes as checked splits that are yet to be written."""

import codecs
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bevinstructor.data.graphs import Graphs
from bevinstructor.data.leaks import is_training, refuse_leaks
from bevinstructor.data.route import Route, Step
from bevinstructor.data.routes import RouteEntry, parse_routes, split_name
from bevinstructor.data.scene import Scene
from bevinstructor.data.store import panorama_key
from bevinstructor.data.urbanwalk import read_urbanwalk
from bevinstructor.errors import InputError
from bevinstructor.files import read_json
from bevinstructor.geometry import arrival_headings
from bevinstructor.prepare.objects import ObjectNames


@dataclass(frozen=True)
class Draft:
    name: str
    origin: str  # what it was read from
    users: dict[str, str]  # for each panorama's key, something in the split that needs it
    scans: tuple[str, ...]
    counts: dict[str, int]  # for the manifest
    samples: Iterable[Route | Scene]  # to be read once


def draft_routes(file: Path, graphs: Graphs, objects: ObjectNames | None) -> Draft:
    entries = _read_entries(file)
    if all(len(entry.path) == 1 for entry in entries):
        raise InputError(
            f"{file} gives only the start viewpoint of each route, such as route {entries[0].id}, as the "
            "leaderboards' test splits do. A speaker needs the whole path: leave this file out."
        )
    users: dict[str, str] = {}
    for entry in entries:
        graphs.positions(entry, file)  # so that a mistyped viewpoint is blamed on its route, not on the features
        for viewpoint in entry.path:
            users.setdefault(panorama_key(entry.scan, viewpoint), f"{file}, route {entry.id}")
    routes = (_build_route(entry, file, graphs, objects) for entry in entries)
    return Draft(split_name(file), str(file), users, _scans(entries), _route_counts(entries), routes)


def _read_entries(file: Path) -> list[RouteEntry]:
    if file.suffix.lower() == ".csv" or (isinstance(content := read_json(file), dict) and "images" in content):
        raise InputError(f"{file} looks like UrbanWalk, not a list of routes. Give it to --urbanwalk, with --pictures.")
    return parse_routes(content, file)


def draft_urbanwalk(files: Sequence[Path], pictures: Path) -> list[Draft]:
    for file in filter(_is_json_list, files):
        raise InputError(f"{file} is a list, like R2R's files and unlike UrbanWalk's. Give it to --routes.")
    drafts = []
    for name, routes in read_urbanwalk(files, pictures).items():
        users = {
            route.steps[0].key: f"sample {route.id} of {name}, keyed by its path under {pictures}" for route in routes
        }
        drafts.append(Draft(name, "--urbanwalk", users, _scans(routes), _route_counts(routes), routes))
    return drafts


def _is_json_list(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:  # its reader reports a file that cannot be opened
        return stream.read(1024).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    return False


def draft_scenes(name: str, origin: str, scenes: Sequence[Scene]) -> Draft:
    counts = {"scenes": len(scenes), "boxes": sum(len(scene.boxes) for scene in scenes)}
    return Draft(name, origin, {scene.key: origin for scene in scenes}, _scans(scenes), counts, scenes)


def check_drafts(drafts: Sequence[Draft]) -> None:
    """Routes and boxes share one set of names, and one set of held-out buildings."""
    named: dict[str, Draft] = {}
    for draft in drafts:
        if (first := named.setdefault(draft.name, draft)) is not draft:
            raise InputError(
                f"{first.origin} and {draft.origin} would both be the split {draft.name}. Rename one, or leave it out."
            )
    refuse_leaks({draft.name: draft.scans for draft in drafts}, filter(is_training, named))


def _scans(samples: Iterable[RouteEntry | Route | Scene]) -> tuple[str, ...]:
    return tuple(sorted({sample.scan for sample in samples}))


def _route_counts(routes: Sequence[RouteEntry | Route]) -> dict[str, int]:
    return {"routes": len(routes), "instructions": sum(len(route.instructions) for route in routes)}


def _build_route(entry: RouteEntry, file: Path, graphs: Graphs, objects: ObjectNames | None) -> Route:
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
