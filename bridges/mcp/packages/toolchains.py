"""Finds the operator's Node and uv, wherever they were installed, and says what a sandbox must show of them.

A service's PATH lacks what a login shell adds, so the usual folders are searched too. A version manager's shim would
need that manager's own files, so the program behind it is used.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from bridges.host.sandboxes import PATH, Mount, Program
from bridges.mcp.packages.commands import Launch
from zoolib.errors import ZooError

_FOLDERS = (  # Beneath the home.
    ".local/bin",
    ".cargo/bin",
    ".nvm/versions/node/*/bin",
    ".config/nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    ".fnm/node-versions/*/installation/bin",
    ".volta/tools/image/node/*/bin",
    ".asdf/installs/*/*/bin",
    ".local/share/mise/installs/*/*/bin",
    ".local/share/mise/installs/uv/*/uv-*",
    ".nodenv/versions/*/bin",
    ".pyenv/versions/*/bin",
)
_MANAGERS = ("volta-shim", "mise", "snap")


@dataclass(frozen=True)
class Toolchain:
    manager: tuple[str, ...]  # The command that runs npm or uv.
    runtime: Path  # What the downloaded code is built for.
    shown: tuple[Path, ...]
    environment: dict[str, str] = field(default_factory=dict)

    def added_to(self, program: Program, *folders: str) -> Program:
        """Let a program run this toolchain, and the programs in some more folders."""
        own = [folder for folder in (*folders, os.path.dirname(self.manager[0])) if folder not in PATH]
        path = [*own, os.path.dirname(sys.executable), *PATH]
        environment = {**self.environment, **program.environment}
        environment["PATH"] = ":".join(filter(None, [*path, environment.get("PATH")]))
        return replace(program, mounts=[*showing(self.shown), *program.mounts], environment=environment, python=True)


def showing(paths: Iterable[Path]) -> list[Mount]:
    """Give a mount for each of these that exists, and that not every sandbox shows."""
    return [Mount(path, str(path)) for path in paths if os.path.exists(path) and not path.is_relative_to("/usr")]


def toolchain_for(launch: Launch) -> Toolchain:
    return _npm(launch.launcher) if launch.manager == "npm" else _uv(launch.launcher)


def node_at(word: str) -> Toolchain:
    node = _find(word).resolve()
    prefix = node.parent.parent
    is_its_own = (prefix / "include/node").exists() and not (Path.home() / ".local").resolve().is_relative_to(prefix)
    return Toolchain((str(node),), node, (node, prefix / "lib", prefix / "include") if is_its_own else (node,))


def _npm(launcher: str) -> Toolchain:
    found = _find(launcher)
    node = node_at(str(beside) if (beside := found.with_name("node")).exists() else "node")
    for npm in (found.resolve().parent.parent, node.runtime.parent.parent / "lib/node_modules/npm"):
        if (script := npm / "bin/npm-cli.js").exists():
            return replace(node, manager=(*node.manager, str(script)), shown=(*node.shown, npm))
    raise ZooError(f"{found} belongs to no npm; install Node.js with npm, or give the full path of its npx")


def _uv(launcher: str) -> Toolchain:
    uv = beside.resolve() if (beside := _find(launcher).resolve().with_name("uv")).exists() else _find("uv").resolve()
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    pythons = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python")
    environment = {"UV_PYTHON_DOWNLOADS": "never"}
    if pythons.exists():
        environment["UV_PYTHON_INSTALL_DIR"] = str(pythons)
    return Toolchain((str(uv),), Path(sys.executable).resolve(), (uv, pythons), environment)


def _find(word: str) -> Path:
    name = os.path.basename(word)
    is_given = "/" in word and not _is_shim(Path(word))
    for found in [Path(word)] if is_given else (folder / name for folder in _folders()):
        if os.path.isfile(found) and os.access(found, os.X_OK) and not _is_shim(found):
            return found
    where = "there" if is_given else "on the Zoo's PATH, in ~/.local/bin or in a version manager's folder"
    wanted = "uv" if name.startswith("uv") else "Node.js"
    raise ZooError(f"{word} is not {where}; install {wanted}, or give its full path")


def _folders() -> Iterator[Path]:
    yield from (Path(folder) for folder in os.get_exec_path() if folder.startswith("/"))
    for pattern in _FOLDERS:
        yield from sorted(Path.home().glob(pattern), key=_version, reverse=True)
    yield from map(Path, PATH)


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(folder))]


def _is_shim(program: Path) -> bool:
    return program.parent.name == "shims" or program.resolve().name in _MANAGERS
