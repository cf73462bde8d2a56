"""BLEU and CIDEr-D, which both come from the n-grams that a text shares with its references.

They equal pycocoevalcap's. S systems, R routes, T texts, N lengths of n-gram, E entries (see `ngrams`), M entries of
references whose n-gram the system's text has too.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bevinstructor.evaluation.ngrams import Corpus, Counts, changes
from bevinstructor.evaluation.tally import Floats, Tally, divide, mean

LONGEST = 4
CIDER_SIGMA = 6.0  # words
# pycocoevalcap adds these above and below each of BLEU's fractions.
_ABOVE, _BELOW = 1e-15, 1e-9


def ngram_tallies(systems: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> list[dict[str, Tally]]:
    """`bleu1`, `bleu4` and `cider` for each system's tokenized texts. The references are counted once for all."""
    layout = _Layout(references, len(systems))
    corpus = Corpus([text for group, *said in zip(references, *systems, strict=True) for text in (*group, *said)])
    clipped, cosines = zip(*map(partial(_match, layout=layout), corpus.counts(LONGEST)), strict=True)
    tallies = []
    for said_R, clipped_RN, cosine_T in zip(layout.said_SR, np.stack(clipped, -1), np.mean(cosines, 0), strict=True):
        length_R = corpus.length_T[said_R]
        bleu_RK = _bleu_statistics(clipped_RN, length_R, corpus.length_T, layout)
        tallies.append(
            {
                "bleu1": Tally(bleu_RK, partial(_bleu, longest=1)),
                "bleu4": Tally(bleu_RK, partial(_bleu, longest=4)),
                "cider": mean(_cider(cosine_T, length_R, corpus.length_T, layout)),
            }
        )
    return tallies


class _Layout:
    """The corpus holds each route's references and then each system's text for it."""

    def __init__(self, references: Sequence[Sequence[str]], systems: int) -> None:
        self.references_R = np.array([len(group) for group in references])
        self.route_T = np.repeat(np.arange(len(references), dtype=np.int32), self.references_R + systems)
        self.said_SR = np.cumsum(self.references_R + systems) - systems + np.arange(systems)[:, None]
        self.system_T = np.full(len(self.route_T), -1, np.int16)  # -1 for a reference
        self.system_T[self.said_SR] = np.arange(systems)[:, None]


def _match(counts: Counts, layout: _Layout) -> tuple[Floats, Floats]:
    """For one length of n-gram: BLEU's clipped counts [S, R], and CIDEr's cosines with each reference [S, T]."""
    text_E, count_E, new_gram_E = counts
    routes, texts = len(layout.references_R), len(layout.route_T)
    system_E = layout.system_T[text_E]
    in_reference_E = system_E < 0
    new_group_E = new_gram_E | changes(layout.route_T[text_E])  # a group is one n-gram in one route
    group_E = np.cumsum(new_group_E, dtype=text_E.dtype) - 1

    gram_starts = np.flatnonzero(new_gram_E)
    documents = np.add.reduceat(new_group_E & in_reference_E, gram_starts, dtype=text_E.dtype)
    idf_squared_E = np.repeat(np.log(routes / np.maximum(documents, 1)) ** 2, np.diff(gram_starts, append=len(text_E)))
    norm_T = np.sqrt(np.bincount(text_E, idf_squared_E * count_E * count_E, texts))

    clipped, cosines = [], []
    for system, said_R in enumerate(layout.said_SR):
        own = np.flatnonzero(system_E == system)
        said_in_group = np.zeros_like(count_E)
        said_in_group[group_E[own]] = count_E[own]
        shared_M = np.flatnonzero(in_reference_E & (said_in_group > 0)[group_E])
        group_M, text_M, count_M = group_E[shared_M], text_E[shared_M], count_E[shared_M]
        least_M = np.minimum(said_in_group[group_M], count_M)
        starts = np.flatnonzero(changes(group_M))
        clipped.append(np.bincount(layout.route_T[text_M[starts]], np.maximum.reduceat(least_M, starts), routes))
        product_T = np.bincount(text_M, idf_squared_E[shared_M] * least_M * count_M, texts).astype(float)
        cosines.append(divide(product_T, norm_T * norm_T[said_R][layout.route_T], 0.0))
    return np.array(clipped, float), np.array(cosines)


def _cider(cosine_T: Floats, length_R: np.ndarray, length_T: np.ndarray, layout: _Layout) -> Floats:
    longer_T = np.maximum(length_T, 1) - np.maximum(length_R, 1)[layout.route_T]  # pycocoevalcap counts bigrams
    penalty_T = np.exp(-(longer_T**2) / (2 * CIDER_SIGMA**2))
    return 10 * np.bincount(layout.route_T, cosine_T * penalty_T) / layout.references_R


def _bleu_statistics(clipped_RN: Floats, length_R: np.ndarray, length_T: np.ndarray, layout: _Layout) -> Floats:
    """Matched n-grams, all n-grams, and the length of the reference closest in length, or the shorter of two."""
    is_reference_T = layout.system_T < 0
    lengths, routes = length_T[is_reference_T], layout.route_T[is_reference_T]
    base = lengths.max() + 1
    best_R = np.minimum.reduceat(np.abs(lengths - length_R[routes]) * base + lengths, np.flatnonzero(changes(routes)))
    return np.column_stack([clipped_RN, np.maximum(length_R[:, None] - np.arange(LONGEST), 0), best_R % base])


def _bleu(totals: Floats, longest: int) -> Floats:
    matched, said, reference_length = totals[..., :LONGEST], totals[..., LONGEST:-1], totals[..., -1]
    precision = ((matched + _ABOVE) / (said + _BELOW))[..., :longest].prod(axis=-1) ** (1 / longest)
    return precision * np.exp(np.minimum(0, 1 - (reference_length + _BELOW) / (said[..., 0] + _ABOVE)))
