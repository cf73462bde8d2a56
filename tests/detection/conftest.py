import pickle

import numpy as np
import pytest

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.scene import CLASSES
from bevinstructor.demo.building import make_building
from bevinstructor.prepare.build import prepare
from bevinstructor.recipes import load_detector_config
from bevinstructor.training.detector_plan import make_detector_plan

SETTINGS = """
    steps=4 batch=4 precision=fp32 device=cpu log_every=1 checkpoint_every=2 validation.every=1000 optim.lr=0.01
    model.bev.cells=5 model.bev.radius_m=1.25 model.bev.heights=2 model.bev.height_range_m=-0.8,0.6 model.bev.width=16
    model.bev.heads=2 model.bev.points=2 model.bev.blocks=1 model.bev.neck=16 model.bev.depth_bins=8
    model.bev.depth_width=8 model.head.width=32 model.head.heads=2 model.head.queries=8 model.head.convolutions=1
    model.head.blocks=1
""".split()  # noqa: SIM905


def records(building):
    """Each viewpoint with the object beside it, in BEV-Scene-Graph's layout."""
    for node, viewpoint in enumerate(building.viewpoints):
        low, high = building.objects_V23[node] - building.cameras_V3[node]
        (x, y, _), size = building.rotation_33 @ (low + high) / 2, np.abs(building.rotation_33) @ (high - low)
        label, box = int(building.kinds_V[node]) % 3, np.array([x, y, low[2], *size, 0]).tolist()
        yield {"token": f"{building.scan}_{viewpoint}", "labels": [label], "names": [CLASSES[label]], "gt_boxes": [box]}


@pytest.fixture(scope="session")
def prepare_boxes(world, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("boxes"), np.random.default_rng(0).spawn(3)[0]
    first, second, unseen = (list(records(make_building(f"demo{number:03}", rng))) for number in range(3))
    files = {folder / "boxes_train.pkl": first + second, folder / "boxes_unseen.pkl": unseen}
    for path, content in files.items():
        path.write_bytes(pickle.dumps(content))

    def make(depth=world.depth, patches=world.patches, **options):
        out, routes = tmp_path_factory.mktemp("data"), list(world.routes.values())
        prepare(routes, world.connectivity, world.views, out, patches, depth, boxes=list(files), **options)
        return Dataset(out)

    return make


@pytest.fixture(scope="session")
def boxed(prepare_boxes):
    return prepare_boxes(patch_encoder="demo")


@pytest.fixture(scope="session")
def detector_settings(boxed):
    return [*SETTINGS, f"data={boxed.folder}"]


@pytest.fixture
def detector_plan(detector_settings, tmp_path_factory):
    def make(*more):
        out = f"out={tmp_path_factory.mktemp('run')}"
        return make_detector_plan(load_detector_config("bev_cpu", [*detector_settings, out, *more]))

    return make
