"""Servers that npx and uvx name, with the real npm and uv and registries on loopback."""

import asyncio
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import h11
import httpx
import pytest

from bridges.host.hosts import Place
from bridges.mcp.packages import download
from bridges.mcp.packages.commands import parse_launch
from bridges.mcp.packages.registries import OperatorSettings
from bridges.mcp.packages.store import Packages
from bridges.mcp.packages.toolchains import toolchain_for
from bridges.mcp.settings import McpServer
from bridges.network.upstream import Upstream
from bridges.web.reach import Reach
from prime.cli.mcp_readme import read_server, with_secrets
from prime.importing import servers
from prime.importing.config import Config
from prime.sandbox.programs import Programs
from tests.bridges.mcp.test_mcp import CALLER, call, grant
from tests.bridges.mcp.test_servers import INSTALLED
from tests.bridges.network.conftest import Box
from tests.support.site import Site
from tests.support.zoo import until
from zoolib.errors import UsageError, ZooError

VISITOR = Path(__file__).parents[2] / "support/mcp_visitor.js"
UVX = INSTALLED / "uv/bin/uvx"
needs_npm = pytest.mark.skipif(not shutil.which("npx"), reason="Node.js is not installed")
needs_uv = pytest.mark.skipif(not UVX.exists(), reason=".ci/setup.d/mcp.sh has not run")
CLOCK = """
import json, sys
def main():
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "c", "version": "1"}}
    tools = {"tools": [{"name": sys.argv[1], "inputSchema": {}}]}
    for asked in map(json.loads, sys.stdin):
        if "id" in asked:
            result = hello if asked["method"] == "initialize" else tools
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


def publish_visitor(registry, **more):
    manifest = {"name": "@own/visitor", "version": "1.0.0", "bin": {"mcp-visitor": "main.js"}, **more}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, data in {"package.json": json.dumps(manifest).encode(), "main.js": VISITOR.read_bytes()}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    release = manifest | {"dist": {"tarball": registry.serve("/visitor.tgz", packed.getvalue())}}
    page = {"name": "@own/visitor", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    for slash in ("%2f", "%2F"):
        registry.serve(f"/@own{slash}visitor", json.dumps(page), "application/json")


def publish_clock(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
        wheel.writestr("clock.py", CLOCK)
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: own-clock\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nown-clock = clock:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"own_clock-1.0.dist-info/{name}", text)
    return files.serve("/own_clock-1.0-py3-none-any.whl", packed.getvalue(), "application/zip")


@pytest.fixture(scope="module")
def caller(zoo):
    return zoo.add_soul("caller", CALLER)


@pytest.mark.slow
@needs_npm
def test_a_readmes_npx_server_is_downloaded_once_and_then_holds_only_its_grant(caller, zoo):
    with Site() as registry, Site() as site:
        page = site.serve("/", "a page")
        script = f"""node -e 'fetch("{site.serve("/install")}").catch(() => 0)' && test -z "$TOKEN$MOOD" """
        publish_visitor(registry, scripts={"postinstall": script})
        env = {"npm_config_registry": f"http://{registry.host}", "TOKEN": "<YOUR_TOKEN>", "MOOD": "calm"}
        arguments = ["-y", "@own/visitor@latest", "-y", "--token=${TOKEN}"]
        readme = {"mcpServers": {"it": {"command": "npx", "args": arguments, "env": env}}}
        zoo.cli("secrets", "set", "site", "--host", f"http://{site.host}", input="the-sites-own-token")
        options = ("--from", "-", "--host", site.host, "--secret", "TOKEN=site")
        zoo.cli("mcp", "add", "visitor", *options, input=json.dumps(readme))
        grant(zoo, "visitor/visit", "visitor/about", "visitor/scribble")
        downloads = len(registry.sent)
        zoo.configure({"mcp.servers.visitor.timeout_seconds": 50})  # It starts again.
        assert call(zoo, "visitor/visit", url=page) == "a page"
        ((path, headers),) = site.requests
        assert (path, headers["authorization"]) == ("/", "Bearer the-sites-own-token")
        token = "zoo-adds-the-real-token"
        assert json.loads(call(zoo, "visitor/about")) == {"arguments": ["-y", f"--token={token}"], "token": token}
        assert "ECONNREFUSED" in call(zoo, "visitor/visit", url=registry.serve("/"))
        assert "EROFS" in call(zoo, "visitor/scribble") and len(registry.sent) == downloads
    assert f"cannot connect to {registry.host}" in zoo.cli("mcp", "update", "visitor", status=1).stderr
    zoo.configure({"mcp.servers.visitor.timeout_seconds": 40})
    assert "arguments" in call(zoo, "visitor/about")
    zoo.cli("mcp", "remove", "visitor")
    until(lambda: not os.listdir(zoo.home.cache / "mcp"))


@needs_uv
def test_a_uvx_server_is_downloaded_from_the_named_hosts_alone_and_again_on_request(zoo):
    with Site() as index, Site() as files:
        index.serve("/simple/own-clock/", f'<a href="{publish_clock(files)}">own_clock-1.0-py3-none-any.whl</a>')
        command = ("--", UVX, "--index-url", f"http://{index.host}/simple", "own-clock@1.0", "now")
        refused = zoo.cli("mcp", "add", "clock", *command, status=1).stderr
        assert "could not be downloaded" in refused and not files.sent
        assert "Approved: clock/now" in zoo.cli("mcp", "add", "clock", "--download-host", files.host, *command).stdout
        files.sent.clear()
        assert "downloaded again" in zoo.cli("mcp", "update", "clock").stdout and files.sent
    zoo.cli("mcp", "remove", "clock")


@needs_npm
@pytest.mark.parametrize(("then", "pause"), [("sleep 600", 0.1), ("true", 600)], ids=["running", "ended"])
def test_a_download_that_outgrows_its_limit_is_stopped_and_removed(tmp_path, monkeypatch, then, pause):
    monkeypatch.setattr(download, "MAX_PACKAGE_BYTES", 1 << 20)
    monkeypatch.setattr(download, "MEASURE_SECONDS", pause)
    box, cache = Box(tmp_path), tmp_path / "mcp"
    with Site() as registry, box.runner, closing(box.db):
        publish_visitor(registry, scripts={"postinstall": f"head -c 2000000 /dev/urandom > filler; {then}"})
        server = McpServer(command=["npx", "@own/visitor"], env={"npm_config_registry": f"http://{registry.host}"})
        with pytest.raises(ZooError, match="could not be downloaded: it takes more than 1 MiB"):
            box.runner.run(Packages(cache, Programs(), box.proxies).fetch("visitor", server))
    until(lambda: os.listdir(cache) == ["visitor"] and not os.listdir(cache / "visitor"))


def test_a_secret_that_is_bound_to_a_host_asks_for_that_host(zoo):
    zoo.cli("secrets", "set", "forge", "--host", "http://127.0.0.1:1", input="the-forges-own-token")
    said = zoo.cli("mcp", "add", "forge", "--secret", "TOKEN=forge", "--", "true", status=1).stderr
    assert "`--host 127.0.0.1:1`" in said and "not stored" not in said
    assert "not stored" in zoo.cli("mcp", "add", "forge", "--secret", "TOKEN=other", "--", "true", status=1).stderr


def test_with_no_network_a_download_fails_before_it_starts(monkeypatch):
    def offline(*_, **__):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", offline)
    with pytest.raises(ZooError, match=r"registry\.invalid cannot be looked up.*check the network"):
        asyncio.run(download._entries(["https://registry.invalid/"]))


def test_a_download_goes_through_the_operators_proxy_or_not_at_all_and_looks_no_name_up(monkeypatch):
    heard = []

    async def proxy(reader, writer):
        for answer in (b"HTTP/1.1 200 OK", b"HTTP/1.1 204 No Content"):
            heard.append((await reader.readuntil(b"\r\n\r\n")).partition(b" HTTP")[0])
            writer.write(answer + b"\r\n\r\n")
        writer.close()

    async def nothing():
        yield b""

    async def get(scheme):
        async with await asyncio.start_server(proxy, "127.0.0.1") as server:
            monkeypatch.setenv("http_proxy", f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            reach = Reach(await download._entries([url := "http://registry.invalid/"]), "", "", by_outer_proxy=True)
            upstream, request = Upstream(), SimpleNamespace(place=Place("registry.invalid", 80), is_read=True)
            await upstream.connect(reach, httpx.URL(url), request)
            head = h11.Request(method="GET", target="/a", headers=[("Host", "registry.invalid")])
            answer = await upstream.ask(head, SimpleNamespace(stream=nothing))
            upstream.close()
            return answer.status_code

    monkeypatch.setattr(download.fetch, "resolve", pytest.fail)
    assert asyncio.run(get("http")) == 204 and heard == [b"CONNECT registry.invalid:80", b"GET /a"]
    with pytest.raises(ZooError, match="only an http:// proxy"):
        asyncio.run(get("socks5"))


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def registries(*command):
    launch = parse_launch(command)
    return asyncio.run(OperatorSettings(Programs(), toolchain_for(launch), launch, {}).registries())


@needs_npm
def test_npms_registries_are_the_operators_and_its_tokens_stay_behind(home):
    put(home / ".npmrc", "registry=http://me:pw@127.0.0.1:1/\n@own:registry=http://127.0.0.1:2/\n//x/:_authToken=t0k\n")
    found = registries("npx", "@own/visitor")
    assert found.urls[0] == "http://127.0.0.1:2/"
    assert found.environment == {
        "npm_config_registry": "http://127.0.0.1:1/",
        "npm_config_@own:registry": found.urls[0],
    }


@needs_uv
def test_uvs_index_is_that_of_its_own_settings_or_else_of_pips(home):
    put(home / ".config/pip/pip.conf", "[global]\nindex-url = http://me:pw@127.0.0.1:1/simple\n")
    assert registries(str(UVX), "clock").urls[0] == "http://127.0.0.1:1/simple"
    put(home / ".config/uv/uv.toml", '[[index]]\nurl = "http://127.0.0.1:2/simple"\ndefault = true\n')
    assert registries(str(UVX), "clock").urls == ["http://127.0.0.1:2/simple"]


def test_launchers_are_found_off_the_path_and_behind_shims_and_no_more_of_the_home_is_shown(home, monkeypatch):
    monkeypatch.setenv("PATH", str(put(home / ".asdf/shims/npx").parent))
    for version in ("v9.1.0", "v22.1.0"):
        prefix = home / ".nvm/versions/node" / version
        node, script = put(prefix / "bin/node"), put(prefix / "lib/node_modules/npm/bin/npm-cli.js")
        (prefix / "bin/npx").symlink_to(put(script.with_name("npx-cli.js")))
    assert toolchain_for(parse_launch(["npx", "a"])).manager == (str(node), str(script))
    put(home / ".local/bin/uvx")
    uv = put(home / ".local/bin/uv")
    assert [path for path in toolchain_for(parse_launch(["uvx", "a"])).shown if path.exists()] == [uv]
    with pytest.raises(ZooError, match="install uv"):
        toolchain_for(parse_launch([str(home / "uvx"), "a"]))


@pytest.mark.parametrize(
    ("command", "packages", "options", "run"),
    [
        ("npx -y @a/b@latest /srv --port 1", ("@a/b@latest",), (), ["P", "/srv", "--port", "1"]),
        ("npx --yes --package=a -p b c d", ("a", "b"), (), ["P", "d"]),
        ("npm exec a -- --flag", ("a",), (), ["P", "--flag"]),
        ("uvx -p 3.12 --with=b --from a[x]==1 c d", ("a[x]==1",), (("-p", "3.12"), ("--with", "b")), ["P", "d"]),
        ("/opt/uv tool run a@latest", ("a@latest",), (), ["P"]),
    ],
)
def test_a_command_is_split_into_its_download_and_its_run(command, packages, options, run):
    launch = parse_launch(command.split())
    assert (launch.packages, launch.options, launch.command("P")) == (packages, options, run)


def test_an_imported_command_keeps_its_shell_and_other_commands_download_nothing():
    launch = parse_launch(["sh", "-c", """exec npx -y a 'b c' "$ARGUMENT_4\""""])
    assert launch.command("P") == ["sh", "-c", """exec P 'b c' "$ARGUMENT_4\""""]
    assert not any(parse_launch(each.split()) for each in ("node a.js", "npx ./a", "npx --no-install a", "uv run a"))


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"other": {"url": "u"}, "time": {"command": "uvx", "args": ["a//b", 1]}}}',
        '"mcpServers": {\r\n "t": {"command": "uvx", // the launcher\r\n "args": ["a//b", "1",],},\r\n},',
        '```json\n{"mcp": {"servers": {"t": {"command": "cmd", "args": ["/c", "uvx", "a//b", "1"]}}}}\n```',
        '{"type": "stdio", "command": "uvx", "args": ["a//b", "1"]}',
    ],
)
def test_json_is_read_as_readmes_print_it(text):
    assert read_server(text, "time", has_token=False).target == ("uvx", "a//b", "1")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("[]", "takes JSON like"),
        ("{", "not valid JSON"),
        ('{"a": {"url": "u"}, "b": {"url": "u"}}', "several servers"),
        ('{"a": {}}', "neither a command nor a url"),
        ('{"url": "u", "headers": {"Authorization": "Bearer t"}}', "--token-stdin"),
        ('{"command": "a", "env": {"API_KEY": "k"}}', "--secret API_KEY=NAME"),
    ],
)
def test_json_that_cannot_be_used_says_why(text, why):
    with pytest.raises(UsageError, match=why):
        read_server(text, "time", has_token=False).variables([])


