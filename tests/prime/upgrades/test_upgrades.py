import asyncio
import sqlite3
from contextlib import closing

import pytest

from bus.log import SignalLog
from prime.dashboard.routes import every_route
from prime.dashboard.routing import Reader
from prime.home.setup import initialise
from prime.settings.load import load
from tests.prime.upgrades.stored import HERE, PASSPHRASE, facts, unpack
from tests.support.backups import query
from tests.support.wired import wired
from zoolib.database import FORMAT, Database
from zoolib.errors import ZooError

every_home = pytest.mark.parametrize("stored", sorted(facts.parent.name for facts in HERE.glob("*/facts.json")))
DEFINITIONS = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"


@every_home
def test_a_stored_home_starts_with_nothing_lost(new_zoo, model, stored):
    before = unpack(HERE / stored, new_zoo.home.root)
    assert all(before.values())
    assert facts(new_zoo.use(model).up()).items() >= before.items()
    new_zoo.cli("audit", "--verify")
    assert "retired key" in new_zoo.cli("keys", "verify", input=new_zoo.cli("signals", "--json").stdout).stdout
    new_zoo.call("start", soul="clerk")
    new_zoo.settle()
    assert [run["outcome"] for run in new_zoo.runs("clerk")] == ["ok"]


def test_a_home_of_todays_format_is_stored():
    assert any(f"user_version = {FORMAT};" in dump.read_text() for dump in HERE.glob("*/private/zoo.db.sql"))


def test_a_released_backup_restores_and_its_waiting_call_can_be_approved(new_zoo, model, tmp_path):
    before = unpack(HERE / "dc2033e", tmp_path / "stored")
    new_zoo.cli("restore", tmp_path / "stored/backup.age", "--passphrase-stdin", input=PASSPHRASE)
    new_zoo.use(model).up().call("resume")
    assert facts(new_zoo) == before
    assert new_zoo.call("approve", id=1)["state"] == "queued"


@every_home
def test_a_stored_home_is_read_and_left_unchanged_before_its_first_start(new_zoo, stored):
    before = unpack(HERE / stored, new_zoo.home.root)
    formats = query(new_zoo.roots.database, "SELECT * FROM formats")
    assert before["replies"][0] in new_zoo.cli("runs").stdout
    assert "tokens" in new_zoo.cli("digest").stdout
    assert '"private": true' in new_zoo.cli("signals", "--json").stdout
    for words in ("audit", "approvals", "lessons list", "caps", "nostr outbox"):
        new_zoo.cli(*words.split())
    arguments = {"soul": {"name": "scribe"}, "runs": {"soul": "scribe"}, "run": {"id": 1}}
    for name in ("activity", "soul", "runs", "run", "signals", "audit", "caps", "approvals", "totals"):
        with Reader(new_zoo.roots, load(new_zoo.home)) as history:
            assert every_route().queries[name](history, **arguments.get(name, {}))
    with pytest.raises(ZooError, match="after an upgrade"), Reader(new_zoo.roots, load(new_zoo.home)) as history:
        every_route().queries["tasks"](history)
    assert query(new_zoo.roots.database, "SELECT * FROM formats") == formats


@every_home
def test_a_reader_that_follows_an_older_home_sees_what_comes(new_zoo, stored):
    unpack(HERE / stored, new_zoo.home.root)
    followed = SignalLog(Database(new_zoo.roots.database, readonly=True, follows=True))
    Database(new_zoo.roots.database).run("UPDATE signals SET thread = 'later'")
    assert followed.search(thread="later")


@every_home
def test_no_released_step_was_edited(new_zoo, stored, monkeypatch):
    """A home that has taken a step never takes it again, so a change needs a new step."""
    unpack(HERE / stored, new_zoo.home.root)
    taken = dict(query(new_zoo.roots.database, "SELECT part, version FROM formats"))
    definitions = set(query(new_zoo.roots.database, DEFINITIONS))
    schemas, migrate = [], Database.migrate
    monkeypatch.setattr(Database, "migrate", lambda db, schema: schemas.append(schema) or migrate(db, schema))

    async def assemble():
        initialise(new_zoo.home, print)
        wired(new_zoo.home).db.close()

    asyncio.run(assemble())
    assert schemas
    for schema in schemas:
        with closing(sqlite3.connect(":memory:")) as fresh:
            fresh.executescript(";".join(schema.steps[: taken.get(schema.name, 0)]))
            assert set(fresh.execute(DEFINITIONS)) <= definitions, f"a released step of {schema.name} was edited"
