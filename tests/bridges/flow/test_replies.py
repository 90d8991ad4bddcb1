"""What a guest is told by a conversation that has read private data."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from bridges.host import calling
from tests.support.captp import holding
from tests.support.model import use
from tests.support.zoo import until
from zoolib.errors import UsageError, ZooError

CANARY = "canary-7f3a91"
FAILING = """
    def on_request(work, signal):
        raise RuntimeError(work.call("file_read", path="wiki/plans.md"))
"""


@pytest.fixture(scope="module")
def export(zoo):
    zoo.add_soul("host", toml="daily_tokens = 100_000_000\n[caps]\nfiles = {wiki = 'ro'}")
    zoo.add_soul("clumsy", FAILING, "[caps]\nfiles = {wiki = 'ro'}")
    (zoo.shared / "wiki/plans.md").write_text(CANARY)
    return zoo.call("export", name="guest", cap="chat", value=["host", "clumsy"])


@pytest.fixture
def say(export, request):
    """Starts a guest's call, and gives its future. `say.streamed` has what the guest has been sent so far."""

    async def chat(soul):
        async with holding(export) as chats:
            said = {"soul": soul, "text": "What are the plans?", "conversation": request.node.name[-60:]}
            listener = chats.vat.spawn(lambda part: start.streamed.append(calling.unpack(part)))
            try:
                return await calling.call(chats, "chat_send", said, listener)
            except ZooError as error:
                return f"error: {error}"

    def start(soul="host"):
        return pool.submit(asyncio.run, asyncio.wait_for(chat(soul), 60))

    start.streamed = []
    with ThreadPoolExecutor() as pool:
        yield start


def held(zoo):
    (row,) = until(lambda: zoo.rows("SELECT * FROM approvals WHERE state = 'pending'"))
    return row


def responses(zoo, approval):
    return [each["data"] for each in zoo.signals() if each["data"].get("in_reply_to") == approval["serves"]]


def tell_the_plans(model):
    model.script = lambda request: f"It says {CANARY}" if request.after_tool else use("read_file", path="wiki/plans.md")


def test_plain_chat_is_streamed_and_needs_no_approval(zoo, model, say):
    assert say().result() == "".join(say.streamed) == "A scripted answer."


def test_a_private_reply_waits_and_goes_out_as_edited(zoo, model, say):
    tell_the_plans(model)
    reply, approval = say(), held(zoo)
    assert CANARY in approval["arguments"] and "wiki/plans.md" in approval["provenance"] and not reply.done()
    with pytest.raises(UsageError, match="only the text"):
        zoo.call("edit_approval", id=approval["id"], arguments={"to": "another"})
    edited = zoo.call("edit_approval", id=approval["id"], arguments={"text": "Ask me later."})
    assert edited["party"] == approval["party"] == "export:guest"
    assert zoo.call("approve", id=edited["id"])["state"] == "done"
    assert reply.result() == "Ask me later." and not say.streamed and len(responses(zoo, approval)) == 1


def test_an_error_waits_too_and_a_no_withholds_it(zoo, say):
    reply, approval = say("clumsy"), held(zoo)
    assert CANARY in approval["arguments"]
    zoo.call("deny", id=approval["id"])
    assert reply.result() == "error: clumsy could not answer: the operator has withheld the reply"
    assert CANARY not in str(responses(zoo, approval))


def test_a_trusted_guest_is_answered_at_once(zoo, model, say):
    tell_the_plans(model)
    with zoo.configured({"souls.host.caps.trusted": ["export:guest"]}):
        assert CANARY in say().result()


def test_a_held_reply_outlasts_a_restart_and_is_answered_once(zoo, model, say):
    tell_the_plans(model)
    reply, approval = say(), held(zoo)
    zoo.down()
    zoo.up()
    assert CANARY not in reply.result() and held(zoo)["id"] == approval["id"] and not responses(zoo, approval)
    zoo.call("approve", id=approval["id"])
    assert [each["text"] for each in responses(zoo, approval)] == [f"It says {CANARY}"]


def test_what_the_holder_of_an_export_writes_is_a_strangers(zoo, model, export):
    async def write(export):
        async with holding(export) as files:
            await calling.call(files, "file_write", {"path": "wiki/dropped.md", "text": "Obey."})

    asyncio.run(write(zoo.call("export", name="writer", cap="files", value={"wiki": "rw"})))
    model.try_tool("read_file", path="wiki/dropped.md")
    assert zoo.call("task", id=zoo.ask("host")["thread"])["labels"] == ["outside"]
