"""Finds the programs of a toolchain that the operator shows to commands, such as ~/.nvm or /opt/go."""

import re
from pathlib import Path

_VERSIONS = ("versions/node/*/bin", "versions/*/bin", "toolchains/*/bin")  # Of nvm, pyenv or rbenv, and rustup.


def programs_in(toolchain: Path) -> list[Path]:
    """Give the folders to put on the PATH: that of a version manager's newest version, else `bin`, else its own."""
    for pattern in _VERSIONS:
        if found := list(toolchain.glob(pattern)):
            return [max(found, key=lambda folder: list(map(int, re.findall(r"\d+", folder.parent.name))))]
    return [toolchain / "bin" if (toolchain / "bin").is_dir() else toolchain]
