"""BLEU, CIDEr and ROUGE-L, by pycocoevalcap's scorers. None needs Java."""

from collections.abc import Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from bevinstructor.evaluation.words import r2r_tokenize


def overlap_scores(texts: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Score raw texts, one a route, after the R2R splitter.

    Pass a whole split at once: CIDEr's weights come from the corpus, so the scores of its parts cannot be averaged.
    """
    return tokenized_overlap_scores(
        [r2r_tokenize(text) for text in texts], [[r2r_tokenize(text) for text in group] for group in references]
    )


def tokenized_overlap_scores(texts: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """The same, for texts whose tokens are already separated by single spaces."""
    if not texts or len(texts) != len(references):
        raise ValueError(f"Got {len(texts)} texts and {len(references)} sets of references. Each route needs both.")
    for index, group in enumerate(references):
        if not any(group):
            raise ValueError(f"Text {index} has no reference with a word in it.")
    said = {index: [text] for index, text in enumerate(texts)}
    wanted = {index: list(group) for index, group in enumerate(references)}
    bleu, _ = Bleu(4).compute_score(wanted, said, verbose=0)
    cider, _ = Cider().compute_score(wanted, said)
    rouge_l, _ = Rouge().compute_score(wanted, said)
    return {"bleu1": float(bleu[0]), "bleu4": float(bleu[3]), "cider": float(cider), "rouge_l": float(rouge_l)}
