"""Perspective-BEV fusion (Eq. 6), and the alternatives of the paper's Table 6.

S steps, G cells, V views, D the model's width.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bevinstructor.config import ModelConfig
from bevinstructor.geometry import Rig
from bevinstructor.models.attention import Transformer
from bevinstructor.models.bev.grid import cell_centres


def agent_frame(centres_G2: Tensor, heading_S: Tensor, side_S: Tensor) -> Tensor:
    """World-aligned cells as (right, forward) of the agent, [S, G, 2]. A mirror negates right."""
    x, y = centres_G2.T
    sin, cos = heading_S.sin()[:, None], heading_S.cos()[:, None]
    return torch.stack([(x * cos - y * sin) * side_S[:, None], x * sin + y * cos], -1)


class CellEmbedding(nn.Module):
    """Brings a panorama's BEV to the model's width, and tells each cell where it lies from the agent."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.content = nn.Linear(config.bev.width, config.width)
        self.position = nn.Linear(5, config.width, bias=False)

    def forward(self, bev_UGD: Tensor, panorama_S: Tensor, places_SG2: Tensor) -> Tensor:
        code = torch.cat([places_SG2, F.normalize(places_SG2, dim=-1), places_SG2.norm(dim=-1, keepdim=True)], -1)
        return self.content(bev_UGD).index_select(0, panorama_S) + self.position(code.to(bev_UGD.dtype))


class Fusion(nn.Module):
    facing_G: Tensor  # the level view that looks at each cell

    def __init__(self, config: ModelConfig, rig: Rig) -> None:
        super().__init__()
        self.kind, self.keep_views = config.fusion, config.queries_see_views
        if self.kind == "transformer":
            self.transformer = Transformer(config.width, config.heads, config.fusion_blocks, reads_memory=True)
        facing = [rig.nearest_view(math.atan2(x, y), 0.0) for x, y in cell_centres(config.bev)]
        self.register_buffer("facing_G", torch.tensor(facing), persistent=False)

    def forward(self, cells_SGD: Tensor, views_SVD: Tensor, action_S1D: Tensor) -> Tensor:
        if self.kind == "add":
            return cells_SGD + views_SVD[:, self.facing_G] + action_S1D
        perspective = torch.cat([views_SVD, action_S1D], 1)
        if self.kind == "transformer":
            cells_SGD = self.transformer(cells_SGD, perspective)  # Eq. 6
            if not self.keep_views:
                return cells_SGD
        return torch.cat([cells_SGD, perspective], 1)
