"""What `score` reports."""

from typing import Literal

from pydantic import BaseModel

from bevinstructor.evaluation.bootstrap import Gap

Tokenizer = Literal["r2r", "ptb", "none"]
Group = Literal["path", "entry"]
Role = Literal["against", "wrong_route", "wrong_images"]

# Each rate's hits and chances.
COUNTS = {
    "turn_accuracy": ("turns_right", "turns_judged"),
    "stairs_accuracy": ("stairs_right", "stairs_judged"),
    "landmark_precision": ("landmarks_shared", "landmarks_named"),
    "landmark_recall": ("landmarks_shared", "landmarks_wanted"),
}


class Scores(BaseModel):
    """A metric that could not be computed is None, and `unavailable` gives the cause and the remedy."""

    routes: int
    bleu1: float
    bleu4: float
    cider: float
    meteor: float | None = None
    rouge_l: float
    spice: float | None = None
    turn_accuracy: float | None = None
    turns_right: int = 0
    turns_judged: int = 0
    stairs_accuracy: float | None = None
    stairs_right: int = 0
    stairs_judged: int = 0
    landmark_precision: float | None = None
    landmark_recall: float | None = None
    landmarks_shared: int = 0
    landmarks_named: int = 0
    landmarks_wanted: int = 0
    distinct_texts: int
    mean_words: float
    tokenizer: Tokenizer
    group: Group = "path"
    unavailable: dict[str, str] = {}
    notes: list[str] = []
    others: dict[Role, Comparison] = {}
    by_entry: Scores | None = None  # beside REVERIE's scores by path

    def metrics(self) -> dict[str, float]:
        """The available numbers. Another file's are under its role, and REVERIE's second grouping under `by_entry/`."""
        numbers = {name: float(value) for name, value in self if isinstance(value, int | float)}
        parts: dict[str, Scores | None] = {role: other.scores for role, other in self.others.items()}
        for prefix, part in (parts | {"by_entry": self.by_entry}).items():
            if part:
                numbers |= {f"{prefix}/{name}": value for name, value in part.metrics().items()}
        return numbers


class Comparison(BaseModel):
    """Another file's scores on the same routes. Each gap is the main file's score less this one's, and over it."""

    file: str
    scores: Scores
    gaps: dict[str, Gap]  # for the metrics that both have
    resamples: int
    seed: int
