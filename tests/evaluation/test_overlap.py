import math

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from bevinstructor.evaluation.overlap import overlap_scores, overlap_tallies

TEXT = st.lists(st.sampled_from("abc"), max_size=12).map(" ".join)
ROUTE = st.tuples(TEXT, TEXT, st.lists(TEXT, min_size=1, max_size=4).filter(any))
MANY_WORDS = " ".join(map(str, range(2**16)))


@given(st.lists(ROUTE, min_size=1, max_size=6))
@example([("", "a", ["a"])])
@example([("", "b", ["", "a"]), ("a", "", ["b"])])
@example([("a b c", "a", ["a b", "a b c d"]), ("a b " * 40 + "c", "c a", ["b a c " * 30 + "a"])])
def test_every_route_and_the_corpus_score_as_in_pycocoevalcap(routes):
    *systems, references = zip(*routes, strict=True)
    for texts, tallies in zip(systems, overlap_tallies(systems, references), strict=True):
        given = dict(enumerate(references)), dict(enumerate([text] for text in texts))
        bleu, bleu_by_route = Bleu(4).compute_score(*given, verbose=0)
        expected = {
            "bleu1": (bleu[0], bleu_by_route[0]),
            "bleu4": (bleu[3], bleu_by_route[3]),
            "cider": Cider().compute_score(*given),
            "rouge_l": Rouge().compute_score(*given),
        }
        for name, (score, by_route) in expected.items():
            assert tallies[name].score() == pytest.approx(score, rel=1e-9)
            assert tallies[name].formula(tallies[name].statistics_RK) == pytest.approx(by_route, rel=1e-9)


def test_more_words_than_16_bits_can_number_stay_apart():
    [tallies] = overlap_tallies([["x y z 7"]], [[MANY_WORDS]])
    assert tallies["bleu1"].totals()[:4].tolist() == [1, 0, 0, 0]


def test_scores_worked_by_hand(capfd):
    scores = overlap_scores(["A b c d", "w x y z"], [["a b c d"], ["w x y q"]])
    # Each n-gram is in one route, so CIDEr's weights are equal and its cosines are shares of n-grams.
    assert scores == pytest.approx(
        {
            "bleu1": 7 / 8,
            "bleu4": (7 / 8 * 5 / 6 * 3 / 4 * 1 / 2) ** 0.25,
            "cider": 10 * (1 + (3 / 4 + 2 / 3 + 1 / 2 + 0) / 4) / 2,
            "rouge_l": (1 + 3 / 4) / 2,
        }
    )
    assert capfd.readouterr() == ("", "")


def test_punctuation_counts_and_a_short_text_is_penalised():
    assert overlap_scores(["Stop."], [["stop here now ."]])["bleu1"] == pytest.approx(math.exp(1 - 4 / 2))


def test_empty_texts_score_nothing():
    scores = overlap_scores(["", " "], [["go left"], ["go right"]])
    assert scores == pytest.approx(dict.fromkeys(["bleu1", "bleu4", "cider", "rouge_l"], 0.0))


@pytest.mark.parametrize(("texts", "references"), [([], []), (["a", "b"], [["a"]]), (["a"], [[]]), (["a"], [[" "]])])
def test_every_text_needs_references(texts, references):
    with pytest.raises(ValueError, match="reference"):
        overlap_scores(texts, references)
