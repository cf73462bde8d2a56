"""Everything that can be checked or counted before any weights load."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bevinstructor.config import Config, ModelConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.prompts import Prompter
from bevinstructor.errors import InputError
from bevinstructor.inference.saved import Card, check_route
from bevinstructor.models.base import Base
from bevinstructor.recipes import flatten
from bevinstructor.text import Lexicon, mirror_text
from bevinstructor.training.ds_config import ds_config_path, read_ds_config

logger = logging.getLogger(__name__)

# Model settings that may differ between a saved model and a run that starts from it.
FREE_TO_CHANGE = {"llm", "feature_dropout", "dropout", "landmarks", "name_target", "bev.frozen", "bev.depth_loss"}


@dataclass(frozen=True)
class Plan:
    config: Config  # with absolute paths, and nothing left to the data
    card: Card
    common_tokens: list[int]  # the warm-up decoder's vocabulary
    data_hashes: dict[str, str]
    cut_instructions: int


def _resolve(config: Config, data: Dataset) -> Config:
    """Workers change directory, so every path becomes absolute here."""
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
            "model.bev.frozen is true, but the BEV encoder has no weights to freeze. Add bev_init=MODEL, or set "
            "model.bev.frozen=false."
        )
    if config.bev_init and not bev.enabled:
        raise InputError(f"bev_init is {config.bev_init}, but this model has no BEV. Remove bev_init.")
    llm = str(Path(model.llm).resolve()) if Path(model.llm).is_dir() else model.llm
    changes = {name: path.resolve() for name in ("data", "out", "init", "bev_init") if (path := getattr(config, name))}
    if Path(config.deepspeed) == ds_config_path(config.deepspeed):
        changes["deepspeed"] = str(Path(config.deepspeed).resolve())
    return config.model_copy(update={**changes, "model": model.model_copy(update={"bev": bev, "llm": llm})})


def _check_start(folder: Path, model: ModelConfig, data: Dataset, base: Base, bev_only: bool) -> Card:
    card = Card.read(folder)
    saved = flatten(card.model.model_dump())
    for key, value in flatten(model.model_dump()).items():
        if saved[key] != value and key not in FREE_TO_CHANGE and (key.startswith("bev.") or not bev_only):
            raise InputError(f"model.{key} is {value}, but {folder} was trained with {saved[key]}. Make them agree.")
    card.check_features(data, folder, views=not bev_only)
    if not bev_only:
        card.check_base(base, folder)
    card.check_unseen(data, data.manifest.splits, folder)
    return card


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


def make_plan(config: Config) -> Plan:
    data, splits = Dataset(config.data), config.splits
    data.verify([*splits.train, splits.val])
    data.refuse_leaks(splits.train)
    if splits.val in splits.train:
        raise InputError(f"{splits.val} is in both splits.train and splits.val. Validate on another split.")
    config = _resolve(config, data)
    model = config.model
    read_ds_config(config.deepspeed)
    base = Base.find(model.llm)
    if model.adapter.layers > (layers := base.config.num_hidden_layers):
        raise InputError(
            f"model.adapter.layers is {model.adapter.layers}, but {base.name} has {layers} layers. "
            f"Set it to {layers} or fewer."
        )
    buildings = {scan for name in splits.train for scan in data.split(name).scans}
    for folder, bev_only in ((config.init, False), (config.bev_init, True)):
        if folder:
            buildings.update(_check_start(folder, model, data, base, bev_only).buildings)

    survey = _Survey(config, data, Prompter(base.folder))
    lexicon = Lexicon.fit(line for split in splits.train for line in survey.instructions(split, training=True))
    for _ in survey.instructions(splits.val, training=False):
        pass
    if survey.cut:
        logger.warning(f"{survey.cut} instructions are cut to text.max_tokens={config.text.max_tokens}.")
    card = Card(
        model=model,
        decode=config.decode,
        base_fingerprint=base.fingerprint(),
        features=data.features,
        lexicon=lexicon,
        buildings=sorted(buildings),
    )
    common = sorted(token for token, count in survey.tokens.items() if count >= 3)
    return Plan(config, card, common, data.hashes(), survey.cut)
