import signal
import sys
from pathlib import Path

import pytest

sys.dont_write_bytecode = False  # Or each worker rewrites the assertions of every test and plugin, at every run.
pytest.register_assert_rewrite("tests.support")

from hypothesis import HealthCheck, settings  # noqa: E402

from tests.support import preloaded  # noqa: E402
from tests.support.model import ScriptedModel  # noqa: E402
from tests.support.zoo import Zoo  # noqa: E402
from zoolib.startup import importing  # noqa: E402

settings.register_profile(
    "zoo", derandomize=True, deadline=None, max_examples=100, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("zoo")

# A shell's `&` leaves SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
Zoo.thrifty = True
preloaded.fork_lookups()
LONGEST = ("test_month.py", "test_chaos.py", "test_peers.py", "test_disks.py")


def pytest_configure(config):
    """Leave out the slow tests, unless tests were chosen by a path, a word or a mark."""
    if config.args_source is config.ArgsSource.TESTPATHS and not (config.option.keyword or config.option.markexpr):
        config.option.markexpr = "not slow"


def pytest_report_header(config):
    return ["the slow tests are left out: run them with -m slow"] if config.option.markexpr == "not slow" else []


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with importing():
        return (yield)


def pytest_collection_modifyitems(items):
    """Files that run processes go first, so that the quick ones fill the gaps at the end."""
    slow = {item.path for item in items if {"zoo", "new_zoo"} & set(item.fixturenames) or hasattr(item.module, "Zoo")}
    items.sort(key=lambda item: (item.path.name not in LONGEST, item.path not in slow))


@pytest.fixture(scope="session")
def model_server():
    server = ScriptedModel()
    yield server
    server.close()


@pytest.fixture
def model(model_server):
    model_server.reset()
    return model_server


@pytest.fixture
def new_zoo(tmp_path):
    """A Zoo of this test's own, not started."""
    zoo = Zoo(tmp_path)
    yield zoo
    zoo.down()


@pytest.fixture(scope="module")
def zoo(tmp_path_factory, model_server):
    """A running Zoo with the scripted model, shared by one test file because starting one takes seconds."""
    model_server.reset()  # The last file may have left a script that stalls.
    zoo = Zoo(tmp_path_factory.mktemp("zoo")).use(model_server)
    generous = {f"souls.{name}.daily_tokens": 10**8 for name in ("scribe", "sage", "courier")}
    zoo.configure(
        generous | {"budget.daily_tokens": 10**9, "oversight.max_restarts": 1000, "learning.breaker_failures": 0}
    )
    try:
        yield zoo.up()
    finally:
        zoo.down()


@pytest.fixture(scope="session")
def vectors():
    folder = Path(__file__).parents[2] / "shared/vectors"
    if not folder.is_dir():
        pytest.skip("the public test vectors are not in ../shared/vectors")
    return folder
