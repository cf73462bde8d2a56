"""A device's kernels against fp32 on the CPU. Uses no fixture, so it runs with --noconftest and without Ray."""

import copy

import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks.size import FEATURES, random_route
from bevinstructor.config import DecodeConfig
from bevinstructor.data.packing import Text, pack
from bevinstructor.data.scene_batches import Truth
from bevinstructor.inference.decoding import decode, route_prompts
from bevinstructor.inference.search import Search
from bevinstructor.models.detection.model import DetectorModel
from bevinstructor.models.runtime import place
from bevinstructor.models.speaker import SpeakerModel
from bevinstructor.recipes import load_config, load_detector_config

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
TEXTS = [Text(0, (1, 2, 3), tuple(range(4, 4 + n)), tuple(range(10, 15 + 9 * n))) for n in range(4)]


def outputs(model, seen, device):
    seen = seen.to(device)
    loss = model(seen, pack(TEXTS, 1).to(device))["text"]
    loss.backward()
    grads = torch.cat([p.grad.flatten().float().cpu() for p in model.parameters() if p.requires_grad])

    def dialogue(text):
        return (yield text._replace(target=()), Search(DecodeConfig(max_tokens=5 + len(text.given)), -1, ""))

    with torch.no_grad():
        (prompts,) = route_prompts(model.language, model.encoder(seen)[0])
    said = dict(decode(model.language, [(prompts, dialogue(text)) for text in TEXTS], DecodeConfig(batch=2)))
    return loss.item(), grads, [said[index].tokens for index in range(len(TEXTS))]


EACH_DEVICE = pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("cpu", torch.bfloat16),
        pytest.param("cuda", torch.float32, marks=NEEDS_GPU),
        pytest.param("cuda", torch.bfloat16, marks=NEEDS_GPU),
    ],
)


@EACH_DEVICE
def test_loss_gradients_and_text_agree_with_fp32_on_the_cpu(device, dtype):
    torch.manual_seed(0)
    config = load_config("demo", ["data=.", "out=.", "model.adapter.layers=2"]).model
    shape = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    llm = AutoModelForCausalLM.from_config(
        LlamaConfig(vocab_size=99, num_hidden_layers=3, initializer_range=0.1, **shape)
    )
    model, seen = SpeakerModel(config, FEATURES, llm), random_route()
    for layer in model.language.layers[1:]:
        layer.prompt.gate.data.fill_(0.5)
    loss, grads, said = outputs(place(copy.deepcopy(model), torch.device(device), dtype), seen, device)
    expected_loss, expected_grads, expected_said = outputs(model, seen, "cpu")
    tolerance = 0.05 if dtype == torch.bfloat16 else 2e-3
    assert loss == pytest.approx(expected_loss, rel=tolerance / 10)
    assert (grads - expected_grads).norm() < tolerance * expected_grads.norm()
    assert said == expected_said if dtype == torch.float32 else list(map(len, said)) == [5, 6, 7, 8]


@EACH_DEVICE
def test_the_detectors_losses_agree_with_fp32_on_the_cpu(device, dtype):
    torch.manual_seed(0)
    every_query = ["model.bev.cells=3", "model.head.queries=153"]  # so that rounding does not choose among them
    config = load_detector_config("bev_cpu", ["data=.", "out=.", "model.bev.blocks=2", *every_query]).model
    model, patches = DetectorModel(config, FEATURES.patches), torch.randn(2, 12, 196, 768)
    boxes = torch.cat([torch.randn(2, 3, 3), torch.rand(2, 3, 3) + 0.5], -1)
    truth = Truth(torch.randint(17, (2, 3)), boxes, torch.ones(2, 3, dtype=torch.bool), 5 * torch.rand(2, 12, 196))
    other = place(copy.deepcopy(model), torch.device(device), dtype)
    found, expected = other(patches.to(device), truth.to(device)), model(patches, truth)
    sum(found.values()).backward()
    assert all(p.grad.isfinite().all() for p in other.parameters())
    for name, loss in expected.items():
        assert found[name].item() == pytest.approx(loss.item(), rel=0.1 if dtype == torch.bfloat16 else 2e-3), name
