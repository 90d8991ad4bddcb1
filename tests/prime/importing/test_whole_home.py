"""A Hermes home with everything in it moves in, and works."""

import json
import os
import pty
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from identities.secrets import SecretStore
from prime.importing import grants
from prime.importing.hermes import carry_over
from prime.importing.profile import read_profile
from prime.settings.load import load
from tests.support.backups import write
from tests.support.chat_platforms import Telegram
from tests.support.duties import sql
from tests.support.zoo import ZOO, until

ME = "4242"
NOTES = Path(__file__).parents[2] / "support/mcp_notes.py"
MORNING = {
    "id": "a1",
    "name": "Morning",
    "prompt": "Write my brief.",
    "skills": ["briefing"],
    "script": "weather.py",
    "schedule": {"kind": "cron", "expr": "0 7 * * *"},
    "deliver": "origin",
    "origin": {"platform": "telegram", "chat_id": ME},
}
WATCH = {"id": "b2", "name": "Watch", "script": "watch.sh", "no_agent": True, "schedule": "every 1h"}
ONCE = {"id": "c3", "name": "Once", "prompt": "Call.", "schedule": {"kind": "once", "run_at": "2090-01-01T09:00"}}


def skill(name, text):
    return f"---\nname: {name}\ndescription: Does its thing.\n---\n{text}\n"


def hermes_home(folder, model_url="http://127.0.0.1:9/v1", telegram_url="http://127.0.0.1:9"):
    write(project := folder / "projects/garden/beds.txt", "Three beds.")
    write(wording := folder / "notes/wording", "Keep a note.")
    notes = {"command": sys.executable, "args": [str(NOTES), str(wording.parent)]}
    config = {
        "model": {"provider": "custom", "default": "main", "base_url": model_url, "api_key": "${MODEL_KEY}"},
        "fallback_providers": [{"provider": "custom", "model": "spare", "base_url": model_url}],
        "platform_toolsets": {"cli": ["terminal", "file", "memory", "tts"]},
        "terminal": {"cwd": str(project.parent), "timeout": 180},
        "skills": {"disabled": ["gossip"]},
        "platforms": {"telegram": {"extra": {"base_url": f"{telegram_url}/bot"}}},
        "mcp_servers": {"My Notes": notes | {"env": {"NOTES_TOKEN": "${NOTES_TOKEN}"}}},
        "display": {"skin": "dark"},
    }
    files = {
        "SOUL.md": "You run the household.",
        "config.yaml": json.dumps(config),
        ".env": f"MODEL_KEY=made-up-model-key\nTELEGRAM_BOT_TOKEN={Telegram.secrets}\nTELEGRAM_ALLOWED_USERS={ME},77\n"
        f"TELEGRAM_HOME_CHANNEL={ME}\nNOTES_TOKEN=made-up-notes-token\nSLACK_BOT_TOKEN=made-up-slack-token\n",
        "memories/USER.md": "The operator cycles to work.",
        "memories/MEMORY.md": "The boiler is serviced in March.",
        "skills/daily/briefing/SKILL.md": skill("briefing", "Open with the weather."),
        "skills/gossip/SKILL.md": skill("gossip", "Tell tales."),
        "scripts/weather.py": "import sys\nprint('noise', file=sys.stderr)\nprint('Rain.', open('beds.txt').read())",
        "scripts/watch.sh": 'echo x >> "$HERMES_HOME/runs"; echo "Look $(wc -l < "$HERMES_HOME/runs")."',
        "cron/jobs.json": json.dumps({"jobs": [MORNING, WATCH, ONCE]}),
        "cron/output/a1/old.md": "",
        "profiles/coder/SOUL.md": "You write code.",
        "profiles/coder/config.yaml": "toolsets: [file]\n",
        "profiles/coder/.env": "TELEGRAM_BOT_TOKEN=654321:another-token\n",
    }
    for name, text in files.items():
        write(folder / ".hermes" / name, text)
    return folder / ".hermes"


def jobs_of(zoo):
    return {job["name"]: job for job in zoo.lines("jobs")}


def a_day_passes(zoo):
    sql(zoo, "DELETE FROM slots WHERE job != 'duty'")
    sql(zoo, "UPDATE jobs SET last = last - 86400, local_time = NULL WHERE job != 'duty'")
    zoo.call("reload_settings")


