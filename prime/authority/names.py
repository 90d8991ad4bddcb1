"""Checks that what a new grant names exists, so that a slip is refused where it would grant nothing."""

from collections.abc import Collection
from dataclasses import dataclass

from bridges.authority.grants import Grants
from bridges.host.paths import Home
from bridges.mcp.catalog import known_tools
from bridges.rl.service import TASKS
from prime.settings.schema import Settings
from zoolib.database import Database
from zoolib.errors import UsageError, suggestion


@dataclass(frozen=True)
class Names:
    home: Home
    settings: Settings
    grants: Grants
    db: Database

    def require(self, cap: str, entry: str) -> None:
        """Refuse one entry of a grant's list, if it names something that this Zoo lacks."""
        match cap:
            case "mcp":
                self._require_server(server := entry.partition("/")[0])
                if tools := known_tools(self.db, server):  # A server that was never asked may have any.
                    _require("tool", entry, tools, f"`zoo mcp tools {server}` asks the server again.")
            case "objects":
                self._require_object(entry.partition(".")[0])
            case "rl":
                from bridges.rl.task import task_files

                _require("task", entry, task_files(self.home.root / TASKS))
            case "memory" | "chat":
                _require("soul", entry.partition("/")[0], self.settings.souls)
            case "ask" | "trusted" if "@" in entry:
                self.settings.peers.named(entry.partition("@")[2])
            case "trusted":
                self._require_party(entry)

    def _require_party(self, party: str) -> None:
        match party.split(":"):
            case ["mcp", name]:
                self._require_server(name)
            case ["object", name]:
                self._require_object(name)
            case ["export", _]:
                exports = {grant.holder for grant in self.grants.all() if grant.holder.startswith("export:")}
                _require("export", party, exports, "`zoo ocapn export` makes one.")

    def _require_server(self, name: str) -> None:
        _require("MCP server", name, self.settings.mcp.servers, "`zoo mcp add` adds one.")

    def _require_object(self, name: str) -> None:
        _require("object", name, [each.name for each in self.settings.objects], "[[objects]] in zoo.toml adds one.")


def _require(kind: str, name: str, known: Collection[str], fix: str = "") -> None:
    if name not in known:
        raise UsageError(f"there is no {kind} {name[:160]!r}. {suggestion(name[:160], known)} {fix}".strip())
