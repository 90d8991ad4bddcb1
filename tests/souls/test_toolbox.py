"""Tools that run in the soul: how they are declared, offered and called through Hermes' loop."""

import json
import subprocess
import sys

import pytest

from tests.support.model import Say

DUTY = """
    from pydantic import Field
    from bridges.declare import Arguments
    from bridges.files.capability import Files
    from souls.toolbox import soul_tools, tool

    class Note(Arguments):
        text: str = Field("nothing", max_length=10)

    def declare(name, **how):
        def function(box, args: Note):
            "Take a note."
            box.state(list).append(args.text)
            if args.text == "picture":
                box.show("data:image/png;base64,AAAA")
            return {"by": name, "notes": box.state(list)}
        function.__name__ = name
        soul_tools()[name] = tool(**how)(function).tool

    for name in %r:
        declare(name)
    declare("peek", needs=[Files.file_hash], covers=[Files.file_list], ignores=["force"],
            about=lambda box: f"You hold {box.scope(Files.file_hash)}.")
    declare("poke", needs=[Files.file_hash, Files.file_write])
"""
SPECIAL = "todo memory session_search clarify delegate_task read_file patch terminal execute_code web_search".split()


@pytest.fixture(scope="module", autouse=True)
def souls(zoo):
    zoo.add_soul("handy", toml="daily_tokens = 100_000_000\n[caps]\nfiles = {wiki = 'ro'}", duty=DUTY % SPECIAL)


def results(zoo, model, *calls):
    model.play(Say(calls=list(calls)), "Done.")
    assert zoo.ask("handy")["reply"] == "Done."
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]


def test_hermes_takes_over_no_tool_by_its_name(zoo, model):
    calls = [(name, {"text": str(n)}) for name in SPECIAL for n in range(4 if name == "delegate_task" else 1)]
    answers = list(map(json.loads, results(zoo, model, *calls)))
    assert [answer["by"] for answer in answers] == [name for name, _ in calls]
    assert answers[-1]["notes"] == [arguments["text"] for _, arguments in calls]
    described = {tool["function"]["name"]: tool["function"]["description"] for tool in model.requests[0]["tools"]}
    assert {described[name] for name in SPECIAL} == {"Take a note."}
    assert list(described) == sorted(described) and model.requests[0]["tools"] == model.requests[1]["tools"]
    assert json.loads(results(zoo, model, ("todo", {}))[0])["notes"] == ["nothing"]  # A new turn has new state.


def test_a_tool_is_offered_by_what_is_held_and_a_covered_method_still_answers(zoo, model):
    listed, lacking = results(zoo, model, ("file_list", {"path": ""}), ("poke", {}))
    offered = model.requests[0]
    assert "peek" in offered.tools and not {"poke", "file_list"} & offered.tools
    assert "Take a note. You hold {'wiki': 'ro'}." in str([t["function"]["description"] for t in offered["tools"]])
    assert listed == '["wiki/ (ro)"]'
    assert "holds no capability with 'file_write'" in lacking and "peek" in lacking
    assert zoo.rows("SELECT method FROM audit WHERE soul = 'handy' AND event = 'denied'")[-1]["method"] == "file_write"


def test_arguments_are_checked_and_only_the_declared_ones_ignored(zoo, model):
    calls = [("peek", {"force": True, "text": None}), ("peek", {"txet": "a"}), ("peek", {"text": "a" * 11})]
    ignored, unknown, long = results(zoo, model, *calls)
    assert json.loads(ignored)["notes"] == ["nothing"]
    assert "wrong arguments for peek: txet" in unknown and "text: String should have at most 10" in long


def test_an_image_follows_the_results(zoo, model):
    results(zoo, model, ("peek", {"text": "picture"}), ("todo", {}))
    *_, first, second, shown = model.requests[-1]["messages"]
    assert (first["role"], second["role"], shown["role"]) == ("tool", "tool", "user")
    assert shown["content"][1]["image_url"]["url"] == "data:image/png;base64,AAAA"


def test_finding_the_tools_loads_no_hermes():
    code = "import sys, souls.toolbox as t; t.soul_tools(); print([m for m in sys.modules if 'souls.hermes' in m])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
