"""What the process of a chat platform needs of its adapter, and the parts that platforms share."""

import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from bridges.gateway.platforms import Sending
from bridges.host.attachments import MAX_BYTES, too_large
from zoolib.errors import ZooError


@dataclass(frozen=True)
class Offered:
    """A file of a message. It is fetched only once Prime wants the message."""

    name: str
    size: int  # 0 if the platform does not say.
    fetch: Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class Quoted:
    """The message that another replies to."""

    text: str = ""
    files: Sequence[Offered] = ()
    is_own: bool = False  # The sender wrote it, and did not forward it.


@dataclass
class Incoming:
    """A direct message from anyone."""

    id: str
    sender: str
    chat: str
    name: str
    text: str
    written: float
    files: list[Offered] = field(default_factory=list)
    other: str = ""  # What it holds that no soul can take, such as "a sticker".
    is_forwarded: bool = False
    quoted: Quoted = field(default_factory=Quoted)
    may_be_ours: bool = True  # False only if the platform says that no bot wrote what is forwarded.


Hear = Callable[[Incoming], Awaitable[None]]  # Returns once Prime has stored the message.


@dataclass(eq=False)
class Messenger:
    """Sends through one of Hermes' adapters. A send gives the id of its message, and raises if it fails."""

    adapter: Any

    @property
    def is_online(self) -> bool:
        return bool(self.adapter.is_connected and not getattr(self.adapter, "_send_path_degraded", False))

    async def send(self, message: Sending) -> str:
        return _id_of(await self.adapter.send(message["chat"], message["text"], reply_to=message["reply_to"]))

    async def send_file(self, message: Sending, data: bytes) -> str:
        """Send a file, whose name is the message's text."""
        chat, name = message["chat"], message["text"]
        with tempfile.TemporaryDirectory() as folder:
            with open(path := f"{folder}/{name}", "wb") as file:  # noqa: ASYNC230 - The folder is in memory.
                file.write(data)
            return _id_of(await self.adapter.send_document(chat, path, file_name=name, reply_to=message["reply_to"]))

    async def edit(self, chat: str, id: str, text: str) -> None:
        raise ZooError("this platform edits no message")

    async def show_typing(self, chat: str) -> None:
        await self.adapter.send_typing(chat)


def kind_of(media_type: str) -> str:
    """Name a recording by its media type, or give "" for anything else."""
    return {"audio": "audio", "voice": "a voice message", "video": "a video"}.get(media_type.partition("/")[0], "")


async def download(client: httpx.AsyncClient, url: str, headers: Mapping[str, str]) -> bytes:
    data = bytearray()
    async with client.stream("GET", url, headers=headers) as response:
        if not response.is_success:
            raise ZooError(f"the platform answers with HTTP {response.status_code}")
        async for block in response.aiter_bytes():
            data += block
            if len(data) > MAX_BYTES:
                raise too_large("it")
    return bytes(data)


def replace(owner: object, **names: object) -> None:
    """Replace attributes. A name that has moved is an error, so that nothing runs with the original."""
    for name, value in names.items():
        getattr(owner, name)
        setattr(owner, name, value)


async def nothing(*_: object, **__: object) -> None:
    pass


def _id_of(result: Any) -> str:
    if not result.success:
        raise ZooError(str(result.error))
    return str(result.message_id or "")
