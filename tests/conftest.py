import os
from pathlib import Path

import pytest
import torch.distributed as dist
from hypothesis import settings

from bevinstructor.data.dataset import Dataset
from bevinstructor.demo.world import write_world
from bevinstructor.prepare.build import prepare
from bevinstructor.recipes import load_config
from bevinstructor.training.speaker_plan import make_plan
from tests import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, whose terms forbid shipping them."""
    if "BEVINSTRUCTOR_TEST_DATA" not in os.environ:
        pytest.skip("BEVINSTRUCTOR_TEST_DATA does not name a folder of real data")
    return Path(os.environ["BEVINSTRUCTOR_TEST_DATA"])


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return write_world(tmp_path_factory.mktemp("world"), train_buildings=2, unseen_buildings=1, routes_per_building=6)


@pytest.fixture(scope="session")
def data(world, tmp_path_factory):
    out = tmp_path_factory.mktemp("data")
    prepare(list(world.routes.values()), world.connectivity, world.views, out, world.patches, world.depth)
    return Dataset(out)


@pytest.fixture(scope="session")
def texts(data):
    return [line for route in data.routes("demo_train") for line in route.instructions]


@pytest.fixture(scope="session")
def llama(texts, tmp_path_factory):
    return tiny.write_llama(tmp_path_factory.mktemp("llama"), texts)


@pytest.fixture(scope="session")
def settings_for(data, llama):
    return lambda *more: [*tiny.SETTINGS, f"data={data.folder}", f"model.llm={llama}", *more]


@pytest.fixture
def plan_for(settings_for, tmp_path):
    return lambda *more: make_plan(load_config("demo", settings_for(f"out={tmp_path / 'run'}", *more)))


@pytest.fixture
def one_rank(monkeypatch):
    """This process as a whole process group."""
    for name, value in {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "DS_ACCELERATOR": "cpu"}.items():
        monkeypatch.setenv(name, value)
    if not dist.is_initialized():  # kept for the session, since DeepSpeed holds on to its groups
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
