"""Perspective and action embeddings (Eq. 2 and 3).

S steps, U distinct panoramas, V views, F the features' width, D the model's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bevinstructor.config import ModelConfig
from bevinstructor.data.observations import Observations
from bevinstructor.models.attention import embedding, look_up


def clean_features(features: Tensor, dtype: torch.dtype, dropout: float) -> Tensor:
    """Standardise each vector, as encoders differ in scale. Dropout takes the same channels from all of a panorama."""
    features = F.layer_norm(features.to(dtype), features.shape[-1:])
    if dropout:
        shape = (len(features), *[1] * (features.dim() - 2), features.shape[-1])
        features *= F.dropout(features.new_ones(shape), dropout)
    return features


class PerspectiveEmbedding(nn.Module):
    def __init__(self, config: ModelConfig, feature_width: int) -> None:
        super().__init__()
        width = config.width
        self.feature_dropout, self.gain = config.feature_dropout, config.geometry_gain
        self.angle = nn.Linear(4, width)
        self.metres = nn.Linear(2, width, bias=False) if config.action_metres else None
        self.time = embedding(config.max_steps, width)
        self.action_type = embedding(width)
        self.stop = embedding(width, std=0.5)
        # Without perspective features the action keeps only its angles, so that the BEV is all that is seen.
        self.sees = config.perspective
        if self.sees:
            self.view = nn.Linear(feature_width, width, bias=False)
            self.action_view = nn.Linear(feature_width, width, bias=False)
            self.view_type = embedding(width)

    def forward(self, seen: Observations) -> tuple[Tensor | None, Tensor, Tensor]:
        """P_t [S, V, D], a_t [S, 1, D] and E_t [S, 1, D]."""
        dtype = self.time.dtype
        time_S1D = look_up(self.time, seen.time_S[:, None])
        action_SD = self.angle((self.gain * seen.action_angles_S4).to(dtype))
        if self.metres is not None:
            action_SD = action_SD + self.metres((self.gain * seen.action_metres_S2).to(dtype))
        views_SVD = None
        if self.sees:
            features_UVF = clean_features(seen.views_UVF, dtype, self.feature_dropout * self.training)
            angles_SVD = self.angle((self.gain * seen.view_angles_SV4).to(dtype))
            content_SVD = self.view(features_UVF).index_select(0, seen.panorama_S)
            views_SVD = content_SVD + angles_SVD + (time_S1D + self.view_type)  # Eq. 2
            action_SD = action_SD + self.action_view(features_UVF[seen.panorama_S, seen.action_view_S])
        action_SD = torch.where(seen.stop_S[:, None], self.stop, action_SD)
        return views_SVD, action_SD[:, None] + time_S1D + self.action_type, time_S1D  # Eq. 3
