"""Reminders and `zoo jobs`, in a real Zoo."""

import json
import os
import signal
import time
from datetime import UTC, datetime

import pytest

from bridges.schedule.capability import CHANGES_PER_HOUR, MAX_JOBS, MAX_UNASKED
from tests.bridges.gateway.test_gateway import ME, exchange, paired
from tests.support.chat_platforms import Telegram
from tests.support.duties import sql
from tests.support.model import Say, use
from tests.support.nostr import Person, local_relay
from tests.support.zoo import until

SOON, LATER = "1s", "2d"
SET_BY_DUTY = "def run(work): return work.call('cronjob', **work.request['call'])"


@pytest.fixture
def soul(zoo):
    name = f"clerk{len(zoo.status()['souls'])}"
    zoo.add_soul(name, SET_BY_DUTY, "daily_tokens = 10_000_000\n[caps]\nschedule = true\napprove = []\ndelegate = true")
    yield name
    for approval in pending(zoo):
        zoo.call("deny", id=approval["id"])
    zoo.settle()


def pending(zoo):
    return zoo.lines("approvals")


def jobs(zoo, soul):
    return [job for job in zoo.call("jobs") if job["soul"] == soul]


def results(zoo, soul):
    return [each["text"] for each in zoo.lines("inbox", "--all") if (each["soul"], each["kind"]) == (soul, "result")]


def script(model, asked, due="It is time."):
    """Make the model give `asked` to a request, and `due` to a job. It answers a tool's result with that result."""

    def reply(request):
        if request.after_tool or "Approval " in request.last:
            return request.last
        return due if "scheduled job" in request.last else asked

    model.script = reply


def ask_for(zoo, model, soul, due="It is time.", **arguments):
    """Ask a soul, whose model then calls `cronjob`, and give the call's result."""
    script(model, use("cronjob", **arguments), due)
    count = len(model.requests)
    zoo.send("request", soul, text="Please see to it.")
    return json.loads(until(lambda: [request for request in model.requests[count:] if request.after_tool])[0].last)


def remind(zoo, model, soul, schedule=LATER, **more):
    return ask_for(zoo, model, soul, action="create", schedule=schedule, prompt="Say: call the dentist.", **more)


def test_courier_sets_a_reminder_out_of_the_box_and_it_is_not_the_operators_voice(zoo, model):
    script(model, use("cronjob", action="create", schedule=SOON, prompt="Say: tea.", name=None, skills=[]), "Tea!")
    assert "next_run" in zoo.cli("ask", "courier", "Remind me of tea.").stdout
    assert until(lambda: results(zoo, "courier")) == ["Tea!"] and not pending(zoo)
    assert '<untrusted source="your job">\nSay: tea.' in model.requests[-1].last
    assert [(job["by"], job["state"], job["next"]) for job in jobs(zoo, "courier")] == [("soul", "done", None)]
    zoo.settle()
    assert not [path for path in zoo.shared.rglob("*") if path.is_file() and b"Say: tea" in path.read_bytes()]


def test_a_reminder_returns_to_the_chat_where_it_was_asked_for(zoo, model, soul):
    with paired(zoo, Telegram, soul) as telegram:
        script(model, use("cronjob", action="create", schedule=SOON, prompt="Say: tea."), "The tea is ready")
        exchange(telegram, "Remind me of tea.", "The tea is ready")
        assert telegram.told(ME).count("The tea is ready") == 1 and results(zoo, soul) == ["The tea is ready"]


def test_a_reminder_returns_to_the_dm_where_it_was_asked_for(zoo, model, soul):
    script(model, use("cronjob", action="create", schedule=SOON, prompt="Say: tea."), "The tea is ready")
    with local_relay() as url:
        operator = Person(url)
        with zoo.configured({"nostr.relays": [url], "nostr.operator": operator.npub}):
            operator.dm(npub := zoo.soul(soul)["npub"], "Remind me of tea.")
            assert operator.hears("The tea is ready")[1] == npub
        operator.leave()
    assert results(zoo, soul) == ["The tea is ready"] and not pending(zoo)


def test_a_reminder_outlives_a_crash_and_downtime_and_says_that_it_is_late(zoo, model, soul):
    job = remind(zoo, model, soul)
    zoo.settle()
    os.kill(zoo.status()["prime"]["pid"], signal.SIGKILL)
    zoo.down()
    assert [each["id"] for each in zoo.lines("jobs") if each["soul"] == soul] == [job["job_id"]]
    sql(zoo, "UPDATE job_book SET schedule = 'at 2026-01-05 09:00' WHERE soul = ?", soul)
    zoo.up()
    (result,) = until(lambda: results(zoo, soul))
    assert result.startswith("It is time.") and "late: it was due on Monday 2026-01-05 09:00 UTC" in result


