"""Discord. Hermes keeps the connection alive, and messages pass by its library, where a send can carry a nonce."""

import hashlib
import io
from typing import Any

import discord
from gateway.config import PlatformConfig
from plugins.platforms.discord.adapter import DiscordAdapter

from bridges.gateway.platforms import AdapterConfig, Sending
from souls.hermes.platforms.base import Hear, Incoming, Messenger, Offered, kind_of, nothing, replace

MAX_CHARS = 2000


class Discord(Messenger):
    async def send(self, message: Sending) -> str:
        formatted = self.adapter.format_message(message["text"])
        return await self._send(message, content=formatted if len(formatted) <= MAX_CHARS else message["text"])

    async def send_file(self, message: Sending, data: bytes) -> str:
        return await self._send(message, file=discord.File(io.BytesIO(data), filename=message["text"]))

    async def edit(self, chat: str, id: str, text: str) -> None:
        await self._channel(chat).get_partial_message(int(id)).edit(content=text)

    async def show_typing(self, chat: str) -> None:
        await self._channel(chat).typing()

    async def _send(self, message: Sending, **content: object) -> str:
        """Send a message. For some minutes Discord answers the same nonce with the message that it has already."""
        channel, reply_to = self._channel(message["chat"]), message["reply_to"]
        nonce = hashlib.sha256(f"{message['key']} {message['after']} {message['text']}".encode()).hexdigest()[:25]
        asked = channel.get_partial_message(int(reply_to)).to_reference(fail_if_not_exists=False) if reply_to else None
        sent = await channel.send(
            nonce=nonce, reference=asked, silent=message["is_silent"], suppress_embeds=True, **content
        )
        return str(sent.id)

    def _channel(self, chat: str) -> Any:
        return self.adapter._client.get_partial_messageable(int(chat), type=discord.ChannelType.private)


def build(config: AdapterConfig, hear: Hear) -> Discord:
    if url := config["url"]:
        socket_class = discord.gateway.DiscordWebSocket
        replace(discord.http.Route, BASE=f"{url}/api/v10")
        replace(socket_class, DEFAULT_GATEWAY=type(socket_class.DEFAULT_GATEWAY)(f"ws{url.removeprefix('http')}/"))
    adapter = DiscordAdapter(PlatformConfig(enabled=True, token=config["token"], extra={"slash_commands": False}))

    async def dispatch(message: discord.Message) -> None:
        if message.guild is None and not message.author.bot and not message.is_system():
            await hear(_incoming(message))

    replace(adapter, _dispatch_discord_message=dispatch, _run_post_connect_initialization=nothing)
    return Discord(adapter)


def _incoming(message: discord.Message) -> Incoming:
    others = [
        message.flags.voice and "a voice message",
        message.stickers and "a sticker",
        message.poll and "a poll",
        message.message_snapshots and "a forwarded message",
        *(kind_of(file.content_type or "") for file in message.attachments),
    ]
    return Incoming(
        str(message.id),
        str(message.author.id),
        str(message.channel.id),
        message.author.display_name,
        message.content,
        message.created_at.timestamp(),
        [Offered(file.filename, file.size, file.read) for file in message.attachments],
        next((str(other) for other in others if other), ""),
    )
