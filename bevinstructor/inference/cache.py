"""The texts being decoded, one in each slot. Live slots always come first, so no step works on a finished one.

A text's beams share its slot: they read one copy of the prompts, and each step appends a key for each beam. A mask
says which keys are a beam's own ancestors, so reordering beams copies nothing.

S slots, W beams, N = S * W, H query heads, J key-value heads, C a head's width, L places, P prompts, A adapted layers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bevinstructor.data.packing import Text, pack, round_up
from bevinstructor.data.tensors import send
from bevinstructor.inference.replay import Replayer
from bevinstructor.inference.shelf import Shelf
from bevinstructor.models.attention import hide
from bevinstructor.models.contexts import PackedContext, attend_grouped, grouped_bias
from bevinstructor.models.language import AdaptedLlama

USUAL_PROMPT, USUAL_TEXT = 32, 80  # tokens; the cache starts with room for these, and grows if it must


def _first(counts_S: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=counts_S.device) < counts_S[:, None]


@dataclass
class _Slot:
    prompts: int
    filled: int  # places, which all of its beams' keys take
    position: int  # of the next token
    visible_WL: np.ndarray


class _Prefill(PackedContext):
    """Reads whole texts as training does, and leaves their keys and values on the shelf."""

    def keep_on(self, shelf: Shelf, slot_T: Tensor) -> None:
        self.shelf, self.tokens_T = shelf, self.packed.runs.tokens_T
        self.rows = shelf.rows(slot_T, self.packed.positions_N[self.tokens_T])

    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        self.shelf.write(layer, self.rows, *(x.index_select(0, self.tokens_T) for x in (k_NJC, v_NJC)))
        return super().text(layer, q_NHC, k_NJC, v_NJC)


class _Step:
    """One new token for each beam."""

    def __init__(self, cache: SlotCache, filled_S: Tensor, prompts_S: Tensor, visible_SWL: Tensor) -> None:
        self.cache, (self.slots, self.beams) = cache, visible_SWL.shape[:2]
        dtype, device = cache.texts.buffer.dtype, filled_S.device
        slot_N = torch.arange(self.slots, device=device).repeat_interleave(self.beams)
        self.rows = cache.texts.rows(slot_N, (filled_S[:, None] + torch.arange(self.beams, device=device)).flatten())
        self.text_bias = grouped_bias(visible_SWL, cache.language.group, dtype)
        self.prompt_bias = hide(_first(prompts_S, cache.prompts.places), dtype)[:, None, None]

    def _attend(self, q_NHC: Tensor, shelf: Shelf, layer: int, bias: Tensor) -> Tensor:
        k, v = shelf.pairs[layer, :, : self.slots].unbind()
        return attend_grouped(q_NHC.unflatten(0, (self.slots, self.beams)), k, v, bias)

    def text(self, layer: int, q_NHC: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> Tensor:
        self.cache.texts.write(layer, self.rows, k_NJC, v_NJC)
        return self._attend(q_NHC, self.cache.texts, layer, self.text_bias)

    def prompts(self, adapted: int, q_NHC: Tensor) -> Tensor:
        return self._attend(q_NHC, self.cache.prompts, adapted, self.prompt_bias)


class SlotCache:
    def __init__(self, language: AdaptedLlama, capacity: int, beams: int) -> None:
        self.language, self.capacity, self.beams = language, capacity, beams
        like, layers = language.norm.weight, len(language.layers)
        self.device, self.replayer = like.device, Replayer(like.device)
        shape = (capacity, language.kv_heads, language.head_width)
        # A GPU records a step for each shape, so there the shapes are fewer.
        coarse = 4 if self.replayer.recording else 1
        self.texts = Shelf(like, layers, *shape, multiple=16 * coarse)
        self.prompts = Shelf(like, layers - language.lowest, *shape, multiple=4 * coarse)
        self.slot_multiple = max(1, capacity * coarse // 32)
        self.slots: list[_Slot] = []

    def _fit(self, shelf: Shelf, filled: Sequence[int], needed: int, room: int = 0) -> None:
        if shelf.fit(max([needed, *filled]), filled, room):
            self.replayer.forget()

    def _fit_texts(self, needed: int) -> None:
        self._fit(self.texts, [slot.filled for slot in self.slots], needed, USUAL_PROMPT + self.beams * USUAL_TEXT)

    def _tensor(self, values: Sequence[int] | np.ndarray) -> Tensor:
        return send(torch.as_tensor(values), self.device)

    def admit(self, texts: Sequence[Text], prompts: Sequence[Tensor]) -> Tensor:
        """Give each text a new slot, with its route's prompts [A, 2, J, P, C]. Returns each one's last hidden state.

        Texts that come with the same tensor are of one route, and read their task sentence once.
        """
        leaders = {id(pairs): row for row, pairs in enumerate(prompts)}
        routes = {key: route for route, key in enumerate(leaders)}
        by_route = [text._replace(route=routes[id(pairs)]) for text, pairs in zip(texts, prompts, strict=True)]
        packed = pack(by_route, len(routes)).to(self.device)
        first, counts = len(self.slots), [pairs.shape[-2] for pairs in prompts]
        lengths = [len(span) for span in packed.spans]
        self._fit_texts(max(lengths))
        self._fit(self.prompts, [slot.prompts for slot in self.slots], max(counts))
        for pairs, count, length in zip(prompts, counts, lengths, strict=True):
            self.prompts.pairs[:, :, len(self.slots), :, :count] = pairs
            self.slots.append(_Slot(count, length, length, np.ones((self.beams, length), bool)))
        leader_B = self._tensor(list(leaders.values()))
        admitted = self.prompts.pairs[:, :, first : len(self.slots)]
        if len(leaders) < len(texts):
            admitted = admitted.index_select(2, leader_B)
        real_BP = _first(self._tensor(counts)[leader_B], self.prompts.places)
        context = _Prefill(packed, admitted.unbind(), real_BP, self.language.group)
        context.keep_on(self.texts, self._tensor(np.repeat(np.arange(first, len(self.slots)), lengths)))
        last = self._tensor([span[-1] for span in packed.spans])
        return self.language(packed.ids_N, packed.positions_N, context, last, packed.distinct)

    def keep(self, kept: Sequence[int]) -> list[int]:
        """Free all but these slots, given in order. Returns the slots as they now lie; most have not moved."""
        staying, moving = set(kept), [index for index in kept if index >= len(kept)]
        order = [index if index in staying else moving.pop() for index in range(len(kept))]
        for target, source in enumerate(order):
            if source != target:
                self.texts.move(source, target, self.slots[source].filled)
                self.prompts.move(source, target, self.slots[source].prompts)
        self.slots = [self.slots[source] for source in order]
        return order

    def step(self, moves: Sequence[Sequence[tuple[int, int]]]) -> Tensor:
        """Take each slot's new beams as (parent beam, token). Returns their hidden states, W for each slot."""
        beams, size = self.beams, min(self.capacity, round_up(len(self.slots), self.slot_multiple))
        self._fit_texts(max(slot.filled for slot in self.slots) + beams)
        # Spare slots and beams compute nonsense from one key, which nothing reads.
        tokens_SW, visible_SWL = np.zeros((size, beams), np.int64), np.zeros((size, beams, self.texts.places), bool)
        state_S3, parents_W, own = np.tile([0, 0, 1], (size, 1)), np.zeros(beams, np.int64), np.eye(beams, dtype=bool)
        visible_SWL[..., 0] = True
        for index, (slot, grown) in enumerate(zip(self.slots, moves, strict=True)):
            parents_W[: len(grown)], tokens_SW[index, : len(grown)] = zip(*grown, strict=True)
            state_S3[index] = slot.position, slot.filled, slot.prompts
            slot.visible_WL = np.concatenate([slot.visible_WL[parents_W], own], 1)
            slot.position, slot.filled = slot.position + 1, slot.filled + beams
            visible_SWL[index, :, : slot.filled] = slot.visible_WL
        inputs = [torch.from_numpy(array) for array in (tokens_SW, state_S3, visible_SWL)]
        return self.replayer.run(self._step, inputs, key=self.prompts.places)[: len(self.slots) * beams]

    def _step(self, tokens_SW: Tensor, state_S3: Tensor, visible_SWL: Tensor) -> Tensor:
        position_S, filled_S, prompts_S = state_S3.unbind(1)
        context = _Step(self, filled_S, prompts_S, visible_SWL)
        return self.language(tokens_SW.flatten(), position_S.repeat_interleave(self.beams), context)
