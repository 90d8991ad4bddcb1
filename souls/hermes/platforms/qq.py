"""QQ. It gets plain text, since it fetches the images that Markdown names."""

from functools import partial

from gateway.config import PlatformConfig
from gateway.platforms.qqbot import adapter as hermes

from bridges.gateway.platforms import AdapterConfig
from bridges.host.messages import Json
from souls.hermes.platforms.base import Hear, Incoming, Messenger, Offered, download, kind_of, nothing, replace


def build(config: AdapterConfig, hear: Hear) -> Messenger:
    if url := config["url"]:
        replace(hermes, API_BASE=url, TOKEN_URL=f"{url}/app/getAppAccessToken")
    extra = {"app_id": config["account"], "client_secret": config["client_secret"], "markdown_support": False}
    adapter = hermes.QQAdapter(PlatformConfig(enabled=True, extra=extra | {"dm_policy": "pairing"}))

    async def fetch(url: str) -> bytes:
        whole = url if "://" in url else f"https://{url.lstrip('/')}"
        return await download(adapter._http_client, whole, adapter._qq_media_headers())

    async def take(kind: str, data: Json) -> None:
        if kind != "C2C_MESSAGE_CREATE":
            return
        sender, attached = data["author"]["user_openid"], data.get("attachments") or []
        written = adapter._parse_qq_timestamp(str(data.get("timestamp", ""))).timestamp()
        files = [Offered(f.get("filename", ""), f.get("size", 0), partial(fetch, f["url"])) for f in attached]
        other = next(filter(None, (kind_of(file.get("content_type", "")) for file in attached)), "")
        if len(adapter._last_msg_id) > 1000:  # Strangers write too.
            adapter._last_msg_id.clear()
        adapter._last_msg_id[sender] = data["id"]  # The typing sign names it.
        await hear(Incoming(data["id"], sender, sender, "", data.get("content", "").strip(), written, files, other))

    replace(adapter, _on_message=take, _on_interaction=nothing, format_message=str)
    return Messenger(adapter)
