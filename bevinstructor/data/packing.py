"""Texts packed into one run of tokens, in which a route's texts share their task sentence.

Linear layers see the N tokens with no padding between them. Attention gathers them into blocks of S segments of
like length, each of Q queries and K keys, and into one row of R tokens for each of B routes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bevinstructor.data.tensors import Tensors

# CPU kernels are compiled for each shape that they meet, which costs more than a few spare rows.
TOKEN_MULTIPLE = 32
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
class Packed(Tensors):
    ids_N: Tensor
    positions_N: Tensor
    blocks: list[Block]
    from_blocks_N: Tensor  # each token's place among the blocks' flattened queries
    routes_BR: Tensor  # into N
    from_routes_N: Tensor  # each token's place in the flattened routes_BR
    predictors: Tensor  # the tokens whose next token is a target
    targets: Tensor
    spans: list[np.ndarray]  # each text's tokens


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _padded(rows: Sequence[np.ndarray], multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows as a matrix, and which of its entries are real."""
    lengths = np.array([len(row) for row in rows])
    real = np.arange(round_up(lengths.max(), multiple)) < lengths[:, None]
    matrix = np.zeros(real.shape, np.int64)
    matrix[real] = np.concatenate(rows)
    return matrix, real


def _places(layouts: Sequence[tuple[np.ndarray, np.ndarray]], tokens: int) -> Tensor:
    flat, real = (np.concatenate([part.ravel() for part in parts]) for parts in zip(*layouts, strict=True))
    places = np.zeros(tokens, np.int64)
    places[flat[real]] = real.nonzero()[0]
    return torch.from_numpy(places)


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
        routes_BR=torch.from_numpy(rows[0]),
        from_routes_N=_places([rows], tokens),
        predictors=torch.from_numpy(np.concatenate(predictors)),
        targets=torch.from_numpy(np.array([token for text in texts for token in text.target], np.int64)),
        spans=spans,
    )
