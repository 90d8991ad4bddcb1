"""Adding MCP servers, and reading and approving what they say of their tools."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

import click

from identities.errors import UsageError, ZooError, suggestion
from prime.cli.client import apply_live, call
from prime.cli.kit import Function, command, group, json_option, read_secret, roots_of, settings_of
from prime.cli.output import Word, say, show, show_list
from prime.home import Home
from prime.supervision.locks import supervisor_pid

mcp = group("mcp", "Give souls single tools of MCP servers.", "zoo mcp add notes -- python notes_server.py")
_PATH = click.Path(exists=True)


def _login_options(function: Function) -> Function:
    for option in (
        click.option("--port", type=click.IntRange(0, 65535), default=0, help="For OAuth's way back, on loopback."),
        click.option("--client-id", default="", metavar="ID", help="If the server registers no new OAuth clients."),
        click.option("--token-stdin", is_flag=True, help="Read a fixed bearer token, in place of OAuth."),
    ):
        function = option(function)
    return function


@command(
    "zoo mcp add notes --write ~/notes -- python notes_server.py ~/notes",
    "zoo mcp add forge --network --secret FORGE_TOKEN=forge -- /opt/forge/server",
    "zoo mcp add tracker https://mcp.example.org/mcp",
    under=mcp,
)
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar="URL | -- COMMAND...")
@click.option("--read", multiple=True, type=_PATH, help="A file or folder that the program may read.")
@click.option("--write", multiple=True, type=_PATH, help="One that it may also change.")
@click.option("--network", is_flag=True, help="Let the program use the network, all of it.")
@click.option("--env", multiple=True, metavar="VAR=TEXT", help="A variable for the program.")
@click.option("--secret", multiple=True, metavar="VAR=NAME", help="A variable that holds one of `zoo secrets`.")
@_login_options
def add(
    home: Home, name: str, target: tuple[str, ...], token_stdin: bool, client_id: str, port: int, **box: Any
) -> None:
    """Add a server, and approve its tools as they are now. No soul holds one until you grant it."""
    from bridges.extras import require_extra
    from prime.settings import edit
    from prime.setup import initialise
    from prime.supervision.launch import exclusively

    require_extra("mcp", "mcp")
    with exclusively(home):
        initialise(home, say)
    if name in _servers(home):
        raise UsageError(f"there is a server {name} already; `zoo mcp remove {name}` takes it away")
    table = _table(target, **box)
    if "url" not in table and (token_stdin or client_id or port):
        raise UsageError("--token-stdin, --client-id and --port are for a URL; give a program a secret with --secret")
    edit.change(home, {("mcp", "servers", name, key): value for key, value in table.items()})
    try:
        if "url" in table:
            _sign_in(home, name, table["url"], token_stdin, client_id, port)
        if not supervisor_pid(home):
            show(f"{name} is added. After `zoo up`, read and accept its tools with `zoo mcp approve {name}`.")
            return
        apply_live(home)
        _accept(home, _tools(home, name), ask=False)
    except BaseException:
        _forget(home, name)
        raise
    say(f"Give a soul one of them with `zoo grant SOUL mcp {name}/TOOL --add`, and perhaps `--uses N`.")


@command("zoo mcp list", name="list", under=mcp)
@json_option
def list_servers(home: Home, as_json: bool) -> None:
    """List the servers, without starting any."""

    def cells(row: dict[str, Any]) -> list[object]:
        return [row["name"], "yes" if row["network"] or row["url"] else "no", row["url"] or " ".join(row["command"])]

    rows = [{"name": name, **server.model_dump()} for name, server in _servers(home).items()]
    show_list(rows, as_json, ["NAME", "NETWORK", "SERVER"], cells, "There is no MCP server. Try `zoo mcp add --help`.")


@command("zoo mcp tools", "zoo mcp tools notes --json", under=mcp)
@click.argument("name", required=False)
@json_option
def tools(home: Home, name: str | None, as_json: bool) -> int:
    """Ask the servers for their tools. Each is approved, new, changed or gone."""

    def cells(tool: dict[str, Any]) -> list[object]:
        return [tool["tool"], Word(tool["state"]), (tool["seen"] or tool["approved"])["description"]]

    found, status = [], 0
    for server in [name] if name else _servers(home):
        try:
            found += _tools(home, server)
        except ZooError as error:
            if type(error) is not ZooError:
                raise
            say(f"zoo: {error}")
            status = 1
    show_list(found, as_json, ["TOOL", "STATE", "DESCRIPTION"], cells, "There is no tool.")
    return status


@command("zoo mcp approve notes", "zoo mcp approve notes/search --yes", under=mcp)
@click.argument("name", metavar="SERVER[/TOOL]")
@click.option("--yes", is_flag=True, help="Do not ask.")
def approve(home: Home, name: str, yes: bool) -> None:
    """Show what is new or changed in a server's tools, and accept it."""
    found = _tools(home, name.partition("/")[0])
    if "/" in name and name not in (paths := [tool["tool"] for tool in found]):
        raise UsageError(f"there is no tool {name[:60]!r}. {suggestion(name[:60], paths)}")
    _accept(home, [tool for tool in found if "/" not in name or tool["tool"] == name], ask=not yes)


