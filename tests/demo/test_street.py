import numpy as np
import pytest
from PIL import Image

from bevinstructor.data.urbanwalk import read_samples
from bevinstructor.demo.objects import STREET_OBJECTS, named_objects, object_accuracy
from bevinstructor.demo.outdoors import write_street
from bevinstructor.demo.street import BACKDROP, PICTURE, RIG, SHAPES, SHORT_M
from bevinstructor.errors import InputError
from bevinstructor.files import sha256, write_json


def test_seed_decides_every_byte(tmp_path):
    def hashes(name, seed):
        write_street(tmp_path / name, seed=seed, train_pictures=2, test_pictures=1)
        return [sha256(path) for path in sorted((tmp_path / name).rglob("*.*"))]

    assert hashes("a", 0) == hashes("b", 0) != hashes("c", 1)
    with pytest.raises(InputError, match="are 1 and 50"):
        write_street(tmp_path / "d", train_pictures=1)


def test_each_text_is_true_of_its_goal_and_its_picture(tmp_path):
    street = write_street(tmp_path / "street", train_pictures=10, test_pictures=10)
    colours = {name: colour for name, (colour, _) in SHAPES.items()} | BACKDROP
    for file in (street.train, street.test):
        for sample in read_samples(file):
            (text,), (x, y) = sample.instructions, sample.goal
            assert ("left" if x < -0.5 else "right" if x > 0.5 else "straight") in text
            assert {2: "two", 3: "three", 4: "four"}[round(np.hypot(x, y))] in text
            beyond = 1 + SHORT_M / np.hypot(x, y)
            pixel, _ = RIG.project(np.array([[x * beyond, y * beyond, -0.85]]))
            column, row = (pixel[0, 0] + 1) / 2 * PICTURE[::-1]
            with Image.open(file.parent / sample.picture) as picture:
                seen = np.array(picture.getpixel((int(column), int(row))))
            nearest = min(colours, key=lambda name: np.linalg.norm(seen - colours[name]))
            assert named_objects(text, STREET_OBJECTS) == {nearest}

    said = [sample.source | {"instructions": sample.instructions} for sample in read_samples(street.test)]
    said[0]["instructions"] = said[1]["instructions"]
    write_json(tmp_path / "said.json", said)
    assert object_accuracy(tmp_path / "said.json", street.truth, STREET_OBJECTS) == (29, 30)
