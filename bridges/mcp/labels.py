"""Says what a server's answers may derive from, and keeps the labels of the folders that programs write.

A server on the network is like a host: what it is told has left the Zoo. A program has the operator's files at hand,
and can hand to one conversation what another has told it.
"""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import reduce
from pathlib import Path
from typing import Protocol

from bridges.declare import Exit
from bridges.mcp.settings import McpServer
from bridges.run import Seen
from bus.labels import NONE, Labels, private
from zoolib.database import Database, Schema

SCHEMA = Schema("mcp_labels", ["CREATE TABLE mcp_folders (path TEXT PRIMARY KEY, labels TEXT NOT NULL)"])
_INTERPRETER = re.compile(r"(python|node|nodejs|deno|bun|ruby|perl|php|java|bash|sh)[\d.]*")


class FileLabels(Protocol):
    """The labels of files in the folders that souls can be granted. Other paths are passed over."""

    def reading(self, seen: Seen, paths: Sequence[str]) -> AbstractAsyncContextManager[None]:
        """Give a run the labels of all beneath these paths, and of what is written there during the block."""

    def writing(self, labels: Labels, paths: Sequence[str], until: asyncio.Future[str]) -> None:
        """Label whatever changes beneath these paths from now on."""


def party(name: str) -> str:
    return f"mcp:{name}"


def is_offline(server: McpServer) -> bool:
    return not (server.url or server.network)


def data_of(server: McpServer) -> list[str]:
    """List the operator's files and folders that a program sees. Its own executable or script is not among them."""
    code = server.command[:1]
    if code and _INTERPRETER.fullmatch(Path(code[0]).name):
        code += [word for word in server.command[1:] if word not in ("-u", "-jar", "run")][:1]
    return [*server.write, *(path for path in server.read if path not in code or Path(path).is_dir())]


def authors(name: str, servers: Mapping[str, McpServer]) -> list[str]:
    """List the parties whose words a server can pass on: itself, and each online program that writes what it reads."""
    seen = data_of(servers[name])
    online = ((other, server) for other, server in servers.items() if not is_offline(server))
    writers = (other for other, server in online if any(_overlaps(Path(path).resolve(), seen) for path in server.write))
    return [party(each) for each in (name, *writers)]


class ServerLabels:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)
        self._written = {Path(path): Labels.load(labels) for path, labels in db.run("SELECT * FROM mcp_folders")}

    def way_out(self, name: str, server: McpServer) -> Exit | None:
        """Say where a call's arguments can go.

        A link from a program that has files may hold their content, so it does not count as a stranger's.
        """
        if is_offline(server):
            return None
        return Exit(party(name), answers=not data_of(server), holds=self.of_files(server))

    def of_files(self, server: McpServer) -> Labels:
        """Give the labels of what a program can read, whichever server has written it."""
        seen = data_of(server)
        written = (labels for path, labels in self._written.items() if _overlaps(path, seen))
        return reduce(Labels.__or__, written, private(seen[0]) if seen else NONE)

    def note_told(self, server: McpServer, labels: Labels) -> None:
        """Label the folders that a program may write with all that it knows. Call this before it is told more."""
        labels |= self.of_files(server)
        for path in (Path(path).resolve() for path in server.write):
            if not (old := self._written.get(path, NONE)).covers(labels):
                self._db.run("REPLACE INTO mcp_folders VALUES (?, ?)", str(path), (old | labels).dump())
                self._written[path] = old | labels

    def keep_only(self, servers: Iterable[McpServer]) -> None:
        """Forget the folders that no server sees any more."""
        seen = [path for server in servers for path in data_of(server)]
        for path in [path for path in self._written if not _overlaps(path, seen)]:
            self._db.run("DELETE FROM mcp_folders WHERE path = ?", str(path))
            del self._written[path]


def _overlaps(real: Path, others: Iterable[str]) -> bool:
    resolved = (Path(other).resolve() for other in others)
    return any(real.is_relative_to(other) or other.is_relative_to(real) for other in resolved)
