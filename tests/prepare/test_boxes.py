import math
import os
import pickle
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.scene import CLASSES, Scene
from bevinstructor.errors import InputError
from bevinstructor.prepare.boxes import read_boxes
from bevinstructor.prepare.build import prepare
from bevinstructor.prepare.pickles import MAX_BYTES, read_pickle
from tests.prepare.inputs import assert_names, viewpoint, write_hdf5, write_pickle

TABLE = Scene(key="house_a", scan="house", labels=(2,), boxes=((1, 2, -1, 0.5, 0.25, 1),))


@pytest.fixture
def file(inputs):
    return inputs.folder / "boxes_train.pkl"


def test_boxes_need_only_patches_and_come_back_by_their_centres(inputs, file, patches):
    write_pickle(file, [viewpoint("villa_d", gt_boxes=[], labels=[]), viewpoint()])
    prepare(boxes=[file], patches=patches, out=inputs.out, routes_per_shard=1)
    dataset = Dataset(inputs.out)
    split = dataset.box_split("boxes_train")
    assert (split.scenes, split.boxes, split.scans, len(split.shards)) == (2, 1, ("house", "villa"), 2)
    assert list(dataset.scenes("boxes_train")) == [Scene(key="villa_d", scan="villa", labels=(), boxes=()), TABLE]
    assert (dataset.store.keys, dataset.store.views, dataset.features.views) == (["house_a", "villa_d"], None, None)
    with pytest.raises(InputError, match=r"no box split train\. Choose from: boxes_train\."):
        dataset.scenes("train")


def test_boxes_join_the_routes_in_the_store_the_hashes_and_the_checks(inputs, patches):
    inputs.prepare(boxes=[write_pickle(inputs.folder / "unseen.pkl", [viewpoint("villa_d")])], patches=patches)
    dataset = Dataset(inputs.out)
    assert dataset.buildings() == {"R2R_train": ("house",), "R2R_val_unseen": ("villa",), "unseen": ("villa",)}
    assert "villa_d" in dataset.store.keys
    assert dataset.hashes().keys() >= dataset.buildings().keys()
    dataset.verify(dataset.buildings())
    shard = inputs.out / dataset.box_split("unseen").shards[0].name
    shard.write_bytes(shard.read_bytes().replace(b"0.25", b"0.75"))
    for use in (lambda: dataset.verify(["unseen"]), lambda: list(dataset.scenes("unseen"))):
        with pytest.raises(InputError, match="SHA-256"):
            use()


@pytest.mark.parametrize(
    ("name", "token", "parts"),
    [
        ("mp3d_train", "villa_a", ["split mp3d_train", "R2R_val_unseen: villa."]),
        ("mp3d_valunseen", "house_a", ["split R2R_train", "mp3d_valunseen: house."]),
        ("R2R_train", "house_a", ["R2R_train.json and", "R2R_train.pkl would both be", "Rename one"]),
        ("more", "house_q", ["lacks 1 of the 7", "house_q", "more.pkl"]),
    ],
)
def test_boxes_that_clash_with_the_other_inputs_are_refused(inputs, refused, patches, name, token, parts):
    refused(*parts, boxes=[write_pickle(inputs.folder / f"{name}.pkl", [viewpoint(token)])], patches=patches)


def test_a_leak_under_a_harmless_name_is_refused_at_training(inputs, patches):
    inputs.prepare(boxes=[write_pickle(inputs.folder / "mine.pkl", [viewpoint("villa_a")])], patches=patches)
    with pytest.raises(InputError, match="mine shares buildings with the held-out split R2R_val_unseen"):
        Dataset(inputs.out).refuse_leaks(["mine"])


@pytest.mark.parametrize("module", [b"numpy.core.multiarray", b"numpy._core.multiarray"])
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
def test_numpy_scalars_are_numbers(file, module, kind):
    entry = viewpoint(box=map(kind, viewpoint()["gt_boxes"][0]), labels=[np.int64(2)])
    file.write_bytes(pickle.dumps([entry], protocol=3).replace(b"numpy._core.multiarray", module))
    assert read_boxes(file) == [TABLE]


