"""A task is followed to its end, shown, cancelled and retried, through the real commands."""

import json
import os
import pty
import shutil
import signal
import subprocess

import pytest

from tests.support.model import Raw, Say, use
from tests.support.zoo import until

WORKER = '[caps]\nask = ["*"]\nfiles = { "wiki/jobs" = "rw" }\napprove = ["file_write"]\ndelegate = true\n'


@pytest.fixture(scope="module")
def zoo(zoo):
    for name in ("ant", "bee"):
        zoo.add_soul(name, toml=f"daily_tokens = 100_000_000\n{WORKER}")
        (zoo.roots.hermes_home(name) / "SOUL.md").write_text(f"You are {name}.")
    zoo.settle()
    return zoo


def hand_to(soul, text):
    return use("signal_send", to=soul, signal="request", data={"text": text})


def write(name):
    return use("file_write", path=f"wiki/jobs/{name}.md", text=name)


def scripts(model, **by_soul):
    """Give each soul its replies in order, and the last one ever after."""
    left = {soul: list(replies) for soul, replies in by_soul.items()}

    def script(request):
        replies = next((replies for soul, replies in left.items() if request.is_from(soul)), ["Nothing."])
        return replies.pop(0) if len(replies) > 1 else replies[0]

    model.script = script


def task(zoo, id):
    return zoo.lines("task", id)[0]


def reaches(zoo, id, state):
    return until(lambda: (found := zoo.call("task", id=id))["state"] == state and found)


def responses(zoo, id, to="operator"):
    return [signal["data"] for signal in zoo.signals(type="response", thread=id) if signal["to"] == to]


def test_ask_follows_a_hand_off_and_prints_the_answer(zoo, model):
    scripts(model, bee=["Forty-two."])
    done = zoo.cli("ask", "courier", "bee: What is the answer?")
    assert done.stdout == "Forty-two.\n"
    assert "bee takes it up" in done.stderr
    found = zoo.lines("tasks", "--all", "courier")[-1]
    assert (found["state"], found["result"], found["title"]) == ("done", "Forty-two.", "bee: What is the answer?")
    assert [(run["soul"], run["depth"]) for run in found["runs"]] == [("courier", 0), ("bee", 1), ("courier", 0)]
    assert {run["task"] for run in found["runs"]} == {found["id"]}
    assert (found["tokens"], found["labels"].__class__) == (420, list)
    assert [data["text"] for data in responses(zoo, found["id"])] == ["Forty-two."]
    assert "└ bee" in zoo.cli("task", found["id"][:8]).stdout


def test_the_same_request_twice_in_one_conversation_is_passed_on_twice(zoo, model):
    scripts(model, bee=["First.", "Second."])
    first = zoo.ask("courier", "bee: Again.")
    assert zoo.ask("courier", "bee: Again.", thread=first["task"])["reply"] == "Second."


def test_courier_leads_more_steps_than_there_are_hops(zoo, model):
    steps = [reply for number in range(10) for reply in (hand_to("bee", f"Step {number}."), "Asked.")]
    scripts(model, courier=[*steps, "All ten are done."], bee=["Done."])
    (run,) = zoo.lines("ask", "courier", "Take ten steps.")
    assert (run["soul"], run["kind"], run["reply"]) == ("courier", "answer", "All ten are done.")
    assert sum(its["soul"] == "bee" for its in task(zoo, run["task"])["runs"]) == 10


def test_a_failure_after_a_hand_off_fails_the_task_and_retry_mends_it(zoo, model):
    scripts(model, bee=[Raw(400)])
    (run,) = zoo.lines("ask", "courier", "bee: Try.", status=1)
    found = task(zoo, run["task"])
    assert found["state"] == "failed"
    assert "bee failed" in found["error"]
    scripts(model, bee=["Mended."])
    assert zoo.cli("retry", run["task"][:8]).stdout == "Mended.\n"
    found = task(zoo, run["task"])
    assert (found["state"], found["result"], found["error"]) == ("done", "Mended.", None)


@pytest.mark.parametrize(("limit", "other"), [("max_requests", "Answered."), ("max_hops", None)])
def test_a_loop_between_souls_ends_and_fails_the_task(zoo, model, limit, other):
    def script(request):
        if request.is_from("bee") and other:
            return other
        was_refused = any("has reached max_" in str(message["content"]) for message in request["messages"])
        is_over = request.after_tool or was_refused
        return "Asked." if is_over else hand_to("ant" if request.is_from("bee") else "bee", "Your turn.")

    model.script = script
    with zoo.configured({f"oversight.{limit}": 3}):
        done = zoo.cli("ask", "ant", "Go round.", status=1)
    assert f"oversight.{limit}" in done.stderr
    found = zoo.lines("tasks", "--all", "ant")[-1]
    assert found["state"] == "failed"
    assert limit in found["error"]


