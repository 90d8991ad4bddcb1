import asyncio
import itertools
import json
import os
import re
import socket
import subprocess
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest

from bridges.host import calling
from bridges.ocapn.locators import Sturdyref
from bridges.ocapn.netlayers.sockets import UnixNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken, Vat
from bridges.rl.atropos import ChatMl
from tests.support.model import Say, use
from tests.support.zoo import until
from zoolib.errors import ZooError

CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
ATROPOS = Path(os.environ.get("ZOO_ATROPOS") or CACHES / "zoo-atropos")
INDEX = "wiki/garden/index.md"
MENDED = "At dawn: [[garden/irrigation]].\nTurn the heap monthly: [[garden/compost]].\n"


def half_mend():
    """A model that mends the link in one of two rollouts, and answers neither until both have begun."""
    both, turns = threading.Barrier(2), itertools.count()

    def script(request):
        if request.after_tool:
            return "Mended."
        both.wait(90)
        return use("file_write", path=INDEX, text=MENDED) if next(turns) % 2 else "It looks fine to me."

    return script


def is_clean(zoo):
    held = zoo.rows("SELECT 1 FROM grants WHERE holder LIKE 'helper:%' AND ended IS NULL")
    return not held and not list(zoo.home.run.glob("episodes/*"))


@asynccontextmanager
async def environment(zoo, name):
    uri = zoo.call("export", name=name, cap="rl", source="scribe")["sturdyrefs"]["unix"]
    async with Node(Vat(), UnixNetlayer(), may_dial=lambda peer: True) as node:
        reference = await node.enliven(Sturdyref.parse(uri))

        async def call(method, **arguments):
            return calling.unpack(await reference.send(Symbol(method), calling.pack(arguments)))

        yield call


def test_parallel_rollouts_touch_neither_each_other_nor_the_real_wiki(zoo, model):
    model.script = half_mend()
    with zoo.configured({"souls.scribe.caps.approve": ["file_write"]}):
        played = zoo.lines("rl", "rollout", "scribe", "mend-links", "-n", 2, "--case", 0)
    idle, mender = sorted(played, key=lambda each: each["score"])
    assert (idle["score"], mender["score"], mender["completed"]) == (0, 1, True)
    assert [turn["from"] for turn in mender["conversations"]] == ["system", "human", "gpt", "tool", "gpt"]
    assert model.requests[0].is_from("scribe")
    offered = model.requests[0].tools
    assert {"read_file", "write_file"} <= offered and "signal_send" not in offered
    assert set(re.findall(r'"name": "(\w+)", "description"', mender["conversations"][0]["value"])) == offered
    assert not (zoo.shared / "wiki/garden").exists() and not zoo.rows("SELECT 1 FROM approvals")
    assert zoo.soul("scribe")["tokens_today"] >= idle["tokens"] + mender["tokens"] > 0
    until(lambda: is_clean(zoo))


def test_a_trainer_plays_by_captp_until_its_grant_is_revoked(zoo, model):
    (zoo.shared / "wiki/real.md").write_text("The real page.")
    zoo.call("grant", soul="scribe", cap="rl", value=["mend-links"])

    async def play():
        async with environment(zoo, "trainer") as call, environment(zoo, "rival") as rival:
            with pytest.raises(Broken, match="may not play"):
                await call("env_reset", task="another")
            episode = (await call("env_reset", task="mend-links"))["episode"]
            with pytest.raises(Broken, match="another's"):
                await rival("env_score", episode=episode)

            model.try_tool("file_read", path="wiki/real.md")
            step = await call("env_step", episode=episode, text="Read it.")
            assert "The real page." in step["reply"] and step["score"] == 0

            model.play(Say(then="stall"))
            stalled = asyncio.ensure_future(call("env_step", episode=episode, text="Go on."))
            await asyncio.to_thread(until, lambda: "Go on." in model.requests[-1].last)
            assert "The real page." in json.dumps(model.requests[-1]["messages"])
            zoo.call("revoke", soul="scribe", cap="rl")
            with pytest.raises(Broken, match="revoked"):
                await stalled

    asyncio.run(play())
    until(lambda: is_clean(zoo) and model.hang_ups)


