import pytest
import torch
from torch.testing import assert_close

from bevinstructor.data.batches import Example, training_texts
from bevinstructor.data.observations import observe
from bevinstructor.data.packing import Text, pack
from bevinstructor.data.prompts import Prompter
from bevinstructor.models.attention import set_recompute
from bevinstructor.models.base import Base
from bevinstructor.models.language import AdaptedLlama
from bevinstructor.models.pointwise import scaled
from bevinstructor.models.queries import RouteTokens
from bevinstructor.recipes import load_config
from tests import tiny
from tests.models import plain

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
BASES = {
    "tiny": {},
    "no shared heads": {"num_key_value_heads": 4, "tie_word_embeddings": True},
    "scaled rotary": {"rope_parameters": LLAMA3_ROPE},
    "mistral": {"family": "mistral"},
    "qwen2": {"family": "qwen2"},
    "another activation": {"hidden_act": "gelu"},
    "pretrained": None,
}


@pytest.mark.parametrize("name", BASES)
@torch.no_grad()
def test_closed_gates_give_the_stock_logits(name, texts, tmp_path):
    config = load_config("demo", ["data=.", "out=.", "model.adapter.layers=2"]).model
    base = Base.find(config.llm if BASES[name] is None else str(tiny.write_llama(tmp_path, texts, **BASES[name])))
    ids, stock = Prompter(base.folder).encode(texts[0]), base.load(torch.float32)
    expected = stock(torch.tensor([ids])).logits[0]
    language = AdaptedLlama(stock, config)
    route = RouteTokens(torch.randn(1, 2 * config.queries, config.width), torch.ones(1, 2 * config.queries) > 0)

    def logits():
        return language.logits(language.read(pack([Text(0, ids[:3], ids[3:])], 1), route))[: len(ids)]

    assert_close(logits(), expected, atol=2e-4, rtol=1e-4)
    language.layers[-1].prompt.gate.fill_(1)
    assert (logits() - expected).abs().max() > 0.01


@pytest.mark.parametrize("setting", ["seed=0", "model.adapter.own_projections=false", "activation_checkpointing=true"])
def test_fast_path_equals_plain_padded_loss_and_gradients(setting, plan_for, data, llama):
    plan = plan_for(setting)
    task, config = tiny.make_task(plan), plan.config
    model = tiny.open_gates(task.model)
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    routes = list(data.routes("demo_train"))[:5]
    assert len({len(route.steps) for route in routes}) > 1
    examples = [
        Example(r, [*r.instructions[: i + 1], " ".join(r.instructions)], seed=f"{i}") for i, r in enumerate(routes)
    ]
    texts = training_texts(examples, task.prompter, plan.card.lexicon, config.text)

    alone = [model.encoder(observe([route], data, config.model))[0].tokens_BPD[0] for route in routes]
    expected = plain.mean_loss(Base.find(str(llama)).load(torch.float32), model.language, alone, texts)
    expected_grads = torch.autograd.grad(expected, list(trained.values()))

    set_recompute(model, config.activation_checkpointing)
    batch = task.batch(examples)
    assert len(batch.text.blocks) > 1
    loss = model(batch.observations, batch.text)["text"] / batch.counts["text"]
    assert_close(loss, expected)
    grads = torch.autograd.grad(loss, list(trained.values()))
    for name, grad, wanted in zip(trained, grads, expected_grads, strict=True):
        assert wanted.any(), name
        assert (grad - wanted).norm() <= 1e-3 * wanted.norm(), name


def test_no_backward_pass_below_the_lowest_adapted_layer(plan_for, one_rank):
    task, needs_grad = tiny.make_task(plan_for()), []
    for layer in task.model.language.layers:
        layer.register_forward_hook(lambda _, __, out: needs_grad.append(out.requires_grad))
    (batch,) = next(task.batches(0))
    task.model(batch.observations, batch.text)
    assert needs_grad == [False, True, True]


def test_a_small_change_of_scale_survives_bf16():
    x, offset = torch.linspace(1, 2, 100).bfloat16()[:, None] * 1.9, torch.tensor([0.002]).bfloat16()
    assert_close(scaled(x, offset), (x.float() * (1 + offset.float())).bfloat16(), atol=0, rtol=0)
    assert not torch.equal(scaled(x, offset), x)
