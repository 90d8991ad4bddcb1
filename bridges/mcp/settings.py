"""Declares `[mcp.servers.NAME]`: a program to run in a sandbox, or a URL."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from bridges.host.private_urls import check_private
from bridges.host.table import HttpUrl, Table
from bridges.host.web_rules import parse_rule
from bridges.mcp.capability import SERVER


def check_name(name: str) -> str:
    if not SERVER.fullmatch(name):
        raise ValueError("a server's name has up to 24 small letters, digits and dashes, and starts with a letter")
    return name


def _check_absolute(path: str) -> str:
    if not path.startswith("/") or ".." in path.split("/") or not path.strip("/."):
        raise ValueError("expected the full path of a file or folder, such as /srv/notes")
    return path


def _check_hosts(network: bool | list[str]) -> bool | list[str]:
    return network if isinstance(network, bool) else [str(parse_rule(entry)) for entry in network]


Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Paths = list[Annotated[Word, AfterValidator(_check_absolute)]]


class McpServer(Table):
    command: list[Word] = []
    url: Annotated[HttpUrl, AfterValidator(check_private)] | None = None
    timeout_seconds: float = Field(60, gt=0, le=3600)
    network: Annotated[bool | list[str], AfterValidator(_check_hosts)] = False  # All of it, or a list like `web`.
    download_hosts: Annotated[list[str], AfterValidator(_check_hosts)] = []  # Beside the registry, for npx and uvx.
    read: Paths = []
    write: Paths = []
    env: dict[Variable, Word] = {}
    secrets: dict[Variable, str] = {}  # Each value is a name in `zoo secrets`.
    memory_mb: int = Field(4096, ge=64)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("a server has either a command or a url")
        if self.url and (unused := self.model_fields_set - {"url", "timeout_seconds", "command"}):
            raise ValueError(f"{min(unused)} is for a server with a command")
        return self


class McpSettings(Table):
    servers: dict[Annotated[str, AfterValidator(check_name)], McpServer] = {}

    def uses_secret(self, name: str) -> bool:
        """Whether a secret is a sign-in to a server, or one that a server's settings name."""
        return name.startswith("mcp.") or any(name in server.secrets.values() for server in self.servers.values())
