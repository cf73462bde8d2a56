import pytest

from bevinstructor.data.predictions import read_predictions
from bevinstructor.errors import InputError
from bevinstructor.inference.scoring import score_file


def srdf(human, texts):
    return [
        route | {"instructions": [text], "instr_encodings": [[101, 102]]}
        for route, text in zip(human, texts, strict=True)
    ]


def captions(human, texts):
    return [
        {"image_id": str(route["path_id"]), "test": text, "refs": route["instructions"]}
        for route, text in zip(human, texts, strict=True)
    ]


def c_instructor(human, texts):
    return {
        route["path_id"]: {"gt": route["instructions"], "inference": text, "pred_landmark": "sofa"}
        for route, text in zip(human, texts, strict=True)
    }


def coop(human, texts):
    return {
        (key := f"{route['path_id']}_{sample}"): route
        | {"instr_id": key, "path_id": str(route["path_id"]), "generated_instr": "Not this." if sample else text}
        for route, text in zip(human, texts, strict=True)
        for sample in (10, 0, 2)
    }


@pytest.mark.parametrize("layout", [srdf, captions, c_instructor, coop])
def test_every_layout_scores_like_our_own(layout, write, human, generated, crossing):
    references = write("human.json", human)
    expected = score_file(write("ours.json", generated), references, crossing, java_metrics=False)
    theirs = write("theirs.json", layout(human, [route["instructions"][0] for route in generated]))
    assert score_file(theirs, references, crossing, java_metrics=False).metrics() == expected.metrics()
    if layout is srdf:
        with pytest.raises(InputError, match=r"theirs\.json carries no references for id 1\. Give --references"):
            score_file(theirs, None)
    else:
        alone = score_file(theirs, None, crossing, java_metrics=False)
        assert (alone.cider, alone.bleu4) == (expected.cider, expected.bleu4)
        assert alone.turn_accuracy == (0.5 if layout is coop else None)


ROUTE = '"scan": "house", "path": ["a"], "heading": 0, "path_id": 1'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "holds no predictions"),
        ('"go"', "holds no predictions"),
        ('["go"]', "no known layout: its first item has the value 'go'"),
        ('[{"instr_id": "1_0", "trajectory": []}]', "no known layout.*trajectory"),
        ('[{"image_id": 1, "test": "a"}, {"image_id": "1", "test": "b"}]', "id 1 appears 2 times"),
        ('[{"image_id": 1, "test": "a"}, {"image_id": 2, "test": null}]', "entry 2: .*test"),
        ('[{"image_id": 1, "test": "a"}, null]', "entry 2 is None"),
        ('[{"image_id": true, "test": "a"}]', "entry 1: .*image_id"),
        ('[{"image_id": 1, "test": "a", "refs": "b"}]', "entry 1: .*refs"),
        ('{"1": {"inference": "a"}, "1": {"inference": "b"}}', "id 1 appears 2 times"),
        ('{"1": {"inference": []}}', "id 1 has no text"),
        ('{"2_0": {"generated_instr": "a", ' + ROUTE + "}}", "id 2_0 has path_id 1"),
        ("[{" + ROUTE + "}]", "id 1 has no text"),
        ('[{"instructions": "go", ' + ROUTE + "}]", "id 1: .*instructions"),
        ("[{" + ROUTE + "}, {" + ROUTE + "}]", "both have the id 1"),
    ],
)
def test_bad_files_are_named_with_the_item(content, message, tmp_path):
    path = tmp_path / "bad.json"
    path.write_text(content)
    with pytest.raises(InputError, match=rf"bad\.json.*{message}"):
        read_predictions(path)
