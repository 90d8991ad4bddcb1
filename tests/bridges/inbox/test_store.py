from contextlib import closing

import pytest

from bridges.host.delivery import Attachment
from bridges.inbox import store as module
from bridges.inbox.store import Draft, InboxStore
from zoolib.database import Database


@pytest.fixture
def store(tmp_path):
    with closing(Database(tmp_path / "zoo.db")) as db:
        yield InboxStore(db)


def add(store, text, *files, at=0, **more):
    return store.add(Draft("message", "sage", "task", text, **more), files, at)["id"]


def texts(store):
    return [message["text"] for message in store.listed(everything=True)]


def test_a_full_inbox_drops_what_the_operator_has_had_first_and_never_a_question(store, monkeypatch):
    add(store, "question", request="r")
    add(store, "unread")
    store.note_copy(add(store, "copied"), "telegram")
    store.mark_read([add(store, "read")])
    left = []
    for most in (3, 2, 0):
        monkeypatch.setattr(module, "MAX_MESSAGES", most)
        left.append((store.make_room(), texts(store)))
    assert left == [(0, ["question", "unread", "copied"]), (0, ["question", "unread"]), (1, ["question"])]


def test_only_what_was_read_is_pruned_and_its_files_go_with_it(store):
    add(store, "unread")
    store.mark_read([old := add(store, "old", Attachment("a", b"a")), add(store, "new", at=9)])
    (file,) = store.named([old])[0]["files"]
    store.prune(5)
    assert texts(store) == ["unread", "new"] and store.content_of(file) is None


def test_newer_files_push_out_those_of_read_messages_first(store, monkeypatch):
    monkeypatch.setattr(module, "MAX_KEPT_BYTES", 8)
    add(store, "unread", Attachment("a", b"aaaa"))
    store.mark_read([add(store, "read", Attachment("b", b"bbbb"))])
    add(store, "new", Attachment("c", b"cccc"))
    files = [message["files"][0] for message in store.listed(everything=True)]
    assert [(file["kept"], store.content_of(file)) for file in files] == [
        (True, b"aaaa"),
        (False, None),
        (True, b"cccc"),
    ]


def test_a_clock_that_steps_back_lengthens_no_rate(store):
    add(store, "from the future", at=10_000)
    assert (store.count_sent("sage", "", 0, 3600), store.count_sent("sage", "", 7000, 10_600)) == (0, 1)
