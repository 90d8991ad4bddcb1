import asyncio
from dataclasses import replace

import pytest

from bus.files import mirror
from bus.log import SCHEMA, SignalLog
from bus.signal import Signal
from zoolib.database import Database, Schema
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder


@pytest.fixture
def db(tmp_path):
    return Database(tmp_path / "zoo.db")


def signal(id, principal="sage", **fields):
    return Signal(id, "alert", principal, "scribe", 0, {}, principal=principal, **fields)


def take(log):
    delivery = log.next_delivery("scribe")
    log.acknowledge(delivery)
    return [signal.id for signal in delivery.signals.values()]


def test_a_notice_that_has_waited_is_not_batched_with_fresh_ones(db):
    log = SignalLog(db)
    log.append(signal("old"), {"scribe": "notice"}, 0)
    log.set_aside.add(log.next_delivery("scribe"), "model", 0)
    for id in ("new", "newer"):
        log.append(signal(id), {"scribe": "notice"}, 9)
    log.set_aside.resume_overdue("scribe", 5)
    assert [take(log), take(log)] == [["old"], ["new", "newer"]]


def test_notices_go_in_batches_and_the_operator_goes_first(db):
    log = SignalLog(db)
    for id, principal, kind in [("a", "sage", "notice"), ("b", "sage", "notice"), ("c", "sage", "question")]:
        log.append(signal(id, principal), {"scribe": kind}, 0)
    log.append(signal("urgent", "operator"), {"scribe": "question"}, 0)
    assert [take(log) for _ in range(3)] == [["urgent"], ["a", "b"], ["c"]]
    assert log.next_delivery("scribe") is None


def test_a_stream_of_the_operators_notices_does_not_starve_those_that_were_tried(db):
    log, taken = SignalLog(db), []
    for id in "ab":
        log.append(signal(id), {"scribe": "notice"}, 0)
    log.count_attempt(log.next_delivery("scribe"))
    log.append(signal("c"), {"scribe": "notice"}, 0)
    for id in "123":
        log.append(signal(id, "operator"), {"scribe": "notice"}, 0)
        taken.append(take(log))
    assert taken == [["a"], ["b"], ["1", "2", "3", "c"]]


def test_a_batch_counts_as_its_furthest_signal(db):
    log = SignalLog(db)
    for hops in (1, 7, 2):
        log.append(signal(str(hops), hops=hops), {"scribe": "notice"}, 0)
    assert log.next_delivery("scribe").cause.hops == 7


def test_pruning_spares_what_still_waits(db):
    log = SignalLog(db)
    log.append(signal("waits"), {"scribe": "notice"}, 0)
    for id, received in [("old", 0), ("surplus", 20), ("kept", 20), ("newest", 20)]:
        log.append(signal(id), {}, received)
    log.prune(before=10, keep=2)
    assert [signal.id for signal in log.search().values()] == ["waits", "kept", "newest"]


def test_while_notices_are_held_a_request_passes_all_but_its_own_senders(db):
    log = SignalLog(db)
    queue = [("a", "sage", "notice"), ("b", "sage", "question"), ("c", "local", "duty"), ("d", "local", "notice")]
    for id, principal, kind in queue:
        log.append(signal(id, principal), {"scribe": kind}, 0)
    assert log.next_kind("scribe", past_notices=True) == "duty"
    log.acknowledge(log.next_delivery("scribe", past_notices=True))
    assert log.next_delivery("scribe", past_notices=True) is None
    assert [take(log) for _ in range(3)] == [["a"], ["b"], ["d"]]


def test_history_is_bounded_in_bytes_too(db):
    log = SignalLog(db)
    for n in range(10):
        log.append(replace(signal(str(n)), data={"text": "é" * 500}), {"scribe": "notice"} if n == 0 else {}, 0)
    log.prune(before=0, keep=100, keep_bytes=3000)
    assert [signal.id for signal in log.search().values()] == ["0", "7", "8", "9"]


def test_the_mirror_prunes_only_its_own_copies(db, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "KEEP_FILES", 3)
    log, shared = SignalLog(db), Folder(tmp_path)
    shared.write("inbox/scribe/mine.json", b"")
    for n in range(10):
        log.append(signal(str(n)), {}, 0)
    asyncio.run(mirror.Mirror(db, log, shared).catch_up())
    assert sorted(shared.names("inbox/scribe")) == ["mine.json", *(f"zoo-{n:012}-alert.json" for n in (8, 9, 10))]


def test_a_failed_transaction_leaves_nothing_and_tells_nobody(db):
    db.migrate(Schema("t", ["CREATE TABLE t (n)"]))
    told = []
    with db.transaction():
        db.insert("t", n=1)
        db.after_commit(lambda: told.append(1))
        with pytest.raises(RuntimeError), db.transaction():
            db.insert("t", n=2)
            db.after_commit(lambda: told.append(2))
            raise RuntimeError
        assert told == []
    assert (db.rows("SELECT n FROM t"), told) == ([{"n": 1}], [1])


def test_a_migration_is_whole_and_a_newer_format_is_refused(db):
    first = "CREATE TABLE t (n)"
    db.migrate(Schema("t", [first]))
    with pytest.raises(ZooError, match="syntax error"):
        db.migrate(Schema("t", [first, "ALTER TABLE t ADD m; nonsense"]))
    db.migrate(Schema("t", [first, "ALTER TABLE t ADD m"]))
    with pytest.raises(UsageError, match="Upgrade"):
        db.migrate(Schema("t", [first]))


def test_a_batch_is_all_private_or_all_not(db):
    log = SignalLog(db)
    for n, private in enumerate([False, True, True, False]):
        log.append(replace(signal(str(n)), private=private), {"scribe": "notice"}, 0)
    batches = []
    while delivery := log.next_delivery("scribe"):
        batches.append([found.id for found in delivery.signals.values()])
        log.acknowledge(delivery)
    assert batches == [["0"], ["1", "2"], ["3"]]


def test_an_upgrade_finds_the_earlier_conversations_and_takes_their_copies_back(db, tmp_path):
    db.migrate(Schema("bus", SCHEMA.steps[:2]))
    stored = [
        ("request", "operator", "ask", 0, '{"text": "Mine?"}'),
        ("response", "sage", "ask", 1, '{"text": "Yours."}'),
        ("task_complete", "sage", "ask", 1, "{}"),
        ("request", "prime", "duty", 0, '{"duty": true}'),
        ("request", "sage", "duty", 1, '{"text": "From a duty."}'),
        ("request", "local", "file", 0, '{"text": "From a script."}'),
    ]
    shared = Folder(tmp_path)
    for seq, (type, principal, thread, hops, data) in enumerate(stored, 1):
        row = {"type": type, "principal": principal, "thread": thread, "hops": hops, "data": data, "id": seq}
        db.insert("signals", **row, sender=principal, recipient="sage", timestamp=0, origin="", received=0)
        shared.write(f"inbox/sage/zoo-{seq:012}-{type}.json", data.encode())
    asyncio.run(mirror.Mirror(db, SignalLog(db), shared).catch_up())
    assert sorted(int(name.split("-")[1]) for name in shared.names("inbox/sage")) == [3, 4, 5, 6]
