import re
from contextlib import closing, contextmanager

import pytest

from bridges.gateway.commands import show_approval
from bridges.gateway.platforms import Heard
from bridges.gateway.store import MAX_FILE_TRIES, MAX_TRIES, MAX_WAITING, ChatStore
from tests.support.chat_platforms import QQ, Discord, Telegram, WhatsApp
from tests.support.duties import put, sql
from tests.support.model import Raw, use
from tests.support.zoo import is_running, until
from zoolib.clock import Clock
from zoolib.database import Database

ME, STRANGER = 41, 42


def add(zoo, server, secrets=None, soul="scribe", **expected):
    options = [word for key, value in server.settings.items() for word in (f"--{key}", value)]
    name = type(server).__name__.lower()
    return zoo.cli("gateway", "add", name, "--soul", soul, *options, input=secrets or server.secrets, **expected)


@contextmanager
def paired(zoo, kind, soul="scribe"):
    name = kind.__name__.lower()
    with closing(kind()) as server:
        try:
            assert f"{name} is online" in add(zoo, server, soul=soul).stdout
            until(lambda: getattr(server, "is_listened_to", True))
            server.write(ME, f"pair {zoo.call('gateway_code', platform=name)}")
            until(lambda: "You are paired" in server.told(ME))
            yield server
            assert not server.previewed
        finally:
            zoo.configure({f"gateway.{name}": None})


@pytest.fixture(scope="module")
def telegram(zoo):
    with paired(zoo, Telegram) as server:
        yield server


def exchange(server, text, expected, **how):
    server.sent.clear()
    server.write(ME, text, **how)
    until(lambda: expected in server.told(ME))


def adapters(zoo):
    return [p for p in zoo.processes() if is_running(p, "souls.hermes.platform_host")]


def test_a_paired_sender_talks_with_a_soul_and_gives_commands(zoo, model, telegram):
    model.play("First answer.", "Second answer.")
    exchange(telegram, "Ask me about bees.", "First answer.")
    exchange(telegram, "And wasps?", "Second answer.")
    assert "bees" in str(model.requests[-1]) and model.requests[-1].is_from("scribe")
    exchange(telegram, "/new", "new conversation")
    exchange(telegram, "And ants?", "Second answer.")
    assert "bees" not in str(model.requests[-1])
    exchange(telegram, "/status", "scribe: idle")
    exchange(telegram, "/frobnicate", "is no command")
    exchange(telegram, "status", "more than a day old", age=90_000)
    (presence,) = zoo.call("facts", pattern={"kind": "presence"})
    assert (presence["platform"], presence["state"], presence["paired"]) == ("telegram", "online", 1)


def test_a_link_behind_words_reaches_the_model_and_an_error_shows_no_escape(zoo, model, telegram):
    link = {"type": "text_link", "offset": 5, "length": 4, "url": "https://a.example/bees"}
    exchange(telegram, "Read this", "A scripted answer.", entities=[link])
    assert "Read this\nhttps://a.example/bees" in model.requests[-1].last
    exchange(telegram, "task 1234", "'zoo tasks --all' lists them")


def test_a_chat_hears_of_an_outage_at_once(zoo, model, telegram):
    model.play(Raw(503, headers={"retry-after": "0"}))
    exchange(telegram, "Is the model up?", "503")
    assert not zoo.status()["waiting"]


def test_strangers_groups_and_repeats_are_not_heard(zoo, model, telegram):
    code = zoo.cli("gateway", "pair", "telegram").stdout.split()[1]
    exchange(telegram, f"/start {code}", "You are paired")
    telegram.write(STRANGER, f"pair {code}")
    telegram.write(STRANGER, "Hello, scribe.")
    telegram.write_file(STRANGER, "Read it.", "a.txt", b"A stranger's words.")
    telegram.write(STRANGER, None, location={"latitude": 1, "longitude": 2})
    telegram.write(ME, "Hello from a group.", group=True)
    telegram.write(ME, "Only once.", id=7)
    telegram.write(ME, "Only once.", id=7)
    exchange(telegram, "The last.", "A scripted answer.")
    until(lambda: any("The last." in request.last for request in model.requests))
    assert [request.last.split("\n")[0] for request in model.requests] == ["Only once.", "The last."]
    assert not telegram.told(STRANGER) and not any("getFile" in path for path in telegram.paths)
    (denial,) = zoo.rows("SELECT detail FROM audit WHERE soul = 'gateway:telegram' AND event = 'denied'")
    assert denial["detail"] == f"{STRANGER} is not paired"


