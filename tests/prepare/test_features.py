import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.features import Features
from bevinstructor.errors import InputError
from bevinstructor.geometry import PATCH_RIG, Rig
from bevinstructor.prepare.feature_files import open_features
from tests.prepare.inputs import described, features, tsv_lines, write_hdf5, write_tsv

USED = ["house_a", "house_b", "house_c", "house_d", "villa_a", "villa_b"]


def stacked(arrays):
    return np.stack([arrays[key] for key in USED])


def test_only_visited_panoramas_are_stored_and_each_once(inputs):
    inputs.prepare()
    dataset = Dataset(inputs.out)
    assert dataset.store.keys == USED
    np.testing.assert_array_equal(dataset.store.views, stacked(features(36, 4)).astype(np.float16), strict=True)
    assert (dataset.store.patches, dataset.store.depth, dataset.features.patches) == (None, None, None)
    assert dataset.features.views.encoder == "unnamed:" + hashlib.sha256(inputs.views.read_bytes()).hexdigest()[:12]


def test_patches_keep_their_order_and_depth_becomes_metres(inputs, log):
    patches, depth = features(12, 9, 5), features(12, 3, 3)
    inputs.prepare(
        patches=write_hdf5(inputs.folder / "patches.h5", patches),
        depth=write_hdf5(inputs.folder / "depth.h5", depth),
        view_encoder="vit",
        patch_encoder="clip",
    )
    dataset = Dataset(inputs.out)
    spec = dataset.features
    assert (spec.views.encoder, spec.views.width, spec.views.side, len(spec.views.rig)) == ("vit", 4, 1, 36)
    assert (spec.patches.encoder, spec.patches.width, spec.patches.side, len(spec.patches.rig)) == ("clip", 5, 3, 12)
    np.testing.assert_array_equal(dataset.store.patches, stacked(patches).astype(np.float16))
    np.testing.assert_allclose(dataset.store.depth, 10 * stacked(depth).reshape(6, 12, 9), rtol=1e-3)
    assert log.text == ""


def test_depth_that_looks_like_metres_is_pointed_out(inputs, log):
    depth = write_hdf5(inputs.folder / "depth.h5", dict.fromkeys(USED, np.full((12, 2, 2), 2.5)))
    inputs.prepare(patches=write_hdf5(inputs.folder / "patches.h5", features(12, 4, 2)), depth=depth)
    assert "median depth of 25 m" in log.text


@pytest.mark.parametrize(("asked", "kept"), [(None, 768), (1768, 1768), (10, 10)])
def test_hamt_logits_are_dropped_unless_asked_for(inputs, log, asked, kept):
    views = {key: array.astype(np.float64) for key, array in features(36, 1768).items()}
    write_hdf5(inputs.views, views)
    assert inputs.prepare(view_width=asked).features.views.width == kept
    np.testing.assert_array_equal(Dataset(inputs.out).store.views, stacked(views)[..., :kept].astype(np.float16))
    assert ("dropping the logits" in log.text) == (asked is None)


@pytest.mark.parametrize(
    ("start", "newline", "quote"), [("", "\n", ""), ("\ufeff", "\r\n", '"'), ("\ufeff\n", "\n\t\t\t\t\t\n", "")]
)
def test_tsv_gives_the_same_store_as_hdf5(inputs, start, newline, quote):
    views = features(36, 2048)
    tsv = inputs.folder / "views.tsv"
    lines = ["\t".join(quote + cell + quote for cell in line.split("\t")) for line in tsv_lines(views)]
    tsv.write_bytes((start + newline.join(lines)).encode())
    from_hdf5 = inputs.prepare(views=write_hdf5(inputs.views, views), out=inputs.folder / "other")
    assert inputs.prepare(views=tsv).store == from_hdf5.store


def with_value(value):
    array = np.zeros((36, 4), np.float32)
    array[17, 2] = value
    return array


@pytest.mark.parametrize("kind", ["hdf5", "tsv"])
@pytest.mark.parametrize(
    ("array", "parts"),
    [
        (None, ["lacks 1 of the 6", "R2R_train.json, route 1", "Give features"]),
        (np.zeros((36, 5), np.float32), ["(36, 5)", "(36, 4)", "one encoder"]),
        (with_value(np.nan), ["NaN in view 17", "Extract"]),
        (with_value(-np.inf), ["infinity in view 17", "Extract"]),
        (with_value(7e4), ["70000 in view 17", "float16", "Scale"]),
    ],
)
def test_a_bad_panorama_is_named(inputs, refused, kind, array, parts):
    views = {key: value for key, value in (features(36, 4) | {"house_a": array}).items() if value is not None}
    path = inputs.folder / f"bad.{kind}"
    views = write_hdf5(path, views) if kind == "hdf5" else write_tsv(path, tsv_lines(views))
    refused(path, "house_a", *parts, views=views)


@pytest.mark.parametrize(
    ("option", "shape"),
    [
        ("views", (12, 4)),
        ("views", (36, 0)),
        ("views", (12, 4, 2)),
        ("patches", (36, 4)),
        ("patches", (12, 5, 2)),
        ("depth", (12, 3, 2)),
    ],
)
def test_a_file_of_the_wrong_shape_is_refused(inputs, refused, option, shape):
    files = {"patches": write_hdf5(inputs.folder / "patches.h5", features(12, 4, 2))}
    files[option] = write_hdf5(inputs.folder / "bad.h5", features(*shape))
    refused(files[option], "house_a", shape, f"--{option} needs", **files)


