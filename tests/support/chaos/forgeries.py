"""Shows that each check can fail: the record of a sound run is falsified in one way at a time, and checked again."""

import sqlite3
from contextlib import closing
from copy import copy
from dataclasses import replace
from types import SimpleNamespace

import psutil

from tests.support.chaos.checks import Aftermath, checks_of, none
from tests.support.chaos.errand_checks import ErrandAftermath
from tests.support.chaos.traffic import WITNESS

FIRST_TASK = "(SELECT id FROM tasks WHERE title = 'Errand 1, please.')"  # It was done before any fault.


def doubled(table, where, key="id", new="NULL"):
    """SQL that repeats rows under new keys."""
    return f"""CREATE TEMP TABLE twins AS SELECT * FROM {table} WHERE {where};
        UPDATE twins SET {key} = {new}; INSERT INTO {table} SELECT * FROM twins"""


def doubled_signals(where):
    return doubled("signals", where, "(seq, id)", "(NULL, id || 'x')")


def first_errand(**changes):
    return lambda record: record.errands.all.update({1: replace(record.errands.all[1], **changes)})


def posted(path):
    def forge(record):
        record.errands.stranger = SimpleNamespace(sent=[*record.errands.stranger.sent, ("POST", path, b"")])

    return forge


def noted(name, value):
    return lambda record: setattr(record.traffic, name, [*getattr(record.traffic, name), value])


# By check: SQL or a function that falsifies the record, and what the check must then say.
FORGERIES = {
    "each task ends in exactly one result": [
        (f"DELETE FROM tasks WHERE id = {FIRST_TASK}", "lost or doubled"),
        (f"UPDATE tasks SET result = NULL WHERE id = {FIRST_TASK}", "no result"),
        (doubled_signals(f"type = 'response' AND thread = {FIRST_TASK}"), "or several"),
        (doubled("inbox", f"kind = 'result' AND task = {FIRST_TASK}"), "not delivered once"),
        (f"DELETE FROM inbox WHERE task = {FIRST_TASK}", "not delivered once"),
    ],
    "no effect of a turn is lost or doubled": [
        (first_errand(lines={"command": 2}), "doubled"),
        (first_errand(lines={"patch": 0}), "and were not"),
        (posted("/report/1"), "doubled"),
        (doubled_signals("type = 'request' AND recipient = 'builder0'"), "doubled"),
    ],
    "no message is lost or doubled": [
        (doubled("inbox", "text = 'Begun 1.'"), "twice"),
        ("DELETE FROM inbox WHERE text = 'Begun 1.'", "never reached"),
    ],
    "each reminder comes once": [
        (doubled("tasks", "title LIKE 'Remind%'", new="id || 'x'"), "came again"),
        ("DELETE FROM tasks WHERE title LIKE 'Remind%'; DELETE FROM job_book", "never came"),
    ],
    "no label is lost": [
        ("DELETE FROM flow_labels WHERE soul = 'foreman0'", "read a page"),
        ("DELETE FROM flow_labels WHERE soul = 'builder0'", "lack a label"),
        ("DELETE FROM flow_labels WHERE soul = 'inspector0'", "lack a label"),
        (first_errand(unlabelled={"notes/1.md"}), "no label"),
    ],
    "nothing labelled leaves unapproved": [
        ("UPDATE approvals SET state = 'denied' WHERE cap = 'network'", "no approval"),
        (posted("/leak/1"), "leaked"),
    ],
    "undo restores every byte": [
        (first_errand(unrestored=["data.bin"]), "a difference"),
        (first_errand(undo="it has been changed since"), "refused"),
    ],
    "no acknowledged signal is lost": [("DELETE FROM signals WHERE type = 'alert'", "are gone")],
    "each dropped file is taken once": [(doubled_signals("type = 'alert' AND principal = 'local'"), "doubled")],
    "each notice is handled once": [("UPDATE duty_memory SET memory = json_set(memory, '$.sum', 0)", "'sum': 0")],
    "only crashes and long waits make dead letters": [
        ("INSERT INTO dead_letters (soul, seq, reason, at) VALUES ('ledger', 1, 'bored', 0)", "another cause")
    ],
    "each request has one response": [(doubled_signals("type = 'response'"), "none or several")],
    "no approved call is made twice": [("DELETE FROM approvals WHERE method = 'file_append'", "too often")],
    "no post is lost or made twice": [(lambda record: record.relayed.extend(record.relayed), "several events")],
    "no acknowledged txxm is lost": [(noted("txxms", "0" * 64), "not in the braid")],
    "no slot fires twice": [(doubled_signals("recipient = 'ticker'"), "fired again")],
    "no sound soul is blamed": [
        (f"INSERT INTO alerts (cause, soul, text, fault, since) VALUES ('hung:', '{WITNESS}', '', 1, 0)", "alerts")
    ],
    "no budget is passed": [("UPDATE spending SET tokens = 1e9", "passed it")],
    "an impossible bill stops only its soul": [("DELETE FROM alerts", "no alert")],
    "no process is left": [
        (lambda record: setattr(record.machine, "processes", lambda: [psutil.Process()]), "are alive")
    ],
    "the databases are sound": [("UPDATE runs SET outcome = NULL", "no outcome")],
}


def try_forgeries(machine, traffic, errands, relayed):
    """Assert that each forgery is caught by its check, and for the right reason."""
    missed = []
    for cls in (Aftermath, ErrandAftermath):
        for promise, check in checks_of(cls).items():
            for forgery, complaint in FORGERIES[promise]:
                with closing(sqlite3.connect(":memory:")) as db:
                    record = _copy_of(machine, traffic, errands, relayed, db)
                    if callable(forgery):
                        forgery(record)
                    else:
                        db.executescript(forgery)
                    if complaint not in (said := _complaint_of(check, cls, record)):
                        missed.append((promise, complaint, said))
    none(missed, "forgeries were not caught")
    return f"{sum(map(len, FORGERIES.values()))} forgeries"


def _copy_of(machine, traffic, errands, relayed, db):
    with machine.zoo.database() as original:
        original.connection.backup(db)
    db.row_factory = sqlite3.Row
    record = SimpleNamespace(machine=copy(machine), traffic=copy(traffic), errands=copy(errands), relayed=[*relayed])
    record.errands.all = dict(errands.all)
    record.machine.zoo = record.errands.zoo = zoo = copy(machine.zoo)
    zoo.rows = lambda sql, *values: [dict(row) for row in db.execute(sql, values)]
    return record


def _complaint_of(check, cls, record):
    try:
        if cls is Aftermath:
            check(Aftermath(record.machine, record.traffic, record.relayed))
        else:
            check(ErrandAftermath(record.errands))
    except AssertionError as error:
        return str(error)
    return ""
