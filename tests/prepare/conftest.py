import logging

import pytest

from bevinstructor.errors import InputError
from tests.prepare.inputs import Inputs, assert_names, features, write_hdf5


@pytest.fixture
def inputs(tmp_path):
    return Inputs(tmp_path)


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("bevinstructor"), "propagate", True)
    caplog.set_level(logging.INFO, "bevinstructor")
    return caplog


@pytest.fixture
def patches(inputs):
    return write_hdf5(inputs.folder / "patches.h5", features(12, 4, 2))


@pytest.fixture
def refused(inputs):
    """Check that prepare stops with a message that has all these parts, and leaves nothing behind."""

    def check(*parts, **changes):
        with pytest.raises(InputError) as error:
            inputs.prepare(**changes)
        assert_names(error, *parts)
        assert list(inputs.out.parent.glob("*")) == []

    return check
