"""`zoo setup`, walked on a real terminal from an empty home."""

import re
from contextlib import closing

import pytest

from prime.settings.load import load
from tests.support.chat_platforms import QQ, Discord, Telegram, WhatsApp
from tests.support.terminal import Terminal
from tests.support.zoo import until


def done(zoo):
    return {step["step"] for step in zoo.lines("setup") if step["done"]}


def name_a_server(terminal, url):
    terminal.answer("Which (", "url\n")
    terminal.answer("Its URL", f"{url}\n")
    terminal.answer("name there", "scripted\n")
    terminal.answer("take a key?")


def test_with_no_terminal_it_lists_the_commands_and_changes_nothing(new_zoo):
    listed = new_zoo.cli("--home", new_zoo.home.root, "setup", input="y\n" * 20).stdout
    assert f"  zoo --home {new_zoo.home.root} model test\n" in listed and not new_zoo.home.root.exists()
    assert "Did you mean" in new_zoo.cli("setup", "modle", status=2).stderr


def test_every_step_can_be_skipped(new_zoo):
    with Terminal(new_zoo, "setup") as terminal:
        for prompt, typed in [("Which (", "skip"), ("dollars", ""), ("Start it", "n"), ("Kind", "skip"), ("unit", "n")]:
            terminal.answer(prompt, f"{typed}\n")
        assert terminal.status() == 0
    assert terminal.text.count("Skipped. The plain way: zoo ") == 8 and not new_zoo.home.root.exists()


def test_a_pasted_key_an_arrow_and_skip_never_become_a_name(new_zoo):
    with Terminal(new_zoo, "setup") as terminal:
        terminal.answer("Which (", "url\n")
        terminal.answer("Its URL")
        terminal.answer("name there", "sk-ant-0123456789TheOperatorsKey\n")
        terminal.answer("looks like an API key", "qwn\x1b[De\n")
        terminal.answer("such as an arrow", "Skip\n")
        for prompt, typed in [("dollars", "skip"), ("Start it", "n"), ("Kind", ""), ("name", "skip"), ("unit", "n")]:
            terminal.answer(prompt, f"{typed}\n")
        assert terminal.status() == 0
    assert terminal.text.count("Skipped. The plain way: zoo ") == 8 and not new_zoo.home.root.exists()


@pytest.mark.slow
def test_it_leads_to_a_fleet_through_slips_and_an_interruption(new_zoo, model):
    zoo = new_zoo
    with Terminal(zoo, "setup") as terminal:
        name_a_server(terminal, "no url")
        terminal.answer("Try again?")
        name_a_server(terminal, model.url)
        terminal.answer("dollars", "2,50\n")
        terminal.answer("like 2.50", "$2.50\n")
        terminal.answer("Start it", "\x03")
        assert terminal.status() == 130
    assert done(zoo) == {"model", "cap"} and load(zoo.home).budget.daily_cost == 2.5

    model.try_tool("weather", city="Rome")
    with closing(Telegram()) as chat, Terminal(zoo.configure({"gateway.telegram": chat.settings}), "setup") as terminal:
        terminal.answer("Start it")
        terminal.answer("call one tool")
        terminal.answer("Platform", "telegram\n")
        terminal.answer("Token", f"{chat.secrets.strip()}\n")
        terminal.shows("Waiting for that message")
        chat.write(41, re.search(r"^pair \w+", terminal.text, re.MULTILINE)[0])
        terminal.answer("Kind")
        terminal.answer("Its name", "Ada\n")
        terminal.answer("Shall ada answer on telegram")
        terminal.answer("systemd unit")
        assert terminal.status() == 0
        model.play("Here is Ada.")
        chat.write(41, "Who is there?")
        until(lambda: "Here is Ada." in chat.told(41))
    assert any(request.is_from("ada") for request in model.requests)
    with Terminal(zoo, "setup", "test") as failing:  # The model now calls no tool, and is left as it is.
        for prompt, typed in [("tool?", ""), ("again?", ""), ("Which (", "skip"), ("dollars", ""), ("tool?", "n")]:
            failing.answer(prompt, f"{typed}\n")
        assert failing.status() == 1 and "A step failed" in failing.text
    assert re.findall(r"^\$ zoo (.*)", terminal.text, re.MULTILINE) == [
        *("up", "model test", "gateway add telegram", "gateway pair telegram", "new ada --preset assistant"),
        *("config set gateway.telegram.soul ada", "deploy systemd", "plan"),
    ]
    assert chat.secrets.strip().encode() not in terminal.raw

    assert done(zoo) == {"model", "cap", "start", "chat", "soul"}  # The unit is written, but not yet enabled.
    units = zoo.home.root.parent / ".config/systemd/user"
    (units / "default.target.wants").mkdir()
    (units / "default.target.wants/zoo.service").symlink_to(units / "zoo.service")
    assert "boot" in done(zoo)


def test_it_takes_a_providers_key_and_never_shows_it(new_zoo):
    key = "sk-ant-0123456789TheOperatorsKey"
    with Terminal(new_zoo, "setup", "model") as terminal:
        terminal.answer("Which (", "key\n")
        terminal.answer("Provider", "anthropic\n")
        terminal.answer("name there", "claude-sonnet-4-5\n")
        terminal.answer("API key:", f"{key}\n")
        assert terminal.status() == 0
    assert load(new_zoo.home).model.provider == "anthropic" and key.encode() not in terminal.raw
    assert "with a key" in terminal.text and key not in new_zoo.home.settings_file.read_text()


@pytest.mark.slow
def test_it_asks_for_what_each_other_platform_needs_and_pairs_it(new_zoo):
    asked = {
        Discord: ["Token"],
        WhatsApp: ["phone number ID", "Access token", "App secret", "Verify token"],
        QQ: ["app ID", "Client secret"],
    }
    zoo = new_zoo.up()
    for kind, prompts in asked.items():
        name = kind.__name__.lower()
        with closing(kind()) as chat:
            zoo.configure({f"gateway.{name}": chat.settings})
            typed = [*filter(None, [chat.settings.get("account")]), *chat.secrets.split()]
            with Terminal(zoo, "setup", "chat") as terminal:
                terminal.answer("Platform", f"{name}\n")
                for prompt, word in zip(prompts, typed, strict=True):
                    terminal.answer(prompt, f"{word}\n")
                terminal.shows("Waiting for that message")
                until(lambda chat=chat: getattr(chat, "is_listened_to", True))
                chat.write(41, re.search(r"^pair \w+", terminal.text, re.MULTILINE)[0])
                terminal.shows(f"on {name}.")
                assert terminal.status() == 0
            zoo.cli("gateway", "remove", name)


def test_it_imports_hermes_and_its_model(new_zoo, model):
    profile = new_zoo.home.root.parent / ".hermes/profiles/clerk"
    profile.mkdir(parents=True)
    (profile / "SOUL.md").write_text("You are a clerk.")
    for place in (profile, profile.parents[1]):
        (place / "config.yaml").write_text(f"model: {{provider: custom, default: scripted, base_url: '{model.url}'}}")
    with Terminal(new_zoo, "setup", "import") as terminal:
        terminal.answer("Make souls of the agents", "\n" + "n\n" * 2)
        assert terminal.status() == 0
    with Terminal(new_zoo, "setup", "model") as terminal:
        terminal.answer("[hermes]")
        assert terminal.status() == 0
    settings = load(new_zoo.home)
    assert "clerk" in settings.fleet and settings.model.url == model.url
