"""Matching the queries to the true boxes, and the losses, each as a sum.

U panoramas, G cells, C classes, Q queries, B true boxes of the fullest panorama.
"""

import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from bevinstructor.data.scene_batches import Truth
from bevinstructor.models.detection.head import Found

NO_MATCH = 1e4  # the cost of a pair that may not be matched
MATCH_CELLS = 2.0  # the farthest that a query may be from its box
FULL_SCORE_IOU = 0.6  # a matched query's score should grow with its overlap, up to this


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes that broadcast."""
    gap, mean = (a[..., :3] - b[..., :3]).abs(), (a[..., 3:] + b[..., 3:]) / 2
    shared = torch.minimum(mean - gap, torch.minimum(a[..., 3:], b[..., 3:])).clamp(min=0)
    hull = torch.maximum(mean + gap, torch.maximum(a[..., 3:], b[..., 3:]))
    union = _volume(a[..., 3:]) + _volume(b[..., 3:]) - _volume(shared)
    iou = _volume(shared) / union
    return iou, iou - 1 + union / _volume(hull)


def _volume(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1] * size[..., 2]


def box_loss(box: Tensor, true: Tensor) -> Tensor:
    centre = (box[..., :3] - true[..., :3]).abs().sum(-1)
    size = (box[..., 3:].log() - true[..., 3:].clamp(min=0.02).log()).abs().sum(-1)
    return centre + size / 4 + 1 - overlaps(box, true)[1]


def quality_focal(logits: Tensor, target: Tensor) -> Tensor:
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (entropy * (logits.sigmoid() - target).square()).sum()


def match(cost_UQB: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The cheapest one-to-one pairs, as indices of panorama, query and box. No pair costs NO_MATCH."""
    pairs = [
        (panorama, query, box)
        for panorama, cost in enumerate(cost_UQB.nan_to_num(NO_MATCH).clamp(max=NO_MATCH).cpu().numpy())
        for query, box in zip(*linear_sum_assignment(cost), strict=True)
        if cost[query, box] < NO_MATCH
    ]
    panorama, query, box = torch.tensor(pairs, dtype=torch.long, device=cost_UQB.device).view(-1, 3).T
    return panorama, query, box


def detection_losses(found: Found, truth: Truth, centres_G2: Tensor, cell_m: float) -> dict[str, Tensor]:
    true_UB6, real_UB = truth.box_UB6, truth.real_UB
    with torch.no_grad():
        bell_UGB = (-2 * ((centres_G2[:, None] - true_UB6[:, None, :, :2]) / cell_m).square().sum(-1)).exp()
        bell_UGB = bell_UGB * real_UB[:, None]
        label_UGB = truth.label_UB[:, None].expand_as(bell_UGB)
        heat_UGC = torch.zeros_like(found.heat_UGC).scatter_reduce(2, label_UGB, bell_UGB, "amax")

        # Every seed learns the nearest box of its class, which teaches far faster than one query a box.
        alike_UQB = (found.label_UQ[:, :, None] == truth.label_UB[:, None]) & real_UB[:, None]
        cells_UQB = (found.seed_UQ2[:, :, None] - true_UB6[:, None, :, :2]).norm(dim=-1) / cell_m
        cells_UQ, nearest_UQ = cells_UQB.masked_fill(~alike_UQB, torch.inf).min(-1)
        nearest_UQ6 = true_UB6.gather(1, nearest_UQ[..., None].expand(-1, -1, 6))
        near_UQ = (-cells_UQ.square()).exp() / 2

        cost_UQB = box_loss(found.box_UQ6[:, :, None], true_UB6[:, None]) - 4 * found.score_UQ.sigmoid()[..., None]
        panorama, query, box = match(cost_UQB.masked_fill(~alike_UQB | (cells_UQB > MATCH_CELLS), NO_MATCH))
        iou = overlaps(found.box_UQ6[panorama, query], true_UB6[panorama, box])[0]
        score_UQ = torch.zeros_like(found.score_UQ)
        score_UQ[panorama, query] = 0.1 + 0.9 * (iou / FULL_SCORE_IOU).clamp(max=1)
    return {
        "heat": quality_focal(found.heat_UGC, heat_UGC),
        "seed_box": (box_loss(found.seed_box_UQ6, nearest_UQ6) * near_UQ).sum(),
        "score": quality_focal(found.score_UQ, score_UQ),
        "box": box_loss(found.box_UQ6[panorama, query], true_UB6[panorama, box]).sum(),
    }
