"""Keys and values for the rows being decoded. Live rows always come first, so no step works on a finished one.

R rows, H query heads, J key-value heads, C a head's width, L text positions, P prompts, A adapted layers.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bevinstructor.data.packing import Packed, Text, pack, round_up
from bevinstructor.models.attention import attend, hide
from bevinstructor.models.contexts import PackedContext
from bevinstructor.models.language import AdaptedLlama

GROWTH = 64  # positions added to the cache at a time


def _first(lengths_R: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=lengths_R.device) < lengths_R[:, None]


class _Prefill(PackedContext):
    """Reads whole prompts as training does, and leaves their keys and values in the cache."""

    def keep_in(self, cache: Tensor, packed: Packed, first_row: int) -> None:
        self.cache = cache
        rows = np.repeat(first_row + np.arange(len(packed.spans)), [len(span) for span in packed.spans])
        self.rows = torch.from_numpy(rows).to(cache.device)
        self.tokens = torch.from_numpy(np.concatenate(packed.spans)).to(cache.device)

    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        positions = self.packed.positions_N[self.tokens]
        self.cache[layer, 0, self.rows, :, positions] = k_NJC[self.tokens]
        self.cache[layer, 1, self.rows, :, positions] = v_NJC[self.tokens]
        return super().text(layer, q_NHC, k_NJC, v_NJC)


class RowCache:
    def __init__(self, language: AdaptedLlama, rows: int) -> None:
        self.language = language
        self.like = language.head.weight
        shape = (2, rows, language.kv_heads, 0, language.head_width)
        self.text_pairs = self.like.new_zeros(len(language.layers), *shape)
        self.prompt_pairs = self.like.new_zeros(len(language.layers) - language.lowest, *shape)
        self.lengths: list[int] = []
        self.prompt_counts: list[int] = []

    @staticmethod
    def _holding(pairs: Tensor, size: int, multiple: int) -> Tensor:
        missing = round_up(size, multiple) - pairs.shape[-2]
        return F.pad(pairs, (0, 0, 0, missing)) if missing > 0 else pairs

    def _tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, device=self.like.device)

    def admit(self, texts: Sequence[Text], prompts: Sequence[Tensor]) -> Tensor:
        """Give each text a new row, with its route's prompts [A, 2, J, P, C]. Returns each row's last hidden state."""
        first, counts = len(self.lengths), [pairs.shape[-2] for pairs in prompts]
        packed = pack([text._replace(route=row) for row, text in enumerate(texts)], len(texts)).to(self.like.device)
        self.lengths += [len(span) for span in packed.spans]
        self.prompt_counts += counts
        self.text_pairs = self._holding(self.text_pairs, max(self.lengths), GROWTH)
        self.prompt_pairs = self._holding(self.prompt_pairs, max(counts), 1)
        for row, pairs in enumerate(prompts, first):
            self.prompt_pairs[:, :, row, :, : pairs.shape[-2]] = pairs
        admitted = self.prompt_pairs[:, :, first : len(self.lengths), :, : max(counts)].unbind()
        context = _Prefill(packed, admitted, _first(self._tensor(counts), max(counts)), self.language.group)
        context.keep_in(self.text_pairs, packed, first)
        hidden = self.language(packed.ids_N, packed.positions_N, context)
        return hidden[self._tensor([span[-1] for span in packed.spans])]

    def rearrange(self, sources: Sequence[int]) -> list[int]:
        """Keep one row for each source row, which may repeat. Returns where each now is; most do not move."""
        places: dict[int, int] = {}  # new row: index into sources
        for index, source in enumerate(sources):
            if source < len(sources):
                places.setdefault(source, index)
        vacant = [row for row in range(len(sources)) if row not in places]
        moving = sorted(set(range(len(sources))) - set(places.values()))
        if moving:
            old, new = self._tensor([sources[index] for index in moving]), self._tensor(vacant)
            for pairs, used in ((self.text_pairs, max(self.lengths)), (self.prompt_pairs, max(self.prompt_counts))):
                pairs[:, :, new, :, :used] = pairs[:, :, old, :, :used]
        places.update(zip(vacant, moving, strict=True))
        self.lengths = [self.lengths[sources[places[row]]] for row in range(len(sources))]
        self.prompt_counts = [self.prompt_counts[sources[places[row]]] for row in range(len(sources))]
        return sorted(places, key=places.__getitem__)

    def step(self, tokens: Sequence[int]) -> Tensor:
        """Append a token to every row. Returns their hidden states."""
        self.positions_R, self.rows_R = self._tensor(self.lengths), self._tensor(range(len(tokens)))
        self.lengths = [length + 1 for length in self.lengths]
        self.text_pairs = self._holding(self.text_pairs, max(self.lengths), GROWTH)
        dtype = self.like.dtype
        self.text_bias = hide(_first(self.positions_R + 1, round_up(max(self.lengths), 16)), dtype)[:, None, None]
        self.prompt_bias = hide(_first(self._tensor(self.prompt_counts), max(self.prompt_counts)), dtype)[:, None, None]
        return self.language(self._tensor(tokens), self.positions_R, self)

    def _attend(self, q_RHC: Tensor, pairs: Tensor, bias: Tensor) -> Tensor:
        k, v = pairs[:, : len(q_RHC), :, : bias.shape[-1]].unbind()
        return attend(q_RHC.unflatten(1, (k.shape[1], -1)), k, v, bias).flatten(1, 2)

    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        pairs = self.text_pairs[layer]
        pairs[:, self.rows_R, :, self.positions_R] = torch.stack([k_NJC, v_NJC], 1)
        return self._attend(q_NHC, pairs, self.text_bias)

    def prompts(self, adapted: int, q_NHC: Tensor) -> Tensor:
        return self._attend(q_NHC, self.prompt_pairs[adapted], self.prompt_bias)
