"""Work that nobody watches waits out an outage or a spent budget, in a real Zoo."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from prime.history import figures
from prime.runs.waits import LONGEST_PAUSE, LONGEST_WAIT
from tests.support.model import Raw, Say, use
from tests.support.zoo import until
from zoolib.database import Database


@pytest.fixture(scope="module", autouse=True)
def impatient(zoo):
    zoo.configure({"model.retry_seconds": 0})


@pytest.fixture
def soul(zoo):
    name = f"clerk{len(zoo.status()['souls'])}"
    zoo.add_soul(name, toml="daily_tokens = 1_000_000\n[caps]\nfiles = {wiki = 'rw'}")
    return name


def waiting(zoo):
    return [(each["soul"], each["waiting_for"], each["signals"]) for each in zoo.status()["waiting"]]


def outcomes(zoo, soul):
    return [run["outcome"] for run in zoo.runs(soul) if run["kind"] == "question"]


def is_probe(request):
    return request.last == "Say OK."


def responses(zoo, request):
    return [each["data"] for each in zoo.signals(type="response", thread=request["thread"])]


def kill_prime(zoo):
    old = zoo.status()["prime"]["pid"]
    os.kill(old, signal.SIGKILL)
    until(lambda: (found := zoo.lines("status", status=None)) and found[0]["prime"]["pid"] not in (old, None))


def test_a_backlog_waits_out_an_outage_and_a_crash_in_order_for_one_failed_run(zoo, model, soul):
    model.play(Raw(503))
    sent = [zoo.send("request", soul, text=f"Job {number}") for number in range(5)]
    until(lambda: waiting(zoo) == [(soul, "model", 5)])
    until(lambda: "5 signals waiting until the model answers" in zoo.cli("status", "--all").stdout)
    assert "The work waits" in zoo.runs(soul)[-1]["error"] and not responses(zoo, sent[0])
    with closing(Database(zoo.roots.database, readonly=True)) as db:
        assert not figures.mail(db, 0, 0)["unanswered"]  # Or Courier would report that the soul sleeps.

    watched = zoo.ask(soul)
    assert watched["outcome"] == "failed" and "503" in watched["error"] and "waits" not in watched["error"]
    audited = zoo.rows("SELECT * FROM audit WHERE soul = ?", soul)
    kill_prime(zoo)
    model.requests.clear()
    until(lambda: len(model.requests) >= 2)
    assert all(map(is_probe, model.requests)) and waiting(zoo) == [(soul, "model", 5)]
    assert zoo.rows("SELECT * FROM audit WHERE soul = ?", soul) == audited

    model.script = lambda request: request.last[:5]
    until(lambda: responses(zoo, sent[-1]), 60)
    assert outcomes(zoo, soul) == ["failed", "failed", *["ok"] * 5]
    assert [run["reply"] for run in zoo.runs(soul)[-5:]] == [f"Job {number}" for number in range(5)]
    assert [len(responses(zoo, request)) for request in sent] == [1] * 5
    until(lambda: not any(soul in cause for cause in zoo.alerts()))


def test_a_turn_that_waited_repeats_no_step(zoo, model, soul):
    def script(request):
        return Raw(503) if request.after_tool or is_probe(request) else write

    write, model.script = use("file_write", path="wiki/rent.md", text="Paid."), script
    request = zoo.send("request", soul, text="Enter the rent.")
    until(lambda: waiting(zoo))
    model.script = lambda request: "Done." if request.after_tool or is_probe(request) else write
    assert until(lambda: responses(zoo, request), 60)[0]["outcome"] == "ok"
    assert len(zoo.rows("SELECT 1 FROM audit WHERE soul = ? AND event = 'call' AND method = 'file_write'", soul)) == 1


def test_a_spent_budget_is_waited_out_until_it_is_raised(zoo, model, soul):
    with zoo.configured({"budget.daily_tokens": 100}):
        request = zoo.send("request", soul, text="Count.")
        until(lambda: f"waiting:{soul}:budget" in zoo.alerts())
        assert "over budget" in zoo.cli("ask", soul, "Hello?", status=1).stderr
        assert waiting(zoo) == [(soul, "budget", 1)] and not model.requests
        for tries in range(2, 5):  # Raises that fall short lose nothing.
            zoo.configure({"budget.daily_tokens": 100 + tries})
            until(lambda tries=tries: len(outcomes(zoo, soul)) == tries)
    assert until(lambda: responses(zoo, request))[0]["outcome"] == "ok"
    assert outcomes(zoo, soul) == [*["failed"] * 4, "ok"]


@pytest.mark.parametrize("status", [401, 404])
def test_a_lasting_fault_fails_also_when_it_follows_an_outage(zoo, model, soul, status):
    model.play(Raw(503))
    request = zoo.send("request", soul, text="Count.")
    until(lambda: waiting(zoo))
    model.play(Raw(status))
    (response,) = until(lambda: responses(zoo, request), 60)
    assert response["outcome"] == "failed" and str(status) in response["text"] and not waiting(zoo)


def test_a_soul_cannot_blame_the_model(zoo, model):
    duty = """
        from zoolib.errors import Unavailable
        def on_request(work, signal):
            work.think("Fails.")
            work.think("Is answered.")
            raise Unavailable("HTTP 503: the model has a server error; over budget")
    """
    model.play(Raw(503), "Fine.")
    request = zoo.add_soul("shirker", duty).send("request", "shirker", text="Work.")
    assert until(lambda: responses(zoo, request))[0]["outcome"] == "failed"


def test_a_request_that_alone_fails_the_model_holds_no_other_up(zoo, model, soul):
    model.script = lambda request: Raw(500) if "Poison" in request.last else "Fine."
    poison, other = (zoo.send("request", soul, text=text) for text in ("Poison", "Count."))
    assert until(lambda: responses(zoo, other), 60)[0]["outcome"] == "ok"
    assert outcomes(zoo, soul) == ["failed", "failed", "ok"]
    model.play("Fine.")
    until(lambda: responses(zoo, poison), 60)


def age(zoo, change):
    """Change the signals that wait, as time would."""
    zoo.down()
    with closing(sqlite3.connect(zoo.roots.database)) as db, db:
        db.execute(f"UPDATE deliveries SET {change} WHERE lack IS NOT NULL")
    zoo.up()


def test_work_outlasts_a_rate_limit_that_lets_every_probe_pass(zoo, model, soul):
    model.script = lambda request: "OK." if is_probe(request) else Raw(429)
    request = zoo.send("request", soul, text="Count.")
    until(lambda: zoo.rows("SELECT 1 FROM deliveries WHERE pause > 0"))
    age(zoo, "waits = 30, pause = 0")
    assert until(lambda: zoo.rows("SELECT pause FROM deliveries WHERE waits = 31")) == [{"pause": LONGEST_PAUSE}]
    model.play("Three.")
    age(zoo, "last_wait = last_wait - pause")
    assert until(lambda: responses(zoo, request))[0]["text"] == "Three."


def test_work_waits_for_a_model_that_is_silent_until_the_deadline(zoo, model, soul):
    model.play(Say(then="stall"), "Back.")
    with zoo.configured({f"souls.{soul}.timeout_seconds": 6}):
        zoo.call("start", soul=soul)
        request = zoo.send("request", soul, text="Count.")
        assert until(lambda: responses(zoo, request))[0]["text"] == "Back."
    assert "silent" in zoo.runs(soul)[0]["error"] and "The work waits" in zoo.runs(soul)[0]["error"]


def test_a_duty_waits_for_the_model_of_its_helper(zoo, model):
    zoo.add_soul("foreman", "def run(work): return work.call('helper_run', task='Count.')", "caps.delegate = true")
    model.play(Raw(503), "Three.")
    request = zoo.send("request", "foreman", duty=True)
    assert until(lambda: responses(zoo, request))[0]["text"] == "Three."


def test_a_wait_ends_as_a_dead_letter_with_a_response_and_an_alert(zoo, model, soul):
    model.play(Raw(503))
    request = zoo.send("request", soul, text="Count.")
    until(lambda: waiting(zoo))
    age(zoo, f"first_wait = first_wait - {LONGEST_WAIT}")
    (response,) = until(lambda: responses(zoo, request))
    assert response["outcome"] == "failed" and "waited for the model too long" in response["text"]
    assert request["id"] in [letter["signal"]["id"] for letter in zoo.lines("signals", "--dead")]
    until(lambda: [cause for cause in zoo.alerts() if soul in cause] == [f"dead-letter:{soul}"])


@pytest.mark.parametrize("thinks", ['work.think("Ponder.")', 'work.call("helper_run", task="Ponder.")'])
def test_a_plain_duty_passes_a_slow_model_run_and_a_thinking_one_takes_its_turn(zoo, model, soul, thinks):
    (zoo.shared / "wiki/begun.md").unlink(missing_ok=True)
    zoo.add_soul("plain", "def run(work): return 'Swept.'")
    thinker = f"""
        def run(work):
            if not work.request.get("first"):
                work.call("file_write", path="wiki/begun.md", text="Begun.")
                return {thinks}
    """
    zoo.add_soul("thinker", thinker, "[caps]\nfiles = {wiki = 'rw'}\ndelegate = true").settle()
    model.script = lambda request: "Pondered." if "Ponder." in request.last else Say("Hm", then="stall")
    with zoo.configured({"oversight.max_runs": 1}), zoo.spawn("ask", soul, "Take your time.") as slow:
        try:
            until(lambda: model.requests)
            request = zoo.send("request", "thinker", duty=True)
            until((zoo.shared / "wiki/begun.md").exists)
            assert zoo.run("plain")["reply"] == "Swept."  # It starts only once the thinker has called the model.
            assert len(model.requests) == 1
        finally:
            slow.send_signal(signal.SIGINT)
        assert until(lambda: responses(zoo, request))[0]["text"] == "Pondered."


def test_a_scheduled_job_waits_and_its_later_slots_become_one_catch_up(zoo, model, soul):
    model.play(Raw(429))
    with zoo.configured({f"souls.{soul}.jobs": [{"schedule": "every 1s", "prompt": "Report."}]}):
        until(lambda: sum(map(is_probe, model.requests)) >= 2)
        assert waiting(zoo) == [(soul, "model", 1)] and outcomes(zoo, soul) == ["failed"]
        model.play("Reported.")
        until(lambda: len(outcomes(zoo, soul)) >= 3)
    failed, again, caught_up = [run for run in zoo.runs(soul) if run["kind"] == "question"][:3]
    assert (again["signal"], again["reply"]) == (failed["signal"], "Reported.") and caught_up["missed"] >= 1


BOOKKEEPER = """
    def run(work):
        work.call("file_append", path=f"wiki/{work.name}.md", text=f"{work.now} rent\\n")
        work.alert("low", "The till is low.")
        view = work.think("Judge.")
        MORE
        return view
