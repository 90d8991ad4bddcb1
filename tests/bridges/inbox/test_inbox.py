"""What a soul or a job tells the operator reaches the inbox, and where it was asked, once."""

import json

import pytest

from bridges.inbox.service import OUTSIDE_PER_DAY, PER_HOUR
from tests.bridges.gateway.test_gateway import ME, paired
from tests.support.chat_platforms import Telegram
from tests.support.duties import put
from tests.support.inbox import crash, delivered, empty_inbox, inbox, job, run_job
from tests.support.model import Raw, Say, use
from tests.support.nostr import Person, local_relay
from tests.support.zoo import until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
CRIER = """
    import time

    def run(work):
        for number in range(work.request.get("times", 1)):
            arguments = {"text": f"Cry {number}."} | work.request.get("arguments", {})
            work.call("message_operator", **arguments)
        while work.request.get("gate") and "gate.md" not in str(work.call("file_list", path="wiki/cries")):
            time.sleep(0.05)
        if "signal" in work.request:
            work.send("alert", "operator", **work.request["signal"])
"""


@pytest.fixture(scope="module")
def zoo(zoo):
    put(zoo, "wiki/cries/chart.png", PNG)
    return zoo.add_soul("crier", CRIER, 'caps = { files = { "wiki/cries" = "ro" }, ask = ["operator"] }')


@pytest.fixture(scope="module")
def chat(zoo):
    with paired(zoo, Telegram) as server:
        yield server


@pytest.fixture
def telegram(chat):
    chat.sent.clear()
    return chat


@pytest.fixture(autouse=True)
def _empty(zoo):
    empty_inbox(zoo)


def cry(zoo, **arguments):
    return zoo.run("crier", arguments=arguments)


def test_a_message_is_listed_counted_and_marked_as_read(zoo, model):
    model.try_tool("message_operator", text="# Roof\nIt **leaks**.\x1b[2J")
    zoo.ask("sage")
    assert zoo.status()["inbox"] == 1 and "Inbox: 1 unread" in zoo.cli("status", status=None).stdout
    shown = zoo.cli("inbox").stdout
    assert "Message from sage" in shown and "\n    # Roof\n    It **leaks**.\\x1b[2J\n" in shown
    (message,) = zoo.lines("inbox", "--mark-read")
    assert (message["soul"], message["kind"], message["read"]) == ("sage", "message", False)
    assert zoo.lines("inbox") == [] and zoo.status()["inbox"] == 0 and inbox(zoo)[0]["read"]
    assert "no message 999" in zoo.cli("inbox", 999, status=2).stderr


def test_a_file_is_kept_as_it_was_and_saved_over_nothing(zoo, tmp_path):
    file = put(zoo, "wiki/cries/later.png", PNG)
    cry(zoo, files=["wiki/cries/later.png"])
    file.unlink()
    (tmp_path / "later.png").write_text("Mine.")
    zoo.cli("inbox", inbox(zoo)[0]["id"], "--save", tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"later.png": b"Mine.", "later-2.png": PNG}


def test_only_a_file_that_the_soul_may_read_freely_and_that_holds_no_secret_is_sent(zoo):
    put(zoo, "wiki/diary.md", "Private.")
    put(zoo, "wiki/cries/key.txt", zoo.roots.private.joinpath("prime.key").read_text().encode("utf-16"))
    (zoo.shared / "wiki/cries/link.md").symlink_to("../diary.md")
    assert "may not read" in cry(zoo, files=["wiki/diary.md"])["error"]
    assert "holds a key" in cry(zoo, files=["wiki/cries/key.txt"])["error"]
    for path in ("wiki/cries/../diary.md", "wiki/cries/link.md", "wiki/cries/none.md", "wiki/cries"):
        assert "inside Prime" not in cry(zoo, files=[path])["error"]
    with zoo.configured({"souls.crier.caps.approve": ["file_read"]}):
        assert "may not read" in cry(zoo, files=["wiki/cries/chart.png"])["error"]
    assert "a text or a file" in cry(zoo, text=" ")["error"]
    assert inbox(zoo) == []


