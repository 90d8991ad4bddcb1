"""Grants, approvals, secrets and helpers, as the operator meets them."""

import json
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.inbox import crash
from tests.support.model import Raw, Say, use
from tests.support.zoo import is_gone, until
from zoolib.errors import UsageError, ZooError

DUTY = """
def run(work):
    return work.call(work.request["method"], **work.request["arguments"])
"""
SOUL = """
daily_tokens = 10_000_000
[caps]
files = { "wiki/desk" = "rw" }
ask = ["courier"]
delegate = true
"""


@pytest.fixture(scope="module")
def with_clerk(zoo):
    return zoo.add_soul("clerk", DUTY, SOUL)


@pytest.fixture
def clerk(with_clerk, zoo):
    def clerk(method, **arguments):
        ran = zoo.run("clerk", method=method, arguments=arguments)
        return ran["error"] or ran["reply"]

    with zoo.configured({}):
        yield clerk


@pytest.fixture
def waiting(zoo, clerk):
    def waiting(name, text="Hello."):
        clerk("file_write", path=f"wiki/desk/{name}", text=text)
        return zoo.rows("SELECT max(id) AS id FROM approvals")[0]["id"]

    zoo.call("grant", soul="clerk", cap="approve", value=["file_write"])
    return waiting


def test_a_plain_grant_is_a_setting_and_everything_agrees_on_it(zoo, clerk):
    zoo.call("grant", soul="clerk", cap="files", value={"wiki": "ro"}, uses=9)
    assert '"wiki/desk": "rw"' in zoo.cli("grant", "Clerk", "files", '{store = "ro"}').stderr  # What it replaced.
    zoo.call("grant", soul="clerk", cap="files", value={"reference": "ro"}, add=True)
    held = {"store": "ro", "reference": "ro"}
    assert zoo.lines("config", "get", "souls.clerk.caps.files") == [held]
    assert zoo.call("inspect", soul="clerk")["caps"]["files"] == zoo.lines("caps", "clerk")[0]["caps"]["files"] == held
    assert clerk("file_list", path="reference") == "[]" and "may not read" in clerk("file_list", path="wiki/desk")


def test_what_is_revoked_spent_or_waiting_stays_so_when_prime_dies(zoo, clerk, waiting):
    id = waiting("durable")
    zoo.cli("revoke", "scribe", "model")
    zoo.cli("grant", "clerk", "fleet", "--for", "1h", "--uses", "1")
    assert "souls" in clerk("fleet_status")
    crash(zoo)
    zoo.call("reload_settings")
    assert "is spent" in clerk("fleet_status")
    with pytest.raises(ZooError, match="does not hold the model"):
        zoo.ask("scribe")
    assert zoo.call("approve", id=id)["state"] == "done"


def test_revoking_works_at_once_also_while_the_settings_are_broken(zoo, clerk):
    zoo.home.settings_file.write_text("[half an edit")
    with pytest.raises(UsageError, match="revoked only until the next reload"):
        zoo.call("revoke", soul="clerk", cap="files")
    assert "is revoked" in clerk("file_list", path="wiki/desk")


def test_a_grant_that_is_a_word_is_revoked_or_limited_for_good(zoo, clerk):
    zoo.call("grant", soul="clerk", cap="review", value="propose")
    assert zoo.call("grant", soul="clerk", cap="review", value="propose", uses=1)["replaced"] == "propose"
    zoo.call("grant", soul="clerk", cap="review", value="propose")
    zoo.call("revoke", soul="clerk", cap="review")
    zoo.call("reload_settings")
    assert "review" not in zoo.call("caps", soul="clerk")[0]["caps"]


def test_a_limit_on_what_a_soul_holds_for_good_takes_its_place(zoo, clerk):
    assert zoo.call("grant", soul="clerk", cap="files", value={"wiki/desk": "ro"}, uses=1)["replaced"]
    assert "spent" not in clerk("file_list", path="wiki/desk") and "spent" in clerk("file_list", path="wiki/desk")


