"""What trains inside the language model: prompts, gates and scale vectors (Eq. 8 to 10)."""

import torch
from torch import Tensor, nn

from bevinstructor.models.attention import embedding


class Scale(nn.Module):
    """A scale vector, stored as its offset from 1, because near 1 bf16 moves in steps of 0.008."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(width))


class LayerPrompt(nn.Module):
    """One layer's E_v and gates, and optionally its own correction to the prompts' keys and values."""

    def __init__(self, queries: int, hidden: int, heads: int, own: tuple[int, int] | None) -> None:
        super().__init__()
        self.embedding = embedding(queries, hidden)
        self.gate = nn.Parameter(torch.zeros(heads))
        self.own = None
        if own is not None:
            self.own = nn.Linear(*own)
            nn.init.zeros_(self.own.weight)
            nn.init.zeros_(self.own.bias)

    def gates(self) -> Tensor:
        return self.gate.tanh()[:, None]

    def forward(self, projected_BPH: Tensor) -> Tensor:
        """Eq. 9: E_v is added to every step's tokens."""
        return (projected_BPH.unflatten(1, (-1, len(self.embedding))) + self.embedding).flatten(1, 2)
