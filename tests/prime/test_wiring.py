import asyncio
import re
from collections import defaultdict
from contextlib import asynccontextmanager, closing
from dataclasses import is_dataclass
from pathlib import Path

import pytest

from bridges.authority.credentials import Credential
from bridges.declare import Capability, capabilities
from bridges.host.service import Service
from identities.secrets import SecretStore
from identities.vault import Secrets
from prime.control.server import ControlServer
from prime.home.setup import initialise
from prime.oversight.reload import last_good_settings
from prime.supervision.fleet import Fleet
from tests.support.wired import service, wired
from zoolib.errors import ZooError

ROOT = Path(__file__).parents[2]
SOURCES = {
    str(file.relative_to(ROOT)): file.read_text()
    for top in ("prime", "bridges", "bus", "zoolib")
    for file in (ROOT / top).rglob("*.py")
}


class Fussy(Service):
    """Cannot apply a `max_hops` of 13, though the settings' own checks allow it."""

    def __init__(self, settings):
        self.settings, self.applied = settings, []

    def configure(self):
        if self.settings().oversight.max_hops == 13:
            raise RuntimeError("unlucky")
        self.applied.append(self.settings().oversight.max_hops)


@pytest.fixture
def home(new_zoo):
    initialise(new_zoo.home, print)
    return new_zoo.home


@asynccontextmanager
async def configured(home):
    """A Prime whose services have their settings, and of which only `Fussy` is left, so that none starts a process."""
    prime = wired(home)
    prime.services.all[:] = [fussy := Fussy(prime.reloader.settings)]
    with closing(prime.db):
        prime.reloader.start()
        yield prime, fussy


def set_hops(home, hops):
    text = re.sub(r"(?ms)^\[oversight\]\nmax_hops.*", "", home.settings_file.read_text())
    home.settings_file.write_text(f"{text}[oversight]\nmax_hops = {hops}\n")


def test_settings_that_one_service_cannot_apply_are_applied_by_none(home):
    async def edit():
        async with configured(home) as (prime, fussy):
            set_hops(home, 13)
            with pytest.raises(ZooError, match=r"unlucky.*last good settings"):
                await prime.reloader.reload_settings()
            assert prime.reloader.settings().oversight.max_hops == last_good_settings(home).oversight.max_hops == 8
            set_hops(home, 12)
            assert await prime.reloader.reload_settings() == ["oversight.max_hops"]
            assert fussy.applied == [8, 8, 12]
            assert last_good_settings(home).oversight.max_hops == 12

    asyncio.run(edit())


def test_a_prime_that_restarts_on_such_settings_takes_the_last_good_ones(home):
    async def start():
        async with configured(home) as (prime, fussy):
            return fussy.applied, [alert["cause"] for alert in prime.alerts.open()]

    assert asyncio.run(start()) == ([8], [])
    set_hops(home, 13)
    assert asyncio.run(start()) == ([8], ["settings"])
    home.last_good_settings.unlink()
    with pytest.raises(RuntimeError, match=r"unlucky"):
        asyncio.run(start())


def test_each_secret_is_seen_by_one_service_at_most(new_zoo, home):
    owners = {
        "gateway.telegram.token": "PlatformPool",
        "mcp.notes": "McpServers",
        "activitypub scribe": "Fediverse",
        "env HOOK_TOKEN": "EventHooks",
        **dict.fromkeys(Credential("model", "https://model.example", "model").entries(["x"]), "Subscriptions"),
        **dict.fromkeys(Credential("api", "https://api.example").entries(["x"]), "WebCredentials"),
    }
    SecretStore(new_zoo.roots.private, new_zoo.roots.kapnet).update(
        lambda _: dict.fromkeys([*owners, "spare"], "x" * 20)
    )

    async def look():
        prime, seen = wired(home), defaultdict(list)
        with closing(prime.db):
            prime.reloader.vault.refresh()
        held = (field for service in prime.services.all for field in vars(service).values() if is_dataclass(field))
        for each in {id(each): each for each in (*prime.services.all, *held)}.values():
            for name in (name for view in vars(each).values() if isinstance(view, Secrets) for name in view):
                seen[name].append(type(each).__name__)
        return seen

    assert asyncio.run(look()) == {name: [owner] for name, owner in owners.items()}


def test_a_capability_that_is_not_wired_gets_the_arguments_that_it_names(home, monkeypatch):
    class Dice(Capability):
        key = "dice"

        def __init__(self, folders, credentials):
            self.folders, self.credentials = folders, credentials

    async def build():
        with closing((prime := wired(home)).db):
            return service(prime, Fleet).router.gate.capabilities

    monkeypatch.setitem(capabilities(), "dice", Dice)
    built = asyncio.run(build())
    assert built.keys() == capabilities().keys()
    assert built["dice"].folders.keys() == {"wiki", "store", "reference"}


def test_a_control_method_cannot_be_served_twice(home):
    async def add_again():
        with closing((prime := wired(home)).db), pytest.raises(ValueError, match=r"named start"):
            service(prime, ControlServer).add(service(prime, Fleet))

    asyncio.run(add_again())


def _tables():
    return {
        name: file for file, text in SOURCES.items() for name in re.findall(r"CREATE (?:VIRTUAL )?TABLE (\w+) ", text)
    }


def test_each_table_is_written_by_the_module_that_creates_it():
    writing = r'(?:(?:INTO|UPDATE|DELETE FROM) |\.insert\(\s*")(\w+)'
    tables = _tables()
    writers = {
        (table, file) for file, text in SOURCES.items() for table in re.findall(writing, text) if table in tables
    }
    assert ("runs", tables["runs"]) in writers
    assert not {(table, file) for table, file in writers if file != tables[table]}


def test_a_bridge_reads_no_table_but_its_own():
    tables = _tables()
    reads = {
        (table, file)
        for file, text in SOURCES.items()
        for table in re.findall(r"(?:FROM|JOIN) (\w+)", text)
        if file.startswith("bridges/") and table in tables
    }
    assert reads
    assert not {(table, file) for table, file in reads if Path(file).parent != Path(tables[table]).parent}
