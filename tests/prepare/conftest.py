import pytest

from bevinstructor.errors import InputError
from tests.prepare.inputs import Inputs, assert_names


@pytest.fixture
def inputs(tmp_path):
    return Inputs(tmp_path)


@pytest.fixture
def refused(inputs):
    """Check that prepare stops with a message that has all these parts, and leaves nothing behind."""

    def check(*parts, **changes):
        with pytest.raises(InputError) as error:
            inputs.prepare(**changes)
        assert_names(error, *parts)
        assert list(inputs.out.parent.glob("*")) == []

    return check
