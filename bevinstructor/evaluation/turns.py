"""Turn accuracy: does the text name the side that the route turns to? Word overlap hardly notices."""

import re
from collections.abc import Sequence
from itertools import pairwise

from bevinstructor.geometry import Position, arrival_headings, wrap

STRAIGHT_START_RAD = 0.8
CLEAR_TURN_RAD = 1.0

_TURN_PHRASE = re.compile(r"\b(?:turn|take\s+a|make\s+a)\s+(left|right)\b")


def route_side(path: Sequence[Position], heading: float) -> str | None:
    """Gives "left" or "right" if the route sets off straight ahead and its clear turns all go that way."""
    turns = [wrap(after - before) for before, after in pairwise(arrival_headings(path, heading))]
    if not turns or abs(turns[0]) > STRAIGHT_START_RAD:
        return None
    return _only({"left" if turn < 0 else "right" for turn in turns[1:] if abs(turn) > CLEAR_TURN_RAD})


def text_side(text: str) -> str | None:
    """Gives "left" or "right" if the text has turn phrases and they all name that side."""
    return _only(set(_TURN_PHRASE.findall(text.lower())))


def turn_accuracy(
    texts: Sequence[str], paths: Sequence[Sequence[Position]], headings: Sequence[float]
) -> tuple[int, int]:
    """(right, judged). A text is judged only if both it and its route have one side."""
    right = judged = 0
    for text, path, heading in zip(texts, paths, headings, strict=True):
        said, walked = text_side(text), route_side(path, heading)
        if said and walked:
            judged += 1
            right += said == walked
    return right, judged


def _only(sides: set[str]) -> str | None:
    return next(iter(sides)) if len(sides) == 1 else None
