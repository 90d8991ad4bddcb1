"""Chat platforms: adding one, and pairing the operator's own account on it."""

import sys
import time

import click

from bridges.gateway.api import GatewayApi, GatewayStatus
from bridges.host.paths import Home
from prime.cli.decorators import command, group, json_option
from prime.cli.home import initialised, roots_of, settings_of, soul_named
from prime.cli.output import Word, say, show, show_list
from prime.cli.stdin import read_secret
from prime.control.client import apply_live, call
from prime.home.locks import supervisor_pid
from prime.home.secrets import secret_store
from zoolib.errors import UsageError, ZooError

CONNECT_SECONDS = 90

gateway = group(
    "gateway", "Reach the Zoo by Telegram, Discord, WhatsApp or QQ.", "zoo gateway add telegram < token.txt"
)
_platform = click.argument("platform", type=click.Choice(["discord", "qq", "telegram", "whatsapp"], False))


@command(
    "zoo gateway add telegram --soul scribe < token.txt",
    "zoo gateway add whatsapp --account 1234567890 < three-secrets.txt",
    under=gateway,
)
@_platform
@click.option("--soul", metavar="SOUL", help="Who answers a message that is no command.  [default: courier]")
@click.option("--account", metavar="ID", help="WhatsApp's phone number ID, or QQ's app ID.")
@click.option("--port", type=int, help="The loopback port of WhatsApp's webhook.  [default: 8090]")
@click.option("--url", help="A server of your own that speaks the platform's API.")
def add(home: Home, platform: str, soul: str | None, **given: str | int | None) -> None:
    """Add a platform, or replace its token. WhatsApp takes three lines: access token, app secret, verify token."""
    from bridges.gateway.platforms import PLATFORMS
    from bridges.host.extras import require_extra
    from prime.settings import edit

    require_extra("gateway", PLATFORMS[platform].library)
    known = initialised(home).gateway.platforms.get(platform)
    given["soul"] = soul_named(home, soul or (known.soul if known else "courier"))
    secrets = _read_secrets(PLATFORMS[platform].secrets)
    edit.change(home, {("gateway", platform, key): value for key, value in given.items() if value is not None})
    _store_secrets(home, platform, secrets)
    apply_live(home)
    if not supervisor_pid(home):
        show(f"{platform} is added. After `zoo up`, run `zoo gateway pair {platform}`.")
        return
    show(f"{platform} is {_await_state(home, platform)}. Pair your own account with `zoo gateway pair {platform}`.")


@command("zoo gateway pair telegram", under=gateway)
@_platform
def pair(home: Home, platform: str) -> None:
    """Print a message that pairs whoever first sends it to the bot. That sender can then act as the operator."""
    code = call(home, GatewayApi.gateway_code, platform=platform)
    say("Within ten minutes, send this to the bot in a direct message:")
    show(f"pair {code}")


@command("zoo gateway unpair telegram 123456789", under=gateway)
@_platform
@click.argument("sender")
def unpair(home: Home, platform: str, sender: str) -> None:
    """Stop hearing and telling one sender, at once."""
    call(home, GatewayApi.gateway_unpair, platform=platform, sender=sender)
    show(f"{sender} is no longer paired.")


@command("zoo gateway list", name="list", under=gateway)
@json_option
def list_gateways(home: Home, as_json: bool) -> None:
    """Show each platform's state, and who is paired."""

    def cells(row: GatewayStatus) -> list[object]:
        senders = ", ".join(f"{each['sender']} ({each['name']})" for each in row["senders"])
        return [row["platform"], Word(row["state"]), row["soul"], senders or None]

    rows = call(home, GatewayApi.gateways)
    show_list(rows, as_json, ["PLATFORM", "STATE", "SOUL", "PAIRED"], cells, "There is none. Try `zoo gateway add -h`.")
    for row in rows:
        if row["fault"] and not as_json:
            say(row["fault"])


@command("zoo gateway remove telegram", under=gateway)
@_platform
def remove(home: Home, platform: str) -> None:
    """Leave a platform, and forget its token and who was paired."""
    from prime.settings import edit

    for name, soul in settings_of(home).fleet.items():
        if any(job.deliver == platform for job in soul.jobs):
            raise UsageError(f"a job of {name} delivers to {platform}; change its `deliver` in zoo.toml first")
    call(home, GatewayApi.gateway_unpair, platform=platform)
    edit.change(home, {("gateway", platform): None})
    _store_secrets(home, platform, {})
    apply_live(home)
    show(f"{platform} is removed.")


def _read_secrets(names: tuple[str, ...]) -> dict[str, str]:
    spelled = [name.replace("_", " ") for name in names]
    words = [read_secret(name.capitalize()) for name in spelled] if sys.stdin.isatty() else read_secret("Token").split()
    if len(words) != len(names) or not all(word.isascii() and word.isprintable() for word in words):
        raise UsageError(f"expected one word of ASCII on a line for each of: {', '.join(spelled)}")
    return dict(zip(names, words, strict=True))


def _store_secrets(home: Home, platform: str, secrets: dict[str, str]) -> None:
    from bridges.gateway.platforms import secret_name

    roots, entries = roots_of(home), {secret_name(platform, name): value for name, value in secrets.items()}
    secret_store(roots).replace(lambda name: name.startswith(secret_name(platform, "")), entries)


def _await_state(home: Home, platform: str) -> str:
    give_up = time.monotonic() + CONNECT_SECONDS
    while True:
        (row,) = (row for row in call(home, GatewayApi.gateways) if row["platform"] == platform)
        if row["state"] == "down":
            raise ZooError(row["fault"])
        if row["state"] != "connecting" or time.monotonic() > give_up:
            return row["state"]
        time.sleep(0.2)
