"""`zoo tasks` with 100,000 finished tasks beside 100. Each has a request and a run, and three more are open."""

import sqlite3
import time
from contextlib import closing
from statistics import median

from tests.support.bench import report, scratch_zoo, seconds
from tests.support.model import ScriptedModel

COMMANDS = [["tasks"], ["tasks", "--all"], ["tasks", "--all", "scribe"]]


def add_copies(db, table, where, count, **changed):
    """Copy one row so many times. `changed` gives SQL for some columns, in which `i` numbers the copy."""
    names = [
        name
        for _, name, kind, *_, is_key in db.execute(f"PRAGMA table_info({table})")
        if (kind, is_key) != ("INTEGER", 1)
    ]
    db.execute(
        f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO {table} ({", ".join(names)}) SELECT {", ".join(changed.get(name, name) for name in names)}
        FROM n, (SELECT * FROM {table} WHERE {where})"""
    )


def per_command(model, count):
    with scratch_zoo(model) as zoo:
        task = zoo.up().ask("scribe")["task"]
        zoo.call("pause", soul="sage")
        for _ in range(3):
            zoo.send("request", "sage", text="Wait.")
        zoo.down()
        id = "printf('%08x%056d', i * 2654435761 % 4294967296, i)"
        with closing(sqlite3.connect(zoo.roots.database)) as db, db:
            add_copies(db, "signals", f"id = '{task}'", count, id=id, thread=id)
            add_copies(db, "runs", f"serves = '{task}'", count, signal=id, thread=id, serves=id)
            add_copies(db, "tasks", f"id = '{task}'", count, id=id, request=id, updated=f"{time.time()} - i / 100.0")
            db.execute("UPDATE mirrored SET seq = (SELECT max(seq) FROM signals)")
        zoo.up()
        assert (len(zoo.lines("tasks", "sage")), len(zoo.lines("tasks", "--all", "scribe"))) == (3, 100)
        return [median(seconds(lambda words=words: zoo.cli(*words)) for _ in range(9)) for words in COMMANDS]


if __name__ == "__main__":
    model = ScriptedModel()
    for words, few, many in zip(COMMANDS, per_command(model, 100), per_command(model, 100_000), strict=True):
        report(f"zoo {' '.join(words)}, with 100,000 finished tasks against 100", many, few, "s", most=1.5)
