import pytest

from prime.home import Home
from prime.setup import initialise
from tests.support.backups import fill


@pytest.fixture
def source(new_zoo):
    """A home that is ready and has never run."""
    initialise(new_zoo.home, print)
    fill(new_zoo.home.root)
    return new_zoo


@pytest.fixture
def elsewhere(tmp_path):
    return Home.at(tmp_path / "new laptop" / "zoo")
