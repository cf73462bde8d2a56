"""Everything about a detector's run that can be checked or counted before any weights load."""

import hashlib
import logging
import math
from dataclasses import dataclass

import torch

from bevinstructor.config import DetectorConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.features import FeatureSpec
from bevinstructor.data.leaks import is_held_out, is_training, listing
from bevinstructor.data.scene import Scene
from bevinstructor.errors import InputError
from bevinstructor.inference.detector import boxes_in_range
from bevinstructor.inference.saved import DetectorCard
from bevinstructor.training.plan import Plan, absolute, check_agree, check_splits
from bevinstructor.training.task import Report

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectorPlan(Plan):
    config: DetectorConfig
    card: DetectorCard

    def train(self, device: torch.device, report: Report) -> None:
        from bevinstructor.training.stages import train_detector  # only workers import DeepSpeed

        train_detector(self, device, report)


def split_scenes(config: DetectorConfig, data: Dataset) -> tuple[list[Scene], list[Scene]]:
    """The viewpoints to train on, and those to validate on. No seed changes which buildings are held out."""
    splits = config.splits
    by_split = {name: list(data.scenes(name)) for name in filter(None, [*(splits.train or ()), splits.val])}
    scenes = [scene for name, some in by_split.items() if name != splits.val for scene in some]
    owners: dict[str, str] = {}
    for name, some in by_split.items():
        for scene in some:
            if owners.setdefault(scene.key, name) != name:
                raise InputError(
                    f"The box splits {owners[scene.key]} and {name} both have the viewpoint {scene.key}. Set "
                    "splits.train and splits.val to splits that share none."
                )
    if splits.val:
        return scenes, by_split[splits.val]
    scans = sorted({scene.scan for scene in scenes}, key=lambda scan: hashlib.sha256(scan.encode()).digest())
    if len(scans) < 2:
        raise InputError(
            f"{listing(splits.train or ())} has only the building {listing(scans)}, so none can be held out for "
            "validation. Add buildings, or name another split as splits.val."
        )
    held = set(scans[: min(len(scans) - 1, math.ceil(splits.held_out * len(scans)))])
    return [scene for scene in scenes if scene.scan not in held], [scene for scene in scenes if scene.scan in held]


def make_detector_plan(config: DetectorConfig) -> DetectorPlan:
    data = Dataset(config.data)
    names = config.splits.train or tuple(n for n in data.manifest.boxes if is_training(n) and not is_held_out(n))
    if not names:
        known = data.manifest.boxes
        fix = f"Set splits.train to one of: {listing(known)}" if known else "Prepare it with --boxes or --houses"
        raise InputError(f"{data.folder} has no box split with `train` in its name. {fix}.")
    config = absolute(config).model_copy(update={"splits": config.splits.model_copy(update={"train": names})})
    for name in filter(None, [*names, config.splits.val]):
        data.box_split(name)
    identity = check_splits(data, names, config.splits.val, config.out)
    train, val = split_scenes(config, data)
    boxes_in_range(train, config.model.bev, listing(names))
    boxes_in_range(val, config.model.bev, config.splits.val or "the buildings held out for validation")
    buildings = {scene.scan for scene in train}
    if config.init:
        start = DetectorCard.read(config.init)
        check_agree(config.model.model_dump(), start.model.model_dump(), config.init, ["feature_dropout"])
        start.check_patches(data, config.init, any_rig=True)
        start.check_unseen(data, data.buildings(), config.init)
        buildings.update(start.buildings)
    if config.epochs:
        steps = math.ceil(config.epochs * len(train) / config.batch)
        config = config.model_copy(update={"steps": steps})
    facts = {"train_viewpoints": len(train), "val_buildings": listing({scene.scan for scene in val})}
    logger.info(f"{len(train)} viewpoints train, and {len(val)} validate ({facts['val_buildings']}).")
    card = DetectorCard(
        model=config.model, features=FeatureSpec(patches=data.features.patches), buildings=sorted(buildings)
    )
    return DetectorPlan(config, card, identity, facts)
