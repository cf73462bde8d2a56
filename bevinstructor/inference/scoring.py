"""Scoring a file of predictions against its references."""

import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from bevinstructor.data.graphs import Graphs
from bevinstructor.data.predictions import Prediction, read_predictions
from bevinstructor.data.routes import RouteEntry
from bevinstructor.data.urbanwalk import Sample
from bevinstructor.errors import InputError
from bevinstructor.evaluation.java import Unavailable
from bevinstructor.evaluation.meteor import meteor_score
from bevinstructor.evaluation.overlap import tokenized_overlap_scores
from bevinstructor.evaluation.ptb import ptb_tokenize
from bevinstructor.evaluation.spice import spice_score
from bevinstructor.evaluation.turns import turn_accuracy
from bevinstructor.evaluation.words import collapse_whitespace, r2r_tokenize
from bevinstructor.geometry import Position
from bevinstructor.inference.cases import Case, carried, join, merge_paths

Tokenizer = Literal["r2r", "ptb", "none"]
Group = Literal["path", "entry"]


class Scores(BaseModel):
    """A metric that could not be computed is None, and `unavailable` gives the cause and the remedy."""

    routes: int
    bleu1: float
    bleu4: float
    cider: float
    meteor: float | None
    rouge_l: float
    spice: float | None
    turn_accuracy: float | None
    turns_right: int
    turns_judged: int
    distinct_texts: int
    mean_words: float
    tokenizer: Tokenizer
    group: Group = "path"
    unavailable: dict[str, str] = {}
    notes: list[str] = []
    by_entry: "Scores | None" = None  # beside REVERIE's scores by path

    def metrics(self) -> dict[str, float]:
        """The available numbers. REVERIE's second grouping is under `by_entry/`."""
        numbers = {name: float(value) for name, value in self if isinstance(value, int | float)}
        if self.by_entry:
            numbers |= {f"by_entry/{name}": value for name, value in self.by_entry.metrics().items()}
        return numbers


def score_file(
    predictions: Path,
    references: Path | None,
    connectivity: Path | None = None,
    *,
    tokenizer: Tokenizer = "r2r",
    group: Group = "path",
    corenlp: Path | None = None,
    java_metrics: bool = True,
) -> Scores:
    """Score each route's first prediction against all its references, the whole file at once.

    `references` is a routes file or one of UrbanWalk's, and may be None if the predictions carry their own. Indoors,
    turn accuracy needs `connectivity`. `group` matters only for REVERIE, which has an entry for each object on a path.
    `java_metrics=False` leaves out METEOR and SPICE.
    """
    for name, value, choices in (("tokenizer", tokenizer, Tokenizer), ("group", group, Group)):
        if value not in get_args(choices):
            raise InputError(f"{name} is {value!r}. Choose one of {', '.join(get_args(choices))}.")
    predicted = read_predictions(predictions)
    source = references or predictions
    cases = join(predicted, predictions, references) if references else carried(predicted, predictions)
    if connectivity:
        graphs = Graphs(connectivity)
        cases = [
            replace(case, positions=graphs.positions(case.route, source))
            if isinstance(case.route, RouteEntry)
            else case
            for case in cases
        ]
    notes = _notes(predicted, cases)
    cases = _tokenize(cases, tokenizer, source)
    score = partial(_score, tokenizer=tokenizer, corenlp=corenlp, java_metrics=java_metrics)
    if group == "entry" or not all(case.route and "objId" in case.route.source for case in cases):
        return score(cases).model_copy(update={"group": group, "notes": notes})
    by_entry = score(cases).model_copy(update={"group": "entry"})
    return score(merge_paths(cases)).model_copy(update={"notes": notes, "by_entry": by_entry})


def format_scores(scores: Scores) -> str:
    """A small table, then the reason for each gap in it."""
    columns = [scores, scores.by_entry] if scores.by_entry else [scores]
    rows = [("", *(f"by {column.group}" for column in columns))] if scores.by_entry else []
    for label, name in _ROWS.items():
        rows.append((label, *(_cell(column, name) for column in columns)))
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    reasons = dict.fromkeys(reason for column in columns for reason in column.unavailable.values())
    return "\n".join([*table, *reasons, *scores.notes])


_ROWS = {
    "Routes": "routes",
    "Tokenizer": "tokenizer",
    "SPICE": "spice",
    "BLEU-1": "bleu1",
    "BLEU-4": "bleu4",
    "CIDEr": "cider",
    "METEOR": "meteor",
    "ROUGE-L": "rouge_l",
    "Turn accuracy": "turn_accuracy",
    "Distinct texts": "distinct_texts",
    "Mean words": "mean_words",
}


