"""Training batches: which routes a worker takes, how they are augmented, and the texts made from them."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, cycle, islice
from typing import NamedTuple

from bevinstructor.config import Config, TextConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.observations import Observations
from bevinstructor.data.packing import Text
from bevinstructor.data.prompts import Prompter
from bevinstructor.data.route import Route
from bevinstructor.data.tensors import Tensors
from bevinstructor.errors import InputError
from bevinstructor.text import Lexicon, merge_landmarks, mirror_text


class Example(NamedTuple):
    """A route as one step shows it. The landmarks that each instruction is given are drawn from `seed`."""

    route: Route
    instructions: Sequence[str]
    mirrored: bool = False
    landmark_task: bool = True
    instruction_task: bool = True
    seed: str | None = None  # None gives the instructions no landmarks


@dataclass
class Batch(Tensors):
    observations: Observations
    text: Tensors
    counts: dict[str, int]  # what each loss is a sum over
    instructions: int
    names: list[str]

    @property
    def inputs(self) -> tuple[Observations, Tensors]:
        return self.observations, self.text

    @property
    def work(self) -> dict[str, int]:
        return {"instructions": self.instructions, "target_tokens": self.counts["text"]}

    @classmethod
    def of(cls, observations: Observations, text: Tensors, tokens: int, examples: Sequence[Example]) -> Batch:
        depth = observations.depth_UKN
        known = 0 if depth is None else int((depth > 0).sum((1, 2))[observations.panorama_S].sum())
        instructions = sum(len(example.instructions) for example in examples)
        names = [f"route {example.route.id} in {example.route.scan}" for example in examples]
        return cls(observations, text, {"text": tokens, "depth": known}, instructions, names)


def _share(step: Sequence[bytes], workers: int, rank: int) -> list[int]:
    """Which of a step's routes a worker takes. They are dealt to and fro by their words, so that none waits long."""
    by_words = sorted(range(len(step)), key=lambda place: -step[place].count(b" "))
    seats = cycle([*range(workers), *reversed(range(workers))])
    return sorted(place for place, seat in zip(by_words, seats, strict=False) if seat == rank)


def training_examples(data: Dataset, config: Config, rank: int, start: int) -> Iterator[list[list[Example]]]:
    """For each step from `start` on, this worker's examples in `config.accumulation` parts.

    A step's examples over all workers depend on the seed and the step alone, whatever the number of workers.
    """
    text = config.text
    stream = data.stream(config.splits.train, config.seed, start * config.batch, config.splits.weights)
    for step in count(start):
        tasks = [True, True]
        if text.tasks == "alternate" and config.model.landmarks:
            tasks[random.Random(f"{config.seed} {step}").randrange(2)] = False
        examples, raws = [], list(islice(stream, config.batch))
        for place in _share(raws, config.workers, rank):
            route, seed = Route.model_validate_json(raws[place]), f"{config.seed} {step} {place}"
            rng = random.Random(seed)
            mirrored = rng.random() < text.mirror
            drawn = rng.sample(route.instructions, len(route.instructions))[: text.per_route]
            drawn = [mirror_text(line) if mirrored else line for line in drawn]
            examples.append(Example(route, drawn, mirrored, tasks[0], tasks[1], f"{seed} landmarks"))
        yield [examples[part :: config.accumulation] for part in range(config.accumulation)]


def _given_landmarks(own: list[str], others: list[list[str]], text: TextConfig, rng: random.Random) -> list[str]:
    """Predicted landmarks suit the route but not always the text, as another writer's do."""
    draw = rng.random()
    if draw < text.no_landmarks:
        return []
    if draw >= text.no_landmarks + text.imperfect_landmarks:
        return own
    kept = [name for name in own if rng.random() < 0.6]
    if not others:
        return kept
    return rng.choice(others) if rng.random() < 0.7 else merge_landmarks(kept, rng.choice(others))


def check_length(tokens: int, text: TextConfig, route: str) -> None:
    if tokens > text.max_tokens and text.overlong == "error":
        raise InputError(
            f"An instruction of route {route} has {tokens} tokens, but text.max_tokens is {text.max_tokens}. "
            "Raise that, or allow cutting with text.overlong=cut."
        )


def target_tokens(line: str, route: Route, prompter: Prompter, text: TextConfig) -> tuple[int, ...]:
    """Nothing is cut unless that was allowed, even a text that the survey of a large split passed over."""
    tokens = prompter.answer(line)
    check_length(len(tokens), text, route.id)
    return tokens[: text.max_tokens]


def training_texts(
    examples: Sequence[Example], prompter: Prompter, lexicon: Lexicon | None, text: TextConfig
) -> list[Text]:
    """Both terms of Eq. 11, or the instruction alone when there is no lexicon."""
    texts = []
    for index, example in enumerate(examples):
        route, rng = example.route, random.Random(example.seed)
        lines = {*route.instructions, *example.instructions}
        landmarks = {line: lexicon.landmarks(line) if lexicon else [] for line in lines}
        named = [landmarks[line] for line in route.instructions]
        for line in example.instructions:
            own = landmarks[line]
            if lexicon and example.landmark_task:
                texts.append(prompter.landmark_task(index, route, own))
            if example.instruction_task:
                others = [names for names in named if names != own]
                given = _given_landmarks(own, others, text, rng) if example.seed else []
                target = target_tokens(line, route, prompter, text)
                texts.append(prompter.instruction_task(index, route, given)._replace(target=target))
    return texts