@command("zoo mcp login tracker", "zoo mcp login tracker --token-stdin < token.txt", under=mcp)
@click.argument("name")
@_login_options
def login(home: Home, name: str, token_stdin: bool, client_id: str, port: int) -> None:
    """Sign in to an HTTP server again."""
    if not (url := _server(home, name).url):
        raise UsageError(f"{name} is a program, and has no login; give it a secret with `zoo secrets set`")
    has_login = _sign_in(home, name, url, token_stdin, client_id, port)
    apply_live(home)
    show(f"The login for {name} is stored." if has_login else f"{name} asks for no login.")


@command("zoo mcp remove notes", under=mcp)
@click.argument("name")
def remove(home: Home, name: str) -> None:
    """Stop a server, and forget its tokens and approvals."""
    _server(home, name)
    _forget(home, name)
    show(f"{name} is removed.")


def _table(target: tuple[str, ...], **box: Any) -> dict[str, Any]:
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


def _sign_in(home: Home, name: str, url: str, token_stdin: bool, client_id: str, port: int) -> bool:
    import asyncio

    from bridges.extras import require_extra
    from bridges.mcp.login import Login

    require_extra("mcp", "mcp")
    from bridges.mcp.sign_in import sign_in

    if not token_stdin:
        found = asyncio.run(
            sign_in(name, url, lambda to: say(f"To sign in, open this address:\n{to}"), client_id, port)
        )
    elif (token := read_secret("Token")).isascii() and token.isprintable() and " " not in token:
        found = Login(url=url, access=token)
    else:
        raise UsageError("a token is one word of ASCII; check what was piped in")
    _seal(home, name, found.model_dump_json() if found else None)
    return found is not None


def _seal(home: Home, name: str, sealed: str | None) -> None:
    from bridges.mcp.login import secret_name
    from identities.secrets import SecretStore

    roots = roots_of(home)
    SecretStore(roots.private, roots.kapnet).put(secret_name(name), sealed)


def _forget(home: Home, name: str) -> None:
    from prime.settings import edit

    edit.change(home, {("mcp", "servers", name): None})
    _seal(home, name, None)
    apply_live(home)


def _accept(home: Home, found: list[dict[str, Any]], *, ask: bool) -> None:
    waiting = [tool for tool in found if tool["state"] in ("new", "changed")]
    for tool in waiting:
        show("\n".join(_account(tool)) + "\n")
    if waiting and ask and not (sys.stdin.isatty() and click.confirm("Approve?", err=True)):
        raise ZooError("nothing was approved; with no terminal, add --yes")
    call(home, "mcp_approve", fingerprints={tool["tool"]: tool["fingerprint"] for tool in waiting})
    show(f"Approved: {', '.join(tool['tool'] for tool in waiting)}." if waiting else "Nothing is new or changed.")


def _account(tool: dict[str, Any]) -> Iterator[str]:
    """In full and as ASCII, so that no word of it can hide from the operator."""
    yield f"{tool['tool']} ({tool['state']})"
    old = tool["approved"] or {}
    for key, value in tool["seen"].items():
        if old and old[key] != value:
            yield f"  - {key}: {json.dumps(old[key])}"
        yield f"  {' ' if old.get(key) == value else '+'} {key}: {json.dumps(value)}"


def _tools(home: Home, name: str) -> list[dict[str, Any]]:
    return list(call(home, "mcp_tools", timeout=None, server=name))


def _servers(home: Home) -> dict[str, Any]:
    from prime.settings.sections.mcp import McpSettings

    return settings_of(home).section(McpSettings).servers


def _server(home: Home, name: str) -> Any:
    if name not in (servers := _servers(home)):
        raise UsageError(f"there is no MCP server {name[:40]!r}. {suggestion(name[:40], servers)}")
    return servers[name]
