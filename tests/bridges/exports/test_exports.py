"""Grants that leave the Zoo as sturdyrefs, and objects that come into it as tools."""

import asyncio
import os
import signal
import socket

import pytest

from bridges.exports.settings import OcapnSettings
from bridges.host import calling
from bridges.objects.settings import ForeignObject
from bridges.ocapn.conformance import ECHO, is_loopback
from bridges.ocapn.locators import Peer, Sturdyref, spell
from bridges.ocapn.netlayers.sockets import TcpTestingNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken, Promise, Vat, methods
from tests.support import goblins
from tests.support.captp import holding, in_loop, open_websocket, soon
from tests.support.zoo import until
from zoolib.errors import Denied, UsageError, ZooError

READ = {"path": "wiki/owls.md"}
WIKI = {"cap": "files", "value": {"wiki": "ro"}}


@pytest.fixture(scope="module", autouse=True)
def prepared(zoo):
    zoo.add_soul("clerk", toml="daily_tokens = 100_000_000\n[caps]\nfiles = {wiki = 'ro'}")
    open_websocket(zoo)
    (zoo.shared / "wiki/owls.md").write_text("Owls hoot. 🦉")


def read_by(export, via="unix"):
    async def read():
        try:
            async with holding(export, via) as wiki:
                return await calling.call(wiki, "file_read", READ)
        except Broken as broken:
            return broken.reason[1]

    return asyncio.run(read())


def audited(zoo, holder):
    return [row["event"] for row in zoo.rows("SELECT event FROM audit WHERE soul = ? ORDER BY id", holder)]


@pytest.mark.parametrize("via", ["unix", "websocket"])
def test_goblins_reads_the_wiki_is_refused_a_write_and_then_everything(zoo, via):
    with goblins.running(goblins.EXAMPLES / "call.scm") as guile:

        def call(line):
            print(line, file=guile.stdin)
            return guile.stdout.readline().strip()

        print(zoo.call("export", name=via, **WIKI)["sturdyrefs"][via], file=guile.stdin)
        assert call('file_read {"path": "wiki/owls.md"}') == 'ok "Owls hoot. 🦉"'
        assert call('file_write {"path": "wiki/owls.md", "text": "Goblins were here."}').startswith("denied")
        assert call('file_read {"path": "wiki/../../zoo.toml"}').startswith("denied")
        zoo.call("revoke", soul=f"export:{via}", cap="files")
        for line in ('file_read {"path": "wiki/owls.md"}', 'file_list {"path": ""}', "describe"):
            assert call(line) == "denied this reference is revoked"
    assert (zoo.shared / "wiki/owls.md").read_text() == "Owls hoot. 🦉"
    assert audited(zoo, f"export:{via}") == ["granted", "call", "denied", "denied", "revoked", *["denied"] * 3]


def test_a_soul_uses_an_object_of_goblins_as_a_tool(zoo, model, tmp_path):
    def use(method, *arguments):
        model.try_tool("object_call", object="tally", method=method, arguments=list(arguments))
        return zoo.ask("clerk")["reply"]

    tally = {"name": "tally", "socket": str(tmp_path / "tally.sock"), "about": "add NAME AMOUNT; totals"}
    with zoo.configured({"objects": [tally], "souls.clerk.caps.objects": ["tally.add", "tally.totals"]}):
        with goblins.running(goblins.EXAMPLES / "tally.scm", tally["socket"]) as guile:
            assert guile.stdout.readline() == "ready\n"
            assert "40" in use("add", "owls", 40)
            assert "42" in use("add", "owls", 2)
            assert "may not call 'tally.reset'" in use("reset")
            assert "tally failed" in use("add", "owls", "many")
            assert '"owls":42' in use("totals").replace(" ", "")
        offered = next(tool["function"] for tool in model.requests[0]["tools"] if "object_call" in str(tool))
        assert "- tally (only add, totals): add NAME AMOUNT; totals" in offered["description"]
        assert "tally.sock" not in str(model.requests)
        assert "tally cannot be reached" in use("totals")
        with goblins.running(goblins.EXAMPLES / "tally.scm", tally["socket"]) as guile:
            guile.stdout.readline()
            assert "ok" in zoo.cli("ocapn", "objects").stdout


