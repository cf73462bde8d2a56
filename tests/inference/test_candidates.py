import json

import pytest

from bevinstructor.config import DecodeConfig
from bevinstructor.data.route import Route, Step
from bevinstructor.errors import InputError
from bevinstructor.inference.candidates import REDRAWS, describe
from bevinstructor.inference.generate import generate
from bevinstructor.inference.output import provenance_path
from bevinstructor.inference.refinement import Description
from tests import tiny

SPLIT = "demo_val_unseen"
# North, and then west.
LEFT_TURN = Route(
    id="1",
    scan="a",
    steps=[Step(key="k", position=(x, y, 0), heading=0) for x, y in ((0, 0), (0, 2), (-2, 2))],
    instructions=["Turn right."],
)


def chosen(texts, **settings):
    """What is kept if draw n writes texts[n], and the settings of each draw. A text in capitals was cut short."""
    asked = []

    def write(config, draw):
        asked.append(config)
        yield None
        text = texts[min(draw, len(texts) - 1)]
        return Description([text], [], not text.isupper(), True)

    dialogue = describe(LEFT_TURN, write, {}, DecodeConfig(**settings))
    with pytest.raises(StopIteration) as stop:
        requests = next(dialogue)
        while True:
            requests = dialogue.send(requests)
    return stop.value.value.texts, asked


def test_consensus_takes_the_text_that_the_others_bear_out():
    texts = ["Wait by the piano.", "Pass the sofa and wait.", "Pass the sofa and stop.", "Pass the lamp and stop."]
    assert chosen(texts, strategy="consensus", candidates=4)[0] == ["Pass the sofa and stop."]


@pytest.mark.parametrize("wrong", ["Turn right at the sofa.", "Go up the stairs.", "WALK AND WALK AND WALK AND"])
def test_a_contradiction_or_a_cut_text_loses_however_many_agree_with_it(wrong):
    assert chosen([wrong] * 3 + ["Turn left."], strategy="consensus", candidates=4)[0] == ["Turn left."]


@pytest.mark.parametrize("strategy", ["sample", "consensus"])
def test_repeats_are_drawn_again_at_a_higher_temperature(strategy):
    texts = ["Go on.", "go on", "Go on!", "Stop.", "Wait."]
    kept, asked = chosen(texts, strategy=strategy, candidates=2, instructions=3)
    assert len(kept) == 3 and {"Stop.", "Wait."} < set(kept)
    assert asked[-1].temperature > asked[1].temperature


def test_a_model_with_one_thing_to_say_is_not_asked_for_ever():
    kept, asked = chosen(["Stop."], strategy="sample", instructions=2)
    assert (kept, len(asked)) == (["Stop."], 2 + 2 * REDRAWS)


@pytest.fixture
def task(plan_for):
    task = tiny.make_task(plan_for())
    tiny.open_gates(task.model).eval().language.head.weight.data[task.prompter.end] *= 2.5
    return task


@pytest.fixture
def model(task, tmp_path):
    task.save(tmp_path / "model", {})
    return tmp_path / "model"


def test_candidates_depend_on_neither_the_batch_nor_the_references(task, data):
    routes = list(data.routes("demo_train"))[:5]
    config = DecodeConfig(strategy="consensus", candidates=5, instructions=5, refine=2, max_tokens=10, batch=12)
    together = task.speaker.describe(routes, data, config)
    bare, one_row = [r.model_copy(update={"instructions": ()}) for r in routes], config.model_copy(update={"batch": 1})
    assert together == [task.speaker.describe([route], data, one_row)[0] for route in bare]
    assert len({text for said in together for text in said.texts}) > 20


def test_a_route_is_encoded_once_for_all_its_candidates(task, data):
    routes, encoded = list(data.routes("demo_train"))[:3], []
    task.model.encoder.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[0].real_BT)))
    task.speaker.describe(routes, data, DecodeConfig(strategy="consensus", candidates=6, max_tokens=4))
    assert sum(encoded) == 3


def test_several_instructions_reach_the_file_and_its_provenance(model, data, tmp_path):
    generate(model, data.folder, SPLIT, out := tmp_path / "said.json", ["strategy=consensus", "instructions=3"])
    histories = json.loads(provenance_path(out).read_text())["routes"]
    for route in json.loads(out.read_text()):
        history = histories[str(route["path_id"])]
        assert len(set(route["instructions"])) == 3
        assert route["instructions"] == [one["drafts"][-1] for one in (history, *history["others"])]


def test_too_few_distinct_instructions_are_counted(model, data, tmp_path, caplog):
    settings = ["strategy=sample", "instructions=2", "top_k=1"]
    said = generate(model, data.folder, SPLIT, tmp_path / "said.json", settings)
    assert f"{len(said)} of {len(said)} routes have fewer than instructions=2" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["instructions=2"], "strategy=greedy writes one text a route. Add strategy=consensus"),
        (["strategy=consensus", "candidates=100000"], "candidates is '100000'.*256"),
        (["strategy=sample", "instructions=0"], "instructions is '0'"),
    ],
)
def test_impossible_requests_are_refused(settings, message, model, data, tmp_path):
    with pytest.raises(InputError, match=message):
        generate(model, data.folder, SPLIT, tmp_path / "said.json", settings)
