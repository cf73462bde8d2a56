"""Matterport's navigation graphs."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import networkx as nx
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from bevinstructor.data.routes import RouteEntry
from bevinstructor.data.validation import first_problem
from bevinstructor.errors import InputError
from bevinstructor.files import read_json
from bevinstructor.geometry import Position


class _Viewpoint(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    image_id: str
    pose: Annotated[list[FiniteFloat], Field(min_length=16, max_length=16)]  # a row-major 4x4 matrix
    included: bool
    unobstructed: list[bool]  # by place in the file


def read_graph(path: Path) -> nx.Graph:
    """Nodes have a `position`, edges a `weight` in metres, and the graph the set of `excluded` viewpoints."""
    viewpoints = _read_viewpoints(path)
    graph = nx.Graph(excluded={point.image_id for point in viewpoints if not point.included})
    positions = {point.image_id: tuple(point.pose[3:12:4]) for point in viewpoints if point.included}
    graph.add_nodes_from((name, {"position": position}) for name, position in positions.items())
    for point in viewpoints:
        for other, unobstructed in zip(viewpoints, point.unobstructed, strict=True):
            if unobstructed and point.included and other.included and other is not point:
                length_m = math.dist(positions[point.image_id], positions[other.image_id])
                graph.add_edge(point.image_id, other.image_id, weight=length_m)
    return graph


def read_rotations(path: Path) -> dict[str, tuple[float, ...] | None]:
    """Each viewpoint's row-major 3x3 rotation from its camera's axes to the world's, or None if it is excluded."""
    return {
        point.image_id: (*point.pose[0:3], *point.pose[4:7], *point.pose[8:11]) if point.included else None
        for point in _read_viewpoints(path)
    }


def _read_viewpoints(path: Path) -> list[_Viewpoint]:
    fix = "Correct it, or copy the file again from the simulator's connectivity folder."
    entries = read_json(path)
    if not isinstance(entries, list):
        raise InputError(f"{path} holds no list of viewpoints. {fix}")
    viewpoints: dict[str, _Viewpoint] = {}
    for number, entry in enumerate(entries, start=1):
        try:
            point = _Viewpoint.model_validate(entry)
        except ValidationError as error:
            raise InputError(f"{path}, entry {number}: {first_problem(error)}. {fix}") from None
        if point.image_id in viewpoints:
            raise InputError(f"{path} lists viewpoint {point.image_id} twice. {fix}")
        if len(point.unobstructed) != len(entries):
            raise InputError(
                f"{path}: viewpoint {point.image_id} has {len(point.unobstructed)} unobstructed flags, "
                f"but needs one for each of the {len(entries)} viewpoints. {fix}"
            )
        viewpoints[point.image_id] = point
    return list(viewpoints.values())


class Graphs:
    """A folder of `<scan>_connectivity.json` files, each read when first needed."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder of <scan>_connectivity.json files.")
        self.folder = folder
        self._graphs: dict[str, nx.Graph] = {}

    def path(self, scan: str) -> Path:
        return self.folder / f"{scan}_connectivity.json"

    def __getitem__(self, scan: str) -> nx.Graph:
        if scan not in self._graphs:
            self._graphs[scan] = read_graph(self.path(scan))
        return self._graphs[scan]

    def positions(self, entry: RouteEntry, file: Path) -> list[Position]:
        """Where the route from `file` goes, once it is known to follow its graph."""
        where, graph_file = f"{file}, route {entry.id}", self.path(entry.scan)
        if entry.scan not in self._graphs and not graph_file.is_file():
            raise InputError(
                f"{where}: building {entry.scan} has no graph. Add {graph_file}, or correct the route's scan."
            )
        graph = self[entry.scan]
        for viewpoint in entry.path:
            if viewpoint not in graph:
                state = "marked as not included" if viewpoint in graph.graph["excluded"] else "not"
                raise InputError(
                    f"{where}: viewpoint {viewpoint} is {state} in {graph_file}. "
                    "Correct the route, or give the graphs that it was made on."
                )
        for start, end in pairwise(entry.path):
            if not graph.has_edge(start, end):
                raise InputError(
                    f"{where}: the step from {start} to {end} is not an edge in {graph_file}. "
                    "List every viewpoint on the way, once for each visit, or remove the route."
                )
        return [graph.nodes[viewpoint]["position"] for viewpoint in entry.path]
