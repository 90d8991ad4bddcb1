import asyncio
import sqlite3
from contextlib import closing

import pytest

from bus.clock import Clock
from bus.database import FORMAT, Database
from prime.settings.load import load
from prime.setup import initialise
from prime.zoo import Mode, Zoo
from tests.prime.upgrades.stored import HERE, facts, unpack
from tests.support.backups import query

every_format = pytest.mark.parametrize("stored", [f"format-{number}" for number in range(1, FORMAT + 1)])
DEFINITIONS = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"


@every_format
def test_a_stored_home_starts_with_nothing_lost(new_zoo, model, stored):
    before = unpack(HERE / stored, new_zoo.home.root)
    assert all(before.values())
    assert facts(new_zoo.use(model).up()) == before
    new_zoo.cli("audit", "--verify")
    assert "retired key" in new_zoo.cli("keys", "verify", input=new_zoo.cli("signals", "--json").stdout).stdout
    new_zoo.call("start", soul="clerk")
    new_zoo.settle()
    assert [run["outcome"] for run in new_zoo.runs("clerk")] == ["ok"]


@every_format
def test_no_released_step_was_edited(new_zoo, stored, monkeypatch):
    """A home that has taken a step never takes it again, so a change needs a new step."""
    unpack(HERE / stored, new_zoo.home.root)
    taken = dict(query(new_zoo.roots.database, "SELECT part, version FROM formats"))
    definitions = set(query(new_zoo.roots.database, DEFINITIONS))
    schemas, migrate = [], Database.migrate
    monkeypatch.setattr(Database, "migrate", lambda db, schema: schemas.append(schema) or migrate(db, schema))

    async def assemble():
        initialise(new_zoo.home, print)
        Zoo(new_zoo.home, load(new_zoo.home), Mode(), Clock()).db.close()

    asyncio.run(assemble())
    assert schemas
    for schema in schemas:
        with closing(sqlite3.connect(":memory:")) as fresh:
            fresh.executescript(";".join(schema.steps[: taken.get(schema.part, 0)]))
            assert set(fresh.execute(DEFINITIONS)) <= definitions, f"a released step of {schema.part} was edited"
