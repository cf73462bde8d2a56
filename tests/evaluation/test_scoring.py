import json
import subprocess
import sys

import pytest

from bevinstructor.errors import InputError
from bevinstructor.evaluation.overlap import overlap_scores
from bevinstructor.inference.scoring import format_scores, score_file


@pytest.fixture
def score(write):
    def score(predictions, references, connectivity=None, **options):
        files = write("predictions.json", predictions), write("references.json", references)
        return score_file(*files, connectivity, **{"java_metrics": False} | options)

    return score


def test_counts_and_turns(score, generated, human, crossing):
    scores = score(generated, human, crossing)
    assert (scores.routes, scores.distinct_texts, scores.mean_words) == (3, 3, pytest.approx((6 + 8 + 5) / 3))
    assert (scores.turns_right, scores.turns_judged, scores.turn_accuracy) == (1, 2, 0.5)
    expected = overlap_scores([r["instructions"][0] for r in generated], [r["instructions"] for r in human])
    assert scores.metrics().items() >= expected.items()
    assert (scores.notes, scores.by_entry) == ([], None)
    assert "0.500 (1 of 2)" in format_scores(scores)
    assert score(generated[::-1], human, crossing) == scores


def test_odd_predictions_are_scored_and_pointed_out(score, generated, human):
    generated[0]["instructions"] = ["", "Turn left at the sofa and stop."]
    scores = score(generated, human)
    assert scores.mean_words == pytest.approx((0 + 8 + 5) / 3)
    assert "several predictions: 1" in format_scores(scores)
    assert "Empty predictions: 1" in format_scores(scores)
    assert "one of its own references" in format_scores(score(human, human))


def test_what_cannot_run_is_null_with_a_remedy(score, generated, human, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("BEVINSTRUCTOR_CORENLP", raising=False)
    scores = score(generated, human, java_metrics=True)
    for name, remedy in {"meteor": "Install a Java", "spice": "--corenlp", "turn_accuracy": "--connectivity"}.items():
        assert getattr(scores, name) is None
        assert name not in scores.metrics()
        assert remedy in scores.unavailable[name]
        assert remedy in format_scores(scores)
    with pytest.raises(InputError, match="--tokenizer r2r"):
        score(generated, human, tokenizer="ptb")


def test_turn_accuracy_of_no_texts_is_not_zero(score, generated, human, crossing):
    scores = score(generated[2:], human[2:], crossing)
    assert scores.turn_accuracy is None
    assert "No route with a clear turn" in scores.unavailable["turn_accuracy"]


def test_mismatched_files_are_never_scored_in_part(score, generated, human):
    with pytest.raises(InputError, match=r"predictions\.json lacks 1 id \(3\) of the 3 in .*references\.json"):
        score(generated[:2], human)
    with pytest.raises(InputError, match=r"predictions\.json has 2 ids \(2, 3\) that .*references\.json lacks"):
        score(generated, human[:1])
    with pytest.raises(InputError, match=r"references\.json: id 3 has no instructions"):
        score(generated, [*human[:2], human[2] | {"instructions": []}])
    with pytest.raises(InputError, match=r"predictions\.json: id 3 has another scan or path"):
        score([*generated[:2], generated[2] | {"path": human[0]["path"]}], human)
    with pytest.raises(InputError, match="tokenizer is 'PTB'"):
        score(generated, human, tokenizer="PTB")
    with pytest.raises(InputError, match=r"resamples is 5.*100 or more"):
        score(generated, human, resamples=5)
    with pytest.raises(InputError, match=r"seed is -1.*0 or more"):
        score(generated, human, seed=-1)


def test_a_carriage_return_gives_no_route_anothers_references(java, write):
    items = [
        {"image_id": 1, "test": "Go up the stairs", "refs": ["Go up\r\nthe\rstairs."]},
        {"image_id": 2, "test": "Wait by a window", "refs": ["Wait, by a window!"]},
    ]
    scores = score_file(write("both.json", items), None, tokenizer="ptb", java_metrics=False)
    assert (scores.tokenizer, scores.bleu4, scores.cider) == ("ptb", pytest.approx(1), pytest.approx(10))


def test_reverie_is_grouped_by_viewpoints_and_not_by_path_id(score, write, human):
    def entries(texts):
        routes = [human[0], human[0], human[1]]
        return [
            route | {"path_id": 7, "objId": number, "id": f"7_{number}", "instructions": [text]}
            for number, (route, text) in enumerate(zip(routes, texts, strict=True))
        ]

    said, wanted = ["clean the lamp", "open a door", "dust the sink"], ["clean the sofa", "fix the lamp", "dust a sink"]
    scores = score(entries(said), entries(wanted))
    assert (scores.routes, scores.by_entry.routes) == (2, 3)
    assert scores.cider == overlap_scores([said[0], said[2]], [wanted[:2], wanted[2:]])["cider"]
    assert scores.metrics()["by_entry/cider"] == overlap_scores(said, [[text] for text in wanted])["cider"]
    assert format_scores(scores).split()[:4] == ["by", "path", "by", "entry"]
    assert score(entries(said), entries(wanted), group="entry") == scores.by_entry
    compared = score(entries(wanted), entries(wanted), against=write("other.json", entries(said)))
    assert compared.metrics()["against/cider"] == pytest.approx(scores.cider)
    assert compared.metrics()["by_entry/against/cider"] == pytest.approx(scores.by_entry.cider)


def test_reverie_val_unseen_has_329_paths(real_data):
    file = real_data / "reverie/REVERIE_val_unseen.json"
    scores = score_file(file, file, java_metrics=False)
    assert (scores.routes, scores.by_entry.routes) == (329, 1292)


def test_golden_values(real_data):
    scores = score_file(real_data / "speaker_outputs/train_outputs.json", None, tokenizer="none", java_metrics=False)
    assert scores.routes == 4675
    assert (scores.bleu1, scores.bleu4, scores.cider, scores.rouge_l) == pytest.approx(
        (0.772935, 0.340391, 0.606886, 0.536490), abs=1e-6
    )


def test_the_command_prints_one_object_and_needs_no_torch(write, generated, human, crossing):
    files = [write("predictions.json", generated), "--references", write("references.json", human)]
    command = [sys.executable, "-X", "importtime", "-m", "bevinstructor", "score", *files, "--connectivity", crossing]
    others = ["--against", files[2], "--wrong-route", files[0], "--wrong-images", files[0], "--seed", "3"]
    command += [*others, "--resamples", "200", "--json", "--no-java-metrics"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    printed = json.loads(done.stdout)
    assert printed.keys() >= {"routes", "bleu1", "bleu4", "cider", "meteor", "rouge_l", "spice", "turn_accuracy"}
    assert (printed["routes"], printed["turn_accuracy"], printed["spice"]) == (3, 0.5, None)
    assert {role: (other["file"], other["seed"], other["resamples"]) for role, other in printed["others"].items()} == {
        "against": (str(files[2]), 3, 200),
        "wrong_route": (str(files[0]), 3, 200),
        "wrong_images": (str(files[0]), 3, 200),
    }
    assert " torch" not in done.stderr
