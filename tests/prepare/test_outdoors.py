import numpy as np
import pytest

from bevinstructor.data.dataset import Dataset
from bevinstructor.geometry import Rig
from tests.prepare.inputs import described, write_hdf5, write_json

CAMERA = Rig(headings=(0,), elevations=(0,), hfov=1.5, vfov=1)
KEYS = ["ntsw_rgb_0", "rgb_0", "rgb_1", "rgb_2"]


@pytest.fixture
def street(inputs):
    """The options that prepare three training pictures and one test picture."""
    root = inputs.folder / "street"
    images = [{"id": number, "file_name": f"./rgb/{number}.jpg", "goal": [1, 2]} for number in range(3)]
    captions = [{"id": number, "image_id": number, "caption": "Walk on."} for number in range(3)]
    train = write_json(root / "train.json", {"images": images, "annotations": captions})
    (test := root / "ntsw/info.csv").parent.mkdir()
    test.write_text(",file_name,instruction,description,goal,image_id\n0,./rgb/0.jpg,Stop.,A car.,[-0.5  3.],7\n")
    write_hdf5(inputs.views, dict.fromkeys(KEYS, np.ones((1, 4))), described(CAMERA, 4))
    return {"routes": [], "connectivity": None, "urbanwalk": [train, test], "pictures": root}


def test_samples_become_splits_of_one_step_routes(inputs, street):
    manifest = inputs.prepare(**street)
    assert {name: split.routes for name, split in manifest.splits.items()} == {"train": 2, "val": 1, "test_ntsw": 1}
    dataset = Dataset(inputs.out)
    [route] = dataset.routes("test_ntsw")
    assert ([step.key for step in route.steps], route.goal) == (["ntsw_rgb_0"], (-0.5, 3, 0))
    assert (dataset.store.keys, dataset.features.views.rig) == (KEYS, CAMERA)
    dataset.refuse_leaks(["train"])


def test_another_pictures_folder_is_named_as_the_cause(inputs, refused, street):
    refused("lacks 4 of the 4", "street_ntsw_rgb_0", f"under {inputs.folder}", **street | {"pictures": inputs.folder})


def test_a_file_given_to_the_wrong_option_is_pointed_to_the_right_one(inputs, refused, street):
    for file in street["urbanwalk"]:
        refused(file, "Give it to --urbanwalk", routes=[file])
    refused(inputs.train, "Give it to --routes", **street | {"urbanwalk": [inputs.train]})
