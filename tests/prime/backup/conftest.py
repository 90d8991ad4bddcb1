import pytest

from bridges.host.paths import Home
from prime.home.setup import initialise
from prime.settings.roster import BUILT_IN
from tests.support.backups import fill, write


@pytest.fixture
def source(new_zoo):
    """A home with one soul, which is ready and has never run."""
    others = {toml.parent.name for toml in BUILT_IN.glob("*/soul.toml")} - {"sage"}
    write(new_zoo.home.settings_file, "".join(f"[souls.{name}]\nenabled = false\n" for name in sorted(others)))
    initialise(new_zoo.home, print)
    fill(new_zoo.home.root)
    return new_zoo


@pytest.fixture
def elsewhere(tmp_path):
    return Home.at(tmp_path / "new laptop" / "zoo")
