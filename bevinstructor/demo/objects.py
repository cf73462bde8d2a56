"""The demo world's kinds of object, and how often a speaker names the right ones."""

import re
from collections.abc import Sequence
from pathlib import Path

from bevinstructor.errors import InputError
from bevinstructor.files import read_json

# All of them stand tall, so that they reach the level views.
OBJECTS = (
    "cabinet", "clock", "fireplace", "fountain", "fridge", "ladder", "lamp", "mirror",
    "piano", "pillar", "plant", "shelf", "statue", "stove", "television", "wardrobe",
)  # fmt: skip
STREET_OBJECTS = ("bench", "bin", "car", "fence", "hydrant", "kiosk", "pole", "tree")


def named_objects(text: str, kinds: Sequence[str] = OBJECTS) -> set[str]:
    return set(re.findall(r"\w+", text.lower())).intersection(kinds)


def object_accuracy(predictions: Path, truth: Path, kinds: Sequence[str] = OBJECTS) -> tuple[int, int]:
    """(right, named) over each route's first instruction. An object counts once a text, however often it is said."""
    landmarks = read_json(truth)
    try:
        texts = [
            (str(route["id" if "goal" in route else "path_id"]), named_objects(route["instructions"][0], kinds))
            for route in read_json(predictions)
        ]
    except AttributeError, IndexError, KeyError, TypeError:
        raise InputError(
            f"{predictions} is not a list of routes, each with a path_id and an instruction. "
            "Pass a file that `bevinstructor generate` wrote."
        ) from None
    right = named = 0
    for path_id, objects in texts:
        if path_id not in landmarks:
            raise InputError(f"{predictions} has route {path_id}, which {truth} lacks. Pass files of the same world.")
        right += len(objects.intersection(landmarks[path_id]))
        named += len(objects)
    return right, named
