"""A hundred souls beside ten, and a million signals of history beside a thousand."""

import sqlite3
import time
from contextlib import closing
from statistics import median

from tests.support.bench import cpu_seconds, megabytes, report, scratch_zoo, seconds
from tests.support.model import ScriptedModel

ROUNDS = 3  # Ten first turns take under a second, and one such sample can be off by half.
COMMANDS = [
    ["status"],
    ["signals"],
    ["signals", "--type", "alert"],
    ["runs"],
    ["send", "alert"],
    ["ask", "scribe", "Hi."],
]


def per_soul(model, count):
    with scratch_zoo(model) as zoo:
        for n in range(count - 10):
            zoo.add_soul(f"extra{n}")
        names = [soul["name"] for soul in zoo.up("--all").status()["souls"]]
        zoo.settle()
        family = zoo.processes()
        before = cpu_seconds(family)
        assert {zoo.ask(name)["outcome"] for name in names} == {"ok"}
        turn = (cpu_seconds(family) - before) * 1000 / count
        return megabytes(family) / count, turn, median(seconds(lambda: zoo.cli("status")) for _ in range(7))


def per_command(model, history):
    with scratch_zoo(model) as zoo:
        zoo.up().down()
        with closing(sqlite3.connect(zoo.roots.database)) as db, db:
            columns = "type, sender, recipient, timestamp, data, event, principal, origin, hops"
            db.execute(
                f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
                INSERT INTO signals (id, thread, received, {columns})
                SELECT hex(randomblob(32)), hex(randomblob(32)), ?, {columns}
                FROM n, (SELECT * FROM signals WHERE type = 'task_complete' LIMIT 1)""",
                (history, time.time()),
            )
            db.execute("UPDATE mirrored SET seq = (SELECT max(seq) FROM signals)")
        zoo.up()
        return [median(seconds(lambda words=words: zoo.cli(*words)) for _ in range(7)) for words in COMMANDS]


def main():
    model = ScriptedModel()
    labels = [("Memory for each soul", "MB"), ("CPU for each first turn", "ms"), ("zoo status", "s")]
    rounds = [{count: per_soul(model, count) for count in (100, 10)} for _ in range(ROUNDS)]
    for index, (work, unit) in enumerate(labels):
        many, few = (median(each[count][index] for each in rounds) for count in (100, 10))
        report(f"{work}, 100 souls against 10", many, few, unit, most=1.5)
    for words, long, short in zip(COMMANDS, per_command(model, 10**6), per_command(model, 1000), strict=True):
        report(f"zoo {' '.join(words)}, a million signals against a thousand", long, short, "s", most=1.5)


if __name__ == "__main__":
    main()
