import subprocess
import sys

import pytest

from bridges.host import extras
from bridges.host.paths import Home
from prime.doctor.checks.extras import CHECKS
from prime.settings.load import load
from zoolib.errors import UsageError, ZooError

CONFIGURED = """
[mcp.servers.notes]
command = ["notes"]
secrets = {KEY = "ink"}
[gateway.telegram]
"""


def test_prime_imports_no_extra_until_it_is_used():
    script = """
import sys, prime.main
print(sorted(sys.modules.keys() & {"mcp", "acp", "telegram", "discord", "aiohttp", "gateway"}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(("check", "fix"), [("mcp", "zoo secrets set ink"), ("gateway", "zoo gateway add telegram")])
def test_the_doctor_names_a_missing_secret_or_extra(tmp_path, monkeypatch, check, fix):
    settings = load(home := Home.at(tmp_path), CONFIGURED)
    ((state, text),) = CHECKS[check](settings, roots := settings.paths.under(home))
    assert state == "fault" and fix in text
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    with pytest.raises(ZooError, match=rf"pip install 'zoo-of-souls\[{check}\]'"):
        list(CHECKS[check](settings, roots))


@pytest.mark.parametrize("words", ["acp scribe", "mcp add notes -- notes", "gateway add telegram"])
def test_a_command_names_its_missing_extra_and_changes_nothing(tmp_path, words):
    script = "from bridges.host import extras; extras.find_spec = lambda _: None\n"
    script += "from prime.cli.main import main; main()"
    command = [sys.executable, "-c", script, "--home", tmp_path / "home", *words.split()]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and f"pip install 'zoo-of-souls[{words.split()[0]}]'" in line
    assert sys.executable in line and not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[mcp.servers.a]", "either a command or a url"),
        ('[mcp.servers.My_Server]\ncommand = ["a"]', "small letters"),
        ('[mcp.servers.a]\nurl = "http://example.org/mcp"', "use https"),
        ('[mcp.servers.a]\nurl = "https://example.org"\nnetwork = true', "network is for a server with a command"),
        ('[mcp.servers.a]\ncommand = ["a"]\nread = ["notes"]', "full path"),
        ("[gateway.telegramm]", "Did you mean 'telegram'"),
        ("[gateway.qq]", "needs `account`"),
    ],
)
def test_a_wrong_setting_names_its_fix(tmp_path, text, complaint):
    with pytest.raises(UsageError, match=complaint):
        load(Home.at(tmp_path), text)