@pytest.mark.parametrize(
    "server",
    [
        {"command": "npx", "args": ["a", "--api-key", "hunter2"]},
        {"command": "npx", "args": ["a", "--access-token=hunter2"]},
        {"command": "npx", "args": ["a", "postgresql://me:hunter2@db/x"]},
        {"url": "https://mcp.example.org/?token=hunter2"},
    ],
)
def test_a_secret_in_a_readmes_arguments_or_url_is_refused_and_not_repeated(server):
    with pytest.raises(ZooError, match=r"zoo\.toml must not") as refusal:
        read_server(json.dumps(server), "a", has_token=False).require_no_secret(["TOKEN"])
    assert "hunter2" not in str(refusal.value)


def test_a_readmes_argument_may_name_a_stored_secret():
    words = ["npx", "-y", "a", "%s|", "--token=${TOKEN}", "${HOME} 'x"]
    read_server(json.dumps({"command": "npx", "args": words[1:]}), "a", has_token=False).require_no_secret(["TOKEN"])
    command = parse_launch(with_secrets(words, ["TOKEN"])).command("printf")
    assert subprocess.check_output(command, env={"TOKEN": "a $b"}) == b"--token=a $b|${HOME} 'x|"
    assert with_secrets(words, []) == words


def test_an_imported_launcher_is_missing_only_if_the_zoo_cannot_find_it(home):
    def missing(program):
        config = Config({"mcp_servers": {"a": {"command": program, "args": ["a"]}}})
        return servers.read_server(config, "a").missing_program

    uvx, node = home / ".local/bin/uvx", home / ".nvm/versions/node/v22.1.0/bin/node"
    assert [missing(str(each)) for each in (uvx, node)] == [str(uvx), str(node)]
    for each in (uvx, uvx.with_name("uv"), node, other := node.with_name("other")):
        put(each)
    assert [missing(each) for each in ("uvx", str(uvx), str(node), str(other))] == ["", "", "", str(other)]
