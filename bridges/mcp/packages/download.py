"""Downloads a server's package into a folder.

A package's install scripts run here. So the sandbox can read from the registry and nothing else, and has none of the
server's files, variables or secrets.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from bridges.host import fetch, hosts
from bridges.host.outer_proxy import proxy_for
from bridges.host.sandboxes import PATH, Finished, Mount, Program, Proxies, Sandboxes
from bridges.mcp.labels import party
from bridges.mcp.packages.commands import INDEX_OPTIONS, Launch
from bridges.mcp.packages.registries import OperatorSettings
from bridges.mcp.packages.toolchains import Toolchain
from bridges.mcp.settings import McpServer
from zoolib.aio import first
from zoolib.errors import ZooError
from zoolib.folder import Folder
from zoolib.text import one_line

PACKAGE = "/package"  # Where each sandbox shows the folder.
PROGRAMS = {"npm": "node_modules/.bin", "uv": "bin"}  # Beneath it.
DOWNLOAD_SECONDS = 900
LOOK_SECONDS = 60
SCRATCH_MB = 2048
MAX_PACKAGE_BYTES = 10 << 30  # With all that it depends on. PyTorch alone takes several GiB.
MEASURE_SECONDS = 1
MAX_MANIFEST_BYTES = 1 << 20
_INSTALL = {"npm": ["install", "--prefix", PACKAGE, "--no-fund", "--loglevel=error"], "uv": ["tool", "install"]}
_VARIABLES = {
    "npm_config_fetch_retries": "1",
    "npm_config_fetch_retry_mintimeout": "200",  # Its own pauses come to over a minute.
    "UV_HTTP_RETRIES": "1",
    "UV_TOOL_DIR": f"{PACKAGE}/tools",
    "UV_TOOL_BIN_DIR": f"{PACKAGE}/bin",
    "UV_CACHE_DIR": f"{PACKAGE}/.cache",  # On the disk, and beside the files that link to it.
    "UV_COMPILE_BYTECODE": "1",  # The folder is read-only afterwards.
}


@dataclass(frozen=True)
class Download:
    sandboxes: Sandboxes
    proxies: Proxies
    name: str
    server: McpServer
    launch: Launch
    toolchain: Toolchain

    async def into(self, folder: Path) -> str:
        """Fill an empty folder, and return the name of the program to run."""
        launch = self.launch
        settings = OperatorSettings(self.sandboxes, self.toolchain, launch, {**os.environ, **self.server.env})
        registries = await settings.registries()
        options = [word for option in launch.options if option[0] not in INDEX_OPTIONS for word in option]
        named = re.findall(r"https?://[^\s,]+", " ".join([*launch.packages, *options]))
        entries = [*await _entries(registries.urls), *map(_entry, named), *self.server.download_hosts]
        if launch.manager == "uv":
            entries += await self._file_hosts(registries.urls, entries)
        program = Program(
            [*self.toolchain.manager, *_INSTALL[launch.manager], *options, "--", *launch.packages],
            [Mount(folder, PACKAGE, writable=True)],
            {name: value for name, value in (_VARIABLES | registries.environment).items() if value},
            scratch_mb=SCRATCH_MB,
        )
        running = asyncio.create_task(self._run(self.toolchain.added_to(program), entries, DOWNLOAD_SECONDS))
        try:
            done = await first(running, _watch_size(folder))
        finally:
            await asyncio.wait([running])  # Nothing may write to the folder once the caller removes it.
        if done.status != 0:
            raise ZooError(_why(done, registries.urls[0]))
        if not await _check_size(folder):
            raise ZooError("it has made a folder that cannot be read, so its size is not known")
        return _program_in(Folder(folder), launch)

    async def _file_hosts(self, indexes: list[str], entries: list[str]) -> list[str]:
        names = {re.sub(r"[^a-z0-9]+", "-", self.launch.name.lower()), "setuptools"}
        pages = [f"{index.rstrip('/')}/{name}/" for index in indexes for name in sorted(names)]
        script = Path(__file__).parents[1] / "worker/file_hosts.py"
        done = await self._run(Program([sys.executable, "-I", str(script), *pages], python=True), entries, LOOK_SECONDS)
        found = {_entry(url) for url in re.findall(r"^https?://[\w.-]+(?::\d{1,4})?$", done.output, re.MULTILINE)}
        return [entry for entry in sorted(found) if not _is_address(entry.partition(":")[0])]

    async def _run(self, program: Program, entries: list[str], seconds: float) -> Finished:
        setting = f"mcp.servers.{self.name}"
        program = replace(program, memory_mb=max(self.server.memory_mb, 2048), memory_setting=f"{setting}.memory_mb")
        entries = list(dict.fromkeys(entries))
        program = await self.proxies.for_list(program, party(self.name), entries, f"{setting}.download_hosts")
        return await self.sandboxes.run(program, seconds)


async def _watch_size(folder: Path) -> None:
    while True:
        await asyncio.sleep(MEASURE_SECONDS)
        await _check_size(folder)


async def _check_size(folder: Path) -> bool:
    """Refuse a folder that takes too much of its disk, and say whether all of it could be measured."""
    command, environment = ["du", "-skx", str(folder)], {"PATH": ":".join(PATH)}
    measured = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, errors="replace", env=environment
    )
    if measured.stdout and int(measured.stdout.split()[0]) << 10 > MAX_PACKAGE_BYTES:
        fix = "install it yourself, and name its program in place of npx or uvx"
        raise ZooError(f"it takes more than {MAX_PACKAGE_BYTES >> 20:,} MiB on the disk; {fix}")
    return measured.returncode == 0


async def _entries(urls: Iterable[str]) -> list[str]:
    """List the registries' hosts. The operator has named them, so they may be on a private network."""
    entries: list[str] = []
    for url in dict.fromkeys(urls):
        place = hosts.parse_entry(_entry(url))
        try:
            addresses = [] if proxy_for(url, "") else await fetch.resolve(place.host)
        except ZooError as error:
            if not entries:
                raise ZooError(f"its registry is out of reach, since {error}; check the network") from None
            addresses = []
        private = (address for address in addresses if not hosts.is_public(ip_address(address)))
        entries += [str(place), *(str(place._replace(host=address)) for address in private)]
    return entries


