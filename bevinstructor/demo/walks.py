"""Chooses routes through a building, and the landmarks that describe them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, pairwise

import networkx as nx
import numpy as np

from bevinstructor.demo.building import Building
from bevinstructor.errors import InputError
from bevinstructor.geometry import move, wrap

# Of every 20 routes, 16 turn once, 2 go straight and 2 turn twice.
TURN_MIX: tuple[tuple[str, ...], ...] = (
    *[("left",), ("right",)] * 8, (), (), ("left", "right"), ("right", "left"),
)  # fmt: skip
START_SKEW = 0.45  # the most that the first heading differs from the first move


@dataclass(frozen=True)
class Walk:
    nodes: tuple[int, ...]
    heading: float
    turns: tuple[str, ...]  # "left" or "right"
    landmarks: tuple[str, ...]  # the object at each turn (or each one passed, if it never turns), then at the goal
    goal_room: str


def draw_walks(building: Building, count: int, rng: np.random.Generator) -> list[Walk]:
    """Different routes of 3 to 5 viewpoints. None has a detour, or meets one kind of object twice."""
    bearings = {
        (a, b): move(building.position(a), building.position(b), 0).bearing
        for a, b in building.graph.to_directed().edges
    }
    pools: dict[tuple[str, ...], list[tuple[tuple[int, ...], list[int]]]] = {turns: [] for turns in TURN_MIX}
    for nodes in _direct_paths(building):
        legs = [bearings[edge] for edge in pairwise(nodes)]
        bends = {node: wrap(b - a) for node, (a, b) in zip(nodes[1:-1], pairwise(legs), strict=True)}
        corners = [node for node, bend in bends.items() if abs(bend) > 1]
        turns = tuple("left" if bends[node] < 0 else "right" for node in corners)
        named = [*(corners or bends), nodes[-1]]
        if turns in pools and len(named) <= 3:
            pools[turns].append((nodes, named))
    if (available := sum(map(len, pools.values()))) < count:
        raise InputError(f"{building.scan} has {available} routes, but {count} are needed. Lower routes_per_building.")

    walks: list[Walk] = []
    mix = cycle(TURN_MIX[index] for index in rng.permutation(len(TURN_MIX)))
    while len(walks) < count:
        if pool := pools[turns := next(mix)]:
            nodes, named = pool.pop(rng.integers(len(pool)))
            heading = (bearings[nodes[0], nodes[1]] + rng.uniform(-START_SKEW, START_SKEW)) % math.tau
            walks.append(
                Walk(nodes, heading, turns, tuple(map(building.object_at, named)), building.room_at(nodes[-1]))
            )
    return walks


def _direct_paths(building: Building) -> Iterator[tuple[int, ...]]:
    kinds = building.kinds_V.tolist()
    for start in building.graph:
        hops = nx.single_source_shortest_path_length(building.graph, start, cutoff=4)
        paths: list[tuple[int, ...]] = [(start,)]
        for length in range(1, 5):
            paths = [
                (*path, node)
                for path in paths
                for node in building.graph[path[-1]]
                if hops[node] == length and all(kinds[node] != kinds[earlier] for earlier in path)
            ]
            if length > 1:
                yield from paths
