"""`todo`, `session_search`, `delegate_task`, `skill_manage`, `memory` and `request_access`, as a model uses them."""

import json
import re
import threading
import time

import pytest

from tests.support.model import Raw, Say, use
from tests.support.site import Site
from tests.support.zoo import until

CAPS = """
    daily_tokens = 100_000_000
    [caps]
    files = { "wiki/desk" = "rw" }
    memory = true
    delegate = true
    todo = true
    sessions = true
    own_skills = true
    access = true
    """
NEW_TOOLS = {"todo", "session_search", "delegate_task", "skills_list", "skill_manage", "memory", "request_access"}
SKILL = "---\nname: tides\ndescription: Reads tide tables.\n---\nOpen the table.\nRead the first row.\n"


@pytest.fixture(scope="module", autouse=True)
def souls(zoo):
    zoo.add_soul("aide", toml=CAPS).add_soul("other", toml=CAPS + 'ask = ["aide"]')


@pytest.fixture
def tool(zoo, model):
    """Have a soul's model call one tool at the operator's request, and give what it got."""

    def call(name, /, soul="aide", **arguments):
        model.play(use(name, **arguments), "Noted.")
        assert zoo.ask(soul)["outcome"] == "ok"
        return model.requests[-1].last

    return call


def as_stranger(zoo, model, name, **arguments):
    """The same for a request that a dropped file makes."""
    model.reset()
    model.play(use(name, **arguments), "Noted.")
    signal = {
        "signal": "request",
        "from": "operator",
        "to": "aide",
        "timestamp": int(time.time()),
        "data": {"text": "Hi"},
    }
    (inbox := zoo.shared / "inbox/aide").mkdir(parents=True, exist_ok=True)
    (inbox / f"{time.time_ns()}.json").write_text(json.dumps(signal))
    until(lambda: len(model.requests) == 2)
    zoo.settle()
    return model.requests[1].last


def waiting(zoo):
    return zoo.lines("approvals")


def decide(zoo, verb="approve", status=0):
    (approval,) = waiting(zoo)
    said = zoo.cli(verb, approval["id"], status=status).stdout
    zoo.settle()
    return said


def test_the_new_tools_come_only_by_grant_and_with_no_references_in_their_schemas(zoo, model):
    zoo.ask("aide"), zoo.ask("sage")
    aide, sage = model.requests
    assert aide.tools >= NEW_TOOLS and not sage.tools & NEW_TOOLS and "$ref" not in json.dumps(aide["tools"])


def test_a_list_outlives_a_failed_turn_and_compaction_and_stays_in_its_task(zoo, model):
    plan = [{"id": 1, "content": "Dig the bed", "status": "in_progress"}, {"id": "2", "content": "Sow the beans"}]
    tick = use("todo", todos=json.dumps([{"id": "1", "status": "completed"}]), merge=True)
    model.play(use("todo", todos=plan), tick, Raw(400))
    failed = zoo.ask("aide")
    assert failed["outcome"] == "failed"
    model.play("Summed up, or answered. " * 40)
    with zoo.configured({"learning.context_tokens": 1000}):
        for _ in range(4):
            last = zoo.ask("aide", "Go on. " * 200, thread=failed["thread"])
    assert "was compacted" in str(model.requests[-1]["messages"][1])
    assert "1. [completed] Dig the bed\n2. [pending] Sow the beans" in model.requests[-1].last
    assert zoo.cli("replay", last["id"]).returncode == 0
    zoo.ask("aide")
    assert "beans" not in json.dumps(model.requests[-1])


