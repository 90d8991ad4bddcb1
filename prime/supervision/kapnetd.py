"""Starts kapnetd under supervisord, or takes over the one that the last Prime left."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

from bridges.host.paths import Home, Roots
from bridges.kapnet.client import is_live
from bridges.kapnet.service import START_SECONDS
from prime.home import losses
from prime.supervision.rpc import Process, Supervisord
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.folder import Folder

PROGRAM = "kapnetd"


@dataclass(eq=False)
class Kapnetd:
    home: Home
    roots: Roots
    clock: Clock
    supervisord: Supervisord

    async def start(self, socket: Path) -> Process:
        left_by_last_prime = (await self.supervisord.running()).get(PROGRAM)
        if is_live(socket):
            if left_by_last_prime:
                return Process(left_by_last_prime)
            raise ZooError(f"another daemon is live on {socket} and is left alone; to use it, set kapnet.socket to it")
        losses.require_whole(self.roots)
        places = {"socket": str(socket), "database": str(self.roots.private / losses.BRAID)}
        Folder(self.home.run, 0o600).write(f"{PROGRAM}.json", json.dumps(places).encode(), sync=False)
        self.supervisord.declare({PROGRAM: f"bridges.kapnet.daemon {PROGRAM}.json"})
        process, give_up = await self.supervisord.start(PROGRAM), self.clock.steady() + START_SECONDS
        while not is_live(socket):
            if process.ended.is_set() or self.clock.steady() > give_up:
                process.kill()
                raise ZooError(f"kapnetd cannot be started; see {self.roots.logs / PROGRAM}.log")
            await asyncio.sleep(0.02)
        losses.remember(self.roots)
        return process
