"""Applies changed settings to the running Zoo."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from bus.signal import BROADCAST
from identities.errors import UsageError, ZooError
from identities.folder import Folder
from prime.home import Home
from prime.part import Part, control
from prime.parts.post import Post
from prime.settings.load import load
from prime.settings.paths import keep_copy, read_settings
from prime.settings.schema import Settings
from prime.setup import make_shared_folders

log = logging.getLogger(__name__)


class Reloader(Part):
    def reload(self) -> None:
        text = self.zoo.settings.model_dump_json(exclude_unset=True)
        Folder(self.zoo.home.run, 0o600).write(self.zoo.home.last_good_settings.name, text.encode(), sync=False)
        with suppress(ZooError):  # The mail part reports a missing disk.
            make_shared_folders(self.zoo.roots, self.zoo.settings)

    @control
    async def reload_settings(self) -> list[str]:
        """Returns the keys that changed. A bad edit changes nothing."""
        try:
            text = await asyncio.to_thread(read_settings, self.zoo.home)
            settings = await asyncio.to_thread(load, self.zoo.home, text)
        except UsageError as error:
            stop = "." * (not str(error).endswith((".", "?")))
            raise UsageError(f"{error}{stop} The Zoo runs on with its last good settings.") from None
        changed = _differences(self.zoo.settings.model_dump(), settings.model_dump())
        self.zoo.apply(settings)
        keep_copy(self.zoo.home, text)
        self.zoo.alerts.clear("settings")
        if changed:
            log.info("settings changed: %s", ", ".join(changed))
            self.zoo.part(Post).announce("config_change", BROADCAST, {"keys": changed[:200]})
        return changed


def last_good_settings(home: Home) -> Settings:
    return Settings.model_validate_json(home.last_good_settings.read_bytes())


def _differences(old: Any, new: Any, place: str = "") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [place.lstrip(".")] if old != new else []
    return [found for key in old | new for found in _differences(old.get(key), new.get(key), f"{place}.{key}")]
