"""The route encoder under a small decoder of its own, which is dropped once the encoder has learned.

I instructions, L tokens of the longest, D width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bevinstructor.config import Config
from bevinstructor.data.features import FeatureSpec
from bevinstructor.data.observations import Observations
from bevinstructor.data.packing import BLOCK_MULTIPLE, round_up
from bevinstructor.data.tensors import Tensors
from bevinstructor.models.attention import Transformer, embedding, hide, look_up
from bevinstructor.models.encoder import RouteEncoder
from bevinstructor.models.queries import RouteTokens

PADDING, RARE = 0, 1  # the decoder's words follow these


@dataclass
class PaddedText(Tensors):
    words_IL: Tensor
    route_I: Tensor

    @classmethod
    def of(cls, texts: Sequence[tuple[int, Sequence[int]]]) -> PaddedText:
        length = round_up(max(len(words) for _, words in texts), BLOCK_MULTIPLE)
        rows = [[*words, *[PADDING] * (length - len(words))] for _, words in texts]
        return cls(torch.tensor(rows), torch.tensor([route for route, _ in texts]))


class WarmupModel(nn.Module):
    def __init__(self, config: Config, features: FeatureSpec, vocabulary: int) -> None:
        super().__init__()
        model = config.model
        self.encoder = RouteEncoder(model, features)
        self.words = embedding(vocabulary, model.width, std=0.5)
        self.positions = embedding(round_up(config.text.max_tokens, BLOCK_MULTIPLE), model.width)
        blocks = config.warmup.blocks
        self.decoder = Transformer(model.width, model.heads, blocks, reads_memory=True, dropout=model.dropout)
        self.head = nn.Linear(model.width, vocabulary)

    def text_loss(self, route: RouteTokens, text: PaddedText) -> Tensor:
        words_IL, dtype = text.words_IL, self.words.dtype
        length = words_IL.shape[1]
        x_ILD = look_up(self.words, F.pad(words_IL[:, :-1], (1, 0), value=PADDING)) + self.positions[:length]
        causal = hide(torch.ones(length, length, dtype=torch.bool, device=x_ILD.device).tril(), dtype)
        memory_bias = hide(route.real_BP[text.route_I, None, None], dtype)
        hidden_ILD = self.decoder(x_ILD, route.tokens_BPD.index_select(0, text.route_I), causal, memory_bias)
        logits = self.head(hidden_ILD.flatten(0, 1)).float()
        return F.cross_entropy(logits, words_IL.flatten(), ignore_index=PADDING, reduction="sum")

    def forward(self, seen: Observations, text: PaddedText) -> dict[str, Tensor]:
        route, losses = self.encoder(seen)
        return {"text": self.text_loss(route, text), **losses}
