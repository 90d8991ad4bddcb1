"""Real processes, killed and frozen."""

import json
import os
import signal

import psutil
import pytest

from tests.support.model import Say
from tests.support.zoo import is_gone, until
from zoolib import unix
from zoolib.errors import ZooError

TIERS = {
    1: {"sentry", "scribe", "courier"},
    2: {"herald", "archivist", "querant"},
    3: {"forger", "warden", "sage", "cartographer"},
}


def replaced(zoo, name, old):
    return until(lambda: (soul := zoo.soul(name))["state"] == "idle" and soul["pid"] != old and soul)


def assert_no_strays(zoo):
    """supervisord, Prime, and for each waking soul its keeper and itself."""

    def matches():
        awake = [soul["pid"] for soul in zoo.status()["souls"] if soul["pid"]]
        family = [process.pid for process in zoo.processes()]
        return len(family) == 2 + 2 * len(awake) and set(awake) <= set(family)

    until(matches)


def test_the_first_start_shows_the_zoo_alive(zoo, model):
    until(lambda: {"sentry", "scribe"} <= {run["soul"] for run in zoo.runs()})
    until(lambda: {s["name"] for s in zoo.status()["souls"] if s["state"] == "asleep"} == TIERS[2] | TIERS[3])
    (status,) = zoo.lines("status")
    assert (status["running"], status["healthy"], status["sandbox"]) == (True, True, "enforced")
    assert {tier: {s["name"] for s in status["souls"] if s["tier"] == tier} for tier in TIERS} == TIERS
    assert len({soul["npub"] for soul in status["souls"]}) == 10
    assert "9 of 9" in zoo.runs("sentry")[0]["reply"]
    assert status["tokens_today"] == 0
    until(lambda: "sentry" in (zoo.shared / "wiki/log.md").read_text())
    assert json.loads((zoo.shared / "state/dashboard.json").read_text()).keys() == status.keys()
    assert json.loads((zoo.shared / "state/sentry.json").read_text()).keys() >= {"state", "memory"}


def test_stock_supervisorctl_works(zoo):
    listing = zoo.supervisorctl("status")
    assert {line.split()[0] for line in listing.splitlines() if "RUNNING" in line} >= TIERS[1] | {"prime"}


def test_what_is_running_is_brought_back_to_what_is_wanted(zoo):
    pid = zoo.soul("courier")["pid"]
    zoo.supervisorctl("signal", "TERM", "courier")  # Its `stop` can miss the moment before Prime starts another.
    replaced(zoo, "courier", pid)
    bridge = unix.listen(zoo.home.run / "sockets/forger/bridge.sock")  # A stray with none would exit by itself.
    with bridge, zoo.configured({"oversight.heartbeat_seconds": 2}):
        zoo.supervisorctl("start", "forger")
        until(lambda: "divergence:forger" in zoo.alerts())
        assert_no_strays(zoo)


def test_logs_rotate_and_stay_text(zoo):
    duty = "def run(work):\n    print(('x' * 999 + '\\n') * 9000)\n    print('last \\x1b[2J')"
    zoo.add_soul("chatty", duty).run("chatty")
    until(lambda: "last \\x1b[2J" in zoo.cli("logs", "chatty", "-n", "3").stdout)
    sizes = [path.stat().st_size for path in zoo.roots.logs.glob("chatty.log*")]
    assert len(sizes) == 3
    assert sum(sizes) < 7 << 20


def test_a_scheduled_job_is_a_turn_in_the_operators_words(zoo, model):
    with zoo.configured({"souls.warden.jobs": [{"schedule": "every 1s", "prompt": "Look around."}]}):
        run = until(lambda: zoo.runs("warden"))[0]
    zoo.settle()
    assert (run["trigger"], run["reply"]) == ("schedule", "A scripted answer.")
    assert model.requests[0].last.startswith("Look around.")


