"""Keeps the toolchains that the operator shows to commands, such as ~/.nvm or /opt/go, and finds their programs."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bridges.files.guard import real
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.sandboxes import WORK
from bridges.host.service import Service
from bridges.shell.homes import HOME
from bridges.shell.settings import ShellSettings

_VERSIONS = ("versions/node/*/bin", "versions/*/bin", "toolchains/*/bin")  # Of nvm, pyenv or rbenv, and rustup.
# Where Cargo, RubyGems, Maven, Gradle, Composer, npm and pip keep a token beside their programs.
_TOKENS = ("credentials", "credentials.toml", "settings.xml", "gradle.properties", "auth.json", ".npmrc", ".pypirc")


@dataclass(eq=False)
class Toolchains(Service):
    settings: Config[ShellSettings]
    refusals: Config[Mapping[str, str]]  # Asked again, since the last good settings are applied unchecked.
    alerts: Alerts

    def configure(self) -> None:
        refused = self.refusals()
        self._checked = {path: real(path) for path in self.settings().toolchains if path not in refused}
        faults = {path: f"A toolchain is not shown: {why}" for path, why in refused.items()}
        for path, folder in self._checked.items():
            if not os.path.isdir(folder):
                faults[path] = f"The toolchain {path} is no folder; mend shell.toolchains, and run `zoo reload`."
        self.alerts.replace("toolchain:", faults)

    def folders(self) -> list[Path]:
        """Give those that are there, and still as they were checked. It blocks."""
        found = dict.fromkeys(self._checked.values())
        return [
            folder for folder in found if os.path.isdir(folder) and real(folder) == folder and not tokens_in(folder)
        ]


def refusal(path: str) -> str:
    """Say why a folder that could be granted still cannot be a toolchain, if so."""
    if not os.path.isabs(os.path.expanduser(path)):
        return f"{path} is relative; start it with / or ~/"
    if any(Path(own).is_relative_to(real(path)) for own in (WORK, HOME)):
        return f"{path} would cover the sandbox's own folders; name a folder further in"
    if tokens := tokens_in(real(path)):
        return f"{path} holds {tokens[0]}, which is for keys; name a folder further in, such as its bin"
    return ""


def tokens_in(folder: Path) -> list[str]:
    return [name for name in _TOKENS if os.path.lexists(folder / name)]


def programs_in(toolchain: Path) -> list[Path]:
    """Give the folders to put on the PATH: that of a version manager's newest version, else `bin`, else its own."""
    for pattern in _VERSIONS:
        if found := list(toolchain.glob(pattern)):
            return [max(found, key=lambda folder: list(map(int, re.findall(r"\d+", folder.parent.name))))]
    return [toolchain / "bin" if (toolchain / "bin").is_dir() else toolchain]
