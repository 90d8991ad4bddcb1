"""The bus, its folders and approvals, through a running Zoo."""

import json
import os
import time
from contextlib import closing

import nostr_sdk
import pytest

from bus.log import SignalLog
from bus.signal import OPERATOR, TYPES, Signal
from prime.control.server import MAX_REQUEST
from prime.oversight.service import MOST_SIGNAL_BYTES, PRUNED_AT_ONCE
from tests.support.zoo import until
from zoolib.database import Database
from zoolib.errors import Busy, UsageError

LISTENER = """
    def on_signals(work, signals):
        work.memory.setdefault("seen", []).extend(signal["data"].get("n") for signal in signals)
    def run(work):
        return [work.send(*call["head"], **call["data"])["status"] for call in work.request["send"]]
"""


@pytest.fixture(scope="module", autouse=True)
def souls(zoo):
    zoo.add_soul("ear", LISTENER, "listens = ['store_update']")
    zoo.add_soul("mouth", LISTENER, "[caps]\nask = ['ear']\nfiles = {store = 'rw'}")


def seen(zoo):
    return zoo.call("inspect", soul="ear")["memory"].get("seen", [])


def say(zoo, soul, *head, **data):
    return zoo.run(soul, send=[{"head": head, "data": data}])


def drop(zoo, path, **fields):
    (zoo.shared / path).write_text(json.dumps({"signal": "alert", "from": "sage", "to": "ear"} | fields))


def test_every_type_travels_and_any_nostr_library_verifies_it(zoo, model):
    sent = [zoo.send(type, "EAR", text="é\x1b", n=type) for type in TYPES]
    sent += zoo.lines("send", "alert", "--to", "ear", "--data", '{"n": "typed"}')
    assert all(nostr_sdk.Event.from_json(json.dumps(signal["event"])).verify() for signal in sent)
    until(lambda: set(seen(zoo)) == {*TYPES, "typed"} - {"request"})
    say(zoo, "mouth", "alert", "ear", n="signed")
    event = nostr_sdk.Event.from_json(json.dumps(zoo.signals(type="alert")[-1]["event"]))
    assert event.verify()
    assert event.author().to_bech32() == zoo.soul("mouth")["npub"]
    assert "\x1b" not in zoo.cli("signals").stdout


def test_signals_arrive_in_order_and_are_mirrored(zoo):
    zoo.run("mouth", send=[{"head": ["alert", "ear"], "data": {"n": n}} for n in range(100)])
    until(lambda: seen(zoo)[-100:] == list(range(100)))
    zoo.send("store_update", n="to all")

    def copies(folder):
        return [json.loads(path.read_text())["data"].get("n") for path in (zoo.shared / folder).glob("zoo-*")]

    until(lambda: "to all" in copies("signals") and "to all" in seen(zoo))
    assert 99 in copies("inbox/ear")
    assert 99 in copies("outbox/mouth")


def test_a_soul_signals_only_whom_it_may(zoo):
    assert "may not signal scribe" in say(zoo, "mouth", "request", "scribe", text="Hi.")["error"]
    assert "holds no capability" in say(zoo, "ear", "alert", "mouth")["error"]
    assert say(zoo, "mouth", "alert", "broadcast", text="unheard by scribe")["outcome"] == "ok"
    zoo.settle()
    assert "unheard by scribe" not in (zoo.shared / "wiki/log.md").read_text()


def test_a_forwarded_request_is_checked_against_its_first_sender(zoo):
    relay = """
        def on_request(work, signal):
            work.send("store_update", n="borrowed")
            work.send("alert", "ear", n="borrowed")
    """
    zoo.add_soul("relay", relay, "[caps]\nask = ['ear']").add_soul("sly", LISTENER, "[caps]\nask = ['relay']")
    thread = say(zoo, "sly", "request", "relay", text="Tell ear.")["thread"]
    (answer,) = until(lambda: [s for s in zoo.signals(type="response", thread=thread) if s["from"] == "relay"])
    assert "serves sly, which may not ask ear" in answer["data"]["text"]
    zoo.settle()
    assert "borrowed" not in seen(zoo)


def test_a_broadcast_that_spends_the_last_use_of_a_grant_is_heard(zoo):
    zoo.add_soul("once", LISTENER).cli("grant", "once", "ask", "ear", "--uses", "1")
    assert say(zoo, "once", "store_update", n="last use")["outcome"] == "ok"
    until(lambda: "last use" in seen(zoo))
    assert "spent" in say(zoo, "once", "store_update")["error"]


def test_a_request_with_nothing_to_answer_says_so_in_its_response(zoo):
    thread = zoo.send("request", "ear", colour="red")["id"]
    (response,) = until(lambda: zoo.signals(type="response", thread=thread))
    assert "a request needs data like" in response["data"]["text"]


def test_a_full_queue_pushes_back_on_its_sender_only(zoo):
    zoo.add_soul("deaf").call("stop", soul="deaf")
    with closing(Database(zoo.roots.database)) as db:
        log = SignalLog(db)
        with db.transaction():  # Sending each through Prime would take seconds.
            for n in range(999):
                signal = Signal(f"flood-{n}", "alert", OPERATOR, "deaf", 0, {}, principal=OPERATOR)
                log.append(signal, {"deaf": "notice"}, time.time())
    zoo.send("alert", "deaf")
    with pytest.raises(Busy):
        zoo.send("alert", "deaf")
    drop(zoo, "inbox/deaf/other-sender.json")
    until(lambda: zoo.soul("deaf")["queued"] == 1001)
    zoo.call("start", soul="deaf")
    zoo.settle()


