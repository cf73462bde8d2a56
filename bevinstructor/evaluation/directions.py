"""Checking a text's turns and stairs against its route's geometry. Word overlap hardly notices either."""

from collections.abc import Sequence
from typing import NamedTuple

from bevinstructor.evaluation.stairs import route_slope, text_slope
from bevinstructor.evaluation.tally import Tally, rate
from bevinstructor.evaluation.turns import goal_side, route_side, route_turns, text_side, turns_fit
from bevinstructor.geometry import Position


class Course(NamedTuple):
    """What a route clearly does."""

    side: str | None
    slope: str | None
    by_goal: bool
    turns: Sequence[float]


class Verdict(NamedTuple):
    """True where the text agrees with the route, False where it contradicts it, and None where either is unclear."""

    turn: bool | None
    stairs: bool | None


def course_of(path: Sequence[Position], heading: float, goal: Position | None = None) -> Course:
    """A route of one step turns towards its goal."""
    turns = route_turns([*path, goal] if goal else path, heading)
    if goal and len(path) == 1:
        return Course(goal_side(path[0], heading, goal), None, True, turns)
    return Course(route_side(path, heading), route_slope(path), False, turns)


def judge(text: str, course: Course) -> Verdict:
    side = course.side and text_side(text, clock=course.by_goal)
    slope = course.slope and text_slope(text)
    return Verdict(side == course.side if side else None, slope == course.slope if slope else None)


def contradicts(text: str, course: Course) -> bool:
    """Stricter than `judge`: it also follows a text that turns both ways, on any route."""
    return False in judge(text, course) or not turns_fit(text, course.turns)


def direction_tallies(texts: Sequence[str], courses: Sequence[Course]) -> dict[str, Tally]:
    """`turn_accuracy` and `stairs_accuracy`. Their totals are the texts that are right, and those that are judged."""
    turns, stairs = zip(*(judge(text, course) for text, course in zip(texts, courses, strict=True)), strict=True)
    return {"turn_accuracy": _accuracy(turns), "stairs_accuracy": _accuracy(stairs)}


def _accuracy(verdicts: Sequence[bool | None]) -> Tally:
    return rate([verdict is True for verdict in verdicts], [verdict is not None for verdict in verdicts])
