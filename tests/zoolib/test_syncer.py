import asyncio
import errno
import os
import threading
from contextlib import closing

import pytest

from zoolib.database import Database


@pytest.fixture
def db(tmp_path):
    with closing(Database(tmp_path / "zoo.db")) as db:
        db.run("CREATE TABLE t (n)")
        yield db


def test_a_commit_made_during_a_sync_waits_for_the_next_which_all_share(db, monkeypatch):
    synced, entered, go_on = [], threading.Event(), threading.Event()

    def slow_sync(descriptor):
        entered.set()
        go_on.wait(60)
        synced.append(os.readlink(f"/proc/self/fd/{descriptor}"))

    async def commit():
        db.insert("t", n=1)
        await db.synced()
        return len(synced)

    async def scenario():
        first = asyncio.create_task(commit())
        await asyncio.to_thread(entered.wait, 60)
        later = [asyncio.create_task(commit()) for _ in range(20)]
        await asyncio.sleep(0)
        first.cancel()
        go_on.set()
        assert await asyncio.gather(*later) == [2] * 20
        await db.synced()

    monkeypatch.setattr(os, "fdatasync", slow_sync)
    asyncio.run(scenario())
    assert synced == [f"{db.path}-wal"] * 2


def test_a_failed_sync_acknowledges_nothing_and_is_tried_again(db, monkeypatch):
    outcomes = [OSError(errno.EIO, "Input/output error"), None]

    def sync(_):
        if error := outcomes.pop(0):
            raise error

    monkeypatch.setattr(os, "fdatasync", sync)
    db.insert("t", n=1)
    with pytest.raises(OSError, match="Input/output"):
        asyncio.run(db.synced())
    asyncio.run(db.synced())
    assert outcomes == []
