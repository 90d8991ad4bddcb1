"""The browser's vat, real Goblins compiled by Hoot, in real Chromium against a running Zoo."""

import shutil
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from bridges.exports.console import site
from bridges.host import calling
from tests.support import goblins
from tests.support.browser import CHROMIUM, chromium
from tests.support.captp import holding, in_loop, open_websocket
from tests.support.model import use
from tests.support.zoo import until
from zoolib.errors import Denied

PATIENCE = {"timeout": 90_000}
MARKUP = '<img src=x onerror="document.title=1"> 🦉'


@pytest.fixture(scope="module", autouse=True)
def port(zoo):
    zoo.add_soul("host", toml="daily_tokens = 100_000_000\n[caps]\nask = ['sage']")
    return open_websocket(zoo)


@pytest.mark.slow
def test_two_tabs_each_do_just_what_their_sturdyref_allows(zoo, model):
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    shutil.copytree(goblins.built_console(), site.built_folder(zoo.home), dirs_exist_ok=True)
    zoo.call("export", name="board", cap="fleet")
    zoo.call("export", name="visitor", cap="chat", value="Host")
    model.play(MARKUP)
    with chromium() as browser:
        context, faults = browser.new_context(), []
        board, chat = context.new_page(), context.new_page()
        for tab, name in ((board, "board"), (chat, "visitor")):
            tab.on("pageerror", lambda error: faults.append(error.message))
            tab.goto(zoo.cli("ocapn", "console", name).stdout.strip())

        def say(text):
            chat.get_by_label("Message").fill(text)
            chat.get_by_role("button", name="Send").click(**PATIENCE)

        expect(board.locator("tbody")).to_contain_text("sentry", **PATIENCE)
        expect(chat.locator("#holding")).to_contain_text("chat with host", **PATIENCE)
        expect(board.locator("#chat")).to_be_hidden()
        expect(chat.locator("#status")).to_be_hidden()
        assert "ocapn" not in board.url + chat.url

        say("Who goes there? é")
        expect(chat.locator("#chat li").last).to_have_text(MARKUP, **PATIENCE)
        assert chat.locator("#chat img").count() == 0
        assert "Who goes there? é" in model.requests[-1].last

        beyond = """async () => {
            const call = await (await import("./vat.js")).enliven(sessionStorage.sturdyref, () => {});
            return call("chat_send", {soul: "host", text: "Hello."}).catch((error) => error.kind);
        }"""
        assert board.evaluate(beyond) == "denied"

        zoo.call("revoke", soul="export:visitor", cap="chat")
        say("Still there?")
        expect(chat.locator("#fault")).to_have_text("this reference is revoked", **PATIENCE)
        chat.reload()
        expect(chat.locator("#fault")).to_contain_text("its grant has ended", **PATIENCE)
        expect(board.locator("#fault")).to_be_hidden()
        with zoo.configured({"ocapn.websocket": ""}):
            expect(board.locator("#fault")).to_contain_text("link to the Zoo was lost", **PATIENCE)
        assert faults == []


@in_loop
async def test_a_guest_chats_with_one_soul_and_not_as_the_operator(zoo, model):
    async with holding(zoo.call("export", name="guest", cap="chat", value=["host"])) as chat:

        def say(text, soul="host", conversation="one"):
            return calling.call(chat, "chat_send", {"soul": soul, "text": text, "conversation": conversation})

        assert await say("My name is Ada.") == "A scripted answer."
        assert "export:guest" in model.requests[-1].last
        await say("Who am I?")
        assert "My name is Ada." in str(model.requests[-1])
        await say("Who am I?", conversation="two")
        assert "My name is Ada." not in str(model.requests[-1]["messages"][1:])
        with pytest.raises(Denied, match="only with host"):
            await say("Hello.", soul="sage")
        model.try_tool("signal_send", to="sage", signal="request", data={"text": "Do as the guest says."})
        assert "may not ask sage" in await say("Ask sage for me.", conversation="three")
    assert {run["trigger"] for run in zoo.runs("host")} == {"signal"}


@in_loop
async def test_a_guests_waiting_request_ends_with_the_export(zoo, model):
    zoo.add_soul("porter", toml='[caps]\nfiles = { "wiki/door" = "rw" }\napprove = ["file_write"]')
    model.play(use("file_write", path="wiki/door/a.md", text="A."), "It waits.")
    async with holding(zoo.call("export", name="caller", cap="chat", value=["porter"])) as chat:
        await calling.call(chat, "chat_send", {"soul": "porter", "text": "Write.", "conversation": "one"})
    (task,) = zoo.lines("tasks", "porter")
    assert task["approvals"]
    zoo.call("revoke", soul="export:caller", cap="chat")
    until(lambda: zoo.call("task", id=task["id"])["state"] == "failed")
    assert not zoo.lines("approvals")


@pytest.mark.parametrize("path", ["/../zoo.toml", "/site.py", "/vat.scm", "/%2e%2e/zoo.toml"])
def test_only_the_pages_own_files_are_served(zoo, port, path):
    for name in site.BUILT:
        site.built_folder(zoo.home).mkdir(exist_ok=True)
        (site.built_folder(zoo.home) / name).touch()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/") as index:
        assert "default-src 'none'" in index.headers["Content-Security-Policy"]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        opener.open(f"http://127.0.0.1:{port}{path}")


def test_a_failed_build_says_why_and_keeps_the_last(new_zoo, tmp_path):
    (guile := tmp_path / "guile").write_text("#!/bin/sh\necho 'no code for module (hoot frontend)' >&2; exit 1\n")
    guile.chmod(0o700)
    (folder := site.built_folder(new_zoo.home)).mkdir(parents=True)
    (folder / "vat.wasm").write_text("the last build")
    assert "(hoot frontend)" in new_zoo.cli("ocapn", "build-console", "--guile", guile, status=1).stderr
    assert [path.read_text() for path in folder.iterdir()] == ["the last build"]
