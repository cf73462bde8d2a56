"""Writes the demo's street in UrbanWalk's layout: pictures, `train.json`, `info.csv`, and stand-in features."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image

from bevinstructor.data.features import FEATURES_ATTRIBUTE, FEATURES_VERSION, Features
from bevinstructor.data.store import picture_key
from bevinstructor.demo.render import PATCH_WIDTH, PATCHES_A_SIDE, VIEW_WIDTH
from bevinstructor.demo.street import RIG, caption, make_street, photograph
from bevinstructor.errors import InputError
from bevinstructor.files import refuse_existing, staged, write_json

TEST = "test_ntsw"
ENCODER = "demo-codes"
HEADER = ("", "file_name", "instruction", "instruction_cluster", "description", "description_cluster", "goal")


@dataclass(frozen=True)
class Outdoors:
    pictures: Path
    train: Path
    test: Path
    views: Path
    patches: Path
    truth: Path  # {a test sample's id: the object that its text names}

    @classmethod
    def at(cls, folder: Path) -> Outdoors:
        return cls(
            pictures=folder / "pictures",
            train=folder / "pictures" / "train" / "train.json",
            test=folder / "pictures" / "ntsw" / "info.csv",
            views=folder / "views.hdf5",
            patches=folder / "patches.hdf5",
            truth=folder / "truth.json",
        )


def write_street(out: Path, *, seed: int = 0, train_pictures: int = 1000, test_pictures: int = 50) -> Outdoors:
    """The same arguments give the same files. A picture has three goals. The two parts reuse file names and ids."""
    if train_pictures < 2 or test_pictures < 1:
        raise InputError(
            f"train_pictures and test_pictures are {train_pictures} and {test_pictures}. Set them to at least 2 and 1."
        )
    refuse_existing(out)
    train_rng, test_rng = np.random.default_rng(seed).spawn(2)
    with staged(out) as folder:
        street = Outdoors.at(folder)
        folder.mkdir()
        with h5py.File(street.views, "w") as views, h5py.File(street.patches, "w") as patches:
            for file, width, side in ((views, VIEW_WIDTH, 1), (patches, PATCH_WIDTH, PATCHES_A_SIDE)):
                features = Features(encoder=ENCODER, width=width, rig=RIG, side=side)
                file.attrs.update({FEATURES_ATTRIBUTE: features.model_dump_json(), "format_version": FEATURES_VERSION})
            train = list(_shoot(street.train.parent, train_pictures, views, patches, train_rng))
            test = list(_shoot(street.test.parent, test_pictures, views, patches, test_rng))
        _write_coco(street.train, train)
        _write_csv(street.test, test)
        write_json(street.truth, {number: [sample["object"]] for number, sample in enumerate(test)})
    return Outdoors.at(out)


def _shoot(
    part: Path, pictures: int, views: h5py.File, patches: h5py.File, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Writes a part's pictures and their features, and yields its samples."""
    (part / "Town01" / "rgb").mkdir(parents=True)
    for number in range(pictures):
        name, things = f"./Town01/rgb/{number:012}.jpg", make_street(rng)
        key, shot = picture_key(Path(part.name, name)), photograph(things, rng)
        Image.fromarray(shot.pixels).save(part / name, quality=90)
        views[key], patches[key] = shot.views.astype(np.float16), shot.patches.astype(np.float16)
        for thing in things:
            goal = np.round(thing.point(), 2)
            yield {"file_name": name, "goal": goal, "texts": caption(thing, rng), "object": thing.name}


def _write_coco(path: Path, samples: list[dict[str, Any]]) -> None:
    images = [{"id": n, "file_name": one["file_name"], "goal": one["goal"].tolist()} for n, one in enumerate(samples)]
    annotations = [{"id": n, "image_id": n, "caption": " ".join(one["texts"])} for n, one in enumerate(samples)]
    write_json(path, {"images": images, "annotations": annotations})


def _write_csv(path: Path, samples: list[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(HEADER)
        for number, sample in enumerate(samples):
            instruction, description = sample["texts"]
            writer.writerow([number, sample["file_name"], instruction, "", description, "", sample["goal"]])
