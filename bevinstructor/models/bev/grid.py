"""The BEV grid, and which cameras see its reference points. The rig is fixed, so this is worked out once.

G cells, Z heights, R = G * Z reference points, K cameras, M the most points that one camera sees, S the most cameras
that see one point.
"""

import numpy as np
import torch
from torch import Tensor, nn

from bevinstructor.config import BEVShape
from bevinstructor.errors import InputError
from bevinstructor.geometry import Rig

NEAREST_M = 0.05


def cell_centres(config: BEVShape) -> np.ndarray:
    """World (x, y) about the agent, [G, 2]. Cell `row * cells + column` has its row along y and its column along x."""
    line = ((np.arange(config.cells) + 0.5) / config.cells * 2 - 1) * config.radius_m
    return np.stack(np.meshgrid(line, line), -1).reshape(-1, 2) + config.centre_m


class Sightlines(nn.Module):
    point_KM: Tensor  # into R
    pixel_KM2: Tensor  # grid_sample's coordinates
    depth_KM: Tensor  # metres along the optical axis
    slot_RS: Tensor  # into K * M: a point's samples
    share_RS: Tensor  # of each in the point's mean; 0 where it is only padding

    def __init__(self, config: BEVShape, rig: Rig, skip_unseen: bool = True) -> None:
        """Without `skip_unseen` every camera samples every point, to the same result."""
        super().__init__()
        centres, (low, high) = cell_centres(config), config.height_range_m
        heights = low + (np.arange(config.heights) + 0.5) / config.heights * (high - low)
        points = np.column_stack([centres.repeat(len(heights), 0), np.tile(heights, len(centres))])
        pixel, depth = rig.project(points)
        visible = (depth > NEAREST_M) & (np.abs(pixel) < 1 - 1e-6).all(-1)
        if not visible.any():
            raise InputError(
                f"No camera sees the BEV at model.bev.centre_m={config.centre_m} and height_range_m="
                f"{config.height_range_m}. Move it into view: heading 0 is +y, and heights are from the camera."
            )
        point = _true_first(visible, skip_unseen)
        camera = _true_first(visible.T, skip_unseen)
        slot = np.zeros(visible.shape, np.int64)
        np.put_along_axis(slot, point, np.arange(point.size).reshape(point.shape), 1)
        tables = {
            "point_KM": point,
            "pixel_KM2": np.take_along_axis(pixel * visible[..., None], point[..., None], 1).astype(np.float32),
            "depth_KM": np.take_along_axis(depth, point, 1).astype(np.float32),
            "slot_RS": np.take_along_axis(slot.T, camera, 1),
            "share_RS": np.take_along_axis((visible / visible.sum(0).clip(1)).T, camera, 1).astype(np.float32),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table), persistent=False)


def _true_first(flags: np.ndarray, trim: bool) -> np.ndarray:
    """Each row's column numbers, the true ones first. `trim` keeps only as many as the fullest row needs."""
    return np.argsort(~flags, axis=1, kind="stable")[:, : max(1, flags.sum(1).max()) if trim else None]
