import os

import pytest
from pycocoevalcap.meteor.meteor import Meteor

from bevinstructor.evaluation.java import Unavailable, coco_file, run_java
from bevinstructor.evaluation.meteor import meteor_tally
from bevinstructor.evaluation.ptb import ptb_tokenize
from bevinstructor.evaluation.spice import CORENLP_JARS, CORENLP_VARIABLE, corenlp_jars, spice_tally

pytestmark = pytest.mark.usefixtures("java")


def test_meteor_equals_pycocoevalcap_and_survives_what_breaks_its_pipe():
    pairs = [
        ("turn left at the couch", ["go left at the sofa"]),
        ("", ["wait here", "stop"]),
        ("walk past the café and stop", ["stop", "go on", "walking past the café , halt"]),
        ("go up the stairs", ["go up the stairs"]),
        ("stop in front of the large bed", ["wait before the big bed"]),
    ]
    meteor = Meteor()

    def expected(rows):
        said, wanted = zip(*(pairs[row] for row in rows), strict=True)
        return meteor.compute_score(dict(enumerate(wanted)), dict(enumerate([text] for text in said)))[0]

    texts, references = map(list, zip(*pairs, strict=True))
    texts[0], references[0] = "turn left ||| at the\ncouch", ["go ||| left\r\nat the sofa"]
    tally = meteor_tally(texts, references)
    assert 0.1 < tally.score() < 0.9
    for rows in ([0, 1, 2, 3, 4], [0, 0, 3, 4, 4], [1], [3, 3]):
        assert tally.formula(tally.statistics_RK[rows].sum(axis=0)) == pytest.approx(expected(rows), abs=1e-9)


def test_line_ends_do_not_shift_the_ptb_tokenizer():
    texts = ["", "You'll go,\r\nleft.", "One\rtwo\u2028three\x0bfour\x85five", "...", "Café (open)", ""]
    assert ptb_tokenize(texts) == ["", "you 'll go left", "one two three four five", "", "café -lrb- open -rrb-", ""]


def test_a_java_that_dies_is_reported(monkeypatch):
    monkeypatch.setenv("_JAVA_OPTIONS", "-Xmx1k")
    with pytest.raises(Unavailable, match=r"METEOR's Java process ended with status 1.*java -version"):
        meteor_tally(["go"], [["go"]])


def test_a_java_that_takes_too_long_is_stopped():
    with pytest.raises(Unavailable, match="did not finish"):
        run_java("METEOR", ["-version"], timeout_s=0.001)


def test_corenlp_comes_from_the_option_and_else_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv(CORENLP_VARIABLE, str(tmp_path / "named"))
    with pytest.raises(Unavailable, match=r"named lacks stanford-corenlp-3\.6\.0\.jar"):
        corenlp_jars(None)
    with pytest.raises(Unavailable, match="given lacks"):
        corenlp_jars(tmp_path / "given")


def test_spice_with_broken_jars_is_unavailable_and_leaves_the_package_alone(tmp_path):
    for name in CORENLP_JARS:
        (tmp_path / name).touch()
    before = sorted(coco_file("spice").iterdir())
    # Getting as far as CoreNLP shows that Java found SPICE's own classes.
    with pytest.raises(Unavailable, match=r"edu.stanford.nlp.*Java 8 or 11"):
        spice_tally(["a red chair"], [["a red chair"]], tmp_path)
    assert sorted(coco_file("spice").iterdir()) == before


@pytest.mark.skipif(not os.environ.get(CORENLP_VARIABLE), reason=f"{CORENLP_VARIABLE} does not name CoreNLP 3.6.0")
def test_spice_is_one_for_the_same_scene_and_zero_for_another():
    tally = spice_tally(["a red chair", "a dog"], [["a red chair"], ["a wooden table"]])
    assert [route.score() for route in tally.split(2)] == pytest.approx([1, 0])