def test_approvals_and_alerts_come_by_chat(zoo, model, telegram):
    with zoo.configured({"souls.scribe.caps.approve": ["file_write"]}):
        zoo.settle()
        model.play(use("file_write", path="wiki/chat.md", text="hello"), "It waits.", "It is written.")
        exchange(telegram, "Write it.", "wants to use")
        (id,) = [row["id"] for row in zoo.rows("SELECT id FROM approvals WHERE state = 'pending'")]
        assert f"approve {id}" in telegram.told(ME) and "wiki/chat.md" in telegram.told(ME)
        exchange(telegram, f"approve {id}", "written before approval", age=3600)
        exchange(telegram, f"Approve {id}.", "It is written.")
    assert (zoo.shared / "wiki/chat.md").read_text() == "hello"

    telegram.is_refusing = True
    zoo.add_soul("crier", "def run(work):\n    work.alert('smoke', 'There is smoke.')").run("crier")
    assert "blocked by the user" in until(lambda: zoo.alerts().get("gateway:telegram:send"))
    telegram.is_refusing = False
    until(lambda: "Alert: crier: There is smoke." in telegram.told(ME))


def test_a_chat_is_told_of_a_message_that_never_went_out(zoo, telegram):
    telegram.is_refusing = True
    telegram.write(ME, "approvals")
    until(lambda: zoo.rows("SELECT 1 FROM chat_outbox WHERE tries > 0"))

    def is_dropped():
        sql(zoo, "UPDATE chat_outbox SET tries = ? WHERE dropped = 0 AND tries > 0", MAX_TRIES - 1)
        return zoo.rows("SELECT 1 FROM chat_outbox WHERE dropped")

    until(is_dropped)
    telegram.is_refusing = False
    until(lambda: "1 message to you could not be delivered" in telegram.told(ME))


def test_the_token_is_in_no_file_and_the_adapter_sees_no_home(zoo, telegram):
    (adapter,) = adapters(zoo)
    assert telegram.secrets not in str(adapter.cmdline())
    assert not [p for p in zoo.home.root.rglob("*") if p.is_file() and telegram.secrets.encode() in p.read_bytes()]
    with open(f"/proc/{adapter.pid}/mountinfo") as mounts:
        assert str(zoo.home.root) not in mounts.read()


def test_a_paused_zoo_leaves_the_platform_and_hears_later_what_came_meanwhile(zoo, telegram):
    zoo.call("pause")
    until(lambda: not adapters(zoo))
    telegram.sent.clear()
    telegram.write(ME, "approvals")
    zoo.call("resume")
    until(lambda: "Nothing waits" in telegram.told(ME))


def test_unpairing_and_a_bad_token(zoo, model, telegram):
    zoo.cli("gateway", "unpair", "telegram", ME)
    telegram.write(ME, "Are you there?")
    telegram.write(STRANGER, f"pair {zoo.call('gateway_code', platform='telegram')}")
    until(lambda: telegram.told(STRANGER))
    assert not model.requests and not zoo.rows("SELECT 1 FROM audit WHERE detail LIKE '%Are you there%'")

    refused = add(zoo, telegram, "123456:a-wrong-token", status=1).stderr
    assert refused.count("\n") == 1 and "zoo gateway add telegram" in refused and "a-wrong-token" not in refused
    assert "rejected" in zoo.alerts()["gateway:telegram"] and zoo.ask("scribe")["outcome"] == "ok"
    zoo.cli("gateway", "remove", "telegram")
    assert "gateway:telegram" not in zoo.alerts() and not zoo.rows("SELECT 1 FROM chat_pairs")


@pytest.mark.parametrize("kind", [Discord, WhatsApp, QQ])
def test_each_other_platform_pairs_and_answers_only_the_paired(zoo, model, kind):
    with paired(zoo, kind) as server:
        if kind is WhatsApp:
            assert server.write(ME, "Not from Meta.", secret=b"another") == 401
        server.write(STRANGER, "Hello from a stranger.")
        model.play(link := "![a](https://example.org/a_b_c)")
        exchange(server, "Hello.", "https://example.org/a_b_c" if kind is WhatsApp else link)
        assert len(model.requests) == 1 and not server.told(STRANGER)
        until(lambda: zoo.rows("SELECT 1 FROM audit WHERE soul = ?", f"gateway:{kind.__name__.lower()}"))

        put(zoo, "wiki/hives.csv", "hive,kg")
        model.play("\n\n".join(f"Part {number}. " + "word " * 100 for number in range(10)) + "\nMEDIA:wiki/hives.csv")
        server.write_file(STRANGER, "Read it.", "a.txt", b"A stranger's words.")
        server.write_file(ME, "", "a.ogg", b"A voice.", "audio/ogg")
        server.write_file(ME, "Read it.", "notes.txt", b"Twelve hives.")
        if kind is QQ:
            until(lambda: zoo.rows("SELECT 1 FROM chat_outbox WHERE fallback IS NOT NULL AND tries"))
            sql(zoo, "UPDATE chat_outbox SET tries = ? WHERE fallback IS NOT NULL", MAX_FILE_TRIES)
        until(lambda: server.received or "hives.csv` could not be sent here" in server.told(ME))
        assert server.received == ([] if kind is QQ else [(str(ME), "hives.csv", b"hive,kg")])
        assert re.findall(r"Part (\d)", server.told(ME)) == list("0123456789") and "and not audio" in server.told(ME)
        assert "Twelve hives." in model.requests[-1].last and sum("/served/" in path for path in server.paths) == 1


