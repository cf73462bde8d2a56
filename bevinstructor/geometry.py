"""Angles, moves and camera rigs, in metres and radians.

z is up. Heading 0 is +y and grows clockwise seen from above, so a left turn is negative.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Position = tuple[float, float, float]

# A move with less horizontal travel than this has no meaningful bearing, so the agent keeps its heading.
VERTICAL_MOVE_M = 0.1


def wrap[Angles: (float, NDArray[np.float64])](angle: Angles) -> Angles:
    """The same direction, in [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


class Move(NamedTuple):
    bearing: float
    pitch: float
    length_m: float
    rise_m: float


def move(start: Position, end: Position, heading: float | None) -> Move:
    """With no `heading` to keep, even a vertical move has a bearing of its own, as in the simulator."""
    dx, dy, dz = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    flat = math.hypot(dx, dy)
    bearing = math.atan2(dx, dy) if heading is None or flat >= VERTICAL_MOVE_M else heading
    return Move(bearing, math.atan2(dz, flat), math.hypot(flat, dz), dz)


def arrival_headings(positions: Sequence[Position], start_heading: float) -> list[float]:
    """The heading on arrival at each position."""
    headings = [start_heading]
    for index in range(1, len(positions)):
        headings.append(move(positions[index - 1], positions[index], headings[-1]).bearing)
    return headings


class Rig(BaseModel):
    """Pinhole cameras that share a centre. Headings are in the world's frame."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    headings: tuple[float, ...]
    elevations: tuple[float, ...]
    hfov: float
    vfov: float

    def __len__(self) -> int:
        return len(self.headings)

    def nearest_view(self, bearing: float, pitch: float) -> int:
        return int(self.nearest_views(np.array([bearing]), np.array([pitch]))[0])

    def nearest_views(self, bearing_N: NDArray[np.float64], pitch_N: NDArray[np.float64]) -> NDArray[np.int64]:
        across_NK = wrap(np.array(self.headings) - bearing_N[:, None])
        return (across_NK**2 + (np.array(self.elevations) - pitch_N[:, None]) ** 2).argmin(axis=1)

    def rays(self, height: int, width: int) -> NDArray[np.float64]:
        """Rays through each camera's pixel centres in world axes, [K, height, width, 3], each with a depth of 1."""
        rows, columns = ((np.arange(size) + 0.5) / size * 2 - 1 for size in (height, width))
        down, right = np.meshgrid(rows * math.tan(self.vfov / 2), columns * math.tan(self.hfov / 2), indexing="ij")
        h, e = np.array(self.headings)[:, None, None], np.array(self.elevations)[:, None, None]
        ahead, up = np.cos(e) + down * np.sin(e), np.sin(e) - down * np.cos(e)
        return np.stack([ahead * np.sin(h) + right * np.cos(h), ahead * np.cos(h) - right * np.sin(h), up], -1)

    def project(self, points_N3: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Where each of K cameras sees points given in world axes about the rig's centre.

        Returns (right, down) image coordinates [K, N, 2], within [-1, 1] inside the picture, and the depth along
        the optical axis [K, N], which is negative behind the camera.
        """
        h, e = np.array(self.headings), np.array(self.elevations)
        forward = np.stack([np.sin(h) * np.cos(e), np.cos(h) * np.cos(e), np.sin(e)], axis=1)
        right = np.stack([np.cos(h), -np.sin(h), np.zeros_like(h)], axis=1)
        down = np.cross(forward, right)
        depth_KN = forward @ points_N3.T
        across = np.stack([right @ points_N3.T / math.tan(self.hfov / 2), down @ points_N3.T / math.tan(self.vfov / 2)])
        return np.moveaxis(across / np.maximum(np.abs(depth_KN), 1e-9), 0, -1), depth_KN


# Matterport's 36 views of 640x480 pixels: twelve headings, looking down, level and up.
VIEW_RIG = Rig(
    headings=tuple(view % 12 * math.pi / 6 for view in range(36)),
    elevations=tuple((view // 12 - 1) * math.pi / 6 for view in range(36)),
    hfov=2 * math.atan(math.tan(math.pi / 6) * 4 / 3),
    vfov=math.pi / 3,
)
# BEVBert's twelve level, square views.
PATCH_RIG = Rig(headings=VIEW_RIG.headings[:12], elevations=(0.0,) * 12, hfov=math.pi / 2, vfov=math.pi / 2)
