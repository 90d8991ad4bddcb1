"""Puts what a profile holds into the Zoo. Whatever the Zoo has already is kept, so it is harmless to repeat."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bridges.host.paths import Home
from prime.home.secrets import secret_store
from prime.importing.model import ImportedModel
from prime.importing.profile import MAX_FILE_BYTES, Profile, read_profile
from prime.settings import edit
from prime.settings.load import load
from prime.settings.roster import BUILT_IN, check_name
from prime.settings.schema import Job
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder

_PLACEHOLDER = re.compile(rb"<!--[^\n>]*-->\n|You are [\w-]+, a soul of the Zoo\.\n")


@dataclass
class Report:
    profile: str
    soul: str | None = None
    new: bool = False
    files: list[str] = field(default_factory=list)
    jobs: int = 0
    secrets: list[str] = field(default_factory=list)
    model: str | None = None
    left: dict[str, str] = field(default_factory=dict)


def find_profiles(hermes_home: Path) -> dict[str, Path]:
    """Find the profiles of a Hermes home, or of its `profiles` folder.

    A folder that is itself a profile gives that one.
    """
    folder = hermes_home if hermes_home.name == "profiles" else hermes_home / "profiles"
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    if found := {name: folder / name for name in names if (folder / name).is_dir() and not name.startswith(".")}:
        return found
    if any((hermes_home / name).is_file() for name in ("SOUL.md", "config.yaml")):
        return {hermes_home.name.lstrip("."): hermes_home}
    raise UsageError(f"{hermes_home} holds no Hermes profile; name a folder that has profiles/NAME/, or one profile")


def soul_name(home: Home, profile: str) -> str:
    """Name the soul for a profile. A profile that is named like a soul, or like its alias, becomes that soul."""
    name = re.sub(r"[ .]+", "-", profile.lower())
    name = next((proper for proper, soul in load(home).souls.items() if name in (proper, *soul.aliases)), name)
    check_name(name)
    return name


class Adoption:
    def __init__(self, home: Home, place: Path, soul: str, *, dry_run: bool) -> None:
        self._home, self._source, self._soul, self._dry_run = home, Folder(place), soul, dry_run
        self._settings = load(home)
        self._roots = self._settings.paths.under(home)
        self._target = Folder(self._roots.hermes_home(soul), 0o600)
        self._store = secret_store(self._roots)

    def run(self) -> Report:
        profile = read_profile(self._source.root)
        report = Report(self._source.root.name, self._soul, self._soul not in self._settings.souls, left=profile.left)
        if report.new and not self._dry_run:
            toml = b'about = "Imported from a Hermes profile."\n'
            Folder(self._roots.private, 0o600).write(f"souls/{self._soul}/soul.toml", toml)
        for path, mode in profile.files.items():
            with profile.leaving(path):
                self._copy(path, mode)
                report.files.append(path)
        report.secrets = self._keep_secrets(profile)
        with profile.leaving("cron/jobs.json"):
            self._add_jobs(profile.jobs)
            report.jobs = len(profile.jobs)
        if report.new and profile.max_iterations:
            self._set({("max_iterations",): profile.max_iterations})
        if profile.model:
            with profile.leaving("config.yaml: model"):
                self._use_model(profile.model)
                report.model = profile.model.choice.name
        return report

    def _copy(self, path: str, mode: int) -> None:
        data = self._source.read(path, MAX_FILE_BYTES)
        if self._target.exists(path):
            present = self._target.read(path, MAX_FILE_BYTES)
            if present == data:
                return
            if not self._is_as_furnished(path, present):
                raise ZooError(f"{self._soul} has another already, which is kept")
        if not self._dry_run:
            Folder(self._target.root, 0o700 if mode & 0o100 else 0o600).write(path, data, sync=False)

    def _is_as_furnished(self, path: str, present: bytes) -> bool:
        """Whether it is still the file that the Zoo put there: a shipped one, or a comment that holds its place."""
        shipped = BUILT_IN / self._soul / path
        return bool(_PLACEHOLDER.fullmatch(present)) or (shipped.is_file() and shipped.read_bytes() == present)

    def _keep_secrets(self, profile: Profile) -> list[str]:
        entries = {f"{kind} {self._soul} {name}": value for (kind, name), value in profile.secrets.items() if value}
        if entries and not self._dry_run:
            self._store.replace(entries.__contains__, entries)
        return list(entries)

    def _add_jobs(self, jobs: list[Job]) -> None:
        soul = self._settings.souls.get(self._soul)
        present = soul.jobs if soul else []
        if new := [job for job in jobs if job not in present]:
            self._set({("jobs",): [job.model_dump(exclude_defaults=True) for job in present + new]})

    def _use_model(self, model: ImportedModel) -> None:
        soul = self._settings.souls.get(self._soul)
        if soul and (soul.model.url or soul.model.provider):
            if (soul.model.url, soul.model.name) != (model.choice.url, model.choice.name):
                raise ZooError(f"{self._soul} has a model of its own already, which is kept")
            return
        if not self._dry_run:
            model.store_keys(self._store, self._soul)
        self._set({("model", key): value for key, value in model.changes().items()})

    def _set(self, changes: dict[tuple[str, ...], Any]) -> None:
        if not self._dry_run:
            edit.change(self._home, {("souls", self._soul, *key): value for key, value in changes.items()})