def test_a_loan_ends_by_itself_and_with_its_source(zoo, clerk):
    zoo.call("grant", soul="clerk", cap="files", value={"store": "ro"}, seconds=0.2)
    until(lambda: zoo.rows("SELECT 1 FROM audit WHERE event = 'expired' AND cap = 'files'"))
    assert zoo.call("caps", soul="clerk")[0]["caps"]["files"] == {"wiki/desk": "rw"}
    assert zoo.call("grant", soul="export:desk", cap="files", source="clerk")["scope"] == {"wiki/desk": "rw"}
    assert {"clerk", "export:desk"} == {ended["soul"] for ended in zoo.call("revoke", soul="clerk", cap="files")}


@pytest.mark.parametrize(
    ("terms", "complaint"),
    [
        ({"soul": "clerc"}, "Did you mean 'clerk'"),
        ({"cap": "file"}, "Did you mean 'files'"),
        ({"value": "wiki"}, "Write it like"),
        ({"value": {"wiki/../private": "ro"}, "uses": 1}, "may not contain"),
        ({"value": {}, "uses": 1}, "grants nothing"),
        ({"cap": "ask", "value": "scrib", "uses": 1}, "Did you mean 'scribe'"),
        ({"cap": "ask", "value": "sage@typo"}, "no peer named 'typo'"),
        ({"cap": "mcp", "value": "typo/tool"}, "no MCP server 'typo'"),
        ({"cap": "objects", "value": "typo.add", "uses": 1}, "no object 'typo'"),
        ({"cap": "rl", "value": "mend-link"}, "Did you mean 'mend-links'"),
        ({"cap": "memory", "value": "scrib/diet"}, "Did you mean 'scribe'"),
        ({"cap": "chat", "value": "scrib"}, "Did you mean 'scribe'"),
        ({"cap": "trusted", "value": "@typo"}, "no peer named 'typo'"),
        ({"cap": "trusted", "value": "mcp:typo"}, "no MCP server 'typo'"),
        ({"cap": "trusted", "value": "object:typo"}, "no object 'typo'"),
        ({"cap": "trusted", "value": "export:typo"}, "no export 'export:typo'"),
        ({"methods": ["file_reed"]}, "Did you mean 'file_read'"),
        ({"rate": "fast"}, "no rate"),
        ({"uses": 0}, "greater than or equal to 1"),
    ],
)
def test_a_wrong_grant_names_the_fix_and_changes_nothing(with_clerk, zoo, terms, complaint):
    before = zoo.call("caps")
    with pytest.raises(UsageError, match=complaint):
        zoo.call("grant", **{"soul": "clerk", "cap": "files", "value": {"wiki": "ro"}} | terms)
    assert zoo.call("caps") == before


def test_an_approval_shows_what_hides_and_an_edit_replaces_it(zoo, waiting):
    old = waiting("edited", "a\x1b[2Jb\u202ec\u200bd\U000e0041")
    assert r"a\u001b[2Jb\u202ec\u200bd\udb40\udc41" in zoo.cli("approvals").stdout
    with pytest.raises(ZooError, match="may not write"):
        zoo.call("edit_approval", id=old, arguments={"path": "wiki/elsewhere"})
    new = zoo.lines("amend", old, '{text = "Plain."}')[0]["id"]
    with pytest.raises(ZooError, match=f"replaced by approval {new}"):
        zoo.call("approve", id=old)
    zoo.call("approve", id=new)
    assert (zoo.shared / "wiki/desk/edited").read_text() == "Plain."
    with pytest.raises(ZooError, match="already done"):
        zoo.call("approve", id=new)


def test_an_edit_keeps_the_warning_that_only_trying_the_call_could_give(zoo, clerk):
    (zoo.shared / "wiki/desk").mkdir(exist_ok=True)
    with (large := zoo.shared / "wiki/desk/large").open("wb") as file:
        file.truncate(200 << 20)
    with zoo.configured({"changes.max_mb": 1, "souls.clerk.caps.approve": []}):
        said = clerk("file_write", path="wiki/desk/large", text="One.")
        (approval,) = zoo.rows("SELECT max(id) AS id FROM approvals")
        assert "waiting" in said
        for text in ("Two.", "Three."):
            approval = zoo.call("edit_approval", id=approval["id"], arguments={"text": text})
            assert approval["provenance"].startswith("Before your edit: It could not be undone")
        zoo.call("deny", id=approval["id"])
    large.unlink()


