"""Connects to the MCP servers of zoo.toml. None is started or dialled until a call or the operator needs it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bridges.authority.audit import Audit
from bridges.declare import Exit
from bridges.flow.service import Flow
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.extras import require_extra
from bridges.host.messages import Json
from bridges.host.paths import Home, Roots
from bridges.host.sandboxes import Mount, Program, Proxies, Sandboxes
from bridges.host.service import Service
from bridges.mcp.api import Definition, Illustrated, McpApi, ToolInfo
from bridges.mcp.capability import Servers, require_approved
from bridges.mcp.catalog import Catalog, Tool
from bridges.mcp.labels import FileLabels, ServerLabels, authors, data_of, is_offline, party
from bridges.mcp.packages.store import Packages
from bridges.mcp.settings import McpServer, McpSettings
from bridges.run import Run
from bus.signal import OPERATOR
from identities.secrets import Mask
from identities.vault import Secrets
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError, suggestion

if TYPE_CHECKING:
    from bridges.mcp.client import Client
    from bridges.mcp.links import Link
    from bridges.mcp.login import Login
    from bridges.mcp.process import ClientProcess

STOP_SECONDS = 3


@dataclass(eq=False)
class McpServers(Service, McpApi, Servers):
    settings: Config[McpSettings]
    home: Home
    roots: Roots
    db: Database
    clock: Clock
    alerts: Alerts
    mask: Mask
    secrets: Secrets
    audit: Audit
    sandboxes: Sandboxes
    proxies: Proxies
    flow: Flow
    files: FileLabels

    def __post_init__(self) -> None:
        self.catalog = Catalog(self.db)
        self._labels = ServerLabels(self.db)
        self._packages = Packages(self.home.cache / "mcp", self.sandboxes, self.proxies)
        self._clients: dict[str, tuple[object, Client]] = {}  # Each with what it was made from.
        self._lives: set[asyncio.Task[str]] = set()
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def serve(self) -> None:
        """Wait for Prime's end, and then let each client store a token that it is refreshing."""
        try:
            await asyncio.Future()
        finally:
            for _, client in self._clients.values():
                client.retire()
            if self._lives:
                await asyncio.wait(self._lives, timeout=STOP_SECONDS)

    def commit(self) -> None:
        self.catalog.keep_only(self._servers)
        self._packages.keep_only(self._servers)
        self._labels.keep_only(self._servers.values())
        for name, (basis, client) in list(self._clients.items()):
            if name not in self._servers or basis != self._basis(name):
                client.retire()
                del self._clients[name]
        for alert in self.alerts.open():
            if alert["cause"].startswith("mcp:") and alert["cause"].split(":")[1] not in self._servers:
                self.alerts.clear(alert["cause"])

    def way_out(self, server: str) -> Exit | None:
        return self._labels.way_out(server, self._servers[server]) if server in self._servers else Exit(party(server))

    async def call(self, run: Run, tool: Tool, arguments: Json) -> str | Illustrated:
        """Call a tool. The run gets the labels of all that the server could pass on, in a result or in an error."""
        from bridges.mcp.calls import ToolCall

        def check(listed: dict[str, Definition], process: "ClientProcess") -> None:
            self._observe(tool.server, listed)
            require_approved(self.catalog.tools.get(tool.path))
            self._labels.note_told(server, told)
            if is_offline(server):
                process.told |= told
                run.seen.add(process.told)
            if run.seen.labels.outside and not process.writes_outside:
                self.files.writing(run.seen.labels, server.write, process.life)
                process.writes_outside = True

        client = await self._ready_client(tool.server)
        server, told = self._servers[tool.server], run.seen.labels
        for author in authors(tool.server, self._servers):
            run.seen.add(self.flow.words_of(run.soul, author))
        run.seen.add(self._labels.of_files(server))
        try:
            async with self.files.reading(run.seen, data_of(server)):
                with self._watching(tool.server):
                    return await client.call(ToolCall(tool.name, arguments), check)
        finally:
            run.seen.add(self._labels.of_files(server))

    async def mcp_tools(self, server: str) -> list[ToolInfo]:
        client = await self._ready_client(server)
        with self._watching(server):
            self._observe(server, await client.tools())
        return [tool.as_json() for tool in self.catalog.of(server)]

    async def mcp_update(self, server: str) -> None:
        await self._packages.fetch(server, self._server(server), anew=True)
        if server in self._clients:
            self._clients.pop(server)[1].retire()

    async def mcp_approve(self, fingerprints: dict[str, str]) -> None:
        for tool in self.catalog.approve(fingerprints):
            self.audit.record(OPERATOR, "approved", "mcp", tool.path, f"its definition {tool.fingerprint}")
            self._report_changes(tool.server)
        await self.db.synced()

    @property
    def _servers(self) -> Mapping[str, McpServer]:
        return self.settings().servers

    def _observe(self, name: str, listed: dict[str, Definition]) -> None:
        if name in self._servers:
            self.catalog.observe(name, listed)
            self.alerts.clear(f"mcp:{name}")
            self._report_changes(name)

    def _report_changes(self, name: str) -> None:
        if changed := ", ".join(tool.name for tool in self.catalog.of(name) if tool.state == "changed"):
            text = f"Read and accept it with `zoo mcp approve {name}`. Until then these are denied: {changed}"
            self.alerts.hold(f"mcp:{name}:changed", f"The MCP server {name} has changed what it says. {text}")
        else:
            self.alerts.clear(f"mcp:{name}:changed")

    @contextmanager
    def _watching(self, name: str) -> Iterator[None]:
        from bridges.mcp.client import Unreachable

        try:
            yield
        except Unreachable as error:
            if name in self._servers:
                self.alerts.hold(f"mcp:{name}", str(error), seconds=86400, private=True)
            raise

    def _server(self, name: str) -> McpServer:
        require_extra("mcp", "mcp")
        if name not in self._servers:
            raise UsageError(f"there is no MCP server {name[:40]!r}. {suggestion(name[:40], self._servers)}")
        return self._servers[name]

    async def _ready_client(self, name: str) -> "Client":
        """Give a server's client once its package is here. A download does not count against any call's time."""
        from bridges.mcp.client import Client, Unreachable

        server = self._server(name)
        with self._watching(name):
            try:
                await self._packages.fetch(name, server)
            except ZooError as error:
                raise Unreachable(f"the MCP server {name} failed: {self.mask.within(str(error))}") from None
        server = self._server(name)
        if name not in self._clients:
            client = Client(name, server.timeout_seconds, partial(self._start, name, server), self.clock, self.mask)
            self._clients[name] = self._basis(name), client
        return self._clients[name][1]

    def _basis(self, name: str) -> object:
        login = self._login(name, server := self._servers[name])
        return server, login and login.id, [self.secrets.get(secret) for secret in server.secrets.values()]

    def _start(self, name: str, server: McpServer) -> "ClientProcess":
        from bridges.mcp.process import ClientProcess

        process = ClientProcess(self.sandboxes, partial(self._link, name, server))
        self._lives.add(process.life)
        process.life.add_done_callback(self._lives.discard)
        return process

    @asynccontextmanager
    async def _link(self, name: str, server: McpServer) -> AsyncIterator["Link"]:
        """Link a client once the server's last one has ended. Two would each spend the other's refresh token."""
        from bridges.mcp.links import to_program, to_url

        async with self._turns[name]:
            if server.url:
                linking = to_url(self.sandboxes, name, server.url, self._login(name, server), partial(self._keep, name))
            else:
                program, setting = self._program(name, server), f"mcp.servers.{name}.network"
                if server.network and isinstance(server.network, list):
                    program = await self.proxies.for_list(program, party(name), server.network, setting)
                linking = to_program(self.sandboxes, name, program)
            async with linking as link:
                yield link

    def _program(self, name: str, server: McpServer) -> Program:
        mounts = [Mount(Path(path), path, path in server.write) for path in sorted({*server.read, *server.write})]
        for mount in mounts:
            self._check_mount(mount)
        environment = server.env | {variable: self._value(each, server) for variable, each in server.secrets.items()}
        program = Program(
            server.command,
            mounts,
            environment,
            network=server.network is True,
            python=True,
            memory_mb=server.memory_mb,
            memory_setting=f"mcp.servers.{name}.memory_mb",
        )
        return self._packages.added_to(program, name, server)

    def _value(self, secret: str, server: McpServer) -> str:
        """Give a secret for a program. One that is bound to a host stays here, and the proxy attaches it."""
        if secret in self.secrets:
            return self.secrets[secret]
        if placeholder := self.proxies.placeholder(secret, server.network if isinstance(server.network, list) else []):
            return placeholder
        raise ZooError(f"it needs a secret that is not stored; run `zoo secrets set {secret}`")

    def _check_mount(self, mount: Mount) -> None:
        real = mount.source.resolve()
        if not real.exists():
            raise ZooError(f"{mount.source} does not exist; make it, or take it out of the server's settings")
        for own in (self.home.root, *astuple(self.roots)):
            if real.is_relative_to(own.resolve()) or own.resolve().is_relative_to(real):
                raise ZooError(f"{mount.source} overlaps the Zoo's own {own}; give the server a folder apart from it")

    def _login(self, name: str, server: McpServer) -> "Login | None":
        from bridges.mcp.login import Login, secret_name

        return Login.from_secret(self.secrets.get(secret_name(name), ""), server.url or "")

    async def _keep(self, name: str, login: "Login") -> None:
        from bridges.mcp.login import secret_name

        if name in self._servers and (stored := self._login(name, self._servers[name])) and stored.id == login.id:
            await self.secrets.put(secret_name(name), login.model_dump_json())
