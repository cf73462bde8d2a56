"""An LSTM over the actions, attention to each panorama, a second LSTM, and an attending LSTM decoder.

B routes, T steps, V views, I instructions, L words, F the features' width with their angles, D the hidden width.
"""

import torch
from torch import Tensor, nn

from bevinstructor.data.observations import Observations
from bevinstructor.models.attention import Dropout

HIDDEN, WORD_WIDTH = 512, 256
ANGLE_REPEATS = 32  # of the four sines and cosines
INPUT_SCALE = 0.2  # at full scale, and rates that learn in minutes, it never tells left from right

State = tuple[Tensor, Tensor]


class Attention(nn.Module):
    """Luong's: a bilinear score, and tanh over the query beside what it read."""

    def __init__(self, memory_width: int) -> None:
        super().__init__()
        self.ask = nn.Linear(HIDDEN, memory_width, bias=False)
        self.join = nn.Linear(memory_width + HIDDEN, HIDDEN, bias=False)

    def forward(self, queries: Tensor, memory: Tensor, real: Tensor | None = None) -> Tensor:
        scores = self.ask(queries) @ memory.mT
        if real is not None:
            scores = scores.masked_fill(~real[:, None], -torch.inf)
        return self.join(torch.cat([scores.softmax(-1) @ memory, queries], -1)).tanh()


class LSTMSpeaker(nn.Module):
    def __init__(self, feature_width: int, words: int, dropout: float, feature_dropout: float) -> None:
        super().__init__()
        width = feature_width + 4 * ANGLE_REPEATS
        self.drop, self.drop_features = Dropout(dropout), Dropout(feature_dropout)
        self.actions = nn.LSTM(width, HIDDEN // 2, batch_first=True, bidirectional=True)
        self.look = Attention(width)
        self.steps = nn.LSTM(HIDDEN, HIDDEN // 2, batch_first=True, bidirectional=True)
        self.embedding = nn.Embedding(words, WORD_WIDTH)
        self.decoder = nn.LSTM(WORD_WIDTH, HIDDEN, batch_first=True)
        self.recall = Attention(HIDDEN)
        self.head = nn.Linear(HIDDEN, words)

    def _with_angles(self, features: Tensor, angles: Tensor) -> Tensor:
        return INPUT_SCALE * torch.cat([self.drop_features(features.float()), angles.tile(ANGLE_REPEATS)], -1)

    def encode(self, seen: Observations) -> Tensor:
        """[B, T, D]. STOP is all zeros, and as in EnvDrop, the LSTMs also read a shorter route's padding."""

        def padded(steps_S: Tensor) -> Tensor:
            flat = steps_S.new_zeros(seen.real_BT.numel(), steps_S.shape[-1]).index_copy(0, seen.place_S, steps_S)
            return flat.unflatten(0, seen.real_BT.shape)

        actions_SF = self._with_angles(seen.views_UVF[seen.panorama_S, seen.action_view_S], seen.action_angles_S4)
        views_SVF = self._with_angles(seen.views_UVF[seen.panorama_S], seen.view_angles_SV4)
        moves_BTD = self.drop(self.actions(padded(actions_SF * ~seen.stop_S[:, None]))[0])
        looked_SD = self.look(moves_BTD[seen.real_BT][:, None], views_SVF)[:, 0]
        return self.drop(self.steps(padded(self.drop(looked_SD)))[0])

    def forward(
        self, words_IL: Tensor, route_ITD: Tensor, real_IT: Tensor, state: State | None = None
    ) -> tuple[Tensor, State]:
        """The next word's logits after each word."""
        hidden_ILD, after = self.decoder(self.drop(self.embedding(words_IL)), state)
        return self.head(self.drop(self.recall(self.drop(hidden_ILD), route_ITD, real_IT))), after
