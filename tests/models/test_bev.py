import math

import pytest
import torch
from torch.testing import assert_close

from bevinstructor.config import BEVConfig
from bevinstructor.data.features import Features
from bevinstructor.data.scene_batches import turned_cameras
from bevinstructor.geometry import PATCH_RIG
from bevinstructor.models.bev.encoder import BEVEncoder
from bevinstructor.models.bev.grid import Sightlines, cell_centres
from bevinstructor.models.runtime import place
from tests import tiny


def pinhole(x, y, z, view):
    """(column, row, depth) in patches of a 14x14, 90-degree level view, or None if it is out of the picture."""
    off_axis = math.atan2(x, y) - math.radians(30 * view)
    depth = math.hypot(x, y) * math.cos(off_axis)
    if depth > 0.05 and abs(math.tan(off_axis)) < 1 - 1e-5 and abs(z) < depth * (1 - 1e-5):
        return 7 + 7 * math.tan(off_axis), 7 - 7 * z / depth, depth


def bev_encoder(features=1, **settings):
    config = BEVConfig(**{"width": 1, "heads": 1, "points": 1, "blocks": 1, "depth_width": 2, **settings})
    return config, BEVEncoder(config, Features(encoder="", width=features, rig=PATCH_RIG, side=14))


@pytest.mark.parametrize(("x", "y"), [(2, 0), (0, 2), (-2, 4 / 3), (4 / 3, -10 / 3), (-8 / 3, -2)])
@torch.no_grad()
def test_a_marker_lands_in_its_own_cell(x, y):
    _, encoder = bev_encoder()
    patches, depth = torch.zeros(1, 12, 14, 14), torch.full((12, 14, 14), 7.0)
    for view in range(12):
        if seen := pinhole(x, y, 0.0, view):
            patches[0, view, 6:8, int(seen[0])], depth[view, 6:8, int(seen[0])] = 1, seen[2]
    encoder.blocks[0].value.weight.fill_(1)
    logits = encoder.depth.soft_bins(depth).clamp(min=1e-4).log().permute(0, 3, 1, 2)
    weights = encoder.depth.weights(logits, encoder.sight)
    assert weights.min() >= 0 and weights.max() <= 1 + 1e-6
    cells = encoder.blocks[0].sample(torch.zeros(1, 225, 1), patches.view(1, 12, 196, 1), encoder.sight, weights)
    assert divmod(int(cells.argmax()), 15) == (7 + round(y * 1.5), 7 + round(x * 1.5))


def bilinear(picture, column, row):
    """Patch centres are at half-integers, and outside the picture is zero."""
    centres = torch.arange(14) + 0.5
    across, down = (1 - (centres - column).abs()).clamp(min=0), (1 - (centres - row).abs()).clamp(min=0)
    return torch.einsum("r,c,rcd->d", down, across, picture.view(14, 14, -1))


def slow_sample(config, encoder, cells, patches):
    """Equations 4 and 5 for one panorama, a sample at a time. [cell, height, width]."""
    block, logits = encoder.blocks[0], encoder.depth.logits(patches[None])
    expected, values = torch.zeros(9, 2, 2, 2), block.value(patches).view(12, 196, 2, 2)
    for cell, (x, y) in enumerate(cell_centres(config)):
        for n, (z, plan) in enumerate(zip((-0.4, 1.2), block.plan(cells[cell]).view(2, 2, 2, 3), strict=True)):
            hits = {view: seen for view in range(12) if (seen := pinhole(x, y, z, view))}
            for view, (column, row, depth) in hits.items():
                inside = min(max(column, 0.5), 13.5), min(max(row, 0.5), 13.5)
                predicted = bilinear(logits[view].permute(1, 2, 0), *inside).softmax(0)
                weight = torch.cosine_similarity(predicted, encoder.depth.soft_bins(torch.tensor(depth)), dim=0)
                for head in range(2):
                    for (right, down, _), share in zip(plan[head], plan[head, :, 2].softmax(0), strict=True):
                        sample = bilinear(values[view, :, head], column + right, row + down)
                        expected[cell, n, head] += weight * share * sample / len(hits)
    return expected.flatten(2)


@pytest.mark.parametrize(("rows", "keep_heights", "skip"), [(2, False, True), (1, True, True), (2, True, False)])
def test_deformable_attention_equals_a_loop_in_values_and_gradients(rows, keep_heights, skip):
    torch.manual_seed(0)
    sizes = {"cells": 3, "heights": 2, "width": 4, "heads": 2, "points": 2, "depth_bins": 6}
    config, encoder = bev_encoder(3, keep_heights=keep_heights, **sizes)
    block, sight = tiny.open_gates(encoder).blocks[0], Sightlines(config, PATCH_RIG, skip)
    block.first = rows == 1
    cells, patches = torch.randn(rows, 9, 4, requires_grad=True), torch.randn(2, 12, 196, 3, requires_grad=True)
    found = block.sample(cells, patches, sight, encoder.depth.weights(encoder.depth.logits(patches), sight))
    expected = torch.stack([slow_sample(config, encoder, cells[row % rows], patches[row]) for row in range(2)])
    expected = expected.flatten(2) if keep_heights else expected.sum(2)
    assert expected.abs().sum() > 1
    assert_close(found, expected, atol=1e-4, rtol=1e-4)

    inputs = [cells, patches, *block.plan.parameters(), block.value.weight, *encoder.depth.parameters()]
    probe = torch.randn_like(found)
    for ours, slow in zip(*(torch.autograd.grad(out, inputs, probe) for out in (found, expected)), strict=True):
        assert slow.any()
        assert_close(ours, slow, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("rows", [1, 2])
@torch.no_grad()
def test_turning_the_scene_by_a_right_angle_turns_the_sampled_grid(rows):
    torch.manual_seed(0)
    _, encoder = bev_encoder(3, width=4, heads=2, points=2)
    block, patches = encoder.blocks[0], torch.randn(2, 12, 196, 3)
    block.first = rows == 1
    block.plan.bias.zero_()

    def grid(patches):
        weights = encoder.depth.weights(encoder.depth.logits(patches), encoder.sight)
        return block.sample(torch.randn(rows, 225, 4), patches, encoder.sight, weights).view(2, 15, 15, 4)

    # What lay north now lies east: the cell at (x, y) moves to (y, -x), and rows run along y.
    before, after = grid(patches), grid(patches[:, turned_cameras(PATCH_RIG, 1)])
    assert_close(after, before.transpose(1, 2).flip(1), atol=1e-5, rtol=1e-4)
    assert_close(after[:, 7, 12], before[:, 12, 7], atol=1e-5, rtol=1e-4)
    assert not torch.allclose(after, before, atol=0.01)


@torch.no_grad()
def test_a_panorama_alone_gets_the_bev_that_it_gets_in_a_batch():
    torch.manual_seed(0)
    _, encoder = bev_encoder(32, width=32, heads=2, points=2, blocks=3)
    encoder, patches = place(tiny.open_gates(encoder), torch.device("cpu"), torch.bfloat16), torch.randn(3, 12, 196, 32)
    assert (encoder(patches[:1])[0] == encoder(patches)[0][:1]).float().mean() > 0.9


@torch.no_grad()
def test_unknown_depth_is_not_learned_as_zero_metres():
    _, encoder = bev_encoder(cells=3)
    depth = torch.stack([torch.zeros(12, 196), torch.full((12, 196), 2.0)])
    _, loss = encoder(torch.randn(2, 12, 196, 1), depth)
    assert loss[0] == 0 and loss[1] > 0
