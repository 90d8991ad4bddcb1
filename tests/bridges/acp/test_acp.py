import asyncio
from contextlib import asynccontextmanager

import acp
import psutil
import pytest
from acp import schema

from tests.support.model import Raw, Say, use
from tests.support.zoo import until


class Editor:
    """The official client's callbacks. `choose` answers each request for permission."""

    def __init__(self):
        self.updates, self.asked, self.choose = [], [], None
        self._unhandled = 0

    def observe(self, event):
        self._unhandled += event.message.get("method") == "session/update"

    async def caught_up(self, request):
        """The client hands over a response at once, and the updates that came before it by a queue."""
        response = await request
        await eventually(lambda: not self._unhandled)
        return response

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        self._unhandled -= 1

    async def request_permission(self, options, session_id, tool_call, **_):
        self.asked.append(tool_call)
        choice = await self.choose()
        picked = schema.AllowedOutcome(outcome="selected", option_id=choice) if choice else None
        return acp.RequestPermissionResponse(outcome=picked or schema.DeniedOutcome(outcome="cancelled"))

    def said(self, kind="agent_message_chunk"):
        return [update.content.text for update in self.updates if update.session_update == kind]

    def calls(self):
        return [(u.title, u.status) for u in self.updates if u.session_update.startswith("tool_call")]

    def entries(self):
        """Each tool as the editor shows it in the end."""
        last = {u.tool_call_id: u.status for u in self.updates if u.session_update.startswith("tool_call")}
        return [(u.title, u.kind, last[u.tool_call_id]) for u in self.updates if u.session_update == "tool_call"]

    async def begin(self):
        self.session = (await self.agent.new_session(cwd="/", mcp_servers=[])).session_id

    async def prompt(self, text, *blocks):
        self.updates.clear()
        request = self.agent.prompt(prompt=[acp.text_block(text), *blocks], session_id=self.session)
        return (await self.caught_up(request)).stop_reason


@asynccontextmanager
async def editing(zoo, soul="scribe"):
    editor = Editor()
    options = {"env": zoo.environment, "observers": [editor.observe]}
    async with acp.spawn_agent_process(editor, *zoo.command, "acp", soul, **options) as (editor.agent, _):
        assert (await editor.agent.initialize(protocol_version=1)).agent_capabilities.load_session
        await editor.begin()
        yield editor


def eventually(condition):
    return asyncio.to_thread(until, condition)


@pytest.mark.slow
def test_an_editor_sees_text_and_tools_and_resumes_after_prime_restarts(zoo, model):
    answer = "The page is written, and the other one is not there to be read."

    async def talk():
        async with editing(zoo) as editor:
            model.play(use("write_file", path="wiki/e.md", content="x"), use("read_file", path="store/e.md"), answer)
            attached = acp.resource_block(acp.embedded_text_resource("file:///a.py", "print(1)"))
            assert await editor.prompt("Write it down.", attached) == "end_turn"
            assert len(editor.said()) > 1 and "".join(editor.said()) == answer
            assert editor.entries() == [("write_file", "edit", "completed"), ("read_file", "read", "failed")]
            assert "> print(1)" in model.requests[0].last
            assert zoo.call("task", id=editor.session)["labels"] == ["private"]
            fact = {"kind": "agent", "soul": "scribe"}
            assert [each["editors"] for each in zoo.call("facts", pattern=fact)] == [1]

            psutil.Process(old := zoo.status()["prime"]["pid"]).kill()
            await eventually(lambda: not psutil.pid_exists(old))
            editor.updates.clear()
            listed = (await editor.agent.list_sessions()).sessions[0]
            assert listed.session_id == editor.session and listed.title.startswith("Write it down.")
            await editor.caught_up(editor.agent.load_session(cwd="/", session_id=editor.session, mcp_servers=[]))
            assert editor.said("user_message_chunk")[0].startswith("Write it down.") and editor.said() == [answer]
            await editor.prompt("And now?")
            assert answer in str(model.requests[-1])

    asyncio.run(talk())


def test_a_tool_that_fails_inside_the_soul_is_shown_as_failed(zoo, model):
    async def talk():
        async with editing(zoo) as editor:
            write = use("write_file", path="wiki/f.md", content="apples")
            patch = use("patch", path="wiki/f.md", old_string="no such words", new_string="pears")
            model.play(write, patch, use("read_file", nonsense=1), "Done.")
            await editor.prompt("Change it.")
            assert [status for _, _, status in editor.entries()] == ["completed", "failed", "failed"]

    asyncio.run(talk())


