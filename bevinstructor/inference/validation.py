"""The routes and the scores by which checkpoints and a sweep's settings are chosen."""

import random
from collections.abc import Sequence

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.route import Route
from bevinstructor.evaluation.overlap import overlap_scores
from bevinstructor.evaluation.turns import turn_accuracy


def sample_routes(data: Dataset, split: str, most: int) -> list[Route]:
    """The same ones whatever the run's seed."""
    routes = list(data.routes(split))
    random.Random(0).shuffle(routes)
    return routes[:most]


def text_scores(routes: Sequence[Route], texts: list[str]) -> dict[str, float]:
    scores = overlap_scores(texts, [route.instructions for route in routes])
    paths = [[step.position for step in route.steps] for route in routes]
    right, judged = turn_accuracy(
        texts, paths, [route.steps[0].heading for route in routes], [route.goal for route in routes]
    )
    return scores | {"turns_judged": judged, **({"turn_accuracy": right / judged} if judged else {})}
