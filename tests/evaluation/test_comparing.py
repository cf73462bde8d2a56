import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu

from bevinstructor.errors import InputError
from bevinstructor.evaluation import bootstrap
from bevinstructor.evaluation.bootstrap import paired_gaps
from bevinstructor.evaluation.overlap import overlap_tallies
from bevinstructor.evaluation.tally import mean, rate
from bevinstructor.inference.scoring import format_scores, score_file


def test_an_interval_is_that_of_scoring_each_draw_of_routes_afresh(monkeypatch):
    monkeypatch.setattr(bootstrap, "_DRAWS_AT_ONCE", 100)
    rng = np.random.default_rng(0)
    ours, theirs, wanted = ([" ".join(rng.choice(["a", "b"], rng.integers(4, 12))) for _ in range(9)] for _ in range(3))

    def bleu4(texts, rows):
        references, said = ({place: [column[row]] for place, row in enumerate(rows)} for column in (wanted, texts))
        return Bleu(4).compute_score(references, said, verbose=0)[0][3]

    draws = np.random.default_rng(5)
    first, second = np.transpose([(bleu4(ours, r), bleu4(theirs, r)) for r in draws.integers(9, size=(100, 9))])
    tallies = overlap_tallies([ours, theirs], [[text] for text in wanted])
    [gap] = paired_gaps([(tallies[0]["bleu4"], tallies[1]["bleu4"])], resamples=100, seed=5)
    assert gap.difference.value == pytest.approx(bleu4(ours, range(9)) - bleu4(theirs, range(9)))
    assert gap.difference.interval == pytest.approx(np.percentile(first - second, [2.5, 97.5]))
    assert gap.ratio.interval == pytest.approx(np.percentile(first / second, [2.5, 97.5]))


def test_what_a_draw_leaves_undefined_has_no_interval():
    rare, ones, zeros = rate([1, 0, 0], [1, 0, 0]), mean([1, 1, 1]), mean([0, 0, 0])
    seldom_judged, over_zero = paired_gaps([(rare, ones), (ones, zeros)])
    assert (seldom_judged.difference.value, seldom_judged.difference.interval) == (0, None)
    assert (over_zero.difference.interval, over_zero.ratio) == ((1, 1), None)


@pytest.fixture
def score(write, generated, human, crossing):
    files = write("said.json", generated), write("human.json", human), crossing
    return lambda **others: score_file(*files, java_metrics=False, **others)


def test_other_files_score_as_they_do_alone(score, write, generated, human, crossing):
    fixed = write("fixed.json", [route | {"instructions": ["Turn right at the sink."]} for route in generated[::-1]])
    scores = score(against=fixed, wrong_images=write("same.json", generated))
    alone = score_file(fixed, write("human.json", human), crossing, java_metrics=False)
    assert scores.others["against"].scores.metrics() == pytest.approx(alone.metrics())
    assert {name: scores.metrics()[name] for name in score().metrics()} == pytest.approx(score().metrics())
    assert scores.metrics()["against/distinct_texts"] == 1
    assert scores.others["against"].gaps["cider"].ratio.value == pytest.approx(scores.cider / alone.cider)
    assert scores.others["wrong_images"].gaps["bleu4"].difference.interval == pytest.approx((0, 0))
    assert "meteor" not in scores.others["against"].gaps
    assert format_scores(scores).split()[:4] == ["predictions", "against", "wrong", "images"]
    assert "1.000 [1.000, 1.000]" in format_scores(scores)


def test_a_control_is_checked_against_its_provenance(score, write, generated):
    control = write("control.json", generated)
    write("said.provenance.json", {"settings": {"control": None}, "weights_sha256": "a"})
    write("control.provenance.json", {"settings": {"control": "wrong_route"}, "weights_sha256": "b"})
    assert "control.json: Other weights wrote this" in format_scores(score(wrong_route=control))
    with pytest.raises(InputError, match=r"control\.json was generated with control=wrong_route.*control=wrong_images"):
        score(wrong_images=control)


def test_turns_that_consensus_chose_for_come_with_a_note(score, write):
    assert "Consensus" not in format_scores(score())
    write("said.provenance.json", {"settings": {"control": None, "strategy": "consensus"}, "weights_sha256": "a"})
    assert "Judge those with strategy=greedy" in format_scores(score())


def test_compared_files_need_the_same_routes_and_references(score, write, generated):
    with pytest.raises(InputError, match=r"short\.json lacks 1 id \(3\)"):
        score(against=write("short.json", generated[:2]))
    items = [{"image_id": number, "test": text, "refs": [f"go {text}"]} for number, text in enumerate(["up", "on"])]

    def against(other):
        return score_file(write("a.json", items), None, against=write("b.json", other), java_metrics=False)

    assert against(items[::-1]).others["against"].gaps["rouge_l"].difference.value == 0
    with pytest.raises(InputError, match=r"Only one of .*a\.json and .*b\.json has id 1"):
        against(items[:1])
    with pytest.raises(InputError, match=r"different references for id 1.*--references"):
        against([items[0], items[1] | {"refs": ["stop"]}])
