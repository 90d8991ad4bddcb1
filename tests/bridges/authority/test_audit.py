import asyncio
from types import SimpleNamespace

import pytest

from bridges.authority.audit import Audit, link
from bridges.authority.checkpoints import FILE, Checkpoints
from bridges.host.alerts import Alerts
from bridges.host.events import Events
from identities.keys import Key
from prime.authority import audit as auditing
from zoolib.clock import Clock
from zoolib.database import Database


class Log:
    def __init__(self, folder):
        self.folder, self.db = folder, Database(folder / "zoo.db")
        self.audit = Audit(self.db, Clock())
        self.checkpoints = Checkpoints(self.audit, folder, Key.generate())
        self.checkpoints.start()

    def add(self, count, prune_through=0):
        """Record, sign and prune, as a Prime that has just started would."""
        last = self.checkpoints.start()
        for number in range(count):
            self.audit.record("sage", "call", "files", "file_read", f"page {number}")
        self.checkpoints.write(checkpoint := self.checkpoints.following(last, prune_through))
        self.audit.forget(checkpoint.floor.id)

    def rechain(self):
        previous = ""
        for row in self.db.rows("SELECT * FROM audit ORDER BY id"):
            self.db.run("UPDATE audit SET hash = ? WHERE id = ?", previous := link(previous, row), row["id"])

    def cut_tail_neatly(self):
        self.db.run("DELETE FROM audit WHERE id > 7")
        self.db.run("UPDATE sqlite_sequence SET seq = 7")

    @property
    def fault(self):
        return self.checkpoints.verify()["fault"]


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path)
    log.add(10)
    yield log
    log.db.close()


def test_an_untouched_log_verifies_with_entries_that_are_not_yet_signed(log):
    log.audit.record("sage", "denied", "web")
    verdict = log.checkpoints.verify()
    assert (verdict["ok"], verdict["entries"], verdict["signed"]) == (True, 11, 10)


@pytest.mark.parametrize("column", ["at", "soul", "event", "cap", "method", "detail", "run", "hash"])
@pytest.mark.parametrize("value", ["7", "x'00'", "9e999", "CAST(x'ff' AS TEXT)"])
def test_an_edit_of_any_column_is_found(log, column, value):
    log.db.run(f"UPDATE audit SET {column} = {value} WHERE id = 4")
    assert log.fault == "entry 4 was edited"


@pytest.mark.parametrize(
    ("where", "fault"),
    [
        ("id = 1", "entry 1 was removed"),
        ("id IN (4, 5)", "entries 4 to 5 were removed"),
        ("id = 10", "entry 10 was removed from the end"),
        ("1", "entries 1 to 10 were removed from the end"),
    ],
)
def test_a_removal_is_found(log, where, fault):
    log.db.run(f"DELETE FROM audit WHERE {where}")
    assert log.fault == fault


def test_the_removal_of_an_entry_that_is_not_yet_signed_is_found(log):
    log.audit.record("sage", "denied", "web")
    log.db.run("DELETE FROM audit WHERE id = 11")
    assert log.fault == "entry 11 was removed from the end"


@pytest.mark.parametrize("later", [0, 1, 5])
def test_a_neatly_cut_tail_is_found_and_prime_does_not_sign_over_it(log, later):
    log.cut_tail_neatly()
    assert log.fault == "entries 8 to 10 were removed from the end"
    log.add(later)
    assert log.fault == "the log was cut or rewritten at or before entry 10"


def test_a_rebuilt_chain_is_found_and_prime_does_not_sign_over_it(log):
    log.db.run("UPDATE audit SET detail = 'harmless' WHERE id = 4")
    log.rechain()
    assert "rewritten" in log.fault
    log.add(3)
    assert "rewritten" in log.fault


def test_a_checkpoint_of_another_key_or_none_is_found(log):
    log.cut_tail_neatly()
    forger = Checkpoints(log.audit, log.folder, Key.generate())
    forger.write(forger.following(forger.start()._replace(scar=None)))
    assert "not signed by Prime" in log.fault
    (log.folder / FILE).unlink()
    log.add(1)
    assert "missing or forged" in log.fault


def test_a_pruned_log_verifies_and_its_new_start_is_guarded(log):
    for _ in range(5):
        log.add(10, prune_through=log.audit.head().id - 5)
    assert (log.fault, log.db.value("SELECT count(*) FROM audit")) == (None, 15)
    log.db.run("DELETE FROM audit WHERE id = 46")
    assert log.fault == "entry 46 was removed"


def test_a_log_that_has_all_expired_keeps_its_last_entry(log):
    log.add(0, prune_through=log.audit.last_before(float("inf")))
    log.add(1)
    assert (log.fault, [entry["id"] for entry in log.audit.recent()]) == (None, [10, 11])


def test_damage_is_forgotten_only_with_the_entries_that_it_touched(log):
    log.cut_tail_neatly()
    log.add(5)
    log.add(5, prune_through=8)
    assert log.fault
    log.add(5, prune_through=12)
    assert log.fault is None


def test_prime_keeps_the_log_bounded_by_number_and_by_age_and_signs_it_as_it_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(auditing, "MOST_ENTRIES", 20)
    monkeypatch.setattr(auditing, "QUIET_SECONDS", 0)
    db, clock = Database(tmp_path / "zoo.db"), Clock()
    audit, roots = Audit(db, clock), SimpleNamespace(private=tmp_path, database=db.path)
    alerts = Alerts(db, clock, Events())

    async def until_it_holds(count):
        while db.value("SELECT count(*) FROM audit") != count:
            await asyncio.sleep(0.001)

    async def scenario():
        service = auditing.AuditService(roots, db, clock, alerts, Key.generate(), audit)
        serving = asyncio.create_task(service.serve())
        for _ in range(50):
            audit.record("sage", "call", "files")
        await until_it_holds(20)
        await service.prune(clock.now())
        await until_it_holds(1)
        audit.record("sage", "call", "files")
        serving.cancel()
        await asyncio.wait([serving])
        return await service.verify_audit()

    verdict = asyncio.run(scenario())
    assert (verdict["ok"], verdict["entries"], verdict["signed"]) == (True, 2, 51)
    assert [alert["cause"] for alert in alerts.open()] == ["audit-full"]