def test_an_approval_two_hand_offs_down_holds_the_result_back(zoo, model):
    scripts(model, ant=[hand_to("bee", "Write."), "Asked.", "Bee has written."], bee=[write("a"), "Waiting.", "Done."])
    done = zoo.cli("ask", "courier", "ant: Have it written.")
    (found,) = zoo.lines("tasks")
    (approval,) = found["approvals"]
    assert (found["state"], found["waiting_for"]) == ("waiting", f"approval {approval}")
    assert f"zoo approve {approval}" in done.stderr
    assert not responses(zoo, found["id"])
    zoo.cli("approve", approval)
    assert reaches(zoo, found["id"], "done")["result"] == "Bee has written."
    assert [data["text"] for data in responses(zoo, found["id"], to="ant")] == ["Done."]
    assert not zoo.lines("tasks")


def test_a_waiting_request_holds_up_no_later_one_of_its_conversation(zoo, model):
    scripts(model, ant=[write("b"), "Waiting.", "It is noon."])
    first = zoo.ask("ant", "Write it.")
    done = zoo.cli("ask", "ant", "--task", first["task"][:6], "And the time?")
    assert done.stdout == "It is noon.\n"
    assert "Write it." in json.dumps(model.requests[-1]["messages"])
    assert task(zoo, first["task"])["state"] == "waiting"
    zoo.cli("cancel", first["task"])


def test_two_tasks_that_make_the_same_call_each_hear_of_theirs(zoo, model):
    model.script = lambda request: "Waiting." if request.after_tool else write("c")
    first, second = zoo.ask("ant"), zoo.ask("ant")
    assert first["approvals"] != second["approvals"]
    for run in (first, second):
        zoo.cli("cancel", run["task"])


@pytest.mark.parametrize(("typed", "is_written"), [("y", True), ("no Not today.", False)])
def test_on_a_terminal_an_approval_is_answered_in_place(zoo, model, typed, is_written):
    scripts(model, ant=[write(typed[0]), "Waiting.", "The end."])
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")  # Typed ahead, so no answer.
    command = [*zoo.command, "ask", "ant", "Write it."]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=zoo.environment, stdin=theirs, **pipes) as process:
        shown = b""
        while b"Approve?" not in shown:
            shown += (piece := os.read(process.stderr.fileno(), 4096))
            assert piece, shown
        assert f"wiki/jobs/{typed[0]}.md".encode() in shown
        os.write(ours, f"{typed}\n".encode())
        assert process.communicate()[0] == b"Waiting.\nThe end.\n"
    os.close(ours), os.close(theirs)
    assert (zoo.shared / f"wiki/jobs/{typed[0]}.md").exists() == is_written
    assert is_written or "Not today." in model.requests[-1].last


def test_on_a_terminal_a_question_is_answered_in_place(zoo, model):
    scripts(model, bee=[use("clarify", question="Which colour?", choices=["red", "teal"]), "Asked.", "Painted."])
    ours, theirs = pty.openpty()
    command = [*zoo.command, "ask", "courier", "bee: Paint it."]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=zoo.environment, stdin=theirs, **pipes) as process:
        shown = b""
        while b"answer (" not in shown:
            shown += (piece := os.read(process.stderr.fileno(), 4096))
            assert piece, shown
        os.write(ours, b"2\n")
        assert process.communicate()[0].endswith(b"\nPainted.\n")
    os.close(ours), os.close(theirs)
    assert b"2. teal" in shown and "teal" in model.requests[-1].last
    found = zoo.lines("tasks", "--all", "courier")[-1]
    told = [(each["kind"], each["read"]) for each in zoo.lines("inbox", "--all") if each["task"] == found["id"]]
    assert (found["title"], found["state"], told) == ("bee: Paint it.", "done", [("question", True)])


def test_cancel_ends_every_run_helper_queued_signal_and_approval(zoo, model):
    def script(request):
        if request.is_from("ant") and not request.after_tool:
            return Say(calls=[*write("d").calls, *hand_to("bee", "One.").calls, *hand_to("bee", "Two.").calls])
        if request.is_from("bee") and "One." in request.last:
            return use("helper_run", task="Stall.")
        return "Waiting." if request.is_from("ant") else Say("Thinking", then="stall")

    model.script = script
    (begun,) = zoo.lines("ask", "ant", "--detach", "Do much.")
    until(lambda: any("Stall." in request.last for request in model.requests) and zoo.soul("ant")["state"] != "busy")
    assert task(zoo, begun["id"])["state"] == "running"
    asked = len(model.requests)
    (found,) = zoo.lines("cancel", begun["id"][:8])
    assert (found["state"], found["runs"][-1]["outcome"]) == ("cancelled", "cancelled")
    until(lambda: model.hang_ups)
    zoo.settle()
    assert len(model.requests) == asked
    assert not zoo.lines("approvals")
    assert not zoo.rows("SELECT 1 FROM open_requests WHERE thread = ?", begun["id"])
    assert [data["outcome"] for data in responses(zoo, begun["id"])] == ["cancelled"]
    assert "already cancelled" in zoo.cli("cancel", begun["id"], status=1).stderr


