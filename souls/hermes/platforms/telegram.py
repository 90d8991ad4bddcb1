"""Telegram. Hermes keeps the connection alive, and messages pass by its library.

Hermes would confirm an update before Prime has it, send without a sound, repeat a send that may have arrived, and call
a failed upload a success.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from gateway.config import PlatformConfig
from plugins.platforms.telegram import adapter as hermes
from telegram import Document, LinkPreviewOptions, Message, MessageOriginUser, PhotoSize, ReplyParameters, Update
from telegram.error import BadRequest
from telegram.ext import ExtBot

from bridges.gateway.platforms import AdapterConfig, Sending
from souls.hermes.platforms.base import Hear, Incoming, Messenger, Offered, Quoted, nothing, replace
from souls.hermes.platforms.markdown_v2 import markdown_v2

ALBUM_SECONDS = 1  # The photos of an album come as messages of their own, within moments.
SEARCHED_IDS = 20
TRANSFER_SECONDS = 100
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
_OTHERS = {
    "voice": "a voice message",
    "audio": "audio",
    "video": "a video",
    "video_note": "a video",
    "animation": "an animation",
    "sticker": "a sticker",
    "location": "a location",
    "contact": "a contact",
    "poll": "a poll",
    "dice": "dice",
    "story": "a story",
    "checklist": "a checklist",
    "game": "a game",
}


class Telegram(Messenger):
    async def send(self, message: Sending) -> str:
        chat, text = message["chat"], message["text"]
        if found := await _find_earlier(message, lambda id: self._edit(chat, id, text)):
            return found
        send = partial(self.adapter._bot.send_message, chat, link_preview_options=_NO_PREVIEW, **_options(message))
        return str((await _formatted(send, text)).message_id)

    async def send_file(self, message: Sending, data: bytes) -> str:
        bot, chat = self.adapter._bot, message["chat"]
        if found := await _find_earlier(message, lambda id: bot.edit_message_caption(chat, id)):
            return found
        waits = {"write_timeout": TRANSFER_SECONDS, "read_timeout": TRANSFER_SECONDS}
        sent = await bot.send_document(chat, data, filename=message["text"], **waits, **_options(message))
        return str(sent.message_id)

    async def edit(self, chat: str, id: str, text: str) -> None:
        await self._edit(chat, int(id), text)

    async def _edit(self, chat: str, id: int, text: str) -> object:
        edit = partial(self.adapter._bot.edit_message_text, chat_id=chat, message_id=id)
        return await _formatted(partial(edit, link_preview_options=_NO_PREVIEW), text)


def build(config: AdapterConfig, hear: Hear) -> Telegram:
    async def no_addresses() -> list[str]:
        return []

    replace(hermes, discover_fallback_ips=no_addresses)  # It would ask an outside DNS service.
    urls = {"base_url": f"{url}/bot", "base_file_url": f"{url}/file/bot"} if (url := config["url"]) else {}
    adapter = hermes.TelegramAdapter(PlatformConfig(enabled=True, token=config["token"], extra=urls))
    handlers = ("_handle_text_message", "_handle_command", "_handle_location_message", "_handle_media_message")
    replace(adapter, **dict.fromkeys([*handlers, "_handle_callback_query", "_run_post_connect_housekeeping"], nothing))
    get_updates: Callable[..., Awaitable[Sequence[Update]]] = ExtBot.get_updates

    async def heard_updates(bot: object, **options: object) -> Sequence[Update]:
        """Hand each message to Prime before the next poll, which tells Telegram to forget it."""
        updates, count = await get_updates(bot, **options), 0
        while len(updates) > count and updates[-1].message and updates[-1].message.media_group_id:
            await asyncio.sleep(ALBUM_SECONDS)
            count, updates = len(updates), await get_updates(bot, **options)
        for incoming in _direct_messages(updates):
            await hear(incoming)
        return updates

    replace(ExtBot, get_updates=heard_updates)
    return Telegram(adapter)


def _direct_messages(updates: Sequence[Update]) -> Iterator[Incoming]:
    """Give the direct messages, with each album as one. An edit is no new message."""
    messages = [update.message for update in updates if update.message and update.message.chat.type == "private"]
    for _, group in groupby(messages, lambda message: (message.chat_id, message.media_group_id or message.id)):
        first, *_ = parts = list(group)
        text, files, other = _text_of(parts), _files_of(parts), _other_of(parts)
        if user := first.from_user:
            ids, written = (str(first.id), str(user.id), str(first.chat_id)), first.date.timestamp()
            is_forwarded, by_a_bot = bool(first.forward_origin), any(map(_is_forwarded_from_a_bot, parts))
            yield Incoming(*ids, user.full_name, text, written, files, other, is_forwarded, _quoted(first), by_a_bot)


def _is_forwarded_from_a_bot(message: Message) -> bool:
    return isinstance(origin := message.forward_origin, MessageOriginUser) and origin.sender_user.is_bot


def _quoted(message: Message) -> Quoted:
    """Give what a message replies to, or the part that was picked. Of another chat, Telegram tells only that part."""
    picked = message.quote.text if message.quote else ""
    if not (earlier := message.reply_to_message):
        return Quoted(picked)
    is_own = earlier.from_user == message.from_user and not (earlier.forward_origin or earlier.via_bot)
    return Quoted(picked or _text_of([earlier]), [] if _other_of([earlier]) else _files_of([earlier]), is_own)


def _text_of(parts: list[Message]) -> str:
    text = "\n\n".join(filter(None, (part.text or part.caption for part in parts)))
    links = [each.url for part in parts for each in (*part.entities, *part.caption_entities) if each.url]
    return "\n".join([text, *links])  # Those that are hidden behind words.


def _files_of(parts: list[Message]) -> list[Offered]:
    return [_offered(file) for part in parts for file in (*part.photo[-1:], part.document) if file]


def _other_of(parts: list[Message]) -> str:
    return next((name for part in parts for key, name in _OTHERS.items() if getattr(part, key)), "")


def _offered(file: PhotoSize | Document) -> Offered:
    async def fetch() -> bytes:
        return bytes(await (await file.get_file()).download_as_bytearray(read_timeout=TRANSFER_SECONDS))

    return Offered("photo.jpg" if isinstance(file, PhotoSize) else file.file_name or "", file.file_size or 0, fetch)


def _options(message: Sending) -> dict[str, object]:
    reply = message["reply_to"] and ReplyParameters(int(message["reply_to"]), allow_sending_without_reply=True)
    return {"reply_parameters": reply or None, "disable_notification": message["is_silent"] or None}


async def _formatted(send: Callable[..., Awaitable[Any]], text: str) -> Any:
    """Send Markdown with its formatting, or as it is written if Telegram refuses that."""
    try:
        return await send(text=markdown_v2(text), parse_mode="MarkdownV2")
    except BadRequest as error:
        if not any(word in error.message.lower() for word in ("entit", "too long", "empty")):
            raise
        return await send(text=text)


async def _find_earlier(message: Sending, edit: Callable[[int], Awaitable[object]]) -> str:
    """Give the id of the message that an earlier try sent, or "" if it sent none.

    A bot cannot read its chat, but its ids count up, and it can edit only its own messages. One of its own that is
    newer than all that Prime knows of is therefore that try's. The edit sets this very content, so it is there in any
    case.
    """
    if not (message["is_repeat"] and (after := message["after"])):
        return ""
    for id in range(after + 1, after + 1 + SEARCHED_IDS):
        try:
            if isinstance(await edit(id), Message):
                return str(id)
        except BadRequest as error:
            if "not modified" in error.message:
                return str(id)
    return ""