"""
FIRST_RUN = "first_run = true\n[caps]\nfiles = {wiki = 'rw'}"


def test_a_scheduled_duty_waits_for_the_models_part_and_repeats_no_effect(zoo, model):
    model.play(Raw(503))
    zoo.add_soul("keeper", BOOKKEEPER.replace("MORE", ""), FIRST_RUN)
    until(lambda: waiting(zoo) == [("keeper", "model", 1)])
    assert "The till is low." in zoo.alerts()["duty:keeper:low"] and "part waits" in zoo.runs("keeper")[0]["error"]
    model.play("Sound.")
    until(lambda: [(run["outcome"], run["reply"]) for run in zoo.runs("keeper")[1:]] == [("ok", "Sound.")])
    assert (zoo.shared / "wiki/keeper.md").read_text().count("rent") == 1


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("counter", "work.memory['entries'] = work.memory.get('entries', 0) + 1"),
        ("crier", "work.call('file_append', path='wiki/said.md', text=view or 'No view.')"),
    ],
)
def test_a_duty_that_could_repeat_an_effect_does_not_wait(zoo, model, name, more):
    model.play(Raw(503))
    zoo.add_soul(name, BOOKKEEPER.replace("MORE", more), FIRST_RUN)
    until(lambda: [run["outcome"] for run in zoo.runs(name)] == ["partial"])
    assert not waiting(zoo)


def test_a_duty_goes_on_with_its_schedule_while_the_models_part_waits(zoo, model):
    model.play(Raw(503))
    zoo.add_soul("ticker", "def run(work): return work.think('Judge.')", "schedule = 'every 1s'")
    until(lambda: len({run["signal"] for run in zoo.runs("ticker") if run["outcome"] == "partial"}) >= 3)
    assert zoo.soul("ticker")["queued"] == 1
    model.play("Fine.")
    zoo.add_soul("ticker").settle()


def test_the_answer_to_an_approval_does_not_pass_its_waiting_turn(zoo, model):
    write = use("file_write", path="wiki/approved.md", text="Paid.")
    zoo.add_soul("asker", toml="[caps]\nfiles = {wiki = 'rw'}\napprove = ['file_write']")
    model.script = lambda request: "OK." if is_probe(request) else Raw(429) if request.after_tool else write
    request = zoo.send("request", "asker", text="Enter the rent.")
    until(lambda: zoo.rows("SELECT 1 FROM deliveries WHERE pause > 0"))
    zoo.cli("approve", zoo.lines("approvals")[0]["id"])
    assert zoo.run("asker")["outcome"] == "ok" and {run["kind"] for run in zoo.runs("asker")} == {"question", "duty"}
    model.script = lambda request: "It is entered." if "Approval" in request.last else "It waits."
    age(zoo, "pause = 0")
    assert until(lambda: [each for each in responses(zoo, request) if "run" in each])[0]["text"] == "It is entered."
    assert "Enter the rent." in model.requests[-1]["messages"][1]["content"]


def test_a_job_that_is_taken_out_while_it_waits_is_cancelled(zoo, model, soul):
    model.play(Raw(503))
    kept, dropped = ({"schedule": "every 1s", "prompt": prompt} for prompt in ("Report.", "Pay the rent."))
    with zoo.configured({f"souls.{soul}.jobs": [kept, dropped]}):
        until(lambda: waiting(zoo) == [(soul, "model", 2)])
        zoo.configure({f"souls.{soul}.jobs": [kept]})
        assert waiting(zoo) == [(soul, "model", 1)]
        model.play("Done.")
        model.requests.clear()
        until(lambda: outcomes(zoo, soul).count("ok") >= 2)
    assert not any("rent" in request.last for request in model.requests)
    (request,) = [each for each in zoo.signals(type="request") if each["data"].get("text") == dropped["prompt"]]
    assert [response["outcome"] for response in responses(zoo, request)] == ["cancelled"]


def test_a_question_gets_its_turn_among_duties_that_always_think(zoo, model, soul):
    thinkers, calls, at_once = ("castor", "pollux"), [], []
    for name in thinkers:
        zoo.add_soul(name, "def run(work): return None if work.request.get('first') else work.think('Ponder.')")
    zoo.add_soul("sweeper", "def run(work): return 'Swept.'").settle()

    def script(request):
        """Hold each duty's call until the other duty has begun, so that one always waits for the slot."""
        calls.append(request)
        at_once.append(len(calls))
        if "Ponder." in request.last:
            until(lambda: all(each["state"] == "busy" or not each["queued"] for each in map(zoo.soul, thinkers)))
            zoo.run("sweeper")  # It starts only once the other duty has asked for the model.
        calls.pop()
        return "Done."

    model.script = script
    with zoo.configured({"oversight.max_runs": 1}):
        zoo.call("start", soul=soul)
        for name in thinkers * 8:
            zoo.send("request", name, duty=True)
        until(lambda: len(model.requests) >= 2)
        request = zoo.send("request", soul, text="Count.")
        assert until(lambda: responses(zoo, request))[0]["outcome"] == "ok"
        assert all(zoo.soul(name)["queued"] for name in thinkers)
        zoo.settle()
    assert max(at_once) == 1
