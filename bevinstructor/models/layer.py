"""One frozen LLaMA layer, which may read a route's prompts (Eq. 9 and 10).

N tokens, J key-value heads, C a head's width, B routes, P prompts, D the encoder's width.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from bevinstructor.config import ModelConfig
from bevinstructor.models.adapter import LayerPrompt, Scale
from bevinstructor.models.contexts import Context
from bevinstructor.models.pointwise import Activation, FrozenNorm, gated, rotate, scaled


class Layer(nn.Module, ABC):
    """The layer's course. A subclass holds the weights and makes the products."""

    def __init__(self, index: int, adapted: int, head_width: int, norms: tuple[FrozenNorm, FrozenNorm]) -> None:
        """`adapted` counts from the lowest adapted layer, and is negative below it."""
        super().__init__()
        self.index, self.adapted, self.head_width = index, adapted, head_width
        self.attention_norm, self.mlp_norm = norms

    @abstractmethod
    def _attention_inputs(self, x: Tensor) -> tuple[Tensor, ...]:
        """The queries, and the keys beside the values."""

    @abstractmethod
    def _attention_output(self, mixed: Tensor) -> Tensor: ...

    @abstractmethod
    def _feed_forward(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def _gates(self) -> Tensor:
        """[H, 1]."""

    @abstractmethod
    def _prompt_pairs(self, tokens_BPD: Tensor, projected: Tensor) -> Tensor: ...

    def prompt_pairs(self, tokens_BPD: Tensor, projected: Tensor) -> Tensor:
        """The prompts' keys and values, [2, B, J, P, C]."""
        pairs = self._prompt_pairs(tokens_BPD, projected)
        return pairs.unflatten(-1, (2, -1, self.head_width)).permute(2, 0, 3, 1, 4)

    def forward(self, x: Tensor, cos: Tensor, signed_sin: Tensor, context: Context, wanted: Tensor | None) -> Tensor:
        """The output for the `wanted` tokens, or for all."""
        q, pairs = self._attention_inputs(self.attention_norm(x))
        q, (k, v) = q.view(len(x), -1, self.head_width), pairs.view(len(x), 2, -1, self.head_width).unbind(1)
        mixed = context.text(self.index, rotate(q, cos, signed_sin), rotate(k, cos, signed_sin), v)
        if self.adapted >= 0:  # Eq. 10. Prompts have no position, so the query meets them unrotated.
            mixed = torch.addcmul(mixed, context.prompts(self.adapted, q), self._gates())
        if wanted is not None:
            x, mixed = x.index_select(0, wanted), mixed.index_select(0, wanted)
        x = x + self._attention_output(mixed.flatten(1))
        return x + self._feed_forward(self.mlp_norm(x))


def _join(*parts: nn.Linear) -> nn.Linear:
    """Frozen linear layers of one input, as one product."""
    weight = torch.cat([part.weight for part in parts])
    joined = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    joined.weight = nn.Parameter(weight, requires_grad=False)
    if parts[0].bias is not None:
        joined.bias = nn.Parameter(torch.cat([part.bias for part in parts]), requires_grad=False)
    return joined


class TrainableLayer(Layer):
    def __init__(self, stock: PreTrainedModel, index: int, adapted: int, config: ModelConfig) -> None:
        attention, mlp = stock.self_attn, stock.mlp
        norms = FrozenNorm(stock.input_layernorm), FrozenNorm(stock.post_attention_layernorm)
        super().__init__(index, adapted, attention.head_dim, norms)
        self.activation: Activation = mlp.act_fn.forward  # without hooks, as the backward pass calls it too
        linears = {
            "query": attention.q_proj,
            "key_value": _join(attention.k_proj, attention.v_proj),
            "out": attention.o_proj,
            "gate": mlp.gate_proj,
            "up": mlp.up_proj,
            "down": mlp.down_proj,
        }
        self.linears, self.scales, self.prompt = nn.ModuleDict(linears), nn.ModuleDict(), None
        if adapted >= 0:
            if config.adapter.scales:
                self.scales.update({name: Scale(linear.out_features) for name, linear in linears.items()})
            own = (config.width, linears["key_value"].out_features) if config.adapter.own_projections else None
            heads = attention.q_proj.out_features // self.head_width
            self.prompt = LayerPrompt(config.queries, attention.q_proj.in_features, heads, own)

    def offset(self, name: str) -> Tensor | None:
        return self.scales[name].offset if name in self.scales else None  # type: ignore[return-value]

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return scaled(self.linears[name](x), self.offset(name))

    def _attention_inputs(self, x: Tensor) -> tuple[Tensor, ...]:
        return self._linear("query", x), self._linear("key_value", x)

    def _attention_output(self, mixed: Tensor) -> Tensor:
        return self._linear("out", mixed)

    def _feed_forward(self, x: Tensor) -> Tensor:
        gate, up = self.linears["gate"](x), self.linears["up"](x)
        return self._linear("down", gated(self.activation, gate, up, self.offset("gate"), self.offset("up")))

    def _gates(self) -> Tensor:
        assert self.prompt is not None
        return self.prompt.gates()

    def _prompt_pairs(self, tokens_BPD: Tensor, projected: Tensor) -> Tensor:
        assert self.prompt is not None
        pairs = self._linear("key_value", self.attention_norm(self.prompt(projected)))
        return pairs if self.prompt.own is None else pairs + self.prompt.own(tokens_BPD)