def test_a_sturdyref_outlives_prime_and_stays_dead_once_revoked(zoo):
    printed = zoo.cli("ocapn", "export", "lasting", "files", '{wiki = "ro"}').stdout.strip()
    lasting = next(row for row in zoo.call("exports") if row["name"] == "lasting")
    doomed, once = zoo.call("export", name="doomed", **WIKI), zoo.call("export", name="once", uses=1, **WIKI)
    assert printed == lasting["sturdyrefs"]["websocket"]
    assert [read_by(once), read_by(once)] == ["Owls hoot. 🦉", "no such object"]
    zoo.cli("revoke", "export:doomed", "files")
    successor = zoo.call("export", name="doomed", **WIKI)

    os.kill(old := zoo.status()["prime"]["pid"], signal.SIGKILL)
    until(lambda: "cannot connect" not in read_by(lasting, "websocket") and zoo.status()["prime"]["pid"] != old)
    assert [read_by(each) for each in (lasting, successor, doomed, once)] == [
        *["Owls hoot. 🦉"] * 2,
        *["no such object"] * 2,
    ]
    assert zoo.cli("ocapn", "sturdyref", "lasting", "--via", "unix").stdout.strip() == lasting["sturdyrefs"]["unix"]
    swiss = Sturdyref.parse(printed).swiss
    assert spell(swiss) not in (listed := zoo.cli("ocapn", "exports", "--json").stdout)
    assert "lasting" in listed
    for path in (*zoo.roots.private.glob("zoo.db*"), *zoo.roots.logs.rglob("*.log")):
        assert swiss not in path.read_bytes() and spell(swiss).encode() not in path.read_bytes()


@in_loop
async def test_a_held_reference_obeys_pause_and_its_source_and_is_never_revived(zoo):
    export = zoo.call("export", name="lent", source="clerk", methods=["file_read"], **WIKI)
    async with holding(export) as wiki:
        assert [method["name"] for method in (await calling.call(wiki, "describe", {}))["methods"]] == ["file_read"]
        (zoo.shared / "wiki/leak.md").write_text(export["sturdyrefs"]["unix"])
        assert "/s/[secret]?" in await calling.call(wiki, "file_read", {"path": "wiki/leak.md"})
        with pytest.raises(Broken, match="JSON in a byte string"):
            await wiki.send(Symbol("file_read"), "wiki/owls.md")
        zoo.call("pause")
        with pytest.raises(ZooError, match="paused"):
            await calling.call(wiki, "file_read", READ)
        zoo.call("resume")
        with zoo.configured({"souls.clerk.caps.files": {"wiki": "ro"}}):
            zoo.call("revoke", soul="clerk", cap="files")
        zoo.call("export", name="lent", **WIKI)
        for _ in range(250):
            with pytest.raises(Denied, match="revoked"):
                await calling.call(wiki, "file_read", READ)
    assert audited(zoo, "clerk").count("denied") < 210  # Nor can its holder fill the audit log.


@in_loop
async def test_an_export_from_a_soul_spends_that_souls_budget(zoo, model):
    before, request = zoo.soul("clerk")["tokens_today"], {"messages": [{"role": "user", "content": "Hello."}]}
    async with holding(zoo.call("export", name="brain", cap="model", source="clerk")) as brain:
        [method] = (await calling.call(brain, "describe", {}))["methods"]
        await calling.call(brain, method["name"], request, brain.vat.spawn(lambda part: None))
    assert zoo.soul("clerk")["tokens_today"] == before + 420


@in_loop
async def test_a_fact_that_another_vat_holds_goes_with_its_link(zoo):
    note = {"kind": "note"}
    export = zoo.call("export", name="facts", cap="dataspace", value={"observe": [note], "assert": [note]})
    async with holding(export) as watcher:
        heard = []
        listener = watcher.vat.spawn(lambda part: heard.extend(calling.unpack(part)))
        watcher.send_only(Symbol("fact_observe"), calling.pack({"pattern": note}), listener)
        async with holding(export) as holder:
            holder.send_only(Symbol("fact_hold"), calling.pack({"fact": note}))
            await soon(lambda: heard == ["added"])
        await soon(lambda: heard == ["added", "removed"])


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ({"name": "No Good", **WIKI}, "lower-case letters"),
        ({"name": "x", "cap": "file"}, "Did you mean 'files'"),
        ({"name": "x", "cap": "model"}, "--from SOUL"),
        ({"name": "taken", **WIKI}, "zoo revoke export:taken files"),
    ],
)
def test_a_wrong_export_names_the_fix(zoo, terms, advice):
    if terms["name"] == "taken":
        zoo.call("export", **terms)
    with pytest.raises(UsageError, match=advice):
        zoo.call("export", **terms)


def test_a_taken_port_raises_an_alert_and_the_unix_socket_goes_on(zoo):
    export = zoo.call("export", name="steady", **WIKI)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        with zoo.configured({"ocapn.websocket": f"127.0.0.1:{taken.getsockname()[1]}"}):
            assert "Address already in use" in until(lambda: zoo.alerts().get("ocapn"))
            assert read_by(export) == "Owls hoot. 🦉"
        until(lambda: "ocapn" not in zoo.alerts())
    assert read_by(export, "websocket") == "Owls hoot. 🦉"


