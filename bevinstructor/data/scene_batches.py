"""The detector's batches: which viewpoints a worker takes, how they are turned, and their targets.

U panoramas, K cameras, N patches, F their width, B boxes of the fullest panorama.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bevinstructor.config import BEVShape, DetectorConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.scene import Scene
from bevinstructor.data.tensors import Tensors
from bevinstructor.evaluation.detection import Boxes
from bevinstructor.geometry import Rig, wrap


@dataclass
class Truth(Tensors):
    label_UB: Tensor
    box_UB6: Tensor
    real_UB: Tensor  # False in padding
    depth_UKN: Tensor | None  # metres; 0 is unknown


@dataclass
class SceneBatch(Tensors):
    patches_UKNF: Tensor
    truth: Truth
    counts: dict[str, int]  # what each loss is a sum over
    names: list[str]

    @property
    def inputs(self) -> tuple[Tensor, Truth]:
        return self.patches_UKNF, self.truth

    @property
    def work(self) -> dict[str, int]:
        return {"panoramas": len(self.patches_UKNF)}


def turned_boxes(scene: Scene, quarters: int = 0) -> Boxes:
    """The scene's boxes once the world has turned clockwise by so many right angles."""
    boxes = np.array(scene.boxes, np.float32).reshape(-1, 6)
    for _ in range(quarters):
        boxes = boxes[:, [1, 0, 2, 4, 3, 5]] * np.array([1, -1, 1, 1, 1, 1], np.float32)
    return Boxes(np.array(scene.labels, np.int64), boxes, None)


def turned_cameras(rig: Rig, quarters: int) -> list[int] | None:
    """For each camera, the one whose picture it gets in that turned world. None if the rig has no such symmetry."""
    angles = [(heading - quarters * math.pi / 2, up) for heading, up in zip(rig.headings, rig.elevations, strict=True)]
    sources = [rig.nearest_view(*angle) for angle in angles]
    gaps = [
        abs(wrap(rig.headings[k] - h)) + abs(rig.elevations[k] - e) for k, (h, e) in zip(sources, angles, strict=True)
    ]
    return sources if max(gaps) < 1e-3 else None


def in_range(boxes: Boxes, bev: BEVShape) -> Boxes:
    """Those whose centre is over the grid, at any height."""
    kept = (np.abs(boxes.boxes[:, :2] - bev.centre_m) <= bev.radius_m).all(1)
    return Boxes(boxes.labels[kept], boxes.boxes[kept], None if boxes.scores is None else boxes.scores[kept])


def box_depth(boxes_B6: NDArray[np.float32], inverse_3R: NDArray[np.float32]) -> NDArray[np.float32]:
    """The depth at which each ray, given by its reciprocal, first enters a box. 0 where it enters none."""
    middle = boxes_B6.T[:3, :, None] * inverse_3R[:, None]
    half = boxes_B6.T[3:, :, None] * np.abs(inverse_3R[:, None] / 2)
    enter, leave = (middle - half).max(0), (middle + half).min(0)
    first = np.where((enter < leave) & (enter > 0), enter, np.inf).min(0, initial=np.inf)
    return np.where(np.isfinite(first), first, 0)


class SceneBatcher:
    def __init__(self, data: Dataset, config: DetectorConfig, scenes: Sequence[Scene]) -> None:
        assert data.features.patches and data.store.patches is not None  # boxes are never prepared without them
        self.config, self.scenes, self.store, self.patches = config, scenes, data.store, data.store.patches
        rig, side = data.features.patches.rig, data.features.patches.side
        turns = {quarters: turned_cameras(rig, quarters) for quarters in range(4 if config.rotate else 1)}
        self.turns = [(quarters, cameras) for quarters, cameras in turns.items() if cameras]
        rays = rig.rays(side, side).reshape(-1, 3).T
        self.inverse_3R = np.ascontiguousarray(1 / np.where(np.abs(rays) < 1e-6, 1e-6, rays), np.float32)

    def batch(self, shown: Sequence[tuple[int, int]]) -> SceneBatch:
        """Of pairs of an index into `scenes` and one into `turns`."""
        scenes, turns = [self.scenes[index] for index, _ in shown], [self.turns[turn] for _, turn in shown]
        where = self.store.rows([scene.key for scene in scenes])[:, None], np.array([cameras for _, cameras in turns])
        boxes = [turned_boxes(scene, quarters) for scene, (quarters, _) in zip(scenes, turns, strict=True)]
        patches, bev, depth = np.asarray(self.patches[where]), self.config.model.bev, None
        if bev.depth_consistency:
            depth = np.zeros(patches.shape[:3], np.float32) if self.store.depth is None else self.store.depth[where]
            if self.config.box_depth:
                rough = np.stack([box_depth(some.boxes, self.inverse_3R) for some in boxes]).reshape(depth.shape)
                depth = np.where(depth > 0, depth, rough)
        boxes = [in_range(some, bev) for some in boxes]
        lengths = np.array([len(some.labels) for some in boxes])
        real = np.arange(lengths.max(initial=1)) < lengths[:, None]
        label, box = np.zeros(real.shape, np.int64), np.ones((*real.shape, 6), np.float32)
        label[real], box[real] = np.concatenate([b.labels for b in boxes]), np.concatenate([b.boxes for b in boxes])
        depth_UKN = None if depth is None else torch.from_numpy(np.asarray(depth))
        truth = Truth(torch.from_numpy(label), torch.from_numpy(box), torch.from_numpy(real), depth_UKN)
        counts = dict.fromkeys(("heat", "seed_box", "score", "box"), int(real.sum()))
        known = 0 if depth is None else int((depth > 0).sum())
        return SceneBatch(torch.from_numpy(patches), truth, counts | {"depth": known}, [scene.key for scene in scenes])

    def _order(self, start: int) -> Iterator[tuple[int, int]]:
        first, skip = divmod(start, len(self.scenes))
        for epoch in count(first):
            rng = np.random.default_rng([self.config.seed, epoch])
            order, turns = rng.permutation(len(self.scenes)), rng.integers(len(self.turns), size=len(self.scenes))
            yield from zip(order[skip:].tolist(), turns[skip:].tolist(), strict=True)
            skip = 0

    def steps(self, rank: int, start: int) -> Iterator[list[SceneBatch]]:
        """For each step from `start` on, this worker's batches. A step depends on the seed and its number alone."""
        config = self.config
        order = self._order(start * config.batch)
        while True:
            share = list(islice(order, config.batch))[rank :: config.workers]
            yield [self.batch(share[part :: config.accumulation]) for part in range(config.accumulation)]