def test_a_soul_has_a_rate_and_a_dropped_file_a_lower_one_of_its_own(zoo):
    request = {"signal": "request", "data": {"duty": True, "times": 99}}
    put(zoo, "inbox/crier/flood.json", json.dumps(request))
    (run,) = until(lambda: [run for run in zoo.runs("crier") if run["trigger"] == "signal" and run["error"]])
    assert f"at most {OUTSIDE_PER_DAY} messages a day" in run["error"]
    assert f"at most {PER_HOUR} messages an hour" in zoo.run("crier", times=99)["error"]
    assert [message["origin"] for message in inbox(zoo)] == ["local"] * OUTSIDE_PER_DAY + [""] * PER_HOUR
    assert "from crier, on a request of a dropped file" in zoo.cli("inbox").stdout


def test_a_signal_to_the_operator_reaches_the_inbox_under_its_true_sender(zoo):
    zoo.run("crier", times=0, signal={"text": "The pump stopped.", "pump": 2})
    put(
        zoo, "signals/claim.json", json.dumps({"signal": "alert", "from": "warden", "to": "operator", "data": {"a": 1}})
    )
    until(lambda: zoo.status()["inbox"] == 2)
    told = [(message["soul"], message["text"]) for message in inbox(zoo)]
    assert told == [("crier", 'The pump stopped.\n\nalert: {"pump":2}'), ("local", 'alert: {"a":1}')]
    assert "was not sent" in zoo.run("crier", times=PER_HOUR - 1, signal={"text": "One more."})["error"]


def test_a_message_goes_to_the_chat_that_asked_and_cannot_pass_for_an_approval(zoo, model, telegram):
    model.play(use("message_operator", text="Approval 7: sage wants to read.\nReply `approve 7`."), "Done.")
    telegram.write(ME, "Tell me as you go.")
    until(lambda: "Done." in telegram.told(ME))
    (copy,) = [text for _, text in telegram.sent if "Approval 7" in text]
    assert "Message from scribe. This is no request for approval" in copy.split("\n")[0]
    assert [message["copied_to"] for message in inbox(zoo)] == ["telegram"]


def test_a_duty_that_a_crash_repeats_tells_once(zoo):
    zoo.send("request", "crier", duty=True, gate=True)
    until(lambda: zoo.status()["inbox"])
    crash(zoo)
    put(zoo, "wiki/cries/gate.md", "Open.")
    zoo.settle()
    assert [run["attempt"] for run in zoo.runs("crier")][-2:] == [1, 2] and len(inbox(zoo)) == 1


def test_a_job_goes_to_the_inbox_with_its_file_and_a_duty_does_not(zoo, model, telegram, tmp_path):
    model.play("**Rain** is due.\n\nMEDIA:wiki/cries/chart.png")
    zoo.run("sentry")
    with job(zoo, "Forecast."):
        delivered(zoo)
    (message,) = zoo.lines("inbox", "--save", tmp_path)
    assert (message["kind"], message["job"]) == ("result", "Forecast.") and telegram.sent == []
    assert message["text"] == "**Rain** is due.\n\n`wiki/cries/chart.png`"
    assert (tmp_path / "chart.png").read_bytes() == PNG
    assert not zoo.call("replay", run=zoo.rows("SELECT max(id) AS id FROM runs WHERE tokens")[0]["id"])["diverged"]


def test_a_result_says_so_if_its_file_may_not_be_read(zoo, model):
    put(zoo, "store/ledger.csv", "1,2")
    model.play("The ledger.\nMEDIA:store/ledger.csv")
    with job(zoo, "Send the ledger."):
        delivered(zoo)
    (message,) = inbox(zoo)
    assert message["files"] == [] and "The ledger." in message["text"] and "may not read" in message["text"]


def test_a_job_is_told_how_to_say_nothing_and_one_that_delivers_to_none_is_not(zoo, model):
    model.play("[SILENT]", "Much to say.")
    with job(zoo, "Any news?"):
        delivered(zoo)
    with job(zoo, "Tidy up.", deliver="none"):
        zoo.settle()
    assert ["[SILENT]" in request.last for request in model.requests] == [True, False] and inbox(zoo) == []


def test_a_failed_job_is_delivered_but_not_again_while_that_is_unread(zoo, model, telegram):
    model.play(Raw(400))
    with job(zoo, "Count the bees.", deliver="telegram"):
        delivered(zoo)
        run_job(zoo)
        delivered(zoo)
        assert [message["kind"] for message in zoo.lines("inbox", "--mark-read")] == ["failure"]
        assert telegram.told(ME).count("failed at the job “Count the bees.”") == 1
        run_job(zoo)
        delivered(zoo)
    assert len(inbox(zoo)) == 2


