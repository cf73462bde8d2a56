"""What a sweep leaves: a table, a plot, and the winner's settings and model."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bevinstructor.files import copy_files, sha256, staged, write_json
from bevinstructor.inference.saved import WEIGHTS, Card
from bevinstructor.inference.score_tables import aligned
from bevinstructor.storage import Location, remove
from bevinstructor.sweep.space import Point, label
from bevinstructor.sweep.trials import Trial
from bevinstructor.training.plan import absolute
from bevinstructor.training.run import has_model, write_yaml

TABLE, PLOT, BEST = "results.csv", "results.png", "best.yaml"
SCORES = ("cider", "bleu4", "rouge_l", "turn_accuracy", "turns_judged")


@dataclass(frozen=True)
class Row:
    trial: Trial
    decoding: Point
    status: str
    scores: dict[str, float]  # empty if the training failed

    @property
    def settings(self) -> Point:
        return self.trial.point | self.decoding

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    def cells(self) -> dict[str, str]:
        scores = {name: f"{self.scores[name]:.4f}" if name in self.scores else "" for name in SCORES}
        scores["turns_judged"] = scores["turns_judged"].partition(".")[0]
        return self.settings | scores | {"status": self.status, "trial": f"trials/{self.trial.name}"}


def rank(trials: Sequence[Trial]) -> list[Row]:
    """A row for each training and decoding. The winner comes first, and is one that trained to the end."""
    rows = [
        Row(trial, decoding, outcome.status, outcome.rows.get(label(decoding), {}))
        for trial, outcome in ((trial, trial.outcome()) for trial in trials)
        for decoding in trial.space.decodings
    ]
    return sorted(rows, key=lambda row: (not row.finished, -row.scores.get("cider", -1)))


def summary(rows: Sequence[Row]) -> str:
    lines = [list(rows[0].cells()), *([text[:40] for text in row.cells().values()] for row in rows)]
    table = "\n".join(aligned(lines))
    best, out = rows[0], rows[0].trial.space.config.out
    own, control = best.scores["cider"], (best.trial.outcome().control or {})["cider"]
    notes = [f"Best: {label(best.settings)}, with CIDEr {own:.3f}, against {control:.3f} when shown the wrong routes."]
    if own <= control:
        notes.append("So it does not use its input yet, and the ranking means little. Train for longer.")
    if failed := {row.trial.name for row in rows if not row.scores}:
        notes.append(f"{len(failed)} training(s) failed, for the reasons in {TABLE}. resume=true tries them again.")
    return "\n".join([table, "", *notes, f"{out} has {TABLE}, {PLOT}, {BEST} and the winner's model."])


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts as a formula does."""
    return f"'{cell}" if re.match(r"[=+@\t\r]|-(?![\d.,e-]+$)", cell) else cell


def write_table(rows: Sequence[Row], path: Location) -> None:
    with staged(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0].cells(), *(map(_as_text, row.cells().values()) for row in rows)])


def write_winner(row: Row, out: Location) -> None:
    """OUT/model is only ever a copy, with the winning decoding as its default."""
    config, source = absolute(row.trial.space.settings(row.settings)), row.trial.model()
    write_yaml(out / BEST, config.model_dump(mode="json", exclude={"out", "resume"}))
    card = Card.read(source).model_copy(update={"decode": config.decode})
    model = out / "model"
    if not has_model(out) or (Card.read(model), sha256(model / WEIGHTS)) != (card, sha256(source / WEIGHTS)):
        remove(model)
        with staged(model) as partial:
            copy_files(source.iterdir(), partial)
            write_json(partial / "config.json", card.model_dump(mode="json"))
