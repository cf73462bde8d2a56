import json

import torch

from bevinstructor.data.batches import Example, training_texts
from bevinstructor.data.packing import pack
from bevinstructor.inference.generate import generate
from tests import tiny


def test_the_loss_is_that_of_the_whole_heads_logits_for_the_trained_tokens(plan_for, data):
    plan = plan_for("model.vocabulary=trained")
    cut, whole, tokens = tiny.make_task(plan), tiny.make_task(plan_for("model.vocabulary=all")), plan.card.tokens
    route = next(data.routes("demo_train"))
    examples = [Example(route, [route.instructions[0], "Stop by the ZZ§ lamp."])]
    batch = cut.batch(examples)
    loss = tiny.open_gates(cut.model).eval()(*batch.inputs)["text"]

    packed = pack(training_texts(examples, whole.prompter, plan.card.lexicon, plan.config.text), 1)
    language, encoded = tiny.open_gates(whole.model).eval().language, whole.model.encoder(batch.observations)[0]
    log_p = language.logits(language.read(packed, encoded, packed.predictors))[:, tokens].log_softmax(-1)
    terms = [row[tokens.index(t)] for row, t in zip(log_p, packed.targets.tolist(), strict=True) if t in tokens]
    assert len(terms) == batch.counts["text"] < len(packed.targets)
    torch.testing.assert_close(loss, -sum(terms))


def test_a_model_trained_with_a_cut_head_always_generates_with_it(plan_for, data, one_rank, tmp_path):
    model = tiny.train(plan_for("model.vocabulary=trained", "steps=2"))
    card = json.loads((model / "config.json").read_text())

    def texts(name, *settings):
        return [said.text for said in generate(model, data.folder, "demo_val_unseen", tmp_path / name, settings)]

    default = texts("default.json")
    card["model"]["vocabulary"] = "all"
    (model / "config.json").write_text(json.dumps(card))
    assert texts("asked.json", "vocabulary=trained") == default != texts("whole.json")
