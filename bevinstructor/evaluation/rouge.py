"""ROUGE-L, equal to pycocoevalcap's."""

from collections.abc import Sequence

BETA = 1.2


def rouge_l(text: str, references: Sequence[str]) -> float:
    """For one route's tokenized texts. The best precision and the best recall may come from different references."""
    words = text.split(" ")
    places: dict[str, int] = {}  # a bit for each place where the word is
    for place, word in enumerate(words):
        places[word] = places.get(word, 0) | 1 << place
    every_place = (1 << len(words)) - 1
    precision = recall = 0.0
    for reference in references:
        wanted = reference.split(" ")
        # A row of the table of longest common subsequences, as one number: a bit is 0 where the row goes up by one.
        row = every_place
        for found in filter(None, map(places.get, wanted)):
            found &= row
            row = (row + found) | (row - found)
        common = len(words) - (row & every_place).bit_count()
        precision, recall = max(precision, common / len(words)), max(recall, common / len(wanted))
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision) if precision else 0.0