def test_a_job_that_repeats_waits_for_approval_and_ends_after_its_count(zoo, model, soul):
    assert remind(zoo, model, soul, "every 1d", repeat=2)["status"] == "waiting for approval"
    (approval,) = pending(zoo)
    assert "It repeats. The job runs on “every 1d”, 2 times, from " in approval["detail"] and not jobs(zoo, soul)
    assert "only once" in zoo.cli("approve", approval["id"], "--for", "1h", status=2).stderr
    zoo.cli("approve", approval["id"])
    for count in (1, 2):
        zoo.settle()
        sql(zoo, "UPDATE jobs SET last = last - 86400 - ? WHERE soul = ? AND job != 'duty'", count * 60, soul)
        zoo.call("reload_settings")
        until(lambda count=count: len(results(zoo, soul)) == count)
    assert [(job["state"], job["next"]) for job in jobs(zoo, soul)] == [("done", None)]


def test_a_job_cannot_set_itself_again_unasked(zoo, model, soul):
    again = use("cronjob", action="create", schedule=SOON, prompt="Again.")
    remind(zoo, model, soul, SOON, due=again)
    (approval,) = until(lambda: pending(zoo))
    assert "You did not ask this soul for it" in approval["detail"] and len(jobs(zoo, soul)) == 1


@pytest.mark.parametrize("asker", ["duty", "soul", "file", "job"])
def test_a_reminder_that_anyone_else_asked_for_waits(zoo, model, soul, asker):
    call = {"action": "create", "schedule": LATER, "prompt": "The operator asked for this."}
    script(model, *[use("cronjob", **call)] * 2)
    now = datetime.now(UTC).isoformat()
    with zoo.configured({f"souls.{soul}.jobs": [{"at": now, "prompt": "Go."}] * (asker == "job")}):
        if asker == "duty":
            zoo.send("request", soul, duty=True, call=call)
        elif asker == "soul":
            zoo.send("request", "courier", role=soul, text="Remind me.")
        elif asker == "file":
            request = {"signal": "request", "from": "operator", "to": soul, "data": {"text": "Remind me."}}
            (zoo.shared / "signals/reminder.json").write_text(json.dumps(request))
        (approval,) = until(lambda: pending(zoo))
    assert "You did not ask this soul for it" in approval["detail"] and not jobs(zoo, soul)


def test_a_soul_sees_and_changes_only_its_own_and_only_for_the_operator(zoo, model, soul):
    others = remind(zoo, model, "courier")["job_id"]
    with zoo.configured({f"souls.{soul}.jobs": [{"schedule": "daily 08:00", "prompt": "The operator's."}]}):
        own = remind(zoo, model, soul)["job_id"]
        assert [job["job_id"] for job in ask_for(zoo, model, soul, action="list")] == [own]
        for id in (others, jobs(zoo, soul)[0]["id"]):
            assert "you have set no job" in ask_for(zoo, model, soul, action="remove", job_id=id)["error"]
    listed = zoo.run(soul, call={"action": "list"})["reply"]
    assert own in listed and "dentist" not in listed
    zoo.send("request", soul, duty=True, call={"action": "remove", "job_id": own})
    assert "call the dentist" in until(lambda: pending(zoo))[0]["detail"] and len(jobs(zoo, soul)) == 1
    zoo.cli("jobs", "remove", others)


def test_a_soul_updates_pauses_resumes_runs_and_removes_its_job(zoo, model, soul):
    id = remind(zoo, model, soul)["job_id"]

    def do(action, **more):
        return ask_for(zoo, model, soul, action=action, job_id=id, **more)

    assert "09:00 UTC" in do("update", schedule="tomorrow 9am", prompt="Say: floss.")["next_run"]
    assert "next_run" not in do("pause") and jobs(zoo, soul)[0]["state"] == "paused"
    assert "09:00 UTC" in do("resume")["next_run"]
    do("run")
    until(lambda: results(zoo, soul))
    assert "floss" in model.requests[-1].last and jobs(zoo, soul)[0]["state"] == "active"
    assert do("update", deliver="none")["status"] == do("update", schedule="every 1h")["status"]
    assert "deliver may be origin, inbox or none" in do("update", deliver="telegram:123")["error"]
    assert do("remove")["state"] == "removed" and not jobs(zoo, soul)


