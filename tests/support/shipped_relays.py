"""Stand-ins for the relays that people run, which have to be compiled. Each keeps the rules of that relay's source."""

import json
import secrets
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import nostr_sdk as sdk
from websockets.asyncio.server import broadcast, serve
from websockets.exceptions import ConnectionClosed

from tests.support.nostr import wait

DMS = (4, 1059)


@dataclass(eq=False)
class Client:
    socket: object
    challenge: str = ""
    key: str = ""  # Each of these relays knows one key for each connection.
    subscriptions: dict = field(default_factory=dict)

    def send(self, *message):
        broadcast([self.socket], json.dumps(message))

    def ask_for_auth(self):
        self.challenge = self.challenge or secrets.token_hex(8)
        self.send("AUTH", self.challenge)


def tagged(event, name):
    return [row[1] for row in event["tags"] if row[0] == name]


def matches(filter, event):
    return (
        event["kind"] in filter.get("kinds", [event["kind"]])
        and event["pubkey"] in filter.get("authors", [event["pubkey"]])
        and filter.get("since", 0) <= event["created_at"] <= filter.get("until", 2**53)
        and ("#p" not in filter or bool(set(filter["#p"]) & set(tagged(event, "p"))))
    )


class PlainRelay:
    """NIP-01 alone. `address` is the URL that the relay believes it has; "own" makes it the true one."""

    def __init__(self, address="own", guards_dms=False):
        self.address, self.guards_dms = address, guards_dms
        self.events, self.clients, self.logins = [], set(), []

    @contextmanager
    def running(self):
        async def start():
            return await serve(self._attend, "127.0.0.1", 0)

        async def stop():
            server.close()
            await server.wait_closed()

        server = wait(start())
        self.url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            wait(stop())

    def restart(self):
        """Hang up on everybody, and keep the events."""
        for client in list(self.clients):
            client.socket.loop.call_soon_threadsafe(client.socket.transport.abort)

    def greet(self, client):
        pass

    def refusal_of_event(self, client, event):
        return ""

    def refusal_of_filter(self, client, filter):
        return ""

    def shows(self, client, event):
        return not self.guards_dms or event["kind"] not in DMS or client.key in (event["pubkey"], *tagged(event, "p"))

    def proves(self, client, event):
        address = self.url if self.address == "own" else self.address
        is_here = [url.rstrip("/") for url in tagged(event, "relay")] == [address]
        return event["kind"] == 22242 and is_here and tagged(event, "challenge") == [client.challenge]

    def store(self, event):
        self.events.append(event)
        for client in self.clients:
            for name, filter in client.subscriptions.items():
                if matches(filter, event) and self.shows(client, event):
                    client.send("EVENT", name, event)

    async def _attend(self, socket):
        self.clients.add(client := Client(socket))
        self.greet(client)
        with suppress(ConnectionClosed):
            async for message in socket:
                self._take(client, json.loads(message))
        self.clients.remove(client)

    def _take(self, client, message):
        match message:
            case ["AUTH", event] if sdk.Event.from_json(json.dumps(event)).verify():
                self.logins.append(event["pubkey"])
                self.log_in(client, event)
            case ["EVENT", event] if sdk.Event.from_json(json.dumps(event)).verify():
                if not (refusal := self.refusal_of_event(client, event)) and event not in self.events:
                    self.store(event)
                client.send("OK", event["id"], not refusal, refusal)
            case ["REQ", name, filter] if refusal := self.refusal_of_filter(client, filter):
                client.send("CLOSED", name, refusal)
            case ["REQ", name, filter]:
                found = [event for event in reversed(self.events) if matches(filter, event)]
                for event in found[: filter.get("limit", 500)]:
                    if self.shows(client, event):
                        client.send("EVENT", name, event)
                client.subscriptions[name] = filter
                client.send("EOSE", name)
            case ["CLOSE", name]:
                client.subscriptions.pop(name, None)


class Strfry(PlainRelay):
    """By `RelayIngester.cpp` and `strfry.conf` after 1.1.1: DMs need AUTH, which needs the empty `serviceUrl`."""

    def __init__(self, address="", guards_dms=True):
        super().__init__(address, guards_dms)

    def refusal_of_filter(self, client, filter):
        if not self.guards_dms or client.key or not set(filter["kinds"]) <= set(DMS):
            return ""
        if not client.challenge:
            client.ask_for_auth()
        return "ERROR: auth-required: requested filter requires authentication"

    def log_in(self, client, event):
        if not self.address:
            refusal = "relay needs serviceUrl to be configured before AUTH can work"
        elif client.key:
            refusal = "already authenticated"
        else:
            refusal = "" if self.proves(client, event) else "incorrect or missing relay tag"
        client.key = client.key if refusal else event["pubkey"]
        client.send("OK", event["id"], not refusal, refusal and f"error: {refusal}")


class NostrRsRelay(PlainRelay):
    """By `server.rs` and `conn.rs`, with `nip42_auth`: the first key stays, and DMs are hidden in silence.

    Version 0.9.0 does not confirm AUTH, and with no `relay_url` no version answers it.
    """

    def __init__(self, address="own", guards_dms=True, confirms=True):
        super().__init__(address, guards_dms)
        self.confirms = confirms

    def greet(self, client):
        client.ask_for_auth()

    def log_in(self, client, event):
        if client.key or self.proves(client, event):
            client.key = client.key or event["pubkey"]
            if self.confirms:
                client.send("OK", event["id"], True, "")
        elif self.address:
            client.send("OK", event["id"], False, "restricted: authentication error: AUTH failure")


class Khatru(PlainRelay):
    """By `handlers.go` and `policies`: the last key stays, and `allowance` events pass until a test allows more.

    `guards_dms` is `RejectKind04Snoopers`, which sends no challenge by itself.
    """

    def __init__(self, guards_dms=False, challenges=True, allowance=10**6):
        super().__init__("own", guards_dms)
        self.challenges, self.allowance, self.limited = challenges, allowance, []

    def greet(self, client):
        if self.guards_dms and self.challenges:
            client.ask_for_auth()

    def shows(self, client, event):
        return True

    def refusal_of_event(self, client, event):
        if self.allowance <= 0:
            self.limited.append(event["kind"])
            return "rate-limited: slow down, please"
        self.allowance -= 1
        return ""

    def refusal_of_filter(self, client, filter):
        is_snooping = self.guards_dms and 4 in filter["kinds"] and filter.get("#p") != [client.key]
        return "restricted: no authorization for requested filters" * is_snooping

    def log_in(self, client, event):
        if is_proved := self.proves(client, event):
            client.key = event["pubkey"]
        client.send("OK", event["id"], is_proved, "" if is_proved else "error: failed to authenticate")
