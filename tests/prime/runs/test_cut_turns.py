"""A turn that is cut goes on from its last completed step, in a real Zoo."""

import os
import signal

import pytest

from tests.support.duties import put, text_of
from tests.support.model import Raw, Say, use
from tests.support.zoo import is_gone, until

STALL = Say(then="stall")
CLERK = """
daily_tokens = 100_000_000
[caps]
approve = []
files = { store = "rw" }
shell = true
delegate = true
ask = ["sage"]
"""


def kill_prime(zoo):
    family = zoo.processes()[1:]
    os.kill(zoo.status()["prime"]["pid"], signal.SIGKILL)
    until(lambda: all(map(is_gone, family)))


CUTS = {
    "soul killed": lambda zoo: os.kill(zoo.soul("clerk")["pid"], signal.SIGKILL),
    "Prime killed": kill_prime,
    "down": lambda zoo: (zoo.cli("down"), zoo.up()),
    "pause": lambda zoo: (zoo.cli("pause"), zoo.cli("resume")),
    "stop": lambda zoo: (zoo.cli("stop", "clerk"), zoo.cli("start", "clerk")),
    "restart": lambda zoo: zoo.cli("restart", "clerk"),
}


@pytest.fixture(autouse=True)
def clerk(zoo):
    zoo.add_soul("clerk", toml=CLERK)
    put(zoo, "store/ledger", "")


def enter(what):
    return use("shell_run", command=f"echo {what} >> store/ledger; echo entered {what}")


def ask_until(zoo, condition, **data):
    sent = zoo.send("request", "clerk", **(data or {"text": "Keep the books."}))
    until(condition)
    return sent


def finished(zoo, sent):
    (response,) = until(lambda: [s for s in zoo.signals(type="response", thread=sent["id"]) if s["from"] == "clerk"])
    (run,) = (run for run in zoo.runs("clerk") if run["id"] == response["data"]["run"])
    assert run["outcome"] == "ok", run["error"]
    return run


def steps(zoo):
    """Those of the roster's own duties come and go meanwhile."""
    return zoo.rows("SELECT * FROM steps WHERE soul = 'clerk'")


@pytest.mark.parametrize("cut", CUTS)
def test_a_cut_turn_repeats_no_effect_and_no_answered_model_call(zoo, model, cut):
    note = use("file_write", path="store/note", text="Noted.")
    model.play(enter("rent"), use("file_read", path="store/none"), note, STALL, enter("rent"), "Entered.")
    sent = ask_until(zoo, lambda: len(model.requests) == 4)
    put(zoo, "store/note", "Edited since.")
    CUTS[cut](zoo)
    run = finished(zoo, sent)
    assert (run["reply"], run["files"], run["tokens"]) == ("Entered.", ["store/ledger", "store/note"], 2 * 420)
    assert text_of(zoo, "store/ledger") == "rent\nrent\n"  # The model asked for the second after the cut.
    assert text_of(zoo, "store/note") == "Edited since."
    assert len(model.requests) == 6 and model.requests[4]["messages"] == model.requests[3]["messages"]
    assert not steps(zoo)
    replay = zoo.call("replay", run=run["id"])
    assert (replay["diverged"], replay["reply"], len(model.requests)) == (False, "Entered.", 6)


@pytest.mark.parametrize("cut", ["soul killed", "Prime killed", "down", "pause"])
def test_a_call_in_flight_is_reported_as_unknown_and_the_rest_of_its_batch_is_made(zoo, model, cut):
    slow = ("shell_run", {"command": "echo gas >> store/ledger; sleep 600"})
    model.play(Say(calls=[*enter("rent").calls, slow, *enter("water").calls]), "Checked.")
    sent = ask_until(zoo, lambda: "gas" in text_of(zoo, "store/ledger"))
    CUTS[cut](zoo)
    finished(zoo, sent)
    _, request = model.requests
    rent, gas, water = (message["content"] for message in request["messages"][-3:])
    assert "entered rent" in rent and "outcome of this call is unknown" in gas and "entered water" in water
    assert text_of(zoo, "store/ledger") == "rent\ngas\nwater\n"


def test_a_turn_that_is_cut_twice_sends_its_signal_once_and_takes_it_to_another_model(zoo, model):
    model.play(use("signal_send", to="sage", signal="alert", data={"text": "Hi."}), STALL, enter("rent"), STALL, "Ok.")
    sent = ask_until(zoo, lambda: len(model.requests) == 2)
    kill_prime(zoo)
    until(lambda: len(model.requests) == 4)
    zoo.cli("pause")
    with zoo.configured({"model.name": "another"}):
        zoo.cli("resume")
        finished(zoo, sent)
    assert [request["model"] for request in model.requests] == ["scripted"] * 4 + ["another"]
    assert len(zoo.signals(type="alert", thread=sent["id"])) == 1 and text_of(zoo, "store/ledger") == "rent\n"


