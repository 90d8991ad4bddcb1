"""A soul's process. It keeps nothing that Prime does not have, and exits when its bridge closes."""

import asyncio
import logging
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

from bridges.host import calling
from bridges.host.messages import Json, Order
from bridges.host.operations import (
    CANCEL,
    DELIVER,
    HEARTBEAT,
    KEY,
    PING,
    REPLAY,
)
from bridges.host.result import ReplayResult, Result
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Ref, Vat
from bus.client import Client
from identities.keys import Key
from souls.hermes.turn import interrupt
from souls.perform import perform
from souls.powers import Powers
from souls.recording import Player, Recorder
from zoolib.errors import Busy, ZooError

log = logging.getLogger(__name__)
for _logger in (logging.getLogger("souls"), log):  # Before any fork: this writes to every logger there is.
    _logger.setLevel(logging.INFO)


class Soul:
    """Serves Prime's calls and sends the heartbeat on the event loop, while one other thread does the work."""

    def __init__(self, name: str, key: Key, powerbox: Ref) -> None:
        self._name, self._key, self._powerbox = name, key, powerbox
        handlers = {
            **DELIVER.handler(self._deliver),
            **REPLAY.handler(self._replay),
            **CANCEL.handler(self._cancel),
            **PING.handler(self._ping),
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
                    interval = await asyncio.wait_for(self._wire.call(HEARTBEAT.name), 5)
                    await asyncio.wait_for(self._beat_now.wait(), interval)

    async def _deliver(self, order: Order) -> Json:
        if self._powers:
            raise Busy(f"{self._name} is still at work")
        recorder = Recorder(order)
        self._powers = Powers(self._name, self._key, self._powerbox, self._wire, order, recorder)
        try:
            result = await self._perform(self._powers, order)
        finally:
            self._powers = None
        if order["kind"] != "notice" or result.error is not None:
            log.info("run %s (%s): %s", order["run"], order["kind"], "ok" if result.error is None else result.error)
        result.tape = recorder.packed()
        return result.model_dump(exclude_unset=True, warnings=False)  # Prime judges what a duty put in it.

    async def _replay(self, packed: str) -> Json:
        player = Player(packed)
        powers = Powers(self._name, self._key, self._powerbox, self._wire, player.order, player)
        result = await self._perform(powers, player.order)
        error = result.problem if result.error is None else result.error
        return ReplayResult(reply=result.reply, error=error, steps=player.steps()).model_dump()

    async def _perform(self, powers: Powers, order: Order) -> Result:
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
        soul = Soul(name, Key.parse(await calling.call(powerbox, KEY.name, None)), powerbox)
        log.info("%s is awake", name)
        await soul.live()

    tasks = [asyncio.ensure_future(link.serve()), asyncio.ensure_future(live())]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return str(done.pop().result())


def main(name: str) -> NoReturn:
    """Run a soul until its bridge closes. Its two sockets must lie in the working directory."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    try:
        log.info("the bridge closed: %s", asyncio.new_event_loop().run_until_complete(_run(name)))
    except (OSError, ZooError) as error:
        log.error("%s cannot reach Prime: %s. Start souls with `zoo start`.", name, error)
    except BaseException:
        log.exception("%s crashed", name)
    os._exit(1)  # A duty may still be running, and must not keep the process alive.


if __name__ == "__main__":
    main(sys.argv[1])
