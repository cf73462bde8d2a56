"""Storage for the keys and values of the texts being decoded.

A layers, S slots, J key-value heads, L places, C a head's width.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bevinstructor.data.packing import round_up


class Shelf:
    """[A, 2, S, J, L, C], where L follows the fullest slot.

    A CPU would copy a slice of a longer cache before every product, so the slots are respaced when L changes. That
    happens within one buffer, whose address a recorded step relies on.
    """

    def __init__(self, like: Tensor, layers: int, slots: int, heads: int, width: int, multiple: int) -> None:
        self.slots, self.heads, self.width, self.multiple = slots, heads, width, multiple
        self.buffer = like.new_zeros(layers, 2, 0)
        self.pairs = self._spaced(0)

    @property
    def places(self) -> int:
        return self.pairs.shape[-2]

    def _spaced(self, places: int) -> Tensor:
        shape = (self.slots, self.heads, places, self.width)
        return self.buffer[..., : self.slots * self.heads * places * self.width].unflatten(-1, shape)

    def fit(self, needed: int, filled: Sequence[int], room: int = 0) -> bool:
        """Give every slot `needed` places, keeping those `filled`. Returns whether the buffer had to be replaced.

        A new buffer has at least `room` places a slot.
        """
        places, before = round_up(needed, self.multiple), self.places
        if places <= before <= places + self.multiple:
            return False
        size, held = self.slots * self.heads * self.width, self.buffer.shape[-1]
        if replaced := places * size > held:
            # By whole places, since a GPU's attention needs every layer's keys and values aligned.
            grown = max(round_up(max(places, room), self.multiple), held // size * 5 // 4)
            self.buffer = F.pad(self.buffer, (0, grown * size - held))
        old, self.pairs = self._spaced(before), self._spaced(places)
        # In this order, no slot is written over before it has moved.
        for slot, count in sorted(enumerate(filled), reverse=places > before):
            self.pairs[:, :, slot, :, :count] = old[:, :, slot, :, :count].clone()
        return replaced

    def move(self, source: int, target: int, count: int) -> None:
        self.pairs[:, :, target, :, :count] = self.pairs[:, :, source, :, :count]

    def rows(self, slot_N: Tensor, place_N: Tensor) -> Tensor:
        """Where tokens go, for `write`."""
        head_NJ = slot_N[:, None] * self.heads + torch.arange(self.heads, device=slot_N.device)
        return (head_NJ * self.places + place_N[:, None]).flatten()

    def write(self, layer: int, rows: Tensor, k_NJC: Tensor, v_NJC: Tensor) -> None:
        for stored, new in zip(self.pairs[layer], (k_NJC, v_NJC), strict=True):
            stored.view(-1, self.width).index_copy_(0, rows, new.reshape(-1, self.width))
