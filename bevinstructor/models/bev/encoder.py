"""Patch maps to a world-aligned grid, by deformable attention (Eq. 4).

U panoramas, K cameras, N patches, F their width, G cells, M reference points a camera, H heads, P samples a head,
C a head's width, D the BEV's width, Z heights, R = G * Z reference points, S cameras that see one.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bevinstructor.config import BEVShape
from bevinstructor.data.features import Features
from bevinstructor.models.attention import Norm, Recomputable, embedding, feed_forward, look_up
from bevinstructor.models.bev.depth import DepthConsistency
from bevinstructor.models.bev.grid import Sightlines, cell_centres
from bevinstructor.models.bev.neck import Neck
from bevinstructor.models.perspective import clean_features


class DeformableBlock(nn.Module):
    def __init__(self, config: BEVShape, feature_width: int, side: int, first: bool = False) -> None:
        super().__init__()
        self.first = first  # it has one row of cells, which all panoramas share
        self.side, self.heads, self.points, self.keep_heights = side, config.heads, config.points, config.keep_heights
        self.norm = Norm(config.width)
        # For each height, head and sample: an offset in patches (right, down), and a weight's logit.
        self.plan = nn.Linear(config.width, config.heights * config.heads * config.points * 3)
        self.value = nn.Linear(feature_width, config.width, bias=False)
        self.out = nn.Linear(config.width * (config.heights if config.keep_heights else 1), config.width)
        self.feed_forward = feed_forward(config.width)
        # Each head starts by looking along a ray of its own, out from the reference point.
        turn_H1 = torch.arange(config.heads)[:, None] * math.tau / config.heads
        reach_P = torch.arange(config.points)
        start_HP3 = torch.stack([turn_H1.cos() * reach_P, turn_H1.sin() * reach_P, 0 * turn_H1 * reach_P], -1)
        nn.init.zeros_(self.plan.weight)
        self.plan.bias = nn.Parameter(start_HP3.flatten().repeat(config.heights))

    def sample(self, cells_UGD: Tensor, patches_UKNF: Tensor, sight: Sightlines, depth_UKM: Tensor | None) -> Tensor:
        plan = self.plan(cells_UGD).view(len(cells_UGD), -1, self.heads, self.points, 3).float()
        plan_UKHPM3 = plan.index_select(1, sight.point_KM.flatten()).unflatten(1, sight.point_KM.shape)
        plan_UKHPM3 = plan_UKHPM3.permute(0, 1, 3, 4, 2, 5)
        # Places are in fp32: bf16 would hold one only to within a twentieth of a patch.
        grid_UKHPM2 = sight.pixel_KM2[:, None, None] + plan_UKHPM3[..., :2] * (2 / self.side)
        mix = self._mix_shared if self.first else self._mix
        mixed_KMUD = mix(patches_UKNF, grid_UKHPM2, plan_UKHPM3[..., 2].softmax(3))
        if depth_UKM is not None:
            mixed_KMUD = mixed_KMUD * depth_UKM.permute(1, 2, 0)[..., None].to(mixed_KMUD.dtype)
        samples, shares = mixed_KMUD.flatten(0, 1), sight.share_RS.to(mixed_KMUD.dtype)
        seen_RSUD = look_up(samples, sight.slot_RS) * shares[..., None, None]
        points_GZUD = seen_RSUD.sum(1).unflatten(0, (cells_UGD.shape[1], -1))  # Eq. 4's sum over k
        if self.keep_heights:
            return points_GZUD.permute(2, 0, 1, 3).flatten(2)
        return points_GZUD.sum(1).transpose(0, 1).contiguous()  # and over n; strides would change how `out` rounds

    def _mix(self, patches_UKNF: Tensor, grid_UKHPM2: Tensor, weights_UKHPM: Tensor) -> Tensor:
        """Each head's weighted samples around each point that a camera sees, [K, M, U, D]."""
        maps = (self.value.weight @ patches_UKNF.mT).float()
        maps = maps.reshape(grid_UKHPM2.shape[:3].numel(), -1, self.side, self.side)
        samples = F.grid_sample(maps, grid_UKHPM2.flatten(0, 2), align_corners=False)
        mixed = (samples * weights_UKHPM.flatten(0, 2)[:, None]).sum(2).to(patches_UKNF.dtype)
        return mixed.view(*patches_UKNF.shape[:2], -1, mixed.shape[-1]).permute(1, 3, 0, 2).contiguous()

    def _mix_shared(self, patches_UKNF: Tensor, grid_1KHPM2: Tensor, weights_1KHPM: Tensor) -> Tensor:
        """The same, when all panoramas sample at the same places. Interpolation is then one matrix product."""
        place_KHMP2 = (grid_1KHPM2[0].transpose(2, 3) + 1) * (self.side / 2) - 0.5
        centres = torch.arange(self.side, device=place_KHMP2.device)
        columns, rows = (1 - (place_KHMP2[..., None] - centres).abs()).relu().unbind(-2)
        matrix_KHMN = ((rows * weights_1KHPM[0].mT[..., None]).mT @ columns).flatten(-2).to(patches_UKNF.dtype)
        values_KHNUC = self.value(patches_UKNF).unflatten(-1, (self.heads, -1)).permute(1, 3, 2, 0, 4)
        mixed_KHMUC = (matrix_KHMN @ values_KHNUC.flatten(3)).unflatten(3, (len(patches_UKNF), -1))
        return mixed_KHMUC.permute(0, 2, 3, 1, 4).flatten(3)

    def forward(self, cells: Tensor, patches: Tensor, sight: Sightlines, depth: Tensor | None) -> Tensor:
        cells = cells + self.out(self.sample(self.norm(cells), patches, sight, depth))
        return cells + self.feed_forward(cells)


class BEVEncoder(Recomputable):
    centres_G2: Tensor

    def __init__(self, config: BEVShape, patches: Features, feature_dropout: float = 0.0) -> None:
        super().__init__()
        self.feature_dropout = feature_dropout
        self.sight = Sightlines(config, patches.rig)
        centres = torch.tensor(cell_centres(config) / config.radius_m, dtype=torch.float32)
        self.register_buffer("centres_G2", centres, persistent=False)
        self.queries = embedding(len(centres), config.width, std=0.02)
        self.position = nn.Linear(2, config.width, bias=False)
        nn.init.normal_(self.position.weight, std=0.05)
        self.neck = Neck(patches, config.neck) if config.neck else None
        width = config.neck or patches.width
        self.depth = DepthConsistency(config, width, patches.side) if config.depth_consistency else None
        self.blocks = nn.ModuleList(DeformableBlock(config, width, patches.side, not n) for n in range(config.blocks))
        self.norm = Norm(config.width)

    def forward(self, patches_UKNF: Tensor, depth_UKN: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """B_t [U, G, D], and each panorama's depth loss if depth maps are given."""
        weights_UKM = loss_U = None
        patches_UKNF = clean_features(patches_UKNF, self.queries.dtype, self.feature_dropout * self.training)
        if self.neck is not None:
            patches_UKNF = self.neck(patches_UKNF)
        if self.depth is not None:
            logits = self.depth.logits(patches_UKNF)
            weights_UKM = self.depth.weights(logits, self.sight)  # Eq. 5
            loss_U = None if depth_UKN is None else self.depth.loss(logits, depth_UKN)
        cells_UGD = (self.queries + self.position(self.centres_G2.to(self.queries.dtype)))[None]
        for block in self.blocks:
            cells_UGD = self.run(block, cells_UGD, patches_UKNF, self.sight, weights_UKM)
        return self.norm(cells_UGD), loss_U
