import asyncio

import pytest

from bus.files.mailbox import PATIENCE, Mailbox
from bus.log import SignalLog
from zoolib.database import Database
from zoolib.errors import Busy
from zoolib.folder import Folder


class Desk:
    time, room, full = 0, 100, ()

    def __init__(self, folder, db):
        self.inbox, self.offered = folder / "inbox/sage", []
        self.inbox.mkdir(parents=True)
        self.mailbox = Mailbox(db, SignalLog(db), Folder(folder), self, self.submit)

    def steady(self):
        return self.time

    now = steady

    def submit(self, signal):
        self.offered.append(signal.id)
        if len(self.offered) > self.room or signal.to in self.full:
            raise Busy("full")

    def some_wait(self, folder="inbox/sage"):
        return asyncio.run(self.mailbox.collect(folder))


@pytest.fixture
def desk(tmp_path):
    db = Database(tmp_path / "zoo.db")
    yield Desk(tmp_path, db)
    db.close()


def test_a_file_that_does_not_parse_is_rejected_only_once_it_has_rested(desk):
    for text in ("{", '{"signal"'):
        (desk.inbox / "slow.json").write_text(text)
        desk.time += PATIENCE
        assert desk.some_wait()
    desk.time += PATIENCE
    assert not desk.some_wait()
    assert "JSON" in (desk.inbox / "rejected/slow.json.reason.txt").read_text()


def test_what_editors_and_browsers_leave_is_neither_run_nor_removed(desk):
    left = """job.json.bak JOB.JSON.BAK #job.json# job.json.crdownload job.json~ .#job.json job.json.save.1
    job.orig job.json.part job.json.download job.json.crswap job.json___jb_tmp___ ~$job.json 4913 Thumbs.db
    job.json.backup job.json.autosave job.json.kate-swp job.json.tmp.12.345 job.json.aria2 job.json.!qB
    job.sync-conflict-20260131-120000-ABCDEF7.json job.sync-conflict-20260131-120000-ABCDEF7 ~syncthing~job.json
    sedA1b2C3 sedqwxzkv""".split()
    left += ["job (conflicted copy 2026-01-31 120000).json", "job (laptop's conflicted copy 2026-01-31).json"]
    real = ["job.json", "#7.json", "backup", "old", "job.bak.json", "49130", "sediments.json", "sync-conflict.json"]
    for number, name in enumerate(real + left):
        (desk.inbox / name).write_text(f'{{"signal": "alert", "id": "n{number}"}}')
    assert not desk.some_wait()
    assert len(desk.offered) == len(real)
    assert {path.name for path in desk.inbox.iterdir()} == set(left)


def test_the_files_behind_a_full_queue_wait_unread(desk):
    for name in "abcd":
        (desk.inbox / name).write_text(f'{{"signal": "alert", "id": "{name}"}}')
    desk.room = 1
    assert desk.some_wait()
    assert desk.offered == ["a", "b"]
    assert sorted(path.name for path in desk.inbox.iterdir()) == ["b", "c", "d"]


def test_files_for_a_full_queue_are_read_once_and_hold_up_no_other(desk, tmp_path, monkeypatch):
    (signals := tmp_path / "signals").mkdir()
    for name, to in {"a": "full", "b": "full", "c": "free", "d": "full"}.items():
        (signals / name).write_text(f'{{"signal": "alert", "id": "{name}", "to": "{to}"}}')
    desk.full = {"full"}
    assert desk.some_wait("signals") and desk.offered == ["a", "c"]
    opened, open = [], Folder.open
    monkeypatch.setattr(Folder, "open", lambda folder, path: opened.append(path) or open(folder, path))
    assert desk.some_wait("signals") and opened == ["signals/a"]
    desk.full, desk.offered = (), []
    assert not desk.some_wait("signals") and desk.offered == ["a", "b", "d"]
