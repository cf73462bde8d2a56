"""Depth consistency (Eq. 5).

U panoramas, K cameras, N patches, F their width, M reference points a camera, E depth bins.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bevinstructor.config import BEVShape
from bevinstructor.models.bev.grid import Sightlines


class DepthConsistency(nn.Module):
    def __init__(self, config: BEVShape, feature_width: int, side: int) -> None:
        super().__init__()
        self.side, self.bins = side, config.depth_bins
        farthest_corner_m = math.hypot(*(config.radius_m + abs(shift) for shift in config.centre_m))
        self.bin_m = farthest_corner_m / config.depth_bins
        self.narrow = nn.Linear(feature_width, config.depth_width)
        self.conv = nn.Conv2d(config.depth_width, config.depth_bins, 3, padding=1)

    def soft_bins(self, depth_m: Tensor) -> Tensor:
        """The paper's parameter-free D: a depth as a distribution over the bins, one bin wide."""
        place = (depth_m.float() / self.bin_m - 0.5).clamp(0, self.bins - 1)
        return (-0.5 * (torch.arange(self.bins, device=place.device) - place[..., None]) ** 2).softmax(-1)

    def logits(self, patches_UKNF: Tensor) -> Tensor:
        """[U * K, E, side, side]."""
        hidden = self.narrow(patches_UKNF).relu().flatten(0, 1).unflatten(1, (self.side, self.side))
        return self.conv(hidden.permute(0, 3, 1, 2)).float()

    def weights(self, logits: Tensor, sight: Sightlines) -> Tensor:
        """w, [U, K, M]."""
        cameras = len(sight.pixel_KM2)
        grid = sight.pixel_KM2.repeat(len(logits) // cameras, 1, 1)[:, :, None]
        at_points = F.grid_sample(logits, grid, padding_mode="border", align_corners=False)
        predicted_UKEM = at_points.squeeze(-1).unflatten(0, (-1, cameras)).softmax(2)
        own_KEM = F.normalize(self.soft_bins(sight.depth_KM), dim=-1).mT
        return (predicted_UKEM * own_KEM).sum(2) * predicted_UKEM.square().sum(2).rsqrt()

    def loss(self, logits: Tensor, depth_UKN: Tensor) -> Tensor:
        """Each panorama's cross-entropy, summed over the patches whose depth is known."""
        known = depth_UKN.flatten() > 0  # a mask, since counting them would wait for a GPU
        bins = self.soft_bins(depth_UKN.flatten().where(known, 0))
        losses = F.cross_entropy(logits.permute(0, 2, 3, 1).flatten(0, 2), bins, reduction="none")
        return (losses * known).view(len(depth_UKN), -1).sum(1)
