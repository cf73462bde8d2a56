import json
import math
import re
from dataclasses import replace
from itertools import pairwise

import h5py
import networkx as nx
import numpy as np
import pytest

from bevinstructor.demo.building import CAMERA_M, make_building
from bevinstructor.demo.objects import OBJECTS, object_accuracy
from bevinstructor.demo.render import PATCH_CODES_SD, VIEW_CODES_SD, render
from bevinstructor.demo.world import write_world
from bevinstructor.errors import InputError
from bevinstructor.files import read_json, sha256, write_json
from bevinstructor.geometry import PATCH_RIG, VIEW_RIG, arrival_headings, wrap

TINY = {"train_buildings": 2, "unseen_buildings": 1, "routes_per_building": 6}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return write_world(tmp_path_factory.mktemp("world"), train_buildings=5, unseen_buildings=2, routes_per_building=40)


def all_routes(world):
    return [route for path in world.routes.values() for route in read_json(path)]


def read_graph(world, scan):
    entries = read_json(world.connectivity / f"{scan}_connectivity.json")
    graph = nx.DiGraph()
    for entry in entries:
        graph.add_node(entry["image_id"], position=entry["pose"][3:12:4])
        neighbours = [other for other, linked in zip(entries, entry["unobstructed"], strict=True) if linked]
        graph.add_edges_from((entry["image_id"], other["image_id"]) for other in neighbours)
    return graph


def test_seed_decides_every_byte(tmp_path):
    def hashes(name, seed):
        write_world(tmp_path / name, seed=seed, **TINY)
        return [sha256(path) for path in sorted((tmp_path / name).rglob("*.*"))]

    first = hashes("a", 0)
    assert hashes("b", 0) == first
    assert not set(hashes("c", 1)) & set(first)


def test_splits_share_no_route_and_unseen_buildings_are_unseen(world):
    train, seen, unseen = (read_json(world.routes[f"demo_{name}"]) for name in ("train", "val_seen", "val_unseen"))
    assert (len(train), len(seen), len(unseen)) == (200, 8, 80)
    assert {route["scan"] for route in seen} <= {route["scan"] for route in train}
    assert not {route["scan"] for route in unseen} & {route["scan"] for route in train}
    routes = all_routes(world)
    assert len({route["path_id"] for route in routes}) == len({tuple(route["path"]) for route in routes}) == 288


def test_every_viewpoint_is_reachable_and_has_features(world):
    keys = set()
    for scan in {route["scan"] for route in all_routes(world)}:
        graph = read_graph(world, scan)
        assert nx.is_strongly_connected(graph) and nx.reciprocity(graph) == 1
        keys |= {f"{scan}_{viewpoint}" for viewpoint in graph}
    for path, shape, dtype in [
        (world.views, (36, 32), np.float64),
        (world.patches, (12, 196, 16), np.float16),
        (world.depth, (12, 14, 14), np.float32),
    ]:
        with h5py.File(path) as file:
            assert set(file) == keys
            assert all(a.shape == shape and a.dtype == dtype and np.isfinite(a).all() for a in file.values())


def test_depth_is_in_tens_of_metres(world):
    with h5py.File(world.depth) as file:
        lowest_rows = np.array([depth[:, -1] for depth in file.values()])
    assert lowest_rows.max() * 10 == pytest.approx(CAMERA_M * 14 / 13, rel=1e-4)  # where that row meets the floor


def test_instructions_agree_with_the_geometry(world):
    truth, sides = read_json(world.truth), []
    graphs = {scan: read_graph(world, scan) for scan in {route["scan"] for route in all_routes(world)}}
    for route in all_routes(world):
        graph = graphs[route["scan"]]
        assert nx.is_path(graph, route["path"]) and 3 <= len(route["path"]) <= 5
        positions = [graph.nodes[viewpoint]["position"] for viewpoint in route["path"]]
        start, *bends = (wrap(b - a) for a, b in pairwise(arrival_headings(positions, route["heading"])))
        assert abs(start) < 0.5 and all(not 0.3 < abs(bend) < 1.2 for bend in bends)
        turns = ["left" if bend < 0 else "right" for bend in bends if abs(bend) > 1]
        sides.append(turns)
        assert len(route["instructions"]) == 3
        for text in map(str.lower, route["instructions"]):
            assert re.findall(r"(?:turn|take a|make a) (left|right)", text) == re.findall("left|right", text) == turns
            assert re.findall("|".join(OBJECTS), text) == truth[str(route["path_id"])]
    assert min(sides.count(["left"]), sides.count(["right"])) > 0.38 * len(sides)


