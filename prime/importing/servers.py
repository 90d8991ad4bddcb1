"""Hermes' `mcp_servers`, as the Zoo's. No secret goes into zoo.toml."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import ValidationError

from bridges.host.sandboxes import PATH
from bridges.mcp.capability import TOOL
from bridges.mcp.packages.commands import parse_launch
from bridges.mcp.packages.toolchains import node_at, toolchain_for
from bridges.mcp.settings import McpServer
from prime.importing.config import Config, is_off, is_secret, names, whole_number
from prime.importing.files import table
from zoolib.errors import ZooError
from zoolib.validation import first_fault

HERMES_TIMEOUT = 300
_SYSTEM = ("/usr/", "/bin/", f"{os.path.dirname(sys.executable)}/")  # Every sandbox shows these.


@dataclass
class ImportedServer:
    name: str  # In Hermes.
    settings: McpServer
    secrets: dict[str, str] = field(repr=False)  # By variable.
    token: str = field(repr=False)  # For a URL.
    signs_in: bool
    folders: list[str]  # Those that its command names.
    include: list[str]
    exclude: list[str]
    missing_program: str  # Its program, if that lies where no sandbox looks.

    @property
    def slug(self) -> str:
        return re.sub(r"^[^a-z]*", "", re.sub(r"[^a-z0-9]+", "-", self.name.lower()))[:24] or "server"


def read_server(config: Config, name: str) -> ImportedServer:
    key = ("mcp_servers", name)
    if is_off(config.take(*key, "enabled")):
        raise ZooError("it is switched off in Hermes")
    timeout = whole_number(config.take(*key, "timeout")) or HERMES_TIMEOUT
    fields: dict[str, object] = {"timeout_seconds": min(timeout, 3600)}
    secrets: dict[str, str] = {}
    token, folders, missing = "", [], ""
    if url := config.text(*key, "url"):
        fields["url"], token = without_secret(url, config), _bearer(config, name)
    else:
        arguments = config.take(*key, "args")
        words = [config.text(*key, "command"), *map(config.filled, arguments if isinstance(arguments, list) else [])]
        words = [os.path.expanduser(word) if word.startswith("~/") else word for word in words]
        variables = {str(each): config.filled(value) for each, value in table(config.take(*key, "env")).items()}
        secrets = {each: value for each, value in variables.items() if value and _holds_secret(each, value, config)}
        paths = [word for word in words if word.startswith("/") and word.strip("/.") and not word.startswith(_SYSTEM)]
        folders = list(filter(os.path.isdir, paths))
        fields["env"] = {each: value for each, value in variables.items() if each not in secrets}
        command = _command(words, secrets, config)
        fields["command"], fields["read"] = command, list(filter(os.path.isfile, paths))
        missing = "" if _is_found(words[0], command) else words[0][:200]
    try:
        settings = McpServer.model_validate(fields | ({"secrets": dict.fromkeys(secrets, "")} if secrets else {}))
    except ValidationError as error:
        raise ZooError(first_fault(error)) from None
    include, exclude = (names(config.take(*key, "tools", which)) for which in ("include", "exclude"))
    signs_in = config.text(*key, "auth").lower() == "oauth"
    return ImportedServer(
        name, settings, secrets, token, signs_in, folders, list(filter(TOOL.fullmatch, include)), exclude, missing
    )


def _is_found(program: str, command: list[str]) -> bool:
    """Whether a sandbox can start a command's program. The Zoo shows it Node and uv, but no virtual environment."""
    with suppress(ZooError, ValueError):
        if launch := parse_launch(command):
            return bool(toolchain_for(launch))
        if command and os.path.basename(command[0]) == "node":
            return bool(node_at(program))
    found = program.isprintable() and shutil.which(program, path=":".join([*PATH, os.path.dirname(sys.executable)]))
    return bool(found and found.startswith(_SYSTEM))


def _command(words: list[str], secrets: dict[str, str], config: Config) -> list[str]:
    """Give the command. A word that holds a secret is added to `secrets`, and a shell puts it back at the start."""
    spelled = list(map(shlex.quote, words))
    for place in secret_places(words, config):
        secrets[f"ARGUMENT_{place}"], spelled[place] = words[place], f'"$ARGUMENT_{place}"'
    if spelled == list(map(shlex.quote, words)):
        return words if words[0] else []
    return ["sh", "-c", f"exec {' '.join(spelled)}"]


def secret_places(words: list[str], config: Config) -> Iterator[int]:
    """Give the place of each argument of a command that looks as if it holds a secret."""
    for place, word in enumerate(words[1:], 1):
        option, equals, value = word.partition("=")
        if not (equals and option.replace("-", "_").isidentifier()):
            before = words[place - 1]
            option, value = before if before.startswith("-") and "=" not in before else "", word
        if not value.startswith("-") and _holds_secret(option, value, config):
            yield place


def _holds_secret(name: str, value: str, config: Config) -> bool:
    known = (secret for variable, secret in config.environment.items() if is_secret(variable, secret))
    if is_secret(name, value) or any(secret in value for secret in known if len(secret) > 5):
        return True
    is_in_header = re.search(r"(?i)bearer |(key|token|secret|password)\"?[=:]", value)
    return bool(is_in_header) or ("://" in value and any(is_secret("", step) for step in re.split(r"[/?&]", value)))


def without_secret(url: str, config: Config) -> str:
    try:
        has_user = "@" in urlsplit(url).netloc
    except ValueError:
        raise ZooError("its url is no URL") from None
    if has_user or _holds_secret("", url, config):
        raise ZooError("its url holds a secret, which zoo.toml must not; see `zoo mcp add --token-stdin`")
    return url


def _bearer(config: Config, name: str) -> str:
    for header in table(config.peek("mcp_servers", name, "headers")):
        if str(header).lower() == "authorization":
            found = re.fullmatch(r"(?i)bearer +([!-~]{1,8000})", config.text("mcp_servers", name, "headers", header))
            if not found:
                raise ZooError("its Authorization header is no bearer token, and the Zoo sends no other")
            return found[1]
    return ""
