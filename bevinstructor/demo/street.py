"""A street as one forward camera sees it: an object to the left, one ahead and one to the right.

x is to the right, y ahead and z up, from the ground below the camera. R rays, B boxes, D width.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bevinstructor.demo.building import CAMERA_M, Floats
from bevinstructor.demo.objects import OBJECTS, STREET_OBJECTS
from bevinstructor.demo.render import NOISE, PATCH_CODES_SD, PATCHES_A_SIDE, ROOM_STRENGTH, VIEW_CODES_SD, first_hits
from bevinstructor.geometry import Rig

RIG = Rig(headings=(0.0,), elevations=(0.0,), hfov=math.pi / 2, vfov=2 * math.atan(9 / 16))
PICTURE = (90, 160)  # height, width
BEARINGS = {"left": -0.55, "ahead": 0.0, "right": 0.55}
JITTER_RAD = 0.06
WALKS_M = {"two": 2, "three": 3, "four": 4}
SHORT_M = 1.0  # from a goal on to its object's centre
NEAR_M = 2.5
HALF_STREET_M, HALF_PAVEMENT_M, HOUSES_M = 6.0, 3.5, 9.0

# Each kind's colour, then its boxes as (half the width, half the depth, bottom, top).
SHAPES = {
    "bench": ((150, 95, 45), [(0.55, 0.2, 0.35, 0.5), (0.55, 0.04, 0.5, 1.0), (0.4, 0.1, 0, 0.35)]),
    "bin": ((40, 70, 160), [(0.3, 0.3, 0, 1.0), (0.36, 0.36, 1.0, 1.1)]),
    "car": ((235, 235, 240), [(0.55, 0.6, 0, 0.8), (0.42, 0.35, 0.8, 1.3)]),
    "fence": ((120, 60, 150), [(0.6, 0.04, 0.25, 0.6), (0.6, 0.04, 0.8, 1.15), (0.08, 0.06, 0, 1.25)]),
    "hydrant": ((210, 35, 30), [(0.22, 0.22, 0, 0.95), (0.38, 0.1, 0.5, 0.75)]),
    "kiosk": ((235, 185, 30), [(0.42, 0.42, 0, 2.1), (0.55, 0.55, 2.1, 2.3)]),
    "pole": ((35, 35, 40), [(0.2, 0.2, 0, 3.6), (0.45, 0.2, 3.6, 3.8)]),
    "tree": ((45, 135, 55), [(0.22, 0.22, 0, 1.5), (0.55, 0.55, 1.5, 3.2)]),
}
BACKDROP = {"pavement": (175, 170, 160), "road": (85, 85, 90), "houses": (195, 150, 125), "sky": (150, 195, 240)}
_COLOURS_S3 = np.array([*(SHAPES[name][0] for name in STREET_OBJECTS), *BACKDROP.values()])
# The indoor world's codes serve again: objects' for objects, and walls' for the backdrop.
_CODE_S = np.array([*range(len(STREET_OBJECTS)), *range(len(OBJECTS), len(OBJECTS) + len(BACKDROP))])
_PIXEL_RAYS_R3 = RIG.rays(*PICTURE).reshape(-1, 3)
_PATCH_RAYS_R3 = RIG.rays(PATCHES_A_SIDE, PATCHES_A_SIDE).reshape(-1, 3)


class Thing(NamedTuple):
    name: str
    side: str  # in BEARINGS
    walk: str  # in WALKS_M
    bearing: float

    def point(self, beyond_m: float = 0.0) -> tuple[float, float]:
        """The goal in front of it, or a point further along that line."""
        metres = WALKS_M[self.walk] + beyond_m
        return metres * math.sin(self.bearing), metres * math.cos(self.bearing)


class Shot(NamedTuple):
    pixels: NDArray[np.uint8]  # [*PICTURE, 3]
    views: Floats  # [1, VIEW_WIDTH]
    patches: Floats  # [1, 196, PATCH_WIDTH]; the last channel is nearness


def make_street(rng: np.random.Generator) -> list[Thing]:
    """Kinds are dealt without regard to sides, so that only looking the goal's way tells which one to name."""
    names, walks = rng.choice(STREET_OBJECTS, len(BEARINGS), replace=False), rng.choice(list(WALKS_M), len(BEARINGS))
    return [
        Thing(str(name), side, str(walk), bearing + rng.uniform(-JITTER_RAD, JITTER_RAD))
        for name, walk, (side, bearing) in zip(names, walks, BEARINGS.items(), strict=True)
    ]


def caption(thing: Thing, rng: np.random.Generator) -> tuple[str, str]:
    """An instruction and a description."""
    verb, stop = rng.choice(["walk", "go"]), rng.choice(["Stop at", "Wait by"])
    start = f"{verb.capitalize()} straight" if thing.side == "ahead" else f"Turn {thing.side} and {verb}"
    return f"{start} {thing.walk} meters.", f"{stop} the {thing.name}."


def photograph(things: Sequence[Thing], rng: np.random.Generator) -> Shot:
    surface_R, depth_R = _cast(things, _PIXEL_RAYS_R3)
    haze_R1 = 1 - np.exp(-depth_R[:, None] / 60)
    pixels_R3 = _COLOURS_S3[surface_R] * (1 - haze_R1) + np.array(BACKDROP["sky"]) * haze_R1

    surface_R, depth_R = _cast(things, _PATCH_RAYS_R3)
    code_R, strength_R1 = _CODE_S[surface_R], np.where(surface_R < len(STREET_OBJECTS), 1.5, ROOM_STRENGTH)[:, None]
    views = (VIEW_CODES_SD[code_R] * strength_R1).mean(axis=0)
    patches = np.column_stack([PATCH_CODES_SD[code_R] * strength_R1, 4 * np.minimum(NEAR_M / depth_R, 1) - 2])
    return Shot(
        pixels=pixels_R3.reshape(*PICTURE, 3).astype(np.uint8),
        views=rng.normal(views, NOISE)[None],
        patches=rng.normal(patches, NOISE)[None],
    )


def _cast(things: Sequence[Thing], rays_R3: Floats) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """For each ray: the surface that it meets, and that point's depth."""
    boxes, kinds = [], []
    for thing in things:
        x, y = thing.point(SHORT_M)
        for wide, deep, bottom, top in SHAPES[thing.name][1]:
            boxes.append([(x - wide, y - deep, bottom), (x + wide, y + deep, top)])
            kinds.append(STREET_OBJECTS.index(thing.name))
    boxes.append([(-HALF_STREET_M, -1, 0), (HALF_STREET_M, 80, HOUSES_M)])
    box_R, depth_R = first_hits((np.array(boxes) - (0, 0, CAMERA_M)).astype(np.float32), rays_R3.T.astype(np.float32))

    across_R, z_R = np.abs(rays_R3[:, 0] * depth_R), rays_R3[:, 2] * depth_R + CAMERA_M
    regions = [(z_R < 0.01) & (across_R < HALF_PAVEMENT_M), z_R < 0.01, across_R > HALF_STREET_M - 0.01]
    backdrop_R = len(STREET_OBJECTS) + np.select(regions, range(len(regions)), default=len(regions))
    return np.where(box_R < len(kinds), np.take(kinds, box_R, mode="clip"), backdrop_R), depth_R
