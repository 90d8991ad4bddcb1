"""Puts what a profile holds into the Zoo. Whatever the Zoo has already is kept, so it is harmless to repeat."""

import re
from collections.abc import Sequence
from pathlib import Path

from bridges.host.paths import Home
from bridges.skills.directory import SkillDirectory
from identities.secrets import Mask
from prime.importing import connections, grants
from prime.importing.config import is_secret
from prime.importing.folders import Folders
from prime.importing.jobs import is_like
from prime.importing.model import ImportedModel
from prime.importing.profile import JOBS, MAX_FILE_BYTES, read_profile
from prime.importing.soul import Report, Target
from prime.importing.tree import Source
from prime.settings.roster import BUILT_IN
from prime.settings.schema import MAX_JOBS
from zoolib.errors import ZooError
from zoolib.folder import Folder

_PLACEHOLDER = re.compile(rb"<!--[^\n>]*-->\n|You are [\w-]+, a soul of the Zoo\.\n")
_SOUL_TOML = b"""\
about = "Imported from a Hermes profile."
max_iterations = 90        # model calls in one turn
timeout_seconds = 3600
daily_tokens = 3_000_000   # each step sends the conversation again; daily_cost bounds the bill
"""


class Adoption:
    def __init__(self, home: Home, place: Path, soul: str, *, dry_run: bool) -> None:
        self._to, self._profile = Target(home, soul, dry_run=dry_run), read_profile(place)
        self._soul = self._to.settings.souls.get(soul)  # As it was before.
        self._report = Report(place.name, soul, self._soul is None)

    def run(self, earlier: Sequence[Report] = ()) -> Report:
        to, profile, report = self._to, self._profile, self._report
        if report.new and not to.dry_run:
            Folder(to.roots.private, 0o600).write(f"souls/{to.soul}/soul.toml", _SOUL_TOML)
        for path, source in profile.files.items():
            with profile.left.leaving(path):
                self._copy(path, source)
                report.files.append(path)
        for place, fault in SkillDirectory(to.folder.root / "skills").refresh().faults.items():
            report.notes.append(f"The skill in {place} does not load: {fault}")
        secrets = {f"{kind} {to.soul} {name}": value for (kind, name), value in profile.secrets.items() if value}
        removed = {name for name in secrets if f"secret {name}" in to.carried} - to.store.read().keys()
        to.keep_secrets(kept := {name: value for name, value in secrets.items() if name not in removed})
        to.carried |= {f"secret {name}": "" for name in kept}
        report.secrets = list(kept)
        if report.new:
            own = {"about": profile.about, "max_iterations": profile.max_iterations}
            to.set_own({(key,): value for key, value in own.items() if value})
        if profile.model:
            with profile.left.leaving("config.yaml: model"):
                self._use_model(profile.model)
        with profile.left.leaving("config.yaml: timezone"):
            self._use_timezone(profile.timezone)
        with profile.left.leaving("config.yaml: skills.disabled"):
            self._turn_skills_off(profile.skills_off)
        folders = Folders(to, profile)
        tools = connections.add_servers(to, profile, report)
        connections.add_chats(to, profile, report, {chat: str(each.soul) for each in earlier for chat in each.chats})
        with profile.left.leaving(JOBS):
            self._add_jobs(folders)
        report.grants[:0] = grants.offer(to, profile, folders.granted, tools)
        to.save_record()
        mask = Mask()  # A reason may quote a value into which a secret was filled.
        mask.learn(value for name, value in profile.uses.environment.items() if is_secret(name, value))
        report.left, report.notes = {what: mask(why) for what, why in profile.left.items()}, [*map(mask, report.notes)]
        return report

    def _copy(self, path: str, source: Source) -> None:
        data, folder = source.folder.read(source.path, MAX_FILE_BYTES), self._to.folder
        if folder.exists(path):
            present = folder.read(path, MAX_FILE_BYTES)
            if present != data and not self._is_as_furnished(path, present):
                raise ZooError(f"{self._to.soul} has another already, which is kept")
        elif f"file {path}" in self._to.carried:
            raise ZooError("it was imported before, and has been removed since")
        else:
            present = None
        if present != data and not self._to.dry_run:
            Folder(folder.root, 0o700 if source.mode & 0o100 else 0o600).write(path, data, sync=False)
        self._to.carried[f"file {path}"] = ""

    def _is_as_furnished(self, path: str, present: bytes) -> bool:
        """Whether it is still the file that the Zoo put there: a shipped one, or a comment that holds its place."""
        shipped = BUILT_IN / self._to.soul / path
        return bool(_PLACEHOLDER.fullmatch(present)) or (shipped.is_file() and shipped.read_bytes() == present)

    def _use_model(self, model: ImportedModel) -> None:
        to, soul = self._to, self._soul
        if soul and (soul.model.url or soul.model.provider):
            if (soul.model.url, soul.model.name) != (model.choice.url, model.choice.name):
                raise ZooError(f"{to.soul} has a model of its own already, which is kept")
        elif "model" in to.carried:
            raise ZooError("it was imported before, and has been removed since")
        else:
            if not to.dry_run:
                model.store_keys(to.store, to.soul)
            to.set_own({("model", key): value for key, value in model.changes().items()})
        to.carried["model"] = self._report.model = model.choice.name or ""

    def _use_timezone(self, zone: str) -> None:
        """Give the Zoo the profile's zone, unless that would move a job that is there already."""
        settings = self._to.settings
        if zone in ("", str(settings.zone)):
            return
        if settings.timezone or any(soul.jobs for soul in settings.souls.values()):
            raise ZooError(f"jobs run in the Zoo's time zone, which is not {zone[:60]}; see `zoo config set timezone`")
        self._to.set({("timezone",): zone})
        self._report.notes.append(f"The Zoo takes its time zone, {zone[:60]}.")

    def _turn_skills_off(self, names: list[str]) -> None:
        off = self._soul.skills_off if self._soul else []
        if new := [name for name in dict.fromkeys(names) if name not in off and f"off {name}" not in self._to.carried]:
            self._to.set_own({("skills_off",): off + new})
        self._to.carried |= {f"off {name}": "" for name in names}
        self._report.skills_off = [name for name in off + new if name in names]

    def _add_jobs(self, folders: Folders) -> None:
        present = self._to.jobs
        jobs, carried = list(present), {}
        for each in self._profile.jobs:
            with self._profile.left.leaving(f"{JOBS}: {each.label}"):
                needs = each.job.needs + self._profile.uses.variables_of(each.job)
                job = each.job.model_copy(update={"workdir": folders.of_job(each), "needs": needs})
                if f"job {each.key}" not in self._to.carried and not any(is_like(job, other) for other in present):
                    if len(jobs) == MAX_JOBS:
                        raise ZooError(f"a soul may have {MAX_JOBS} jobs")
                    jobs.append(job)
                carried[f"job {each.key}"] = job.name
        if jobs != present:
            self._to.set_own({("jobs",): [job.model_dump(exclude_defaults=True) for job in jobs]})
        self._to.jobs = jobs
        self._to.carried |= carried
        self._report.jobs = len(carried)
