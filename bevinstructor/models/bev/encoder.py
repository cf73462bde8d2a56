"""Patch maps to a world-aligned grid, by deformable attention (Eq. 4).

U panoramas, K cameras, N patches, F their width, G cells, M reference points a camera, H heads, P samples a head,
C a head's width, D the BEV's width.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bevinstructor.config import BEVConfig
from bevinstructor.data.features import Features
from bevinstructor.models.attention import Norm, Recomputable, embedding, feed_forward
from bevinstructor.models.bev.depth import DepthConsistency
from bevinstructor.models.bev.grid import Sightlines, cell_centres


class DeformableBlock(nn.Module):
    def __init__(self, config: BEVConfig, patches: Features) -> None:
        super().__init__()
        self.side, self.heads, self.points = patches.side, config.heads, config.points
        self.norm = Norm(config.width)
        # For each height, head and sample: an offset in patches (right, down), and a weight's logit.
        self.plan = nn.Linear(config.width, config.heights * config.heads * config.points * 3)
        self.value = nn.Linear(patches.width, config.width, bias=False)
        self.out = nn.Linear(config.width, config.width)
        self.feed_forward = feed_forward(config.width)
        # Each head starts by looking along a ray of its own, out from the reference point.
        turn_H1 = torch.arange(config.heads)[:, None] * math.tau / config.heads
        reach_P = torch.arange(config.points)
        start_HP3 = torch.stack([turn_H1.cos() * reach_P, turn_H1.sin() * reach_P, 0 * turn_H1 * reach_P], -1)
        nn.init.zeros_(self.plan.weight)
        self.plan.bias = nn.Parameter(start_HP3.flatten().repeat(config.heights))

    def sample(self, cells_UGD: Tensor, patches_UKNF: Tensor, sight: Sightlines, depth_UKM: Tensor | None) -> Tensor:
        panoramas, cameras = patches_UKNF.shape[:2]
        plan = self.plan(cells_UGD).view(panoramas, -1, self.heads, self.points, 3).float()
        plan_UKHPM3 = plan[:, sight.point_KM].permute(0, 1, 3, 4, 2, 5)
        grid = sight.pixel_KM2[:, None, None] + plan_UKHPM3[..., :2] * (2 / self.side)
        weights_UKHPM = plan_UKHPM3[..., 2].softmax(3)
        if depth_UKM is not None:
            weights_UKHPM = weights_UKHPM * depth_UKM[:, :, None, None]
        # Sampling is in fp32: bf16 would place a sample only to within a twentieth of a patch.
        maps = (self.value.weight @ patches_UKNF.mT).float()
        maps = maps.reshape(panoramas * cameras * self.heads, -1, self.side, self.side)
        samples = F.grid_sample(maps, grid.flatten(0, 2), align_corners=False)
        mixed = (samples * weights_UKHPM.flatten(0, 2)[:, None]).sum(2).to(cells_UGD.dtype)
        mixed_UMD = mixed.view(panoramas, cameras, cells_UGD.shape[-1], -1).mT.flatten(1, 2)
        return sight.gather_GM.to(mixed.dtype) @ mixed_UMD  # Eq. 4's sums over k and n

    def forward(self, cells: Tensor, patches: Tensor, sight: Sightlines, depth: Tensor | None) -> Tensor:
        cells = cells + self.out(self.sample(self.norm(cells), patches, sight, depth))
        return cells + self.feed_forward(cells)


class BEVEncoder(Recomputable):
    centres_G2: Tensor

    def __init__(self, config: BEVConfig, patches: Features) -> None:
        super().__init__()
        self.sight = Sightlines(config, patches.rig)
        centres = torch.tensor(cell_centres(config) / config.radius_m, dtype=torch.float32)
        self.register_buffer("centres_G2", centres, persistent=False)
        self.queries = embedding(len(centres), config.width, std=0.02)
        self.position = nn.Linear(2, config.width, bias=False)
        nn.init.normal_(self.position.weight, std=0.05)
        self.depth = DepthConsistency(config, patches.width, patches.side) if config.depth_consistency else None
        self.blocks = nn.ModuleList(DeformableBlock(config, patches) for _ in range(config.blocks))
        self.norm = Norm(config.width)

    def forward(self, patches_UKNF: Tensor, depth_UKN: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """B_t [U, G, D], and each panorama's depth loss if depth maps are given."""
        weights_UKM = loss_U = None
        if self.depth is not None:
            logits = self.depth.logits(patches_UKNF)
            weights_UKM = self.depth.weights(logits, self.sight)  # Eq. 5
            loss_U = None if depth_UKN is None else self.depth.loss(logits, depth_UKN)
        queries_GD = self.queries + self.position(self.centres_G2.to(self.queries.dtype))
        cells_UGD = queries_GD.expand(len(patches_UKNF), -1, -1)
        for block in self.blocks:
            cells_UGD = self.run(block, cells_UGD, patches_UKNF, self.sight, weights_UKM)
        return self.norm(cells_UGD), loss_U
