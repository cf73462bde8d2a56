"""The routes and the scores by which checkpoints and a sweep's settings are chosen."""

import random
from collections.abc import Sequence

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.route import Route
from bevinstructor.evaluation.directions import Course, course_of, direction_tallies
from bevinstructor.evaluation.overlap import overlap_scores


def sample_routes(data: Dataset, split: str, most: int) -> list[Route]:
    """The same ones whatever the run's seed."""
    routes = list(data.routes(split))
    random.Random(0).shuffle(routes)
    return routes[:most]


def text_scores(routes: Sequence[Route], texts: list[str]) -> dict[str, float]:
    scores = overlap_scores(texts, [route.instructions for route in routes])
    right, judged = direction_tallies(texts, list(map(route_course, routes)))["turn_accuracy"].totals().tolist()
    return scores | {"turns_judged": int(judged), **({"turn_accuracy": right / judged} if judged else {})}


def route_course(route: Route) -> Course:
    return course_of([step.position for step in route.steps], route.steps[0].heading, route.goal)
