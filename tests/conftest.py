import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, whose terms forbid shipping them."""
    if "BEVINSTRUCTOR_TEST_DATA" not in os.environ:
        pytest.skip("BEVINSTRUCTOR_TEST_DATA does not name a folder of real data")
    return Path(os.environ["BEVINSTRUCTOR_TEST_DATA"])
