"""MCP's reference server over each transport, and servers whose version of the protocol is not ours."""

import asyncio
import io
import json
import os
import socket
import subprocess
import threading
from contextlib import aclosing
from pathlib import Path

import pytest
from mcp import McpError, types
from PIL import Image

from bridges.mcp.calls import ToolCall
from bridges.mcp.capability import Mcp
from bridges.mcp.worker import transports
from bridges.mcp.worker.session import Session, _outcome
from bridges.mcp.worker.versions import mismatch
from souls.images import as_data_url
from tests.support.model import use
from tests.support.site import Site
from tests.support.zoo import until
from zoolib.errors import ZooError

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
INSTALLED = Path(os.environ.get("ZOO_MCP") or _CACHE / "zoo-mcp")
EVERYTHING = INSTALLED / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
needs_everything = pytest.mark.skipif(not EVERYTHING.exists(), reason=".ci/setup.d/mcp.sh has not run")
# It has no option for its address, so this keeps it on loopback.
ON_LOOPBACK = """data:text/javascript,import net from "node:net"; const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest) }"""


@pytest.fixture
def everything_at(request):
    transport, path = request.param
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as line:
            return line.connect_ex(("127.0.0.1", port)) == 0

    command = ["node", "--import", ON_LOOPBACK, EVERYTHING, transport]
    with subprocess.Popen(command, env=os.environ | {"PORT": str(port)}, stdout=subprocess.DEVNULL) as server:
        try:
            until(listens)
            yield f"http://127.0.0.1:{port}{path}"
        finally:
            server.kill()


def ask(url, call=None):
    async def run():
        async with aclosing(Session.at("s", url, transports.http_client)) as session:
            return await (session.call(call) if call else session.tools())

    return asyncio.run(run())


@needs_everything
def test_the_reference_servers_image_reaches_the_model(zoo, model):
    zoo.cli("mcp", "add", "all", "--read", INSTALLED / "node_modules", "--", "node", EVERYTHING, "stdio")
    zoo.call("grant", soul="sage", cap="mcp", value=["all/get-tiny-image"])
    model.script = lambda request: "Seen." if model.requests[1:] else use("mcp__all__get-tiny-image")
    zoo.ask("sage")
    *earlier, shown = model.requests[-1]["messages"]
    (result,) = [message for message in earlier if message["role"] == "tool"]
    assert "[image 1]" in result["content"] and len(result["content"]) < 500
    assert shown["content"][1]["image_url"]["url"].startswith("data:image/png;base64,")
    zoo.cli("mcp", "remove", "all")


@needs_everything
@pytest.mark.parametrize("everything_at", [("sse", "/sse"), ("streamableHttp", "/mcp")], indirect=True)
def test_the_reference_server_is_added_by_its_url_alone(zoo, everything_at):
    assert "far/echo" in zoo.cli("mcp", "add", "far", everything_at).stdout
    zoo.cli("mcp", "remove", "far")
    assert ask(everything_at, ToolCall("echo", {"message": "é"})).text == "Echo: é"
    with pytest.raises(ZooError, match="404; check its URL"):
        ask(everything_at + "x")


def test_a_server_of_a_later_version_is_named_as_such(zoo):
    error = {"code": -32022, "message": "Unsupported protocol version", "data": {"supported": ["2026-07-28"]}}
    with Site() as site:
        url = site.serve("/mcp", json.dumps({"jsonrpc": "2.0", "id": 0, "error": error}), "application/json", 400)
        said = zoo.cli("mcp", "add", "later", url, status=1).stderr
    assert "unsupported protocol version (2026-07-28)" in said and "sign in" not in said


def test_each_way_to_refuse_our_version_is_recognised():
    assert "(2099-01-01)" in str(mismatch(RuntimeError("Unsupported protocol version from the server: 2099-01-01")))
    assert "does not say" in str(mismatch(McpError(types.ErrorData(code=-32601, message="Method not found"))))
    assert not mismatch(McpError(types.ErrorData(code=-32603, message="the database is down")))


def test_an_sse_server_is_sent_nothing_at_another_host_and_a_refused_message_is_named():
    def serve(endpoint):
        events = 200, {"content-type": "text/event-stream"}, stream(endpoint)
        site.pages["/sse"] = lambda headers: (405, {}, "") if headers["content-length"] else events
        return f"http://{site.host}/sse"

    def stream(endpoint):
        yield f"event: endpoint\ndata: {endpoint}\n\n"
        ended.wait()

    with Site() as site, Site() as other:
        ended = threading.Event()
        try:
            with pytest.raises(ZooError, match="not the host of its URL"):
                ask(serve(other.serve("/messages")))
            with pytest.raises(ZooError, match="status 500"):
                ask(serve(site.serve("/messages", status=500)))
        finally:
            ended.set()
        assert not other.sent


def test_an_image_whose_metadata_has_a_wrong_checksum_is_shown_as_the_reference_servers_is():
    Image.effect_noise((40, 40), 50).save(saved := io.BytesIO(), "png", dpi=(72, 72))
    whole = saved.getvalue()
    start = whole.index(b"pHYs") + 4
    assert as_data_url(whole[:start] + b"\xff" + whole[start + 1 :], "a") == as_data_url(whole, "a")
    with pytest.raises(ZooError, match="damaged"):
        as_data_url(whole[:-500], "a")


def test_images_past_the_limits_are_named_and_none_is_put_into_words():
    def images(*sizes):
        content = [types.ImageContent(type="image", data="A" * size, mimeType="image/png") for size in sizes]
        return _outcome(types.CallToolResult(content=content))

    assert len(images(4, 4, 4, 4, 4).images) == 4
    assert (outcome := images(6_000_000, 4)).images == ["AAAA"] and "image left out" in outcome.text
    assert "AAAA" not in Mcp(None).as_text({"text": outcome.text, "images": outcome.images})
