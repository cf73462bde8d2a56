"""The detector: the speaker's BEV encoder under a detection head."""

from torch import Tensor, nn

from bevinstructor.config import DetectorModelConfig
from bevinstructor.data.features import Features
from bevinstructor.data.scene_batches import Truth
from bevinstructor.models.bev.encoder import BEVEncoder
from bevinstructor.models.detection.head import DetectionHead, Found
from bevinstructor.models.detection.losses import detection_losses


class DetectorModel(nn.Module):
    def __init__(self, config: DetectorModelConfig, patches: Features) -> None:
        super().__init__()
        # Its weights have the names that they have in a speaker.
        self.encoder = nn.ModuleDict({"bev": BEVEncoder(config.bev, patches, config.feature_dropout)})
        self.head = DetectionHead(config.head, config.bev)

    def find(self, patches_UKNF: Tensor) -> Found:
        return self.head(self.encoder["bev"](patches_UKNF)[0])

    def forward(self, patches_UKNF: Tensor, truth: Truth) -> dict[str, Tensor]:
        """Each loss as a sum."""
        bev_UGD, depth_loss_U = self.encoder["bev"](patches_UKNF, truth.depth_UKN)
        losses = detection_losses(self.head(bev_UGD), truth, self.head.centres_G2, self.head.cell_m)
        return losses if depth_loss_U is None else losses | {"depth": depth_loss_U.sum()}
