"""Stand-ins on loopback for the chat platforms: as much of each API as Hermes' adapter needs for direct messages."""

import asyncio
import hashlib
import hmac
import itertools
import json
import socket
import threading
import time
from datetime import UTC, datetime

import httpx
from aiohttp import web


class StandIn:
    """`write` plays a person. `sent` holds the (chat, text) of what the bot sends. A chat has its sender's id.

    `previewed` holds the texts whose URLs the platform would fetch.
    """

    def __init__(self):
        self.sent, self.previewed, self.paths, self.is_refusing = [], [], [], False
        self._ids, self._socket = itertools.count(1000), None
        listener = socket.create_server(("127.0.0.1", 0))
        self.settings = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._listen(listener))

    def told(self, chat):
        return "\n".join(text for to, text in self.sent if to == str(chat))

    def _take(self, chat, text, *, previews):
        if previews:
            self.previewed.append(text)
        self.sent.append((chat, text))

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    async def _listen(self, listener):
        async def handle(request):
            self.paths.append(request.path)
            return await self.answer(request)

        self._runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _gateway(self, request, ready):
        """Discord's WebSocket protocol, which QQ shares."""
        connection = web.WebSocketResponse()
        await connection.prepare(request)
        await connection.send_json({"op": 10, "d": {"heartbeat_interval": 40_000}})
        async for frame in connection:
            if frame.json()["op"] == 1:
                await connection.send_json({"op": 11})
            elif frame.json()["op"] == 2:
                self._socket = connection
                await self._dispatch("READY", ready)
        return connection

    async def _dispatch(self, kind, data):
        await self._socket.send_json({"op": 0, "t": kind, "s": next(self._ids), "d": data})


def _json(value, status=200):
    return web.Response(body=json.dumps(value).encode(), status=status, headers={"content-type": "application/json"})


class Telegram(StandIn):
    secrets = "123456:a-telegram-token"

    def __init__(self):
        self._updates = []
        super().__init__()

    def write(self, sender, text, *, id=None, age=0, group=False, **more):
        chat = {"id": -5, "type": "group", "title": "G"} if group else {"id": sender, "type": "private"}
        message = {"message_id": id or next(self._ids), "date": int(time.time() - age), "chat": chat, "text": text}
        message["from"] = {"id": sender, "is_bot": False, "first_name": "Sender"}
        if text and text.startswith("/"):
            message["entities"] = [{"type": "bot_command", "offset": 0, "length": len(text.split()[0])}]
        self._updates.append({"update_id": next(self._ids), "message": message | more})

    async def answer(self, request):
        token, _, method = request.path.removeprefix("/bot").partition("/")
        form, result = await request.post(), True
        if token != self.secrets:
            return _json({"ok": False, "error_code": 401, "description": "Unauthorized"}, 401)
        if method == "getMe":
            result = {"id": 123456, "is_bot": True, "first_name": "Zoo", "username": "zoo_bot"}
        elif method == "getUpdates":
            await asyncio.sleep(0.1)
            result = [update for update in self._updates if update["update_id"] >= int(form.get("offset", 0))]
            for update in [update for update in self._updates if update["update_id"] < int(form.get("offset", 0))]:
                self._updates.remove(update)
        elif method == "sendMessage":
            if self.is_refusing:
                return _json({"ok": False, "error_code": 403, "description": "Forbidden: blocked by the user"}, 403)
            is_plain = json.loads(form.get("link_preview_options", "{}")).get("is_disabled")
            self._take(form["chat_id"], form["text"].replace("\\", ""), previews=not is_plain)
            result = {"message_id": next(self._ids), "date": 0, "chat": {"id": int(form["chat_id"]), "type": "private"}}
        return _json({"ok": True, "result": result})


