"""Adds a profile's chat bots and MCP servers. Who is paired, and what a server reaches, are only offered."""

from collections.abc import Mapping
from contextlib import closing
from itertools import chain, count

from bridges.files.guard import refusals
from bridges.mcp.catalog import approved_tools
from bridges.mcp.login import Login, secret_name
from bridges.mcp.settings import McpServer
from prime.importing.chats import ImportedChat
from prime.importing.profile import Profile
from prime.importing.servers import ImportedServer
from prime.importing.soul import Grant, Report, Target
from zoolib.database import Database
from zoolib.errors import ZooError


def add_chats(to: Target, profile: Profile, report: Report, taken: Mapping[str, str]) -> None:
    """Add the bots. `taken` has the platforms of this import's earlier souls, which a dry run does not write down."""
    for name, chat in profile.chats.items():
        with profile.left.leaving(f"chat: {name}"):
            if chat.platform in taken:
                raise _one_bot(chat.platform, taken[chat.platform])
            _add_chat(to, chat, report)
            report.chats.append(chat.platform)


def add_servers(to: Target, profile: Profile, report: Report) -> list[str]:
    """Add the servers, and give those of their tools that the soul is offered."""
    tools, used = [], {name for each in profile.all_toolsets for name in profile.toolsets.servers_in(each)}
    for server in profile.servers.values():
        with profile.left.leaving(f"MCP server: {server.name}"):
            report.servers.append(name := _add_server(to, server))
            if server.missing_program:
                place = f"`command` and `read` in [mcp.servers.{name}]"
                report.notes.append(f"{server.missing_program} is not installed system-wide; check {place}.")
            _offer_reach(to, profile, name, server, report)
            found = _tools(to, name, server, report)
            tools += found if server.name in used else []
    return tools


def _add_chat(to: Target, chat: ImportedChat, report: Report) -> None:
    platform, key = chat.platform, ("gateway", chat.platform)
    if present := to.settings.gateway.platforms.get(platform):
        if not chat.secrets.items() <= to.store.read().items():
            raise _one_bot(platform, present.soul)
    elif f"chat {platform}" in to.carried:
        raise ZooError("it was imported before, and has been removed since")
    else:
        to.keep_secrets(chat.secrets)
        to.set({(*key, name): value for name, value in (chat.settings | {"soul": to.soul}).items()})
    to.carried[f"chat {platform}"] = ""
    if present and (present.operator or present.soul != to.soul):
        return
    if chat.operator:
        meaning = f"{platform} user {chat.operator} is paired as you, and can ask and approve anything"
        report.grants.append(Grant((*key, "operator"), chat.operator, meaning))
    elif not present:
        report.notes.append(f"After `zoo up`, pair your own account: zoo gateway pair {platform}")


def _one_bot(platform: str, soul: str) -> ZooError:
    return ZooError(f"the Zoo has one bot on {platform}, which is {soul}'s; this soul's jobs deliver by that one")


def _add_server(to: Target, server: ImportedServer) -> str:
    """Add a server, and give its name. Profiles share one only if its secrets are the same too."""
    known, record = to.settings.mcp.servers, f"server {server.name}"
    if record in to.carried:
        if to.carried[record] not in known:
            raise ZooError("it was imported before, and has been removed since")
        return to.carried[record]
    choices = chain([server.slug], (f"{server.slug[: 23 - len(str(number))]}-{number}" for number in count(2)))
    name = next(name for name in choices if name not in known or _is_same(to, name, known[name], server))
    if name not in known:
        names = {variable: f"{secret_name(name)}.{variable}" for variable in server.secrets}
        fields = server.settings.model_dump(exclude_defaults=True) | ({"secrets": names} if names else {})
        to.set({("mcp", "servers", name, key): value for key, value in fields.items()})
        to.keep_secrets({names[variable]: value for variable, value in server.secrets.items()})
        if server.token and server.settings.url:
            to.keep_secrets({secret_name(name): Login(url=server.settings.url, access=server.token).model_dump_json()})
    to.carried[record] = name
    return name


def _is_same(to: Target, name: str, present: McpServer, server: ImportedServer) -> bool:
    stored, wanted = to.store.read(), server.settings
    login = Login.from_secret(stored.get(secret_name(name), ""), present.url or "")
    secrets = {variable: stored.get(secret) for variable, secret in present.secrets.items()}
    has = (present.command, present.url, present.env, secrets, login.access if login else "")
    return has == (wanted.command, wanted.url, wanted.env, server.secrets, server.token)


def _offer_reach(to: Target, profile: Profile, name: str, server: ImportedServer, report: Report) -> None:
    present, key = to.settings.mcp.servers.get(name, server.settings), ("mcp", "servers", name)
    if present.command and not present.network:
        report.grants.append(Grant((*key, "network"), True, f"the MCP server {name} may use the whole network"))
    new = []
    for folder in server.folders:
        if why := refusals({name: folder}, to.home, to.roots).get(name):
            profile.left[f"MCP server: {server.name}'s {folder}"] = f"no server may be given this folder: {why}"
        elif folder not in present.read + present.write:
            new.append(folder)
    if new:
        meaning = f"the MCP server {name} may change {', '.join(new)}"
        report.grants.append(Grant((*key, "write"), present.write + new, meaning))


def _tools(to: Target, name: str, server: ImportedServer, report: Report) -> list[str]:
    """Give the tools that Hermes lists for a server, or else those that the operator has approved since."""
    approved = []
    if to.roots.database.exists():
        with closing(Database(to.roots.database, readonly=True)) as db:
            approved = sorted(path for path in approved_tools(db) if path.startswith(f"{name}/"))
    if not approved:
        login = f"zoo mcp login {name} && " if server.signs_in else ""
        again = "" if server.include else ", and import again with --grant"
        report.notes.append(
            f"After `zoo up`, read and accept the tools of {name}: `{login}zoo mcp approve {name}`{again}."
        )
    if server.include:
        return [f"{name}/{tool}" for tool in server.include]
    return [path for path in approved if path.partition("/")[2] not in server.exclude]
