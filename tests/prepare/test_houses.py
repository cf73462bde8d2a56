import csv
import itertools
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.scene import CLASSES
from bevinstructor.errors import InputError
from bevinstructor.prepare.build import prepare
from bevinstructor.prepare.house_files import MPCAT40, read_house
from tests.prepare.inputs import route, write_hdf5, write_json

# On the corridor of `inputs`, a and b are in region 0, c in 1, d in 2, and the excluded x in 3.
HOUSE = """ASCII 1.1
H  -  -  0 5 0 0 1 8 4 4 1  1  0 0 0 0 0  0 0 0  9 9 9  0 0 0 0 0
P  0 0 1 -  1 1 0  1 3 2  0 0 0 0
P  a  0 0  0  0 0 1.47  0 0 0 0 0
P  b  1 0  0  0 2 1.47  0 0 0 0 0
P  c  2 1  0  3 2 1.47  0 0 0 0 0
P  d  3 2  0  3 6 4.47  0 0 0 0 0
P  x  4 3  0  -1 0 1.47  0 0 0 0 0
C  0  1 wall  1 wall  0 0 0 0 0
C  1  2 office#chair  3 chair  0 0 0 0 0
C  2  3 tv  22 tv_monitor  0 0 0 0 0
C  3  4 bed  11 bed  0 0 0 0 0
O  0 0 0  0 1 1  1 0 0  0 1 0  2 2 1  0 0 0 0 0 0 0 0
O  1 0 -1  0 1 1  1 0 0  0 1 0  2 2 1  0 0 0 0 0 0 0 0
O  2 0 1  1 1 0.5  0 0 1  1 0 0  0.5 0.25 0.125  0 0 0 0 0 0 0 0
O  3 1 2  4 2 1.5  1 0 0  0 1 0  1 1 1  0 0 0 0 0 0 0 0
O  4 0 3  0 -6 1.5  1 0 0  0 1 0  1 1 1  0 0 0 0 0 0 0 0
O  5 -1 3  3 6 3.5  1 0 0  0 1 0  1 1 1  0 0 0 0 0 0 0 0
O  6 3 1  -2 0 0.5  1 0 0  0 1 0  1 1 1  0 0 0 0 0 0 0 0
O  7 2 1  3 16 3.5  1 0 0  0 1 0  1 1 1  0 0 0 0 0 0 0 0
E  0 2 0 0.1  1 1 0.5  0 0 0  2 2 1  0 0 0 0 0
"""


def write_house(folder, scan="house", text=HOUSE):
    path = folder / scan / "house_segmentations" / f"{scan}.house"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.fixture
def scans(inputs):
    for scan in ("house", "villa"):
        write_house(inputs.folder / "scans", scan)
    return inputs.folder / "scans"


def test_a_viewpoint_has_the_near_objects_of_its_own_and_linked_regions(inputs, scans, patches, log):
    prepare(houses=[scans], connectivity=inputs.connectivity, patches=patches, out=inputs.out)
    dataset = Dataset(inputs.out)
    assert dataset.buildings() == {"houses_train": ("house", "villa")}
    scenes = list(dataset.scenes("houses_train"))[:4]
    assert {scene.key: [CLASSES[label] for label in scene.labels] for scene in scenes} == {
        "house_a": ["chair", "bed"],
        "house_b": ["chair", "monitor"],
        "house_c": ["chair", "monitor", "bed"],
        "house_d": ["monitor", "bed"],
    }
    assert scenes[1].boxes[0] == (1, -1, -1, 0.5, 0.25, 1)
    assert "16 objects in 2 buildings, of which 12 are in the 17 classes and 4 outside them. Skipped 2" in log.text


def test_the_routes_decide_each_buildings_split(inputs, scans, patches, log):
    write_house(scans, "secret", "never read")
    routes = [inputs.train, inputs.unseen, shutil.copy(inputs.unseen, inputs.folder / "REVERIE_val_unseen.json")]
    routes.append(write_json(inputs.folder / "val_seen.json", [route(), route(2, "villa")]))
    manifest = inputs.prepare(routes=routes, houses=[scans, write_house(scans)], patches=patches)
    assert {name: split.scans for name, split in manifest.boxes.items()} == {
        "houses_train": ("house",),
        "houses_R2R_val_unseen": ("villa",),
        "houses_REVERIE_val_unseen": ("villa",),
    }
    assert "left out 1 buildings that no route is in: secret" in log.text


