"""The side that a route turns to, and the side that a text names."""

import re
from collections.abc import Sequence
from itertools import pairwise

from bevinstructor.geometry import Position, arrival_headings, move, wrap

STRAIGHT_START_RAD = 0.8
CLEAR_TURN_RAD = 1.0
CLEAR_GOAL_RAD = 0.35
# With these two, 96% of the human instructions in R2R's training split that name a turn fit their route.
SLIGHT_TURN_RAD = 0.35
ABOUT_TURN_RAD = 2.7  # which may be made to either side

_TURN_PHRASE = re.compile(r"\b(?:turn|take\s+a|make\s+a)\s+(left|right)\b")
# UrbanWalk turns by the clock face: "turn to your nine".
_CLOCK_PHRASE = re.compile(r"\bturn\s+to\s+your\s+(\w+)")
_CLOCK = dict.fromkeys(["right", "one", "two", "three", "four", "five"], "right")
_CLOCK |= dict.fromkeys(["left", "seven", "eight", "nine", "ten", "eleven"], "left")


def route_turns(path: Sequence[Position], heading: float) -> list[float]:
    """Before each move, in radians."""
    return [wrap(after - before) for before, after in pairwise(arrival_headings(path, heading))]


def turns_fit(text: str, turns: Sequence[float]) -> bool:
    """Whether the route makes the text's turns, in their order. A text may skip a turn, or name one twice."""
    ahead = [turn for turn in turns if abs(turn) > SLIGHT_TURN_RAD]
    for side in _TURN_PHRASE.findall(text.lower()):
        while ahead and abs(ahead[0]) < ABOUT_TURN_RAD and (ahead[0] < 0) != (side == "left"):
            del ahead[0]
        if not ahead:
            return False
    return True


def route_side(path: Sequence[Position], heading: float) -> str | None:
    """Gives "left" or "right" if the route sets off straight ahead and its clear turns all go that way."""
    turns = route_turns(path, heading)
    if not turns or abs(turns[0]) > STRAIGHT_START_RAD:
        return None
    return _only({"left" if turn < 0 else "right" for turn in turns[1:] if abs(turn) > CLEAR_TURN_RAD})


def goal_side(position: Position, heading: float, goal: Position) -> str | None:
    """Gives "left" or "right" if the goal lies clearly to that side."""
    turn = wrap(move(position, goal, heading).bearing - heading)
    return None if abs(turn) <= CLEAR_GOAL_RAD else "left" if turn < 0 else "right"


def text_side(text: str, clock: bool = False) -> str | None:
    """Gives "left" or "right" if the text has turn phrases and they all name that side."""
    hours = _CLOCK_PHRASE.findall(text.lower()) if clock else []
    return _only({*_TURN_PHRASE.findall(text.lower()), *(_CLOCK[hour] for hour in hours if hour in _CLOCK)})


def _only(sides: set[str]) -> str | None:
    return next(iter(sides)) if len(sides) == 1 else None
