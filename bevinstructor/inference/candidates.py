"""A route's instructions, chosen from several drawn ones. Nothing here reads the route's references."""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bevinstructor.config import DecodeConfig
from bevinstructor.data.route import Route
from bevinstructor.evaluation.consensus import by_consensus
from bevinstructor.inference.dialogue import Chain, Dialogue, together
from bevinstructor.inference.refinement import Description
from bevinstructor.inference.validation import route_course

REDRAWS = 3  # rounds, for a route that has too few distinct texts
REDRAW_HEAT = 1.25  # each round's temperature, over the last one's
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, " "))


def candidate_settings(config: DecodeConfig) -> list[DecodeConfig]:
    """How each of a route's first texts is written."""
    if config.strategy != "consensus":
        return [config] * config.instructions
    sampled = config.model_copy(update={"strategy": "sample", "temperature": config.candidate_temperature})
    greedy = config.model_copy(update={"strategy": "greedy"})
    return [greedy, *[sampled] * (max(config.candidates, config.instructions) - 1)]


def _distinct(drawn: Sequence[Description]) -> list[Description]:
    """Texts that differ only in case or punctuation are one."""
    firsts: dict[tuple[str, ...], Description] = {}
    for one in drawn:
        firsts.setdefault(tuple(one.text.casefold().translate(_NO_PUNCTUATION).split()), one)
    return list(firsts.values())


def describe(
    route: Route,
    write: Callable[[DecodeConfig, int], Chain[Description]],
    weights: Mapping[str, float],
    config: DecodeConfig,
) -> Dialogue[Description]:
    """`write` takes the settings and the number of a draw. `weights` are the words' weights in a consensus."""
    drawn: list[Description] = []
    settings = candidate_settings(config)
    for _ in range(1 + REDRAWS):
        drawn += yield from together([write(one, len(drawn) + draw) for draw, one in enumerate(settings)])
        if (missing := config.instructions - len(_distinct(drawn))) <= 0:
            break
        hotter = settings[-1].model_copy(update={"temperature": settings[-1].temperature * REDRAW_HEAT})
        settings = [hotter] * (2 * missing)
    if config.strategy == "consensus":
        drawn = [drawn[index] for index in by_consensus([one.text for one in drawn], route_course(route), weights)]
    best, *others = _distinct(sorted(drawn, key=lambda one: not one.complete))[: config.instructions]
    return replace(best, others=tuple(others))
