"""Opens a connection to a relay: through the proxy if one is set, and under the address rules if a list named it."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from bridges.host.hosts import address_of, is_public
from bridges.model.endpoint import is_local
from bridges.nostr.relay import MAX_FRAME, Dropped, Relay, explain
from identities.keys import Key

PING_SECONDS = 20.0
_PRIVATE = "its address is not public, and no setting names it"


@dataclass(frozen=True)
class Dialer:
    proxy: str = ""
    # For URLs out of somebody's list, the hosts that need not be public. None for URLs out of the settings.
    private_hosts: frozenset[str] | None = None

    def lacks_tor(self, url: str) -> bool:
        return _host(url).endswith(".onion") and not self.proxy

    def objection(self, url: str) -> str:
        """Say why a URL is not dialled, as far as that shows without looking up its name."""
        if self.lacks_tor(url):
            return "it needs Tor"
        if not self._must_be_public(host := _host(url)):
            return ""
        if address := address_of(host):
            return "" if is_public(address) else _PRIVATE
        is_number = not host.rpartition(".")[2][:1].isalpha()  # Resolvers read `127.1` as an address.
        return _PRIVATE if is_number or is_local(f"//{host}") else ""

    @asynccontextmanager
    async def connect(self, url: str, key: Key) -> AsyncIterator[Relay]:
        """Connect to a relay as `key`. If the connection ends before the body does, this raises `Dropped`."""
        from websockets.asyncio import client
        from websockets.exceptions import WebSocketException

        class Direct(client.connect):
            def process_redirect(self, exc: Exception) -> Exception:
                return exc  # A redirect would get around the settings and the address rules.

        failures = (OSError, UnicodeError, WebSocketException, Dropped)
        try:
            async with (
                Direct(
                    url,
                    **await self._route(url),
                    max_size=MAX_FRAME,
                    user_agent_header=None,
                    open_timeout=30,
                    ping_interval=PING_SECONDS,
                    ping_timeout=PING_SECONDS,
                    close_timeout=1,
                ) as websocket,
                asyncio.TaskGroup() as tasks,
            ):
                relay = Relay(url, websocket, key)
                reading = tasks.create_task(relay.read())
                reading.add_done_callback(lambda _: relay.gone.set_result(None))
                yield relay
                reading.cancel()
        except (*failures, ExceptionGroup) as error:
            # Not `except*`: before Python 3.11.4, as on Debian 12, what is raised there comes out in a group.
            if isinstance(error, ExceptionGroup) and error.split(failures)[1]:
                raise
            raise Dropped(explain(error)) from None

    async def _route(self, url: str) -> dict[str, Any]:
        """Give the proxy, or else the checked address, so that a second look-up cannot give another."""
        if why := self.objection(url):
            raise Dropped(why)
        if self.proxy:  # It resolves every name, so that no look-up leaks around Tor.
            return {"proxy": self.proxy.replace("socks5://", "socks5h://")}
        if not self._must_be_public(host := _host(url)):
            return {"proxy": None}
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if not all(is_public(ip_address(address)) for address in addresses):
            raise Dropped(_PRIVATE)
        return {"proxy": None, "host": addresses[0]}

    def _must_be_public(self, host: str) -> bool:
        return self.private_hosts is not None and host not in self.private_hosts


def _host(url: str) -> str:
    return (urlsplit(url).hostname or "").removesuffix(".")
