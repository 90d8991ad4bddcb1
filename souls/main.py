"""A soul's process. It keeps nothing that Prime does not have, and exits when its bridge closes."""

import asyncio
import logging
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

from bridges.host import calling
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Ref, Vat
from bus.client import Client
from bus.wire import Handler
from identities.keys import Key
from souls.hermes.turn import interrupt
from souls.perform import perform
from souls.powers import Powers
from souls.recording import Player, Recorder
from zoolib.errors import Busy, ZooError

log = logging.getLogger(__name__)


class Soul:
    """The event loop carries the wires and the heartbeat. One other thread does the work."""

    def __init__(self, name: str, key: Key, powerbox: Ref) -> None:
        self._name, self._key, self._powerbox = name, key, powerbox
        handlers: dict[str, Handler] = {
            "deliver": self._deliver,
            "replay": self._replay,
            "cancel": self._cancel,
            "ping": self._ping,
        }
        self._wire = Client("bus.sock", handlers)
        self._worker = ThreadPoolExecutor(1, "work")
        self._powers: Powers | None = None
        self._beat_now = asyncio.Event()

    async def live(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._wire.serve())
            while True:
                self._beat_now.clear()
                with suppress(TimeoutError):
                    interval = await asyncio.wait_for(self._wire.call("heartbeat"), 5)
                    await asyncio.wait_for(self._beat_now.wait(), interval)

    async def _deliver(self, order: dict[str, Any]) -> object:
        if self._powers:
            raise Busy(f"{self._name} is still at work")
        tape = Recorder(order)
        self._powers = Powers(self._name, self._key, self._powerbox, self._wire, order, tape)
        try:
            result = await self._perform(self._powers, order)
        finally:
            self._powers = None
        if order["kind"] != "notice" or "error" in result:
            log.info("run %s (%s): %s", order["run"], order["kind"], result.get("error", "ok"))
        return result | {"tape": tape.packed()}

    async def _replay(self, packed: str) -> object:
        tape = Player(packed)
        result = await self._perform(
            Powers(self._name, self._key, self._powerbox, self._wire, tape.order, tape), tape.order
        )
        return {
            "reply": result.get("reply", ""),
            "error": result.get("error", result.get("problem")),
            "steps": tape.steps(),
        }

    async def _perform(self, powers: Powers, order: dict[str, Any]) -> dict[str, Any]:
        return await asyncio.wrap_future(self._worker.submit(perform, self._name, powers, order))

    async def _cancel(self, _: object) -> None:
        if self._powers:
            self._powers.cancelled.set()
            interrupt()

    async def _ping(self, _: object) -> str:
        self._beat_now.set()  # Its answer brings the current interval.
        return self._name


async def _run(name: str) -> str:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect("bridge.sock")
    link = await Link.over(connection, Vat())

    async def live() -> None:
        powerbox = await link.fetch(calling.POWERBOX)
        soul = Soul(name, Key.parse(await calling.call(powerbox, "key", None)), powerbox)
        log.info("%s is awake", name)
        await soul.live()

    tasks = [asyncio.ensure_future(link.serve()), asyncio.ensure_future(live())]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return str(done.pop().result())


def main(name: str) -> NoReturn:
    """Expects the soul's two sockets in the working directory."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING, force=True)
    logging.getLogger("souls").setLevel(logging.INFO)
    log.setLevel(logging.INFO)
    try:
        log.info("the bridge closed: %s", asyncio.new_event_loop().run_until_complete(_run(name)))
    except (OSError, ZooError) as error:
        log.error("%s cannot reach Prime: %s. Start souls with `zoo start`.", name, error)
    except BaseException:
        log.exception("%s crashed", name)
    os._exit(1)  # A duty may still be running, and must not keep the process alive.


if __name__ == "__main__":
    main(sys.argv[1])