def test_cancel_stops_an_approved_call_that_is_being_carried_out(zoo, model):
    scripts(model, forger=[use("shell_run", command="sleep 500", seconds=500), "Waiting.", "Too late."])
    run = zoo.ask("forger")
    with zoo.spawn("approve", str(run["approvals"][0])) as approving:
        until(lambda: any(process.name() == "sleep" for process in zoo.processes()))
        zoo.cli("cancel", run["task"])
        assert "its task was cancelled" in approving.communicate()[0]
    until(lambda: all(process.name() != "sleep" for process in zoo.processes()))
    zoo.settle()
    assert len(task(zoo, run["task"])["runs"]) == 1


def test_a_task_says_which_soul_it_waits_for(zoo, model):
    scripts(model, bee=["Back."])
    zoo.cli("pause", "bee")
    done = zoo.cli("ask", "courier", "bee: Are you there?")
    assert "waits for bee, which is paused. It goes on after `zoo resume bee`" in done.stderr
    (found,) = zoo.lines("tasks", "courier")
    assert "still waiting" in zoo.cli("retry", found["id"], status=1).stderr
    zoo.cli("resume", "bee")
    assert reaches(zoo, found["id"], "done")["result"] == "Back."


def test_a_request_fails_when_its_soul_is_removed_but_waits_while_it_is_switched_off(zoo, model):
    zoo.add_soul("mayfly").cli("pause", "mayfly")
    id = zoo.ask("courier", "mayfly: Are you there?")["task"]
    with zoo.configured({"souls.mayfly.enabled": False}):
        assert task(zoo, id)["state"] == "waiting"
    shutil.rmtree(zoo.roots.hermes_home("mayfly"))
    zoo.call("reload_settings")
    assert "no longer a soul named mayfly" in reaches(zoo, id, "failed")["error"]
    assert not zoo.rows("SELECT 1 FROM deliveries WHERE soul = 'mayfly'")


def test_down_ends_prime_by_itself_and_a_followed_task_ends_in_the_inbox(zoo, model):
    scripts(model, ant=[Say(then="stall"), "After the restart."])
    pid = zoo.status()["prime"]["pid"]
    with zoo.spawn("ask", "ant", "Hold on.") as asking:
        until(lambda: model.requests)
        zoo.down()
        assert "goes on when it is back" in asking.communicate()[1]
    assert f"killing 'prime' ({pid})" not in next(zoo.home.root.rglob("supervisord.log")).read_text()
    zoo.up()
    found = reaches(zoo, zoo.lines("tasks", "--all", "ant")[-1]["id"], "done")
    assert [each["text"] for each in zoo.lines("inbox") if each["task"] == found["id"]] == ["After the restart."]


def test_ask_follows_its_task_through_the_death_of_prime_and_keeps_its_cost(zoo, model):
    scripts(model, bee=[use("file_list", path="wiki/jobs"), Say(then="stall"), "Survived."])
    with zoo.spawn("ask", "courier", "bee: Hold on.", "--json") as asking:
        until(lambda: len([request for request in model.requests if request.is_from("bee")]) == 2)
        os.kill(zoo.status()["prime"]["pid"], signal.SIGKILL)
        run = json.loads(asking.communicate()[0])
    assert run["reply"] == "Survived."
    assert task(zoo, run["task"])["tokens"] == 2 * 420
    assert len(responses(zoo, run["task"])) == 1


@pytest.mark.parametrize("id", ["", "zz", "%", "\x1b[2J"])
@pytest.mark.parametrize("command", ["task", "cancel", "retry"])
def test_a_wrong_id_is_named_with_the_cure(zoo, command, id):
    done = zoo.cli(command, id, status=2)
    assert "zoo tasks --all" in done.stderr
    assert "\x1b" not in done.stderr


def test_tasks_can_be_read_while_the_zoo_is_down(zoo, model):
    scripts(model, ant=[Say(then="stall")])
    id = zoo.cli("ask", "ant", "--detach", "Wait.").stdout.strip()
    until(lambda: model.requests)
    zoo.down()
    assert (task(zoo, id)["state"], task(zoo, id)["waiting_for"]) == ("waiting", "ant, which is down")
