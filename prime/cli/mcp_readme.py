"""Reads a server from the JSON that READMEs give for Claude Desktop, Cursor or VS Code."""

import os
import re
import shlex
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from prime.importing.config import Config, is_secret
from prime.importing.servers import secret_places, without_secret
from zoolib.errors import UsageError, ZooError
from zoolib.text import one_line, parse_json
from zoolib.validation import first_fault

_LOOSE = re.compile(r'("(?:[^"\\]|\\.)*"?)|//.*|^```.*|,(?=(?:\s|//.*\n)*[\]}])', re.MULTILINE)
_SHELLS = ("sh", "bash", "dash", "zsh")


class Described(BaseModel, coerce_numbers_to_str=True):
    command: str = ""
    args: list[str] = []
    env: dict[str, str | bool] = {}
    url: str = ""
    server_url: str = Field("", alias="serverUrl")
    headers: dict[str, str] = {}

    @property
    def target(self) -> tuple[str, ...]:
        words = [self.command.strip(), *self.args] if self.command else [self.url or self.server_url]
        words = words[2:] if words[:2] == ["cmd", "/c"] else words
        return tuple(os.path.expanduser(word) if word.startswith("~/") else word for word in words)

    def variables(self, given: Collection[str]) -> tuple[str, ...]:
        """Give each variable as VAR=TEXT, but for those that the command line sets. No secret may be among them."""
        texts = {name: str(value).lower() if isinstance(value, bool) else value for name, value in self.env.items()}
        texts = {name: value for name, value in texts.items() if name not in given}
        for name, value in texts.items():
            if value and is_secret(name, value):
                raise UsageError(
                    f"{one_line(name, 60)} looks like a secret, which zoo.toml must not hold; store it with "
                    f"`zoo secrets set NAME` and add `--secret {one_line(name, 60)}=NAME`, or use --env if it is none"
                )
        return tuple(f"{name}={value}" for name, value in texts.items())

    def require_no_secret(self, secrets: Collection[str]) -> None:
        """Refuse a secret in the URL or an argument. An argument may name one of `secrets` as `${VAR}`."""
        words = list(self.target)
        if not self.command:
            without_secret(words[0], Config())
        for place in secret_places(words, Config()):
            if not _naming(secrets).search(words[place]):
                raise UsageError(
                    f"argument {place} looks like a secret, which zoo.toml must not hold; write ${{TOKEN}} in its "
                    "place, store it with `zoo secrets set NAME` and add `--secret TOKEN=NAME`. If it is none, "
                    "give the command after --"
                )


def with_secrets(command: list[str], secrets: Collection[str]) -> list[str]:
    """Have a shell fill in each `${VAR}` that names one of these variables, when the program starts.

    A shell's script is left alone: that shell fills them in itself, and would run a pasted secret as code.
    """
    if os.path.basename(command[0]) in _SHELLS and any(re.fullmatch(r"-[a-z]*c", word) for word in command[1:3]):
        return command
    split = [_naming(secrets).split(word) for word in command]
    if all(len(parts) == 1 for parts in split):
        return command
    words = ("".join(f'"{part}"' if at % 2 else shlex.quote(part) for at, part in enumerate(parts)) for parts in split)
    return ["sh", "-c", f"exec {' '.join(words)}"]


def _naming(variables: Collection[str]) -> re.Pattern[str]:
    return re.compile(rf"(\$\{{(?:{'|'.join(filter(str.isidentifier, variables)) or '(?!)'})\}})")


def read_server(text: str, name: str, *, has_token: bool) -> Described:
    """Read the server of this name, or the only one. Comments, last commas and missing outer braces do no harm."""
    text = _LOOSE.sub(r"\1", text).strip().removesuffix(",")
    try:
        found: Any = parse_json(f"{{{text}}}" if text.startswith('"') else text)
    except (ZooError, ValueError) as error:
        raise UsageError(f"--from takes a README's JSON: {error}") from None
    for key in ("mcp", "mcpServers", "servers"):
        found = found.get(key, found) if isinstance(found, dict) else None
    if not (found and isinstance(found, dict)):
        raise UsageError('--from takes JSON like {"mcpServers": {"time": {"command": "uvx", "args": […]}}}')
    if not any(isinstance(found.get(key), str) for key in ("command", "url", "serverUrl")):
        if name not in found and len(found) > 1:
            raise UsageError(f"the JSON has several servers; give one of their names: {one_line(', '.join(found))}")
        found = found.get(name, next(iter(found.values())))
    try:
        server = Described.model_validate(found)
    except ValidationError as error:
        raise UsageError(f"the JSON describes no server: {first_fault(error)}") from None
    if not any(server.target):
        raise UsageError("the JSON gives the server neither a command nor a url")
    for header in server.headers:
        if header.lower() != "authorization":
            raise UsageError(f"the Zoo cannot send the header {one_line(header, 60)}; it sends only a bearer token")
        if not has_token:
            raise UsageError("the JSON has an Authorization header; add --token-stdin, and pipe in the token alone")
    return server
