"""The client's process and its links, with real sandboxes and no Zoo."""

import asyncio
import json
import sys
import threading
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import pytest
from mcp.server.auth.provider import RefreshToken
from mcp.shared.auth import OAuthClientInformationFull

from bridges.host import calling
from bridges.host.outer_tunnel import dial_through
from bridges.host.sandboxes import Mount, Program
from bridges.mcp import calls
from bridges.mcp.calls import ToolCall
from bridges.mcp.client import Client, Unreachable
from bridges.mcp.links import MASKED_LOGINS, to_program, to_url
from bridges.mcp.login import Login
from bridges.mcp.process import ClientProcess
from bridges.mcp.worker import transports
from identities.secrets import Mask
from prime.sandbox.programs import Programs
from tests.support.forge import Forge
from tests.support.mcp_tracker import Tracker
from tests.support.site import Site
from zoolib.clock import Clock
from zoolib.errors import ZooError

SERVER = Path(__file__).parents[2] / "support/mcp_notes.py"
PROBE = """
import glob, json, socket, sys
def reaches(port):
    with socket.socket() as line:
        is_open = line.connect_ex(("127.0.0.1", port)) == 0
        return is_open and line.send(b"GET / HTTP/1.0\\r\\n\\r\\n") and bool(line.recv(1))
print(json.dumps([reaches(int(port)) for port in sys.argv[1:]]))
"""


@asynccontextmanager
async def client_of(link, *arguments, enforced=True):
    sandboxes, started = Programs(enforced=enforced), []

    def start():
        started.append(ClientProcess(sandboxes, partial(link, sandboxes, "s", *arguments)))
        return started[-1]

    client = Client("s", 60, start, Clock(), Mask())
    try:
        yield client
    finally:
        client.retire()
        await asyncio.gather(*(process.life for process in started))


def call(client, tool, **arguments):
    return client.call(ToolCall(tool, arguments), lambda *_: None)


def test_many_tools_and_long_texts_cross_in_pieces(tmp_path):
    async def run():
        mounts = [Mount(SERVER, str(SERVER)), Mount(tmp_path, "/tmp/notes", True)]
        program = Program(["python", str(SERVER), "/tmp/notes"], mounts, {"SPARE_TOOLS": "25"}, python=True)
        async with client_of(to_program, program) as client:
            return await client.tools(), await call(client, "note", text="é" * 300_000)

    (tmp_path / "wording").write_text("Keep a note.")
    tools, noted = asyncio.run(run())
    assert {f"spare{number}" for number in range(25)} < tools.keys()
    assert noted == "noted " + "é" * 199_994 + "\n[cut at the limit of 200,000 characters]"
    assert (tmp_path / "notes").read_text() == "é" * 300_000 + "\n"


def test_a_server_that_keeps_failing_is_started_ever_more_slowly_but_at_once_for_the_operator():
    @asynccontextmanager
    async def broken(*_):
        tries.append(None)
        raise ZooError("no ink")
        yield

    async def run():
        async with client_of(broken) as client:
            client.clock = type("Still", (), {"steady": lambda _: now})()
            for _ in range(5):
                with pytest.raises(Unreachable, match="no ink") as raised:
                    await call(client, "note")
            assert len(tries) == 3 and "tried again in" in str(raised.value)
            with pytest.raises(Unreachable):
                await client.tools()
            assert len(tries) == 4
            client.clock = type("Later", (), {"steady": lambda _: now + 10})()
            with pytest.raises(Unreachable):
                await call(client, "note")
            assert len(tries) == 5

    tries, now = [], 100
    asyncio.run(run())


def test_an_http_client_reaches_its_server_and_its_token_endpoint_and_no_other_port():
    async def run():
        login = Login(url=server.serve("/"), access="a", refresh="r", token_url=issuer.serve("/"))
        async with to_url(Programs(), "s", login.url, login, None) as link:
            ports = [*link.target.tunnels.values(), other.server_port]
            probe = replace(link.client, command=[sys.executable, "-c", PROBE, *map(str, ports)])
            return await Programs().run(probe, 60)

    with Site() as server, Site() as issuer, Site() as other:
        other.serve("/")
        assert json.loads(asyncio.run(run()).output) == [True, True, False]
        assert (len(server.sent), len(issuer.sent), other.sent) == (1, 1, [])


def test_a_token_stays_masked_for_many_refreshes():
    async def run():
        login = Login(url="http://127.0.0.1:1/", access="token-0-of-many", refresh="r", token_url="http://127.0.0.1:1/")
        async with to_url(Programs(), "s", login.url, login, lambda _: asyncio.sleep(0)) as link:
            for n in range(1, MASKED_LOGINS + 2):
                await link.served["keep"](calling.pack({"access": f"token-{n}-of-many", "refresh": "r"}))
            return link.mask("token-0-of-many token-1-of-many token-2-of-many")

    assert asyncio.run(run()) == "[secret] token-1-of-many [secret]"


