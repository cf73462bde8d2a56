"""Landmark precision and recall: does a text name the things that its route's references name?"""

from collections.abc import Sequence
from functools import cache
from itertools import chain

import numpy as np

from bevinstructor.evaluation.tally import Tally, rate
from bevinstructor.text import Lexicon, phrases


def landmark_tallies(systems: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> list[dict[str, Tally]]:
    """`landmark_precision` and `landmark_recall` for each system's raw texts.

    The lexicon is fitted on the references alone, so no system has a say in what counts as a landmark.
    """
    in_phrase = cache(Lexicon.fit(chain.from_iterable(references)).in_phrase)

    def landmarks(text: str) -> set[str]:
        return set().union(*map(in_phrase, phrases(text)))

    counts = []
    for group, *texts in zip(references, *systems, strict=True):
        wanted = landmarks(" . ".join(group))
        counts.append([(len(named & wanted), len(named), len(wanted)) for named in map(landmarks, texts)])
    return [
        {"landmark_precision": rate(shared_R, named_R), "landmark_recall": rate(shared_R, wanted_R)}
        for shared_R, named_R, wanted_R in np.transpose(counts, (1, 2, 0))
    ]
