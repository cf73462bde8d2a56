"""A frozen LLaMA whose top layers read a route's prompts (Eq. 8 to 10).

N tokens, H query heads, J key-value heads, C a head's width, B routes, P prompts, D the encoder's width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from bevinstructor.config import ModelConfig
from bevinstructor.data.packing import Packed
from bevinstructor.models.adapter import LayerPrompt, Scale
from bevinstructor.models.attention import Recomputable
from bevinstructor.models.contexts import Context, PackedContext
from bevinstructor.models.loss import summed_nll
from bevinstructor.models.queries import RouteTokens


def _join(*parts: nn.Linear) -> nn.Linear:
    """Frozen linear layers of one input, as one product."""
    weight = torch.cat([part.weight for part in parts])
    joined = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    joined.weight = nn.Parameter(weight, requires_grad=False)
    if parts[0].bias is not None:
        joined.bias = nn.Parameter(torch.cat([part.bias for part in parts]), requires_grad=False)
    return joined


def _norm(x: Tensor, stock: nn.Module) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], stock.weight, stock.variance_epsilon)  # type: ignore[arg-type]


def _rotate(x_NHC: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    return torch.addcmul(x_NHC * cos, x_NHC.roll(x_NHC.shape[-1] // 2, -1), signed_sin)


class Layer(nn.Module):
    def __init__(self, stock: PreTrainedModel, index: int, adapted: int, config: ModelConfig) -> None:
        """`adapted` counts from the lowest adapted layer, and is negative below it."""
        super().__init__()
        attention, mlp = stock.self_attn, stock.mlp
        self.index, self.adapted, self.head_width = index, adapted, attention.head_dim
        self.attention_norm, self.mlp_norm = stock.input_layernorm, stock.post_attention_layernorm
        self.activation = mlp.act_fn
        linears = {
            "query": attention.q_proj,
            "key_value": _join(attention.k_proj, attention.v_proj),
            "out": attention.o_proj,
            "gate": mlp.gate_proj,
            "up": mlp.up_proj,
            "down": mlp.down_proj,
        }
        self.linears = nn.ModuleDict(linears)
        scaled = adapted >= 0 and config.adapter.scales
        self.scales = nn.ModuleDict(
            {name: Scale(linear.out_features) if scaled else nn.Identity() for name, linear in linears.items()}
        )
        self.prompt = None
        if adapted >= 0:
            own = (config.width, linears["key_value"].out_features) if config.adapter.own_projections else None
            heads = attention.q_proj.out_features // self.head_width
            self.prompt = LayerPrompt(config.queries, attention.q_proj.in_features, heads, own)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return self.scales[name](self.linears[name](x))

    def prompt_pairs(self, tokens_BPD: Tensor, projected: Tensor) -> Tensor:
        """The prompts' keys and values, [2, B, J, P, C]."""
        assert self.prompt is not None
        pairs = self._linear("key_value", _norm(self.prompt(projected), self.attention_norm))
        if self.prompt.own is not None:
            pairs = pairs + self.prompt.own(tokens_BPD)
        return pairs.unflatten(-1, (2, -1, self.head_width)).permute(2, 0, 3, 1, 4).contiguous()

    def forward(self, x: Tensor, cos: Tensor, signed_sin: Tensor, context: Context) -> Tensor:
        normed = _norm(x, self.attention_norm)
        q = self._linear("query", normed).unflatten(-1, (-1, self.head_width))
        k, v = self._linear("key_value", normed).unflatten(-1, (2, -1, self.head_width)).unbind(1)
        mixed = context.text(self.index, _rotate(q, cos, signed_sin), _rotate(k, cos, signed_sin), v)
        if self.prompt is not None:  # Eq. 10. Prompts have no position, so the query meets them unrotated.
            mixed = torch.addcmul(mixed, context.prompts(self.adapted, q), self.prompt.gate.tanh()[:, None])
        x = x + self._linear("out", mixed.flatten(1))
        normed = _norm(x, self.mlp_norm)
        return x + self._linear("down", self.activation(self._linear("gate", normed)) * self._linear("up", normed))


class AdaptedLlama(Recomputable):
    def __init__(self, llm: PreTrainedModel, config: ModelConfig) -> None:
        """Takes the layers out of `llm`, one by one, so that no weight is held twice."""
        super().__init__()
        llm.requires_grad_(False)
        stock, count = llm.model, len(llm.model.layers)
        self.lowest = count - config.adapter.layers
        self.kv_heads: int = llm.config.num_key_value_heads
        self.group: int = llm.config.num_attention_heads // self.kv_heads
        self.head_width: int = stock.layers[0].self_attn.head_dim
        self.embedding, self.rotary, self.norm, self.head = (
            stock.embed_tokens,
            stock.rotary_emb,
            stock.norm,
            llm.lm_head,
        )
        self.layers = nn.ModuleList(Layer(stock.layers.pop(0), i, i - self.lowest, config) for i in range(count))
        self.project = nn.Linear(config.width, llm.config.hidden_size)
        if rank := config.adapter.lora_rank:
            self._add_lora(rank)

    def _add_lora(self, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        for layer in self.layers[self.lowest :]:
            lora = LoraConfig(r=rank, lora_alpha=rank, target_modules=["query", "key_value", "out"])
            inject_adapter_in_model(lora, layer.get_submodule("linears"))

    def prompt_pairs(self, tokens_BPD: Tensor) -> list[Tensor]:
        """Every adapted layer's prompts, made once for all of a route's texts."""
        projected = self.project(tokens_BPD)
        return [layer.prompt_pairs(tokens_BPD, projected) for layer in self.layers[self.lowest :]]  # type: ignore[operator]

    def forward(self, ids_N: Tensor, positions_N: Tensor, context: Context) -> Tensor:
        """The last layer's output, before the final norm. Nothing below the lowest adapted layer has a gradient."""
        x = self.embedding(ids_N)
        cos, sin = (table[0, :, None] for table in self.rotary(x, positions_N[None]))
        half = sin.shape[-1] // 2
        signed_sin = torch.cat([-sin[..., :half], sin[..., half:]], -1)
        for layer in self.layers:
            x = self.run(layer, x, cos, signed_sin, context)
        return x

    def read(self, packed: Packed, route: RouteTokens) -> Tensor:
        context = PackedContext(packed, self.prompt_pairs(route.tokens_BPD), route.real_BP, self.group)
        return self(packed.ids_N, packed.positions_N, context)

    def loss(self, route: RouteTokens, packed: Packed) -> Tensor:
        """Summed over the target tokens, which are the only ones to get logits."""
        hidden = self.read(packed, route).index_select(0, packed.predictors)
        return summed_nll(_norm(hidden, self.norm), self.head.weight, packed.targets)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(_norm(hidden, self.norm))