def test_a_dropped_request_is_answered_and_its_sender_is_not_believed(zoo, model):
    drop(zoo, "inbox/scribe/q.json", signal="request", id="q-1", data={"text": "Hello?"})
    (response,) = until(lambda: zoo.signals(type="response", thread="q-1"))
    (request,) = zoo.signals(type="request", thread="q-1")
    assert (request["from"], request["to"], request["verified"]) == ("sage", "scribe", False)
    assert response["data"]["in_reply_to"] == "q-1"
    zoo.settle()
    assert zoo.runs("sage") == []


def test_a_file_written_slowly_or_twice_is_delivered_once(zoo):
    text = '\ufeff{"signal": "alert",\r\n"id": "slow", "timestamp": "2026-01-01T00:00:00Z", "data": {"n": "slow"}}\r\n'
    with (zoo.shared / "inbox/ear/slow.json").open("w") as file:
        file.write(text[:30])
        file.flush()
        drop(zoo, "inbox/ear/later.json", data={"n": "overtakes"})
        until(lambda: "overtakes" in seen(zoo))
        file.write(text[30:])
    until(lambda: "slow" in seen(zoo))
    (again := zoo.shared / "inbox/ear/again.json").write_text(text)
    until(lambda: not again.exists())
    zoo.settle()
    assert seen(zoo).count("slow") == 1
    assert zoo.signals(thread="slow")[0]["timestamp"] == 1767225600


def test_a_bad_file_moves_beside_its_reason(zoo):
    folder = zoo.shared / "signals"
    drop(zoo, "signals/rejected", signal="in the way")
    until((folder / "rejected").is_dir)
    drop(zoo, "signals/type.json", signal="alret")
    drop(zoo, "signals/soul.json", to="scrbe")
    drop(zoo, "signals/huge.json", data={"text": "x" * 600_000})
    (folder / "link.json").symlink_to(zoo.roots.kapnet / "keys")
    os.mkfifo(folder / "pipe.json")
    reasons = {
        "type": "'alert'",
        "soul": "'scribe'",
        "huge": "bytes",
        "link": "link",
        "pipe": "special",
    }
    for name, reason in reasons.items():
        until(lambda name=name: os.path.lexists(folder / f"rejected/{name}.json"))
        assert reason in (folder / f"rejected/{name}.json.reason.txt").read_text()


def test_the_bus_outlives_its_folder(zoo):
    away = zoo.shared.rename(zoo.shared.with_name("away"))
    zoo.send("alert", "ear", n="while away")
    until(lambda: "shared-folder" in zoo.alerts() and "while away" in seen(zoo))
    assert not zoo.shared.exists()
    away.rename(zoo.shared)
    until(lambda: any("while away" in path.read_text() for path in (zoo.shared / "inbox/ear").glob("zoo-*")))
    zoo.cli("reload")
    until(lambda: "shared-folder" not in zoo.alerts())


def test_approvals_and_dropped_files_survive_downtime(zoo, model):
    zoo.configure({"souls.mouth.caps.approve": ["file_write"]})
    for name in ("yes", "no"):
        model.try_tool("file_write", path=f"store/{name}.txt", text=name)
        assert "wait" in zoo.ask("mouth")["reply"]
    model.play("Noted.")
    zoo.cli("down")
    drop(zoo, "signals/down.json", timestamp=1767225600123, data={"n": "while down"})
    yes, no = zoo.lines("approvals")
    assert (yes["soul"], yes["cap"], "store/yes.txt" in yes["detail"]) == ("mouth", "files", True)
    assert not (zoo.shared / "store/yes.txt").exists()
    zoo.up()
    zoo.cli("approve", yes["id"])
    zoo.cli("deny", no["id"])
    zoo.cli("approve", yes["id"], status=1)
    zoo.cli("approve", no["id"], status=1)
    assert [path.name for path in (zoo.shared / "store").glob("*.txt")] == ["yes.txt"]
    until(lambda: any("wrote store/yes.txt" in request.last for request in model.requests))
    until(lambda: seen(zoo).count("while down") == 1)


def test_a_command_that_is_far_too_long_is_refused_in_words(zoo):
    with pytest.raises(UsageError, match="a command may have"):
        zoo.send("alert", text="x" * 3 * MAX_REQUEST)


def test_a_flood_is_trimmed_without_waiting_for_the_hourly_pruning(zoo):
    old = zoo.send("heartbeat", "operator")["id"]
    zoo.send("heartbeat", "operator")
    with closing(Database(zoo.roots.database)) as db:
        db.run("UPDATE signals SET volume = volume + ? WHERE seq = (SELECT max(seq) FROM signals)", MOST_SIGNAL_BYTES)
    newest = [zoo.send("heartbeat", "operator")["id"] for _ in range(PRUNED_AT_ONCE)][-1]
    until(lambda: not zoo.rows("SELECT 1 FROM signals WHERE id = ?", old))
    assert zoo.rows("SELECT 1 FROM signals WHERE id = ?", newest)
