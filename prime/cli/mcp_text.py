"""Turns a command line into an MCP server's settings, and a tool's definition into a diff for the operator."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict, Unpack

from bridges.mcp.api import ToolInfo
from zoolib.errors import UsageError


class ProgramOptions(TypedDict):
    """The options of `zoo mcp add` that shape a program's sandbox."""

    read: tuple[str, ...]
    write: tuple[str, ...]
    host: tuple[str, ...]
    download_host: tuple[str, ...]
    network: bool
    env: tuple[str, ...]
    secret: tuple[str, ...]


def server_table(target: tuple[str, ...], **program: Unpack[ProgramOptions]) -> dict[str, object]:
    """Return a server's table for zoo.toml.

    A word of the command that names a file lets the program read that file. It is made absolute, as is a word that
    names a mount.
    """
    if program["host"] and program["network"]:
        raise UsageError("--network gives every host; leave it out, so that --host counts")
    is_url = len(target) == 1 and "://" in target[0]
    if len(target) == 1 and not is_url:
        _check_lone_word(target[0])
    paths = {word: os.path.abspath(word) for word in target if word and (word != target[0] or "/" in word)}
    files = [path for path in paths.values() if os.path.isfile(path) and not _is_system(path)]
    if Path(target[0]).name in ("npx", "npm", "node", "uvx") or target[1:3] == ("tool", "run"):
        files = [path for path in files if path != paths.get(target[0])]  # The Zoo shows these itself.
    read, write = [*map(os.path.abspath, program["read"]), *files], list(map(os.path.abspath, program["write"]))
    table = {
        "url": is_url and target[0],
        "command": not is_url and [paths[word] if paths.get(word) in read + write else word for word in target],
        "read": read,
        "write": write,
        "network": list(program["host"]) or program["network"],
        "download_hosts": list(program["download_host"]),
        "env": _pairs("--env", program["env"]),
        "secrets": _pairs("--secret", program["secret"]),
    }
    return {key: value for key, value in table.items() if value}


def unseen_folders(target: tuple[str, ...], shown: tuple[str, ...]) -> list[str]:
    """List the folders that a command names, and that its sandbox does not show."""
    folders = (word for word in target[1:] if word.startswith("/") and os.path.isdir(word) and not _is_system(word))
    return [word for word in folders if not any(Path(word).is_relative_to(os.path.abspath(each)) for each in shown)]


def _check_lone_word(word: str) -> None:
    """Refuse a URL without its scheme, and a whole command in one pair of quotes. Neither names a program."""
    if os.path.exists(word):
        return
    if " " in word.strip():
        raise UsageError("the command is all one word; leave out the quotes around it, or in JSON fill `args`")
    if re.match(r"[\w.-]+:\d+(/|$)|[\w-]+(\.[\w-]+)+/", word):
        raise UsageError("that is no file here; if it is a URL, start it with https://, or on loopback http://")


def _is_system(path: str) -> bool:
    return path.startswith(("/usr/", "/bin/", os.path.dirname(sys.executable) + "/"))


def _pairs(option: str, texts: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise UsageError(f"{option} takes a variable, an equals sign and a value")
    return {variable: value for variable, _, value in (text.partition("=") for text in texts)}


def definition_diff(tool: ToolInfo) -> Iterator[str]:
    """Yield the lines that show a tool's definition and what changed, in full and as ASCII so that nothing hides."""
    yield f"{tool['tool']} ({tool['state']})"
    old, new = dict(tool["approved"] or {}), dict(tool["seen"] or {})
    for key, value in new.items():
        if old and old[key] != value:
            yield f"  - {key}: {json.dumps(old[key])}"
        yield f"  {' ' if old.get(key) == value else '+'} {key}: {json.dumps(value)}"
