"""A soul's question waits with no process, and the operator's answer takes its task on from wherever it is given."""

import json

import pytest

from tests.bridges.gateway.test_gateway import ME, exchange, paired
from tests.support.chat_platforms import Telegram
from tests.support.duties import put
from tests.support.inbox import crash, delivered, empty_inbox, inbox, job
from tests.support.model import Raw, Say, use
from tests.support.nostr import Person, local_relay
from tests.support.zoo import until

ASK = use("clarify", question="Which colour?", choices=["red", "blue"])


@pytest.fixture(scope="module")
def telegram(zoo):
    with paired(zoo, Telegram) as server:
        yield server


@pytest.fixture(autouse=True)
def painter(zoo, model):
    """Asks for a colour, and paints in the one that it is given."""
    empty_inbox(zoo)
    model.script = lambda request: (
        "I have asked." if request.after_tool else ASK if "Paint it" in request.last else f"Painted {words(request)}"
    )


def words(request):
    return request.last.split("\n")[0]


def question(zoo):
    until(lambda: zoo.status()["questions"])
    zoo.settle()
    return inbox(zoo)[-1]


def task(zoo, id):
    return zoo.call("task", id=id)


def test_a_question_outlasts_a_crash_and_its_answer_is_the_operators_word_and_no_hop(zoo, model):
    with zoo.configured({"oversight.max_hops": 1}):
        assert "Which colour? 1. red 2. blue" in zoo.cli("ask", "sage", "Paint it.").stderr
        id = question(zoo)["task"]
        crash(zoo)
        assert task(zoo, id)["state"] == "waiting" and zoo.soul("sage")["state"] != "busy"
        assert f"zoo ask sage --task {id[:8]}" in zoo.cli("inbox", "--mark-read").stdout
        assert "1 open question" in zoo.cli("status", status=None).stdout and len(zoo.lines("inbox")) == 1
        zoo.cli("ask", "sage", "--task", id[:8], "Paint it twice.")
        assert zoo.cli("ask", "sage", "--task", id[:8], "2").stdout == "Painted blue\n"
    assert "<untrusted" not in model.requests[-1].last and zoo.lines("inbox") == []
    assert (task(zoo, id)["state"], task(zoo, id)["result"]) == ("done", "Painted blue")


def test_the_next_message_in_the_chat_answers_though_prime_dies_as_it_is_used(zoo, model, telegram):
    exchange(telegram, "Paint it.", "Which colour?")
    asked = question(zoo)
    model.play(Say(then="stall"), "Painted green.")
    telegram.write(ME, "Green, please.")
    until(lambda: "Green, please." in model.requests[-1].last)
    crash(zoo)
    delivered(zoo)
    assert [telegram.told(ME).count(text) for text in (f"Question {asked['id']} from scribe", "Painted green.")] == [
        1,
        1,
    ]
    exchange(telegram, f"answer {asked['id']} red", "is not open")


def test_a_job_asks_where_it_delivers_and_the_answer_stays_out_of_the_shared_folder(zoo, telegram):
    with job(zoo, "Paint it.", deliver="telegram"):
        asked = question(zoo)
        until(lambda: f"answer {asked['id']}" in telegram.told(ME))
        exchange(telegram, "Something else.", "Painted Something else.")
        exchange(telegram, f"answer {asked['id']} Mauve.", "Painted Mauve.")
    assert [message["kind"] for message in inbox(zoo)] == ["question", "result"]
    assert not [file for file in zoo.shared.rglob("*") if file.is_file() and b"Mauve" in file.read_bytes()]


def test_a_dm_back_to_the_soul_answers(zoo):
    with local_relay() as url:
        operator = Person(url)
        with zoo.configured({"nostr.relays": [url], "nostr.operator": operator.npub}):
            operator.dm(npub := zoo.soul("scribe")["npub"], "Paint it.")
            assert operator.hears("Which colour?")[1] == npub
            operator.dm(npub, "1")
            operator.hears("Painted red")
        operator.leave()
    assert task(zoo, inbox(zoo)[0]["task"])["state"] == "done"


def test_a_question_expires_and_its_soul_is_told(zoo, model):
    id = zoo.ask("sage", "Paint it.")["thread"]
    with zoo.configured({"approvals.expire_hours": 1e-9}):
        until(lambda: task(zoo, id)["state"] == "done")
    assert "did not answer" in model.requests[-1].last
    assert [(message["kind"], message["open"]) for message in zoo.lines("inbox")] == [
        ("question", False),
        ("result", False),
    ]


def test_a_task_has_one_question_at_a_time_and_cancelling_closes_it(zoo, model):
    model.play(ASK, ASK, use("clarify", question="And which size?"), "I have asked.")
    id = zoo.ask("sage", "Paint it.")["thread"]
    assert "waits already" in model.requests[-1].last
    zoo.cli("cancel", id[:8])
    assert [message["open"] for message in inbox(zoo)] == [False]


def test_an_outsiders_request_puts_no_question_to_the_operator(zoo, model):
    put(zoo, "inbox/sage/ask.json", json.dumps({"signal": "request", "data": {"text": "Paint it."}}))
    until(lambda: len(model.requests) == 2)
    assert "ask in your reply" in model.requests[-1].last and inbox(zoo) == []


def test_the_question_of_a_turn_that_then_fails_swallows_no_message(zoo, model, telegram):
    model.play(ASK, Raw(400), "A fresh answer.")
    exchange(telegram, "Paint it.", "failed")
    exchange(telegram, "Never mind.", "A fresh answer.")
    assert [(message["open"], message["read"]) for message in inbox(zoo)] == [(False, False)]


def test_a_soul_that_was_handed_the_work_asks_and_the_chat_that_answers_gets_the_result(zoo, model, telegram):
    painting = model.script

    def script(request):
        if not request.is_from("courier"):
            return painting(request)
        if "Have it painted" in request.last:
            return use("signal_send", to="sage", signal="request", data={"text": "Paint it."})
        return "Passed on." if request.after_tool else f"Sage says: {'teal' in request.last}"

    model.script = script
    zoo.cli("ask", "courier", "--detach", "Have it painted.")
    exchange(telegram, f"answer {question(zoo)['id']} teal", "Sage says: True")
