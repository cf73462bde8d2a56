"""Where a direction lies in each kind of source, and the pictures that a rig's cameras would take of it.

A source is a row of equal tiles. A place in a tile is (right, down), each within [-1, 1].
K cameras, S pixels along their side, H and W pixels of the row of tiles.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from bevinstructor.extract.pictures import GREY
from bevinstructor.geometry import Rig

Located = tuple[Tensor, Tensor, Tensor]  # tile, right, down


@dataclass(frozen=True)
class Skybox:
    """Matterport's six faces, which look along the camera's -y, -z, -x, +z, +x and +y."""

    rotation: tuple[float, ...]  # row-major, from the camera's axes to the world's
    tiles = 6
    extent = (2.0, 2.0)  # a tile's width and height, in units of a radian at its centre

    def locate(self, rays_3R: Tensor) -> Located:
        x, y, z = rays_3R.new_tensor(self.rotation).view(3, 3).T @ rays_3R
        depth = x.abs().maximum(y.abs()).maximum(z.abs())
        x, y, z = x / depth, y / depth, z / depth
        on_y = y.abs().floor()  # 1 or 0, since multiplying is quicker than `where`
        on_x = x.abs().floor() * (1 - on_y)
        on_z = 1 - on_x - on_y
        face = on_y * (2.5 + 2.5 * y) + on_z * (2 + z) + on_x * (3 + x)
        return face, x * (z * (on_z - on_x) - on_y), y.lerp(y * z, on_y)


@dataclass(frozen=True)
class Equirectangular:
    heading: float  # of the centre
    tiles = 1
    extent = (math.tau, math.pi)

    def locate(self, rays_3R: Tensor) -> Located:
        x, y, z = rays_3R
        right = ((x.atan2(y) - self.heading) / math.pi + 1) % 2 - 1
        return torch.zeros_like(x), right, z.atan2(x.hypot(y)) / (-math.pi / 2)


@dataclass(frozen=True)
class Photographs:
    """Level pictures from one spot. A direction is read from the one whose heading is nearest."""

    rig: Rig

    @property
    def tiles(self) -> int:
        return len(self.rig)

    @property
    def extent(self) -> tuple[float, float]:
        return 2 * math.tan(self.rig.hfov / 2), 2 * math.tan(self.rig.vfov / 2)

    def locate(self, rays_3R: Tensor) -> Located:
        x, y, z = rays_3R
        headings = rays_3R.new_tensor(self.rig.headings)
        depth, tile = (x[:, None] * headings.sin() + y[:, None] * headings.cos()).max(dim=1)
        half_width, half_height = (depth.clamp(min=1e-9) * size / 2 for size in self.extent)
        return tile, (x * headings.cos()[tile] - y * headings.sin()[tile]) / half_width, -z / half_height


Projection = Skybox | Equirectangular | Photographs


@lru_cache(maxsize=2)
def _rays(rig: Rig, side: int, device: torch.device) -> Tensor:
    return torch.from_numpy(rig.rays(side, side)).to(device, torch.float32).view(-1, 3).T.contiguous()


@lru_cache(maxsize=2)
def _grid(projection: Projection, rig: Rig, side: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where `grid_sample` finds each pixel in a row that has a column added at each end, and whether it is missing."""
    tile_width = width / projection.tiles
    # A panorama's ends meet. Other tiles are clamped, so that none bleeds into the next.
    edge = 1 if isinstance(projection, Equirectangular) else 1 - 1 / tile_width
    grids, missing = [], []
    for rays_3R in _rays(rig, side, device).chunk(len(rig) if device.type == "cpu" else 1, dim=1):  # fits the cache
        tile, right, down = projection.locate(rays_3R)
        across = (right.clamp(-edge, edge) + 2 * tile + (1 - projection.tiles)) * (tile_width / (width + 2))
        grids.append(torch.stack([across, down], dim=1))
        missing.append(right.abs().maximum(down.abs()) > 1.0001)
    return torch.cat(grids).view(-1, side, side, 2), torch.cat(missing).view(-1, 1, side, side)


def render(row_HW3: Tensor, projection: Projection, rig: Rig, side: int) -> Tensor:
    """Each camera's whole field of view on a square, [K, 3, S, S], with values from 0 to 255."""
    grid_KSS2, missing_K1SS = _grid(projection, rig, side, row_HW3.shape[1], row_HW3.device)
    row_3HW = torch.cat([row_HW3[:, -1:], row_HW3, row_HW3[:, :1]], dim=1).float().permute(2, 0, 1)
    pixels_K3SS = F.grid_sample(
        row_3HW.expand(len(rig), -1, -1, -1), grid_KSS2, padding_mode="border", align_corners=False
    )
    return pixels_K3SS.masked_fill_(missing_K1SS, GREY) if isinstance(projection, Photographs) else pixels_K3SS
