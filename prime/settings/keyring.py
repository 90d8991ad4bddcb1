"""The souls' Nostr keys, by the identities that the settings name."""

from dataclasses import dataclass

from bridges.host.alerts import Alerts
from bridges.host.api import Config, Keys
from bridges.host.service import Service
from identities.keys import Key
from identities.keystore import OPERATIONAL, KeyStore
from identities.secrets import Mask
from prime.settings.schema import Settings
from zoolib.errors import ZooError


@dataclass(eq=False)
class Keyring(Service, Keys):
    settings: Config[Settings]
    store: KeyStore
    alerts: Alerts
    mask: Mask

    def __post_init__(self) -> None:
        self._keys: dict[str, Key] = {}
        self._versions: dict[str, object] = {}  # Of each key's files, before they were read.

    def of(self, soul: str) -> Key:
        souls = self.settings().souls
        identity = souls[soul].identity if soul in souls else soul
        if identity not in self._keys:
            self._versions[identity] = self.store.version(identity)
            key = self._keys[identity] = self.store.ensure(identity)
            self.mask.learn([key.secret.hex()])
        return self._keys[identity]

    def configure(self) -> None:
        """Read anew each key whose files have changed, and raise an alert for one that is damaged."""
        self._keys = {name: key for name, key in self._keys.items() if self._versions[name] == self.store.version(name)}
        for identity in (OPERATIONAL, *self.settings().fleet):
            try:
                self.of(identity)
                self.alerts.clear(f"key:{identity}")
            except ZooError as error:
                self.alerts.hold(f"key:{identity}", str(error), fault=True)