def test_pause_grant_and_expiry_are_checked_again_at_execution(zoo, waiting):
    id = waiting("never")
    zoo.call("pause", soul="clerk")
    with pytest.raises(ZooError, match="paused"):
        zoo.call("approve", id=id)
    zoo.call("resume", soul="clerk")
    zoo.configure({"approvals.expire_hours": 0.00001})
    late = waiting("late")
    until(lambda: [s for s in zoo.signals() if s["data"].get("outcome") == "expired" and s["to"] == "clerk"])
    with pytest.raises(ZooError, match="expired"):
        zoo.call("approve", id=late)
    zoo.call("revoke", soul="clerk", cap="files")
    assert "is revoked" in zoo.call("approve", id=id)["result"]
    assert not {"never", "late"} & set(os.listdir(zoo.shared / "wiki/desk"))


def test_a_yes_for_a_while_covers_one_method_and_ends_with_the_grant(zoo, clerk, waiting):
    zoo.call("grant", soul="clerk", cap="approve", value=["files"])
    zoo.call("approve", id=waiting("first"), seconds=3600)
    assert clerk("file_write", path="wiki/desk/second", text="") == "wrote wiki/desk/second"
    assert "waiting for approval" in clerk("file_remove", path="wiki/desk/second")
    zoo.call("revoke", soul="clerk", cap="files")
    assert "is revoked" in clerk("file_write", path="wiki/desk/third", text="")


def test_a_pool_of_model_keys_rotates_and_no_command_shows_a_secret(zoo, clerk, model):
    keys = {"refused-key": Raw(401), "limited-key": Raw(429), "working-key": "Hello."}
    zoo.cli("model", "set", "--url", model.url, "--name", "scripted", "--key-stdin", input="\r\n".join(keys))
    model.script = lambda request: keys[request.key]
    assert [zoo.ask("clerk")["reply"] for _ in range(2)] == ["Hello."] * 2
    assert [request.key for request in model.requests] == [*keys, "working-key"]
    zoo.cli("secrets", "set", "api", "--host", "API.example.org", input="a-token\n")
    zoo.cli("secrets", "remove", "model")
    assert zoo.lines("secrets", "list") == [{"name": "api", "keys": 1, "soul": None, "host": "https://api.example.org"}]


def helpers(zoo):
    return [
        keeper for keeper in zoo.processes()[0].children() if any("sockets/helper." in line for line in _mounts(keeper))
    ]


def _mounts(process):
    try:
        with open(f"/proc/{process.pid}/mountinfo") as lines:
            return list(lines)
    except OSError:
        return []


def test_a_helper_holds_only_its_part_and_its_parent_pays(zoo, clerk, model):
    model.play(
        use("file_write", path="wiki/desk/outside.md", text="no"),
        use("file_write", path="wiki/desk/tray/note.md", text="yes"),
        use("signal_send", to="courier", signal="alert", data={"text": "from a helper"}),
        "Filed.",
    )
    arguments = {"task": "File a note.", "caps": {"files": {"wiki/desk/tray": "rw"}, "ask": True}}
    ran = zoo.run("clerk", method="helper_run", arguments=arguments)
    assert (ran["reply"], ran["files"], ran["tokens"]) == ("Filed.", ["wiki/desk/tray/note.md"], 4 * 420)
    assert "may not write" in model.requests[1].last and "helper_run" not in model.requests[0].tools
    assert [s["from"] for s in zoo.signals() if s["data"].get("text") == "from a helper"] == ["clerk"]


def test_a_helper_cannot_broadcast_to_those_whom_only_its_soul_may_ask(zoo, clerk, model):
    zoo.call("grant", soul="clerk", cap="ask", value="scribe", add=True)
    model.try_tool("signal_send", to="broadcast", signal="alert")
    assert "may not broadcast" in clerk("helper_run", task="Tell all.", caps={"ask": ["courier"]})


