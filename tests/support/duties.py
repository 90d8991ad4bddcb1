"""For the tests of duties, which run in a real Zoo."""

import sqlite3
from contextlib import closing

NO_MODEL = {"model.url": None, "model.name": None}
SKIPPED = "The model's part was skipped"


def reply(zoo, soul, **data):
    run = zoo.run(soul, **data)
    assert run["outcome"] == "ok", run["error"]
    return run["reply"]


def partial(zoo, soul, **data):
    run = zoo.run(soul, **data)
    assert run["outcome"] == "partial", run
    return run["reply"]


def put(zoo, path, content):
    file = zoo.shared / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def text_of(zoo, path):
    return (zoo.shared / path).read_text()


def sql(zoo, statement, *values):
    with closing(sqlite3.connect(zoo.roots.database, timeout=30)) as db, db:
        db.execute(statement, values)


def lose_memory(zoo, soul):
    """As a crash does, after the run's effects and before its commit."""
    sql(zoo, "DELETE FROM duty_memory WHERE soul = ?", soul)


def calls_of(model, soul):
    return [request for request in model.requests if request.is_from(soul)]
