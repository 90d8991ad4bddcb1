"""The soul that a profile becomes: the one way by which an import writes, and the record of what it has carried."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bridges.host.paths import Home
from prime.home.secrets import secret_store
from prime.importing.files import read_json
from prime.settings import edit
from prime.settings.load import load
from zoolib.folder import Folder

RECORD = "imported.json"
SECRETS = "secrets"  # Starts the setting of a grant whose value is a `Credential`, for a token of .env.


@dataclass
class Grant:
    """A setting that gives authority. An import only offers it."""

    setting: edit.Key
    value: Any
    meaning: str


@dataclass
class Report:
    profile: str
    soul: str | None = None
    new: bool = False
    files: list[str] = field(default_factory=list)
    jobs: int = 0
    secrets: list[str] = field(default_factory=list)
    model: str | None = None
    chats: list[str] = field(default_factory=list)
    servers: list[str] = field(default_factory=list)
    skills_off: list[str] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    granted: bool = False
    notes: list[str] = field(default_factory=list)  # What else has changed, and what is left to do.
    waiting: dict[str, list[str]] = field(default_factory=dict)  # What each job lacks.
    left: dict[str, str] = field(default_factory=dict)


class Target:
    """A soul, as far as an import has come. A dry run writes nothing.

    `carried` names all that an import has brought. That is never brought again, so what the operator removes stays so.
    """

    def __init__(self, home: Home, soul: str, *, dry_run: bool) -> None:
        self.home, self.soul, self.dry_run = home, soul, dry_run
        self.settings = load(home)
        self.roots = self.settings.paths.under(home)
        self.folder = Folder(self.roots.hermes_home(soul), 0o600)
        self.store = secret_store(self.roots)
        self.carried: dict[str, str] = read_json(self.folder.root / RECORD)
        self.jobs = list(found.jobs) if (found := self.settings.souls.get(soul)) else []  # Also in a dry run.

    def set(self, changes: Mapping[edit.Key, Any]) -> None:
        if changes and not self.dry_run:
            self.settings = edit.change(self.home, changes)

    def set_own(self, changes: Mapping[edit.Key, Any]) -> None:
        self.set({("souls", self.soul, *key): value for key, value in changes.items()})

    def keep_secrets(self, entries: Mapping[str, str]) -> None:
        if entries and not self.dry_run:
            self.store.replace(entries.__contains__, entries)

    def save_record(self) -> None:
        if not self.dry_run:
            self.folder.write(RECORD, json.dumps(self.carried, indent=1).encode())
