"""Applies changed settings to the running Zoo."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bridges.authority.grants import Grants
from bridges.host.alerts import Alerts
from bridges.host.authority import Scopes
from bridges.host.events import Events
from bridges.host.paths import Home, Roots
from bridges.host.service import Service
from bus.signal import BROADCAST
from identities.vault import Vault
from prime.authority.granting import standing_caps
from prime.broker.router import Router
from prime.control.api import SettingsApi
from prime.home.setup import make_shared_folders
from prime.settings.load import load
from prime.settings.paths import keep_copy, read_settings
from prime.settings.schema import Settings
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder

log = logging.getLogger(__name__)


@dataclass
class LiveSettings:
    """The settings in force. Services call it each time, and only `Reloader` changes it."""

    current: Settings

    def __call__(self) -> Settings:
        return self.current


@dataclass(eq=False)
class Reloader(SettingsApi):
    settings: LiveSettings
    home: Home
    roots: Roots
    alerts: Alerts
    router: Router
    vault: Vault
    grants: Grants
    events: Events
    services: Sequence[Service]

    def start(self) -> None:
        """Apply the settings for the first time. If a service cannot, fall back on those that last held."""
        self.vault.refresh()
        try:
            self._configure(self.settings())
        except Exception as error:
            if not self.home.last_good_settings.exists() or last_good_settings(self.home) == self.settings():
                raise
            log.exception("the settings cannot be applied")
            self._configure(last_good_settings(self.home))
            self.alerts.hold("settings", f"zoo.toml cannot be applied: {error}. The last good settings are in force.")

    async def reload_settings(self) -> list[str]:
        try:
            text = await asyncio.to_thread(read_settings, self.home)
            settings = await asyncio.to_thread(load, self.home, text)
        except UsageError as error:
            stop = "" if str(error).endswith((".", "?")) else "."
            raise UsageError(f"{error}{stop} The Zoo runs on with its last good settings.") from None
        changed = list(differences(self.settings().model_dump(), settings.model_dump()))
        self._switch_to(settings)
        keep_copy(self.home, text)
        self.alerts.clear("settings")
        if changed:
            log.info("settings changed: %s", ", ".join(changed))
            self.router.announce("config_change", BROADCAST, {"keys": changed[:200]})
        return changed

    def _switch_to(self, settings: Settings) -> None:
        """Apply new settings to every service, or else to none."""
        former = self.settings()
        require_same_paths(former, settings)
        self.vault.refresh()
        try:
            self._configure(settings)
        except Exception as error:
            log.exception("the settings cannot be applied")
            self._configure(former)
            raise ZooError(
                f"zoo.toml cannot be applied: {error}. The Zoo runs on with its last good settings."
            ) from None

    def _configure(self, settings: Settings) -> None:
        self.settings.current = settings
        with suppress(ZooError):  # FileExchange reports a missing disk.
            make_shared_folders(self.roots, settings)
        for service in self.services:
            service.configure()
        # Only now is anything revoked or dropped, since going back to the former settings would not restore it.
        self.grants.configure(all_caps(settings))
        for service in self.services:
            service.commit()
        text = settings.model_dump_json(exclude_unset=True)
        Folder(self.home.run, 0o600).write(self.home.last_good_settings.name, text.encode(), sync=False)
        self.events.changed.publish(None)


def last_good_settings(home: Home) -> Settings:
    return Settings.model_validate_json(home.last_good_settings.read_bytes())


def require_same_paths(former: Settings, settings: Settings) -> None:
    if settings.paths != former.paths:
        raise UsageError("[paths] cannot change while the Zoo runs; it applies after `zoo down` and `zoo up`")


def all_caps(settings: Settings) -> dict[str, Scopes]:
    return standing_caps(settings) | settings.peer_caps()


def differences(old: Any, new: Any, place: str = "") -> dict[str, tuple[Any, Any]]:
    """Give the old and the new value of each dotted key that differs."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return {place.lstrip("."): (old, new)} if old != new else {}
    found = (differences(old.get(key), new.get(key), f"{place}.{key}") for key in old | new)
    return {key: values for each in found for key, values in each.items()}
