import pytest

from bevinstructor.extract.encoder import Encoder
from tests.extract import scenes


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vit")
    scenes.write_vit(folder)
    return folder


@pytest.fixture(scope="session")
def encoder(vit):
    return Encoder(str(vit), "cpu", "fp32")


@pytest.fixture
def panoramas(tmp_path):
    for index in range(4):
        scenes.save(scenes.panorama(centre=50 * index), tmp_path / f"pictures/house/{index}.jpg")
    return tmp_path / "pictures"
