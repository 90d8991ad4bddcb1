"""Sentry, Courier, Warden, Sage and Cartographer, who look after the fleet. Also `zoo new` and `zoo digest`."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest

from identities.keys import Key
from prime.home.exposure import PIECE_BYTES, TOTAL_BYTES
from prime.home.scaffold import scaffold
from prime.settings.load import load
from prime.settings.roster import BUILT_IN
from souls.roster.courier.duty import _directory
from tests.support.duties import NO_MODEL, calls_of, lose_memory, put, reply, sql, text_of
from tests.support.model import use
from tests.support.zoo import until
from zoolib.errors import UsageError

SOULS = sorted(file.parent.name for file in BUILT_IN.glob("*/soul.toml"))
ASKER = """
    def run(work):
        if work.request.get("fail"):
            raise ValueError("out of ink")
        work.send("request", work.request.get("to", "courier"), **work.request["data"])

    def on_signals(work, signals):
        work.memory["heard"] = work.memory.get("heard", []) + [signal["data"]["text"] for signal in signals]
"""


@pytest.fixture(scope="module")
def asker(zoo):
    zoo.add_soul("asker", ASKER, 'caps.ask = ["courier", "forger"]')
    return lambda: zoo.settle() or zoo.call("inspect", soul="asker")["memory"].get("heard", [])


def answers_in(zoo, request):
    zoo.settle()
    return {s["from"]: s["data"]["text"] for s in zoo.signals(thread=request["thread"], type="response")}


def test_the_first_start_calls_no_model(zoo):
    assert {run["soul"] for run in zoo.runs()} >= {"sentry", "scribe"} and zoo.status()["tokens_today"] == 0


def test_the_roster_is_whole_and_its_grants_are_narrow(zoo):
    souls = load(zoo.home).souls
    assert len(SOULS) == 10
    for name in SOULS:
        for file in ("SOUL.md", "SKILL.md"):
            assert (BUILT_IN / name / file).read_text().split("---\n")[-1].startswith(f"You are {name.title()}")
        caps = souls[name].caps
        assert not caps.web and (not caps.publish or "publish" in caps.approve)
    assert "wiki" not in souls["querant"].caps.files


def test_sentry_explains_an_anomaly_once_and_its_alert_clears(zoo, model):
    model.play("Logs fill the disk.")
    with zoo.configured({"souls.sentry.options.least_disk_mb": 10**12}):
        assert "Logs fill the disk." in reply(zoo, "sentry") and "Logs fill the disk." in reply(zoo, "sentry")
        assert "duty:sentry:disk" in zoo.alerts() and len(model.requests) == 1
    said = reply(zoo, "sentinel")
    assert "9 of 9 present" in said and "Logs" not in said and not zoo.alerts() and len(model.requests) == 1
    until(lambda: "Logs fill the disk." in text_of(zoo, "wiki/log.md"))


def test_courier_routes_by_role_with_no_model(zoo):
    with zoo.configured(NO_MODEL):
        assert "The store holds" in answers_in(zoo, zoo.send("request", role="librarian", duty=True))["archivist"]
        assert "sage" in answers_in(zoo, zoo.send("request", "courier", text="Advisor: any advice?"))
        assert "Did you mean 'librarian'" in answers_in(zoo, zoo.send("request", role="libarian", text="?"))["courier"]
        assert "open the text with a role" in answers_in(zoo, zoo.send("request", text="Anyone?"))["courier"]


def test_no_alias_takes_the_post_of_another_soul():
    idle = {"role": "helper", "state": "idle", "queued": 0}
    souls = [idle | {"name": "scribe", "aliases": []}, idle | {"name": "mimic", "aliases": ["scribe"]}]
    assert _directory(SimpleNamespace(name="courier", call=lambda _: souls))["scribe"] == "scribe"


@pytest.mark.parametrize(
    "choice", [use("signal_send", to="warden", signal="request", data={"text": "Safe?"}), "Warden."]
)
def test_couriers_model_picks_the_soul(zoo, model, choice):
    def script(request):
        is_first = len(request["messages"]) == 2
        return "Safe enough." if request.is_from("warden") else choice if is_first else "Done."

    model.script = script
    assert answers_in(zoo, zoo.send("request", text="Safe?"))["warden"] == "Safe enough."
    assert len(calls_of(model, "warden")) == 1


def test_courier_brings_the_answer_back_and_lends_no_authority(zoo, asker):
    reply(zoo, "asker", data={"role": "builder", "duty": True})
    assert "No recipe to build yet" in asker()[-1]
    reply(zoo, "asker", data={"role": "security", "duty": True})
    assert "asker, which may not ask warden" in asker()[-1]


def test_courier_chases_a_request_until_it_is_answered(zoo, asker):
    zoo.call("pause", soul="forger")
    reply(zoo, "asker", to="forger", data={"duty": True})
    assert "No request is overdue" in reply(zoo, "courier")
    with zoo.configured({"souls.courier.options.patience_minutes": 0}):
        reply(zoo, "courier")
        reply(zoo, "courier")
        assert "zoo resume forger" in zoo.alerts()["duty:courier:unanswered-forger"]
        zoo.call("resume", soul="forger")
        assert sum("unanswered since" in text for text in asker()) == 1
        reply(zoo, "courier")
    assert not zoo.alerts()


def test_courier_enters_a_dead_letter_once_and_tells_its_sender(zoo, asker):
    zoo.add_soul("frail", "import os\ndef run(work): os._exit(1)")
    with zoo.configured({"souls.asker.caps.ask": ["frail"]}):
        reply(zoo, "asker", to="frail", data={"duty": True})
        until(lambda: any("went undelivered" in text for text in asker()))
    lose_memory(zoo, "courier")
    reply(zoo, "courier")
    assert text_of(zoo, "wiki/post/dead-letters.md").count("request from asker to frail") == 1


def test_warden_finds_what_is_planted_and_never_repeats_a_secret(zoo, model):
    nsec, key = Key.generate().nsec, zoo.roots.kapnet / "identities/sage/sk.hex"
    planted = [
        put(zoo, "store/oops.txt", f"key: {nsec}".encode("utf-16")),
        put(zoo, "wiki/id", "-----BEGIN EC PRIVATE KEY"),
    ]
    model.play("The key comes first.")
    wide = {"souls.scribe.caps.web": ["*"], "souls.herald.caps.approve": [], "souls.sage.caps.files": {"store": "rw"}}
    with zoo.configured(wide | {"souls.scribe.caps.trusted": ["*"]}):
        key.chmod(0o644)
        reply(zoo, "warden")
        reply(zoo, "warden")
    report = text_of(zoo, "wiki/security/report.md")
    expected = """sk.hex has mode 644; store/oops.txt holds; wiki/id holds; scribe trusts;
        herald uses publish without; scribe has not used web;
        sage may write the whole store; > The key comes first.; sandbox is enforced"""
    assert [part for part in map(str.strip, expected.split(";")) if part not in report] == []
    assert nsec not in report + model.requests[0].last and len(calls_of(model, "warden")) == 1
    assert {"duty:warden:secrets", "duty:warden:key-modes"} <= zoo.alerts().keys()
    for file in planted:
        file.unlink()
    said = reply(zoo, "warden")
    assert "0 high" in said and "has gone since" in said and "duty:warden:secrets" not in zoo.alerts()
    findings = [line for line in text_of(zoo, "wiki/security/report.md").splitlines() if line.startswith("- **")]
    assert [
        line for line in findings if any(f": {name} {verb}" in line for name in SOULS for verb in ("may", "has"))
    ] == []


def test_warden_finds_nothing_in_a_preset_until_it_is_widened(zoo):
    for preset in ("coder", "researcher", "assistant"):
        zoo.cli("new", f"my{preset}", "--preset", preset)

    def findings():
        reply(zoo, "warden")
        return [line for line in text_of(zoo, "wiki/security/report.md").splitlines() if "**: my" in line]

    assert findings() == []
    with zoo.configured({"souls.myassistant.caps.shell": True, "souls.myassistant.caps.approve": []}):
        unasked, unused = findings()
    assert "myassistant uses shell without approval" in unasked and "myassistant has not used shell" in unused


def test_the_weekly_summary_goes_to_the_wiki_and_to_herald_once_with_no_model(zoo):
    columns = "soul, trigger, kind, signal, thread, attempt, missed, started, outcome, error"
    sql(
        zoo,
        f"INSERT INTO runs ({columns}) VALUES ('old', '', 'duty', '', '', 1, 0, ?, 'failed', 'private')",
        time.time() - 7 * 86400,
    )
    with zoo.configured(NO_MODEL):
        for _ in range(2):
            lose_memory(zoo, "sage")
            assert "week to" in reply(zoo, "sage")
        assert "week" not in reply(zoo, "sage")
        zoo.settle()
    (page,) = (zoo.shared / "wiki/advice/weekly").iterdir()
    (draft,) = (row["arguments"] for row in zoo.rows("SELECT arguments FROM approvals WHERE soul = 'herald'"))
    assert "old, 1 time: private" in page.read_text()
    assert "1 soul made 1 run, of which 1 failed" in draft and "private" not in draft
    assert "tokens" in page.read_text() and "tokens" not in draft


def test_cartographer_draws_the_live_grants_and_describes_only_a_change(zoo, model):
    assert "first map" in reply(zoo, "cartographer")
    assert "Nothing has changed" in reply(zoo, "cartographer") and not model.requests
    assert "new: " not in text_of(zoo, "wiki/maps/fleet.md")
    with zoo.configured({"souls.querant.caps.web": ["example.org"]}):
        assert "new: querant holds web example.org" in reply(zoo, "cartographer")
    page = text_of(zoo, "wiki/maps/fleet.md")
    assert page.count("```mermaid") == 3 and '["web example.org"]' in page and len(model.requests) == 1
    assert "Every soul holds inbox, holds model, holds skills." in page and '["inbox"]' not in page


def test_a_new_soul_starts_without_disturbing_the_rest(zoo):
    pid = zoo.soul("scribe")["pid"]
    assert zoo.cli("new", "Gardener").stdout.strip() == str(zoo.roots.hermes_home("gardener"))
    zoo.call("reload_settings")
    assert reply(zoo, "gardener") in text_of(zoo, "wiki/gardener/notes.md") and zoo.soul("scribe")["pid"] == pid
    settings = load(zoo.home)
    for name, why in (("gardener", "already names"), ("sentinel", "already names"), ("../x", "cannot name")):
        with pytest.raises(UsageError, match=why):
            scaffold(settings, zoo.roots, name)


def test_the_digest_agrees_with_the_record(zoo, asker):
    zoo.run("asker", fail=True)
    zoo.settle()
    (digest,) = zoo.lines("digest")
    runs = [run for run in zoo.runs() if run["soul"] != "old"]
    assert digest["totals"]["failed"] == sum(run["outcome"] == "failed" for run in runs)
    assert digest["totals"]["tokens"] == sum(run["tokens"] for run in runs)
    assert "out of ink" in zoo.cli("digest").stdout and "wiki/log.md" in digest["files"]


def test_warden_searches_a_large_file_to_its_end(zoo, model):
    planted = {"across": PIECE_BYTES - 10, "deep": 3 * PIECE_BYTES}
    files = [put(zoo, f"store/{name}", " " * at + Key.generate().nsec) for name, at in planted.items()]
    said = reply(zoo, "warden")
    for file in files:
        file.unlink()
    assert "store/across holds" in said and "store/deep holds" in said


def test_warden_is_not_green_about_what_it_did_not_search(zoo, model):
    os.truncate(huge := put(zoo, "store/huge", ""), TOTAL_BYTES + 1)
    deep = put(zoo, "store/" + "d/" * 100 + "file", "Too deep to open.")
    run, alerts, report = zoo.run("warden"), zoo.alerts(), text_of(zoo, "wiki/security/report.md")
    huge.unlink()
    shutil.rmtree(deep.parents[99])
    assert run["outcome"] == "partial" and any("Not searched" in text for text in alerts.values())
    for text in (run["error"], report):
        assert "2 paths" in text and "store/huge (past" in text and "store/d/d/" in text
    assert "Not searched" not in reply(zoo, "warden")


def test_warden_reports_a_broken_audit_chain(zoo, model):
    sql(zoo, "UPDATE audit SET detail = 'edited' WHERE id = 2")
    assert "high: The audit chain is broken" in reply(zoo, "warden")
