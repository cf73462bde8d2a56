import math

import pytest

from bevinstructor.data.graphs import Graphs
from bevinstructor.data.routes import read_routes
from bevinstructor.evaluation.turns import goal_side, route_side, text_side, turn_accuracy

NORTH = [(0, 0, 0), (0, 2, 0)]
LEFT, RIGHT = [*NORTH, (-2, 2, 0)], [*NORTH, (2, 2, 0)]


@pytest.mark.parametrize(
    ("path", "heading", "side"),
    [
        (LEFT, 0, "left"),
        (RIGHT, 0, "right"),
        (RIGHT, math.tau - 0.7, "right"),
        (RIGHT, 0.9, None),  # starts with a turn
        ([*NORTH, (2, 4, 0)], 0, None),  # only veers
        ([*LEFT, (-2, 4, 0)], 0, None),  # left, then right
        ([*LEFT, (-2, 0, 0)], 0, "left"),
        ([*NORTH, (0.01, 2, 1), (0, 4, 1)], 0, None),  # a climb on the spot is no turn
        (NORTH[:1], 0, None),
    ],
)
def test_route_side(path, heading, side):
    assert route_side(path, heading) == side


@pytest.mark.parametrize(
    ("text", "side"),
    [
        ("Turn LEFT, then take a\r\nleft.", "left"),
        ("Make a right with the sofa on your left.", "right"),
        ("Turn left and turn right.", None),
        ("Return right away.", None),
    ],
)
def test_text_side(text, side):
    assert text_side(text) == side


def test_only_clear_texts_on_clear_routes_are_judged():
    texts = ["turn left", "turn left", "walk on", "turn left"]
    assert turn_accuracy(texts, [LEFT, RIGHT, LEFT, NORTH], [0] * 4) == (1, 2)


@pytest.mark.parametrize(
    ("heading", "goal", "side"),
    [
        (0, (-1, 1, 0), "left"),
        (0, (1, -3, 0), "right"),
        (0, (-0.3, 3, 0), None),
        (0, (0, 0, 0), None),
        (1, (0, 2, 0), "left"),
    ],
)
def test_goal_side(heading, goal, side):
    assert goal_side((0, 0, 0), heading, goal) == side


def test_one_step_is_judged_by_its_goal_and_may_turn_by_the_clock():
    texts = ["Turn left.", "turn to your ten", "turn to your two", "turn to your six", "the pole is on your right"]
    walks = texts, [NORTH[:1]] * 5, [0] * 5
    assert turn_accuracy(*walks, [(-1, 1, 0)] * 5) == (2, 3)
    assert turn_accuracy(*walks) == (0, 0)


def test_humans_agree_with_the_geometry(real_data):
    file, graphs = real_data / "r2r/R2R_val_unseen.json", Graphs(real_data / "connectivity")
    rows = [
        (text, graphs.positions(route, file), route.heading)
        for route in read_routes(file)
        for text in route.instructions
    ]
    assert turn_accuracy(*zip(*rows, strict=True)) == (160, 169)
