"""How packed tokens attend to each other and to their route's prompts.

N tokens, H query heads, J key-value heads, C a head's width, B routes, P prompts.
Query heads that share keys are folded into the query axis, so keys are never repeated.
"""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from bevinstructor.data.packing import Packed
from bevinstructor.models.attention import attend, hide


class Context(Protocol):
    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        """Causal attention to the text, [N, H, C]."""

    def prompts(self, adapted: int, q_NHC: Tensor) -> Tensor:
        """Attention to the route's prompts under a softmax of their own, [N, H, C]."""


def _fold(q_SQHC: Tensor, kv_heads: int) -> Tensor:
    """[S, J, Q * H / J, C]."""
    return q_SQHC.unflatten(2, (kv_heads, -1)).transpose(1, 2).flatten(2, 3)


def _unfold(out: Tensor, group: int) -> Tensor:
    """[S * Q, H, C]."""
    return out.unflatten(2, (-1, group)).transpose(1, 2).flatten(2, 3).flatten(0, 1)


class PackedContext:
    def __init__(self, packed: Packed, prompts: Sequence[Tensor], real_BP: Tensor, group: int) -> None:
        """`prompts` holds each adapted layer's keys and values, [2, B, J, P, C]."""
        dtype = prompts[0].dtype
        self.packed, self.prompt_pairs, self.group = packed, prompts, group
        self.prompt_bias = hide(real_BP[:, None, None], dtype)
        self.biases = [hide(block.visible_SQK.repeat_interleave(group, 1)[:, None], dtype) for block in packed.blocks]
        self.queries = torch.cat([block.queries_SQ.flatten() for block in packed.blocks])
        self.keys = torch.cat([block.keys_SK.flatten() for block in packed.blocks])

    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        blocks, outputs = self.packed.blocks, []
        queries = q_NHC.index_select(0, self.queries).split([block.queries_SQ.numel() for block in blocks])
        pairs = torch.stack([k_NJC, v_NJC], 1).index_select(0, self.keys)
        pairs_of = pairs.split([block.keys_SK.numel() for block in blocks])
        for block, q, kv, bias in zip(blocks, queries, pairs_of, self.biases, strict=True):
            k, v = kv.unflatten(0, block.keys_SK.shape).permute(2, 0, 3, 1, 4).unbind()
            out = attend(_fold(q.unflatten(0, block.queries_SQ.shape), k.shape[1]), k, v, bias)
            outputs.append(_unfold(out, self.group))
        return torch.cat(outputs).index_select(0, self.packed.from_blocks_N)

    def prompts(self, adapted: int, q_NHC: Tensor) -> Tensor:
        rows = self.packed.routes_BR
        k, v = self.prompt_pairs[adapted].unbind()
        q = _fold(q_NHC.index_select(0, rows.flatten()).unflatten(0, rows.shape), k.shape[1])
        return _unfold(attend(q, k, v, self.prompt_bias), self.group).index_select(0, self.packed.from_routes_N)
