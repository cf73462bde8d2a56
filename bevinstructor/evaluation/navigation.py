"""How well a walk follows a route. P viewpoints walked, G of the route, N in the building."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bevinstructor.evaluation.tally import Floats

SUCCESS_M = 3.0
SHORTEST_M = 0.01  # keeps SPL defined where a route ends at its start


class Walked(NamedTuple):
    tl: float  # the walk's length, in metres
    ne: float  # from its end to the goal
    osr: float
    sr: float
    spl: float
    ndtw: float
    sdtw: float
    cls: float


def _warping(metres_PG: Floats) -> float:
    """The least sum over the alignments that keep both paths' order and leave out no viewpoint."""
    above = [0.0] + [math.inf] * metres_PG.shape[1]
    for row in metres_PG.tolist():
        costs = [math.inf]
        for place, metres in enumerate(row):
            costs.append(metres + min(above[place], above[place + 1], costs[place]))
        above = costs
    return above[-1]


def walked(metres_NN: Floats, walk: Sequence[int], route: Sequence[int]) -> Walked:
    """`metres_NN` has the shortest distances on the graph, and the paths index it."""
    length, route_length = (float(metres_NN[path[:-1], path[1:]].sum()) for path in (walk, route))
    metres_PG = metres_NN[np.ix_(walk, route)]
    error, direct = float(metres_PG[-1, -1]), float(metres_NN[route[0], route[-1]])
    success = float(error < SUCCESS_M)
    ndtw = math.exp(-_warping(metres_PG) / (SUCCESS_M * len(route)))
    coverage = float(np.exp(-metres_PG.min(axis=0) / SUCCESS_M).mean())
    expected = coverage * route_length
    return Walked(
        tl=length,
        ne=error,
        osr=float(metres_PG[:, -1].min() < SUCCESS_M),
        sr=success,
        spl=success * direct / max(direct, length, SHORTEST_M),
        ndtw=ndtw,
        sdtw=success * ndtw,
        cls=coverage * expected / (expected + abs(expected - length)) if expected else float(not length),
    )
