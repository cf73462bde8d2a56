"""Files of any size in the layout of PREVALENT's prevalent_aug.json, from routes on R2R's training graphs."""

import json
import math
import random
import zlib
from pathlib import Path

import networkx as nx

from bevinstructor.data.graphs import Graphs
from bevinstructor.data.routes import read_routes

TOKENS = 80  # PREVALENT pads its token ids to this many
INDENT = " " * 4


def _array(values: list[str] | list[int]) -> str:
    return json.dumps(values, indent=INDENT).replace("\n", "\n" + INDENT)


def _text_fields(text: str) -> str:
    """The ids are as long as BERT's, and mean nothing."""
    ids = [101, *(1000 + zlib.crc32(word.encode()) % 9000 for word in text.split()[: TOKENS - 2]), 102]
    return f'"instructions": {_array([text])},\n{INDENT}"instr_enc": {_array(ids + [0] * (TOKENS - len(ids)))}'


def _paths(graph: nx.Graph) -> list[str]:
    """Every shortest path of 5 to 7 viewpoints, as R2R's are."""
    found = (path for _, paths in nx.all_pairs_dijkstra_path(graph) for path in paths.values())
    return [_array(path) for path in found if 5 <= len(path) <= 7]


def write_pairs(data: Path, pairs: int, out: Path) -> None:
    """Sorted by building, each with a share that follows its number of paths."""
    train, graphs, rng = read_routes(data / "r2r" / "R2R_train.json"), Graphs(data / "connectivity"), random.Random(0)
    texts = [_text_fields(text) for route in train for text in route.instructions]
    routes = [(scan, path) for scan in sorted({route.scan for route in train}) for path in _paths(graphs[scan])]
    with out.open("x", encoding="utf-8") as file:
        for number in range(pairs):
            scan, path = routes[number * len(routes) // pairs]
            file.write(
                f'{"," if number else "["}\n{{\n{INDENT}"path_id": {number},\n{INDENT}"scan": "{scan}",\n'
                f'{INDENT}"heading": {rng.random() * math.tau:.3f},\n{INDENT}"path": {path},\n'
                f"{INDENT}{rng.choice(texts)}\n}}"
            )
        file.write("\n]\n")
