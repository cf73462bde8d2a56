"""Texts packed into one run of tokens, in which a route's texts share their task sentence.

Linear layers see the N tokens with no padding between them. Attention to the text gathers them into blocks of S
segments of like length, each of Q queries and K keys, or for a variable-length kernel into T tokens of whole texts.
Attention to the prompts gathers one row of R tokens for each of B routes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from bevinstructor.data.tensors import Tensors

# CPU kernels are compiled for each shape that they meet, which costs more than a few spare rows.
TOKEN_MULTIPLE = 16
BLOCK_MULTIPLE = 8


class Text(NamedTuple):
    route: int
    shared: tuple[int, ...]  # the task sentence; never empty
    given: tuple[int, ...] = ()  # read, but not predicted
    target: tuple[int, ...] = ()


@dataclass
class Block(Tensors):
    queries_SQ: Tensor  # into N
    keys_SK: Tensor  # into N
    visible_SQK: Tensor


@dataclass
class Runs(Tensors):
    """The whole texts end to end, each with a copy of its task sentence."""

    tokens_T: Tensor  # into N
    bounds: Tensor  # where each text starts, and where the last ends
    longest: int
    from_runs_N: Tensor  # each token's place in T


@dataclass
class Distinct(Tensors):
    """The M tokens that are left when all routes share each task sentence."""

    tokens_M: Tensor  # into N
    from_distinct_N: Tensor


@dataclass
class Packed(Tensors):
    ids_N: Tensor
    positions_N: Tensor
    blocks: list[Block]
    from_blocks_N: Tensor  # each token's place among the blocks' flattened queries
    runs: Runs
    distinct: Distinct
    routes_BR: Tensor  # into N
    from_routes_N: Tensor  # each token's place in the flattened routes_BR
    predictors: Tensor  # the tokens whose next token is a target
    targets: Tensor
    spans: list[np.ndarray]  # each text's tokens

    def within(self, vocabulary: Tensor) -> Self:
        """With targets as places in a sorted vocabulary. A token outside it is still read, but no longer predicted."""
        known = torch.isin(self.targets, vocabulary)
        targets = torch.searchsorted(vocabulary, self.targets[known])
        return replace(self, predictors=self.predictors[known], targets=targets)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _padded(rows: Sequence[np.ndarray], multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows as a matrix, and which of its entries are real."""
    lengths = np.array([len(row) for row in rows])
    real = np.arange(round_up(int(lengths.max()), multiple)) < lengths[:, None]
    matrix = np.zeros(real.shape, np.int64)
    matrix[real] = np.concatenate(rows)
    return matrix, real


def _places(layouts: Sequence[tuple[np.ndarray, np.ndarray]], tokens: int) -> Tensor:
    flat, real = (np.concatenate([part.ravel() for part in parts]) for parts in zip(*layouts, strict=True))
    places = np.zeros(tokens, np.int64)
    places[flat[real]] = real.nonzero()[0]
    return torch.from_numpy(places)


def _runs(spans: Sequence[np.ndarray], tokens: int) -> Runs:
    joined, lengths = np.concatenate(spans), [len(span) for span in spans]
    bounds = torch.from_numpy(np.cumsum([0, *lengths], dtype=np.int32))
    return Runs(torch.from_numpy(joined), bounds, max(lengths), _places([(joined, joined >= 0)], tokens))


def _distinct(shared: Mapping[tuple[int, tuple[int, ...]], np.ndarray], real: int, tokens: int) -> Distinct:
    twin_N = np.arange(tokens)
    first: dict[tuple[int, ...], np.ndarray] = {}
    twin_N[real:] = 0
    for (_, sentence), span in shared.items():
        twin_N[span] = first.setdefault(sentence, span)
    kept, from_distinct_N = np.unique(twin_N, return_inverse=True)
    return Distinct(torch.from_numpy(_padded([kept], TOKEN_MULTIPLE)[0][0]), torch.from_numpy(from_distinct_N))


def pack(texts: Sequence[Text], routes: int) -> Packed:
    ids: list[int] = []
    positions: list[int] = []
    segments: list[tuple[np.ndarray, np.ndarray]] = []  # own tokens, and all that they may see
    by_route: list[list[int]] = [[] for _ in range(routes)]

    def add(route: int, tokens: Sequence[int], before: np.ndarray) -> np.ndarray:
        own = np.arange(len(ids), len(ids) + len(tokens))
        by_route[route].extend(range(len(ids), len(ids) + len(tokens)))
        ids.extend(tokens)
        positions.extend(range(len(before), len(before) + len(tokens)))
        span = np.concatenate([before, own])
        if tokens:
            segments.append((own, span))
        return span

    sentences = dict.fromkeys((text.route, text.shared) for text in texts)
    shared = {key: add(*key, np.zeros(0, np.int64)) for key in sentences}
    # A text's last target is predicted, never read.
    spans = [add(text.route, text.given + text.target[:-1], shared[text.route, text.shared]) for text in texts]
    spare = [0] * (-len(ids) % TOKEN_MULTIPLE)
    tokens = len(ids) + len(spare)

    def size_class(segment: tuple[np.ndarray, np.ndarray]) -> int:
        return ((len(segment[0]) - 1) // 24).bit_length()

    blocks, layouts = [], []
    for _, alike in groupby(sorted(segments, key=size_class), size_class):
        owns, seen = zip(*alike, strict=True)
        (queries, real_queries), (keys, real_keys) = _padded(owns, BLOCK_MULTIPLE), _padded(seen, BLOCK_MULTIPLE)
        visible = real_keys[:, None] & ((keys[:, None] <= queries[..., None]) | ~real_queries[..., None])
        blocks.append(Block(*map(torch.from_numpy, (queries, keys, visible))))
        layouts.append((queries, real_queries))
    rows = _padded([np.array(own, np.int64) for own in by_route], BLOCK_MULTIPLE)
    predictors = [span[len(span) - len(text.target) :] for text, span in zip(texts, spans, strict=True)]
    return Packed(
        ids_N=torch.from_numpy(np.array(ids + spare, np.int64)),
        positions_N=torch.from_numpy(np.array(positions + spare, np.int64)),
        blocks=blocks,
        from_blocks_N=_places(layouts, tokens),
        runs=_runs(spans, tokens),
        distinct=_distinct(shared, len(ids), tokens),
        routes_BR=torch.from_numpy(rows[0]),
        from_routes_N=_places([rows], tokens),
        predictors=torch.from_numpy(np.concatenate(predictors)),
        targets=torch.from_numpy(np.array([token for text in texts for token in text.target], np.int64)),
        spans=spans,
    )
