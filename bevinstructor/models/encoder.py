"""The perspective-BEV visual encoder (Eq. 2 to 7).

S steps, U distinct panoramas, V views, G cells, D width.
"""

import torch
from torch import Tensor, nn

from bevinstructor.config import ModelConfig
from bevinstructor.data.features import FeatureSpec
from bevinstructor.data.observations import Observations
from bevinstructor.models.bev.encoder import BEVEncoder
from bevinstructor.models.fusion import CellEmbedding, Fusion, agent_frame
from bevinstructor.models.perspective import PerspectiveEmbedding
from bevinstructor.models.queries import QueryTransformer, RouteTokens


class RouteEncoder(nn.Module):
    def __init__(self, config: ModelConfig, features: FeatureSpec) -> None:
        super().__init__()
        assert features.views
        self.perspective = PerspectiveEmbedding(config, features.views.width)
        self.bev = None
        if config.bev.enabled and features.patches is not None:
            dropout = 0.0 if config.bev.frozen else config.feature_dropout
            self.bev = BEVEncoder(config.bev, features.patches, dropout).requires_grad_(not config.bev.frozen)
            self.cells = CellEmbedding(config)
            if config.perspective:
                self.fusion = Fusion(config, features.views.rig)
        self.queries = QueryTransformer(config)

    def forward(self, seen: Observations) -> tuple[RouteTokens, dict[str, Tensor]]:
        """O_1:T, and the encoder's own losses as sums."""
        views_SVD, action_S1D, time_S1D = self.perspective(seen)  # Eq. 2 and 3
        losses = {}
        if self.bev is None:
            observation = torch.cat([views_SVD, action_S1D], 1)
        else:
            bev_UGD, depth_loss_U = seen.bev_UGD, None
            if bev_UGD is None:
                bev_UGD, depth_loss_U = self.bev(seen.patches_UKNF, seen.depth_UKN)  # Eq. 4 and 5
            if depth_loss_U is not None:
                losses["depth"] = depth_loss_U[seen.panorama_S].sum()
            places_SG2 = agent_frame(self.bev.centres_G2, seen.heading_S, seen.side_S)
            cells_SGD = self.cells(bev_UGD, seen.panorama_S, places_SG2) + time_S1D
            if views_SVD is None:
                observation = torch.cat([cells_SGD, action_S1D], 1)
            else:
                observation = self.fusion(cells_SGD, views_SVD, action_S1D)  # Eq. 6
        return self.queries(observation, action_S1D, seen.real_BT, seen.place_S), losses  # Eq. 7