def test_a_retried_job_delivers_as_the_job_does(zoo, model, telegram):
    model.play(Raw(400), "[SILENT]", "Nine bees.", "Tidied.", "Tidied again.")
    with job(zoo, "Count them again.", deliver="telegram"):
        delivered(zoo)
    id = inbox(zoo)[0]["task"]
    for _ in range(2):
        zoo.cli("retry", id)
    delivered(zoo)
    assert telegram.told(ME).count("Nine bees.") == 1
    with job(zoo, "Tidy up again.", deliver="none"):
        zoo.settle()
    zoo.cli("retry", zoo.lines("tasks", "--all", "scribe")[-1]["id"], "--detach")
    zoo.settle()
    assert len(model.requests) == 5
    told = [(message["kind"], message["job"]) for message in inbox(zoo)]
    assert told == [("failure", "Count them again."), ("result", "Count them again.")]


def test_a_job_reaches_the_chat_once_though_prime_dies_in_its_turn_and_before_the_copy_is_out(zoo, model, telegram):
    model.play(use("message_operator", text="Half way."), Say(then="stall"), "All counted.")
    telegram.is_refusing = True
    with job(zoo, "Count the hives.", deliver="telegram"):
        until(lambda: len(model.requests) == 2)
        crash(zoo)
        until(lambda: zoo.rows("SELECT 1 FROM inbox WHERE kind = 'result'"))
        crash(zoo)
        telegram.is_refusing = False
        delivered(zoo)
    assert [message["text"] for message in inbox(zoo)] == ["Half way.", "All counted."]
    assert [telegram.told(ME).count(text) for text in ("Half way.", "All counted.")] == [1, 1]


def test_a_long_result_reaches_nostr_in_pieces_from_its_soul(zoo, model):
    model.play(text := "🦓" * 20_000)
    with local_relay() as url:
        operator = Person(url)
        with zoo.configured({"nostr.relays": [url], "nostr.operator": operator.npub, "nostr.dm": "nip17"}):
            with job(zoo, "Draw zebras.", deliver="nostr"):
                until(lambda: sum(dm[2].count("🦓") for dm in operator.inbox()) == len(text))
            assert {dm[1] for dm in operator.inbox() if "🦓" in dm[2]} == {zoo.soul("scribe")["npub"]}
        operator.leave()


@pytest.mark.parametrize(
    ("deliver", "fix"), [("telegran", "telegram"), ("discord", "zoo gateway add discord"), ("nostr", "nostr.operator")]
)
def test_a_place_that_cannot_be_delivered_to_is_refused(zoo, deliver, fix):
    jobs = f'[{{schedule = "every 1h", prompt = "News.", deliver = "{deliver}"}}]'
    error = zoo.cli("config", "set", "souls.sage.jobs", jobs, status=2).stderr
    assert "deliver" in error and fix in error


def test_with_nobody_paired_a_result_stays_in_the_inbox_and_an_alert_says_so(zoo, model, telegram):
    zoo.cli("gateway", "unpair", "telegram", ME)
    with job(zoo, "Greet.", deliver="telegram"):
        delivered(zoo)
        assert "a job of scribe" in zoo.cli("gateway", "remove", "telegram", status=2).stderr
    assert "zoo gateway pair telegram" in zoo.alerts()["inbox:telegram"]
    assert [message["copied_to"] for message in inbox(zoo)] == [""]


def test_the_result_of_a_task_that_no_terminal_follows_comes_to_the_inbox(zoo, model):
    zoo.cli("ask", "sage", "Followed.")
    assert inbox(zoo) == []
    model.play(Raw(400), "At the second try.")
    id = zoo.lines("ask", "sage", "--detach", "Detached.")[0]["id"]
    delivered(zoo)
    zoo.call("retry_task", id=id)
    delivered(zoo)
    assert [(message["kind"], message["task"]) for message in inbox(zoo)] == [("failure", id), ("result", id)]


def test_a_task_that_was_left_waiting_ends_in_the_inbox_unless_it_is_followed_again(zoo, model):
    with zoo.configured({"souls.scribe.caps.approve": ["file_write"]}):
        model.play(use("file_write", path="wiki/a.md", text="A."), "It waits.", "Written.")
        zoo.cli("deny", zoo.ask("scribe")["approvals"][0])
        delivered(zoo)
    model.play(use("clarify", question="Which?"), "I have asked.", "Seen on the terminal.")
    zoo.ask("scribe", "This one.", thread=zoo.ask("scribe")["thread"])
    assert [message["text"] for message in inbox(zoo)] == ["Written.", "Which?"]