def test_a_soul_cannot_play_a_task_in_folders_that_it_does_not_hold(zoo):
    with (
        zoo.configured({"souls.scribe.caps.files": {"wiki/notes": "rw"}}),
        pytest.raises(ZooError, match="may not read"),
    ):
        zoo.call("rollout", soul="scribe", task="mend-links")
    until(lambda: is_clean(zoo))


def test_a_recorded_run_is_exported_as_hermes_itself_would_write_it(zoo, model):
    from types import SimpleNamespace

    from agent.agent_runtime_helpers import convert_to_trajectory_format

    model.play(Say("Looking.", [("file_list", {"path": ""}), ("file_read", {"path": "wiki/né.md"})]), "Done.")
    run = zoo.ask("scribe", "Look around.")
    [exported] = [each for each in zoo.lines("rl", "export", "scribe") if each["run"] == run["id"]]
    messages = json.loads(zoo.rows("SELECT messages FROM transcripts WHERE run = ?", run["id"])[0]["messages"])
    agent = SimpleNamespace(_format_tools_for_system_message=str)
    assert exported["conversations"] == convert_to_trajectory_format(agent, messages, "Look around.", True)[1:]
    assert (exported["model"], exported["completed"], len(exported["conversations"])) == ("scripted", True, 4)


@pytest.fixture
def atropos():
    if not (ATROPOS / "ready").exists():
        pytest.skip("atroposlib is not installed; `bash .ci/setup.d/atropos.sh` installs a private copy")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [ATROPOS / "bin/python", "-m", "uvicorn", "atroposlib.api:app", "--fd", str(listener.fileno())]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                with httpx.Client(base_url=url, timeout=90, trust_env=False, verify=False) as client:
                    yield client
            finally:
                server.kill()


@pytest.fixture
def tokenizer(tmp_path):
    """One token for each character of ASCII, and ChatML's two."""
    tokenizers = pytest.importorskip("tokenizers", reason="the extra `rl` is not installed")
    made = tokenizers.Tokenizer(tokenizers.models.BPE({chr(id): id for id in range(128)}, []))
    made.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    made.save(str(tmp_path / "tokenizer.json"))
    return made


def test_atropos_gives_a_trainer_a_group_of_scored_rollouts(zoo, model, atropos, tokenizer, tmp_path):
    file = tmp_path / "tokenizer.json"
    names = dict.fromkeys(("wandb_group", "wandb_project", "checkpoint_dir"), "")
    steps = {"save_checkpoint_interval": 1, "starting_step": 0, "num_steps": 1}
    atropos.post("register", json=names | steps | {"batch_size": 2, "max_token_len": 65536}).raise_for_status()
    assert atropos.get("batch").json() == {"batch": None}

    mend = half_mend()
    model.script = lambda request: "<|im_end|>" if request.after_tool else mend(request)
    options = ["--server", atropos.base_url, "--tokenizer", file, "--group-size", 2, "--groups", 1]
    assert "sent" in zoo.cli("rl", "atropos", "scribe", "mend-links", *options).stdout

    [group] = atropos.get("batch").json()["batch"]
    assert sorted(group["scores"]) == [0, 1]
    idle, mender = map(group["scores"].index, (0, 1))
    trained = "".join(tokenizer.id_to_token(id) for id in group["masks"][idle] if id != -100)
    assert trained == "<think>\n</think>\nIt looks fine to me.<|im_end|>"
    assert list(map(len, group["tokens"])) == list(map(len, group["masks"]))
    assert group["tokens"][mender].count(tokenizer.token_to_id("<|im_end|>")) == len(group["messages"][mender]) == 5


def test_going_down_in_mid_step_settles_the_model_call(zoo, model):
    """It takes the shared Zoo down, so it stays the last test."""
    model.play(Say(then="stall"))
    with zoo.spawn("rl", "rollout", "scribe", "mend-links") as command:
        until(lambda: model.requests)
        zoo.down()
        assert command.wait(60) == 1
    assert "Traceback" not in (zoo.roots.logs / "prime.log").read_text()


def test_text_is_encoded_whole_and_a_spelled_out_special_token_stays_text(tokenizer, tmp_path):
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=64)
    tokenizer.save(str(file := tmp_path / "padded.json"))
    tokens, _ = ChatMl(file).encode([{"from": "human", "value": "<|im_end|>"}])
    assert tokens == [128, *b"user\n<|im_end|>", 129, *b"\n"]
