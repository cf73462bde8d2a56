import json
import shutil

import pytest

# A crossing: from `south`, north to `middle`, and then on to any of three sides.
PLACES = {"south": (0, -2), "middle": (0, 0), "west": (-2, 0), "east": (2, 0), "north": (0, 2)}


@pytest.fixture
def java():
    if shutil.which("java") is None:
        pytest.skip("Java is not installed")


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_text(json.dumps(content))
        return path

    return write


@pytest.fixture
def crossing(write):
    """The connectivity folder."""
    viewpoints = [
        {
            "image_id": name,
            "pose": [1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, 1.5, 0, 0, 0, 1],
            "included": True,
            "unobstructed": [(name == "middle") != (other == "middle") for other in PLACES],
        }
        for name, (x, y) in PLACES.items()
    ]
    return write("house_connectivity.json", viewpoints).parent


@pytest.fixture
def human():
    """R2R routes over the crossing."""
    texts = {
        "west": ["Turn left at the sofa and stop.\r\n", "Take a left, then wait by the lamp. "],
        "east": ["Turn right at the sink and wait.", "Make a right into the kitchen."],
        "north": ["Walk straight down the long hall.", "Go ahead to the stairs."],
    }
    return [
        {"path_id": number, "scan": "house", "path": ["south", "middle", end], "heading": 0.0, "instructions": said}
        for number, (end, said) in enumerate(texts.items(), start=1)
    ]


@pytest.fixture
def generated(human):
    """One turn is right and one is wrong."""
    texts = ["Turn left at the sofa.", "Turn left at the sink and wait.", "Walk down the hall."]
    return [route | {"instructions": [text]} for route, text in zip(human, texts, strict=True)]
