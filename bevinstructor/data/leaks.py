"""Keeping the buildings of held-out splits out of training."""

import re
from collections.abc import Collection, Iterable, Mapping

from bevinstructor.errors import InputError


def is_held_out(name: str) -> bool:
    return "unseen" in name.lower() or "test" in re.findall("[a-z]+", name.lower())


def refuse_leaks(scans: Mapping[str, Collection[str]], train_names: Iterable[str]) -> None:
    """`scans` gives the buildings of every split."""
    for name in train_names:
        if is_held_out(name):
            raise InputError(
                f"{name} is a held-out split by its name, so training on it would spoil scores on its buildings "
                f"({', '.join(sorted(scans[name]))}). Train on another split, or rename its routes file."
            )
        for other in filter(is_held_out, scans):
            if shared := sorted(set(scans[name]) & set(scans[other])):
                raise InputError(
                    f"The training split {name} shares buildings with the held-out split {other}: {', '.join(shared)}. "
                    f"Remove their routes from {name}."
                )
