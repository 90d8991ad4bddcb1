"""Stores what each server says of its tools, beside what the operator approved. A model reads only the latter."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from bridges.mcp.api import Definition, ToolInfo, ToolState
from zoolib.database import Database, Schema
from zoolib.errors import ZooError

SCHEMA = Schema(
    "mcp",
    ["CREATE TABLE mcp_tools (server TEXT, name TEXT, approved TEXT, seen TEXT, PRIMARY KEY (server, name))"],
)


@dataclass(frozen=True)
class Tool:
    server: str
    name: str
    approved: Definition | None = None
    seen: Definition | None = None

    @property
    def path(self) -> str:
        """Return the name by which a grant refers to the tool."""
        return f"{self.server}/{self.name}"

    @property
    def state(self) -> ToolState:
        if self.seen is None or self.approved is None:
            return "gone" if self.seen is None else "new"
        return "approved" if _text(self.seen) == _text(self.approved) else "changed"

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(_text(self.seen).encode()).hexdigest()

    def as_json(self) -> ToolInfo:
        return {
            "tool": self.path,
            "state": self.state,
            "fingerprint": self.fingerprint,
            "approved": self.approved,
            "seen": self.seen,
        }


def approved_tools(db: Database) -> set[str]:
    """Name the tools that may be called, as grants name them. It writes nothing."""
    tools = Catalog(db).tools if db.has(SCHEMA) else {}
    return {path for path, tool in tools.items() if tool.state == "approved"}


def known_tools(db: Database, server: str) -> list[str]:
    """Name the tools that a server has listed, approved or not. It writes nothing."""
    return [tool.path for tool in Catalog(db).of(server)] if db.has(SCHEMA) else []


class Catalog:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)
        rows = db.rows("SELECT * FROM mcp_tools")
        tools = (Tool(row["server"], row["name"], json.loads(row["approved"]), json.loads(row["seen"])) for row in rows)
        self.tools = {tool.path: tool for tool in tools}

    def of(self, server: str) -> list[Tool]:
        return [tool for _, tool in sorted(self.tools.items()) if tool.server == server]

    def observe(self, server: str, listed: Mapping[str, Definition]) -> None:
        known = {tool.name: tool.approved for tool in self.of(server)}
        self._store([Tool(server, name, known.get(name), listed.get(name)) for name in known.keys() | listed.keys()])

    def approve(self, fingerprints: Mapping[str, str]) -> list[Tool]:
        """Approve tools by fingerprint, so that a yes covers only the words that the operator was shown."""
        approved = []
        for path, fingerprint in fingerprints.items():
            tool = self.tools.get(path)
            if tool is None or tool.fingerprint != fingerprint:
                raise ZooError(f"{path[:200]} has changed since it was shown; run `zoo mcp approve` again")
            approved.append(Tool(tool.server, tool.name, tool.seen, tool.seen))
        self._store(approved)
        return approved

    def keep_only(self, servers: Collection[str]) -> None:
        self._store([Tool(tool.server, tool.name) for tool in self.tools.values() if tool.server not in servers])

    def _store(self, tools: list[Tool]) -> None:
        for tool in tools:
            if tool.seen is None and tool.approved is None:
                self._db.run("DELETE FROM mcp_tools WHERE server = ? AND name = ?", tool.server, tool.name)
                self.tools.pop(tool.path, None)
            elif (old := self.tools.get(tool.path)) is None or old.as_json() != tool.as_json():
                texts = map(json.dumps, (tool.approved, tool.seen))
                self._db.run("REPLACE INTO mcp_tools VALUES (?, ?, ?, ?)", tool.server, tool.name, *texts)
                self.tools[tool.path] = tool


def _text(definition: Definition | None) -> str:
    return json.dumps(definition, sort_keys=True)
