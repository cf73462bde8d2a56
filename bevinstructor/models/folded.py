"""A trained layer, with its scale vectors and prompt projection folded into its weights, for generation.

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


class _Folding:
    """Some of a layer's linear layers as one, with their scale vectors."""

    def __init__(self, layer: TrainableLayer, *names: str) -> None:
        weights, biases, downs, ups = [], [], [], []
        for name in names:
            linear: Any = layer.linears[name]
            offset = layer.offset(name)
            by_row = None if offset is None else offset[:, None]
            weights.append(scaled(linear.weight, by_row))
            if linear.bias is not None:
                biases.append(scaled(linear.bias, offset))
            if hasattr(linear, "lora_A"):
                downs.append(linear.lora_A["default"].weight)
                ups.append(scaled(linear.lora_B["default"].weight * linear.scaling["default"], by_row))
        self.weight, self.bias = torch.cat(weights), torch.cat(biases) if biases else None
        self.lora = (torch.cat(downs), torch.block_diag(*ups)) if downs else None

    def module(self, product: Product) -> nn.Module:
        base = product(self.weight, self.bias)
        return base if self.lora is None else _WithLoRA(base, *self.lora)

    def in_fp32(self) -> Tensor:
        return self.weight.float() + (0 if self.lora is None else self.lora[1].float() @ self.lora[0].float())


class _WithLoRA(nn.Module):
    """Added to a bf16 weight, a small change would be rounded away."""

    def __init__(self, base: nn.Module, down: Tensor, up: Tensor) -> None:
        super().__init__()
        self.base, self.down, self.up = base, down, up

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x).addmm_(x @ self.down.T, self.up.T)


class FoldedLayer(Layer):
    def __init__(self, trained: TrainableLayer, project: nn.Linear, product: Product) -> None:
        norms = trained.attention_norm, trained.mlp_norm
        super().__init__(trained.index, trained.adapted, trained.head_width, norms)
        self.activation, self.prompt = trained.activation, trained.prompt
        self.query_width = trained.linears["query"].out_features
        self.inputs = _Folding(trained, "query", "key_value").module(product)
        self.out = _Folding(trained, "out").module(product)
        self.gate_up = _Folding(trained, "gate", "up").module(product)
        self.down = _Folding(trained, "down").module(product)
        if self.prompt is not None:
            self.gates = self.prompt.gates()
            # But for the norm's factor, all from the encoder's tokens to the keys is linear, so it becomes one product.
            key_value, dtype = _Folding(trained, "key_value"), project.weight.dtype
            self.pairs_bias, through = key_value.bias, key_value.in_fp32() * self.attention_norm.weight
            self.pairs = FixedLinear((through @ project.weight.float()).to(dtype))
            self.pairs_QO = ((self.prompt.embedding.float() + project.bias) @ through.T).to(dtype)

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
