"""A route as shards hold it."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from bevinstructor.geometry import Position


class Step(BaseModel):
    model_config = ConfigDict(frozen=True)

    key: str  # the panorama's name in the store
    position: Position
    heading: float  # on arrival


class Route(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str  # unique in its split
    scan: str  # the building
    steps: tuple[Step, ...]
    instructions: tuple[str, ...] = ()
    goal: Position | None = None  # a point to make for from the last step, which then is no STOP
    target: str | None = None  # the name of the object to find, where known
    source: dict[str, Any] = {}  # the user's entry, less its instructions and all that was derived from them
