"""Keeps the credentials that go with requests to the web up to date."""

from dataclasses import dataclass

from bridges.authority.credentials import Credentials
from bridges.host.service import Service
from identities.vault import Secrets
from zoolib.clock import Clock


@dataclass(eq=False)
class WebCredentials(Service):
    clock: Clock
    secrets: Secrets

    def __post_init__(self) -> None:
        self.credentials = Credentials(self.clock)

    def configure(self) -> None:
        self.credentials.load(self.secrets)
