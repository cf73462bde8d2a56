"""Which trainings a sweep tries, and with which decodings it scores each."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bevinstructor.config import Config, Range, SweepConfig
from bevinstructor.errors import InputError
from bevinstructor.recipes import override

Point = dict[str, str]  # settings, as they would be typed
Axes = Mapping[str, tuple[str, ...] | Range]

MOST_TRAININGS, MOST_DECODINGS = 2000, 200
DRAWS = 4  # values tried from a range of a decoding setting


def label(point: Point) -> str:
    return " ".join(f"{key}={value}" for key, value in point.items()) or "as configured"


def as_text(value: float, axis: Range) -> str:
    return str(round(value)) if axis.whole else repr(min(max(float(f"{value:.3g}"), axis.low), axis.high))


def _at(axis: Range, share: float) -> str:
    """The value so far along the range. Whole numbers at the ends get as wide a stretch as the others."""
    low, high = (axis.low - 0.499, axis.high + 0.499) if axis.whole else (axis.low, axis.high)
    return as_text(low * (high / low) ** share if axis.log else low + share * (high - low), axis)


def _listed(axis: tuple[str, ...] | Range) -> tuple[str, ...]:
    if isinstance(axis, Range):
        return tuple(dict.fromkeys(_at(axis, draw / (DRAWS - 1)) for draw in range(DRAWS)))
    return axis


def _grid(axes: Axes, most: int, what: str) -> list[Point]:
    values = [_listed(axis) for axis in axes.values()]
    if (size := math.prod(map(len, values))) > most:
        raise InputError(f"sweep.space makes {size} {what}, but the limit is {most}. List fewer values.")
    return [dict(zip(axes, chosen, strict=True)) for chosen in itertools.product(*values)]


def _draws(axes: Axes, seed: int) -> Iterator[Point]:
    rng = random.Random(seed)
    while True:
        yield {key: _at(x, rng.random()) if isinstance(x, Range) else rng.choice(x) for key, x in axes.items()}


def _default_axes(config: SweepConfig) -> Axes:
    """N_q and N_a as configured and at half that, unless a saved model fixes them; and the steps of refinement."""
    sizes = {"model.queries": config.model.queries, "model.adapter.layers": config.model.adapter.layers}
    axes = {key: tuple(map(str, sorted({max(1, size // 2), size}))) for key, size in sizes.items() if not config.init}
    return axes | ({"decode.refine": ("0", "1", "2")} if config.model.landmarks else {})


@dataclass(frozen=True)
class Space:
    config: SweepConfig
    axes: Axes  # those that change the training
    decodings: list[Point]

    @classmethod
    def of(cls, config: SweepConfig) -> Space:
        if config.sweep.trials > MOST_TRAININGS:
            raise InputError(f"sweep.trials is {config.sweep.trials}, but the limit is {MOST_TRAININGS}. Lower it.")
        every = config.sweep.space or _default_axes(config)
        decoding = {key: axis for key, axis in every.items() if key.startswith("decode.")}
        training = {key: axis for key, axis in every.items() if key not in decoding}
        return cls(config, training, _grid(decoding, MOST_DECODINGS, "decodings"))

    @property
    def adaptive(self) -> bool:
        return self.config.sweep.search == "optuna" and bool(self.axes)

    def points(self) -> list[Point]:
        """The trainings of a grid or a random search, each once."""
        search = self.config.sweep
        if search.search == "grid":
            return _grid(self.axes, MOST_TRAININGS, "trainings")
        drawn = itertools.islice(_draws(self.axes, search.seed), 50 * search.trials)
        return list({label(point): point for point in drawn}.values())[: search.trials]

    def corners(self) -> list[Point]:
        """Few trainings, which between them take every listed value and both ends of every range."""
        values = {key: (_at(x, 0), _at(x, 1)) if isinstance(x, Range) else x for key, x in self.axes.items()}
        most = max(map(len, values.values()), default=1)
        return [{key: some[min(index, len(some) - 1)] for key, some in values.items()} for index in range(most)]

    def settings(self, *points: Point) -> Config:
        changes = {key: value for point in points for key, value in point.items()}
        base = self.config.model_dump(mode="json", exclude={"sweep"})
        return override(Config, base, [f"{key}={value}" for key, value in changes.items()], label(changes))
