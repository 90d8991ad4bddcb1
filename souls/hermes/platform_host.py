"""The process of one chat platform. It keeps nothing, and exits when its adapter or its link to Prime fails."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from bridges.gateway.platforms import LINK_LIMITS, MAX_TEXT_CHARS, AdapterConfig, Edit, Heard, Sending
from bridges.host import calling
from bridges.host.attachments import check_sizes
from bridges.host.worker_main import Worker, work
from bridges.ocapn.vat import Behaviour, Ref
from souls.hermes import platforms
from souls.hermes.platforms.base import Incoming, Offered
from zoolib.errors import UsageError, ZooError
from zoolib.text import cut, one_line

LOOK_SECONDS = 0.5
OFFLINE_SECONDS = 300
FETCH_SECONDS = 120


class _LastError(logging.Handler):
    """Keeps the latest logged error, since an adapter that cannot connect says why only in its log."""

    text = "its adapter gave no reason"

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


class Host(Worker):
    def __init__(self, platform: str, exchange: Ref) -> None:
        self._platform, self._exchange = platform, exchange
        self._error = _LastError(logging.ERROR)
        logging.basicConfig(handlers=[self._error], force=True)

    def served(self) -> dict[str, Behaviour]:
        return {"send": _served(self._send), "edit": _served(self._edit), "typing": _served(self._show_typing)}

    async def live(self) -> str:
        """Run the adapter until it fails, and say why it did."""
        config: AdapterConfig = await calling.call(self._exchange, "config", None)
        self._messenger = platforms.build(self._platform, config, self._hear)
        adapter = self._messenger.adapter
        if not await adapter.connect(is_reconnect=True):  # So that Telegram keeps what came meanwhile.
            return str(adapter.fatal_error_message or self._error.text)
        was_online, last_online = False, time.monotonic()
        while not adapter.has_fatal_error and time.monotonic() < last_online + OFFLINE_SECONDS:
            if (is_online := self._messenger.is_online) != was_online:
                await calling.call(self._exchange, "presence", was_online := is_online)
            last_online = time.monotonic() if is_online else last_online
            await asyncio.sleep(LOOK_SECONDS)
        return str(adapter.fatal_error_message or f"it has been offline for {OFFLINE_SECONDS} s")

    async def _hear(self, message: Incoming) -> None:
        """Hand a message to Prime. Its files are fetched only if Prime wants it, so a stranger's never are."""
        if not (message.text or message.files or message.other):
            return
        heard = Heard(
            id=message.id,
            sender=message.sender,
            chat=message.chat,
            name=message.name[:128],
            text=cut(message.text, MAX_TEXT_CHARS),
            written=message.written,
            is_forwarded=message.is_forwarded,
            may_be_ours=message.may_be_ours,
            quoted=cut(message.quoted.text, MAX_TEXT_CHARS),
            quotes_another=not message.quoted.is_own,
        )
        files, contents = [*message.quoted.files, *message.files], list[bytes]()
        if message.other:
            heard.refusal = f"a soul takes text, photos and documents, and not {message.other}"
        elif files and await calling.call(self._exchange, "wants", heard.model_dump()):
            try:
                contents = await _fetch(files)
                heard.files, heard.quoted_files = [file.name[-255:] for file in files], len(message.quoted.files)
            except ZooError as error:
                why = one_line(str(error), 1000)
                heard.refusal, heard.quote_refusal = (why, "") if message.files else ("", why)
        elif files:
            heard.refusal = "its files were not fetched"
        await calling.call(self._exchange, "heard", heard.model_dump(), *contents)

    async def _send(self, message: Sending, content: bytes | None = None) -> str:
        return await (self._messenger.send(message) if content is None else self._messenger.send_file(message, content))

    async def _edit(self, edit: Edit) -> None:
        await self._messenger.edit(edit["chat"], edit["id"], edit["text"])

    async def _show_typing(self, chat: str) -> None:
        await self._messenger.show_typing(chat)


async def _fetch(files: list[Offered]) -> list[bytes]:
    check_sizes([(file.name, file.size) for file in files])
    fetched: list[tuple[str, bytes]] = []
    for file in files:
        try:
            fetched.append((file.name, await asyncio.wait_for(file.fetch(), FETCH_SECONDS)))
        except UsageError:
            raise
        except Exception as error:  # noqa: BLE001 - Each platform's library has errors of its own.
            raise ZooError(f"{file.name or 'the file'} could not be fetched: {_why(error)}") from None
        check_sizes([(name, len(content)) for name, content in fetched])
    return [content for _, content in fetched]


def _served(method: Callable[..., Awaitable[object]]) -> Callable[..., object]:
    async def serve(packed: object, *contents: object) -> object:
        try:
            return await method(calling.unpack(packed), *contents)
        except Exception as error:  # noqa: BLE001 - Each platform's library has errors of its own.
            raise ZooError(_why(error)) from None

    return lambda packed, *contents: calling.answer(serve(packed, *contents))


def _why(error: Exception) -> str:
    return str(error) or type(error).__name__


def main(platform: str) -> None:
    work(partial(Host, platform), LINK_LIMITS)
