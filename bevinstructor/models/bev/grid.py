"""The BEV grid, and which cameras see its reference points. The rig is fixed, so this is worked out once.

G cells, Z heights, K cameras, M the most reference points that one camera sees.
"""

import numpy as np
import torch
from torch import Tensor, nn

from bevinstructor.config import BEVConfig
from bevinstructor.geometry import Rig

NEAREST_M = 0.05


def cell_centres(config: BEVConfig) -> np.ndarray:
    """World (x, y) about the agent, [G, 2]. Cell `row * cells + column` has its row along y and its column along x."""
    line = ((np.arange(config.cells) + 0.5) / config.cells * 2 - 1) * config.radius_m
    return np.stack(np.meshgrid(line, line), -1).reshape(-1, 2) + config.centre_m


class Sightlines(nn.Module):
    point_KM: Tensor  # into G * Z
    pixel_KM2: Tensor  # grid_sample's coordinates
    depth_KM: Tensor  # metres along the optical axis
    gather_GM: Tensor  # [G, K * M]: sums a cell's samples, each over the number of cameras that see its point

    def __init__(self, config: BEVConfig, rig: Rig) -> None:
        super().__init__()
        centres, (low, high) = cell_centres(config), config.height_range_m
        heights = low + (np.arange(config.heights) + 0.5) / config.heights * (high - low)
        points = np.column_stack([centres.repeat(len(heights), 0), np.tile(heights, len(centres))])
        pixel, depth = rig.project(points)
        visible = (depth > NEAREST_M) & (np.abs(pixel) < 1 - 1e-6).all(-1)
        point = np.argsort(~visible, axis=1, kind="stable")[:, : max(1, visible.sum(1).max())]
        camera = np.arange(len(rig))[:, None]
        real = visible[camera, point]
        gather = np.zeros((len(centres), point.size))
        gather[point.ravel() // len(heights), np.arange(point.size)] = (real / visible.sum(0).clip(1)[point]).ravel()
        self.register_buffer("point_KM", torch.tensor(point), persistent=False)
        tables = {"pixel_KM2": pixel[camera, point] * real[..., None], "depth_KM": depth[camera, point]}
        for name, table in {**tables, "gather_GM": gather}.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32), persistent=False)