def test_depth_of_another_size_is_resampled_and_stays_unknown_where_it_was(inputs):
    depth = write_hdf5(inputs.folder / "depth.h5", dict.fromkeys(USED, np.tile([[0.1, 0], [0.3, 0.4]], (12, 1, 1))))
    inputs.prepare(patches=write_hdf5(inputs.folder / "patches.h5", features(12, 16, 2)), depth=depth)
    assert Dataset(inputs.out).store.depth[0, 0].tolist() == [1, 1, 0, 0] * 2 + [3, 3, 4, 4] * 2


def test_negative_depth_is_refused(inputs, refused):
    patches = write_hdf5(inputs.folder / "patches.h5", features(12, 4, 2))
    depth = write_hdf5(inputs.folder / "depth.h5", features(12, 2, 2) | {"villa_b": -np.ones((12, 2, 2))})
    refused(depth, "villa_b", "-10 m", "Write 0", patches=patches, depth=depth)


def test_missing_depth_is_unknown(inputs, log):
    patches = write_hdf5(inputs.folder / "patches.h5", features(12, 4, 2))
    inputs.prepare(patches=patches, depth=write_hdf5(inputs.folder / "depth.h5", {"house_b": np.full((12, 4), 0.25)}))
    assert [np.unique(row).tolist() for row in Dataset(inputs.out).store.depth] == [[0], [2.5], [0], [0], [0], [0]]
    assert "lacks 5 of the 6 panoramas, such as house_a" in log.text


def test_depth_of_other_panoramas_is_refused(inputs, refused):
    patches = write_hdf5(inputs.folder / "patches.h5", features(12, 4, 2))
    depth = write_hdf5(inputs.folder / "depth.h5", {"flat_a": np.ones((12, 4))})
    refused(depth, "none of the 6", "house_a", "leave out --depth", patches=patches, depth=depth)


PAIR = Rig(headings=(0, 3), elevations=(0, 0.1), hfov=1.5, vfov=1)


@pytest.mark.parametrize(("name", "stored"), [(None, "vit"), ("mine", "mine")])
def test_a_file_that_describes_itself_gives_its_encoder_and_cameras(inputs, name, stored):
    inputs.prepare(
        views=write_hdf5(inputs.views, features(2, 1768), described(PAIR, 1768)),
        patches=write_hdf5(inputs.folder / "patches.h5", features(2, 9, 5), described(PAIR, 5, side=3)),
        depth=write_hdf5(inputs.folder / "depth.h5", features(2, 3, 3)),
        view_encoder=name,
        patch_encoder=name,
    )
    dataset = Dataset(inputs.out)
    assert dataset.features.views == Features(encoder=stored, width=1768, rig=PAIR)
    assert dataset.features.patches == Features(encoder=stored, width=5, rig=PAIR, side=3)
    assert dataset.store.depth.shape == (6, 2, 9)


@pytest.mark.parametrize(
    ("shape", "attributes", "part"),
    [
        ((36, 4), described(PAIR, 4), "needs 2 views x width"),
        ((2, 4), described(PAIR, 5), "1 x 1 x 5, but holds 1 x 1 x 4"),
        ((2, 4), described(PAIR, 4) | {"format_version": 2}, "format version 2,"),
        ((2, 4), described(PAIR, 4) | {"features": '{"encoder": "vit"}'}, "width is missing"),
        ((2, 4), described(PAIR, 4) | {"features": 7}, "attribute `features`"),
        ((2, 4), described(PAIR.model_copy(update={"hfov": 90}), 4), "Give radians"),
        ((2, 4), described(PAIR.model_copy(update={"elevations": (0,)}), 4), "2 headings and 1 elevations"),
    ],
)
def test_a_wrong_description_is_refused(inputs, refused, shape, attributes, part):
    write_hdf5(inputs.views, features(*shape), attributes)
    refused(inputs.views, part)


def test_depth_from_other_cameras_is_refused(inputs, refused):
    narrow = described(PATCH_RIG.model_copy(update={"hfov": 1}), 1, side=2)
    depth = write_hdf5(inputs.folder / "depth.h5", features(12, 2, 2), narrow)
    refused(depth, "other cameras", patches=write_hdf5(inputs.folder / "patches.h5", features(12, 4, 2)), depth=depth)


def test_a_cut_or_missing_hdf5_file_is_refused(inputs, refused):
    inputs.views.write_bytes(inputs.views.read_bytes()[:-100])
    refused(inputs.views, "Give a whole")
    inputs.views.unlink()
    refused(inputs.views, "is not a file")


@pytest.mark.parametrize(
    ("damage", "parts"),
    [
        (lambda line: line[:-8], ["line 2", "house_b", "not 36 views"]),
        (lambda line: line[:-8] + "!" * 8, ["line 2", "house_b", "base64"]),
        (lambda line: line.replace("\t", ","), ["line 2", "tab-separated"]),
        (lambda line: f"{line}\n{line}", ["lines 2 and 3", "house_b", "Remove one"]),
    ],
)
def test_a_damaged_tsv_line_is_named(inputs, refused, damage, parts):
    lines = tsv_lines(features(36, 4))
    lines[1] = damage(lines[1])
    tsv = write_tsv(inputs.folder / "views.tsv", lines)
    refused(tsv, *parts, views=tsv)


@given(at=st.integers(0, 215), length=st.integers(0, 30), junk=st.binary(max_size=4))
def test_damage_to_one_tsv_line_is_refused_or_spares_the_next(tmp_path_factory, at, length, junk):
    views = features(36, 1)
    first, second = (line.encode() for line in tsv_lines(views)[:2])
    path = tmp_path_factory.getbasetemp() / "damaged.tsv"
    path.write_bytes(first[:at] + junk + first[at + length :] + b"\n" + second)
    try:
        with open_features(path) as file:
            np.testing.assert_array_equal(file.read("house_b"), views["house_b"])
            if shape := file.shape("house_a"):
                assert file.read("house_a").shape == shape
    except InputError as error:
        assert f"{path}, line" in str(error)
