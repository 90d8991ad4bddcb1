"""Hermes' toolsets, as the capabilities that do the same. No I/O."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from prime.importing.config import Config, names

_CAPS = {
    "browser": ("browser", "network", "search"),
    "clarify": (),  # Every soul has this and `messaging`.
    "code_execution": ("shell", "network", "files"),
    "cronjob": ("schedule",),
    "delegation": ("delegate",),
    "file": ("files",),
    "memory": ("memory",),
    "messaging": (),
    "no_mcp": (),
    "search": ("search",),
    "session_search": ("sessions",),
    "skills": ("own_skills",),
    "terminal": ("shell", "network", "files"),
    "todo": ("todo",),
    "vision": (),  # It comes with files or the web.
    "web": ("search", "web"),
}
_BUNDLES = {
    "coding": _CAPS.keys() - {"cronjob", "no_mcp"},
    "debugging": {"terminal", "web", "file"},
    "hermes-webhook": {"web"},
    "safe": {"web"},
}
_EVERYTHING = _CAPS.keys() - {"no_mcp"}
_WORKING = ("files", "search", "shell", "web", "network")  # A job can do without the others, unless it names them.


@dataclass
class Toolsets:
    own: list[str]  # The agent's, in a terminal and in the chats that carry over.
    of_jobs: list[str]  # Of a job that names none.
    disabled: list[str]
    servers: Collection[str]  # The names of the MCP servers, each of which is a toolset.

    def caps(self, toolsets: Iterable[str]) -> set[str]:
        return {cap for name in _expanded(toolsets) - _expanded(self.disabled) for cap in _CAPS.get(name, ())}

    def servers_in(self, toolsets: Collection[str]) -> list[str]:
        """Name the MCP servers that come with these toolsets: those that they name, or else all."""
        servers = [] if "no_mcp" in toolsets else self._named_servers(toolsets) or self.servers
        return [name for name in servers if name not in self._named_servers(self.disabled)]

    def needs(self, toolsets: list[str]) -> set[str]:
        """Give what a job with these toolsets cannot do without."""
        if not toolsets:
            return self.caps(self.of_jobs).intersection(_WORKING)
        has_server = set(self._named_servers(toolsets)) & set(self.servers_in(toolsets))
        return self.caps(toolsets).intersection([*_WORKING, "browser"]) | ({"mcp"} if has_server else set())

    def unknown(self, toolsets: Iterable[str]) -> list[str]:
        known = {*_CAPS, *self.servers, *(f"mcp-{name}" for name in self.servers)}
        return sorted(_expanded(toolsets) - _expanded(self.disabled) - known)

    def _named_servers(self, toolsets: Collection[str]) -> list[str]:
        return [name for name in self.servers if name in toolsets or f"mcp-{name}" in toolsets]


def read_toolsets(config: Config, platforms: Iterable[str], servers: Collection[str]) -> Toolsets:
    """Read the toolsets. A chat or a job with no list gets the CLI's, though Hermes would give it all tools."""
    lists = (config.take("platform_toolsets", "cli"), config.take("toolsets"), "hermes-cli")
    base = names(next(found for found in lists if found is not None))
    in_chats = [name for platform in platforms for name in names(config.take("platform_toolsets", platform))]
    of_jobs = config.take("platform_toolsets", "cron")
    disabled = names(config.take("agent", "disabled_toolsets"))
    return Toolsets(base + in_chats, base if of_jobs is None else names(of_jobs), disabled, servers)


def _expanded(toolsets: Iterable[str]) -> set[str]:
    def members(name: str) -> Collection[str]:
        return _BUNDLES.get(name) or (_EVERYTHING if name.startswith("hermes-") or name in ("all", "*") else [name])

    return {member for name in toolsets for member in members(name)}