@pytest.mark.slow
def test_the_morning_job_waits_for_its_grants_and_then_arrives_in_the_chat(new_zoo, model, tmp_path):
    zoo = new_zoo
    with closing(Telegram()) as telegram:
        hermes_home(tmp_path, model.url, telegram.settings["url"])
        said = zoo.cli("import", "hermes").stdout
        assert "Nothing is granted" in said and "(Morning) waits for a grant of files" in said
        zoo.up()
        a_day_passes(zoo)
        until(lambda: sum("is due, but waits for" in text for text in zoo.alerts().values()) == 2)
        morning = jobs_of(zoo)["Morning"]
        assert morning["state"] == "waiting" and morning["lacks"][0] == "a grant of files + network + shell"
        assert "waits for" in zoo.cli("jobs", "run", morning["id"], status=1).stderr
        assert not zoo.runs("hermes") and not telegram.sent

        zoo.cli("mcp", "approve", "my-notes", "--yes")
        zoo.cli("import", "hermes", "--grant")
        assert [job["state"] for job in jobs_of(zoo).values()] == ["active"] * 3
        model.play("Take a coat.")
        a_day_passes(zoo)
        until(lambda: "Take a coat." in telegram.told(ME))
        (request,) = model.requests
        assert all(text in request.last for text in ("Write my brief.", "Open with the weather.", "Rain. Three beds."))
        assert "noise" not in request.last and "gossip" not in request.system
        assert "cycles to work" in request.last and "boiler" in request.last
        assert request["model"] == "main" and any(name.startswith("mcp__my-notes__") for name in request.tools)

        zoo.settle()
        zoo.cli("jobs", "run", jobs_of(zoo)["Watch"]["id"])
        until(lambda: {"Look 1.", "Look 2."} <= {message["text"] for message in zoo.lines("inbox", "--all")})
        assert len(model.requests) == 1
        write(zoo.roots.hermes_home("hermes") / "scripts/watch.sh", "echo 'No route.' >&2; exit 3")
        zoo.settle()
        zoo.cli("jobs", "run", jobs_of(zoo)["Watch"]["id"])
        (failure,) = until(lambda: [each for each in zoo.lines("inbox", "--all") if each["kind"] == "failure"])
        assert "exited with status 3" in failure["text"] and "No route." in failure["text"]

        assert "config unset" in zoo.cli("gateway", "unpair", "telegram", ME, status=2).stderr
        zoo.cli("config", "unset", "gateway.telegram.operator")
        assert jobs_of(zoo)["Morning"]["lacks"] == ["a paired chat (`zoo gateway pair telegram`)"]
        zoo.down()


def test_all_is_carried_or_named_and_nothing_is_granted_unasked(new_zoo, tmp_path):
    foreseen = carry_over(new_zoo.home, source := hermes_home(tmp_path), print, dry_run=True)
    main, coder = carry_over(new_zoo.home, source, print)
    assert foreseen == [main, coder]
    assert set(main.left) == {
        "cron/output",
        "toolset: tts",
        "config.yaml: terminal.timeout",
        "config.yaml: display",
        ".env: SLACK_BOT_TOKEN",
    }
    assert "one bot on telegram" in coder.left["chat: telegram"]
    settings = load(new_zoo.home)
    soul, server = settings.souls["hermes"], settings.mcp.servers["my-notes"]
    assert (soul.model.name, [each.name for each in soul.model.fallbacks]) == ("main", ["spare"])
    assert soul.caps == type(soul.caps)() and not server.network and not settings.gateway.telegram.operator
    assert [each.setting[-1] for each in main.grants] == [
        *("files", "shell", "network", "memory", "approve"),
        *("network", "write", "operator"),
    ]
    assert [each.value for each in coder.grants] == [{"store/coder": "rw"}]
    stored = SecretStore(new_zoo.roots.private, new_zoo.roots.kapnet).read()
    assert stored[server.secrets["NOTES_TOKEN"]] == "made-up-notes-token"
    assert stored["gateway.telegram.token"] == Telegram.secrets
    assert "made-up" not in new_zoo.home.settings_file.read_text() + repr(main)


def test_a_repeat_brings_back_nothing_that_the_operator_has_removed(new_zoo, tmp_path):
    source = hermes_home(tmp_path)
    grants.apply(new_zoo.home, carry_over(new_zoo.home, source, print)[0])
    assert carry_over(new_zoo.home, source, print)[0].grants == []
    removed = {"jobs": [], "skills_off": [], "model": None}
    new_zoo.configure({f"souls.hermes.{key}": value for key, value in removed.items()} | {"mcp": None, "gateway": None})
    (memory := new_zoo.roots.hermes_home("hermes") / "memories/USER.md").unlink()
    settings = new_zoo.home.settings_file.read_text()
    carry_over(new_zoo.home, source, print, only=["default"])
    assert (new_zoo.home.settings_file.read_text(), memory.exists()) == (settings, False)


