"""Decoding many routes at once. A finished text gives its rows to the route's next text, or to the next route."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

import torch
from torch import Tensor

from bevinstructor.config import DecodeConfig
from bevinstructor.data.packing import Text
from bevinstructor.inference.cache import RowCache
from bevinstructor.inference.search import Hypothesis, Search, candidates_needed, rows_needed
from bevinstructor.models.language import AdaptedLlama
from bevinstructor.models.queries import RouteTokens

T = TypeVar("T")

# A route's texts, one after another: it yields what to continue and how, and is sent the answer.
Dialogue = Generator[tuple[Text, Search], Hypothesis, T]


@dataclass
class _Job(Generic[T]):
    index: int
    prompts: Tensor
    dialogue: Dialogue[T]
    text: Text
    search: Search
    rows: list[int] = field(default_factory=list)


def route_prompts(language: AdaptedLlama, routes: RouteTokens) -> list[Tensor]:
    """Each route's prompt keys and values in every adapted layer, without padding."""
    pairs = torch.stack(language.prompt_pairs(routes.tokens_BPD))
    return [pairs[:, :, row, :, :count] for row, count in enumerate(routes.real_BP.sum(1).tolist())]


@torch.no_grad()
def decode(
    language: AdaptedLlama, routes: Iterable[tuple[Tensor, Dialogue[T]]], config: DecodeConfig
) -> Iterator[tuple[int, T]]:
    """Yield each route's index and its dialogue's result, as they finish."""
    capacity = max(1, config.batch // rows_needed(config))
    cache = RowCache(language, capacity * rows_needed(config))
    fresh = (_Job(index, prompts, dialogue, *next(dialogue)) for index, (prompts, dialogue) in enumerate(routes))
    waiting: deque[_Job[T]] = deque()
    active: list[_Job[T]] = []
    hidden: list[Tensor] = []
    while True:
        # Reading prompts takes a pass of its own, so it waits until a quarter of the rows are free.
        free = capacity - len(active)
        if 4 * free >= capacity:
            waiting.extend(islice(fresh, free - len(waiting)))
            if waiting:
                for row, job in enumerate(waiting, len(cache.lengths)):
                    job.rows = [row]
                hidden.append(cache.admit([job.text for job in waiting], [job.prompts for job in waiting]))
                active += waiting
                waiting.clear()
        if not active:
            return

        log_p = language.logits(torch.cat(hidden)).log_softmax(-1, dtype=torch.float32)
        values, ids = (part.tolist() for part in log_p.topk(min(candidates_needed(config), log_p.shape[-1])))
        going = []
        for job in active:
            moves = job.search.advance([list(zip(ids[row], values[row], strict=True)) for row in job.rows])
            going += [(job, job.rows[parent], token) for parent, token in moves]
            job.rows = []
            if not moves:
                try:
                    job.text, job.search = job.dialogue.send(job.search.best())
                    waiting.append(job)
                except StopIteration as stop:
                    yield job.index, stop.value

        tokens = [0] * len(going)
        for (job, _, token), row in zip(going, cache.rearrange([source for _, source, _ in going]), strict=True):
            job.rows.append(row)
            tokens[row] = token
        active = [job for job in active if job.rows]
        hidden = [cache.step(tokens)] if tokens else []