def test_a_helpers_approved_call_has_the_helpers_grants_and_not_the_souls(zoo, clerk, model):
    (zoo.shared / "wiki/desk/tray").mkdir(exist_ok=True)
    (zoo.shared / "wiki/desk/souls-own.md").touch()
    zoo.call("grant", soul="clerk", cap="shell")
    model.try_tool("shell_run", command="ls wiki/desk")
    waits = clerk("helper_run", task="Look.", caps={"files": {"wiki/desk/tray": "ro"}, "shell": True})
    done = zoo.call("approve", id=json.loads(waits)["approval"])
    assert json.loads(done["result"])["output"] == "tray\n"
    assert not [holder for holder in zoo.call("caps") if ":" in holder["soul"]]


def test_helpers_are_limited_in_depth_number_and_tokens(zoo, clerk, model):
    model.try_tool("helper_run", task="Pass it on.", caps={"delegate": True})
    assert "helpers.max_depth" in clerk("helper_run", task="Pass it on.", caps={"delegate": True})
    for limit in ("helpers.max_per_run", "helpers.max_at_once"):
        with zoo.configured({limit: 1}):
            assert limit in clerk("helper_run", task="Pass it on.", caps={"delegate": True})
    model.reset()
    model.play(Say(calls=[("file_list", {"path": ""})], usage={"prompt_tokens": 4990, "completion_tokens": 10}))
    assert "share of the budget" in clerk("helper_run", task="Go on.", caps={"files": True}, tokens=10_000)
    assert len(model.requests) == 2


@pytest.mark.parametrize("ending", ["its parent's run", "a crash"])
def test_a_helper_is_a_sandboxed_process_that_leaves_nothing_behind(zoo, clerk, model, ending):
    model.play(Say("Thinking", then="stall"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(clerk, "helper_run", task="Think.")
        until(lambda: model.requests)
        (keeper,) = helpers(zoo)
        (helper,) = keeper.children()
        for kind in ("user", "mnt", "pid", "net"):
            pids = (os.getpid(), zoo.soul("clerk")["pid"], helper.pid)
            assert len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in pids}) == 3
        helper.kill() if ending == "a crash" else zoo.call("revoke", soul="clerk", cap="delegate")
        assert ("crashed" if ending == "a crash" else "revoked") in running.result()
    until(lambda: is_gone(helper) and model.hang_ups and not zoo.status()["helpers"])
    assert not [holder for holder in zoo.call("caps") if holder["soul"].startswith("helper:")]


def test_a_zoo_that_is_down_can_be_granted_to_and_its_log_verified(new_zoo):
    new_zoo.cli("revoke", "scribe", "files")
    assert new_zoo.lines("config", "get", "souls.scribe.caps.files") == [{}]
    assert [entry["cap"] for entry in new_zoo.lines("audit", "scribe", "--event", "revoked")] == ["files"]
    assert "intact" in new_zoo.cli("audit", "--verify").stdout
    with closing(sqlite3.connect(new_zoo.roots.database)) as db, db:
        db.execute("DELETE FROM audit WHERE event = 'revoked'")
    assert "removed from the end" in new_zoo.cli("audit", "--verify", status=1).stdout


def test_bridges_lists_what_the_modules_declare(new_zoo):
    names = {row["number"]: row["name"] for row in new_zoo.lines("bridges")}
    assert {1, 2, 5, 7, 15, 16} <= names.keys() and names[2] == "delegate-as-spawn"
    assert [(row["name"], row["tool"]) for row in new_zoo.lines("methods", "delegate")] == [("helper_run", True)]


def test_a_wider_grant_is_not_said_to_replace_anything(zoo):
    zoo.add_soul("reader", toml="[caps]\nweb = ['a.example']")
    assert "--add" not in zoo.cli("grant", "reader", "web", "a.example,b.example").stderr
    assert "--add" in zoo.cli("grant", "reader", "web", "b.example").stderr
