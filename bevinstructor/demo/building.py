"""A one-storey building: rooms on a grid of cells, each cell with a viewpoint and one object beside it.

Everything is laid out on a plan whose walls follow the axes. `Building.rotation_33` turns the plan into the world.
"""

import math
from dataclasses import dataclass

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from bevinstructor.demo.objects import OBJECTS
from bevinstructor.geometry import Position

ROOMS = ("bedroom", "hallway", "kitchen", "library", "lounge", "office")
GRIDS = ((5, 4), (6, 4), (5, 5), (6, 5))
ROOM_CELLS = 9  # at most
CELL_M = 2.2
CEILING_M = 2.6
CAMERA_M = 1.3
WALL_M = 0.1
DOOR_M = 1.0
JITTER_M = 0.15  # keeps a corner above 1.29 rad, and a straight stretch below 0.28
OBJECT_OFFSET_M = 0.6  # along both axes: 0.85 m from its own viewpoint, over 1.3 m from others, and off the paths

Cell = tuple[int, int]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Building:
    """Viewpoint i owns object i. A box is its lowest and its highest corner, on the plan."""

    scan: str
    viewpoints: list[str]
    graph: nx.Graph  # over viewpoint indices
    cameras_V3: Floats
    kinds_V: NDArray[np.int64]  # into OBJECTS
    objects_V23: Floats
    walls_W23: Floats  # inner walls only
    rooms_XY: NDArray[np.int64]  # into ROOMS, for each cell
    rotation_33: Floats

    def position(self, node: int) -> Position:
        x, y, z = (self.rotation_33 @ self.cameras_V3[node]).tolist()
        return x, y, z

    def object_at(self, node: int) -> str:
        return OBJECTS[self.kinds_V[node]]

    def room_at(self, node: int) -> str:
        return ROOMS[self.rooms_XY.flat[node]]


def make_building(scan: str, rng: np.random.Generator) -> Building:
    columns, rows = GRIDS[rng.integers(len(GRIDS))]
    grid = nx.grid_2d_graph(columns, rows)
    cells: list[Cell] = sorted(grid)
    rooms = _split(cells, rng)
    room_of = {cell: number for number, room in enumerate(rooms) for cell in room}
    walls = _build_walls(grid, room_of, rng)

    count = len(cells)
    spots_V2 = (np.array(cells) + 0.5) * CELL_M + rng.uniform(-JITTER_M, JITTER_M, (count, 2))
    centres_V2 = spots_V2 + rng.choice([-OBJECT_OFFSET_M, OBJECT_OFFSET_M], (count, 2))
    halves_V2 = rng.uniform(0.24, 0.3, (count, 2))
    low_V3 = np.column_stack([centres_V2 - halves_V2, np.zeros(count)])
    high_V3 = np.column_stack([centres_V2 + halves_V2, rng.uniform(1.6, 2.0, count)])
    angle = rng.uniform(0, math.tau)
    cos, sin = math.cos(angle), math.sin(angle)
    return Building(
        scan=scan,
        viewpoints=[rng.bytes(16).hex() for _ in cells],
        graph=nx.convert_node_labels_to_integers(grid, ordering="sorted"),
        cameras_V3=np.column_stack([spots_V2, np.full(count, CAMERA_M)]),
        # Kinds are dealt evenly and without regard to rooms, so that only looking tells which is where.
        kinds_V=rng.permutation(np.resize(rng.permutation(len(OBJECTS)), count)),
        objects_V23=np.stack([low_V3, high_V3], axis=1),
        walls_W23=np.array(walls),
        rooms_XY=np.resize(rng.permutation(len(ROOMS)), len(rooms))[[room_of[c] for c in cells]].reshape(columns, rows),
        rotation_33=np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]),
    )


def _split(cells: list[Cell], rng: np.random.Generator) -> list[list[Cell]]:
    """Cut a sorted rectangle of cells across its longer side, until each piece is the size of a room."""
    if len(cells) <= ROOM_CELLS:
        return [cells]
    first, last = cells[0], cells[-1]
    axis = int(last[1] - first[1] > last[0] - first[0])
    cut = rng.integers(first[axis] + 2, last[axis])  # leaves at least two cells on each side
    return _split([c for c in cells if c[axis] < cut], rng) + _split([c for c in cells if c[axis] >= cut], rng)


def _build_walls(grid: nx.Graph, room_of: dict[Cell, int], rng: np.random.Generator) -> list[Floats]:
    """Wall off the rooms, with one door between any two that touch, and remove the blocked edges from the grid."""
    borders: dict[tuple[int, int], list[tuple[Cell, Cell]]] = {}
    for a, b in sorted(grid.edges):
        if room_of[a] != room_of[b]:
            borders.setdefault((room_of[a], room_of[b]), []).append((a, b))
    walls = []
    for edges in borders.values():
        door = edges[rng.integers(len(edges))]
        for a, b in edges:
            spans = [(-CELL_M / 2, -DOOR_M / 2), (DOOR_M / 2, CELL_M / 2)]
            if (a, b) != door:
                spans = [(-CELL_M / 2, CELL_M / 2)]
                grid.remove_edge(a, b)
            for span in spans:
                box_23 = np.array([[-WALL_M / 2, -WALL_M / 2, 0], [WALL_M / 2, WALL_M / 2, CEILING_M]])
                box_23[:, int(a[0] != b[0])] = span
                box_23[:, :2] += (np.add(a, b) + 1) / 2 * CELL_M
                walls.append(box_23)
    return walls
