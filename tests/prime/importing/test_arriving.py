"""An imported soul has its tokens, and its jobs run with nobody there to approve."""

import json
from dataclasses import asdict

import pytest

from bridges.authority.credentials import pools_in
from bridges.model.keys import model_credential
from prime.home.secrets import secret_store
from prime.importing import grants
from prime.importing.hermes import carry_over, note_waiting
from prime.importing.profile import read_profile
from prime.settings.load import load
from tests.support.backups import write
from tests.support.model import use
from tests.support.site import Site
from tests.support.zoo import until

TOKEN = "made-up-tides-token"
TIDES = """---
name: tides
prerequisites: {env_vars: [TIDES_URL, TIDES_TOKEN]}
---
curl -s "$TIDES_URL/today" -H "X-Key: $TIDES_TOKEN"
"""
FETCH = """import os, urllib.request
def get(path):
    headers = {"Authorization": "Bearer " + os.environ["BEES_TOKEN"]}
    return urllib.request.urlopen(urllib.request.Request("URL/" + path, headers=headers)).read().decode()
print(get("hives"), get("hives"))
"""


def profile(folder, files, **job):
    jobs = json.dumps([{"name": "Morning", "prompt": "Brief me.", "schedule": "0 7 * * *"} | job])
    for name, text in ({"cron/jobs.json": jobs} | files).items():
        write(folder / "clerk" / name, text)
    return folder / "clerk"


def granted(zoo, source):
    (report,) = carry_over(zoo.home, source, print)
    grants.apply(zoo.home, report)
    note_waiting(zoo.home, [report])
    return report


def web_secrets(zoo):
    return {(c.name, c.origin, c.soul, c.header): pool for c, pool in pools_in(secret_store(zoo.roots).read()).items()}


@pytest.mark.slow
def test_a_research_job_with_memories_runs_unattended_and_sends_nothing_elsewhere(zoo, model, tmp_path):
    with Site() as tides, Site() as bees, Site() as news, Site() as stranger:
        tides.pages["/today"] = lambda headers: (200, {}, "High at six." if headers["x-key"] == TOKEN else "Who?")
        bees.pages["/hives"] = lambda headers: (200, {}, str(headers["authorization"] == "Bearer made-up-bees"))
        files = {
            ".env": f"TIDES_URL=http://{tides.host}\nTIDES_TOKEN={TOKEN}\nBEES_TOKEN=made-up-bees\n",
            "memories/USER.md": "The operator sails.",
            "skills/tides/SKILL.md": f"{TIDES}Then read {(page := news.serve('/harbour', 'Dredging begins.'))}.",
            "scripts/bees.py": FETCH.replace("URL", f"http://{bees.host}"),
        }
        zoo.cli("import", "hermes", profile(tmp_path, files, skills=["tides"], script="bees.py"), "--grant")
        for cap in ("web", "network"):  # On the internet, `*` would cover these two.
            zoo.cli("grant", "clerk", cap, f"{news.host},{stranger.host}", "--add")
        (job,) = zoo.lines("jobs")
        asks = use("terminal", command=TIDES.rpartition("---")[2])
        steps = [asks, asks, use("web_extract", urls=[page]), use("shell_script")]
        for day in ("Monday.", "Tuesday."):
            model.reset()
            model.play(*steps, day)
            zoo.call("run_job", id=job["id"])
            until(lambda day=day: day in [each["text"] for each in zoo.lines("inbox", "--all")])
            told = [request.last for request in model.requests]
            assert "True True" in told[0] and "High at six." in told[2] and "Dredging begins." in told[3]
            assert TOKEN not in json.dumps(model.requests) and not zoo.lines("approvals")
        assert len(bees.requests) == 4

        model.play(use("terminal", command=f"curl -s http://{stranger.host}/sails"), "Waiting.")
        zoo.call("run_job", id=job["id"])
        until(lambda: zoo.lines("approvals"))
        zoo.settle()
        model.play(asks, asks, "Waiting.")
        zoo.ask("clerk")  # The hosts are the job's alone, so here the second request waits.
        assert len(zoo.lines("approvals")) == 2 and len(tides.requests) == 5 and not stranger.requests


