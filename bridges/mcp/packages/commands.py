"""Reads a command of `npx` or `uvx`: what it downloads, and what it then runs. No I/O."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

from zoolib.errors import ZooError

Manager = Literal["npm", "uv"]
_LAUNCHERS: dict[tuple[str, ...], Manager] = {
    ("npx",): "npm",
    ("npm", "exec"): "npm",
    ("uvx",): "uv",
    ("uv", "tool", "run"): "uv",
}
INDEX_OPTIONS = ("--registry", "--index", "--default-index", "--index-url", "-i", "--extra-index-url")
_NAMING = {"npm": ("-p", "--package"), "uv": ("--from",)}
_WITH_VALUE = (
    *INDEX_OPTIONS,
    *"""-p --package --loglevel --node-options --from -w --with --python -f --find-links --index-strategy --resolution
    --prerelease --exclude-newer -P --upgrade-package --refresh-package --reinstall-package --torch-backend --color
    --with-requirements --with-editable -c --constraints --overrides --env-file --directory --project""".split(),
)
_NEEDLESS = ("-y", "--yes", "-q", "--quiet", "-s", "--silent", "--isolated", "--prefer-offline", "--prefer-online")
_DOWNLOADS_NOTHING = ("--no", "--no-install", "--offline")


@dataclass(frozen=True)
class Launch:
    manager: Manager
    launcher: str  # As the command spells it.
    packages: tuple[str, ...]
    options: tuple[tuple[str, ...], ...]  # For the download. Each with its value, if it takes one.
    program: str  # Empty if it is the one of the first package.
    before: tuple[str, ...] = ()  # A shell that fills secrets in, if the command has one.
    arguments: tuple[str, ...] = ()  # Under that shell, the rest of its script.

    @property
    def name(self) -> str:
        """Give the first package's name, without its version or extras."""
        found = re.match(r"@?[\w./-]*", self.packages[0])
        return found[0] if found else ""

    def command(self, program: str) -> list[str]:
        """Give the command that runs the downloaded program."""
        if self.before:
            return [*self.before, " ".join(["exec", shlex.quote(program), *self.arguments])]
        return [program, *self.arguments]


def parse_launch(command: Sequence[str]) -> Launch | None:
    """Read a server's command. Returns None if it downloads no package."""
    match command:
        case ["sh", "-c", str(script)] if script.startswith("exec "):
            return _in_shell(script)
    words = (PurePosixPath(command[0]).name, *command[1:]) if command else ()
    for start, manager in _LAUNCHERS.items():
        if words[: len(start)] == start:
            return _parse(manager, command[0], list(words[len(start) :]))
    return None


def _in_shell(script: str) -> Launch | None:
    with suppress(ValueError):
        words = shlex.split(script)
        if launch := parse_launch(words[1:]):
            start = shlex.join(words[: len(words) - len(launch.arguments)])
            if script.startswith(start):
                return replace(launch, before=("sh", "-c"), arguments=(script.removeprefix(start).strip(),))
    return None


def _parse(manager: Manager, launcher: str, words: list[str]) -> Launch | None:
    named, options = [], list[tuple[str, ...]]()
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        option, has_value, value = word.partition("=")
        if option in _DOWNLOADS_NOTHING or (manager == "npm" and option in ("-c", "--call")):
            return None
        if option in _WITH_VALUE and not has_value and words:
            value = words.pop(0)
        if option in _NAMING[manager]:
            named.append(value)
        elif option not in _NEEDLESS:
            options.append((option, value) if option in _WITH_VALUE else (word,))
    if not words:
        raise ZooError(f"its command names no package after {PurePosixPath(launcher).name}")
    first, *arguments = words
    if any(package.startswith(("/", ".", "file:")) for package in named or [first]):
        return None
    if manager == "npm" and arguments[:1] == ["--"] and PurePosixPath(launcher).name == "npm":
        del arguments[0]
    return Launch(manager, launcher, tuple(named or [first]), tuple(options), first if named else "", (), (*arguments,))
