"""Reading a speaker's output: ours, or one of the layouts that other speakers write."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ValidationError

from bevinstructor.data.routes import RouteEntry, id_text, parse_routes
from bevinstructor.data.urbanwalk import Sample, parse_images
from bevinstructor.data.validation import first_problem
from bevinstructor.errors import InputError
from bevinstructor.files import read_json

_LAYOUTS = (
    "Give a list of routes with `instructions` (as `bevinstructor generate` writes), "
    "a list of {image_id, test, refs}, {path_id: {inference, gt}} or {instr_id: {generated_instr, path_id, ...}}."
)


@dataclass(frozen=True)
class Prediction:
    """What a speaker wrote for one route, with as much else as its file says."""

    id: str
    texts: tuple[str, ...]  # at least one
    references: tuple[str, ...] = ()
    route: RouteEntry | Sample | None = None


_Id = Annotated[str, BeforeValidator(lambda value: id_text(value) or value)]


class _Generated(BaseModel):
    instructions: tuple[str, ...] | None = None


class _Caption(BaseModel):
    image_id: _Id
    test: str
    refs: tuple[str, ...] = ()


class _CInstructor(BaseModel):
    inference: str | list[str]
    gt: tuple[str, ...] = ()


class _Coop(BaseModel):
    generated_instr: str
    path_id: _Id


def read_predictions(path: Path) -> list[Prediction]:
    """One prediction a route, in the file's order. The layout is told by the first item's fields."""
    content = read_json(path)
    if not isinstance(content, list | dict) or not content:
        raise InputError(f"{path} holds no predictions. {_LAYOUTS}")
    first = next(iter(content.values() if isinstance(content, dict) else content))
    match content, first:
        case list(), {"test": _}:
            return _captions(content, path)
        case list(), {"path": _}:
            return _routes(content, path)
        case list(), {"goal": _}:
            return _with_texts(parse_images(content, path), content, path)
        case dict(), {"inference": _}:
            return _c_instructor(content, path)
        case dict(), {"generated_instr": _}:
            return _coop(content, path)
    found = f"the fields {list(first)[:12]}" if isinstance(first, dict) else f"the value {first!r:.60}"
    raise InputError(f"{path} is in no known layout: its first item has {found}. {_LAYOUTS}")


def _routes(entries: list[Any], path: Path) -> list[Prediction]:
    # The texts are read apart from the routes: an empty one is an error in human data, but a speaker may write it.
    bare = [entry | {"instructions": None} if isinstance(entry, dict) else entry for entry in entries]
    return _with_texts(parse_routes(bare, path), entries, path)


def _with_texts(routes: Iterable[RouteEntry | Sample], entries: list[Any], path: Path) -> list[Prediction]:
    predictions = []
    for route, entry in zip(routes, entries, strict=True):
        texts = _parse(_Generated, entry, f"id {route.id}", path).instructions or ()
        predictions.append(Prediction(route.id, _some(texts, route.id, path), route=route))
    return predictions


def _captions(entries: list[Any], path: Path) -> list[Prediction]:
    items = [_parse(_Caption, entry, f"entry {number}", path) for number, entry in enumerate(entries, start=1)]
    _refuse_duplicates((item.image_id for item in items), path)
    return [Prediction(item.image_id, (item.test,), item.refs) for item in items]


def _c_instructor(entries: dict[str, Any], path: Path) -> list[Prediction]:
    _refuse_duplicate_keys(path)
    predictions = []
    for key, entry in entries.items():
        item = _parse(_CInstructor, entry, f"id {key}", path)
        texts = [item.inference] if isinstance(item.inference, str) else item.inference
        predictions.append(Prediction(key, _some(texts, key, path), item.gt))
    return predictions


def _coop(entries: dict[str, Any], path: Path) -> list[Prediction]:
    """Keys are `<path_id>_<j>`, where j counts samples. Each sample repeats its route and the references."""
    _refuse_duplicate_keys(path)
    samples: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for key, entry in entries.items():
        item = _parse(_Coop, entry, f"id {key}", path)
        route_id, _, number = key.rpartition("_")
        if route_id != item.path_id or not number.isdecimal():
            raise InputError(f"{path}: id {key} has path_id {item.path_id}. Name it {item.path_id}_<sample number>.")
        samples[route_id].append((int(number), key, item.generated_instr))
    ordered = [sorted(group) for group in samples.values()]
    routes = parse_routes([entries[group[0][1]] for group in ordered], path)
    return [
        Prediction(route.id, tuple(text for _, _, text in group), route.instructions, route)
        for route, group in zip(routes, ordered, strict=True)
    ]


def _parse[Item: BaseModel](model: type[Item], entry: Any, name: str, path: Path) -> Item:
    if not isinstance(entry, dict):
        raise InputError(f"{path}, {name} is {entry!r:.60}, not an object. Write every item like the first.")
    try:
        return model.model_validate(entry)
    except ValidationError as error:
        raise InputError(f"{path}, {name}: {first_problem(error)}. Correct it.") from None


def _some(texts: Iterable[str], route_id: str, path: Path) -> tuple[str, ...]:
    found = tuple(texts)
    if not found:
        raise InputError(f"{path}: id {route_id} has no text to score. Generate one for every route.")
    return found


def _refuse_duplicates(ids: Iterable[str], path: Path) -> None:
    for route_id, count in Counter(ids).items():
        if count > 1:
            raise InputError(f"{path}: id {route_id} appears {count} times. Keep one prediction a route.")


def _refuse_duplicate_keys(path: Path) -> None:
    """A JSON reader keeps the last of two equal keys and says nothing."""
    _refuse_duplicates((key for key, _ in json.loads(path.read_bytes(), object_pairs_hook=list)), path)