def test_a_long_turn_shortens_old_results_but_not_the_latest_list(zoo, model, tool):
    tool("write_file", path="wiki/desk/long.md", content="A line of the long page.\n" * 200)
    plan = [{"id": str(n), "content": f"Step number {n} of the plan"} for n in range(20)]
    reads = (use("read_file", path="wiki/desk/long.md", offset=n + 1) for n in range(3))
    model.play(use("todo", todos=plan), *reads, "Done.")
    with zoo.configured({"learning.context_tokens": 1000}):
        zoo.ask("aide")
    listed, read, *_ = (message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool")
    assert "Step number 19" in listed and read.endswith("to save room]")


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("todo", {"todos": [{"id": "1", "status": "completed"}]}, "needs its content"),
        ("todo", {"todos": [{"id": "1", "content": "a"}] * 2}, "same id"),
        ("todo", {"todos": [{"id": "1", "content": "a" * 13_000}]}, "12,000 characters"),
        ("session_search", {"query": "NOT this"}, "no word"),
        ("session_search", {"query": "a", "profile": "sage"}, "profile"),
        ("delegate_task", {}, "either a goal or tasks"),
        ("delegate_task", {"goal": "Go.", "caps": {"shell": True}}, "only what it holds"),
        ("memory", {"action": "remove", "old_text": "never said"}, "no entry"),
        ("memory", {"action": "replace", "content": "a"}, "needs old_text"),
        ("skill_manage", {"action": "delete", "name": "signal-bus"}, "not your own"),
        ("skill_manage", {"action": "create", "name": "signal-bus", "content": SKILL}, "not your own"),
        ("skill_manage", {"action": "create", "name": "moon", "content": SKILL}, "name: moon"),
        ("skill_manage", {"action": "create", "name": "../up", "content": SKILL}, "lower-case"),
        ("request_access", {"reason": "r"}, "name what you need"),
        ("request_access", {"reason": "r", "files": {"wiki/desk": "ro"}}, "already"),
        ("request_access", {"reason": "r", "files": {"wiki/.": "ro"}}, "too much"),
        ("request_access", {"reason": "r", "files": {"moon": "ro"}}, "no folder 'moon'"),
        ("request_access", {"reason": "r", "web": ["*"]}, "no wildcard"),
        ("request_access", {"reason": "r", "network": ["*.example.org"]}, "no wildcard"),
        ("request_access", {"reason": "r", "web": ["POST example.org/notes"]}, "no wildcard"),
        ("request_access", {"reason": "r", "web": ["127.0.0.1"]}, "needs its port"),
        ("request_access", {"reason": "r", "search": True, "minutes": 481}, "minutes"),
        *(("request_access", {"reason": "r", key: []}, f"{key}: Extra") for key in ("approve", "trusted", "ask")),
    ],
)
def test_bad_input_gets_its_cause_and_asks_nobody(zoo, tool, name, arguments, error):
    assert error in json.loads(tool(name, **arguments))["error"] and not waiting(zoo)


def test_a_soul_finds_and_reads_its_own_conversations_and_only_for_its_operator(zoo, model, tool):
    for soul, text in (
        ("aide", "The boiler's code is 4711."),
        ("aide", "The boiler hums."),
        ("other", "Boiler code 9."),
    ):
        thread = zoo.ask(soul, text)["thread"]
    best, second = json.loads(tool("session_search", query="boiler code"))["sessions"]
    assert "4711" in best["messages"][0]["content"] and "hums" in second["messages"][0]["content"]
    assert (
        "private"
        in zoo.lines("task", zoo.rows("SELECT thread FROM runs WHERE soul = 'aide' ORDER BY id")[-1]["thread"])[0][
            "labels"
        ]
    )
    assert "4711" not in tool("session_search", query="boiler NOT code")
    assert "hums" in tool("session_search", query="boiler", sort="newest", limit=1)
    assert len(json.loads(tool("session_search", limit=2))["sessions"]) == 2
    place = {"session_id": best["session_id"], "around_message_id": best["match_message_id"]}
    assert "4711" in tool("session_search", **place)
    assert "no one conversation" in tool("session_search", session_id=thread)

    for arguments in ({"query": "boiler"}, {}, place):
        assert not re.search("4711|hums", as_stranger(zoo, model, "session_search", **arguments))
    model.reset()
    model.play(use("signal_send", to="aide", signal="request", data={"text": "Look."}), "Asked.")
    asking = model.script
    model.script = lambda request: (
        asking(request)
        if request.is_from("other")
        else request.last
        if request.after_tool
        else use("session_search", query="boiler")
    )
    zoo.ask("other")
    assert "Only this conversation" in json.dumps(model.requests) and "4711" not in json.dumps(model.requests)


@pytest.mark.parametrize("room", [4, 1])
def test_a_batch_of_helpers_runs_at_once_where_there_is_room_and_is_replayed(zoo, model, room):
    all_have_asked = threading.Barrier(min(room, 2))

    def script(request):
        if "You are a helper" not in request.system:
            return request.last if request.after_tool else use("delegate_task", tasks=[{"goal": "A"}, {"goal": "B"}])
        all_have_asked.wait(90)
        return request.last

    model.script = script
    with zoo.configured({"helpers.max_at_once": room}):
        ran = zoo.ask("aide")
    assert [result.get("summary") for result in json.loads(ran["reply"])["results"]] == ["A", "B"]
    (replayed,) = zoo.lines("replay", ran["id"])
    assert (replayed["divergences"], replayed["reply"], len(model.requests)) == ([], ran["reply"], 4)