def _cell(scores: Scores, name: str) -> str:
    value = getattr(scores, name)
    if value is None:
        return "unavailable"
    if name == "turn_accuracy":
        return f"{value:.3f} ({scores.turns_right} of {scores.turns_judged})"
    if name == "mean_words":
        return f"{value:.1f}"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _notes(predicted: list[Prediction], cases: list[Case]) -> list[str]:
    notes = []
    if several := sum(len(item.texts) > 1 for item in predicted):
        notes.append(f"Routes with several predictions: {several}. Only the first of each is scored.")
    if empty := sum(not case.text.strip() for case in cases):
        notes.append(f"Empty predictions: {empty}. They are scored as they are.")
    if all(collapse_whitespace(case.text) in case.references for case in cases):
        notes.append("Every prediction is one of its own references. Check that the file is a speaker's output.")
    if isinstance(cases[0].route, Sample):
        ours = statistics.fmean(bool(re.search(r"\d", case.text)) for case in cases)
        theirs = statistics.fmean(bool(re.search(r"\d", " ".join(case.references))) for case in cases)
        if abs(ours - theirs) > 0.5:
            notes.append(
                f"{ours:.0%} of the predictions have digits, and {theirs:.0%} of the references. Check that the "
                "training captions and the references write distances alike."
            )
    return notes


def _tokenize(cases: list[Case], tokenizer: Tokenizer, source: Path) -> list[Case]:
    raw = [text for case in cases for text in (case.text, *case.references)]
    try:
        tokenized = iter(
            ptb_tokenize(raw)
            if tokenizer == "ptb"
            else map(r2r_tokenize if tokenizer == "r2r" else collapse_whitespace, raw)
        )
    except Unavailable as error:
        raise InputError(f"{error} Or use --tokenizer r2r, which needs no Java.") from None
    result = []
    for case in cases:
        text, *references = islice(tokenized, 1 + len(case.references))
        if not references or not all(references):
            problem = "an instruction with no words" if references else "no instructions"
            raise InputError(
                f"{source}: id {case.id} has {problem} to score against. Give references with human instructions "
                "for every route."
            )
        result.append(replace(case, text=text, references=tuple(references)))
    return result


def _score(cases: list[Case], tokenizer: Tokenizer, corenlp: Path | None, java_metrics: bool) -> Scores:
    texts, references = [case.text for case in cases], [case.references for case in cases]
    unavailable: dict[str, str] = {}

    def attempt(name: str, metric: Callable[[Sequence[str], Sequence[Sequence[str]]], float]) -> float | None:
        try:
            if java_metrics:
                return metric(texts, references)
            unavailable[name] = "METEOR and SPICE were switched off. Score again with --java-metrics."
        except Unavailable as error:
            unavailable[name] = str(error)
        return None

    meteor = attempt("meteor", meteor_score)
    spice = attempt("spice", partial(spice_score, corenlp=corenlp))
    try:
        right, judged = _turns(cases)
    except Unavailable as error:
        right, judged, unavailable["turn_accuracy"] = 0, 0, str(error)
    overlap = tokenized_overlap_scores(texts, references)
    return Scores(
        routes=len(cases),
        bleu1=overlap["bleu1"],
        bleu4=overlap["bleu4"],
        cider=overlap["cider"],
        meteor=meteor,
        rouge_l=overlap["rouge_l"],
        spice=spice,
        turn_accuracy=right / judged if judged else None,
        turns_right=right,
        turns_judged=judged,
        distinct_texts=len(set(texts)),
        mean_words=statistics.fmean(len(text.split()) for text in texts),
        tokenizer=tokenizer,
        unavailable=unavailable,
    )


def _turns(cases: list[Case]) -> tuple[int, int]:
    walks: list[tuple[Sequence[Position], float, Position | None]] = []
    for case in cases:
        if case.route is None:
            raise Unavailable("Turn accuracy needs the routes' paths. Give --references and --connectivity.")
        if isinstance(case.route, Sample):
            walks.append(([(0, 0, 0)], 0, (*case.route.goal, 0)))
        elif case.positions is None:
            raise Unavailable("Turn accuracy needs positions. Give --connectivity, the folder of graphs.")
        else:
            walks.append((case.positions, case.route.heading, None))
    right, judged = turn_accuracy([case.text for case in cases], *zip(*walks, strict=True))
    if not judged:
        raise Unavailable(
            "No route with a clear turn has a text that names one side, so no turn is judged. Score more routes."
        )
    return right, judged
