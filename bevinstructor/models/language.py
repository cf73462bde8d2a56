"""A frozen LLaMA whose top layers read a route's prompts (Eq. 8 to 11).

N tokens, B routes, P prompts, D the encoder's width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from bevinstructor.config import ModelConfig
from bevinstructor.data.packing import Distinct, Packed
from bevinstructor.models.attention import Recomputable
from bevinstructor.models.contexts import Context, DistinctContext, PackedContext
from bevinstructor.models.folded import FoldedLayer
from bevinstructor.models.layer import TrainableLayer
from bevinstructor.models.loss import summed_nll
from bevinstructor.models.pointwise import FrozenNorm
from bevinstructor.models.products import FixedLinear, Int8Linear
from bevinstructor.models.queries import RouteTokens


class AdaptedLlama(Recomputable):
    vocabulary: Tensor | None  # the token of each logit, if the head was cut

    def __init__(self, llm: PreTrainedModel, config: ModelConfig) -> None:
        """Takes the layers out of `llm`, one by one, so that no weight is held twice."""
        super().__init__()
        llm.requires_grad_(False)
        stock, count = llm.model, len(llm.model.layers)
        self.lowest = count - config.adapter.layers
        self.kv_heads: int = llm.config.num_key_value_heads
        self.group: int = llm.config.num_attention_heads // self.kv_heads
        self.head_width: int = stock.layers[0].self_attn.head_dim
        self.embedding, self.rotary = stock.embed_tokens, stock.rotary_emb
        self.norm, self.head = FrozenNorm(stock.norm), llm.lm_head
        self.register_buffer("vocabulary", None, persistent=False)
        self.layers = nn.ModuleList(
            TrainableLayer(stock.layers.pop(0), i, i - self.lowest, config) for i in range(count)
        )
        self.project = nn.Linear(config.width, llm.config.hidden_size)
        if rank := config.adapter.lora_rank:
            self._add_lora(rank)

    def _add_lora(self, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        for layer in self.layers[self.lowest :]:
            lora = LoraConfig(r=rank, lora_alpha=rank, target_modules=["query", "key_value", "out"])
            inject_adapter_in_model(lora, layer.get_submodule("linears"))

    def cut_head(self, tokens: Sequence[int]) -> None:
        """Give logits to these tokens alone. `loss` then needs its targets from `Packed.within`."""
        self.vocabulary = torch.tensor(tokens, device=self.head.weight.device)
        rows = self.head.weight.data[self.vocabulary]
        self.head = nn.Linear(rows.shape[1], len(rows), bias=False, device="meta")
        self.head.weight = nn.Parameter(rows, requires_grad=False)

    @torch.no_grad()
    def fold(self, int8: bool = False) -> None:
        """Make a placed model faster to generate with. It can then no longer train, move or be saved."""
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, TrainableLayer)
            self.layers[index] = FoldedLayer(layer, self.project, Int8Linear if int8 else FixedLinear)
        self.head = FixedLinear(self.head.weight.data)

    def prompt_pairs(self, tokens_BPD: Tensor) -> list[Tensor]:
        """Every adapted layer's prompts, made once for all of a route's texts."""
        projected = self.project(tokens_BPD)
        return [layer.prompt_pairs(tokens_BPD, projected) for layer in self.layers[self.lowest :]]  # type: ignore[operator]

    def _turns(self, positions_N: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The rotary tables. The stock module would, for some kinds of scaling, read the positions back from a GPU."""
        angles = positions_N[:, None, None] * self.rotary.inv_freq
        cos, sin = ((part * self.rotary.attention_scaling).to(dtype) for part in (angles.cos(), angles.sin()))
        return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)

    def forward(
        self,
        ids_N: Tensor,
        positions_N: Tensor,
        context: Context,
        wanted: Tensor | None = None,
        distinct: Distinct | None = None,
    ) -> Tensor:
        """The `wanted` tokens' states before the final norm. Nothing below the lowest adapted layer has a gradient."""
        layers, dtype = list(self.layers), self.norm.weight.dtype
        if distinct is None or not self.lowest:
            x = self.embedding(ids_N)
        else:
            x, turns = self.embedding(ids_N[distinct.tokens_M]), self._turns(positions_N[distinct.tokens_M], dtype)
            for layer in layers[: self.lowest]:
                x = layer(x, *turns, DistinctContext(context, distinct), None)
            x, layers = x.index_select(0, distinct.from_distinct_N), layers[self.lowest :]
        turns = self._turns(positions_N, dtype)
        for layer in layers:
            x = self.run(layer, x, *turns, context, wanted if layer is layers[-1] else None)
        return x

    def read(self, packed: Packed, route: RouteTokens, wanted: Tensor | None = None) -> Tensor:
        prompts = [pairs.contiguous() for pairs in self.prompt_pairs(route.tokens_BPD)]
        context = PackedContext(packed, prompts, route.real_BP, self.group)
        return self(packed.ids_N, packed.positions_N, context, wanted, packed.distinct)

    def loss(self, route: RouteTokens, packed: Packed) -> Tensor:
        """Summed over the target tokens, which are the only ones to get logits."""
        hidden = self.read(packed, route, packed.predictors)
        return summed_nll(self.norm(hidden), self.head.weight, packed.targets)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(self.norm(hidden))
