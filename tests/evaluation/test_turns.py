import math

import pytest

from bevinstructor.evaluation.turns import goal_side, route_side, route_turns, text_side, turns_fit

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


@pytest.mark.parametrize(
    ("path", "heading", "text", "fits"),
    [
        ([*LEFT, (-2, 4, 0)], 0, "Turn left, then take a right.", True),
        ([*LEFT, (-2, 4, 0)], 0, "Turn right, then take a left.", False),
        ([*LEFT, (-2, 4, 0)], 0, "Turn right at the end.", True),
        (LEFT, 0, "Turn left. After you turn left, wait.", True),
        (NORTH, 0, "Turn left.", False),
        (NORTH, 0, "Stop with the sofa on your left.", True),
        (NORTH, 1.5, "Turn left.", True),  # it starts facing east
        (NORTH, 3.0, "Turn right.", True),  # an about-turn can go either way
    ],
)
def test_a_texts_turns_must_come_in_the_routes_order(path, heading, text, fits):
    assert turns_fit(text, route_turns(path, heading)) == fits
