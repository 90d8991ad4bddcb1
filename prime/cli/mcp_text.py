"""An MCP server in the operator's terms: a command line as its settings, and a tool's words as a diff."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from zoolib.errors import UsageError


def server_table(target: tuple[str, ...], **box: Any) -> dict[str, Any]:
    """A word that names a file shows that file to the program. It is made absolute, as is one that names a mount."""
    is_url = len(target) == 1 and "://" in target[0]
    paths = {word: os.path.abspath(word) for word in target if word and (word != target[0] or "/" in word)}
    files = [path for path in paths.values() if os.path.isfile(path) and not _is_system(path)]
    read, write = [*map(os.path.abspath, box["read"]), *files], list(map(os.path.abspath, box["write"]))
    table = {
        "url": is_url and target[0],
        "command": not is_url and [paths[word] if paths.get(word) in read + write else word for word in target],
        "read": read,
        "write": write,
        "network": box["network"],
        "env": _pairs("--env", box["env"]),
        "secrets": _pairs("--secret", box["secret"]),
    }
    return {key: value for key, value in table.items() if value}


def _is_system(path: str) -> bool:
    return path.startswith(("/usr/", "/bin/", os.path.dirname(sys.executable) + "/"))


def _pairs(option: str, texts: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise UsageError(f"{option} takes a variable, an equals sign and a value")
    return {variable: value for variable, _, value in (text.partition("=") for text in texts)}


def account_of(tool: dict[str, Any]) -> Iterator[str]:
    """In full and as ASCII, so that no word of it can hide from the operator."""
    yield f"{tool['tool']} ({tool['state']})"
    old = tool["approved"] or {}
    for key, value in tool["seen"].items():
        if old and old[key] != value:
            yield f"  - {key}: {json.dumps(old[key])}"
        yield f"  {' ' if old.get(key) == value else '+'} {key}: {json.dumps(value)}"
