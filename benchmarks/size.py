"""Count a recipe's parameters at LLaMA-7B's shape, and estimate its memory on each GPU. Needs no weights or data.

    python benchmarks/size.py [RECIPE] [--gpus 2] [key=value...]

Parameters are counted on the meta device. Activations are the bytes that autograd keeps in a real bf16 forward pass
of one route through the encoder and one LLaMA layer, multiplied out. The last line printed is JSON.
"""

import argparse
import json
import math
from collections.abc import Callable

import torch
from accelerate import init_empty_weights
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, LlamaConfig

from bevinstructor.config import ModelConfig
from bevinstructor.data.features import Features, FeatureSpec
from bevinstructor.data.observations import Observations
from bevinstructor.data.packing import Text, pack
from bevinstructor.geometry import PATCH_RIG, VIEW_RIG
from bevinstructor.inference.cache import GROWTH
from bevinstructor.models.attention import set_recompute
from bevinstructor.models.runtime import place
from bevinstructor.models.speaker import SpeakerModel
from bevinstructor.recipes import load_config
from bevinstructor.training.ds_config import read_ds_config

FEATURES = FeatureSpec(
    views=Features(encoder="ViT-B/16", width=768, rig=VIEW_RIG),
    patches=Features(encoder="ViT-B/16", width=768, rig=PATCH_RIG, side=14),
)
STEPS, TEXT_TOKENS = 7, 128  # R2R's longest route, and the paper's longest text


def build(config: ModelConfig, layers: int = 32) -> SpeakerModel:
    llm = AutoModelForCausalLM.from_config(LlamaConfig(num_hidden_layers=layers), dtype=torch.bfloat16)
    return SpeakerModel(config, FEATURES, llm)


def parameter_counts(config: ModelConfig) -> tuple[int, int]:
    """All parameters, and those that train."""
    with init_empty_weights():
        parameters = list(build(config).parameters())
    return sum(p.numel() for p in parameters), sum(p.numel() for p in parameters if p.requires_grad)


def random_route() -> Observations:
    steps = torch.arange(STEPS)
    return Observations(
        views_UVF=torch.randn(STEPS, 36, 768),
        patches_UKNF=torch.randn(STEPS, 12, 196, 768),
        bev_UGD=None,
        depth_UKN=None,
        real_BT=torch.ones(1, STEPS, dtype=torch.bool),
        panorama_S=steps,
        time_S=steps,
        stop_S=steps == STEPS - 1,
        heading_S=torch.randn(STEPS),
        side_S=torch.ones(STEPS),
        view_angles_SV4=torch.randn(STEPS, 36, 4),
        action_view_S=steps,
        action_angles_S4=torch.randn(STEPS, 4),
        action_metres_S2=torch.randn(STEPS, 2),
    )


def kept_bytes(model: nn.Module, forward: Callable[[], object]) -> int:
    kept: dict[int, Tensor] = {}
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: kept.setdefault(x.untyped_storage().data_ptr(), x), lambda x: x
    ):
        forward()
    weights = {p.untyped_storage().data_ptr() for p in model.parameters()}
    return sum(tensor.untyped_storage().nbytes() for address, tensor in kept.items() if address not in weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", nargs="?", default="r2r_paper")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--gpus", type=int, default=2)
    args = parser.parse_intermixed_args()
    config = load_config(args.recipe, ["data=.", "out=.", f"workers={args.gpus}", *args.overrides])
    everything, trained = parameter_counts(config.model)

    one_layer = config.model.model_copy(update={"adapter": config.model.adapter.model_copy(update={"layers": 1})})
    model, seen = place(build(one_layer, 1), torch.device("cpu"), torch.bfloat16), random_route()
    set_recompute(model, config.activation_checkpointing)
    texts = pack([Text(0, (1,), (), (5,) * TEXT_TOKENS)] * (config.text.per_route or 3), 1)
    route, _ = model.encoder(seen)
    per_route = kept_bytes(model, lambda: model.encoder(seen))
    per_route += kept_bytes(model, lambda: model.language.read(texts, route)) * config.model.adapter.layers

    buckets = read_ds_config(config.deepspeed)["zero_optimization"]["reduce_bucket_size"]
    # Validation's cache, for a moment twice over while it grows, and the prompts in it and beside it.
    positions = 2 * (TEXT_TOKENS + GROWTH) + 2 * STEPS * config.model.queries
    gigabytes = {
        "weights_gb": 2 * everything,
        # fp32 master weights, two moments and the gradient, split over the GPUs; and a bucket in bf16 and fp32.
        "optimizer_gb": 18 * trained / args.gpus + 6 * buckets,
        "activations_gb": per_route * math.ceil(config.batch / args.gpus / config.accumulation),
        "validation_gb": config.decode.batch * positions * 32 * 2 * 4096 * 2,
    }
    never_together = min(gigabytes["activations_gb"], gigabytes["validation_gb"])
    gigabytes["total_gb"] = sum(gigabytes.values()) - never_together
    gigabytes = {name: round(size / 1e9, 1) for name, size in gigabytes.items()}
    print(
        json.dumps({"parameters": everything, "trained": trained, "trained_share": trained / everything, **gigabytes})
    )


if __name__ == "__main__":
    main()
