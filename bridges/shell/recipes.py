"""Finds build recipes, which are commands that the operator wrote, and keeps their builds in the store."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from io import BufferedReader
from typing import cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from zoolib.errors import ZooError, suggestion
from zoolib.folder import Folder
from zoolib.text import one_line

BUILDS = "builds"  # In the store.
OUT = "/out"
LOG, SUMS = "build.log", "SHA256SUMS"
NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
_BUILD = re.compile(r"0\d{5,}")  # With a zero, so that no folder that the operator named by a date is pruned.

# The operator's words arrive as arguments, so nothing needs quoting. Only the artifact's pattern is expanded.
_SCRIPT = """
if [ -n "$1" ]; then mkdir /tmp/build; cp -RP "$1/." /tmp/build; chmod -R u+w /tmp/build; cd /tmp/build; fi
sh -ec "$2"
if [ -n "$3" ]; then IFS=; cp -R -- $3 "$OUT"; fi
"""


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    command: str = Field(min_length=1, max_length=20_000)
    source: str = ""  # A granted folder. The command runs in a copy of it.
    artifact: str = ""  # A path or pattern to keep, besides what the command writes to $OUT.
    keep: int = Field(5, ge=1, le=1000)  # Builds.
    scratch_mb: int = Field(512, ge=1, le=65_536)
    memory_mb: int = Field(4096, ge=64, le=1 << 20)

    @property
    def argv(self) -> list[str]:
        return ["sh", "-ec", _SCRIPT, "recipe", self.source, self.command, self.artifact]


def find(soul: str, options: Mapping[str, object], name: str) -> Recipe:
    known = options.get("recipes")
    if not isinstance(known, dict) or name not in known:
        raise ZooError(f"{soul} has no recipe {name!r}. {suggestion(name, known if isinstance(known, dict) else ())}")
    try:
        return Recipe.model_validate({"command": known[name]} if isinstance(known[name], str) else known[name])
    except ValidationError as error:
        fault = error.errors()[-1]
    key = ".".join(["souls", soul, "options.recipes", name, *map(str, fault["loc"])])
    unknown = fault["type"] == "extra_forbidden"
    why = f"no such setting. {suggestion(str(fault['loc'][0]), Recipe.model_fields)}" if unknown else fault["msg"]
    raise ZooError(f"zoo.toml: {key}: {why}")


@dataclass(frozen=True)
class Builds:
    """The numbered builds of one recipe. A folder without a log is a build that was cut short."""

    store: Folder
    recipe: str

    def begin(self) -> str:
        with self.store.directory(self._path, create=True):
            pass
        build = f"{self._path}/0{max(map(int, self._builds()), default=0) + 1:05}"
        with self.store.directory(build, create=True):
            return build

    def conclude(self, build: str, log: str, *, succeeded: bool, keep: int) -> dict[str, str]:
        """Write a build's log and sums, and return each artifact's SHA-256. Of a failed build only the log stays."""
        if not succeeded:
            self._remove(build.rsplit("/", 1)[1])
        names = [entry.path.removeprefix(f"{build}/") for entry in self.store.walk(build)] if succeeded else []
        sums = {n: self._hash(f"{build}/{n}") for n in names if n not in (LOG, SUMS) and one_line(n, 1024) == n}
        if sums:
            self.store.write(f"{build}/{SUMS}", "".join(f"{h}  {name}\n" for name, h in sums.items()).encode())
        self.store.write(f"{build}/{LOG}", log.encode())
        self._prune(keep)
        return sums

    def _prune(self, keep: int) -> None:
        """Remove all but the newest `keep` builds. The last good one stays, however many fail after it."""
        builds = self._builds()
        good = [name for name in builds if self.store.exists(f"{self._path}/{name}/{SUMS}")]
        for name in set(builds[:-keep]) - set(good[-1:]):
            self._remove(name)

    @property
    def _path(self) -> str:
        return f"{BUILDS}/{self.recipe}"

    def _builds(self) -> list[str]:
        return sorted(filter(_BUILD.fullmatch, self.store.names(self._path)), key=int)

    def _remove(self, name: str) -> None:
        with self.store.directory(self._path) as parent:
            shutil.rmtree(name, ignore_errors=True, dir_fd=parent)

    def _hash(self, path: str) -> str:
        with self.store.open(path) as file:
            return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
