"""BLEU, CIDEr and ROUGE-L together. None needs Java."""

from collections.abc import Sequence

from bevinstructor.evaluation.matches import ngram_tallies
from bevinstructor.evaluation.rouge import rouge_l
from bevinstructor.evaluation.tally import Tally, mean
from bevinstructor.evaluation.words import r2r_tokenize


def overlap_scores(texts: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Score raw texts, one a route, after the R2R splitter.

    Pass a whole split at once: CIDEr's weights come from the corpus, so the scores of its parts cannot be averaged.
    """
    [tallies] = overlap_tallies(
        [[r2r_tokenize(text) for text in texts]], [[r2r_tokenize(text) for text in group] for group in references]
    )
    return {name: tally.score() for name, tally in tallies.items()}


def overlap_tallies(systems: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> list[dict[str, Tally]]:
    """For each system's texts, whose tokens are already separated by single spaces."""
    for texts in systems:
        if not texts or len(texts) != len(references):
            raise ValueError(f"Got {len(texts)} texts and {len(references)} sets of references. Each route needs both.")
    for index, group in enumerate(references):
        if not any(group):
            raise ValueError(f"Text {index} has no reference with a word in it.")
    return [
        tallies | {"rouge_l": mean(list(map(rouge_l, texts, references, strict=True)))}
        for texts, tallies in zip(systems, ngram_tallies(systems, references), strict=True)
    ]
