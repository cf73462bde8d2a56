"""BEV-Scene-Graph's pickles of the boxes around each viewpoint."""

import math
import reprlib
from pathlib import Path
from typing import Any

from bevinstructor.data.scene import CLASSES, Box, Scene
from bevinstructor.errors import InputError
from bevinstructor.prepare.pickles import read_pickle

FIX = "Correct or remove it."
MAX_VALUE = 1e4  # no building reaches this many metres


def read_boxes(path: Path) -> list[Scene]:
    if path.suffix.lower() == ".house":
        raise InputError(f"{path} is a .house file, not a pickle. Give it to --houses.")
    entries = read_pickle(path)
    if not isinstance(entries, list | tuple) or not entries:
        raise InputError(f"{path} holds no list of viewpoints. Give a pickle in BEV-Scene-Graph's layout.")
    scenes: list[Scene] = []
    numbers: dict[str, int] = {}
    room = path.stat().st_size  # a pickle can refer to one long list many times
    for number, entry in enumerate(entries, start=1):
        scene = _scene(entry, f"{path}, entry {number}")
        if numbers.setdefault(scene.key, number) != number:
            raise InputError(f"{path}: entries {numbers[scene.key]} and {number} are both {scene.key}. Remove one.")
        if (room := room - len(scene.boxes)) < 0:
            raise InputError(f"{path} repeats its lists into more boxes than it has bytes. Give each entry its own.")
        scenes.append(scene)
    return scenes


def _scene(entry: Any, where: str) -> Scene:
    match entry:
        case {"token": str(token), "gt_boxes": [*boxes], "labels": [*labels]}:
            scan, _, viewpoint = token.strip().rpartition("_")
        case _:
            raise InputError(
                f"{where} is {reprlib.repr(entry):.200}. Make it a dict with a token and the lists gt_boxes and labels."
            )
    if not (scan and viewpoint and token.strip().isprintable()):
        raise InputError(f"{where} has the token {token!r:.80}. Make it <scan>_<viewpoint>.")
    where = f"{where} ({token})"
    if len(boxes) != len(labels):
        raise InputError(f"{where} has {len(boxes)} gt_boxes but {len(labels)} labels. Give each box one label.")
    for label in labels:
        if label not in range(len(CLASSES)):
            raise InputError(f"{where} has the label {reprlib.repr(label)}, not one of 0 to {len(CLASSES) - 1}. {FIX}")
    return Scene(
        key=token.strip(),
        scan=scan,
        labels=tuple(map(int, labels)),
        boxes=tuple(_box(box, f"{where}, box {number}") for number, box in enumerate(boxes, start=1)),
    )


def _box(values: Any, where: str) -> Box:
    """The file's z is the bottom. A turned box becomes the axis-aligned one around it."""
    if not (
        isinstance(values, list | tuple)
        and len(values) == 7
        and all(isinstance(value, int | float) and abs(value) < MAX_VALUE for value in values)
    ):
        raise InputError(
            f"{where} is {_shown(values)}, but needs 7 finite numbers below {MAX_VALUE:g}: x, y, z and the three sizes "
            f"in metres, then the yaw. {FIX}"
        )
    x, y, bottom, length, width, height, yaw = values
    if min(length, width, height) < 0:
        raise InputError(f"{where} has a size of {min(length, width, height):g} m, but needs 0 or more. {FIX}")
    cos, sin = abs(math.cos(yaw)), abs(math.sin(yaw))
    return x, y, bottom + height / 2, length * cos + width * sin, length * sin + width * cos, height


def _shown(value: Any) -> str:
    short = reprlib.Repr()
    short.maxlevel, short.maxlist, short.maxtuple = 1, 10, 10
    return short.repr(value)
