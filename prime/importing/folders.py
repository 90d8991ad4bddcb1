"""Names the working directories of a profile and its jobs in `[folders]`. That alone gives them to no soul."""

import os
import re
from pathlib import Path

from bridges.files.guard import real
from bridges.files.scope import ROOTS
from prime.importing.jobs import ImportedJob
from prime.importing.profile import JOBS, Profile
from prime.importing.soul import Target
from prime.settings.folders import refused_folders
from zoolib.errors import ZooError


class Folders:
    def __init__(self, to: Target, profile: Profile) -> None:
        self._to, self._profile = to, profile
        self._known = dict(to.settings.folders)
        self._names: dict[str, str] = {}  # Each directory as it was written, and as a grant names it.
        wanted = {f"{JOBS}: {each.label}'s workdir": each.workdir for each in profile.jobs}
        wanted["config.yaml: terminal.cwd"] = profile.workdir
        for what, path in sorted(wanted.items(), key=lambda pair: len(os.path.expanduser(pair[1]))):  # Outer first.
            if path:
                with profile.left.leaving(what):
                    self._names[path] = self._add(path)

    @property
    def granted(self) -> dict[str, str]:
        """Give each folder that the soul is offered, with its path."""
        return {name: path for path, name in self._names.items()}

    def of_job(self, job: ImportedJob) -> str:
        """Name a job's folder. If its own could not be added, the job waits for a folder of that name."""
        if job.workdir:
            return self._names.get(job.workdir) or self._free_name(Path(job.workdir))
        return self._names.get(self._profile.workdir, "") if "files" in job.job.needs else ""

    def _add(self, written: str) -> str:
        if not (written.isprintable() and written.startswith(("/", "~")) and os.path.isdir(path := real(written))):
            raise ZooError(f"{written[:200]} is no folder of this machine; see `zoo folders add`")
        for name, known in self._known.items():
            if path.is_relative_to(real(known)):
                return str(name / path.relative_to(real(known)))
        if f"folder {path}" in self._to.carried:
            raise ZooError("it was imported before, and has been removed since")
        name = self._free_name(path)
        trial = self._to.settings.model_copy(update={"folders": self._known | {name: str(path)}})
        if why := refused_folders(self._to.home, trial).get(name):
            raise ZooError(f"no soul may be given this folder: {why}")
        self._to.set({("folders", name): str(path)})
        self._known[name], self._to.carried[f"folder {path}"] = str(path), name
        return name

    def _free_name(self, path: Path) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", path.name).strip("-")[:30] or "work"
        numbered = (f"{name}-{number}" for number in range(2, len(self._known) + 3))
        return next(each for each in (name, *numbered) if each.lower() not in ROOTS and each not in self._known)