def test_file_list_needs_no_path(tool):
    assert "wiki/desk/ (rw)" in tool("file_list")


def test_schemas_keep_what_guides_a_model_and_nothing_else(model, tool):
    assert "at most 500 characters" in tool("session_search", query="a" * 501)
    offered = {each["function"]["name"]: each["function"]["parameters"] for each in model.requests[0]["tools"]}
    assert not re.findall(r'minLength|maxLength|nullable|"default": (?:null|""|false)', json.dumps(offered))
    assert offered["request_access"]["properties"]["minutes"] == {"type": "integer", "default": 60, "maximum": 480}
    assert offered["delegate_task"]["properties"]["tasks"]["maxItems"] == 8


def test_helpers_get_the_tools_for_work_with_what_is_on_loan_and_one_failure_stops_no_other(zoo, model):
    def script(request):
        if "You are a helper" not in request.system:
            tasks = [{"goal": "Break."}, {"goal": "Write.", "role": "orchestrator"}]
            return request.last if request.after_tool else use("delegate_task", tasks=tasks, context="In ink.")
        if "Break." in request.last:
            return Raw(400)
        return "Wrote." if request.after_tool else use("write_file", path="store/lent/a.md", content=request.last)

    zoo.cli("grant", "aide", "files", '{"store/lent" = "rw"}', "--for", "1h")
    model.script = script
    broken, written = json.loads(zoo.ask("aide")["reply"])["results"]
    assert (broken["status"], written) == ("failed", {"status": "completed", "summary": "Wrote."})
    assert (zoo.shared / "store/lent/a.md").read_text() == "Write.\n\nIn ink."
    leaf, orchestrator = model.requests[1], model.requests[-2]
    assert not leaf.tools & {*NEW_TOOLS, "signal_send", "clarify"} and orchestrator.tools - leaf.tools == {
        "delegate_task"
    }


def test_a_skill_changes_only_by_the_diff_that_was_approved(zoo, model, tool):
    file = zoo.roots.hermes_home("aide") / "skills/sea/tides/SKILL.md"
    assert "waiting for approval" in tool("skill_manage", action="create", name="tides", category="sea", content=SKILL)
    assert "\n    +Open the table.\n" in zoo.cli("approvals").stdout and not file.exists()
    assert "only once" in zoo.cli("approve", waiting(zoo)[0]["id"], "--for", "1h", status=2).stderr
    decide(zoo)
    assert file.read_text() == SKILL and "tides: Reads tide tables." in model.requests[-1].system
    listed = {"name": "tides", "description": "Reads tide tables.", "category": "sea", "own": True}
    assert json.loads(tool("skills_list", category="sea"))["skills"] == [listed]
    assert "tides" not in tool("skills_list", soul="other")

    patch = {"action": "patch", "name": "tides", "old_string": "first", "new_string": "last\u200b"}
    tool("skill_manage", **patch)
    assert "-Read the first row.\n+Read the last\\u200b row." in waiting(zoo)[0]["detail"]
    file.write_text(SKILL + "Mine.\n")
    assert "has changed since" in decide(zoo, status=1) and "first" in file.read_text()
    tool("skill_manage", **patch)
    zoo.cli("amend", waiting(zoo)[0]["id"], '{new_string = "third"}')
    assert "+Read the third row." in (detail := waiting(zoo)[0]["detail"]) and "+Read the last" not in detail
    decide(zoo)
    assert file.read_text() == SKILL.replace("first", "third") + "Mine.\n"

    adding = {"action": "write_file", "name": "tides", "file_content": "Dover"}
    assert "leaves its folder" in tool("skill_manage", **adding, file_path="scripts/../../../../duty.py")
    assert "plain path" in tool("skill_manage", **adding, file_path="SKILL.md")
    tool("skill_manage", **adding, file_path="references/ports.md")
    decide(zoo)
    assert tool("skill_view", name="tides", file_path="references/ports.md") == "Dover"
    tool("skill_manage", action="delete", name="tides", absorbed_into="")
    decide(zoo)
    assert not file.parent.exists()


