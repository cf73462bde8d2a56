"""Ranking a route's candidate texts by its geometry and by each other. T texts, G n-grams."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bevinstructor.evaluation.directions import Course, contradicts
from bevinstructor.evaluation.matches import CIDER_SIGMA, LONGEST
from bevinstructor.evaluation.tally import Floats, divide
from bevinstructor.evaluation.words import r2r_tokenize

RAREST = math.log(500)  # the weight of a word that is said of one route in 500, or of fewer


class WordUse:
    """How many routes each word is said of."""

    def __init__(self) -> None:
        self.routes, self.counts = 0, Counter[str]()

    def add(self, instructions: Iterable[str]) -> None:
        self.routes += 1
        self.counts.update({word for line in instructions for word in r2r_tokenize(line).split()})

    def weights(self) -> dict[str, float]:
        """Inverse document frequencies, for the words that weigh less than RAREST."""
        weights = {word: round(math.log((self.routes + 1) / count), 3) for word, count in sorted(self.counts.items())}
        return {word: weight for word, weight in weights.items() if weight < RAREST}


def _cosines(texts: Sequence[Sequence[str]], length: int, weights: Mapping[str, float]) -> Floats:
    """An n-gram weighs as much as its rarest word, and repeating it earns nothing."""
    grams = [Counter(zip(*(words[start:] for start in range(length)), strict=False)) for words in texts]
    columns = {gram: column for column, gram in enumerate(dict.fromkeys(gram for own in grams for gram in own))}
    vectors_TG = np.zeros((len(texts), len(columns)))
    for own_G, own in zip(vectors_TG, grams, strict=True):
        own_G[[columns[gram] for gram in own]] = list(own.values())
    vectors_TG *= [max(weights.get(word, RAREST) for word in gram) for gram in columns]
    products = [(np.minimum(own_G[own_G > 0], of := vectors_TG[:, own_G > 0]) * of).sum(1) for own_G in vectors_TG]
    norm_T = np.linalg.norm(vectors_TG, axis=1)
    return divide(np.array(products), np.outer(norm_T, norm_T), 0.0)


def likeness(texts: Sequence[str], weights: Mapping[str, float]) -> Floats:
    """[T, T]: how much of the second text's wording the first has, in CIDEr's manner."""
    words = [r2r_tokenize(text).split() for text in texts]
    length_T = np.array(list(map(len, words)))
    shared_TT = np.mean([_cosines(words, length, weights) for length in range(1, LONGEST + 1)], 0)
    return shared_TT * np.exp(-((length_T[:, None] - length_T) ** 2) / (2 * CIDER_SIGMA**2))


def by_consensus(texts: Sequence[str], course: Course, weights: Mapping[str, float]) -> list[int]:
    """The texts' places, best first: those that fit the route, and of those, the most like all the others."""
    alike_TT = likeness(texts, weights)
    support_T = alike_TT.sum(1) - alike_TT.diagonal()
    return sorted(range(len(texts)), key=lambda index: (contradicts(texts[index], course), -support_T[index]))
