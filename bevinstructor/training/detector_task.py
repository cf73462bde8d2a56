"""Detection as a task."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch.distributed as dist
from torch import Tensor, nn

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.scene import CLASSES
from bevinstructor.data.scene_batches import SceneBatch, SceneBatcher
from bevinstructor.evaluation.detection import detection_scores
from bevinstructor.inference.detector import boxes_in_range, detect
from bevinstructor.models.detection.model import DetectorModel
from bevinstructor.training.detector_plan import DetectorPlan, split_scenes
from bevinstructor.training.ranks import gather, own_share
from bevinstructor.training.task import Validation


class DetectorTask:
    name = "detector"

    def __init__(self, plan: DetectorPlan) -> None:
        self.plan, self.config, self.data = plan, plan.config, Dataset(plan.config.data)
        assert plan.card.features.patches
        self.detector = DetectorModel(self.config.model, plan.card.features.patches)
        self.model: nn.Module = self.detector
        self.loss_weights: Mapping[str, float] = self.config.losses.model_dump()
        train, val = split_scenes(self.config, self.data)
        self.batcher = SceneBatcher(self.data, self.config, train)
        self.val_keys = [scene.key for scene in val]
        self.val_truth = boxes_in_range(val, self.config.model.bev, "validation")

    def learning_rate(self, parameter: str) -> float:
        return self.config.optim.lr

    def batches(self, start: int) -> Iterator[Sequence[SceneBatch]]:
        return self.batcher.steps(dist.get_rank(), start)

    def validate(self) -> Validation:
        found = gather(detect(self.detector, self.data, own_share(self.val_keys)))
        scores = detection_scores(found, self.val_truth, CLASSES)
        return Validation(scores["map25"] + scores["map50"], scores)

    def save(self, folder: Path, trained: Mapping[str, Tensor]) -> None:
        self.plan.card.save(folder, trained)