@pytest.mark.parametrize("victim", ["soul", "keeper"])
def test_a_crash_restarts_only_that_soul(zoo, victim):
    others = {name: zoo.soul(name)["pid"] for name in ("sentry", "courier")}
    before = zoo.soul("scribe")
    process = psutil.Process(before["pid"])
    (process if victim == "soul" else process.parent()).kill()
    assert replaced(zoo, "scribe", before["pid"])["restarts"] == before["restarts"] + 1
    assert is_gone(process)
    assert {name: zoo.soul(name)["pid"] for name in others} == others
    assert_no_strays(zoo)


def test_a_sleeper_wakes_on_demand_and_sleeps_again(zoo, model):
    with zoo.configured({"oversight.idle_seconds": 0.2}):
        assert zoo.soul("sage")["pid"] is None
        assert zoo.ask("SAGE")["outcome"] == "ok"
        until(lambda: zoo.soul("sage")["state"] == "asleep" and zoo.soul("sage")["pid"] is None)
    assert zoo.soul("sage")["restarts"] == 0


def test_past_its_budget_a_soul_parks_with_one_alert(zoo):
    with zoo.configured({"oversight.max_restarts": 2}):
        pid = zoo.call("restart", soul="courier")["pid"]
        for _ in range(2):
            os.kill(pid, signal.SIGKILL)
            pid = replaced(zoo, "courier", pid)["pid"]
        os.kill(pid, signal.SIGKILL)
        until(lambda: zoo.soul("courier")["state"] == "failed")
        assert [cause for cause in zoo.alerts() if "courier" in cause] == ["failed:courier"]
        assert "its process exited or was killed" in zoo.alerts()["failed:courier"]
        assert [s["data"]["cause"] for s in zoo.signals(type="alert")].count("failed:courier") == 1
        zoo.cli("status", status=1)
        assert "courier is failed" in zoo.cli("ask", "courier", "Hello?", status=1).stderr
        zoo.cli("restart", "Courier")
        assert zoo.soul("courier")["pid"]
        assert "failed:courier" not in zoo.alerts()


def test_a_soul_that_is_switched_off_leaves_no_alert_and_no_state(zoo):
    zoo.add_soul("doomed", toml="tier = 1")
    state = zoo.shared / "state/doomed.json"
    with zoo.configured({"oversight.max_restarts": 0}):
        os.kill(replaced(zoo, "doomed", None)["pid"], signal.SIGKILL)
        until(lambda: "failed:doomed" in zoo.alerts() and state.exists())
        zoo.configure({"souls.doomed.enabled": False})
        assert zoo.status()["healthy"]
        until(lambda: not state.exists())
    replaced(zoo, "doomed", None)


def test_a_failing_duty_is_reported_beside_an_alert_with_another_cause(zoo):
    duty = """
        def run(work):
            assert "slot" not in work.request
            work.alerts = {"rain": "It rains."}
    """
    zoo.add_soul("moody", duty).run("moody")
    job = {"schedule": "every 1s", "prompt": "This fails, for there is no model."}
    with zoo.configured({"souls.moody.schedule": "every 1s", "souls.moody.jobs": [job], "model.url": None}):
        until(lambda: {"duty:moody:rain", "failing:moody:duty"} <= zoo.alerts().keys())
        until(lambda: any(cause.startswith("failing:moody:question") for cause in zoo.alerts()))
        zoo.call("stop", soul="moody")
    assert not any(cause.startswith("failing:moody:question") for cause in zoo.alerts())
    zoo.configure({"souls.moody.enabled": False})
    assert not [cause for cause in zoo.alerts() if "moody" in cause]


def test_signals_wait_for_a_stopped_soul(zoo, model):
    zoo.cli("stop", "sage")
    sent = zoo.send("request", "sage", text="Are you there?")
    assert (zoo.soul("sage")["state"], zoo.soul("sage")["queued"]) == ("stopped", 1)
    zoo.cli("start", "sage")
    until(lambda: zoo.signals(type="response", thread=sent["id"]))


