"""Hermes' own platform adapters, cut down to direct messages of text. Each is imported only in its own process.

They would fetch any stranger's attachments, join messages that come close together, and advertise Hermes' commands.
They would also have the platform fetch each URL in a reply for a preview, which carries out whatever a soul put in it.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partialmethod
from typing import Any

from gateway.config import PlatformConfig

from bridges.gateway.platforms import AdapterConfig
from bridges.host.messages import Json

_HEARING: set[asyncio.Future[None]] = set()


def _telegram(config: AdapterConfig) -> Any:
    from plugins.platforms.telegram import adapter as module

    async def no_addresses() -> list[str]:
        return []

    _replace(module, discover_fallback_ips=no_addresses)  # It would ask an outside DNS service.
    extra = {"disable_link_previews": True} | ({"base_url": f"{config['url']}/bot"} if config["url"] else {})
    adapter = module.TelegramAdapter(PlatformConfig(enabled=True, token=config["token"], extra=extra))
    unwanted = "_handle_media_message _handle_callback_query _cache_replied_media _ensure_forum_commands".split()
    _replace(adapter, **dict.fromkeys([*unwanted, "_run_post_connect_housekeeping"], _nothing))
    return _unbatched(adapter)


def _discord(config: AdapterConfig) -> Any:
    import discord
    from plugins.platforms.discord.adapter import DiscordAdapter

    if url := config["url"]:
        socket_class = discord.gateway.DiscordWebSocket
        _replace(discord.http.Route, BASE=f"{url}/api/v10")
        _replace(socket_class, DEFAULT_GATEWAY=type(socket_class.DEFAULT_GATEWAY)(f"ws{url.removeprefix('http')}/"))
    _replace(discord.abc.Messageable, send=partialmethod(discord.abc.Messageable.send, suppress_embeds=True))
    os.environ["DISCORD_ALLOW_ALL_USERS"] = "true"  # Prime decides who is heard.
    adapter = DiscordAdapter(PlatformConfig(enabled=True, token=config["token"], extra={"slash_commands": False}))
    dispatch = adapter._dispatch_discord_message

    async def only_plain(message: Any) -> bool:
        message.attachments, message.message_snapshots, message.reference = [], [], None
        return message.guild is None and bool(await dispatch(message))

    _replace(adapter, _dispatch_discord_message=only_plain, _run_post_connect_initialization=_nothing)
    return _unbatched(adapter)


def _whatsapp(config: AdapterConfig) -> Any:
    import httpx
    from gateway.platforms import whatsapp_cloud as module

    if config["url"]:
        _replace(module, GRAPH_API_BASE=config["url"])
    extra: dict[str, object] = {name: config[name] for name in ("access_token", "app_secret", "verify_token")}
    extra |= {"phone_number_id": config["account"], "webhook_host": "127.0.0.1", "webhook_port": config["port"]}
    adapter = module.WhatsAppCloudAdapter(PlatformConfig(enabled=True, extra=extra | {"dm_policy": "pairing"}))
    build, post = adapter._build_message_event_from_cloud, httpx.AsyncClient.post

    async def without_preview(client: httpx.AsyncClient, url: str, *, json: Json, **options: Any) -> Any:
        if "text" in json:
            json["text"]["preview_url"] = False
        return await post(client, url, json=json, **options)

    async def only_plain(raw: Json, *rest: object) -> Any:
        if event := raw.get("type") == "text" and await build(raw, *rest):
            event.timestamp = event.timestamp.fromtimestamp(int(raw["timestamp"]))
        return event or None

    _replace(httpx.AsyncClient, post=without_preview)
    _replace(adapter, _build_message_event_from_cloud=only_plain)
    return adapter


def _qq(config: AdapterConfig) -> Any:
    from gateway.platforms.qqbot import adapter as module

    if url := config["url"]:
        _replace(module, API_BASE=url, TOKEN_URL=f"{url}/app/getAppAccessToken")
    extra: dict[str, object] = {
        "app_id": config["account"],
        "client_secret": config["client_secret"],
        "dm_policy": "pairing",
    }
    extra["markdown_support"] = False  # QQ fetches the images that Markdown names.
    adapter = module.QQAdapter(PlatformConfig(enabled=True, extra=extra))
    on_message = adapter._on_message

    async def only_plain(kind: str, data: Json) -> None:
        if kind == "C2C_MESSAGE_CREATE":
            await on_message(kind, {key: data.get(key, "") for key in ("id", "author", "content", "timestamp")})

    _replace(adapter, _on_message=only_plain, _on_interaction=_nothing, format_message=str)
    return adapter


def build(platform: str, config: AdapterConfig, hear: Callable[[Any], Awaitable[None]]) -> Any:
    """Build an adapter. `hear` replaces Hermes' sessions, which would also upload any file that a reply names."""
    adapter = {"telegram": _telegram, "discord": _discord, "whatsapp": _whatsapp, "qq": _qq}[platform](config)
    _replace(adapter, handle_message=hear)
    return adapter


def is_online(adapter: Any) -> bool:
    return bool(adapter.is_connected and not getattr(adapter, "_send_path_degraded", False))


def _unbatched(adapter: Any) -> Any:
    def at_once(event: Any) -> None:
        _HEARING.add(task := asyncio.ensure_future(adapter.handle_message(event)))
        task.add_done_callback(_HEARING.discard)

    _replace(adapter, _enqueue_text_event=at_once)
    return adapter


def _replace(owner: object, **names: object) -> None:
    """Replace attributes. A name that has moved is an error, so that nothing runs with the original."""
    for name, value in names.items():
        getattr(owner, name)
        setattr(owner, name, value)


async def _nothing(*_: object, **__: object) -> None:
    pass
