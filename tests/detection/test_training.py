import pickle

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from bevinstructor.data.scene import Scene
from bevinstructor.errors import InputError
from bevinstructor.inference.detector import evaluate
from bevinstructor.inference.saved import DetectorCard, load_weights
from bevinstructor.models.detection.model import DetectorModel
from bevinstructor.prepare.build import prepare
from bevinstructor.recipes import load_config, load_detector_config
from bevinstructor.training.detector_plan import make_detector_plan
from bevinstructor.training.detector_task import DetectorTask
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_rank")


def depth_error(folder, data):
    """Metres between the depth network's mean and the depth map, in the unseen building and the bins' reach."""
    card = DetectorCard.read(folder)
    model = DetectorModel(card.model, card.features.patches).eval()
    load_weights(dict(model.named_parameters()), folder)
    depth, logits = model.encoder["bev"].depth, []
    depth.conv.register_forward_hook(lambda *call: logits.append(call[-1].detach()))
    rows = data.store.rows([scene.key for scene in data.scenes("boxes_unseen")])
    model.find(torch.tensor(data.store.patches[rows]))
    found = logits[0].movedim(1, -1).softmax(-1) @ ((torch.arange(depth.bins) + 0.5) * depth.bin_m)
    true = data.store.depth[rows].ravel()
    return np.abs(found.numpy().ravel() - true)[true < depth.bins * depth.bin_m].mean()


def test_the_detector_finds_objects_in_an_unseen_building_and_needs_its_patches(detector_plan, boxed):
    model = tiny.train(detector_plan("steps=250", "batch=8", "optim.lr=0.005"))
    own, wrong = (evaluate(model, boxed.folder, "boxes_unseen", more) for more in ([], ["control=wrong_patches"]))
    assert own["boxes"] == own["viewpoints"] == boxed.box_split("boxes_unseen").scenes
    assert own["map25"] > max(0.2, 3 * wrong["map25"])


def test_depth_maps_lower_the_depth_error(detector_plan, boxed, prepare_boxes):
    errors = [
        depth_error(tiny.train(detector_plan("steps=60", "box_depth=false", f"data={data.folder}")), boxed)
        for data in (boxed, prepare_boxes(depth=None))
    ]
    assert errors[0] < 0.75 * errors[1]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_resume_equals_an_unbroken_run(precision, detector_plan):
    whole, broken = (detector_plan(f"precision={precision}", "model.feature_dropout=0.2") for _ in range(2))

    def interrupt(entry):
        if entry.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        broken.train(torch.device("cpu"), interrupt)
    assert_close(*(load_file(tiny.train(plan) / "model.safetensors") for plan in (whole, broken)), atol=0, rtol=0)


def test_viewpoints_without_boxes_or_depth_still_use_every_weight(detector_plan, prepare_boxes):
    """ZeRO-2 needs that of every rank."""
    task = DetectorTask(detector_plan(f"data={prepare_boxes(depth=None).folder}", "model.bev.blocks=2"))
    task.batcher.scenes = [Scene(key=task.val_keys[0], scan="s", labels=(), boxes=())]
    sum(task.model(*task.batcher.batch([(0, 0)]).inputs).values()).backward()
    assert [name for name, p in task.model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


def test_validation_buildings_never_train(detector_plan):
    plan = detector_plan()
    assert len(plan.card.buildings) == 1
    assert {key.partition("_")[0] for key in DetectorTask(plan).val_keys} == {"demo000", "demo001"} - {
        *plan.card.buildings
    }


def test_the_papers_recipe_counts_in_epochs_and_trains(boxed, tmp_path):
    settings = [f"data={boxed.folder}", f"out={tmp_path}", "batch=2", "device=cpu"]
    plan = make_detector_plan(load_detector_config("bev_paper", settings))
    assert plan.config.steps == 250 * plan.facts["train_viewpoints"]
    assert make_detector_plan(load_detector_config("bev_paper", [*settings, "steps=7"])).config.steps == 7
    task = DetectorTask(plan)
    loss = sum(task.model(*next(task.batches(0))[0].inputs).values())
    loss.backward()
    assert loss.isfinite() and task.model.encoder["bev"].blocks[5].value.weight.grad.any()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("splits.train=boxes_unseen", "boxes_unseen is a held-out split"),
        ("splits.train=demo_train", "no box split demo_train. Choose from: boxes_train"),
        ("splits.val=boxes_train", "both splits.train and splits.val"),
        ("model.bev.radius_m=0.01", "No box of boxes_train lies within"),
        ("model.bev.centre_m=5", "centre_m is .*Give two numbers"),
        ("model.head.heads=3", "width is 32, which 3 heads"),
    ],
)
def test_refusals(setting, message, detector_plan):
    with pytest.raises(InputError, match=message):
        detector_plan(setting)


def test_a_viewpoint_in_two_splits_is_refused(detector_plan, world, tmp_path):
    with h5py.File(world.patches) as file:
        records = [{"token": key, "labels": [0], "gt_boxes": [[1, 0, 0, 1, 1, 1, 0]]} for key in file]
    (tmp_path / "train.pkl").write_bytes(pickle.dumps(records))
    (tmp_path / "val.pkl").write_bytes(pickle.dumps(records[:1]))
    prepare(boxes=list(tmp_path.glob("*.pkl")), patches=world.patches, out=tmp_path / "data")
    with pytest.raises(InputError, match=f"train and val both have the viewpoint {records[0]['token']}"):
        detector_plan(f"data={tmp_path / 'data'}", "splits.val=val")


def test_data_without_boxes_and_recipes_of_the_other_kind_are_refused(detector_plan, data):
    with pytest.raises(InputError, match="Prepare it with --boxes or --houses"):
        detector_plan(f"data={data.folder}")
    with pytest.raises(InputError, match="Run it with `bevinstructor bev train`"):
        load_config("bev_paper")
    with pytest.raises(InputError, match="Run it with `bevinstructor train`"):
        load_detector_config("r2r_cpu")