def test_pause_requeues_a_run_and_resume_finishes_it(zoo, model):
    model.play(Say("Let me see", then="stall"), "Done.")
    sent = zoo.send("request", "sage", text="Think.")
    until(lambda: model.requests)
    zoo.cli("pause")
    assert zoo.status()["paused"]
    assert {(soul["state"], soul["pid"]) for soul in zoo.status()["souls"]} == {("paused", None)}
    until(lambda: model.hang_ups == 1)
    with pytest.raises(ZooError, match="paused"):
        zoo.ask("scribe")
    zoo.cli("resume")
    (response,) = until(lambda: zoo.signals(type="response", thread=sent["id"]))
    assert response["data"]["text"] == "Done."
    assert [run["outcome"] for run in zoo.runs("sage")[-2:]] == ["cancelled", "ok"]


def test_a_frozen_soul_is_hung_and_its_alert_clears_itself(zoo, model):
    model.play(Say(then="stall"))
    sent = zoo.send("request", "scribe", text="Think.")
    until(lambda: model.requests)
    pid = zoo.soul("scribe")["pid"]
    os.kill(pid, signal.SIGSTOP)
    with zoo.configured({"oversight.heartbeat_seconds": 0.7}):
        (response,) = until(lambda: zoo.signals(type="response", thread=sent["id"]))
        assert "hung: it missed two heartbeats" in response["data"]["text"]
        assert "hung:scribe" in [alert["data"]["cause"] for alert in zoo.signals(type="alert")]
        replaced(zoo, "scribe", pid)
        until(lambda: "hung:scribe" not in zoo.alerts())


def test_a_run_past_its_deadline_fails_once(zoo):
    zoo.add_soul("spinner", "def run(work):\n    while True: pass", "timeout_seconds = 1")
    run = zoo.run("spinner")
    assert (run["outcome"], run["attempt"]) == ("failed", 1)
    assert "deadline" in run["error"]
    assert "hung:spinner" in zoo.alerts()


@pytest.mark.parametrize(("name", "mishap"), [("fragile", "os._exit(1)"), ("touchy", "raise ValueError")])
def test_a_signal_that_keeps_felling_its_receiver_becomes_a_dead_letter_alone(zoo, name, mishap):
    duty = f"""
        import os
        def on_signals(work, signals):
            for signal in signals:
                if signal["data"]["n"] == 1:
                    {mishap}
                work.memory.setdefault("seen", []).append(signal["data"]["n"])
    """
    zoo.add_soul(name, duty).call("stop", soul=name)
    for n in range(3):
        zoo.send("alert", name, n=n)
    zoo.call("start", soul=name)
    until(lambda: zoo.call("inspect", soul=name)["memory"] == {"seen": [0, 2]})
    (letter,) = [letter for letter in zoo.lines("signals", "--dead") if letter["soul"] == name]
    assert letter["signal"]["data"] == {"n": 1}
    assert f"dead-letter:{name}" in zoo.alerts()


def test_a_frozen_prime_shows_as_unhealthy_and_blames_no_soul_afterwards(zoo, model):
    with zoo.configured({"oversight.heartbeat_seconds": 0.7}):
        zoo.settle()
        before = zoo.soul("sentry")["pid"]
        prime = psutil.Process(zoo.status()["prime"]["pid"])
        prime.suspend()
        try:
            (status,) = zoo.lines("status", status=1)
        finally:
            prime.resume()
        assert (status["running"], status["healthy"], status["alerts"][0]["cause"]) == (True, False, "prime")
        zoo.run("sentry")
        assert zoo.soul("sentry")["pid"] == before


