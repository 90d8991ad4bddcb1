"""Keeps each server's downloaded package in the Zoo's cache, and gives the program that runs from it."""

import asyncio
import hashlib
import secrets
import shutil
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Thread

from bridges.host.sandboxes import PATH, Mount, Program, Proxies, Sandboxes
from bridges.mcp.packages.commands import Launch, parse_launch
from bridges.mcp.packages.toolchains import node_at, toolchain_for
from bridges.mcp.settings import McpServer
from zoolib.errors import ZooError
from zoolib.folder import Folder


@dataclass(eq=False)
class Packages:
    root: Path  # NAME/KEY holds `files`, and once those are whole, `program`.
    sandboxes: Sandboxes
    proxies: Proxies

    def __post_init__(self) -> None:
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def fetch(self, name: str, server: McpServer, *, anew: bool = False) -> None:
        """Download what a server's command names, unless that is here. A failure leaves the former download."""
        from bridges.mcp.packages.download import Download

        if not (launch := _launch_of(server)):
            if anew:
                raise ZooError("its command is not one of npx or uvx, so there is nothing to download")
            return
        async with self._turns[name]:
            folder = self._folder(name, launch)
            if (folder / "program").exists() and not anew:
                return
            download = Download(self.sandboxes, self.proxies, name, server, launch, toolchain_for(launch))
            stage = self.root / name / secrets.token_hex(8)
            try:
                (stage / "files").mkdir(parents=True)
                Folder(stage).write("program", (await download.into(stage / "files")).encode())
                self._discard(stage / "files/.cache", *(old for old in stage.parent.iterdir() if old != stage))
                stage.rename(folder)
            except (ZooError, OSError) as error:
                raise ZooError(f"{launch.packages[0][:100]} could not be downloaded: {error}") from None
            finally:
                self._discard(stage)

    def added_to(self, program: Program, name: str, server: McpServer) -> Program:
        """Make a server's program run its download, which it cannot change, or the operator's Node."""
        from bridges.mcp.packages.download import PACKAGE, PROGRAMS

        if Path(server.command[0]).name == "node":
            node = node_at(server.command[0])
            return node.added_to(replace(program, command=[*node.manager, *server.command[1:]]))
        if not (launch := _launch_of(server)):
            return program
        folder = self._folder(name, launch)
        command = launch.command((folder / "program").read_text())
        program = replace(program, command=command, mounts=[*program.mounts, Mount(folder / "files", PACKAGE)])
        own = [f"{PACKAGE}/tools/{each.name}/bin" for each in (folder / "files").glob("tools/[!.]*")]
        return toolchain_for(launch).added_to(program, f"{PACKAGE}/{PROGRAMS[launch.manager]}", *own)

    def keep_only(self, names: Collection[str]) -> None:
        self._discard(*(folder for folder in self.root.glob("*") if folder.name not in names))

    def _folder(self, name: str, launch: Launch) -> Path:
        basis = launch.packages, launch.options, launch.program, toolchain_for(launch).runtime
        return self.root / name / hashlib.sha256(repr(basis).encode()).hexdigest()[:24]

    def _discard(self, *folders: Path) -> None:
        """Take folders away at once, and delete their many files off the event loop."""
        for folder in folders:
            with suppress(FileNotFoundError):
                gone = folder.rename(self.root / f".{secrets.token_hex(8)}")
                Thread(target=shutil.rmtree, args=(gone, True), daemon=True).start()


def _launch_of(server: McpServer) -> Launch | None:
    """Read a server's command. Like npx itself, prefer a program that is installed for the whole system."""
    launch = parse_launch(server.command)
    if launch and launch.manager == "npm" and not launch.program and "/" not in launch.packages[0]:
        found = shutil.which(launch.packages[0], path=":".join(PATH))
        return None if found and "node_modules" in Path(found).resolve().parts else launch
    return launch