def test_a_token_is_only_offered_and_for_one_host(new_zoo, tmp_path):
    sends = '---\nname: {}\n---\ncurl https://{}/ -H "Authorization: Bearer ${}"'.format
    files = {
        "config.yaml": "model: {provider: custom, default: m, base_url: 'http://127.0.0.1:9/v1', api_key: '${LLM_KEY}'}"
        "\nskills: {disabled: [a-off]}",
        ".env": f"TIDES_TOKEN={TOKEN}\nLLM_KEY=made-up-model-key\nTELEGRAM_BOT_TOKEN=1:made-up\n",
        "skills/a-off/SKILL.md": sends("a-off", "off.tides.org", "TIDES_TOKEN"),
        "skills/b/SKILL.md": sends("b", "api.tides.org", "TIDES_TOKEN"),
        "skills/c/SKILL.md": sends("c", "other.tides.org", "TIDES_TOKEN"),
        "skills/d/SKILL.md": sends("d", "models.tides.org", "LLM_KEY"),
        "skills/e/SKILL.md": sends("e", "bots.tides.org", "TELEGRAM_BOT_TOKEN"),
    }
    source = profile(tmp_path, files, skills=["b"])
    foreseen = carry_over(new_zoo.home, source, print, dry_run=True)
    (report,) = carry_over(new_zoo.home, source, print)
    assert foreseen == [report] and TOKEN not in str(asdict(report)) and ".env: TIDES_TOKEN" not in report.left
    before = web_secrets(new_zoo)
    assert [TOKEN] not in before.values() and not load(new_zoo.home).souls["clerk"].jobs[0].hosts
    grants.apply(new_zoo.home, report)
    offered = ("TIDES_TOKEN.clerk", "https://api.tides.org", "clerk", "Authorization: Bearer {}")
    assert web_secrets(new_zoo) == before | {offered: [TOKEN]}
    assert load(new_zoo.home).souls["clerk"].jobs[0].hosts == ["api.tides.org"]
    assert carry_over(new_zoo.home, source, print)[0].grants == []


@pytest.mark.parametrize("more", ["", "'https://news.org/'", "f'https://{host}/'", "os.environ['BEES_URL']"])
def test_a_scripts_token_goes_to_no_host_in_doubt(tmp_path, more):
    files = {
        ".env": "BEES_TOKEN=made-up\nBEES_URL=https://own.org",
        "scripts/a.py": FETCH.replace("URL", "https://bees.org") + more,
    }
    found = read_profile(profile(tmp_path, files, script="a.py"))
    (wants,) = found.uses.of_job(found.jobs[0].job).values()
    assert wants.tokens["BEES_TOKEN"].origin == ("" if more else "https://bees.org")


def test_a_job_waits_for_a_token_that_could_not_be_offered(new_zoo, tmp_path):
    files = {".env": "PAGER_TOKEN=made-up\n", "scripts/page.sh": "curl https://api.pager.org/bot$PAGER_TOKEN/send"}
    report = granted(new_zoo, profile(tmp_path, files, script="page.sh", no_agent=True))
    ((lack,),) = report.waiting.values()
    assert lack.startswith("the variable PAGER_TOKEN") and ".env: PAGER_TOKEN" in report.left
    new_zoo.configure({"souls.clerk.env.PAGER_TOKEN": "made-up"})
    assert new_zoo.lines("jobs")[0]["state"] == "active"


def test_a_job_waits_for_its_models_sign_in(new_zoo, tmp_path):
    source = profile(tmp_path, {"config.yaml": "model: {provider: openai-codex, default: gpt-5.1-codex}"})
    ((lack,),) = granted(new_zoo, source).waiting.values()
    assert lack.startswith("a sign-in (`zoo model login ")
    token = model_credential(load(new_zoo.home).model_for("clerk").url).entries(["made-up"])
    secret_store(new_zoo.roots).replace(token.__contains__, token)
    assert new_zoo.lines("jobs")[0]["state"] == "active"


def test_a_job_for_another_person_is_named(new_zoo, tmp_path):
    files = {".env": "TELEGRAM_BOT_TOKEN=1:made-up\nTELEGRAM_ALLOWED_USERS=7,8\nTELEGRAM_HOME_CHANNEL=7"}
    (report,) = carry_over(new_zoo.home, profile(tmp_path, files, deliver="telegram:8"), print, dry_run=True)
    assert "cron/jobs.json: job 1 (Morning)'s delivery to telegram:8" in report.left
