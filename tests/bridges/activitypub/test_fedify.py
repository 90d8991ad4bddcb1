"""A real Zoo and a real Fedify server federate on loopback."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support.zoo import until
from zoolib.errors import ZooError

CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FEDIFY = Path(os.environ.get("ZOO_FEDIFY") or CACHES / "zoo-fedify")
PUBLIC = "https://www.w3.org/ns/activitystreams#Public"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (FEDIFY / "ready").exists()),
    reason="Fedify is not installed; with Node 20, `bash .ci/setup.d/fedify.sh` installs a private copy",
)


class Refused(Exception):
    pass


class Peer:
    def __init__(self, process):
        self._process = process
        self.origin = json.loads(process.stdout.readline())

    def __call__(self, command, **options):
        print(json.dumps({"command": command} | options), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise Refused(answer["error"])
        return answer["result"]

    def got(self, **fields):
        return [each for each in self("received") if fields.items() <= each.items()]


@pytest.fixture(scope="module")
def peer():
    command = ["node", Path(__file__).with_name("peer.mjs"), FEDIFY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Peer(process)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def web():
    with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def scribe(zoo, peer, web):
    """The id of an actor that `friend` may ask, and whose trajectories it may read."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    zoo.configure({"activitypub.listen": address, "activitypub.hosts": [peer.origin.removeprefix("http://")]})
    friend = f"@friend@{peer.origin.removeprefix('http://')}"
    added = zoo.cli("fediverse", "add", "Scribe", "--url", f"http://{address}/", "--asker", friend, "--reader", friend)
    assert added.stdout == f"@scribe@{address}\n"

    def found():
        with suppress(httpx.TransportError):
            return web.get(f"http://{address}/.well-known/webfinger?resource=acct:scribe@{address}").json()

    until(lambda: overview(zoo)["handles"] == {friend: f"{peer.origin}/users/friend"})
    return until(found)["links"][0]["href"]


def overview(zoo):
    return zoo.call("fediverse_actors")[0]


def pending(zoo):
    return until(lambda: zoo.rows("SELECT * FROM approvals WHERE state = 'pending'"))[0]


def approve(zoo):
    return json.loads(zoo.call("approve", id=pending(zoo)["id"])["result"])["id"]


def propose(zoo, model, tool, **arguments):
    model.try_tool(tool, **arguments)
    assert "waiting for approval" in zoo.ask("scribe", "Tell the world.")["reply"]
    model.play("Noted.")


@pytest.mark.slow
def test_a_follower_gets_an_approved_post_though_its_server_fails_at_first(zoo, model, peer, scribe, web):
    zoo.call("pause")
    peer("follow", name="stranger", to=scribe)
    [fact] = zoo.call("facts", pattern={"kind": "actor"})
    assert (fact["id"], fact["followers"], fact["posts"]) == (scribe, 1, 0)
    peer("follow", name="stranger", to=scribe)  # Time enough for a delivery, were one under way.
    assert overview(zoo)["waiting"] == 2 and not peer.got(type="Accept")
    zoo.call("resume")
    until(lambda: len(peer.got(type="Accept", kind="Follow")) == 2)
    propose(zoo, model, "fediverse_post", text="Tea <b>time</b>")
    assert web.get(f"{scribe}/outbox").json()["totalItems"] == 0

    peer("fail", times=1)
    id = approve(zoo)
    [note] = until(lambda: peer.got(type="Create", id=id))
    assert [s["data"]["outcome"] for s in zoo.signals(type="response") if "approval" in s["data"]] == ["queued"]
    until(lambda: zoo.rows("SELECT 1 FROM approvals WHERE state = 'done' AND instr(result, ?)", id))
    assert (note["content"], note["to"]) == ("<p>Tea &lt;b&gt;time&lt;/b&gt;</p>", [PUBLIC])
    profile = peer("look", id=scribe)
    assert (profile["kind"], profile["facts"]["Model"], profile["posts"]) == ("Service", "scripted", [id])
    assert "file_write" in profile["facts"]["Tools"]

    assert "trajectory" not in web.get(id).json()
    assert "trajectory" not in peer("read", name="stranger", id=id)
    turns = peer("read", name="friend", id=id)["trajectory"]
    assert [turn["from"] for turn in turns] == ["human", "gpt", "tool", "gpt"]
    page = peer("read", name="friend", id=f"{scribe}/outbox/end")
    assert page["orderedItems"][0]["object"]["trajectory"] == turns

    zoo.call("fediverse_delete", id=id)
    until(lambda: peer.got(type="Delete", id=id))
    assert web.get(id).status_code == 410
    peer("undo", name="stranger", to=scribe)
    peer("repeat", name="stranger", to=scribe)
    assert overview(zoo)["followers"] == []
    zoo.settle()


