"""The commands that add MCP servers, and that show and approve what they say of their tools."""

import sys
from typing import TYPE_CHECKING, BinaryIO, Unpack

import click

from bridges.host.paths import Home
from bridges.mcp.api import McpApi, ToolInfo
from prime.cli.commands.grants import change_grants
from prime.cli.decorators import command, group, json_option, options
from prime.cli.home import initialised, settings_of
from prime.cli.mcp_login import log_in, store_login
from prime.cli.mcp_text import ProgramOptions, definition_diff, server_table, unseen_folders
from prime.cli.output import Word, say, show, show_list
from prime.cli.stdin import read_file
from prime.control.api import GrantApi
from prime.control.client import Client, apply_live, call
from prime.home.locks import supervisor_pid
from zoolib.errors import UsageError, ZooError, suggestion

if TYPE_CHECKING:
    from bridges.mcp.settings import McpServer

mcp = group("mcp", "Give souls single tools of MCP servers.", "zoo mcp add notes -- python notes_server.py")
_PATH = click.Path(exists=True)
_login_options = options(
    click.option("--token-stdin", is_flag=True, help="Read a fixed bearer token, in place of OAuth."),
    click.option("--client-id", default="", metavar="ID", help="If the server registers no new OAuth clients."),
    click.option("--port", type=click.IntRange(0, 65535), default=0, help="For OAuth's way back, on loopback."),
)


@command(
    "zoo mcp add time -- uvx mcp-server-time",
    "zoo mcp add files --from readme.json --read ~/notes",
    "zoo mcp add notes --write ~/notes -- python notes_server.py ~/notes",
    "zoo mcp add forge --host api.example.org --secret FORGE_TOKEN=forge -- /opt/forge/server",
    "zoo mcp add tracker https://mcp.example.org/mcp",
    under=mcp,
)
@click.argument("name")
@click.argument("target", nargs=-1, metavar="URL | -- COMMAND...")
@click.option("--from", "source", type=click.File("rb"), help="A README's mcpServers JSON; - for standard input.")
@click.option("--read", multiple=True, type=_PATH, help="A file or folder that the program may read.")
@click.option("--write", multiple=True, type=_PATH, help="One that it may also change.")
@click.option("--host", multiple=True, metavar="ENTRY", help="A host that it may read, or 'POST host/path' to write.")
@click.option("--download-host", multiple=True, metavar="HOST", help="One that npx or uvx needs beside the registry.")
@click.option("--network", is_flag=True, help="Let the program use the network, all of it.")
@click.option("--env", multiple=True, metavar="VAR=TEXT", help="A variable for the program.")
@click.option("--secret", multiple=True, metavar="VAR=NAME", help="A variable that holds one of `zoo secrets`.")
@_login_options
def add(
    home: Home,
    name: str,
    target: tuple[str, ...],
    source: BinaryIO | None,
    token_stdin: bool,
    client_id: str,
    port: int,
    **program: Unpack[ProgramOptions],
) -> None:
    """Add a server, and approve its tools as they are now. No soul holds one until you grant it."""
    from bridges.host.extras import require_extra
    from prime.cli.mcp_readme import read_server, with_secrets
    from prime.settings import edit

    require_extra("mcp", "mcp")
    initialised(home)
    if name in _servers(home):
        raise UsageError(f"there is a server {name} already; `zoo mcp remove {name}` takes it away")
    if bool(source) == bool(target):
        raise UsageError("give a name, and then a URL, a command after --, or --from with a README's JSON")
    secrets = [pair.partition("=")[0] for pair in program["secret"]]
    if source:
        described = read_server(read_file(source, "the JSON of --from"), name, has_token=token_stdin)
        described.require_no_secret(secrets)
        target, given = described.target, [*secrets, *(pair.partition("=")[0] for pair in program["env"])]
        program["env"] += described.variables(given)
    table = server_table(target, **program)
    if isinstance(words := table.get("command"), list):
        table["command"] = with_secrets(words, secrets)
    for folder in unseen_folders(target, program["read"] + program["write"]):
        say(f"The program does not see {folder}, unless you name it with --read or --write.")
    if "url" not in table and (token_stdin or client_id or port):
        raise UsageError("--token-stdin, --client-id and --port are for a URL; give a program a secret with --secret")
    edit.change(home, {("mcp", "servers", name, key): value for key, value in table.items()})
    try:
        if "url" in table:
            log_in(home, name, target[0], token_stdin, client_id, port)
        if not supervisor_pid(home):
            show(f"{name} is added. After `zoo up`, read and accept its tools with `zoo mcp approve {name}`.")
            return
        apply_live(home)
        _accept(home, _tools(home, name), ask=False)
    except BaseException:
        _forget(home, name)
        raise
    if not table.keys() & {"url", "network"}:
        say(f"""It is offline. To allow some hosts: zoo config set mcp.servers.{name}.network '["HOST"]'""")
    say(f"Give a soul one of them with `zoo grant SOUL mcp {name}/TOOL --add`, and perhaps `--uses N`.")


