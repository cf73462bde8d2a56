"""Reading R2R and REVERIE route files."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StrictStr, ValidationError

from bevinstructor.data.validation import first_problem
from bevinstructor.errors import InputError
from bevinstructor.files import read_json

# The instructions and all that is derived from them. Left beside new text, a follower would train on the old.
TEXT_FIELDS = frozenset(
    {
        "instructions",
        "instructions_l",
        "instruction",
        "instr_encodings",
        "instr_encoding",
        "instr_enc",
        "new_instructions",
        "chunk_view",
        "timed_instruction",
    }
)

Name = Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class RouteEntry:
    id: str
    scan: str
    path: tuple[str, ...]
    heading: float
    instructions: tuple[str, ...]
    source: dict[str, Any]  # the user's entry, less TEXT_FIELDS


class _Fields(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    scan: Name
    path: Annotated[list[Name], Field(min_length=1)]
    heading: FiniteFloat
    instructions: list[StrictStr] | None = None


def split_name(path: Path) -> str:
    return path.stem


def read_routes(path: Path) -> list[RouteEntry]:
    return parse_routes(read_json(path), path)


def parse_routes(entries: Any, path: Path) -> list[RouteEntry]:
    """Check JSON that was loaded from `path`."""
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path} holds no list of routes. Give a JSON list in R2R's or REVERIE's layout.")
    routes = []
    numbers: dict[str, int] = {}
    for number, entry in enumerate(entries, start=1):
        route = _parse_entry(entry, f"{path}, entry {number}")
        if numbers.setdefault(route.id, number) != number:
            raise InputError(
                f"{path}: entries {numbers[route.id]} and {number} both have the id {route.id}. "
                "Remove one, or give each its own id."
            )
        routes.append(route)
    return routes


def id_text(value: object) -> str | None:
    """One spelling for 7, 7.0 and "7". None for what cannot be an id."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip() or None if type(value) in (int, str) else None


def _parse_entry(entry: Any, where: str) -> RouteEntry:
    if not isinstance(entry, dict):
        raise InputError(f"{where} is {entry!r:.60}. Make it an object with path_id, scan, path and heading.")
    id_field = "path_id" if entry.get("id") is None else "id"
    route_id = id_text(entry.get(id_field))
    if route_id is None:
        raise InputError(f"{where} has {id_field} {entry.get(id_field)!r:.60}. Give it a whole number or a string.")
    try:
        fields = _Fields.model_validate(entry)
    except ValidationError as error:
        raise InputError(f"{where} (route {route_id}): {first_problem(error)}. Correct or remove it.") from None
    if abs(fields.heading) > 2 * math.tau:
        raise InputError(
            f"{where} (route {route_id}) has heading {fields.heading:g}, which looks like degrees. Give it in radians."
        )
    if "instruction" in entry and "instructions" not in entry:
        raise InputError(f"{where} (route {route_id}) has `instruction`. Put its text in a list named `instructions`.")
    instructions = tuple(" ".join(text.split()) for text in fields.instructions or ())
    if "" in instructions:
        raise InputError(f"{where} (route {route_id}) has an empty instruction. Remove it from the route's list.")
    return RouteEntry(
        id=route_id,
        scan=fields.scan,
        path=tuple(fields.path),
        heading=fields.heading,
        instructions=instructions,
        source={name: value for name, value in entry.items() if name not in TEXT_FIELDS},
    )
