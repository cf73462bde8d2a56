import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from bevinstructor.config import DecodeConfig
from bevinstructor.errors import InputError
from bevinstructor.inference.generate import generate
from bevinstructor.inference.output import provenance_path
from bevinstructor.prepare.build import prepare
from tests import tiny

SPLIT = "demo_val_unseen"


@pytest.fixture
def task(plan_for):
    task = tiny.make_task(plan_for("model.adapter.lora_rank=2"))
    tiny.open_gates(task.model).eval()
    return task


@pytest.fixture
def model(task, tmp_path):
    task.save(tmp_path / "model", {})
    return tmp_path / "model"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "said" / "out.json"


def test_the_output_is_the_routes_layout_with_new_text_only(task, model, world, out, tmp_path, caplog):
    routes = json.loads(world.routes[SPLIT].read_text())
    stale = {"instr_encodings": [[101, 102]] * 3, "new_instructions": "[]", "chunk_view": []}
    (path := tmp_path / "mine.json").write_text(json.dumps([{**route, **stale} for route in routes]))
    prepare([path], world.connectivity, world.views, tmp_path / "mine", world.patches)
    generate(model, tmp_path / "mine", "mine", out, ["precision=fp32"])

    before = task.speaker.describe(list(task.data.routes(SPLIT)), task.data, DecodeConfig(max_tokens=12))
    expected = [{**route, "instructions": [said.text]} for route, said in zip(routes, before, strict=True)]
    assert json.loads(out.read_text()) == expected
    cut = [str(route["path_id"]) for route, said in zip(routes, before, strict=True) if not said.complete]
    assert cut and json.loads(provenance_path(out).read_text())["cut_at_max_tokens"] == cut


def refused(model, data, out, message, split=SPLIT, overrides=()):
    with pytest.raises(InputError, match=message):
        generate(model, data, split, out, overrides)
    assert not out.parent.exists() or not any(out.parent.iterdir())


def test_the_lossy_options_are_off_until_asked_for(task, model, data, out):
    def texts(*overrides):
        path = out.with_name(f"{len(list(out.parent.glob('*')))}.json")
        return [said.text for said in generate(model, data.folder, SPLIT, path, ["precision=fp32", *overrides])]

    card = json.loads((model / "config.json").read_text())
    answers = [task.prompter.answer(line) for route in data.routes("demo_train") for line in route.instructions]
    assert {token for answer in answers for token in answer} | set(task.prompter.encode(",")) <= set(card["tokens"])
    default = texts()
    if torch.cuda.is_available() or torch.cpu._is_vnni_supported():
        assert texts("quantize=int8") != default
    else:
        with pytest.raises(InputError, match="Remove quantize"):
            texts("quantize=int8")
    card["tokens"] = [task.prompter.end, *task.prompter.encode(" left")]
    (model / "config.json").write_text(json.dumps(card))
    assert {word for text in texts("vocabulary=trained") for word in text.split()} == {"left"}
    assert texts() == default


def test_a_model_that_records_no_tokens_generates_but_cannot_be_cut_to_them(model, data, out):
    card = json.loads((model / "config.json").read_text())
    del card["tokens"]
    (model / "config.json").write_text(json.dumps(card))
    refused(model, data.folder, out, "does not record the tokens.*Remove vocabulary", overrides=["vocabulary=trained"])
    assert generate(model, data.folder, SPLIT, out)


def test_another_base_model_is_refused(model, data, out, texts, llama, tmp_path):
    other = tiny.write_llama(tmp_path / "other", texts, seed=1)
    refused(model, data.folder, out, f"trained on the base model {llama}.*other weights", overrides=[f"llm={other}"])
    assert generate(model, data.folder, SPLIT, out, [f"llm={shutil.copytree(llama, tmp_path / 'copy')}"])


@pytest.mark.parametrize("name", ["model.embed_tokens.weight", "lm_head.weight", "model.norm.weight"])
def test_a_base_model_that_differs_in_one_weight_is_refused(name, model, data, out, llama, tmp_path):
    path = shutil.copytree(llama, tmp_path / "tuned") / "model.safetensors"
    weights = load_file(llama / path.name)
    save_file(weights | {name: weights[name] * 1.1}, path)
    refused(model, data.folder, out, "other weights", overrides=[f"llm={path.parent}"])


def test_an_unseen_split_in_buildings_that_the_model_trained_in_is_refused(model, world, out, tmp_path):
    routes = shutil.copy(world.routes["demo_val_seen"], tmp_path / "my_unseen.json")
    prepare([routes], world.connectivity, world.views, tmp_path / "data", world.patches)
    refused(model, tmp_path / "data", out, "held-out split my_unseen: demo000", split="my_unseen")


def test_other_features_are_refused(model, world, out, tmp_path):
    inputs = [world.routes[SPLIT]], world.connectivity, world.views
    prepare(*inputs, tmp_path / "clip", world.patches, view_encoder="clip")
    refused(model, tmp_path / "clip", out, r"view features from unnamed:\w+ .* has clip")
    prepare(*inputs, tmp_path / "views")
    refused(model, tmp_path / "views", out, r"patch features from .* has none")


def test_mistakes_are_named(model, data, out):
    refused(model, data.folder, out, "Did you mean 'strategy'", overrides=["stratgy=beam"])
    refused(model, data.folder, out, "no split val", split="val")
    refused(data.folder, data.folder, out, "not a saved model")
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    refused(model, data.folder, out, "is damaged")
    (model / "config.json").write_text(
        json.dumps({**json.loads((model / "config.json").read_text()), "format_version": 9})
    )
    refused(model, data.folder, out, "format version 9")


@pytest.mark.parametrize("name", ["out.jsonl", "out.json.gz"])
def test_a_name_that_promises_another_format_is_refused(model, data, tmp_path, name):
    refused(model, data.folder, tmp_path / "new" / name, "plain JSON list")


def test_an_output_is_never_overwritten(model, data, tmp_path):
    (out := tmp_path / "out.json").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        generate(model, data.folder, SPLIT, out)
    assert out.read_text() == "mine"
