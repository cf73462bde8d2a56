"""Refusing a sweep, before any training starts, if some of its trainings would be refused."""

import json
from itertools import chain, product

from bevinstructor.config import SweepConfig
from bevinstructor.data.leaks import is_held_out
from bevinstructor.errors import InputError
from bevinstructor.sweep.space import Space, label
from bevinstructor.training.plan import absolute
from bevinstructor.training.speaker_plan import SpeakerPlan, make_plan


def check_sweep(config: SweepConfig) -> tuple[Space, list[SpeakerPlan], dict[str, str]]:
    """Returns the space with absolute paths, plans that cover its values, and what a resumed sweep must match."""
    if is_held_out(config.splits.val):
        raise InputError(
            f"splits.val is {config.splits.val}, and choosing settings on it would spoil its scores. Use val_seen, or "
            "training buildings that `prepare --hold-out` has set aside."
        )
    space = Space.of(absolute(config))
    for point, decoding in chain(
        product(space.corners(), space.decodings), product(space.points(), space.decodings[-1:])
    ):
        space.settings(point, decoding)
    plans = []
    for point in space.corners():
        try:
            plans.append(make_plan(space.settings(point)))
        except InputError as error:
            raise InputError(f"{label(point)}: {error}" if point else str(error)) from None
    identity = {key: value for plan in plans for key, value in plan.identity.items()}
    swept = sorted(config.sweep.space)
    return space, plans, identity | {"swept": json.dumps(swept)}