@given(seed=st.integers(0, 2**32))
def test_a_box_is_the_extent_of_its_eight_corners(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    axes, halves = np.linalg.qr(rng.normal(size=(3, 3))).Q, rng.random(3)
    numbers = " ".join(map(str, [*axes[0], *axes[1], *halves]))
    path = write_house(tmp_path_factory.getbasetemp(), text=HOUSE.replace("0 0 1  1 0 0  0.5 0.25 0.125", numbers))
    corners = np.array(list(itertools.product((-1, 1), repeat=3))) * halves @ axes
    assert read_house(path).objects[0].box == pytest.approx((1, 1, 0.5, *np.ptp(corners, axis=0)))


@pytest.mark.parametrize(
    "text", ["\ufeff" + HOUSE.replace("\n", " \r\n"), "\n" + HOUSE.replace("  ", "\t").replace("\n", "\n\n").rstrip()]
)
def test_other_editors_give_the_same_house(tmp_path, text):
    assert read_house(write_house(tmp_path, "other", text)) == read_house(write_house(tmp_path))


def test_every_cut_that_loses_anything_is_refused(tmp_path):
    for length in range(HOUSE.index("\nE ") + 2):
        with pytest.raises(InputError, match="Copy the file again"):
            read_house(write_house(tmp_path, text=HOUSE[:length]))


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("ASCII 1.1", "ASCII 1.0", ["'ASCII 1.0'", "house_segmentations"]),
        ("1 8 4 4", "1 9 4 4", ["has 8 objects", "counts 9"]),
        ("P  b  1 0", "P  b  1 hall", ["line 5", "its region"]),
        ("O  2 0 1", "O  2 0 9", ["line 15", "listed category"]),
        ("0.5 0.25", "0.5 nan", ["line 15", "nan"]),
        ("0.5 0.25", "0.5 -0.25", ["line 15", "0 or more"]),
        ("0.5  0 0 1  1 0 0", "0.5  0 0 1  0 0 1", ["line 15", "unit axes"]),
        ("\nP  ", "\nP  0", ["none of the viewpoints", "house_connectivity.json"]),
    ],
)
def test_a_bad_house_is_named(inputs, refused, patches, old, new, parts):
    path = write_house(inputs.folder, text=HOUSE.replace(old, new))
    refused(path, *parts, houses=[path], patches=patches)


def test_houses_that_cannot_be_placed_are_refused(inputs, refused, scans, patches):
    flat, twin = write_house(inputs.folder, "flat"), write_house(inputs.folder)
    refused(inputs.connectivity, "nor a folder with one", houses=[inputs.connectivity], patches=patches)
    refused("missing.house is not", houses=[scans / "missing.house"], patches=patches)
    refused(twin, "both the building house", houses=[scans, twin], patches=patches)
    refused("No route is in", "(flat)", houses=[flat], patches=patches)
    refused(flat, "flat_connectivity.json", routes=[], houses=[flat], patches=patches)


def test_real_house(real_data, inputs, log):
    graph = json.loads((real_data / "connectivity/17DRP5sb8fy_connectivity.json").read_bytes())
    keys = [f"17DRP5sb8fy_{point['image_id']}" for point in graph if point["included"]]
    patches = write_hdf5(inputs.folder / "patches.h5", dict.fromkeys(keys, np.ones((12, 1, 1))))
    prepare(houses=[real_data / "house"], connectivity=real_data / "connectivity", patches=patches, out=inputs.out)
    assert "187 objects in 1 buildings, of which 80 are in the 17 classes and 107 outside them. Skipped 4" in log.text
    scenes = list(Dataset(inputs.out).scenes("houses_train"))
    assert [scene.key for scene in scenes] == sorted(keys)
    assert len({box[3:] for scene in scenes for box in scene.boxes}) == 80
    doors = {box[3:] for scene in scenes for label, box in zip(scene.labels, scene.boxes, strict=True) if label == 1}
    assert [height for _, _, height in doors] == pytest.approx([2.05] * 9, abs=0.2)


def test_real_category_numbers(real_data):
    with (real_data / "house/mpcat40.tsv").open() as file:
        names = {int(row["mpcat40index"]): row["mpcat40"] for row in csv.DictReader(file, delimiter="\t")}
    assert all(name in names[index].split("_") for name, index in zip(CLASSES, MPCAT40, strict=True))
