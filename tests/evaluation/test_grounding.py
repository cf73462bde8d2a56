import pytest

from bevinstructor.data.graphs import Graphs
from bevinstructor.data.routes import read_routes
from bevinstructor.evaluation.directions import course_of, direction_tallies, judge
from bevinstructor.evaluation.landmarks import landmark_tallies
from bevinstructor.evaluation.stairs import route_slope, text_slope

NORTH = [(0, 0, 0), (0, 2, 0)]
LEFT_AND_UP = [*NORTH, (-2, 2, 1)]


@pytest.mark.parametrize(
    ("heights", "slope"),
    [([0, 0, 0.2], "up"), ([3, 4, 0], "down"), ([1, 1.05, 0.98], "level"), ([0, 2, 0], None), ([0], None)],
)
def test_route_slope(heights, slope):
    assert route_slope([(0, step, height) for step, height in enumerate(heights)]) == slope


@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("Go UP the last flight of\r\nstairs, then up two steps.", "up"),
        ("Head downstairs.", "down"),
        ("Walk down the spiral staircase.", "down"),
        ("Walk down the hall to the stairs.", None),
        ("Walk up to the stairs.", None),
        ("Pick it up. Step outside.", None),
        ("Go up the stairs and down the steps.", None),
    ],
)
def test_text_slope(text, slope):
    assert text_slope(text) == slope


@pytest.mark.parametrize(
    ("text", "path", "verdict"),
    [
        ("Turn left and go down the stairs.", LEFT_AND_UP, (True, False)),
        ("Turn right and go up the stairs.", LEFT_AND_UP, (False, True)),
        ("Walk on.", LEFT_AND_UP, (None, None)),
        ("Turn left and go up the stairs.", NORTH, (None, False)),  # there are none
        ("Turn to your ten.", LEFT_AND_UP, (None, None)),
    ],
)
def test_only_what_both_the_text_and_the_route_make_clear_is_judged(text, path, verdict):
    assert judge(text, course_of(path, 0)) == verdict


def test_one_step_is_judged_by_its_goal_and_may_turn_by_the_clock():
    texts = ["Turn left.", "turn to your ten", "turn to your two", "turn to your six", "the pole is on your right"]
    by_goal = course_of(NORTH[:1], 0, (-1, 1, 0))
    assert [judge(text, by_goal).turn for text in texts] == [True, True, False, None, None]
    assert judge("Turn left and go up the stairs.", course_of(NORTH[:1], 0)) == (None, None)


def test_landmarks_are_those_of_the_references_whatever_is_scored_beside():
    references = [["Pass the sofa.", "Stop by the lamp"]] * 3 + [["Wait at the sink", "Go to the sink by the sink."]]
    texts = ["The SOFA, the sofa and the sink.", "Pass the piano.", "the piano by the lamp", "the piano"]
    [alone] = landmark_tallies([texts], references)
    _, beside = landmark_tallies([["the piano"] * 4, texts], references)
    for tallies in (alone, beside):
        assert tallies["landmark_precision"].totals().tolist() == [2, 3]
        assert tallies["landmark_recall"].totals().tolist() == [2, 7]


def test_humans_agree_with_the_geometry(real_data):
    file, graphs = real_data / "r2r/R2R_val_unseen.json", Graphs(real_data / "connectivity")
    rows = [
        (text, course_of(graphs.positions(route, file), route.heading))
        for route in read_routes(file)
        for text in route.instructions
    ]
    totals = {name: tally.totals().tolist() for name, tally in direction_tallies(*zip(*rows, strict=True)).items()}
    assert totals == {"turn_accuracy": [160, 169], "stairs_accuracy": [739, 755]}
