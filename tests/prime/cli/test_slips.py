"""An operator's slips get an answer that names the way on."""

import errno
import os
import sys
from unittest.mock import Mock

import pytest

from bridges.declare import capabilities
from bridges.host.paths import Home
from prime.cli import main, output
from prime.cli.main import zoo
from prime.settings.load import load
from prime.settings.schema import METHOD_OF_TOOL
from souls.toolbox import soul_tools
from zoolib.errors import UsageError, suggestion


@pytest.fixture
def cli(tmp_path, capsys):
    def run(*words):
        zoo.main(["--home", str(tmp_path), *words], standalone_mode=False)
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("start", "`zoo up`"),
        ("stop", "`zoo down`"),
        ("restart", "`zoo down && zoo up`"),
        ("config set nostr.relays wss://relay.example.org", "a list is written like"),
        ("config set souls.querant.options.feeds https://example.org/feed.xml", "a list is written like"),
        ("grant sage approve terminal", "name its method, 'shell_run'"),
        ("model set --provider antropic --name a --key-stdin", "Did you mean 'anthropic'"),
        ("keys import scrib", "Did you mean 'scribe'"),
        ("config set budget.daily_tokens 1,000,000", "500_000"),
    ],
)
def test_a_slip_gets_a_hint(cli, words, hint):
    with pytest.raises(UsageError, match=hint):
        cli(*words.split())


@pytest.mark.parametrize(
    ("words", "held"),
    [
        ("publish 1,30078", "[1, 30078]"),
        ("publish 1", "[1]"),
        ("memory scribe,herald/news", '["scribe", "herald/news"]'),
        ("approve file_remove", '["file_remove"]'),
        ("review propose", '"propose"'),
    ],
)
def test_words_will_do_for_any_list(cli, words, held):
    assert f" = {held}." in cli("grant", "sage", *words.split())


@pytest.mark.parametrize("words", [[], ["up"], ["config", "set"]])
def test_help_is_a_command_too(cli, words):
    assert cli("help", *words) == cli(*words, "--help")


def test_the_methods_of_mcp_are_pointed_to(cli):
    assert "`zoo mcp tools`" in cli("methods", "mcp")


def test_a_list_of_choices_says_that_it_is_cut():
    assert suggestion("?", [f"{number:02}" for number in range(23)]).endswith("18, 19, and 3 more.")


def test_a_grant_may_name_a_soul_by_its_alias(tmp_path):
    text = """
        local.caps.ask = ["Sentinel"]
        souls.sage.caps = { ask = ["sentinel", "sentinel@desk"], memory = ["sentinel/notes", "scribe"] }
        peers.desk.npub = "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"
        peers.desk.caps.ask = ["sentinel"]
    """
    settings = load(Home.at(tmp_path), text)
    assert settings.local.caps.ask == settings.peers.by_name["desk"].caps.ask == ["sentry"]
    assert settings.souls["sage"].caps.ask == ["sentry", "sentinel@desk"]
    assert settings.souls["sage"].caps.memory == ["sentry/notes", "scribe"]


def test_a_narrow_terminal_cuts_no_key_and_no_grant(cli, monkeypatch):
    cli("init")
    commands = (["keys", "list"], ["caps", "forger"])
    piped = [cli(*words).split("\n\n")[0] for words in commands]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(output, "screen_size", lambda: (40, 24))
    monkeypatch.setenv("TERM", "dumb")
    assert [cli(*words).split("\n\n")[0] for words in commands] == piped
    assert "…" in cli("bridges")


def shut(path):
    raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)


def test_a_file_that_is_shut_is_named_with_the_fix(monkeypatch, capsys):
    monkeypatch.setattr(main, "gc", Mock())
    monkeypatch.setattr(zoo, "main", lambda **_: shut("/srv/zoo.age"))
    with pytest.raises(SystemExit):
        main.main()
    assert capsys.readouterr().err.startswith("zoo: /srv/zoo.age: Permission denied; check the owner")


def test_a_folder_that_is_shut_is_not_added(cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="Permission denied; check the owner"):
        patch.setattr(os, "scandir", shut)
        cli("folders", "add", "blog", str(tmp_path))


def test_each_tool_that_approve_does_not_take_has_its_method_named():
    taken = {name for key, kind in capabilities().items() for name in (key, *kind.methods())}
    assert all(METHOD_OF_TOOL[name] in tool.needs for name, tool in soul_tools().items() if name not in taken)