def test_a_turn_that_waits_out_an_outage_goes_on_from_its_last_step(zoo, model):
    model.play(enter("rent"), Raw(503))
    with zoo.configured({"model.retry_seconds": 0}):
        sent = ask_until(zoo, lambda: zoo.status()["waiting"])
        kill_prime(zoo)
        model.script = lambda request: "Entered." if request.after_tool else enter("rent")
        assert finished(zoo, sent)["tokens"] == 420
    assert text_of(zoo, "store/ledger") == "rent\n" and not steps(zoo)


def test_a_finished_helper_is_not_run_again(zoo, model):
    model.play(use("helper_run", task="Count."), "Three.", STALL, "Counted.")
    sent = ask_until(zoo, lambda: len(model.requests) == 3)
    CUTS["restart"](zoo)
    assert finished(zoo, sent)["reply"] == "Counted."
    assert len(model.requests) == 4 and "Three." in model.requests[-1].last


def test_a_duty_runs_again_and_its_turns_go_on_unless_their_material_has_changed(zoo, model):
    duty = """
        def run(work):
            said = [work.think("Judge."), work.think("Judge.")]
            work.call("file_append", path="store/ledger", text="own\\n")
            said.append(work.think("Judge.", work.call("file_load", path="store/material") or ""))
            return " ".join([*said, work.think("Last.")])
    """
    zoo.add_soul("clerk", duty, CLERK)
    model.play("One.", "Two.", "Stale.", STALL, "Fresh.", "Four.")
    sent = ask_until(zoo, lambda: len(model.requests) == 4, duty=True)
    zoo.cli("pause")
    put(zoo, "store/material", "New.")
    zoo.cli("resume")
    run = finished(zoo, sent)
    assert (run["reply"], text_of(zoo, "store/ledger")) == ("One. Two. Fresh. Four.", "own\n")
    assert not zoo.call("replay", run=run["id"])["diverged"]


@pytest.mark.parametrize("cut", ["soul killed", "Prime killed"])
def test_a_duty_repeats_none_of_its_own_effects(zoo, model, cut):
    duty = """
        def run(work):
            work.call("file_write", path="store/note", text="Noted.")
            for _ in range(2):
                work.call("file_append", path="store/ledger", text=f"{work.now:%H:%M:%S.%f} rent\\n")
            work.send("alert", "sage", text=f"Paid at {work.now}.")
            return work.think("Judge.")
    """
    zoo.add_soul("clerk", duty, CLERK)
    model.play(STALL, "Fine.")
    sent = ask_until(zoo, lambda: model.requests, duty=True)
    put(zoo, "store/note", "Edited since.")
    CUTS[cut](zoo)
    run = finished(zoo, sent)
    assert (text_of(zoo, "store/ledger").count("rent"), text_of(zoo, "store/note")) == (2, "Edited since.")
    assert len(zoo.signals(type="alert", thread=sent["id"])) == 1 and run["files"] == ["store/note", "store/ledger"]
    assert not zoo.call("replay", run=run["id"])["diverged"]


def test_the_steps_go_with_a_request_that_is_withdrawn(zoo, model):
    model.play(enter("rent"), STALL)
    with zoo.spawn("ask", "clerk", "Keep the books.") as asking:
        until(lambda: len(model.requests) == 2)
        assert len(steps(zoo)) == 3  # The time, the reply and the call.
        asking.send_signal(signal.SIGINT)
    until(lambda: not steps(zoo))


def test_a_file_that_was_edited_during_the_cut_is_not_written_over(zoo, model):
    reads = [("file_read", {"path": f"store/{name}"}) for name in ("edited", "same", "made")]
    writes = [("file_write", {"path": f"./store/{name}", "text": "Mine."}) for name in ("edited", "same", "made")]
    put(zoo, "store/edited", "Old.")
    put(zoo, "store/same", "Old.")
    model.play(Say(calls=reads), STALL, Say(calls=writes), Say(calls=[reads[2], writes[2]]), "Done.")
    sent = ask_until(zoo, lambda: len(model.requests) == 2)
    zoo.cli("pause")
    put(zoo, "store/edited", "The operator's.")
    put(zoo, "store/made", "The operator's.")
    zoo.cli("resume")
    finished(zoo, sent)
    refused = ["has changed since you read it" in message["content"] for message in model.requests[3]["messages"][-3:]]
    assert refused == [True, False, True]
    assert [text_of(zoo, f"store/{name}") for name in ("edited", "same", "made")] == [
        "The operator's.",
        "Mine.",
        "Mine.",
    ]
