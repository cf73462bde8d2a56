"""Keeping the buildings of held-out splits out of training."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from bevinstructor.errors import InputError

LISTED = 8
HOLDOUT = "_holdout"  # ends the name of a split of training buildings that were set aside


def is_held_out(name: str) -> bool:
    return "unseen" in name.lower() or "test" in re.findall("[a-z]+", name.lower())


def is_training(name: str) -> bool:
    return any(word in name.lower() for word in ("train", "aug", "prevalent"))


def is_validation(name: str) -> bool:
    """For scoring on, whether or not its buildings are held out."""
    words = re.findall("[a-z]+", name.lower())
    return is_held_out(name) or any(word.startswith(("val", "eval", "dev", "holdout")) for word in words)


def listing(names: Iterable[str]) -> str:
    """Names for a message: sorted, and cut short if they are many."""
    ordered = sorted(names)
    return ", ".join(ordered[:LISTED]) + (f" and {len(ordered) - LISTED} more" if len(ordered) > LISTED else "")


def refuse_leaks(scans: Mapping[str, Collection[str]], train_names: Iterable[str]) -> None:
    """`scans` gives the buildings of every split."""
    for name in train_names:
        if is_held_out(name):
            raise InputError(
                f"{name} is a held-out split by its name, so training on it would spoil scores on its buildings "
                f"({listing(scans[name])}). Train on another split, or rename its file."
            )
        for other, shared in _overlaps(scans[name], scans):
            raise InputError(
                f"The training split {name} shares buildings with the held-out split {other}: {shared}. "
                f"Remove their routes or boxes from {name}."
            )


def refuse_trained_in(origin: str, buildings: Collection[str], scans: Mapping[str, Collection[str]]) -> None:
    """Refuse the model from `origin`, which trained in `buildings`, if a held-out split in `scans` has one of them."""
    for name, shared in _overlaps(buildings, scans):
        raise InputError(
            f"{origin} trained in buildings of the held-out split {name}: {shared}. Use a model "
            "that did not, or rename the split's routes file if it is not meant to be unseen."
        )


def refuse_seen_holdout(name: str, scans: Collection[str], trained_in: Collection[str]) -> None:
    if name.endswith(HOLDOUT) and (shared := set(scans).intersection(trained_in)):
        raise InputError(
            f"splits.val is {name}, but splits.train or the model that the run starts from has its buildings: "
            f"{listing(shared)}. Hold them out of those too, or validate on val_seen."
        )


def _overlaps(buildings: Collection[str], scans: Mapping[str, Collection[str]]) -> Iterator[tuple[str, str]]:
    for name in filter(is_held_out, scans):
        if shared := set(buildings).intersection(scans[name]):
            yield name, listing(shared)