def test_an_approval_is_shown_whole_and_cannot_leave_its_code_block():
    detail = 'file_write {"text":"``` [a](https://example.org) ||hidden|| ' + "x" * 5000 + '"}'
    pieces = show_approval({"id": 3, "soul": "sage", "cap": "files", "detail": detail, "party": ""})
    assert all(len(piece) < 2000 and piece.count("```") == 2 for piece in pieces)
    assert "".join(piece.split("```")[1][1:-1] for piece in pieces) == detail.replace("`", "\\u0060")


def test_the_outbox_is_bounded_and_a_chat_that_fails_holds_up_no_other(tmp_path):
    store = ChatStore(Database(tmp_path / "db"), Clock())
    for sender in "ab":
        store.pair("qq", Heard(id="1", sender=sender, chat=sender, name="", text="", written=0))
    a, b = store.pairs()
    for number in range(MAX_WAITING + 1):
        store.enqueue(a, str(number), None)
    store.enqueue(b, "other", None)
    store.settle(store.next_message("qq"), is_sent=False)
    assert store.next_message("qq")["text"] == "other"
    store.settle(store.next_message("qq"), is_sent=True)
    assert delivered(store)[1:] == [str(number + 1) for number in range(MAX_WAITING)]


CHAT = {"platform": "qq", "chat": "a"}


def delivered(store):
    texts = []
    while message := store.next_message("qq"):
        texts.append(message["text"])
        store.settle(message, is_sent=True)
    return texts


def test_a_message_that_runs_out_of_tries_is_counted_in_a_notice_that_never_does(tmp_path):
    store = ChatStore(Database(tmp_path / "db"), Clock())
    for text in ("lost", "next"):
        store.enqueue(CHAT, text, None)
    for _ in range(3 * MAX_TRIES):
        store.settle(store.next_message("qq"), is_sent=False)
    notice, kept = delivered(ChatStore(Database(tmp_path / "db"), Clock()))
    assert notice.startswith("1 message to you could not be delivered") and kept == "next"


def test_a_line_of_progress_that_qq_refuses_does_not_hold_up_the_reply(tmp_path):
    store = ChatStore(Database(tmp_path / "db"), Clock())
    store.enqueue(CHAT, "line", None, is_silent=True)
    store.enqueue(CHAT, "reply", "7")
    store.settle(store.next_message("qq"), is_sent=False)
    assert delivered(store) == ["reply"]


def test_a_line_that_keeps_failing_delays_no_later_message_and_is_not_told_as_lost(tmp_path):
    store, chat = ChatStore(Database(tmp_path / "db"), Clock()), {"platform": "telegram", "chat": "a"}
    store.enqueue(chat, "line", None, is_silent=True)
    for _ in range(MAX_TRIES - 1):
        store.settle(store.next_message("telegram"), is_sent=False)
    store.enqueue(chat, "reply", None)
    assert store.next_message("telegram")["due"] == 0
    for _ in range(MAX_TRIES):
        store.settle(store.next_message("telegram"), is_sent=False)
    assert store.next_message("telegram")["text"] == "reply"


@pytest.mark.parametrize("before", [1, MAX_WAITING + 2])
def test_messages_that_are_dropped_during_a_send_are_counted_once(tmp_path, before):
    store = ChatStore(Database(tmp_path / "db"), Clock())
    for _ in range(before):
        store.enqueue(CHAT, "early", None)
    on_its_way = store.next_message("qq")
    for _ in range(MAX_WAITING + 3):
        store.enqueue(CHAT, "late", None)
    store.settle(on_its_way, is_sent=True)
    notice, *rest = delivered(store)
    assert notice.startswith(f"{3 if before == 1 else MAX_WAITING + 3} messages") and rest == ["late"] * MAX_WAITING
