from contextlib import closing

import pytest

from zoolib.database import Database, Schema
from zoolib.errors import UsageError, ZooError

FIRST = "CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('kept')"
SECOND = "ALTER TABLE notes ADD COLUMN stars INTEGER NOT NULL DEFAULT 1"


@pytest.fixture
def db(tmp_path):
    with closing(Database(tmp_path / "zoo.db")) as db:
        db.migrate(Schema("notes", [FIRST]))
        yield db


def test_only_the_missing_steps_run(db):
    for _ in range(2):
        db.migrate(Schema("notes", [FIRST, SECOND]))
    assert db.rows("SELECT * FROM notes") == [{"text": "kept", "stars": 1}]


def test_a_step_that_fails_undoes_those_before_it(db):
    with pytest.raises(ZooError, match="notes format 3"):
        db.migrate(Schema("notes", [FIRST, SECOND, "DELETE FROM notes; DROP TABLE absent"]))
    assert (db.rows("SELECT * FROM notes"), db.value("SELECT version FROM formats")) == ([{"text": "kept"}], 1)


def test_a_newer_format_is_refused(db):
    db.migrate(Schema("notes", [FIRST, SECOND]))
    with pytest.raises(UsageError, match=r"notes format 2.*Upgrade"):
        db.migrate(Schema("notes", [FIRST]))
    db.run("PRAGMA user_version = 99")
    with pytest.raises(UsageError, match=r"database format 99.*Upgrade"):
        Database(db.path)
