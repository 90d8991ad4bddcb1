"""WhatsApp, by Meta's Cloud API."""

from functools import partial
from typing import Any
from urllib.parse import quote

import httpx
from gateway.config import PlatformConfig
from gateway.platforms import whatsapp_cloud as hermes

from bridges.gateway.platforms import AdapterConfig
from bridges.host.messages import Json
from souls.hermes.platforms.base import Hear, Incoming, Messenger, Offered, download, replace

_OTHERS = {
    "audio": "audio",
    "video": "a video",
    "sticker": "a sticker",
    "location": "a location",
    "contacts": "a contact",
    "unsupported": "that kind of message",
}


def build(config: AdapterConfig, hear: Hear) -> Messenger:
    if config["url"]:
        replace(hermes, GRAPH_API_BASE=config["url"])
    extra: dict[str, object] = {name: config[name] for name in ("access_token", "app_secret", "verify_token")}
    extra |= {"phone_number_id": config["account"], "webhook_host": "127.0.0.1", "webhook_port": config["port"]}
    adapter = hermes.WhatsAppCloudAdapter(PlatformConfig(enabled=True, extra=extra | {"dm_policy": "pairing"}))
    post, headers = httpx.AsyncClient.post, {"Authorization": f"Bearer {config['access_token']}"}

    async def without_preview(client: httpx.AsyncClient, url: str, **options: Any) -> Any:
        if "text" in options.get("json", {}):
            options["json"]["text"]["preview_url"] = False
        return await post(client, url, **options)

    async def fetch(id: str) -> bytes:
        url = f"{hermes.GRAPH_API_BASE}/{adapter._api_version}/{quote(id, safe='')}"
        about = (await adapter._http_client.get(url, headers=headers)).raise_for_status().json()
        return await download(adapter._http_client, about["url"], headers)

    async def take(raw: Json, names: dict[str, str], *_: object) -> None:
        if raw.get("chat") or raw.get("group_id"):
            return
        kind, sender, content = raw["type"], raw["from"], raw.get(raw["type"])
        message = Incoming(raw["id"], sender, sender, names.get(sender, ""), "", int(raw["timestamp"]))
        if kind in ("text", "image", "document") and content:
            message.text = content.get("body") or content.get("caption") or ""
            if kind != "text":
                name = "photo.jpg" if kind == "image" else content.get("filename", "")
                message.files.append(Offered(name, 0, partial(fetch, content["id"])))
        message.other = _OTHERS.get(kind, "")
        message.is_forwarded = any(map(raw.get("context", {}).get, ("forwarded", "frequently_forwarded")))
        adapter._last_inbound_wamid_by_chat[sender] = raw["id"]  # The typing sign names it.
        await hear(message)
        if len(adapter._last_inbound_wamid_by_chat) > 1000:  # Strangers write too.
            adapter._last_inbound_wamid_by_chat.clear()

    replace(httpx.AsyncClient, post=without_preview)
    replace(adapter, _build_message_event_from_cloud=take)
    return Messenger(adapter)
