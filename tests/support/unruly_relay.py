"""nostr-sdk's relay, in a process that can be killed, behind a front that repeats and reorders its events."""

import asyncio
import logging
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support.nostr import free_port, listens, local_relay, until


class UnrulyRelay:
    """It keeps events in memory only, so a kill loses them all."""

    def __init__(self):
        self._port, self._lives = free_port(), 0
        self.url = f"ws://127.0.0.1:{self._port}"

    def start(self):
        self._lives += 1
        command = [sys.executable, "-m", "tests.support.unruly_relay", str(self._port), str(self._lives)]
        self._process = subprocess.Popen(command, cwd=Path(__file__).parents[2])
        until(lambda: listens(self._port))
        return self

    def kill(self):
        self._process.kill()
        self._process.wait()


async def _front(port, behind, chance):
    async def late(client, message):
        await asyncio.sleep(chance.uniform(0, 0.3))
        await client.send(message)

    async def up(client, relay):
        async for message in client:
            await relay.send(message)
        await relay.close()

    async def attend(client):
        with suppress(ExceptionGroup, ConnectionClosed):
            async with connect(behind, proxy=None) as relay, asyncio.TaskGroup() as tasks:
                tasks.create_task(up(client, relay))
                async for message in relay:
                    if not message.startswith('["EVENT"'):
                        await client.send(message)
                        continue
                    for _ in range(chance.choice((1, 2, 3))):
                        tasks.create_task(late(client, message))

    async with serve(attend, "127.0.0.1", port) as server:
        await server.serve_forever()


if __name__ == "__main__":
    logging.disable()  # A probe of the port is no failed handshake worth a traceback.
    with local_relay() as url:
        asyncio.run(_front(int(sys.argv[1]), url, random.Random(sys.argv[2])))
