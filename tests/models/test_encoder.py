import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from bevinstructor.config import BEVConfig
from bevinstructor.data.observations import observe
from bevinstructor.data.route import Route, Step
from bevinstructor.geometry import VIEW_RIG, arrival_headings
from bevinstructor.models.attention import Dropout, Norm, look_up
from bevinstructor.models.encoder import RouteEncoder
from bevinstructor.models.fusion import agent_frame
from tests import tiny

ANGLES = st.floats(-math.pi, math.pi)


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


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_at_every_place_and_keeps_the_mean(share):
    torch.manual_seed(0)
    drop, ones = Dropout(share), torch.ones(20_001, 3)
    dropped = drop(ones)
    for lane in range(4):
        assert (dropped.flatten()[lane::4] == 0).float().mean() == pytest.approx(share, abs=0.015)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert torch.equal(drop.eval()(ones), ones)