@command("zoo mcp list", name="list", under=mcp)
@json_option
def list_servers(home: Home, as_json: bool) -> None:
    """List the servers, without starting any."""

    servers = _servers(home)

    def cells(row: dict[str, str]) -> list[object]:
        server = servers[row["name"]]
        reach = ", ".join(server.network) if isinstance(server.network, list) else server.network and "yes"
        return [row["name"], "yes" if server.url else reach or "no", server.url or " ".join(server.command)]

    rows = [{"name": name, **server.model_dump()} for name, server in servers.items()]
    show_list(rows, as_json, ["NAME", "NETWORK", "SERVER"], cells, "There is no MCP server. Try `zoo mcp add --help`.")


@command("zoo mcp tools", "zoo mcp tools notes --json", under=mcp)
@click.argument("name", required=False)
@json_option
def tools(home: Home, name: str | None, as_json: bool) -> int:
    """Ask the servers for their tools. Each is approved, new, changed or gone."""

    def cells(tool: ToolInfo) -> list[object]:
        definition = tool["seen"] or tool["approved"]
        return [tool["tool"], Word(tool["state"]), definition["description"] if definition else None]

    found, status = [], 0
    servers = [name] if name else list(_servers(home))
    for server in servers:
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


@command("zoo mcp update time", under=mcp)
@click.argument("name")
def update(home: Home, name: str) -> None:
    """Download an npx or uvx server again. A tool that has changed waits for `zoo mcp approve`."""
    Client(home, timeout=None).call(McpApi.mcp_update, server=name)
    waiting = [tool["tool"] for tool in _tools(home, name) if tool["state"] in ("new", "changed")]
    show(f"{name} is downloaded again." + (f" For `zoo mcp approve {name}`: {', '.join(waiting)}." if waiting else ""))


@command("zoo mcp login tracker", "zoo mcp login tracker --token-stdin < token.txt", under=mcp)
@click.argument("name")
@_login_options
def login(home: Home, name: str, token_stdin: bool, client_id: str, port: int) -> None:
    """Sign in to an HTTP server again."""
    if not (url := _server(home, name).url):
        raise UsageError(f"{name} is a program, and has no login; give it a secret with `zoo secrets set`")
    has_login = log_in(home, name, url, token_stdin, client_id, port)
    apply_live(home)
    show(f"The login for {name} is stored." if has_login else f"{name} asks for no login.")


@command("zoo mcp remove notes", under=mcp)
@click.argument("name")
def remove(home: Home, name: str) -> None:
    """Stop a server, and forget its tokens, its approvals and every grant of its tools."""
    _server(home, name)
    holders = change_grants(home, GrantApi.revoke_tools, server=name)
    _forget(home, name)
    show(f"{name} is removed." + (f" Its tools are revoked from {', '.join(holders)}." if holders else ""))


def _forget(home: Home, name: str) -> None:
    from prime.settings import edit

    edit.change(home, {("mcp", "servers", name): None})
    store_login(home, name, None)
    apply_live(home)


def _accept(home: Home, found: list[ToolInfo], *, ask: bool) -> None:
    waiting = [tool for tool in found if tool["state"] in ("new", "changed")]
    for tool in waiting:
        show("\n".join(definition_diff(tool)) + "\n")
    if waiting and ask and not (sys.stdin.isatty() and click.confirm("Approve?", err=True)):
        raise ZooError("nothing was approved; with no terminal, add --yes")
    call(home, McpApi.mcp_approve, fingerprints={tool["tool"]: tool["fingerprint"] for tool in waiting})
    show(f"Approved: {', '.join(tool['tool'] for tool in waiting)}." if waiting else "Nothing is new or changed.")


def _tools(home: Home, name: str) -> list[ToolInfo]:
    return Client(home, timeout=None).call(McpApi.mcp_tools, server=name)


def _servers(home: Home) -> dict[str, "McpServer"]:

    return settings_of(home).mcp.servers


def _server(home: Home, name: str) -> "McpServer":
    if name not in (servers := _servers(home)):
        raise UsageError(f"there is no MCP server {name[:40]!r}. {suggestion(name[:40], servers)}")
    return servers[name]
