"""One place's pictures: decoded and scaled with Pillow alone, in any thread, and then turned into camera views."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from bevinstructor.errors import InputError
from bevinstructor.extract.pictures import Size, read_picture
from bevinstructor.extract.projections import Projection, render
from bevinstructor.files import sha256
from bevinstructor.geometry import VIEW_RIG, Rig

# Sources are filtered down to this many pixels for each one at a view's centre. More would alias, and fewer would
# blur the view's edges, where its pixels are closer together.
OVERSAMPLING = 1.25
# JPEG's own reduction averages blocks, which lets some moire through, so it stops this far above the size needed. A
# lone photograph goes without the margin, since its decoding serves one view and not 48.
JPEG_MARGIN = 1.5

Rows = list[NDArray[np.uint8]]  # for each rig, the tiles side by side, [H, W, 3]


@dataclass(frozen=True)
class Place:
    key: str
    paths: tuple[Path, ...]  # one for each tile, or one for them all
    projection: Projection | None  # None for a photograph that is its own view

    def stamp(self) -> str:
        """Changes when the pictures or their pose do."""
        try:
            return hashlib.sha256(repr([self.projection, *map(sha256, self.paths)]).encode()).hexdigest()[:16]
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Restore it, or remove it.") from None

    def _tile_size(self, rig: Rig, side: int) -> Size:
        if self.projection is None:
            return side, side
        per_radian = OVERSAMPLING * side / 2 / math.tan(min(rig.hfov, rig.vfov) / 2)
        width, height = self.projection.extent
        return math.ceil(width * per_radian), math.ceil(height * per_radian)

    def read(self, rigs: Sequence[Rig], side: int) -> Rows:
        sizes = [self._tile_size(rig, side) for rig in rigs]
        finest = self._tile_size(VIEW_RIG, side)  # whichever rigs are wanted, so that the views stay the same
        width, height = (round(size * JPEG_MARGIN) for size in finest) if self.projection else finest
        count = self.projection.tiles // len(self.paths) if self.projection else 1
        tiles = [tile for path in self.paths for tile in _cut(read_picture(path, (count * width, height)), count)]
        if self.projection:
            sizes = [min(size, tiles[0].size) for size in sizes]
        return [np.hstack([np.asarray(tile.resize(size)) for tile in tiles]) for size in sizes]

    def pixels(self, rows: Rows, rigs: Sequence[Rig], side: int, device: torch.device) -> Tensor:
        """The rigs' views in order, [K, 3, side, side], with values from 0 to 255."""
        rows_HW3 = [torch.from_numpy(row).to(device) for row in rows]
        if self.projection is None:
            return rows_HW3[0].permute(2, 0, 1)[None].contiguous().float()
        return torch.cat([render(row, self.projection, rig, side) for row, rig in zip(rows_HW3, rigs, strict=True)])


def _cut(strip: Image.Image, count: int) -> list[Image.Image]:
    width = strip.width / count
    return [strip.crop((index * width, 0, (index + 1) * width, strip.height)) for index in range(count)]