@in_loop
async def test_an_object_attached_by_sturdyref_gets_a_deadline_and_no_say_in_what_prime_dials(zoo):
    def node():
        return Node(Vat(), TcpTestingNetlayer(0), may_dial=is_loopback)

    async with node() as host, node() as third:
        elsewhere = await host.enliven(third.register(third.vat.spawn(print)))
        table = {"stall": lambda: Promise(host.vat), "introduce": lambda: [elsewhere], "huge": lambda: "x" * 200_000}
        odd = host.register(host.vat.spawn(methods(table))).uri()
        wiki = zoo.call("export", name="looped", **WIKI)["sturdyrefs"]["websocket"]
        objects = [{"name": "odd", "sturdyref": odd}, {"name": "wiki", "sturdyref": wiki}]
        objects.append({"name": "slow", "sturdyref": odd, "timeout_seconds": 0.2})
        with zoo.configured({"objects": [*objects, {"name": "typo", "sturdyref": odd}]}):
            export = zoo.call("export", name="proxy", cap="objects", value=["odd", "wiki", "slow", "typo"])
        with zoo.configured({"objects": objects}):
            assert "no [[objects]] of zoo.toml is named 'typo'" in zoo.alerts()["object:typo"]
            async with holding(export) as proxy:

                def call(object, method, arguments=()):
                    return calling.call(
                        proxy, "object_call", {"object": object, "method": method, "arguments": arguments}
                    )

                assert await call("wiki", "file_read", READ) == "Owls hoot. 🦉"
                assert await call("odd", "introduce") == ["[a reference]"]
                for wrong, why in ((("slow", "stall"), "within 0.2 s"), (("odd", "huge"), "ask for less")):
                    with pytest.raises(ZooError, match=why):
                        await call(*wrong)
        assert len(third.sessions) == 1


@in_loop
async def test_the_test_peer_prints_its_uri_and_serves(zoo):
    with zoo.spawn("ocapn", "test-peer", "--port", "0") as process:
        try:
            peer = Peer.parse(process.stdout.readline())
            async with Node(Vat(), TcpTestingNetlayer(), may_dial=is_loopback) as node:
                assert await node.enliven(Sturdyref(peer, ECHO)).send(1, "two") == [1, "two"]
            assert "in use" in zoo.cli("ocapn", "test-peer", "--port", peer.hint("port"), status=1).stderr
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("table", "given", "advice"),
    [
        (OcapnSettings, {"websocket": "7070"}, "IP address and a fixed port"),
        (OcapnSettings, {"websocket": "127.0.0.1:0"}, "IP address and a fixed port"),
        (OcapnSettings, {"websocket": "0.0.0.0:7070"}, "set url"),
        (OcapnSettings, {"websocket": "[::1]:7070", "url": "https://example.org"}, "WebSocket URL"),
        (ForeignObject, {"name": "Tally", "socket": "s"}, "starting with a letter"),
        (ForeignObject, {"name": "x"}, "either a socket or a sturdyref"),
        (ForeignObject, {"name": "x", "sturdyref": "ocapn://a.onion/s/c2VjcmV0"}, "cannot dial 'onion'"),
        (ForeignObject, {"name": "x", "sturdyref": "ocapn://a.websocket/s/c2VjcmV0"}, "no hint 'url'"),
        (ForeignObject, {"name": "x", "sturdyref": "ocapn://a.tcp-testing-only/s/AA?host=a.test&port=1"}, "127.0.0.1"),
    ],
)
def test_wrong_settings_name_the_fix(table, given, advice):
    with pytest.raises(ValueError, match=advice):
        table(**given)


HOARDER = """
    import asyncio, gc, time
    from bridges.ocapn.captp import Session
    from bridges.ocapn.syrup import Symbol

    def run(work):
        [session] = [each for each in gc.get_objects() if isinstance(each, Session)]
        [loop] = [it for it in gc.get_objects() if isinstance(it, asyncio.AbstractEventLoop) and it.is_running()]

        async def give():
            return await session.bootstrap.send(Symbol("deposit-gift"), b"id", session.bootstrap).on(broken=str)

        async def hoard():
            for number in range(10**6, 10**6 + 20_000):
                session._write(b"<10'op:deliver<11'desc:export0+>[]%d+f>" % number)

        if work.request.get("hoard"):
            asyncio.run_coroutine_threadsafe(hoard(), loop)
            time.sleep(60)
        return asyncio.run_coroutine_threadsafe(give(), loop).result()
    """


def test_a_soul_cannot_hand_off_and_is_dropped_alone_when_it_hoards_answers(zoo, model):
    zoo.add_soul("hoarder", HOARDER)
    assert "no such method" in zoo.run("hoarder")["reply"]
    prime = zoo.status()["prime"]["pid"]
    zoo.send("request", "hoarder", duty=True, hoard=True)
    until(lambda: "10,000 answers are not released" in (zoo.roots.logs / "hoarder.log").read_text())
    zoo.call("stop", soul="hoarder")
    assert (zoo.ask("clerk")["outcome"], zoo.status()["prime"]["pid"]) == ("ok", prime)
