"""What an editor's prompt becomes, and what the editor is shown of tools."""

import acp

from bridges.acp.calls import ShownCalls
from bridges.acp.prompts import request_of


def file(name, text):
    return acp.resource_block(acp.embedded_text_resource(f"file:///{name}", text))


def test_what_does_not_fit_is_attached_and_the_words_stay():
    blocks = [file("a.py", "a" * 30_000), file("b.py", "b" * 10_000), acp.text_block("w" * 10_000), file("c.py", "c")]
    request = request_of(blocks)
    assert [(each.name, each.content) for each in request.files] == [("b.py", b"b" * 10_000)]
    assert all(part in request.text for part in ("> aaa", "w" * 10_000, "file:///b.py", "> c")) and request.has_quotes


def test_a_long_paste_an_image_and_a_document_are_attached():
    pdf = acp.resource_block(acp.embedded_blob_resource("file:///a.pdf", "JVBERg=="))
    request = request_of([acp.text_block("é" * 40_000), acp.image_block("AAAA", "image/jpeg"), pdf])
    sizes = [(each.name, len(each.content)) for each in request.files]
    assert sizes == [("pasted.txt", 80_000), ("image.jpg", 3), ("a.pdf", 4)]
    assert request_of([acp.image_block("AAAA", "image/png")]).text == "See what I have attached."


def shown(*steps, is_finished=True):
    """Play steps, each a tool's name or a call's `(tool, status)`. Gives each entry's title and last status."""
    updates = []
    calls, run = ShownCalls("scribe", updates.append), {"run": 1, "soul": "scribe"}
    for step in steps:
        if isinstance(step, str):
            calls.on_tool(run | {"tool": step, "arguments": "{}"})
        else:
            calls.on_call(run | {"tool": step[0], "method": "file_read", "status": step[1], "detail": "-"})
    calls.on_end(1, is_finished=is_finished)
    last = {update["call"]: update["status"] for update in updates}
    return [(update["title"], last[update["call"]]) for update in updates if "title" in update]


def call(tool, ending="done"):
    return (tool, "started"), (tool, ending)


def test_a_tool_is_one_entry_however_many_calls_it_makes():
    steps = ["patch", *call("patch"), *call("patch", "failed"), "patch", *call("patch"), "todo"]
    assert shown(*steps) == [("patch", "failed"), ("patch", "completed"), ("todo", "completed")]


def test_a_failure_that_either_of_two_tools_could_have_had_is_shown_apart():
    either = "read_file or patch"
    assert shown("read_file", "patch", *call(either), *call(either, "failed"))[2:] == [(either, "failed")]


def test_a_helper_s_tools_leave_its_delegation_open_and_a_cut_run_fails_what_is_open():
    steps = ["delegate_task", ("delegate_task", "started"), "read_file", *call("read_file"), "todo"]
    expected = [("delegate_task", "failed"), ("read_file", "completed"), ("todo", "failed")]
    assert shown(*steps, is_finished=False) == expected
