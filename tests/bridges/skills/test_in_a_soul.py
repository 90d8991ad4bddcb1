"""Skills as a soul meets them, in one real Zoo."""

import json
import shlex
import shutil

import pytest

from tests.support.model import use
from tests.support.site import Site

TOKEN = "tide+token/5f0c9e17"
PUBLISHED = """\
---
name: harbour
description: Asks the harbour.
prerequisites: {env_vars: [HARBOUR_TOKEN, HARBOUR_URL], commands: [python3]}
---
python ~/.hermes/skills/sea/harbour/scripts/ask.py; ${HERMES_SKILL_DIR}/scripts/ask.py; echo ${HERMES_SESSION_ID}
"""
SCRIPT = """\
#!/usr/bin/env python3
import os, urllib.request
path = open(os.environ["HERMES_HOME"] + "/skills/sea/harbour/references/path.txt").read()
print(urllib.request.urlopen(os.environ["HARBOUR_URL"] + path + os.environ["HARBOUR_TOKEN"]).read().decode())
"""


@pytest.fixture
def tool(zoo, model):
    def call(name, /, soul="sage", **arguments):
        model.play(use(name, **arguments), "Noted.")
        assert zoo.ask(soul)["outcome"] == "ok"
        return model.requests[-1].last

    return call


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_skill_is_turned_off_for_one_soul_and_on_again(zoo, model, tool):
    put(zoo.roots.fleet_skills / "sea/tides/skill.md", "---\ndescription: Reads tide tables.\n---\nLook at the moon.")
    zoo.cli("skills", "off", "Tides", "--soul", "sage")
    assert "moon" not in tool("skill_view", name="tides") and "tide tables" not in model.requests[-1].system
    assert "moon" in tool("skill_view", soul="scribe", name="tides")
    zoo.cli("skills", "on", "tides")
    assert "moon" in tool("skill_view", name="sea/tides") and "tide tables" in model.requests[-1].system


def test_a_published_skill_works_after_the_listed_commands_and_never_sees_its_token(zoo, model, tool, tmp_path):
    put(tmp_path / "harbour/SKILL.md", PUBLISHED), put(tmp_path / "harbour/references/path.txt", "/ships?a=b%20c&key=")
    put(script := tmp_path / "harbour/scripts/ask.py", SCRIPT), script.chmod(0o755)
    zoo.add_soul("pilot", toml="[caps]\napprove = []\n")
    zoo.cli("skills", "add", tmp_path / "harbour")
    assert "zoo secrets set HARBOUR_TOKEN.pilot" in tool("skill_view", soul="pilot", name="harbour")
    assert "## Skills" in model.requests[-1].system
    assert not any(f"- {name}" in model.requests[-1].system for name in ("harbour", "kapnet-ipc", "signal-bus"))

    def lacks():
        listed = map(json.loads, zoo.cli("skills", "list", "--soul", "pilot", "--json").stdout.splitlines())
        return next(skill["lacks"] for skill in listed if skill["name"] == "harbour")

    with Site() as site:
        site.serve("/ships?a=b%20c&key=tide%2Btoken%2F5f0c9e17", f"Three ships for {TOKEN}")
        for kind in ("grant", "variable", "secret", "host"):
            lack = lacks()[0]
            assert lack["kind"] == kind
            words = shlex.split(lack["fix"].replace("VALUE", f"http://{site.host}"), comments=True)[1:]
            zoo.cli(*words, *["--query", "key"] * (kind == "secret"), input=TOKEN)
        assert not lacks()
        command = tool("skill_view", soul="pilot", name="harbour").splitlines()[0]
        assert "- harbour: Asks the harbour." in model.requests[-1].system and "${" not in command
        said = tool("terminal", soul="pilot", command=f"{command}; env")
    assert said.count("Three ships for [secret]") == 2 and "HARBOUR_TOKEN=zoo-adds-the-real-token" in said
    model.play(use("terminal", command="true"), "Noted.")
    assert "the home of" not in str(json.loads(zoo.cli("task", zoo.ask("pilot")["task"], "--json").stdout)["labels"])

    shutil.rmtree(hermes := zoo.home.cache / "homes/pilot/.hermes")
    hermes.write_text("The soul has put a file here.")
    assert "ask.py" in tool("terminal", soul="pilot", command="ls /skills/fleet/harbour/scripts")