def test_after_prime_is_killed_its_work_is_answered_once_even_with_broken_settings(zoo, model):
    model.play(Say(then="stall"), "Second time.")
    sent = zoo.send("request", "sage", text="Think.")
    until(lambda: model.requests)
    family, settings = zoo.processes()[1:], zoo.home.settings_file.read_text()
    zoo.home.settings_file.write_text(settings + "\n[oops\n")
    os.kill(zoo.status()["prime"]["pid"], signal.SIGKILL)
    until(lambda: all(map(is_gone, family)))
    (response,) = until(lambda: zoo.signals(type="response", thread=sent["id"]))
    assert response["data"]["text"] == "Second time."
    assert "zoo.toml" in zoo.alerts()["settings"]
    zoo.home.settings_file.write_text(settings)
    zoo.cli("reload")
    assert "settings" not in zoo.alerts()
    assert_no_strays(zoo)


def test_an_approved_call_that_prime_does_not_survive_is_unknown_and_not_repeated(zoo):
    duty = "def run(work):\n    work.call('shell_run', command='echo ran >> store/count; sleep 600')"
    zoo.add_soul("slow", duty, "[caps]\nshell = true\nfiles = {store = 'rw'}").run("slow")
    (waiting,) = zoo.lines("approvals")
    with zoo.spawn("approve", str(waiting["id"])) as approving:
        until(lambda: (zoo.shared / "store/count").exists() and (zoo.shared / "store/count").read_text())
        family = zoo.processes()[1:]
        os.kill(zoo.status()["prime"]["pid"], signal.SIGKILL)
        assert approving.wait() == 1
    until(lambda: all(map(is_gone, family)))
    until(lambda: f"unknown:{waiting['id']}" in zoo.alerts())
    zoo.cli("approve", waiting["id"], status=1)
    assert (zoo.shared / "store/count").read_text() == "ran\n"


def test_a_souls_own_holds_and_the_pause_of_the_zoo_are_independent(zoo):
    def states():
        return [(zoo.soul(name)["state"], zoo.soul(name)["next_run"]) for name in ("herald", "sage", "scribe")]

    assert all(next_run for _, next_run in states())
    for command in ("pause herald", "stop sage", "pause scribe", "pause"):
        zoo.cli(*command.split())
    assert states() == [("paused", None), ("stopped", None), ("paused", None)]
    assert zoo.cli("start", "sage").stdout == "sage is paused.\n"
    assert "run `zoo resume` and `zoo resume herald`" in zoo.cli("restart", "herald", status=1).stderr
    assert "goes on after `zoo resume`" in zoo.cli("resume", "scribe").stdout
    assert "the whole Zoo is paused" in zoo.cli("resume", "scribe", status=1).stderr
    assert zoo.cli("resume").stdout == "The Zoo is resumed.\nherald stays paused until `zoo resume herald`.\n"
    assert {soul["name"]: soul["holds"] for soul in zoo.status()["souls"] if soul["holds"]} == {"herald": ["paused"]}
    assert [next_run is None for _, next_run in states()] == [True, False, False]
    zoo.cli("resume", "herald")


def test_nothing_outlives_supervisord_and_two_ups_give_one_zoo(zoo, model):
    zoo.call("pause", soul="herald")
    family = zoo.processes()
    family[0].kill()
    until(lambda: all(map(is_gone, family)))
    (status,) = zoo.lines("status", status=3)
    assert not status["running"]
    ups = [zoo.spawn("up") for _ in range(2)]
    said = sorted(up.communicate()[0].split(":")[0] for up in ups)
    assert said == ["The Zoo is already up", "The Zoo is up"]
    assert zoo.soul("herald")["state"] == "paused"
    assert_no_strays(zoo)
    model.script = lambda request: Say("Let me see", then="stall")
    zoo.send("request", "sage", text="Think.")
    until(lambda: any(request.is_from("sage") for request in model.requests))
    family = zoo.processes()
    zoo.cli("down")
    assert all(map(is_gone, family))
    assert "Traceback" not in (zoo.roots.logs / "prime.log").read_text().rpartition("Prime is up")[2]
    zoo.cli("down")
    zoo.cli("send", "alert", status=3)
