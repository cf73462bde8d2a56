"""The whole network."""

from torch import Tensor, nn
from transformers import PreTrainedModel

from bevinstructor.config import ModelConfig
from bevinstructor.data.features import FeatureSpec
from bevinstructor.data.observations import Observations
from bevinstructor.data.packing import Packed
from bevinstructor.models.encoder import RouteEncoder
from bevinstructor.models.language import AdaptedLlama
from bevinstructor.models.queries import RouteTokens


class SpeakerModel(nn.Module):
    def __init__(self, config: ModelConfig, features: FeatureSpec, llm: PreTrainedModel) -> None:
        super().__init__()
        self.config = config
        self.encoder = RouteEncoder(config, features)
        self.language = AdaptedLlama(llm, config)

    def own_parameters(self) -> dict[str, nn.Parameter]:
        """All but the base model's: what a saved model holds."""
        return {name: p for name, p in self.named_parameters() if p.requires_grad or name.startswith("encoder.")}

    def text_loss(self, route: RouteTokens, text: Packed) -> Tensor:
        return self.language.loss(route, text)  # Eq. 8 to 11

    def forward(self, seen: Observations, text: Packed) -> dict[str, Tensor]:
        """Each loss as a sum."""
        route, losses = self.encoder(seen)  # Eq. 2 to 7
        return {"text": self.text_loss(route, text), **losses}
