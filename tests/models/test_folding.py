"""The model as it generates, against the model as it trains."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from bevinstructor.errors import InputError
from bevinstructor.models import products
from bevinstructor.models.products import FixedLinear, Int8Linear
from bevinstructor.models.runtime import place
from tests.models import bare

CPU = torch.device("cpu")
KINDS = {
    "default": ("llama", []),
    "biases": ("qwen2", []),
    "lora": ("qwen2", ["model.adapter.lora_rank=2"]),
    "the paper's": ("llama", ["model.adapter.own_projections=false"]),
    "no scales, every layer": ("llama", ["model.adapter.scales=false", "model.adapter.layers=3"]),
}


def error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("kind", KINDS)
def test_folding_changes_no_logit_and_no_text(kind):
    model = bare.speaker(*KINDS[kind][1], family=KINDS[kind][0])
    logits, said = bare.logits(model), bare.say(model, [6, 3, 9], batch=2)
    model.language.fold()
    assert_close(bare.logits(model), logits, atol=2e-5, rtol=1e-4)
    assert bare.say(model, [6, 3, 9], batch=2) == said


def test_a_lora_too_small_for_bf16_weights_still_counts():
    model = place(bare.speaker("model.adapter.lora_rank=1", "model.adapter.scales=false"), CPU, torch.bfloat16)
    out, x = model.language.layers[-1].linears["out"], torch.ones(1, 64, dtype=torch.bfloat16)
    out.weight.data.fill_(1)[:, ::2] = -1
    out.lora_A["default"].weight.data.fill_(1)
    out.lora_B["default"].weight.data.fill_(2**-10)
    model.language.fold()
    assert (model.language.layers[-1].out(x) == 64 * 2**-10).all()


def test_nan_stops_generation():
    model = bare.speaker()
    model.language.project.bias.data[0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        bare.say(model, [3])


def test_int8_moves_the_logits_a_little():
    model = bare.speaker(family="qwen2")
    exact = bare.logits(model)
    model.language.fold(int8=True)
    assert 1e-3 < error(bare.logits(model), exact) < 0.05


def test_a_cut_head_writes_only_its_tokens_and_the_same_text_if_it_has_them():
    model, other = bare.speaker(), bare.speaker()
    said = bare.say(model, [6, 9])
    model.language.cut_head(sorted({*said[0], *said[1]}))
    model.language.fold()
    assert bare.say(model, [6, 9]) == said
    other.language.cut_head(few := sorted(set(range(99)) - set(said[0])))
    assert set(bare.say(other, [20], strategy="beam")[0]) <= set(few)


@pytest.mark.parametrize("onednn", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rows", [1, 40])
def test_products_with_a_huge_channel(onednn, dtype, rows, monkeypatch):
    """Without oneDNN is how they run on a GPU."""
    if not onednn:
        monkeypatch.setattr(products, "_has_onednn", lambda _: False)
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape).to(dtype) for shape in [(rows, 384), (40, 384), (40,)])
    x[:, 7], weight[:, 7], weight[3] = 100, 0, 0
    expected = F.linear(x.float(), weight.float(), bias.float())
    assert error(FixedLinear(weight, bias)(x), expected) < 0.005
    assert error(Int8Linear(weight, bias)(x), expected) < 0.08  # unmixed, the inputs' rounding alone would give 0.23
    assert not Int8Linear(weight)(torch.zeros_like(x)).any()
