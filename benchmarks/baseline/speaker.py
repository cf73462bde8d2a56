"""The baseline's words, its loss and its decoding."""

from collections import Counter
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from baseline.network import LSTMSpeaker
from bevinstructor.config import BEVConfig, DecodeConfig, ModelConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.observations import observe
from bevinstructor.data.route import Route
from bevinstructor.evaluation.words import split_words
from bevinstructor.models.runtime import pick_dtype

PADDING, RARE, START, END = range(4)
LEAST_USES = 5
MOST_WORDS = 80
ROWS = 512  # decoded together
VIEWS_ONLY = ModelConfig(bev=BEVConfig(enabled=False))


def _precision() -> torch.autocast:
    return torch.autocast("cpu", enabled=pick_dtype("auto", torch.device("cpu")) == torch.bfloat16)


class Baseline:
    def __init__(self, data: Dataset, train: Sequence[Route], dropout: float, feature_dropout: float) -> None:
        assert data.features.views
        uses = Counter(word for route in train for line in route.instructions for word in split_words(line))
        self.data, self.words = data, [""] * (END + 1) + sorted(word for word in uses if uses[word] >= LEAST_USES)
        self.numbers = {word: number for number, word in enumerate(self.words)}
        self.network = LSTMSpeaker(data.features.views.width, len(self.words), dropout, feature_dropout)
        # Left to learn the words' frequencies, the network spends its encoder on them, and ignores routes for epochs.
        texts, rare = sum(len(route.instructions) for route in train), sum(n for n in uses.values() if n < LEAST_USES)
        counts = torch.tensor([1, 1 + rare, 1, texts, *(uses[word] for word in self.words[END + 1 :])])
        self.network.head.bias.data = (counts / counts.sum()).log()

    def _encode(self, routes: Sequence[Route]) -> tuple[Tensor, Tensor]:
        seen = observe(routes, self.data, VIEWS_ONLY)
        return self.network.encode(seen), seen.real_BT

    def loss(self, routes: Sequence[Route]) -> Tensor:
        """The mean over the words of all the routes' instructions."""
        texts = [
            (index, [START, *(self.numbers.get(word, RARE) for word in split_words(line)[:MOST_WORDS]), END])
            for index, route in enumerate(routes)
            for line in route.instructions
        ]
        texts.sort(key=lambda text: len(text[1]))
        total, cut = torch.zeros(()), len(texts) * 2 // 3  # the longest go apart, so that the rest have less padding
        with _precision():
            route_BTD, real_BT = self._encode(routes)
            for part in filter(None, (texts[:cut], texts[cut:])):
                route_I = torch.tensor([index for index, _ in part])
                words_IL = pad_sequence([torch.tensor(words) for _, words in part], batch_first=True)
                logits, _ = self.network(words_IL[:, :-1], route_BTD.index_select(0, route_I), real_BT[route_I])
                wanted = words_IL[:, 1:].flatten()
                total = total + F.cross_entropy(logits.flatten(0, 1), wanted, ignore_index=PADDING, reduction="sum")
        return total / sum(len(words) - 1 for _, words in texts)

    @torch.no_grad()
    def write(self, routes: Sequence[Route], settings: Sequence[DecodeConfig]) -> list[list[str]]:
        """For each route, a text under each of the settings, which are greedy or sampled from the top k."""
        self.network.eval()
        generator, size = torch.Generator().manual_seed(settings[0].seed), max(1, ROWS // len(settings))
        heat = torch.tensor([one.temperature if one.strategy == "sample" else 0.0 for one in settings])
        texts = []
        for start in range(0, len(routes), size):
            some = routes[start : start + size]
            with _precision():
                route, real = (part.repeat_interleave(len(settings), 0) for part in self._encode(some))
                texts += self._decode(route, real, heat.repeat(len(some)), settings[0].top_k, generator)
        return [texts[start : start + len(settings)] for start in range(0, len(texts), len(settings))]

    def _decode(self, route: Tensor, real: Tensor, heat: Tensor, top_k: int, generator: torch.Generator) -> list[str]:
        said_IL = torch.full((len(route), MOST_WORDS), PADDING)
        live, words, state = torch.arange(len(route)), torch.full((len(route), 1), START), None
        for place in range(MOST_WORDS):
            logits, state = self.network(words, route[live], real[live], state)
            values, best = logits[:, 0, END:].float().topk(min(top_k, len(self.words) - END))
            gumbel = -torch.empty_like(values).exponential_(generator=generator).log()
            words = END + best.gather(1, (values + heat[live, None] * gumbel).argmax(1, keepdim=True))
            said_IL[live, place], going = words[:, 0], words[:, 0] != END
            live, words, state = live[going], words[going], (state[0][:, going], state[1][:, going])
            if not len(live):
                break
        return [" ".join(self.words[word] for word in row if word > END) for row in said_IL.tolist()]
