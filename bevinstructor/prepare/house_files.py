"""Matterport's `.house` files: the objects of a building, and the region (a room) of each object and viewpoint."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bevinstructor.data.scene import Box
from bevinstructor.errors import InputError
from bevinstructor.prepare.boxes import MAX_VALUE

MPCAT40 = (3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14, 15, 18, 22, 28, 31, 37)  # the category of each of CLASSES
NONE = -1
# Where the H line counts each kind of line, from its first count. Segments come last, so any cut loses one.
COUNTS = {"P": (1, "panoramas"), "C": (6, "categories"), "O": (5, "objects"), "E": (4, "segments")}
COPY_AGAIN = "Copy the file again in full from Matterport's house_segmentations."

Rows = dict[str, list[tuple[int, list[str]]]]  # by tag: each line's number and fields


class HouseObject(NamedTuple):
    label: int
    region: int
    box: Box  # from the building's origin


@dataclass(frozen=True)
class House:
    regions: dict[str, int]  # by viewpoint
    objects: list[HouseObject]
    outside: int  # the number of objects of no class in CLASSES


def find_houses(paths: Sequence[Path]) -> dict[str, Path]:
    """Each building's file, which bears its name."""
    files: dict[str, Path] = {}
    for path in paths:
        # Unlike Path.rglob, this follows links to folders and passes over hidden files.
        inside = sorted(glob.glob("**/*.house", root_dir=path, recursive=True))  # noqa: PTH207
        if not (found := [path] if path.is_file() else [path / name for name in inside]):
            raise InputError(f"{path} is not a .house file, nor a folder with one. Unpack house_segmentations.zip.")
        for file in found:
            if (first := files.setdefault(file.stem, file)).resolve() != file.resolve():
                raise InputError(f"{first} and {file} are both the building {file.stem}. Leave one out.")
    return dict(sorted(files.items()))


def read_house(path: Path) -> House:
    rows = _read_rows(path)
    regions, labels, objects = {}, {NONE: NONE}, []
    for number, fields in rows["P"]:
        with _line(path, number, fields, "a viewpoint, its index and its region"):
            regions[fields[1]] = int(fields[3])
    for number, fields in rows["C"]:
        with _line(path, number, fields, "an index, a mapping index, a name and an mpcat40 index"):
            labels[int(fields[1])] = MPCAT40.index(kind) if (kind := int(fields[4])) in MPCAT40 else NONE
    for number, fields in rows["O"]:
        needed = "an index, a region, a listed category, a centre, two unit axes and three half-sizes of 0 or more"
        with _line(path, number, fields, needed):
            if (label := labels[int(fields[3])]) != NONE:
                objects.append(HouseObject(label, int(fields[2]), _enclosing_box(fields[4:16])))
    return House(regions, objects, len(rows["O"]) - len(objects))


def _enclosing_box(fields: list[str]) -> Box:
    """Any of an object's three axes may be the vertical one, so they are all treated alike."""
    centre, first, second, halves = values = np.array(fields, float).reshape(4, 3)
    if not (np.abs(values) < MAX_VALUE).all() or halves.min() < 0:
        raise ValueError
    axes = np.stack([first, second, np.cross(first, second)])
    if np.abs(np.linalg.norm(axes, axis=1) - 1).max() > 0.02:
        raise ValueError
    return tuple(np.concatenate([centre, 2 * halves @ np.abs(axes)]).tolist())


def _read_rows(path: Path) -> Rows:
    rows: Rows = defaultdict(list)
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = ((number, fields) for number, line in enumerate(file, start=1) if (fields := line.split()))
            if (start := next(lines, (0, []))[1]) != ["ASCII", "1.1"]:
                raise InputError(f"{path} starts with {' '.join(start)!r:.40}, not 'ASCII 1.1' in UTF-8. {COPY_AGAIN}")
            for number, fields in lines:
                is_portal = fields[0] == "P" and len(fields) > 1 and fields[1].isdecimal() and len(fields[1]) < 8
                if not is_portal:
                    rows[fields[0]].append((number, fields if fields[0] in ("H", "P", "C", "O") else []))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(rows["H"]) != 1:
        raise InputError(f"{path} has {len(rows['H'])} H lines, but needs one. {COPY_AGAIN}")
    [(number, header)] = rows["H"]
    for tag, (place, kind) in COUNTS.items():
        with _line(path, number, header, "a name, a label and ten counts"):
            if (count := int(header[3 + place])) != len(rows[tag]):
                raise InputError(f"{path} has {len(rows[tag])} {kind}, but its H line counts {count}. {COPY_AGAIN}")
    return rows


@contextmanager
def _line(path: Path, number: int, fields: list[str], needed: str) -> Iterator[None]:
    try:
        yield
    except ValueError, LookupError:
        raise InputError(
            f"{path}, line {number} is {' '.join(fields)!r:.200}, but needs {needed}. {COPY_AGAIN}"
        ) from None