class Discord(StandIn):
    secrets = "a-discord-token"
    SUPPRESS_EMBEDS = 1 << 2
    BOT = {"id": "1", "username": "zoo", "discriminator": "0", "avatar": None, "bot": True}

    def write(self, sender, text):
        self._run(self._dispatch("MESSAGE_CREATE", self._message(sender, self._person(sender), text)))

    async def answer(self, request):
        path = request.path.removeprefix("/api/v10").strip("/").split("/")
        if path == [""]:
            resume = self.settings["url"].replace("http", "ws")
            ready = {"user": self.BOT, "guilds": [], "session_id": "s", "resume_gateway_url": resume}
            return await self._gateway(request, ready)
        if request.headers["authorization"] != f"Bot {self.secrets}":
            return _json({"message": "401: Unauthorized", "code": 0}, 401)
        match path:
            case ["users", "@me"]:
                return _json(self.BOT)
            case ["oauth2", "applications", "@me"]:
                about = {"id": "1", "name": "zoo", "description": "", "icon": None, "verify_key": "", "owner": self.BOT}
                return _json(about | {"bot_public": False, "bot_require_code_grant": False})
            case ["channels", chat]:
                return _json({"id": chat, "type": 1, "recipients": [self._person(chat)]})
            case ["channels", chat, "messages"] if request.method == "POST":
                body = await request.json()
                self._take(chat, text := body["content"], previews=not body.get("flags", 0) & self.SUPPRESS_EMBEDS)
                return _json(self._message(chat, self.BOT, text))
        return _json({"message": "Unknown", "code": 10008}, 404)

    def _person(self, id):
        return self.BOT | {"id": str(id), "username": "sender", "bot": False}

    def _message(self, chat, author, text):
        id = (int(time.time() * 1000) - 1420070400000 << 22) + next(self._ids)
        empty = {name: [] for name in ("attachments", "embeds", "mentions", "mention_roles")}
        plain = {"type": 0, "pinned": False, "tts": False, "mention_everyone": False, "edited_timestamp": None}
        return {"id": str(id), "channel_id": str(chat), "author": author, "content": text} | empty | plain


class WhatsApp(StandIn):
    secrets = "an-access-token\nan-app-secret\na-verify-token"

    def __init__(self):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.settings |= {"account": "555", "port": free.getsockname()[1]}

    def write(self, sender, text, secret=b"an-app-secret"):
        message = {"from": str(sender), "id": f"wamid.{next(self._ids)}", "timestamp": str(int(time.time()))}
        value = {"messages": [message | {"type": "text", "text": {"body": text}}]}
        entry = {"changes": [{"field": "messages", "value": value}]}
        body = json.dumps({"object": "whatsapp_business_account", "entry": [entry]}).encode()
        headers = {"X-Hub-Signature-256": f"sha256={hmac.new(secret, body, hashlib.sha256).hexdigest()}"}
        url = f"http://127.0.0.1:{self.settings['port']}/whatsapp/webhook"
        return httpx.post(url, content=body, headers=headers, trust_env=False, verify=False, timeout=60).status_code

    async def answer(self, request):
        assert request.headers["authorization"] == "Bearer an-access-token" and request.path.endswith("/555/messages")
        body = await request.json()
        self._take(body["to"], body["text"]["body"], previews=body["text"].get("preview_url"))
        return _json({"messages": [{"id": f"wamid.{next(self._ids)}"}]})


class QQ(StandIn):
    secrets = "a-client-secret"

    def __init__(self):
        super().__init__()
        self.settings["account"] = "777"

    def write(self, sender, text):
        message = {"id": str(next(self._ids)), "content": text, "timestamp": datetime.now(UTC).isoformat()}
        self._run(self._dispatch("C2C_MESSAGE_CREATE", message | {"author": {"user_openid": str(sender)}}))

    async def answer(self, request):
        match request.path.strip("/").split("/"):
            case ["app", "getAppAccessToken"]:
                assert await request.json() == {"appId": "777", "clientSecret": self.secrets}
                return _json({"access_token": "short-lived", "expires_in": 7200})
            case ["gateway"]:
                return _json({"url": self.settings["url"].replace("http", "ws") + "/socket"})
            case ["v2", "users", chat, "messages"]:
                body = await request.json()
                self._take(chat, body.get("markdown", body)["content"], previews="markdown" in body)
                return _json({"id": str(next(self._ids))})
        return await self._gateway(request, {"session_id": "s"})

    @property
    def is_listened_to(self):
        return self._socket is not None
