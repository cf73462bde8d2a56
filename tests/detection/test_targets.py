import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from bevinstructor.config import BEVShape
from bevinstructor.data.scene import Scene
from bevinstructor.data.scene_batches import SceneBatcher, Truth, box_depth, in_range, turned_boxes, turned_cameras
from bevinstructor.evaluation.detection import iou
from bevinstructor.geometry import PATCH_RIG, Rig
from bevinstructor.models.detection.head import Found
from bevinstructor.models.detection.losses import NO_MATCH, detection_losses, match, overlaps

BOXES = st.tuples(*[st.floats(-4, 4)] * 3, *[st.floats(0.1, 3)] * 3)
INVERSE = (1 / (PATCH_RIG.rays(14, 14).reshape(-1, 3).T + 1e-9)).astype(np.float32)


def scene(*boxes):
    return Scene(key="k", scan="s", labels=range(len(boxes)), boxes=boxes)


@given(BOXES, BOXES)
def test_the_loss_and_the_metric_agree_on_overlap(a, b):
    plain, general = overlaps(torch.tensor(a).double(), torch.tensor(b).double())
    assert plain == pytest.approx(iou(a, b)[0, 0], abs=1e-5)
    assert -1 < general <= plain + 1e-9


def test_generalised_overlap_by_hand():
    a, b = torch.tensor([[0.0, 0, 0, 1, 1, 1], [3, 0, 0, 1, 1, 1]])
    assert_close(torch.stack(overlaps(a, b)), torch.tensor([0, -0.5]))  # two cubes fill half of their hull


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 4))
def test_matching_is_the_cheapest_of_all_pairings(seed, queries, boxes):
    rng = np.random.default_rng(seed)
    cost = np.where(rng.random((queries, boxes)) < 0.3, NO_MATCH, rng.random((queries, boxes)))
    _, query, box = (part.tolist() for part in match(torch.tensor(cost)[None]))
    square = np.pad(cost, [(0, 4 - queries), (0, 4 - boxes)], constant_values=NO_MATCH)
    best = min(square[range(4), order].sum() for order in itertools.permutations(range(4)))
    assert len(set(query)) == len(query) == len(set(box))
    assert cost[query, box].sum() + (4 - len(query)) * NO_MATCH == pytest.approx(best, abs=1e-6)


def test_one_query_is_rewarded_for_a_box_and_its_double_is_not():
    box = torch.tensor([0.0, 0, 0, 1, 1, 1])
    boxes, scores = torch.stack([box + 0.1, box, box])[None], torch.zeros(1, 3, requires_grad=True)
    found = Found(torch.zeros(1, 1, 2), torch.tensor([[1, 1, 0]]), torch.zeros(1, 3, 2), boxes, boxes, scores)
    truth = Truth(torch.tensor([[1, 0]]), torch.stack([box, box])[None], torch.tensor([[True, False]]), None)
    losses = detection_losses(found, truth, torch.zeros(1, 2), 1.0)
    losses["score"].backward()
    assert (scores.grad < 0).tolist() == [[False, True, False]]
    assert losses["box"] == 0


def test_a_box_gives_its_front_faces_depth_to_the_patches_that_see_it():
    near, far = (0, 3, 0, 2, 1, 2), (0, 6, 0, 40, 1, 1)
    depth = box_depth(np.array([far, near], np.float32), INVERSE).reshape(12, 14, 14)
    assert depth[0, 7].round(4).tolist() == [5.5] * 4 + [2.5] * 6 + [5.5] * 4
    assert not depth[0, 0].any() and not depth[6].any()


@given(st.lists(BOXES, max_size=3), st.integers(0, 3))
def test_turned_boxes_are_where_the_turned_cameras_see_them(boxes, quarters):
    seen, turned = (box_depth(turned_boxes(scene(*boxes), q).boxes, INVERSE).reshape(12, -1) for q in (0, quarters))
    assert (np.abs(seen[turned_cameras(PATCH_RIG, quarters)] - turned) > 1e-3).mean() < 0.02  # rays that graze an edge


def test_a_forward_camera_is_never_turned():
    rig = Rig(headings=(0,), elevations=(0,), hfov=1, vfov=1)
    assert [turned_cameras(rig, quarters) for quarters in range(4)] == [[0], None, None, None]


def test_the_range_is_the_grids_square_at_any_height():
    boxes = turned_boxes(scene((4.9, 9.9, 8, 1, 1, 1), (5.1, 5, 0, 1, 1, 1), (0, -0.1, 0, 1, 1, 1)))
    assert in_range(boxes, BEVShape(centre_m=(0, 5))).labels.tolist() == [0]


@pytest.mark.parametrize(("workers", "accumulation"), [(2, 1), (1, 3), (2, 2)])
def test_a_step_holds_the_same_viewpoints_however_it_is_shared(workers, accumulation, detector_plan, boxed):
    scenes = list(boxed.scenes("boxes_train"))

    def step(config, start, skip):
        batcher = SceneBatcher(boxed, config, scenes)
        ranks = (next(itertools.islice(batcher.steps(rank, start), skip, None)) for rank in range(config.workers))
        return sorted(box for parts in ranks for part in parts for box in part.truth.box_UB6[:, 0].tolist())

    shared = detector_plan("batch=7", f"workers={workers}", f"accumulation={accumulation}").config
    assert step(shared, 9, 0) == step(detector_plan("batch=7").config, 0, 9) != step(shared, 8, 0)


def test_a_depth_map_outranks_the_boxes(detector_plan, boxed, prepare_boxes):
    config, scenes = detector_plan().config, list(boxed.scenes("boxes_train"))
    mapped, rough = (SceneBatcher(data, config, scenes).batch([(0, 1)]) for data in (boxed, prepare_boxes(depth=None)))
    mapped, rough = mapped.truth.depth_UKN.float(), rough.truth.depth_UKN
    assert (mapped > 0).all() and 0 < (rough > 0).float().mean() < 0.5
    aligned, quarter_off = ((mapped.roll(shift, 1) - rough)[rough > 0].abs().median() for shift in (0, 3))
    assert aligned < quarter_off / 2  # so boxes and maps were turned alike
