"""Tiny input files in the users' formats."""

import base64
import json
import pickle
from pathlib import Path

import h5py
import numpy as np

from bevinstructor.data.features import Features
from bevinstructor.prepare.build import prepare

# In every building a - b - c - d is a corridor that turns right at b, and x is excluded yet flagged as joined to a.
POSITIONS = {"a": (0, 0, 1.5), "b": (0, 2, 1.5), "c": (3, 2, 1.5), "d": (3, 6, 4.5), "x": (-1, 0, 1.5)}
EDGES = [{"a", "b"}, {"b", "c"}, {"c", "d"}, {"a", "x"}]
SCANS = ("house", "villa")
KEYS = [f"{scan}_{viewpoint}" for scan in SCANS for viewpoint in "abcd"]


def route(path_id=1, scan="house", path="abc", **changes):
    entry = {"path_id": path_id, "scan": scan, "path": list(path), "heading": 0.5, "instructions": ["Turn right."]}
    return entry | changes


def connectivity():
    return [
        {
            "image_id": name,
            "pose": [1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z, 0, 0, 0, 1],
            "included": name != "x",
            "unobstructed": [{name, other} in EDGES for other in POSITIONS],
        }
        for name, (x, y, z) in POSITIONS.items()
    ]


def features(*shape):
    rng = np.random.default_rng(0)
    return {key: rng.random(shape, dtype=np.float32) for key in KEYS}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False), encoding="utf-8")
    return path


def write_lines(path, values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values), encoding="utf-8")
    return path


def viewpoint(token="house_a", box=(1, 2, -1.5, 0.5, 0.25, 1, 0), **changes):
    """An entry of a BEV-Scene-Graph pickle."""
    return {"token": token, "gt_boxes": [list(box)], "labels": [2], "names": ["table"]} | changes


def write_pickle(path, value):
    path.write_bytes(pickle.dumps(value, protocol=4))
    return path


def described(rig, width, side=1):
    return {"features": Features(encoder="vit", width=width, rig=rig, side=side).model_dump_json(), "format_version": 1}


def write_hdf5(path, arrays, attributes=()):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)
    return path


def tsv_lines(arrays):
    return [
        "\t".join([*key.split("_"), "640", "480", "60", base64.b64encode(array.tobytes()).decode()])
        for key, array in arrays.items()
    ]


def write_tsv(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


class Inputs:
    """A valid set of files, for a test to change."""

    def __init__(self, folder: Path):
        self.folder, self.out, self.connectivity = folder, folder / "outputs" / "data", folder / "connectivity"
        for scan in SCANS:
            write_json(self.connectivity / f"{scan}_connectivity.json", connectivity())
        self.train = write_json(
            folder / "R2R_train.json", [route(1), route(2, path="dcb", instructions=["Go.", "On."])]
        )
        self.unseen = write_json(folder / "R2R_val_unseen.json", [route(3, "villa", "ab")])
        self.views = write_hdf5(folder / "views.hdf5", features(36, 4))

    def prepare(self, **changes):
        usual = {"routes": [self.train, self.unseen], "connectivity": self.connectivity, "views": self.views}
        return prepare(**usual | {"out": self.out} | changes)


def assert_names(error, *parts):
    assert [part for part in parts if str(part) not in str(error.value)] == [], error.value
