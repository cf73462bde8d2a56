"""Everything about a speaker's run that can be checked or counted before any weights load."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bevinstructor.config import Config
from bevinstructor.data.bev_cache import BEVCache
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.prompts import Prompter
from bevinstructor.errors import InputError
from bevinstructor.files import sha256
from bevinstructor.inference.caching import open_cache
from bevinstructor.inference.saved import WEIGHTS, AnyCard, Card, check_route
from bevinstructor.models.base import Base
from bevinstructor.models.bev.grid import Sightlines
from bevinstructor.text import Lexicon, mirror_text
from bevinstructor.training.plan import absolute, check_agree, check_splits
from bevinstructor.training.task import Report

logger = logging.getLogger(__name__)

# Model settings that may differ between a saved model and a run that starts from it.
FREE_TO_CHANGE = {"llm", "feature_dropout", "dropout", "landmarks", "name_target", "bev.frozen", "bev.depth_loss"}


@dataclass(frozen=True)
class SpeakerPlan:
    config: Config
    card: Card
    common_tokens: list[int]  # the warm-up decoder's vocabulary
    identity: dict[str, str]
    facts: dict[str, Any]

    def train(self, device: torch.device, report: Report) -> None:
        from bevinstructor.training.stages import train_speaker  # only workers import DeepSpeed

        train_speaker(self, device, report)


def _resolve(config: Config, data: Dataset) -> Config:
    model, has_patches = config.model, data.features.patches is not None
    if not has_patches and (model.bev.enabled is True or not model.perspective or model.fusion != "transformer"):
        raise InputError(
            f"This model needs a BEV, but {data.folder} has no patch features. Prepare it with --patches, or set "
            "model.bev.enabled=false, model.perspective=true and model.fusion=transformer."
        )
    if not has_patches and model.bev.enabled:
        logger.info(f"{data.folder} has no patch features, so the model uses views alone.")
    bev = model.bev.model_copy(update={"enabled": has_patches and bool(model.bev.enabled)})
    if bev.enabled and bev.frozen and not (config.bev_init or config.init):
        raise InputError(
            "model.bev.frozen is true, but the BEV encoder has no weights to freeze. Add bev_init=DETECTOR, or set "
            "model.bev.frozen=false."
        )
    for name, folder in (("bev_init", config.bev_init), ("bev_cache", config.bev_cache)):
        if folder and not bev.enabled:
            raise InputError(f"{name} is {folder}, but this model has no BEV. Remove {name}.")
    if bev.enabled and bev.frozen and not config.bev_cache:
        logger.info("The frozen BEV encoder runs at every step. `bev cache` and bev_cache= would save that time.")
    if bev.enabled and data.features.patches:
        Sightlines(bev, data.features.patches.rig)  # refuses a grid that no camera sees
    llm = str(Path(model.llm).resolve()) if Path(model.llm).is_dir() else model.llm
    return absolute(config).model_copy(update={"model": model.model_copy(update={"bev": bev, "llm": llm})})


def _check_start(config: Config, data: Dataset, base: Base) -> list[str]:
    """Returns the buildings that the models which the run starts from were trained in."""
    cards: dict[Path, AnyCard] = {}
    if folder := config.init:
        cards[folder] = speaker = Card.read(folder)
        check_agree(config.model.model_dump(), speaker.model.model_dump(), folder, FREE_TO_CHANGE)
        speaker.check_features(data, folder)
        speaker.check_base(base, folder)
    if folder := config.bev_init:
        cards[folder] = card = AnyCard.read(folder)
        saved = card.bev_shape(folder)
        check_agree({"bev": config.model.bev.shape().model_dump()}, {"bev": saved.model_dump()}, folder)
        card.check_patches(data, folder, any_rig=True)
    for folder, card in cards.items():
        card.check_unseen(data, data.buildings(), folder)
    return [building for card in cards.values() for building in card.buildings]


def cache_of(config: Config, data: Dataset, dtype: torch.dtype | None) -> BEVCache | None:
    source = config.bev_init or config.init
    return open_cache(config.bev_cache, source, data, dtype) if source else None


def _frozen_hash(config: Config) -> dict[str, str]:
    """Checkpoints leave out a frozen BEV encoder, so a resumed run must find the same one."""
    source = config.bev_init or config.init
    return {"sha256/frozen_bev": sha256(source / WEIGHTS)} if source and config.model.bev.frozen else {}


class _Survey:
    """One pass over the routes, which checks each and counts the training text's tokens."""

    def __init__(self, config: Config, data: Dataset, prompter: Prompter) -> None:
        self.config, self.data, self.prompter = config, data, prompter
        self.tokens, self.cut = Counter[int](), 0

    def instructions(self, split: str, training: bool) -> Iterator[str]:
        text = self.config.text
        for route in self.data.routes(split):
            check_route(route, self.config.model, split)
            if not route.instructions:
                raise InputError(f"Route {route.id} of {split} has no instructions. Remove it, or use another split.")
            for line in route.instructions:
                forms = {line, mirror_text(line)} if training and text.mirror else {line}
                answers = [self.prompter.answer(form) for form in forms]
                if (length := max(map(len, answers))) > text.max_tokens:
                    if text.overlong == "error":
                        raise InputError(
                            f"An instruction of route {route.id} in {split} has {length} tokens, but text.max_tokens "
                            f"is {text.max_tokens}. Raise that, or allow cutting with text.overlong=cut."
                        )
                    self.cut += 1
                if training:
                    self.tokens.update({token for answer in answers for token in answer})
                yield line


def make_plan(config: Config) -> SpeakerPlan:
    data, splits = Dataset(config.data), config.splits
    buildings = {scan for name in splits.train for scan in data.split(name).scans}
    hashes = check_splits(data, splits.train, splits.val)
    config = _resolve(config, data)
    model = config.model
    base = Base.find(model.llm)
    if model.adapter.layers > (layers := base.config.num_hidden_layers):
        raise InputError(
            f"model.adapter.layers is {model.adapter.layers}, but {base.name} has {layers} layers. "
            f"Set it to {layers} or fewer."
        )
    buildings.update(_check_start(config, data, base))
    cache_of(config, data, None)  # only the workers know the run's precision

    survey = _Survey(config, data, base.prompter)
    lexicon = Lexicon.fit(line for split in splits.train for line in survey.instructions(split, training=True))
    for _ in survey.instructions(splits.val, training=False):
        pass
    if survey.cut:
        logger.warning(f"{survey.cut} instructions are cut to text.max_tokens={config.text.max_tokens}.")
    card = Card(
        model=model,
        decode=config.decode,
        base_fingerprint=base.fingerprint,
        features=data.features,
        lexicon=lexicon,
        buildings=sorted(buildings),
    )
    common = sorted(token for token, count in survey.tokens.items() if count >= 3)
    identity = {"base_fingerprint": card.base_fingerprint} | hashes | _frozen_hash(config)
    return SpeakerPlan(config, card, common, identity, {"cut_instructions": survey.cut})