@pytest.mark.parametrize(
    ("yaw", "sizes"), [(math.pi, (4, 2)), (-math.pi / 2, (2, 4)), (math.pi / 6, (2 * 3**0.5 + 1, 2 + 3**0.5))]
)
def test_a_turned_box_becomes_the_one_around_it(file, yaw, sizes):
    [scene] = read_boxes(write_pickle(file, [viewpoint(box=(1, 2, 3, 4, 2, 0, yaw))]))
    assert scene.boxes[0] == pytest.approx((1, 2, 3, *sizes, 0))


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_pickles_code_is_named_and_not_run(file, refused, patches):
    marker = file.with_name("ran")
    write_pickle(file, [viewpoint(names=Call(os.mkdir, str(marker)))])
    refused(file, "mkdir", "not loaded", boxes=[file], patches=patches)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        ([viewpoint(gt_boxes=np.zeros((1, 7)))], ["multiarray._reconstruct", ".tolist()"]),
        ([viewpoint(names=np.dtype(object))], ["NumPy type O"]),
        ([viewpoint(names=Call(np.dtype, "V2000000000"))], ["NumPy type V2000000000"]),
        ([viewpoint(names=Call(np.dtype, ("f8", (10**8,))))], ["NumPy type tuple"]),
        ({"house_a": viewpoint()}, ["no list of viewpoints"]),
        ([], ["no list of viewpoints"]),
        ([{"token": "house_a"}], ["entry 1", "gt_boxes and labels"]),
        ([viewpoint("house")], ["'house'", "<scan>_<viewpoint>"]),
        ([viewpoint(), viewpoint("house_b"), viewpoint()], ["entries 1 and 3", "house_a"]),
        ([viewpoint(labels=[1, 2])], ["house_a", "1 gt_boxes but 2 labels"]),
        *[([viewpoint(labels=[label])], [f"label {label!r}", "0 to 16"]) for label in (-1, 17, 1.5, "chair")],
        ([viewpoint(box=(1, 1, 1, 1, 1, 1))], ["box 1", "7 finite numbers"]),
        *[([viewpoint(box=(1, 1, 1, 1, 1, 1, bad))], ["box 1", repr(bad)]) for bad in (math.nan, math.inf, None)],
        ([viewpoint(box=(1, 1, 1, 1, -2, 1, 0))], ["box 1", "size of -2 m"]),
    ],
)
def test_bad_content_is_named(file, refused, patches, content, parts):
    refused(write_pickle(file, content), *parts, boxes=[file], patches=patches)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'[{"token": "house_a"}]',
        pickle.dumps([viewpoint()])[:-9],
        pickle.BYTEARRAY8 + struct.pack("<Q", 2**40) + pickle.STOP,
        pickle.EMPTY_LIST + pickle.LONG_BINPUT + struct.pack("<I", 10**6) + pickle.STOP,
    ],
)
def test_a_cut_file_or_a_false_length_is_refused(file, refused, patches, content):
    file.write_bytes(content)
    refused(file, "not a whole pickle", "Copy it again", boxes=[file], patches=patches)


def test_a_file_is_refused_for_its_size_or_for_unfolding_far_beyond_it(file):
    shared = {"gt_boxes": viewpoint()["gt_boxes"] * 500, "labels": [0] * 500}
    with pytest.raises(InputError, match="repeats its lists"):
        read_boxes(write_pickle(file, [viewpoint(f"house_{number}", **shared) for number in range(500)]))
    os.truncate(file, MAX_BYTES + 1)
    with pytest.raises(InputError, match="over the 100 MB"):
        read_boxes(file)


WHOLE = pickle.dumps([viewpoint(box=np.arange(7.0)), viewpoint("house_b")], protocol=4)


@settings(max_examples=300)
@given(at=st.integers(0, len(WHOLE)), junk=st.binary(min_size=1, max_size=2))
def test_damage_is_never_a_crash(tmp_path_factory, at, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.pkl"
    path.write_bytes(WHOLE[:at] + junk + WHOLE[at + len(junk) :])
    try:
        read_boxes(path)
    except InputError as error:
        assert str(path) in str(error)


def test_a_missing_file_or_a_house_is_named(file):
    for path, part in ((file, "Check the path"), (file.with_suffix(".house"), "Give it to --houses")):
        with pytest.raises(InputError) as error:
            read_boxes(path)
        assert_names(error, path, part)


def test_real_boxes(real_data, inputs):
    file = real_data / "bsg/mp3d_valunseen.pkl"
    entries = read_pickle(file)
    patches = write_hdf5(inputs.folder / "patches.h5", {entry["token"]: np.ones((12, 1, 1)) for entry in entries})
    split = prepare(boxes=[file], patches=patches, out=inputs.out).boxes[file.stem]
    assert (split.scenes, split.boxes, len(split.scans)) == (476, 4854, 10)
    for scene, entry in zip(Dataset(inputs.out).scenes(file.stem), entries, strict=True):
        assert [CLASSES[label] for label in scene.labels] == entry["names"]
        centres = np.subtract(entry["object_center"], entry["location"])
        np.testing.assert_allclose(np.array(scene.boxes)[:, 2], centres[:, 2], atol=1e-4)
