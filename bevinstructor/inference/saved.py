"""A saved model: `config.json`, and `model.safetensors` with every weight but the base model's."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from bevinstructor.config import DecodeConfig, ModelConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.features import FeatureSpec
from bevinstructor.data.leaks import is_held_out
from bevinstructor.data.route import Route
from bevinstructor.errors import InputError
from bevinstructor.files import check_format, read_json, write_json
from bevinstructor.models.base import Base
from bevinstructor.text import Lexicon

FORMAT_VERSION = 1
WEIGHTS = "model.safetensors"


class Card(BaseModel):
    """All that describes a model, short of its weights."""

    format_version: int = FORMAT_VERSION
    model: ModelConfig
    decode: DecodeConfig
    base_fingerprint: str
    features: FeatureSpec
    lexicon: Lexicon
    buildings: list[str]  # all that it trained in, and that the models it started from did

    @classmethod
    def read(cls, folder: Path) -> "Card":
        path = folder / "config.json"
        if not path.is_file():
            raise InputError(f"{folder} is not a saved model: it has no config.json. Name a run's `model` folder.")
        values = read_json(path)
        if not isinstance(values, dict) or "base_fingerprint" not in values:
            raise InputError(f"{path} does not describe a bevinstructor model. Name a run's `model` folder.")
        check_format(path, values.get("format_version"), FORMAT_VERSION)
        try:
            with safe_open(folder / WEIGHTS, "pt"):
                return cls.model_validate(values)
        except (ValidationError, SafetensorError, OSError) as error:
            raise InputError(f"The model in {folder} is damaged. Copy it again in full.\n{error}") from None

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        folder.mkdir()
        write_json(folder / "config.json", self.model_dump(mode="json"))
        save_file(dict(weights), folder / WEIGHTS)

    def check_base(self, base: Base, origin: Path) -> None:
        if (found := base.fingerprint()) != self.base_fingerprint:
            raise InputError(
                f"{origin} was trained on the base model {self.model.llm} (fingerprint {self.base_fingerprint}), but "
                f"{base.name} has other weights or words ({found}). Name a copy of the first."
            )

    def check_unseen(self, data: Dataset, splits: Iterable[str], origin: Path) -> None:
        for name in filter(is_held_out, splits):
            if shared := sorted(set(self.buildings).intersection(data.split(name).scans)):
                raise InputError(
                    f"{origin} trained in buildings of the held-out split {name}: {', '.join(shared)}. Use a model "
                    "that did not, or rename the split's routes file if it is not meant to be unseen."
                )

    def check_features(self, data: Dataset, origin: Path, views: bool = True) -> None:
        wanted = {"view": views and self.model.perspective, "patch": self.model.bev.enabled}
        pairs = {
            "view": (self.features.views, data.features.views),
            "patch": (self.features.patches, data.features.patches),
        }
        for kind, (trained, given) in pairs.items():
            if not wanted[kind] or trained is None or trained == given:
                continue
            has = "none" if given is None else f"{given.encoder} (width {given.width})"
            raise InputError(
                f"{origin} was trained on {kind} features from {trained.encoder} (width {trained.width}), but "
                f"{data.folder} has {has}. Prepare it with that encoder's features, and if they come from another "
                f"file, add --{kind}-encoder {trained.encoder}."
            )


def check_route(route: Route, model: ModelConfig, split: str) -> None:
    if len(route.steps) > model.max_steps:
        raise InputError(
            f"Route {route.id} of {split} has {len(route.steps)} viewpoints, but model.max_steps is "
            f"{model.max_steps}. Split the route, or train with a larger model.max_steps."
        )
    if model.name_target and route.target is None:
        raise InputError(
            f"Route {route.id} of {split} names no target, which model.name_target needs. Prepare it with --objects."
        )


def load_weights(parameters: Mapping[str, nn.Parameter], folder: Path, prefix: str = "") -> None:
    """Fill every parameter whose name starts with `prefix`. The file must have exactly those."""
    saved = {name: tensor for name, tensor in load_file(folder / WEIGHTS).items() if name.startswith(prefix)}
    shapes = {name: tensor.shape for name, tensor in parameters.items() if name.startswith(prefix)}
    for name in sorted(saved.keys() | shapes.keys()):
        if name not in saved or saved[name].shape != shapes.get(name):
            raise InputError(f"{folder / WEIGHTS} does not fit the model's settings at {name}. Copy it again in full.")
        parameters[name].data = saved[name].to(parameters[name])