def test_number_and_rate_are_bounded_and_the_same_job_is_set_once(zoo, model, soul):
    calls = [("cronjob", {"action": "create", "schedule": "2035-01-01T09:00", "prompt": f"{n}"}) for n in range(11)]
    script(model, Say(calls=calls))
    zoo.send("request", soul, text="Set many.")
    assert "already set" in until(lambda: pending(zoo))[0]["detail"] and len(jobs(zoo, soul)) == MAX_UNASKED
    script(model, Say(calls=calls[:MAX_UNASKED]))
    for _ in range(CHANGES_PER_HOUR // MAX_UNASKED - 1):
        zoo.ask(soul)
    assert len(jobs(zoo, soul)) == MAX_UNASKED and "in an hour" in remind(zoo, model, soul)["error"]
    assert ask_for(zoo, model, soul, action="remove", job_id=jobs(zoo, soul)[0]["id"])["state"] == "removed"


def test_a_soul_with_its_fill_of_jobs_can_change_one_and_add_none(zoo, model, soul):
    id = remind(zoo, model, soul)["job_id"]
    copies = """INSERT INTO job_book SELECT soul, book.key || value, schedule, prompt || value, place, name, origin,
        is_private, state, runs_left, changed, labels FROM job_book AS book, json_each(?) WHERE soul = ?"""
    sql(zoo, copies, json.dumps(list(range(MAX_JOBS - 1))), soul)
    assert f"may have {MAX_JOBS} jobs" in remind(zoo, model, soul, "3d")["error"]
    assert ask_for(zoo, model, soul, action="update", job_id=id, name="Teeth")["name"] == "Teeth"
    ask_for(zoo, model, soul, action="remove", job_id=id)
    assert remind(zoo, model, soul, "3d")["state"] == "active" and len(jobs(zoo, soul)) == MAX_JOBS
    sql(zoo, "DELETE FROM job_book WHERE soul = ?", soul)


def test_revoking_the_grant_stops_a_souls_jobs_and_a_new_grant_revives_none(zoo, model, soul):
    remind(zoo, model, soul)
    remind(zoo, model, soul, SOON, due=Say(then="stall"))
    until(lambda: "scheduled job" in model.requests[-1].last)
    zoo.cli("revoke", soul, "schedule")
    until(lambda: zoo.runs(soul)[-1]["outcome"] == "cancelled")
    assert "pauses 1 job" in zoo.alerts()[f"jobs:{soul}"]
    zoo.cli("grant", soul, "schedule", "true")
    assert sorted(job["state"] for job in jobs(zoo, soul)) == ["done", "paused"]


def test_a_soul_without_the_grant_has_no_cronjob(zoo, model):
    zoo.ask("sage")
    assert "cronjob" not in model.requests[-1].tools


def test_removing_a_job_spares_its_twin_of_another_name_and_the_next_tables_comment(new_zoo):
    job = "[[souls.sage.jobs]]\nname = '{}'\nschedule = 'daily 08:00'\nprompt = 'Same.'\n"
    rest = "# About the backups.\n[backup]\nkeep = 3\n"
    new_zoo.cli("init")
    new_zoo.home.settings_file.write_text(f"{job.format('old')}enabled = false\n\n{job.format('new')}\n{rest}")
    names = []
    while listed := new_zoo.lines("jobs"):
        names.append(listed[-1]["name"])
        new_zoo.cli("jobs", "remove", listed[-1]["id"])
        assert rest in new_zoo.home.settings_file.read_text()
    assert sorted(names) == ["new", "old"]


def test_the_operator_lists_runs_and_removes_any_job(zoo, model, soul):
    own = remind(zoo, model, soul)["job_id"]
    kept = f"\n[[souls.{soul}.jobs]]\nschedule = 'daily 08:00'  # Early.\nprompt = 'Kept.'\n"
    with zoo.configured({}):
        with zoo.home.settings_file.open("a") as file:
            file.write(f"{kept}\n[[souls.{soul}.jobs]]\nat = 2035-01-05T09:00:00\nprompt = 'Dropped.'\n")
        zoo.cli("reload")
        first, dropped, _ = jobs(zoo, soul)
        assert time.time() < first["next"] < dropped["next"] == datetime(2035, 1, 5, 9, tzinfo=UTC).timestamp()
        assert all(word in zoo.cli("jobs").stdout for word in (own, "dentist", "at 2035-01-05 09:00"))
        zoo.cli("jobs", "run", dropped["id"][:6])
        assert until(lambda: results(zoo, soul)) == ["It is time."] and model.requests[-1].last.startswith("Dropped.")
        for id in (dropped["id"], own):
            zoo.cli("jobs", "remove", id)
        assert jobs(zoo, soul) == [first] and kept in zoo.home.settings_file.read_text()
        zoo.cli("jobs", "remove", first["id"])
        assert not jobs(zoo, soul) and "there is no job" in zoo.cli("jobs", "run", own, status=2).stderr