def test_a_large_attachment_arrives_whole(zoo, model):
    def attached(text):
        return acp.resource_block(acp.embedded_text_resource("file:///src/big%20one.py#L1:9", text))

    async def talk():
        async with editing(zoo) as editor:
            text = "first = 1\n" + "# é\n" * 2_000_000 + "last = 2\n"
            model.play(use("read_attachment", name="big one.py", offset=len(text) - 9), "I have read it.")
            assert await editor.prompt("Read it.", attached(text)) == "end_turn"
            assert "first = 1" in model.requests[0].last and "last = 2" in model.requests[1].last
            assert editor.entries() == [("read_attachment", "read", "completed")]
            assert zoo.call("task", id=editor.session)["labels"] == ["private"]
            with pytest.raises(acp.RequestError, match=r"big one\.py is too large"):
                await editor.prompt("And this.", attached("x" * (21 << 20)))

    asyncio.run(talk())
    assert not list(zoo.home.run.glob("attached-*"))


def test_permission_requests_are_approvals(zoo, model):
    page = zoo.shared / "wiki/asked.md"

    async def decide(editor, text, choose):
        editor.choose = choose
        model.play(use("file_write", path="wiki/asked.md", text=text), "It waits.", "Now I know.")
        assert await editor.prompt("Write.") == "end_turn"
        return editor.calls()[-1][1], "".join(editor.said()), page.exists() and page.read_text()

    def choosing(choice):
        return lambda: asyncio.sleep(0, choice)

    def pending():
        return [row["id"] for row in zoo.rows("SELECT id FROM approvals WHERE state = 'pending'")]

    async def elsewhere():
        zoo.call("approve", id=pending()[0])
        await asyncio.Event().wait()

    async def talk():
        async with editing(zoo) as editor:
            both = "It waits.\n\nNow I know."
            assert await decide(editor, "no", choosing("deny")) == ("failed", both, False)
            assert await decide(editor, "yes", choosing("once")) == ("completed", both, "yes")
            assert '"text":"yes"' in editor.asked[-1].content[0].content.text
            assert await decide(editor, "by zoo approve", elsewhere) == ("completed", both, "by zoo approve")
            assert await decide(editor, "later", choosing(None)) == ("pending", "It waits.", "by zoo approve")
            assert len(pending()) == 1
            await decide(editor, "for a while", choosing("hour"))
            assert await decide(editor, "unasked", None) == ("completed", "It waits.", "unasked")

    with zoo.configured({"souls.scribe.caps.approve": ["file_write"]}):
        asyncio.run(talk())


def test_cancelling_failing_and_closing_a_soul_to_editors(zoo, model):
    async def stall(editor):
        model.play(Say("Thinking, and thinking some more, and more", then="stall"))
        editor.updates.clear()
        prompt = asyncio.ensure_future(editor.prompt("Think."))
        await eventually(editor.said)
        return prompt

    async def talk():
        async with editing(zoo) as editor:
            prompt = await stall(editor)
            await editor.agent.cancel(session_id=editor.session)
            assert await prompt == "cancelled"
            await eventually(lambda: model.hang_ups)

            model.play(Raw(400))
            with pytest.raises(acp.RequestError, match="400"):
                await editor.prompt("Fail.")
            with pytest.raises(acp.RequestError, match="leave out audio"):
                await editor.prompt("Listen.", acp.audio_block("AAAA", "audio/wav"))
            with pytest.raises(acp.RequestError, match="no such conversation"):
                await editor.agent.load_session(cwd="/", session_id=zoo.ask("sage")["thread"], mcp_servers=[])

            prompt = await stall(editor)
            with zoo.configured({"acp.souls": ["sage"]}):
                with pytest.raises(acp.RequestError, match="may not talk to scribe"):
                    await prompt
                assert "acp.souls" in zoo.cli("acp", "scribe", status=1).stderr
                assert [fact["soul"] for fact in zoo.call("facts", pattern={"kind": "agent"})] == ["sage"]
            assert zoo.rows("SELECT 1 FROM audit WHERE cap = 'acp' AND event = 'denied'")

    asyncio.run(talk())
    until(lambda: not zoo.call("facts", pattern={"kind": "agent", "editors": 1}))
    assert not list(zoo.home.run.glob("session-*"))