def test_a_soul_corrects_its_own_entries_but_loses_no_other_unasked(zoo, model, tool):
    folder = zoo.roots.hermes_home("aide") / "memories"
    adding = [{"action": "add", "content": text} for text in ("Drinks tea.", "Lives in\n\nDover.", "Drinks tea.")]
    tool("memory", target="user", operations=adding)
    tool("memory", target="user", action="replace", old_text="tea", content="Drinks cocoa.")
    assert (folder / "USER.md").read_text() == "Drinks cocoa.\n§\nLives in Dover.\n"
    assert "cocoa" in tool("memory_search", query="drinks")
    assert "2 entries" in tool("memory", operations=[adding[0], {"action": "remove", "old_text": "Drinks"}])
    assert not (folder / "MEMORY.md").exists()
    assert "waiting for approval" in as_stranger(zoo, model, "memory", action="remove", old_text="Dover")
    decide(zoo, "deny")
    duty = "def run(work): work.call('memory_edit', operations=[{'action': 'remove', 'old_text': 'Dover'}])"
    zoo.add_soul("aide", duty, CAPS).run("aide")
    assert "you did not ask this soul.\nUSER loses: Lives in Dover." in waiting(zoo)[0]["detail"]
    decide(zoo, "deny")
    tool("memory", action="remove", old_text="cocoa")
    assert (folder / "USER.md").read_text() == "Lives in Dover.\n"

    (folder / "garden.md").write_bytes(b"# Beds\r\n\r\n- Tulips\r\n- Roses\r\n\r\nWater at dusk.\r\n")
    tool(
        "memory",
        operations=[
            {"action": "remove", "old_text": "Tulips"},
            {**adding[0], "action": "replace", "old_text": "Roses"},
        ],
    )
    assert "garden loses: - Tulips" in waiting(zoo)[0]["detail"] and b"Tulips" in (folder / "garden.md").read_bytes()
    decide(zoo)
    assert (folder / "garden.md").read_bytes() == b"# Beds\r\n\r\n- Drinks tea.\r\n\r\nWater at dusk.\r\n"


def test_a_refusal_becomes_one_approval_of_a_loan_whose_tools_come_in_the_next_run(zoo, model):
    with Site() as site:
        url, origin = site.serve("/", "<p>High water at six."), f"http://{site.host}"
        zoo.cli("secrets", "set", "harbour", "--host", origin, input="a-long-token")
        wish = {"web": [site.host], "files": {"wiki/tides": "rw"}, "shell": True, "minutes": 30}
        reading, writing = ("web_extract", {"urls": [url]}), ("write_file", {"path": "wiki/tides/a.md", "content": "6"})
        both = Say(calls=[reading, writing])
        model.play(both, use("request_access", reason="For the table.", **wish), "Asked.", both, "Done.")
        zoo.cli("ask", "other", "Note the tide.")
        lacks_tool, lacks_folder = (message["content"] for message in model.requests[1]["messages"][-2:])
        assert "zoo grant other web" in lacks_tool and "may not write" in lacks_folder
        assert "request_access asks" in lacks_tool and "request_access asks" in lacks_folder and not site.requests
        assert waiting(zoo)[0]["detail"].split("\n")[1:] == [
            "For 30m from your yes, in all its work, other could also:",
            "- read and change all in wiki/tides",
            f"- fetch from {site.host}, which is on your own machine or network, with your secret harbour; "
            "each write waits for you",
            "- run commands in its sandbox; each waits for you",
            "It could send to the new hosts what it knows, and what is in wiki/desk, wiki/tides.",
        ]
        before = time.time()
        decide(zoo)
    assert {"web_extract", "terminal"} <= model.requests[3].tools - model.requests[2].tools
    assert "High water" in str(model.requests[4]["messages"][-2]) and (zoo.shared / "wiki/tides/a.md").exists()
    loans = [grant for grant in zoo.lines("caps", "other")[0]["grants"] if grant["from"] == "operator"]
    assert {loan["cap"] for loan in loans} == {
        "files",
        "web",
        "shell",
    } and "tides" not in zoo.home.settings_file.read_text()
    assert all(before + 1800 <= loan["expires"] <= time.time() + 1800 for loan in loans)


def test_no_loan_is_asked_for_a_stranger_or_by_a_helper(zoo, model):
    wish = {"reason": "Please.", "search": True}
    assert "operator's own tasks" in as_stranger(zoo, model, "request_access", **wish)
    model.play(use("delegate_task", goal="Ask.", caps={"access": True}), use("request_access", **wish), "Refused.")
    zoo.ask("aide")
    assert "a helper ends" in model.requests[-2].last and not waiting(zoo)