def _entry(url: str) -> str:
    try:
        return str(hosts.parse_entry(urlsplit(url).netloc.rpartition("@")[2]))
    except ValueError as error:
        raise ZooError(str(error)) from None


def _is_address(host: str) -> bool:
    return host == "localhost" or hosts.address_of(host) is not None


def _why(done: Finished, registry: str) -> str:
    if done.status is None:
        return f"it took more than {DOWNLOAD_SECONDS} s"
    if refusals := re.findall(r"^\[network: (.*)\]$", done.output, re.MULTILINE):
        return one_line(refusals[0], 600)
    if re.search(r"\bE40[13]\b|401 Unauthorized|403 Forbidden", done.output):
        return f"its registry wants a login; store one with `zoo secrets set registry --host {_entry(registry)}`"
    lines = (line.removeprefix("npm error") for line in done.output.splitlines() if "A complete log" not in line)
    words = " ".join(" ".join(lines).split())
    return one_line(words if len(words) < 500 else f"{words[:250]} … {words[-250:]}", 600)


def _program_in(folder: Folder, launch: Launch) -> str:
    """Choose as the launcher would: the program that was named, a package's only one, or the one of its name."""
    if launch.program:
        return launch.program
    wanted, programs = launch.name, []
    with suppress(ZooError, OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        if launch.manager == "uv":
            programs = folder.names("bin")
        else:
            (package,) = json.loads(folder.read("package.json", MAX_MANIFEST_BYTES))["dependencies"]
            named = json.loads(folder.read(f"node_modules/{package}/package.json", MAX_MANIFEST_BYTES))["bin"]
            wanted = package.rpartition("/")[2]
            by_file = {named: wanted} if isinstance(named, str) else {file: name for name, file in named.items()}
            programs = [wanted] if isinstance(named, dict) and wanted in named else list(by_file.values())
    if wanted in programs or len(programs) == 1:
        return wanted if wanted in programs else programs[0].rpartition("/")[2]
    if not programs:
        raise ZooError("it has no program to run; check the package's name")
    option = "--package" if launch.manager == "npm" else "--from"
    raise ZooError(f"it has the programs {one_line(', '.join(programs))}; name one after `{option} PACKAGE`")
