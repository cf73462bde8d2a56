import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.text import Lexicon, mirror_text


@pytest.mark.parametrize(
    ("text", "mirrored"),
    [
        ("Turn left, then RIGHT. Left again.", "Turn right, then LEFT. Right again."),
        ("Take the leftmost door on the right-hand side.", "Take the rightmost door on the left-hand side."),
        ("Pass the bright upright piano and the leftovers.", "Pass the bright upright piano and the leftovers."),
        ("Go clockwise, not counter-clockwise.", "Go counterclockwise, not clockwise."),
        ("Turn right and stop right there.", "Turn left and stop right there."),
        ("Turn right after the lamp right next to you.", "Turn left after the lamp right next to you."),
        ("Wait right of the bed.", "Wait left of the bed."),
    ],
)
def test_mirroring(text, mirrored):
    assert mirror_text(text) == mirrored


@given(st.lists(st.sampled_from(["turn", "left", "Right", "LEFT", "rightmost", "bright", ",", "é"])).map(" ".join))
def test_mirroring_twice_changes_nothing(text):
    assert mirror_text(mirror_text(text)) == text


def test_landmarks_are_noun_phrases_in_the_order_spoken():
    lexicon = Lexicon.fit(["Exit the living room, pass a big sofa on the left and stop at the top of the stairs."] * 10)
    assert lexicon.nouns == {"room", "sofa", "stairs"}
    said = "Climb stairs to the Living Room. Turn left at the red sofa, and wait by the stairs near the piano."
    assert lexicon.landmarks(said) == ["stairs", "living room", "sofa"]


@given(st.text())
def test_any_text_gives_only_the_lexicons_landmarks(text):
    assert Lexicon(nouns={"sofa"}, pairs=set()).landmarks(f"{text}. The sofa. {text}") == ["sofa"]


def test_the_lexicon_of_real_instructions(real_data):
    routes = json.loads((real_data / "r2r" / "R2R_train.json").read_text())
    lexicon = Lexicon.fit(line for route in routes for line in route["instructions"])
    said = "Exit the bedroom and turn left. Walk past the white pool table and wait at the top of the stairs."
    assert lexicon.landmarks(said) == ["bedroom", "pool table", "stairs"]
