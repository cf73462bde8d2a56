import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.evaluation.consensus import WordUse, by_consensus, likeness
from bevinstructor.evaluation.directions import course_of

STRAIGHT = course_of([(0, 0, 0), (0, 2, 0)], 0)
TEXTS = st.lists(st.lists(st.sampled_from("abc."), max_size=9).map(" ".join), min_size=1, max_size=5)


def test_likeness_worked_by_hand():
    # Words: (1, 2) against (1, 0, 3). Pairs: only "a b" and "a c", which differ.
    assert likeness(["A b", "a c"], {"a": 1, "b": 2, "c": 3})[0, 1] == pytest.approx(1 / math.sqrt(5 * 10) / 4)
    # A second "a" earns nothing against one, and the lengths differ by 1.
    assert likeness(["a a", "a"], {})[0, 1] == pytest.approx(1 / 2 / 4 * math.exp(-1 / 72))


@given(TEXTS)
def test_likeness_lies_between_none_and_the_same_and_ignores_the_other_texts(texts):
    alike = likeness(texts, {"a": 0.5})
    assert ((alike >= 0) & (alike <= 1 + 1e-9)).all()
    assert alike.diagonal() == pytest.approx([min(4, len(text.split())) / 4 for text in texts])
    assert np.allclose(alike[:2, :2], likeness(texts[:2], {"a": 0.5}))


def test_agreement_on_a_rare_word_outweighs_agreement_on_common_ones():
    words = WordUse()
    for _ in range(100):
        words.add(["Walk on.", "Walk on and on."])
    words.add(["The piano."])
    assert words.weights()["walk"] == pytest.approx(math.log(102 / 100), abs=1e-3)
    texts = ["walk on sofa", "walk on lamp", "piano rug vase", "piano bed sink"]
    assert (by_consensus(texts, STRAIGHT, {})[0], by_consensus(texts, STRAIGHT, words.weights())[0]) == (0, 2)
