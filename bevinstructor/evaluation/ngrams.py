"""Counting the n-grams of a whole corpus at once, in arrays.

W words in all, T texts, E entries. An entry is one n-gram in one text.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_END = 0  # follows each text


class Counts(NamedTuple):
    """The entries of one n-gram are together, in the order of their texts."""

    text_E: NDArray[np.integer]
    count_E: NDArray[np.integer]
    new_gram_E: NDArray[np.bool_]  # True at each n-gram's first entry


class Corpus:
    """Texts whose words are separated by whitespace."""

    def __init__(self, texts: Sequence[str]) -> None:
        numbers = defaultdict(count(_END + 1).__next__, {"": _END})
        words = chain.from_iterable(map(_with_end, texts))
        word_W = np.fromiter(map(numbers.__getitem__, words), np.int32)
        self._word_W = word_W.astype(np.min_scalar_type(len(numbers)))  # NumPy sorts 16 bits in linear time
        self.length_T = np.diff(np.flatnonzero(word_W == _END), prepend=-1) - 1

    def counts(self, longest: int) -> Iterator[Counts]:
        """For n from 1 to `longest`.

        An n-gram is a word and then an (n-1)-gram. So if places are in the order of their (n-1)-grams, a step back
        and a stable sort by word puts them in the order of their n-grams.
        """
        whole = np.int32 if len(self._word_W) < 2**31 else np.int64
        text_W = np.repeat(np.arange(len(self.length_T), dtype=whole), self.length_T + 1)
        places: NDArray[Any] = np.arange(1, len(self._word_W), dtype=whole)
        grams = np.zeros_like(places)
        for _ in range(longest):
            places, grams = self._one_word_longer(places, grams)
            yield _entries(grams, text_W[places])

    def _one_word_longer(self, places: NDArray[Any], grams: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        places = places - 1  # the place before the first is the last text's end
        words = self._word_W[places]
        order = np.argsort(words, kind="stable")[np.count_nonzero(words == _END) :]
        return places[order], np.cumsum(changes(words[order]) | changes(grams[order]), dtype=grams.dtype)


def changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    """True where a run of equal values starts."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def _with_end(text: str) -> list[str]:
    words = text.split()
    words.append("")
    return words


def _entries(grams: NDArray[Any], texts: NDArray[Any]) -> Counts:
    new_gram = changes(grams)
    starts_E = np.flatnonzero(new_gram | changes(texts))
    return Counts(texts[starts_E], np.diff(starts_E, append=len(texts)).astype(texts.dtype), new_gram[starts_E])
