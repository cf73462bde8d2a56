import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from bevinstructor.config import BEVConfig
from bevinstructor.data.features import Features
from bevinstructor.data.observations import observe
from bevinstructor.data.route import Route, Step
from bevinstructor.geometry import PATCH_RIG, VIEW_RIG, arrival_headings
from bevinstructor.models.attention import Norm, look_up
from bevinstructor.models.bev.encoder import BEVEncoder
from bevinstructor.models.bev.grid import cell_centres
from bevinstructor.models.encoder import RouteEncoder
from bevinstructor.models.fusion import agent_frame
from tests import tiny

ANGLES = st.floats(-math.pi, math.pi)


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


@torch.no_grad()
def test_deformable_attention_equals_a_loop_over_equations_4_and_5():
    torch.manual_seed(0)
    config, encoder = bev_encoder(3, cells=3, heights=2, width=4, heads=2, points=2, depth_bins=6)
    block, cells, patches = tiny.open_gates(encoder).blocks[0], torch.randn(2, 9, 4), torch.randn(2, 12, 196, 3)
    logits = encoder.depth.logits(patches)
    found = block.sample(cells, patches, encoder.sight, encoder.depth.weights(logits, encoder.sight))[1]

    expected, values = torch.zeros(9, 2, 2), block.value(patches[1]).view(12, 196, 2, 2)
    for cell, (x, y) in enumerate(cell_centres(config)):
        for z, plan in zip((-0.4, 1.2), block.plan(cells[1, cell]).view(2, 2, 2, 3), strict=True):
            hits = {view: seen for view in range(12) if (seen := pinhole(x, y, z, view))}
            for view, (column, row, depth) in hits.items():
                inside = min(max(column, 0.5), 13.5), min(max(row, 0.5), 13.5)
                predicted = bilinear(logits[12 + view].permute(1, 2, 0), *inside).softmax(0)
                weight = torch.cosine_similarity(predicted, encoder.depth.soft_bins(torch.tensor(depth)), dim=0)
                for head in range(2):
                    for (right, down, _), share in zip(plan[head], plan[head, :, 2].softmax(0), strict=True):
                        sample = bilinear(values[view, :, head], column + right, row + down)
                        expected[cell, head] += weight * share * sample / len(hits)
    assert expected.abs().sum() > 1
    assert_close(found, expected.flatten(1), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_unknown_depth_is_not_learned_as_zero_metres():
    _, encoder = bev_encoder(cells=3)
    depth = torch.stack([torch.zeros(12, 196), torch.full((12, 196), 2.0)])
    _, loss = encoder(torch.randn(2, 12, 196, 1), depth)
    assert loss[0] == 0 and loss[1] > 0


@given(ANGLES, ANGLES, st.sampled_from([1.0, -1.0]))
def test_a_cell_keeps_its_bearing_from_the_agent(heading, relative, side):
    cell = torch.tensor([[math.sin(heading + relative), math.cos(heading + relative)]])
    place = agent_frame(cell, torch.tensor([heading]), torch.tensor([side]))[0, 0]
    assert_close(place, torch.tensor([side * math.sin(relative), math.cos(relative)]))


@given(st.integers(0, 35), st.floats(-0.26, 0.26), st.floats(-0.26, 0.26), st.integers(-2, 2))
def test_a_bearing_lands_in_the_nearest_view(view, across, up, laps):
    bearing, pitch = math.radians(view % 12 * 30) + across + laps * math.tau, math.radians(view // 12 * 30 - 30) + up
    assert VIEW_RIG.nearest_view(bearing, pitch) == view


def test_a_left_turn_is_encoded_as_left(data, plan_for):
    key = next(data.routes("demo_train")).steps[0].key
    north_then_west = [(0, 0, 0), (0, 2, 0), (-3, 2, 0)]
    headings = arrival_headings(north_then_west, 0.0)
    steps = [Step(key=key, position=p, heading=h) for p, h in zip(north_then_west, headings, strict=True)]
    route = Route(id="1", scan="s", steps=steps)
    seen = observe([route, route], data, plan_for().config.model, mirrored=[False, True])
    ahead, left, right = [1.0, 0, 1, 0], [0.0, -1, 1, 0], [0.0, 1, 1, 0]
    assert_close(seen.action_angles_S4[[0, 1, 3, 4]], torch.tensor([ahead, left, ahead, right]))
    assert seen.action_view_S[[0, 1, 4]].tolist() == [12, 21, 21]  # level north, level west
    assert_close(seen.view_angles_SV4[[1, 2, 4], 21], torch.tensor([left, ahead, right]))
    assert seen.stop_S.tolist() == [False, False, True] * 2
    assert len(seen.views_UVF) == 1


ROWS = {
    "perspective": (["model.bev.enabled=false"], True, False),
    "bev": (["model.perspective=false"], False, True),
    "concat": (["model.fusion=concat"], True, True),
    "add": (["model.fusion=add"], True, True),
    "fused": ([], True, True),
    "fused as in the paper": (["model.queries_see_views=false", "model.route_blocks=0"], True, True),
    "no depth": (["model.bev.depth_consistency=false"], True, True),
}


@pytest.mark.parametrize("row", ROWS)
def test_each_ablation_sees_what_it_should_and_has_no_idle_weights(row, plan_for, data):
    settings, sees_views, sees_patches = ROWS[row]
    config = plan_for(*settings).config.model
    encoder = tiny.open_gates(RouteEncoder(config, data.features))
    seen = observe(list(data.routes("demo_train"))[:2], data, config.model_copy(update={"bev": BEVConfig()}))
    seen.views_UVF, seen.patches_UKNF = (x.float().requires_grad_() for x in (seen.views_UVF, seen.patches_UKNF))
    tokens = encoder(seen)[0].tokens_BPD
    (tokens * torch.randn_like(tokens)).sum().backward()
    assert (seen.views_UVF.grad is not None, seen.patches_UKNF.grad is not None) == (sees_views, sees_patches)
    assert [name for name, p in encoder.named_parameters() if p.grad is None or not p.grad.any()] == []


def test_gradients_keep_summing_over_many_rows_in_bf16():
    norm, rows = Norm(8).bfloat16(), torch.randn(20_000, 8).bfloat16()
    table = torch.zeros(1, 8, dtype=torch.bfloat16, requires_grad=True)
    (norm(rows) + look_up(table, torch.zeros(20_000, dtype=torch.long))).sum().backward()
    for gradient in (norm.bias.grad, table.grad[0]):
        assert_close(gradient.float(), torch.full((8,), 20_000.0), atol=0, rtol=0.01)
