"""The operator decides many approvals, in one command or in one long job."""

import json

import pytest

from tests.support.duties import sql
from tests.support.model import use
from tests.support.zoo import until

CALLER = """
    def run(work):
        return work.call("shell_run", command=work.request["command"])
"""


@pytest.fixture(scope="module")
def zoo(zoo):
    zoo.add_soul("caller", CALLER, "caps = { shell = true }")
    return zoo.add_soul("worker", toml="daily_tokens = 100_000_000\ncaps = { shell = true }")


def ask(zoo, *commands):
    for command in commands:
        zoo.run("caller", command=command)
    return [approval["id"] for approval in zoo.lines("approvals")[-len(commands) :]]


def pending(zoo):
    zoo.settle()
    return [row["id"] for row in zoo.rows("SELECT id FROM approvals WHERE state = 'pending' AND soul = 'worker'")]


def start_job(zoo, model, steps):
    def script(request):
        taken = sum(earlier.after_tool for earlier in model.requests)
        if request.after_tool:
            return "I am waiting."
        return use("shell_run", command=f"echo {taken}") if taken < steps else "Finished."

    model.script = script
    return zoo.ask("worker")["thread"]


def test_what_the_operator_decides_is_no_hop(zoo, model):
    with zoo.configured({"oversight.max_hops": 1}):
        thread = start_job(zoo, model, 12)
        for verb in ["approve", "approve", "deny"] * 4:
            (id,) = pending(zoo)
            zoo.call(verb, id=id)
        assert not pending(zoo)
    assert zoo.runs("worker")[-1]["reply"] == "Finished."
    assert [s["hops"] for s in zoo.signals(type="response", thread=thread) if s["to"] == "worker"] == [0] * 12
    assert not [cause for cause in zoo.alerts() if cause.startswith("hops:")]


def test_an_expiry_is_a_hop_and_the_answer_that_is_dropped_raises_an_alert(zoo, model):
    with zoo.configured({"oversight.max_hops": 2}):
        thread = start_job(zoo, model, 12)
        for _ in range(3):
            assert "hops:worker:answer" not in zoo.alerts()
            (id,) = pending(zoo)
            sql(zoo, "UPDATE approvals SET expires = 0 WHERE id = ?", id)
            until(lambda id=id: zoo.rows("SELECT 1 FROM approvals WHERE id = ? AND state = 'expired'", id))
        assert not pending(zoo)
    alert = zoo.alerts()["hops:worker:answer"]
    assert "did not reach worker" in alert and "2 hops (oversight.max_hops)" in alert and thread[:8] in alert


def test_each_of_many_is_approved_alone(zoo):
    bad, good, last = ask(zoo, "exit 3", "echo good", "echo last")
    done, denied, failed = ask(zoo, "echo a", "echo b", "exit 4")
    shown = zoo.cli("approve", bad, 9999, good, good, status=2)
    assert f"Approval {bad} is failed" in shown.stdout and shown.stdout.count(f"Approval {good} is done") == 1
    assert shown.stderr.count("\n") == 1 and "there is no approval 9999" in shown.stderr
    zoo.cli("approve", last, done)
    zoo.cli("deny", denied)
    first, second = map(json.loads, zoo.cli("approve", denied, failed, "--json", status=1).stdout.splitlines())
    assert first == {"id": denied, "error": f"approval {denied} is already denied"}
    assert (second["id"], second["state"]) == (failed, "failed")


def test_each_of_many_is_denied_alone(zoo):
    a, b, c = ask(zoo, "echo 1", "echo 2", "echo 3")
    assert zoo.cli("deny", a, b).stdout == f"Approval {a} is denied.\nApproval {b} is denied.\n"
    again, denied = zoo.lines("deny", a, c, "--reason", "Too early.", status=1)
    assert "already denied" in again["error"] and denied["state"] == "denied" and "Too early." in denied["result"]


@pytest.mark.parametrize("verb", ["approve", "deny"])
def test_a_typo_decides_nothing_and_one_id_fails_as_any_command_does(zoo, verb):
    (id,) = ask(zoo, f"echo {verb}")
    zoo.cli(verb, status=2)
    assert "not a valid integer" in zoo.cli(verb, id, "4x", status=2).stderr
    assert id in [approval["id"] for approval in zoo.lines("approvals")]
    shown = zoo.cli(verb, 9999, "--json", status=2)
    assert not shown.stdout and shown.stderr.startswith("zoo: there is no approval 9999")
