"""The steps of `zoo setup`. Each reads from the home whether it is done, so nothing else needs to be remembered."""

import re
import select
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bridges.gateway.api import GatewayApi
from bridges.gateway.platforms import PLATFORMS
from bridges.gateway.store import ChatStore
from bridges.model.chain import endpoints_of
from bridges.model.login_flows import FLOWS
from prime.cli.commands.new import PRESETS
from prime.cli.home import database_if_any, home_of_hermes
from prime.cli.output import say
from prime.cli.setup.guide import Guide
from prime.control.client import call
from prime.home.locks import supervisor_pid
from prime.home.machine import as_root, is_qube, this_command
from prime.oversight.forecast import prices_of
from prime.settings import edit
from prime.settings.roster import BUILT_IN
from zoolib.clock import Clock
from zoolib.text import dollars


@dataclass(frozen=True)
class Step:
    title: str
    command: str  # What does the same without the guide.
    take: Callable[[Guide], None]
    done: Callable[[Guide], str] = lambda guide: ""  # Says what is in place, if the step needs no more.


def _hermes_home() -> Path | None:
    place = home_of_hermes()
    return place if any((place / name).exists() for name in ("config.yaml", "SOUL.md", "profiles")) else None


def _import(guide: Guide) -> None:
    if not (place := _hermes_home()):
        say("No Hermes is in its usual place. `zoo import hermes FOLDER` takes one from elsewhere.")
    elif guide.confirm(f"Make souls of the agents in {place}? It is only read.", default=not _own_souls(guide)):
        guide.run("import", "hermes")


def _model(guide: Guide) -> None:
    ways = {"hermes": "the one that your Hermes uses"} if _hermes_home() else {}
    ways |= {"key": "a provider, with an API key", "url": "a server, such as llama.cpp", "login": "a subscription"}
    say("\n".join(f"  {way:<8}{meaning}" for way, meaning in ways.items()))
    way = guide.choose("Which", list(ways), next(iter(ways)))
    if way == "hermes":
        guide.run("model", "import")
    elif way == "login":
        provider = guide.choose("Subscription", [flow.name for flow in FLOWS.values()])
        if provider and (name := guide.ask("The model's name (Enter skips)")):
            guide.run("model", "login", provider, "--name", name)
    elif way == "key":
        provider = guide.ask("Provider, such as anthropic, openai or deepseek", "openrouter")
        if provider and (name := guide.ask("The model's name there (Enter skips)")):
            guide.run("model", "set", "--provider", provider, "--name", name, "--key-stdin")
    elif way == "url":
        url = guide.ask("Its URL, up to and with /v1", "http://127.0.0.1:8080/v1")
        if url and (name := guide.ask("The model's name there (Enter skips)")):
            has_key = guide.confirm("Does it take a key?", default=url.startswith("https:"))
            guide.run("model", "set", "--url", url, "--name", name, *(["--key-stdin"] if has_key else []))


def _model_in_use(guide: Guide) -> str:
    model = guide.settings.model
    return f"{model.name} at {model.provider or (model.url or '').partition('?')[0]}" if model.is_set else ""


def _start(guide: Guide) -> None:
    if guide.confirm("Start it now? Its schedules then run. The test and a chat need that."):
        guide.run("up")


def _test(guide: Guide) -> None:
    if not guide.settings.model.is_set:
        say("There is no model to test yet.")
    elif _is_up(guide) and guide.confirm("Have it call one tool? That takes a few thousand tokens."):
        guide.run("model", "test")


def _cap(guide: Guide) -> None:
    budget = guide.settings.budget
    say(f"The fleet stops spending at {dollars(budget.daily_cost)} or {budget.daily_tokens:,} tokens a day.")
    if amount := guide.ask_dollars("The most US dollars for a day (Enter leaves it)"):
        guide.run("config", "set", "budget.daily_cost", amount)
    for table, name in _unpriced(guide).items():
        say(f"No price of {name} is known, so the cap holds only as far as its provider sends a bill with each reply.")
        if fresh := guide.ask_dollars("Dollars for a million input tokens (Enter skips)"):
            output = guide.ask_dollars("And for a million output tokens (Enter for the same)") or fresh
            guide.run("config", "set", f"{table}.input_price", fresh)
            guide.run("config", "set", f"{table}.output_price", output)


def _unpriced(guide: Guide) -> dict[str, str]:
    """Name each model that the cap cannot count, by its table of zoo.toml."""
    settings = guide.settings
    models = (endpoints_of(settings, soul)[0] for soul in settings.fleet if settings.model_for(soul).is_set)
    return {model.setting: model.name for model in models if prices_of(model) is None}


