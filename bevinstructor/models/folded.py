"""A trained layer, with all that it learned folded into its weights, for generation.

B routes, P prompts, Q queries a step, D the encoder's width, O the width of a key and a value together.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from bevinstructor.models.layer import Layer, TrainableLayer
from bevinstructor.models.pointwise import scaled
from bevinstructor.models.products import FixedLinear

Product = Callable[[Tensor, Tensor | None], nn.Module]  # from a weight and a bias


def _weights(layer: TrainableLayer, *names: str) -> tuple[Tensor, Tensor | None]:
    """The linear layers as one, with their LoRA and scale vectors."""
    weights, biases = [], []
    for name in names:
        linear: Any = layer.linears[name]
        offset = layer.offset(name)
        weight = linear.weight + linear.get_delta_weight("default") if hasattr(linear, "lora_A") else linear.weight
        weights.append(scaled(weight, None if offset is None else offset[:, None]))
        if linear.bias is not None:
            biases.append(scaled(linear.bias, offset))
    return torch.cat(weights), torch.cat(biases) if biases else None


class FoldedLayer(Layer):
    def __init__(self, trained: TrainableLayer, project: nn.Linear, product: Product) -> None:
        norms = trained.attention_norm, trained.mlp_norm
        super().__init__(trained.index, trained.adapted, trained.head_width, norms)
        self.activation, self.prompt = trained.activation, trained.prompt
        self.query_width = trained.linears["query"].out_features
        self.inputs = product(*_weights(trained, "query", "key_value"))
        self.out = product(*_weights(trained, "out"))
        self.gate_up = product(*_weights(trained, "gate", "up"))
        self.down = product(*_weights(trained, "down"))
        if self.prompt is not None:
            self.gates = self.prompt.gates()
            # But for the norm's factor, all from the encoder's tokens to the keys is linear, so it becomes one product.
            weight, self.pairs_bias = _weights(trained, "key_value")
            through = weight.float() * self.attention_norm.weight
            self.pairs = FixedLinear((through @ project.weight.float()).to(weight.dtype))
            self.pairs_QO = ((self.prompt.embedding.float() + project.bias) @ through.T).to(weight.dtype)

    def _attention_inputs(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.inputs(x).tensor_split([self.query_width], -1)

    def _attention_output(self, mixed: Tensor) -> Tensor:
        return self.out(mixed)

    def _feed_forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_up(x).chunk(2, -1)
        return self.down(self.activation(gate).mul_(up))

    def _gates(self) -> Tensor:
        return self.gates

    def _prompt_pairs(self, tokens_BPD: Tensor, projected: Tensor) -> Tensor:
        assert self.prompt is not None
        pairs = self.pairs(tokens_BPD)
        pairs.unflatten(1, (-1, len(self.pairs_QO))).add_(self.pairs_QO)
        pairs.mul_(self.attention_norm.factor(self.prompt(projected)).to(pairs.dtype))
        if self.pairs_bias is not None:
            pairs += self.pairs_bias
        return pairs if self.prompt.own is None else pairs.add_(self.prompt.own(tokens_BPD))
