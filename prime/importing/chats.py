"""Finds a profile's chat bots: their tokens, and who may talk to them."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from bridges.gateway.platforms import PLATFORMS, secret_name
from bridges.gateway.settings import GatewaySettings
from prime.importing.config import Config, Key, is_off, names
from prime.importing.files import read_json
from zoolib.errors import ZooError
from zoolib.validation import first_fault

OURS = {"telegram": "telegram", "discord": "discord", "whatsapp_cloud": "whatsapp", "qqbot": "qq"}  # By Hermes' names.
PAIRING_FOLDERS = ("platforms/pairing", "pairing")
_VARIABLES = {
    "telegram": {"token": "TELEGRAM_BOT_TOKEN"},
    "discord": {"token": "DISCORD_BOT_TOKEN"},
    "whatsapp_cloud": {
        "account": "WHATSAPP_CLOUD_PHONE_NUMBER_ID",
        "access_token": "WHATSAPP_CLOUD_ACCESS_TOKEN",
        "app_secret": "WHATSAPP_CLOUD_APP_SECRET",
        "verify_token": "WHATSAPP_CLOUD_VERIFY_TOKEN",
        "port": "WHATSAPP_CLOUD_WEBHOOK_PORT",
    },
    "qqbot": {"account": "QQ_APP_ID", "client_secret": "QQ_CLIENT_SECRET"},
}


@dataclass
class ImportedChat:
    platform: str  # The Zoo's name for it.
    settings: dict[str, object]
    secrets: dict[str, str] = field(repr=False)
    operator: str  # The account that is plainly the operator's, if there is one.


def read_chat(config: Config, place: Path, name: str) -> ImportedChat | None:
    """Read the bot of one of Hermes' platforms, if the profile has one."""
    platform, tables = OURS[name], [("platforms", name), ("gateway", "platforms", name), (name,)]
    found = {key: config.variable(variable) for key, variable in _VARIABLES[name].items()}
    if "token" in found:
        found["token"] = found["token"] or _setting(config, tables, "token")
    if not any(found.get(key) for key in PLATFORMS[platform].secrets):
        return None
    if is_off(_setting(config, tables, "enabled")):
        raise ZooError("it is switched off in Hermes")
    secrets = {key: found.pop(key) for key in PLATFORMS[platform].secrets}
    for key, value in secrets.items():
        if not (value.isascii() and value.isprintable() and len(value.split()) == 1):
            raise ZooError(f"{_VARIABLES[name][key]} is not one word of ASCII; see `zoo gateway add -h`")
    settings: dict[str, object] = {key: value for key, value in found.items() if value}
    if found.get("port", "").isdecimal():
        settings["port"] = int(found["port"][:9])
    if name == "telegram" and (url := _setting(config, tables, "extra", "base_url")):
        settings["url"] = url.rstrip("/").removesuffix("/bot")
    try:
        GatewaySettings.model_validate({platform: settings})
    except ValidationError as error:
        raise ZooError(first_fault(error)) from None
    named = {secret_name(platform, key): value for key, value in secrets.items()}
    return ImportedChat(platform, settings, named, _operator(config, place) if name == "telegram" else "")


def home_platform(config: Config) -> str:
    """Name the platform to which Hermes delivers what has no chat of its own."""
    return next((name for name in OURS if config.variable(f"{name.upper()}_HOME_CHANNEL")), "")


def _setting(config: Config, tables: list[Key], *key: str) -> str:
    written = (place for place in tables if config.peek(*place, *key) is not None)
    return next((config.text(*place, *key) for place in written), "")


def _operator(config: Config, place: Path) -> str:
    """Find the operator on Telegram: the allowed user whose chat is the home channel, or else the only one.

    Hermes lets others talk too, but whoever is paired with the Zoo can approve anything.
    """
    allowed = set(names(config.variable("TELEGRAM_ALLOWED_USERS").split(",")))
    for folder in PAIRING_FOLDERS:
        allowed |= read_json(place / folder / "telegram-approved.json").keys()
    chosen = allowed & {config.variable("TELEGRAM_HOME_CHANNEL")} or allowed
    user = chosen.pop() if len(chosen) == 1 else ""
    return user if user.isascii() and user.isdigit() and len(user) < 20 else ""