def test_views_and_patches_show_the_goal_object_in_unseen_buildings(world):
    truth = read_json(world.truth)

    def pooled(path, split):
        routes = read_json(world.routes[split])
        with h5py.File(path) as file:
            arrays = [file[f"{route['scan']}_{route['path'][-1]}"][:].astype(float) for route in routes]
        kinds = [OBJECTS.index(truth[str(route["path_id"])][-1]) for route in routes]
        return np.array([array.reshape(-1, array.shape[-1]).mean(axis=0) for array in arrays]), kinds

    for path, least in [(world.views, 0.95), (world.patches, 0.85)]:
        features, kinds = pooled(path, "demo_train")
        probe = np.linalg.lstsq(features, np.eye(len(OBJECTS))[kinds])[0]
        features, kinds = pooled(path, "demo_val_unseen")
        assert np.mean((features @ probe).argmax(axis=1) == kinds) > least


@pytest.mark.parametrize("view", [0, 2, 7, 9])
def test_an_object_lands_in_the_right_view_and_patches_at_the_right_depth(view):
    # On the plan, a board faces the camera from 0.9 m along +y, right of centre and mostly below the camera.
    # The plan is then turned so that its +y is this view's heading.
    rng = np.random.default_rng(0)
    cos, sin = math.cos(view * math.pi / 6), math.sin(view * math.pi / 6)
    building = replace(
        make_building("test", rng),
        cameras_V3=np.array([[4, 4, CAMERA_M]]),
        kinds_V=np.array([5]),
        objects_V23=np.array([[[4.26, 4.9, CAMERA_M - 0.9], [4.77, 4.901, CAMERA_M + 0.13]]]),
        walls_W23=np.zeros((0, 2, 3)),
        rotation_33=np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]),
    )
    panorama = render(building, 0, rng)

    board = np.zeros((14, 14), bool)
    board[6:, 9:13] = True
    likeness = panorama.patches[view, :, :-1] @ PATCH_CODES_SD[5] / 15
    np.testing.assert_array_equal(likeness.reshape(14, 14) > 0.5, board)
    np.testing.assert_allclose(panorama.depth_m[view][board], 0.9, rtol=1e-4)
    nearness = panorama.patches[view, :, -1].reshape(14, 14)
    assert nearness[board].min() > nearness[:7, :7].max()

    centre = building.rotation_33 @ [0.515, 0.9, -0.385]
    (right, down), depth = (part[view, 0] for part in PATCH_RIG.project(centre[None]))
    assert board[int((down + 1) * 7), int((right + 1) * 7)] and depth == pytest.approx(0.9)
    # The board is about 30 degrees clockwise: the next view sees it, and the one before does not.
    shown = (panorama.views @ VIEW_CODES_SD[5] / 32).reshape(3, 12)
    assert VIEW_RIG.nearest_view(math.atan2(*centre[:2]), -0.36) == (view + 1) % 12
    assert shown[:2, (view + 1) % 12].min() > 0.05 > shown[2, (view + 1) % 12]  # the noise is 0.01
    assert np.abs(shown[1, [view - 1, (view + 3) % 12, view - 6]]).max() < 0.05


def test_references_name_right_objects_and_those_of_another_route_rarely_do(world, tmp_path):
    right, named = object_accuracy(world.routes["demo_train"], world.truth)
    assert right == named >= 400
    routes = read_json(world.routes["demo_train"])
    swapped = [route | {"instructions": routes[index - 50]["instructions"]} for index, route in enumerate(routes)]
    write_json(tmp_path / "swapped.json", swapped)
    right, named = object_accuracy(tmp_path / "swapped.json", world.truth)
    assert 0.05 < right / named < 0.2


def test_object_accuracy_counts_whole_words_once_in_the_first_instruction(tmp_path):
    write_json(tmp_path / "truth.json", {"7": ["lamp", "piano"], "8": ["stove"]})
    routes = [
        {"path_id": 7, "instructions": ["Lamp, lamp, then the stove. Mind the plantation.", "piano"]},
        {"path_id": 8, "instructions": [""]},
    ]
    write_json(tmp_path / "said.json", routes)
    assert object_accuracy(tmp_path / "said.json", tmp_path / "truth.json") == (1, 2)


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        ([{"path_id": 9999, "instructions": ["Stop."]}], "route 9999"),
        ([{"path_id": 0, "instructions": []}], "not a list of routes"),
        ({"0": "Stop."}, "not a list of routes"),
    ],
)
def test_object_accuracy_refuses_other_files(world, tmp_path, routes, message):
    (tmp_path / "said.json").write_text(json.dumps(routes))
    with pytest.raises(InputError, match=message):
        object_accuracy(tmp_path / "said.json", world.truth)


@pytest.mark.parametrize("sizes", [{"routes_per_building": 5000}, {"train_buildings": 0}])
def test_impossible_sizes_leave_nothing(tmp_path, sizes):
    with pytest.raises(InputError, match="routes_per_building"):
        write_world(tmp_path / "world", **TINY | sizes)
    assert not list(tmp_path.iterdir())


def test_a_world_is_never_overwritten(world):
    with pytest.raises(InputError, match="already exists"):
        write_world(world.truth.parent, **TINY)
