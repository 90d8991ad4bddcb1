"""Stand-ins for Discord, WhatsApp and QQ."""

import hashlib
import hmac
import json
import socket
import time
from datetime import UTC, datetime

import httpx

from tests.support.chat_platforms.base import StandIn, json_response


class Discord(StandIn):
    secrets = "a-discord-token"
    SUPPRESS_EMBEDS = 1 << 2
    BOT = {"id": "1", "username": "zoo", "discriminator": "0", "avatar": None, "bot": True}

    def write(self, sender, text, **more):
        self._run(self._dispatch("MESSAGE_CREATE", self._message(sender, self._person(sender), text) | more))

    def write_file(self, sender, text, name, content, media_type="text/plain"):
        id, url = self._serve(content)
        file = {"id": id, "filename": name, "size": len(content), "url": url, "proxy_url": url}
        self.write(sender, text, attachments=[file | {"content_type": media_type}])

    async def answer(self, request):
        path = request.path.removeprefix("/api/v10").strip("/").split("/")
        if path == [""]:
            resume = self.settings["url"].replace("http", "ws")
            ready = {"user": self.BOT, "guilds": [], "session_id": "s", "resume_gateway_url": resume}
            return await self._gateway(request, ready)
        if request.headers["authorization"] != f"Bot {self.secrets}":
            return json_response({"message": "401: Unauthorized", "code": 0}, 401)
        match path:
            case ["users", "@me"]:
                return json_response(self.BOT)
            case ["oauth2", "applications", "@me"]:
                about = {"id": "1", "name": "zoo", "description": "", "icon": None, "verify_key": "", "owner": self.BOT}
                return json_response(about | {"bot_public": False, "bot_require_code_grant": False})
            case ["channels", chat]:
                return json_response({"id": chat, "type": 1, "recipients": [self._person(chat)]})
            case ["channels", chat, "messages"] if request.method == "POST":
                if request.content_type == "multipart/form-data":
                    file = (await request.post())["files[0]"]
                    self.received.append((chat, file.filename, file.file.read()))
                    return json_response(self._message(chat, self.BOT, ""))
                body = await request.json()
                if len(body["content"]) > 2000 or len(body["nonce"]) > 25:
                    return json_response({"message": "Invalid Form Body", "code": 50035}, 400)
                self._take(chat, text := body["content"], previews=not body.get("flags", 0) & self.SUPPRESS_EMBEDS)
                return json_response(self._message(chat, self.BOT, text))
        return json_response({"message": "Unknown", "code": 10008}, 404)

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

    def write_file(self, sender, text, name, content, media_type="text/plain"):
        kind = "audio" if media_type.startswith("audio/") else "document"
        file = {"id": self._serve(content)[0], "filename": name, "caption": text, "mime_type": media_type}
        self.write(sender, "", type=kind, **{kind: file})

    def write(self, sender, text, secret=b"an-app-secret", **more):
        message = {"from": str(sender), "id": f"wamid.{next(self._ids)}", "timestamp": str(int(time.time()))}
        value = {"messages": [message | (more or {"type": "text", "text": {"body": text}})]}
        entry = {"changes": [{"field": "messages", "value": value}]}
        body = json.dumps({"object": "whatsapp_business_account", "entry": [entry]}).encode()
        headers = {"X-Hub-Signature-256": f"sha256={hmac.new(secret, body, hashlib.sha256).hexdigest()}"}
        url = f"http://127.0.0.1:{self.settings['port']}/whatsapp/webhook"
        return httpx.post(url, content=body, headers=headers, trust_env=False, verify=False, timeout=60).status_code

    async def answer(self, request):
        assert request.headers["authorization"] == "Bearer an-access-token"
        match request.path.split("/")[2:]:
            case [id]:
                return json_response({"id": id, "url": f"{self.settings['url']}/served/{id}"})
            case ["555", "media"]:
                return json_response({"id": self._serve((await request.post())["file"].file.read())[0]})
        assert request.path.endswith("/555/messages")
        match await request.json():
            case {"to": chat, "type": "text", "text": text}:
                self._take(chat, text["body"], previews=text.get("preview_url"))
            case {"to": chat, "type": "document", "document": file}:
                self.received.append((chat, file["filename"], self.served[file["id"]]))
        return json_response({"messages": [{"id": f"wamid.{next(self._ids)}"}]})


class QQ(StandIn):
    secrets = "a-client-secret"

    def __init__(self):
        super().__init__()
        self.settings["account"] = "777"

    def write_file(self, sender, text, name, content, media_type="file"):
        file = {"content_type": media_type, "filename": name, "size": len(content), "url": self._serve(content)[1]}
        self.write(sender, text, attachments=[file])

    def write(self, sender, text, **more):
        message = {"id": str(next(self._ids)), "content": text, "timestamp": datetime.now(UTC).isoformat()} | more
        self._run(self._dispatch("C2C_MESSAGE_CREATE", message | {"author": {"user_openid": str(sender)}}))

    async def answer(self, request):
        match request.path.strip("/").split("/"):
            case ["app", "getAppAccessToken"]:
                assert await request.json() == {"appId": "777", "clientSecret": self.secrets}
                return json_response({"access_token": "short-lived", "expires_in": 7200})
            case ["gateway"]:
                return json_response({"url": self.settings["url"].replace("http", "ws") + "/socket"})
            case ["v2", "users", chat, "messages"]:
                body = await request.json()
                if "input_notify" not in body:
                    self._take(chat, body.get("markdown", body)["content"], previews="markdown" in body)
                return json_response({"id": str(next(self._ids))})
            case ["v2", "users", *_]:
                return json_response(
                    {"message": "forbidden", "code": 11253}, 403
                )  # As for a bot that may send no files.
        return await self._gateway(request, {"session_id": "s"})

    @property
    def is_listened_to(self):
        return self._socket is not None