def _cap_in_force(guide: Guide) -> str:
    is_set = guide.home.settings_file.exists() and edit.is_written(guide.home, ("budget", "daily_cost"))
    return f"{dollars(guide.settings.budget.daily_cost)} a day" if is_set and not _unpriced(guide) else ""


def _chat(guide: Guide) -> None:
    added = guide.settings.gateway.platforms
    if not _is_up(guide):
        return
    say("You need the token of a bot of your own. On Telegram, @BotFather makes one.")
    if not (platform := guide.choose("Platform", list(PLATFORMS))):
        return
    states = {row["platform"]: row["state"] for row in call(guide.home, GatewayApi.gateways)}
    if platform not in added or states.get(platform) != "online":
        question = {"whatsapp": "The phone number ID", "qq": "The app ID"}.get(platform)
        if (account := question and guide.ask(question)) == "":
            return
        guide.run("gateway", "add", platform, *(["--account", account] if account else []))
    known = _paired(guide)
    guide.run("gateway", "pair", platform)
    say("Waiting for that message. Enter goes on without it.")
    while not (new := _paired(guide) - known):
        if select.select([sys.stdin], [], [], 0.3)[0]:
            sys.stdin.readline()
            return
    say(f"Paired: {', '.join(new)}.")


def _paired(guide: Guide) -> set[str]:
    db, added = database_if_any(guide.home), guide.settings.gateway.platforms
    pairs = ChatStore(db, Clock()).pairs() if db else []
    return {f"{pair['name']} on {pair['platform']}" for pair in pairs if pair["platform"] in added}


def _soul(guide: Guide) -> None:
    say("An assistant remembers and reminds, a researcher reads the web, and a coder works in a sandbox.")
    if not (preset := guide.choose("Kind", sorted(PRESETS), "assistant")):
        return
    if not (name := guide.ask("Its name", preset).lower()):
        return
    guide.run("new", name, "--preset", preset)
    for platform, chat in guide.settings.gateway.platforms.items():
        if guide.confirm(f"Shall {name} answer on {platform}, in place of {chat.soul}?"):
            guide.run("config", "set", f"gateway.{platform}.soul", name)


def _own_souls(guide: Guide) -> str:
    return ", ".join(name for name in guide.settings.fleet if not (BUILT_IN / name).is_dir())


def _boot(guide: Guide) -> None:
    if is_qube():
        say(f"On Qubes, run {as_root(*this_command(), 'deploy', 'qubes')}. It names the steps that follow.")
    elif unit := next(filter(Path.exists, _units()), None):
        say(f"{unit} exists, but does not start this Zoo at boot yet.")
        if guide.confirm("Write your own unit anew, and show how to enable it?", default=False):
            guide.run("deploy", "systemd")
    elif guide.confirm("Write a systemd unit of your own?"):
        guide.run("deploy", "systemd")


def _units() -> list[Path]:
    return [Path.home() / ".config/systemd/user/zoo.service", Path("/etc/systemd/system/zoo.service")]


def _enabled_unit(guide: Guide) -> str:
    links = (link for unit in _units() for link in unit.parent.glob(f"*.target.wants/{unit.name}") if link.exists())
    names_home = re.compile(rf'ZOO_HOME={re.escape(str(guide.home.root))}"?$', re.MULTILINE)
    return next((f"{link.resolve()} is enabled" for link in links if names_home.search(link.read_text())), "")


def _is_up(guide: Guide) -> bool:
    if not (pid := supervisor_pid(guide.home)):
        say("This needs the Zoo to be up.")
    return bool(pid)


STEPS = {
    "import": Step("Move in from Hermes", "import hermes", _import),
    "model": Step("Choose a model", "model set --provider ID --name NAME --key-stdin", _model, _model_in_use),
    "cap": Step("Cap the spending", "config set budget.daily_cost DOLLARS", _cap, _cap_in_force),
    "start": Step("Start the Zoo", "up", _start, lambda guide: "it is up" if supervisor_pid(guide.home) else ""),
    "test": Step("Test the model", "model test", _test),
    "chat": Step(
        "Pair a chat",
        "gateway add telegram; gateway pair telegram",
        _chat,
        lambda guide: ", ".join(sorted(_paired(guide))),
    ),
    "soul": Step("Make a soul of your own", "new NAME --preset assistant", _soul, _own_souls),
    "boot": Step("Start at boot", "deploy qubes" if is_qube() else "deploy systemd", _boot, _enabled_unit),
}
