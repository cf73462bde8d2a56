"""How packed tokens attend to each other and to their route's prompts.

N tokens, H query heads, J key-value heads, C a head's width, B routes, P prompts, S segments of Q queries and K keys.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn

from bevinstructor.data.packing import Distinct, Packed
from bevinstructor.models.attention import attend, hide

CAUSAL = (-1, 0)  # as a window: any number of tokens before, and none after


class Context(Protocol):
    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        """Causal attention to the text, [N, H, C]."""

    def prompts(self, adapted: int, q_NHC: Tensor) -> Tensor:
        """Attention to the route's prompts under a softmax of their own, [N, H, C]."""


def grouped_bias(visible_SQK: Tensor, group: int, dtype: torch.dtype) -> Tensor:
    return hide(visible_SQK.repeat_interleave(group, 1)[:, None], dtype)


def attend_grouped(q_SQHC: Tensor, k_SJKC: Tensor, v_SJKC: Tensor, bias: Tensor) -> Tensor:
    """[S * Q, H, C]. Query heads that share keys are folded into the query axis, so keys are never repeated."""
    folded = q_SQHC.unflatten(2, (k_SJKC.shape[1], -1)).transpose(1, 2).flatten(2, 3)
    out = attend(folded, k_SJKC, v_SJKC, bias, short=True)
    return out.unflatten(2, (q_SQHC.shape[1], -1)).transpose(1, 2).reshape(-1, *q_SQHC.shape[2:])


@cache
def has_varlen(device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
    """Whether FlashAttention takes such heads here."""
    return (
        device.type == "cuda"
        and dtype == torch.bfloat16
        and head_width in range(8, 129, 8)
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


class PackedContext:
    def __init__(self, packed: Packed, prompts: Sequence[Tensor], real_BP: Tensor, group: int) -> None:
        """`prompts` holds each adapted layer's keys and values, [2, B, J, P, C]."""
        dtype, blocks = prompts[0].dtype, packed.blocks
        self.packed, self.prompt_pairs, self.group = packed, prompts, group
        self.prompt_bias = hide(real_BP[:, None, None], dtype)
        self.varlen = has_varlen(real_BP.device, dtype, prompts[0].shape[-1])
        if not self.varlen:
            self.biases = [grouped_bias(block.visible_SQK, group, dtype) for block in blocks]
            self.queries = torch.cat([block.queries_SQ.flatten() for block in blocks])
            self.keys = torch.cat([block.keys_SK.flatten() for block in blocks])

    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        return (self._in_runs if self.varlen else self._in_blocks)(q_NHC, k_NJC, v_NJC)

    def _in_runs(self, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        runs = self.packed.runs
        q, k, v = (x.index_select(0, runs.tokens_T) for x in (q_NHC, k_NJC, v_NJC))
        if self.group > 1:  # the kernel takes shared heads only in later releases of PyTorch
            k, v = (x.repeat_interleave(self.group, 1) for x in (k, v))
        out = varlen_attn(q, k, v, runs.bounds, runs.bounds, runs.longest, runs.longest, window_size=CAUSAL)
        assert isinstance(out, Tensor)
        return out.index_select(0, runs.from_runs_N)

    def _in_blocks(self, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        blocks, outputs = self.packed.blocks, []
        queries = q_NHC.index_select(0, self.queries).split([block.queries_SQ.numel() for block in blocks])
        pairs = torch.stack([k_NJC, v_NJC], 1).index_select(0, self.keys)
        pairs_of = pairs.split([block.keys_SK.numel() for block in blocks])
        for block, q, kv, bias in zip(blocks, queries, pairs_of, self.biases, strict=True):
            k, v = kv.unflatten(0, block.keys_SK.shape).permute(2, 0, 3, 1, 4).contiguous().unbind()
            outputs.append(attend_grouped(q.unflatten(0, block.queries_SQ.shape), k, v, bias))
        return torch.cat(outputs).index_select(0, self.packed.from_blocks_N)

    def prompts(self, adapted: int, q_NHC: Tensor) -> Tensor:
        rows = self.packed.routes_BR
        k, v = self.prompt_pairs[adapted].unbind()
        q = q_NHC.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        return attend_grouped(q, k, v, self.prompt_bias).index_select(0, self.packed.from_routes_N)


@dataclass
class DistinctContext:
    """For the layers that read no prompts, where a task sentence has the same states whatever its route."""

    whole: Context
    distinct: Distinct

    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        spread = (x.index_select(0, self.distinct.from_distinct_N) for x in (q_NHC, k_NJC, v_NJC))
        return self.whole.text(layer, *spread).index_select(0, self.distinct.tokens_M)

    def prompts(self, adapted: int, q_NHC: Tensor) -> Tensor:
        raise NotImplementedError
