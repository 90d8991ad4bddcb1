"""A stand-in for Telegram's Bot API in private chats. It refuses what https://core.telegram.org/bots/api rules out."""

import asyncio
import itertools
import json
import re
import time
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.chat_platforms.base import StandIn, json_response

MAX_TEXT, MAX_DOWNLOAD, MAX_UPLOAD = 4096, 20 << 20, 50 << 20
_STYLES = {"*": "bold", "_": "italic", "__": "underline", "~": "strikethrough", "||": "spoiler"}
_CODE = r"(?:\\[\x01-\x7e]|[^`])*?"
_TOKEN = re.compile(
    rf"""\\(?P<escaped>[\x01-\x7e]) | ```[^\s`]*\n(?P<pre>{_CODE})``` | `(?P<code>{_CODE})`
    | (?P<style>\*|__|_|~|\|\|) | (?P<link>\[) | \]\((?P<url>(?:\\[\x01-\x7e]|[^)])*+)\) | (?P<quote>^>)
    | (?P<reserved>[\]()`>\#+\-=|{{}}.!]) | (?P<plain>.)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


class BadRequest(Exception):
    pass


def parse_markdown_v2(source):
    """Give the text that a person sees, and its entities as (type or URL, text)."""
    text, entities, opened = "", [], []
    for token in _TOKEN.finditer(source):
        kind, value = token.lastgroup, re.sub(r"(?s)\\(.)", r"\1", token[token.lastgroup])
        if kind == "reserved" or (kind == "url" and (not opened or opened[-1][0] != "[")):
            raise BadRequest(f"can't parse entities: Character '{token[0][0]}' is reserved and must be escaped")
        if kind == "url" or (kind == "style" and opened and opened[-1][0] == value):
            entities.append((_STYLES.get(value, value), text[opened.pop()[1] :]))
        elif kind in ("style", "link"):
            opened.append((value, len(text)))
        elif kind == "quote":
            entities.append(("blockquote", ""))
        else:
            text += value
            if kind in ("pre", "code"):
                entities.append((kind, value))
    if opened:
        raise BadRequest("can't parse entities: Can't find end of an entity")
    return text, entities


@dataclass
class Shown:
    """A message of the bot's, as it stands now. A document has no text."""

    chat: str
    text: str | None
    entities: list = field(default_factory=list)
    is_silent: bool = False
    edits: int = 0


class Telegram(StandIn):
    """`shown` holds the bot's messages by their ids. `before` and `after` are called with each method and its form."""

    secrets = "123456:a-telegram-token"

    def __init__(self):
        self.updates, self._message_ids = [], itertools.count(100)  # One count for the bot, both ways.
        self.shown, self.typing = {}, 0
        self.before = self.after = lambda method, form: None
        super().__init__()

    def write(self, sender, text, *, id=None, age=0, group=False, **more):
        chat = {"id": -5, "type": "group", "title": "G"} if group else {"id": sender, "type": "private"}
        message = {"message_id": id or next(self._message_ids), "date": int(time.time() - age), "chat": chat}
        message |= {"text": text, "from": {"id": sender, "is_bot": False, "first_name": "Sender"}}
        if text and text.startswith("/"):
            message["entities"] = [{"type": "bot_command", "offset": 0, "length": len(text.split()[0])}]
        self.updates.append({"update_id": next(self._ids), "message": message | more})

    def write_file(self, sender, text, name, content):
        self.write(sender, None, caption=text, document=self._file(content) | {"file_name": name})

    def write_photo(self, sender, text, content, **more):
        sizes = [self._file(b"a thumbnail") | {"width": 90, "height": 90}]
        sizes.append(self._file(content) | {"width": 1280, "height": 1280})
        self.write(sender, None, caption=text, photo=sizes, **more)

    def _file(self, content):
        id, _ = self._serve(content)
        return {"file_id": id, "file_unique_id": id, "file_size": len(content)}

    async def answer(self, request):
        if request.path.startswith(f"/file/bot{self.secrets}/"):
            return web.Response(body=self.served[request.path.rpartition("/")[2]])
        token, _, method = request.path.removeprefix("/bot").partition("/")
        form = await request.post()
        if token != self.secrets:
            return _refusal(401, "Unauthorized")
        if self.is_refusing and "chat_id" in form:
            return _refusal(403, "Forbidden: bot was blocked by the user")
        if method == "getUpdates":
            await asyncio.sleep(0.1)
        if await asyncio.to_thread(self.before, method, form):  # The request is lost on its way.
            return _refusal(502, "Bad Gateway")
        try:
            result = getattr(self, f"_{method}", lambda form: True)(form)
        except BadRequest as error:
            return _refusal(400, f"Bad Request: {error}")
        if await asyncio.to_thread(self.after, method, form):  # The receipt is.
            return _refusal(502, "Bad Gateway")
        return json_response({"ok": True, "result": result})

    def _getMe(self, form):
        return {"id": 123456, "is_bot": True, "first_name": "Zoo", "username": "zoo_bot"}

    def _getUpdates(self, form):
        while self.updates and self.updates[0]["update_id"] < int(form.get("offset", 0)):
            del self.updates[0]
        return self.updates[:100]

    def _getFile(self, form):
        if (id := form["file_id"]) not in self.served:
            raise BadRequest("invalid file_id")
        if len(self.served[id]) > MAX_DOWNLOAD:
            raise BadRequest("file is too big")
        return {"file_id": id, "file_unique_id": id, "file_path": f"documents/{id}"}

    def _sendChatAction(self, form):
        self.typing += 1
        return True

    def _sendMessage(self, form):
        shown = Shown(form["chat_id"], *self._content(form), is_silent=form.get("disable_notification") == "true")
        self.sent.append((shown.chat, shown.text))
        return self._show(next(self._message_ids), shown)

    def _sendDocument(self, form):
        if not 0 < len(content := form["document"].file.read()) <= MAX_UPLOAD:
            raise BadRequest("file must be non-empty, and not too big")
        self.received.append((form["chat_id"], form["document"].filename, content))
        return self._show(next(self._message_ids), Shown(form["chat_id"], None))

    def _editMessageText(self, form):
        content, shown = self._content(form), self._own(form)
        if shown.text is None:
            raise BadRequest("there is no text in the message to edit")
        if content == (shown.text, shown.entities):
            raise BadRequest("message is not modified")
        shown.text, shown.entities = content
        shown.edits += 1
        return self._show(int(form["message_id"]), shown)

    def _editMessageCaption(self, form):
        assert "caption" not in form
        is_text = self._own(form).text is not None
        raise BadRequest("there is no caption in the message to edit" if is_text else "message is not modified")

    def _own(self, form):
        shown = self.shown.get(int(form["message_id"]))
        if shown is None or shown.chat != form["chat_id"]:
            raise BadRequest("message to edit not found")
        return shown

    def _content(self, form):
        text, entities = parse_markdown_v2(form["text"]) if "parse_mode" in form else (form["text"], [])
        if not text.strip():
            raise BadRequest("message text is empty")
        if len(text.encode("utf-16-le")) // 2 > MAX_TEXT:
            raise BadRequest("message is too long")
        if not json.loads(form.get("link_preview_options", "{}")).get("is_disabled"):
            self.previewed.append(text)
        return text, entities

    def _show(self, id, shown):
        self.shown[id] = shown
        return {"message_id": id, "date": int(time.time()), "chat": {"id": int(shown.chat), "type": "private"}}


def _refusal(status, description):
    return json_response({"ok": False, "error_code": status, "description": description}, status)