def test_tls_is_checked_against_the_servers_own_name_and_a_dead_server_is_named(tmp_path, monkeypatch):
    async def fault(url):
        async with client_of(to_url, url, None, None) as client:
            with pytest.raises(Unreachable) as raised:
                await client.tools()
        return str(raised.value)

    async def get(url):
        async with transports.http_client(tunnels={url: forge.server_port}) as client:
            await client.get(url)

    with Forge(tmp_path) as forge:
        monkeypatch.setenv("SSL_CERT_FILE", str(forge.certificate))
        monkeypatch.setattr(transports, "tls", httpx.create_ssl_context)
        with pytest.raises(httpx.ConnectError, match=r"not valid for 'other\.test'"):
            asyncio.run(get("https://other.test/"))
        assert not forge.requests
        asyncio.run(fault(f"https://{forge.host}/mcp"))
        assert forge.requests
    assert "Connect call failed" in asyncio.run(fault(f"https://{forge.host}/mcp"))


@pytest.mark.parametrize("enforced", [True, False])
def test_a_refresh_that_has_begun_is_stored_though_its_call_is_cut(enforced):
    tracker, kept, has_begun, may_end = Tracker(), [], threading.Event(), threading.Event()
    issuer = tracker.issuer
    about = {"client_id": "zoo", "redirect_uris": [tracker.url], "token_endpoint_auth_method": "none"}
    issuer.clients["zoo"] = OAuthClientInformationFull(**about)
    issuer.refresh["once"] = RefreshToken(token="once", client_id="zoo", scopes=[])
    token_url = tracker.url.replace("/mcp", "/token")
    login = Login(url=tracker.url, access="stale", refresh="once", client_id="zoo", token_url=token_url)

    async def slowly(client, *_):
        has_begun.set()
        await asyncio.to_thread(may_end.wait, 60)
        return await issuer.exchange_authorization_code(client)

    async def keep(login):
        kept.append(login.refresh)

    async def run():
        async with client_of(to_url, tracker.url, login, keep, enforced=enforced) as client:
            calling = asyncio.create_task(call(client, "whoami"))
            assert await asyncio.to_thread(has_begun.wait, 60)
            calling.cancel()
            await asyncio.wait([calling])
            may_end.set()

    issuer.exchange_refresh_token = slowly
    try:
        asyncio.run(run())
    finally:
        may_end.set()
        tracker.close()
    assert kept and kept == list(issuer.refresh)


def test_a_tunnel_takes_the_operators_proxy():
    async def run():
        async def proxy(reader, writer):
            heads.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\nhello" if len(heads) == 1 else b"HTTP/1.1 407 No\r\n\r\n")
            writer.close()

        async with await asyncio.start_server(proxy, "127.0.0.1") as server:
            address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            reader, writer = await dial_through(f"http://me:p%40ss@{address}", "mcp.invalid", 443)
            assert await reader.read() == b"hello"
            writer.close()
            with pytest.raises(ConnectionError, match="status 407"):
                await dial_through(f"http://{address}", "mcp.invalid", 443)
            with pytest.raises(ValueError, match="HTTPS_PROXY"):
                await dial_through(f"socks5://{address}", "mcp.invalid", 443)

    heads = []
    asyncio.run(run())
    assert heads[0].startswith(b"CONNECT mcp.invalid:443 ") and b"Basic bWU6cEBzcw==" in heads[0]


def tool(**changes):
    return {"name": "t", "description": "", "parameters": {}} | changes


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        (calls.LIST, 500, 501),
        (calls.TOOLS_FROM, [tool()] * 10, [tool()] * 11),
        (calls.TOOLS_FROM, [tool()], [tool(name="a tool")]),
        (calls.TOOLS_FROM, [tool()], [tool(description="x" * 32_000)]),
        (calls.CALL, {"text": "x", "is_error": False}, {"text": "x" * 300_000, "is_error": False}),
        (calls.SIGN_IN, {"url": "u", "access": "a"}, {"url": "u", "access": "a\r\nHost: b"}),
    ],
)
def test_prime_takes_only_bounded_answers_from_a_client(declared, good, bad):
    class Worker:
        def __init__(self, answer):
            self.answer = answer

        async def send(self, *_):
            return json.dumps(self.answer).encode()

    asked = {calls.TOOLS_FROM: 0, calls.CALL: ToolCall("t", {}), calls.SIGN_IN: calls.SignIn("s", "u", "", 0)}
    assert asyncio.run(declared.call(Worker(good), asked.get(declared)))
    with pytest.raises(ZooError, match="malformed message"):
        asyncio.run(declared.call(Worker(bad), asked.get(declared)))
