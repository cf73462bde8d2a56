"""Scoring a file of predictions against its references."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from bevinstructor.data.graphs import Graphs
from bevinstructor.data.predictions import Prediction, read_predictions
from bevinstructor.data.routes import RouteEntry, read_routes
from bevinstructor.errors import InputError
from bevinstructor.evaluation.java import Unavailable
from bevinstructor.evaluation.meteor import meteor_score
from bevinstructor.evaluation.overlap import tokenized_overlap_scores
from bevinstructor.evaluation.ptb import ptb_tokenize
from bevinstructor.evaluation.spice import spice_score
from bevinstructor.evaluation.turns import turn_accuracy
from bevinstructor.evaluation.words import collapse_whitespace, r2r_tokenize
from bevinstructor.geometry import Position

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


@dataclass(frozen=True)
class _Case:
    """One text to score."""

    id: str
    text: str
    references: tuple[str, ...]
    route: RouteEntry | None
    positions: Sequence[Position] | None = None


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

    `references` is a routes file, and may be None if the predictions carry their own. Turn accuracy needs
    `connectivity`. `group` matters only for REVERIE, which has an entry for each object on a path.
    `java_metrics=False` leaves out METEOR and SPICE.
    """
    for name, value, choices in (("tokenizer", tokenizer, Tokenizer), ("group", group, Group)):
        if value not in get_args(choices):
            raise InputError(f"{name} is {value!r}. Choose one of {', '.join(get_args(choices))}.")
    predicted = read_predictions(predictions)
    source = references or predictions
    cases = _join(predicted, predictions, references) if references else _carried(predicted, predictions)
    if connectivity:
        graphs = Graphs(connectivity)
        cases = [
            replace(case, positions=graphs.positions(case.route, source)) if case.route else case for case in cases
        ]
    notes = _notes(predicted, cases)
    cases = _tokenize(cases, tokenizer, source)
    score = partial(_score, tokenizer=tokenizer, corenlp=corenlp, java_metrics=java_metrics)
    if group == "entry" or not all(case.route and "objId" in case.route.source for case in cases):
        return score(cases).model_copy(update={"group": group, "notes": notes})
    by_entry = score(cases).model_copy(update={"group": "entry"})
    return score(_merge_paths(cases)).model_copy(update={"notes": notes, "by_entry": by_entry})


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


def _carried(predicted: list[Prediction], file: Path) -> list[_Case]:
    for item in predicted:
        if not item.references:
            raise InputError(
                f"{file} carries no references for id {item.id}. Give --references, the routes file with the "
                "human instructions."
            )
    return [_Case(item.id, item.texts[0], item.references, item.route) for item in predicted]


def _join(predicted: list[Prediction], file: Path, references: Path) -> list[_Case]:
    """In the references' order, so that the order of the predictions cannot change a score."""
    routes = {route.id: route for route in read_routes(references)}
    by_id = {item.id: item for item in predicted}
    if extra := [name for name in by_id if name not in routes]:
        own = ", or leave out --references to use those in the file" if predicted[0].references else ""
        raise InputError(
            f"{file} has {_listed(extra)} that {references} lacks. Give the references of the same split{own}."
        )
    if missing := [name for name in routes if name not in by_id]:
        raise InputError(
            f"{file} lacks {_listed(missing)} of the {len(routes)} in {references}. Generate the whole split, "
            "or give a references file with only the routes to score."
        )
    for name, route in routes.items():
        own_route = by_id[name].route
        if own_route and _path_key(own_route) != _path_key(route):
            raise InputError(
                f"{file}: id {name} has another scan or path than in {references}. Give the routes file that the "
                "predictions were generated from."
            )
    return [_Case(name, by_id[name].texts[0], route.instructions, route) for name, route in routes.items()]


def _listed(ids: list[str]) -> str:
    return f"{len(ids)} id{'s' * (len(ids) > 1)} ({', '.join(ids[:3])}{', ...' * (len(ids) > 3)})"


def _path_key(route: RouteEntry) -> tuple[str, ...]:
    """REVERIE gives one path_id to several different paths, so the viewpoints identify a path."""
    return (route.scan, *route.path)


def _merge_paths(cases: list[_Case]) -> list[_Case]:
    """Each path's first entry, with the references of all its entries."""
    merged: dict[tuple[str, ...], _Case] = {}
    for case in cases:
        assert case.route
        key = _path_key(case.route)
        first = merged.get(key)
        merged[key] = replace(first, references=first.references + case.references) if first else case
    return list(merged.values())


def _notes(predicted: list[Prediction], cases: list[_Case]) -> list[str]:
    notes = []
    if several := sum(len(item.texts) > 1 for item in predicted):
        notes.append(f"Routes with several predictions: {several}. Only the first of each is scored.")
    if empty := sum(not case.text.strip() for case in cases):
        notes.append(f"Empty predictions: {empty}. They are scored as they are.")
    if all(collapse_whitespace(case.text) in case.references for case in cases):
        notes.append("Every prediction is one of its own references. Check that the file is a speaker's output.")
    return notes


def _tokenize(cases: list[_Case], tokenizer: Tokenizer, source: Path) -> list[_Case]:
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


def _score(cases: list[_Case], tokenizer: Tokenizer, corenlp: Path | None, java_metrics: bool) -> Scores:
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


def _turns(cases: list[_Case]) -> tuple[int, int]:
    paths, headings = [], []
    for case in cases:
        if case.route is None:
            raise Unavailable("Turn accuracy needs the routes' paths. Give --references and --connectivity.")
        if case.positions is None:
            raise Unavailable("Turn accuracy needs positions. Give --connectivity, the folder of graphs.")
        paths.append(case.positions)
        headings.append(case.route.heading)
    right, judged = turn_accuracy([case.text for case in cases], paths, headings)
    if not judged:
        raise Unavailable(
            "No route with a clear turn has a text that names one side, so no turn is judged. Score more routes."
        )
    return right, judged
