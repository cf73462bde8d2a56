import shutil

import pytest
from s3fs import S3FileSystem
from testbed.services import start_mlflow, start_s3


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The variables that reach a real S3 server, which this process has too."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    with start_s3(tmp_path_factory.mktemp("s3")) as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.setenv("BEVINSTRUCTOR_CACHE", str(tmp_path_factory.mktemp("fetched")))
        S3FileSystem.clear_instance_cache()  # which may hold another server's address
        yield variables


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    with start_mlflow(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture(scope="session")
def sources(world):
    """What `prepare` needs to make the `data` fixture."""
    features = ["--views", world.views, "--patches", world.patches, "--depth", world.depth]
    return ["--routes", *world.routes.values(), "--connectivity", world.connectivity, *features]