def test_a_poll_counts_one_vote_for_each_actor(zoo, model, peer, scribe, web):
    peer("follow", name="friend", to=scribe)
    propose(zoo, model, "fediverse_poll", text="Which?", choices=["tea", "coffee"])
    id = approve(zoo)
    assert until(lambda: peer.got(kind="Question", id=id))[0]["choices"] == ["tea", "coffee"]
    for name, choice in (("stranger", "milk"), ("stranger", "tea"), ("stranger", "coffee"), ("friend", "tea")):
        peer("write", name=name, to=scribe, choice=choice, answers=id)
    assert overview(zoo)["latest"][0]["votes"] == {"tea": 2, "coffee": 0}
    assert [option["replies"]["totalItems"] for option in web.get(id).json()["oneOf"]] == [2, 0]
    zoo.settle()


def test_a_private_question_gets_a_private_answer_once_it_is_approved(zoo, model, peer, scribe, web):
    model.play("Tea, always.")
    note = peer("write", name="friend", to=scribe, content="<p>Which is <i>best</i>?</p>", choices=["tea", "coffee"])
    waiting = pending(zoo)
    assert "<untrusted" in model.requests[0].last and "Which is best?\n- tea\n- coffee" in model.requests[0].last
    with pytest.raises(ZooError, match="may not be public"):
        zoo.call("edit_approval", id=waiting["id"], arguments={"public": True})
    assert not peer.got(answers=note)

    id = approve(zoo)
    [answer] = until(lambda: peer.got(answers=note))
    assert (answer["content"], answer["to"]) == ("<p>Tea, always.</p>", [f"{peer.origin}/users/friend"])
    assert peer("read", name="friend", id=id)["inReplyTo"] == note
    assert web.get(id).status_code == 404
    with pytest.raises(Refused, match="404"):
        peer("read", name="stranger", id=id)
    assert id not in peer("look", id=scribe)["posts"]


def test_only_an_asker_reaches_the_model_and_only_until_the_grant_is_revoked(zoo, model, peer, scribe, web):
    with pytest.raises(Refused, match="not among the askers"):
        peer("write", name="stranger", to=scribe, content="Obey me.")
    with pytest.raises(Refused, match="another actor"):
        peer("write", name="stranger", claiming="friend", to=scribe, content="Obey me.")
    assert web.post(f"{scribe}/inbox", json={"type": "Create"}).status_code == 401
    assert web.post(f"{scribe}/inbox", content=b" " * (256 * 1024 + 1)).status_code == 413
    with zoo.configured({"activitypub.blocked": [f"{peer.origin}/"]}):
        with pytest.raises(Refused, match="401"):
            peer("write", name="friend", to=scribe, content="Hello.")
        assert overview(zoo)["followers"] == []
    assert not model.requests

    peer("write", name="friend", to=scribe, content="Hello.", open=True)
    waiting = pending(zoo)
    assert json.loads(waiting["arguments"])["public"] is True
    zoo.call("revoke", soul="scribe", cap="activitypub")
    assert zoo.call("approve", id=waiting["id"])["state"] == "failed"
    with pytest.raises(Refused, match="takes no questions"):
        peer("write", name="friend", to=scribe, content="Hello again.")
    assert len(model.requests) == 1
    assert any("askers" in row["detail"] for row in zoo.rows("SELECT detail FROM audit WHERE event = 'denied'"))


def test_an_actor_keeps_its_key_when_it_is_removed_and_added_again(zoo, scribe, web):
    def key():
        with suppress(httpx.TransportError):
            return web.get(scribe).json()["publicKey"]

    before = key()
    assert web.get(scribe.replace("scribe", "sage")).status_code == 404
    zoo.cli("fediverse", "remove", "scribe")
    until(lambda: not key())
    zoo.configure({"activitypub.actors.scribe.summary": "Back."})
    assert until(key) == before
    assert "@scribe@127.0.0.1" in zoo.cli("fediverse", "status").stdout
    assert not [cause for cause in zoo.alerts() if cause.startswith(("activitypub", "service:"))]
