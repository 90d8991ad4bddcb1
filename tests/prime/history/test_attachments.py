import asyncio
import time

import pytest

from bridges.host.delivery import Attachment
from bridges.run import Run
from identities.secrets import Mask
from prime.history import attachments
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError


@pytest.fixture
def store(tmp_path):
    return attachments.Attachments(Database(tmp_path / "db"), Clock(), Mask(), audit=None, stage=None, flow=None)


def test_names_are_plain_and_differ_within_a_task(store):
    given = ["a.txt", "C:\\docs\\a.txt", "", "two\nlines.md", "x" * 300 + ".pdf"]
    names = store.keep("task", [Attachment(name, b"x") for name in given])["attachments"]
    assert names == ["a.txt", "a-2.txt", "file", "two lines.md", "x" * 99 + "….pdf"]
    assert store.keep("other", [Attachment("a.txt", b"x")]) == {"attachments": ["a.txt"]}


def test_the_oldest_make_room_and_old_ones_are_pruned(store, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_KEPT_BYTES", 25)
    for name in "abc":
        store.keep("task", [Attachment(name, bytes(10))])
    run = Run(1, "sage", "task")
    assert [file["name"] for file in store.listed(run, None)] == ["b", "c"]
    asyncio.run(store.prune(time.time() + 60))
    assert store.listed(run, None) == []


@pytest.mark.parametrize(("contents", "cause"), [([b""], "is empty"), ([b"x"] * 11, "may have 10 files")])
def test_refusals(store, contents, cause):
    with pytest.raises(UsageError, match=cause):
        store.keep("task", [Attachment("a", content) for content in contents])
