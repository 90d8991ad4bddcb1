"""The process of one chat platform. It keeps nothing, and exits when its adapter or its link to Prime fails."""

import asyncio
import logging
import os
import sys
import time
from typing import Any, NoReturn

from bridges.gateway.platforms import EXCHANGE, MAX_TEXT_CHARS, AdapterConfig
from bridges.host import calling
from bridges.host.pipes import PipeConnection
from bridges.ocapn.locators import Peer
from bridges.ocapn.vat import Ref, Vat, methods
from souls.hermes import platforms
from zoolib.errors import ZooError
from zoolib.text import cut

LOOK_SECONDS = 0.5
OFFLINE_SECONDS = 300


class _LastError(logging.Handler):
    """Keeps the latest logged error, since an adapter that cannot connect says why only in its log."""

    text = "its adapter gave no reason"

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


class Host:
    def __init__(self, platform: str, vat: Vat, exchange: Ref) -> None:
        self._platform, self._vat, self._exchange = platform, vat, exchange
        self._error = _LastError(logging.ERROR)
        logging.basicConfig(handlers=[self._error], force=True)

    async def live(self) -> str:
        """Run the adapter until it fails, and say why it did."""
        sender = self._vat.spawn(methods({"send": lambda packed: calling.answer(self._send(calling.unpack(packed)))}))
        config: AdapterConfig = await calling.call(self._exchange, "attach", None, sender)
        self._adapter = adapter = platforms.build(self._platform, config, self._hear)
        if not await adapter.connect(is_reconnect=True):  # So that Telegram keeps what came meanwhile.
            return str(adapter.fatal_error_message or self._error.text)
        was_online, last_online = False, time.monotonic()
        while not adapter.has_fatal_error and time.monotonic() < last_online + OFFLINE_SECONDS:
            if (is_online := platforms.is_online(adapter)) != was_online:
                await calling.call(self._exchange, "presence", was_online := is_online)
            last_online = time.monotonic() if is_online else last_online
            await asyncio.sleep(LOOK_SECONDS)
        return str(adapter.fatal_error_message or f"it has been offline for {OFFLINE_SECONDS} s")

    async def _hear(self, event: Any) -> None:
        source = event.source
        if (
            source.chat_type == "dm"
            and source.user_id
            and event.text
            and event.message_type.value in ("text", "command")
        ):
            heard = {"id": str(event.message_id), "sender": str(source.user_id), "chat": str(source.chat_id)}
            heard |= {"name": (source.user_name or "")[:128], "text": cut(event.text, MAX_TEXT_CHARS)}
            await calling.call(self._exchange, "heard", heard | {"written": event.timestamp.timestamp()})

    async def _send(self, message: dict[str, Any]) -> None:
        result = await self._adapter.send(message["chat"], message["text"], reply_to=message["reply_to"])
        if not result.success:
            raise ZooError(str(result.error))


async def _run(platform: str, wire: int) -> str:
    loop, reader, vat = asyncio.get_running_loop(), asyncio.StreamReader(), Vat()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin.buffer)
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(wire, "wb"))
    link = PipeConnection(reader, writer).link(vat, Peer(platform, "adapter"))
    tasks = [asyncio.ensure_future(work) for work in (link.serve(), Host(platform, vat, link.fetch(EXCHANGE)).live())]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return done.pop().result()


def main(platform: str) -> NoReturn:
    """Run one platform until it fails. The last line of standard error tells Prime why."""
    wire = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints must not reach the wire.
    try:
        why = asyncio.new_event_loop().run_until_complete(_run(platform, wire))
    except Exception as error:  # noqa: BLE001 - The process's boundary; Prime reports it.
        why = f"{type(error).__name__}: {error}"
    print("\n" + " ".join(why.split())[:2000], file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