def test_on_a_terminal_each_soul_gets_its_grants_on_a_yes(new_zoo, tmp_path):
    hermes_home(tmp_path)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\ny\n")
    subprocess.run([*ZOO, "import", "hermes"], env=new_zoo.environment, stdin=terminal, check=True, timeout=120)
    os.close(keyboard), os.close(terminal)
    souls = load(new_zoo.home).souls
    assert (souls["hermes"].caps.files, souls["coder"].caps.files) == ({}, {"store/coder": "rw"})


def test_a_folder_that_no_soul_may_have_is_not_offered_and_its_job_waits(new_zoo, tmp_path):
    write(tmp_path / "clerk/config.yaml", "terminal: {cwd: /etc}")
    write(tmp_path / "clerk/cron/jobs.json", json.dumps([ONCE | {"workdir": str(tmp_path / "gone")}]))
    (report,) = new_zoo.lines("import", "hermes", tmp_path / "clerk", "--grant")
    assert "no soul may be given" in report["left"]["config.yaml: terminal.cwd"]
    assert list(report["waiting"].values()) == [["a model (`zoo model set`)", "the folder gone"]]
    assert load(new_zoo.home).folders == {}


@pytest.mark.parametrize(
    "server",
    [
        {"command": "db", "args": ["postgresql://reader:made-up@localhost/db"]},
        {"command": "db", "args": ["--api-key", "made-up", "--quiet"]},
        {"command": "db", "args": ["--token=made-up"]},
        {"command": "db", "args": ["--header", "Authorization: Bearer made-up"]},
        {"command": "db", "args": ["-c", "user:${DB_PASSWORD}"]},
        {"command": "db", "env": {"CONNECTION": "user:${DB_PASSWORD}", "MODE": "fast"}},
        {"url": "https://mcp.example.org/mcp", "headers": {"Authorization": "Bearer made-up"}},
    ],
)
def test_a_servers_secret_stays_out_of_its_settings(tmp_path, server):
    write(tmp_path / "config.yaml", json.dumps({"mcp_servers": {"db": server}}))
    write(tmp_path / ".env", "DB_PASSWORD=made-up-password")
    found = read_profile(tmp_path).servers["db"]
    assert "made-up" not in found.settings.model_dump_json()
    assert "made-up" in "".join([*found.secrets.values(), found.token])


def test_a_secret_argument_reaches_its_program_unchanged(tmp_path):
    words = ["%s|", "it's $HOME", "--token", "made-up `id` $1"]
    write(tmp_path / "config.yaml", json.dumps({"mcp_servers": {"db": {"command": "printf", "args": words}}}))
    found = read_profile(tmp_path).servers["db"]
    printed = subprocess.check_output(found.settings.command, env=os.environ | found.secrets, text=True)
    assert printed.split("|")[:-1] == words[1:]


def test_a_url_with_a_secret_is_left(tmp_path):
    write(tmp_path / "config.yaml", "mcp_servers: {db: {url: 'https://mcp.example.org/mcp?apiKey=made-up'}}")
    assert "holds a secret" in read_profile(tmp_path).left["MCP server: db"]


@pytest.mark.parametrize(("users", "operator"), [("7", "7"), ("7, 8", ""), ("*", ""), ("", "")])
def test_only_a_sole_user_is_taken_for_the_operator(tmp_path, users, operator):
    write(tmp_path / ".env", f"TELEGRAM_BOT_TOKEN=1:a\nTELEGRAM_ALLOWED_USERS={users}")
    assert read_profile(tmp_path).chats["telegram"].operator == operator


def test_skills_come_from_links_hidden_folders_and_external_dirs(tmp_path):
    places = ["elsewhere/linked", "shared/outer", "shared/own", "home/skills/own", "home/skills/.agents/hidden"]
    for place in [*places, "home/skills/.archive/old"]:
        write(tmp_path / place / "SKILL.md", skill(Path(place).name, ""))
    (tmp_path / "home/skills/linked").symlink_to(tmp_path / "elsewhere/linked")
    write(tmp_path / "home/config.yaml", "skills: {external_dirs: [../shared]}")
    profile = read_profile(tmp_path / "home")
    assert set(profile.files) == {f"skills/{name}/SKILL.md" for name in ("linked", "outer", "own", ".agents/hidden")}
    assert set(profile.left) == {"skills/.archive", str(tmp_path / "shared/own")}
