import math

import pytest

from bevinstructor.evaluation.overlap import overlap_scores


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
