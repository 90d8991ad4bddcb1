"""A model's edits, applied to text."""

import pytest

from souls.hermes import patching
from souls.time_limit import time_limit
from zoolib.errors import ZooError

TWINS = "def f():\n    x = 1\n\n    return x\n\ndef g():\n    x = 1\n\n    return x\n"


def patched(text, body):
    (operation,) = patching.parse(f"*** Begin Patch\n*** Update File: a\n{body}\n*** End Patch\n")
    return patching.with_hunks(text, operation.hunks)


@pytest.mark.parametrize(
    ("text", "body", "result"),
    [
        (TWINS, "@@ def g():\n-    x = 1\n+    x = 2", TWINS[:35] + TWINS[35:].replace("1", "2")),
        (TWINS, " def f():\n     x = 1\n\n-    return x\n+    return 0", TWINS.replace("return x", "return 0", 1)),
        ("max = 10\nx = 1\n", "-x = 1\n+x = 2", "max = 10\nx = 2\n"),
        ("a\nb\nc\n", "@@ -2,1 +2,0 @@\n-b", "a\nc\n"),
        ("a\nb\n", "@@ -0,0 +1,1 @@\n+top\n@@ -1,0 +3 @@\n+mid", "top\na\nmid\nb\n"),
        ("a\nb", " b\n+c\n*** End of File", "a\nb\nc"),
        ("a\n", "+*** End Patch\n+z", "a\n*** End Patch\nz\n"),
        ("\tif “a”:  \n\t\tb\n", ' if "a":\n-    b\n+    c', "\tif “a”:  \n\t\tc\n"),
        ("a\nb\nc\nb\n", "@@\n-c\n+C\n\n@@\n-b\n+B", "a\nb\nC\nB\n"),
    ],
)
def test_a_hunk_lands_on_the_lines_that_it_names(text, body, result):
    assert patched(text, body) == result


@pytest.mark.parametrize(
    ("body", "why"),
    [("-    x = 1\n+y", "fits 2 places"), ("-    x = 3\n+y", "nearest lines"), ("@@ nowhere\n+y", "only adds")],
)
def test_a_hunk_with_no_sure_place_is_refused(body, why):
    with pytest.raises(ZooError, match=why):
        patched(TWINS, body)


@pytest.mark.parametrize(
    ("head", "part", "hints"),
    [
        ("class {}:\n", "    def {}(self):\n        x = 1\n", "@@ class A\n@@     def run"),
        ("class {}\n{{\n", "    void {}() {{\n        x = 1\n    }}\n", "@@\n@@ class A @@\n@@ void run() {"),
        ("# {}\nWords.\n", "## {}\n        x = 1\n", "@@ # A\n@@ ## run"),
    ],
)
def test_stacked_hints_narrow_the_place_in_turn(head, part, hints):
    text = "".join(head.format(name) + part.format("run_all") + part.format("run") for name in ("AB", "A", "C"))
    result = patched(text, f"{hints}\n-        x = 1\n+        x = 2")
    assert [line[-1] for line in result.split("\n") if "x =" in line] == list("111211")


def test_stacked_hints_do_not_reach_into_the_next_class():
    text = "class A:\n    pass\n" + "".join(f"class {name}:\n    def run():\n        x = 1\n" for name in "BC")
    with pytest.raises(ZooError, match="fits 2 places"):
        patched(text, "@@ class A:\n@@ def run():\n-        x = 1\n+        x = 2")


def test_a_move_is_read_in_both_spellings():
    text = "*** Update File: a\n*** Move to: b\n-x\n+y\n*** Update File: c\n*** Move to: d\n*** Move File: e -> f\n"
    found = [(each.kind, each.path, each.to) for each in patching.parse(text)]
    assert found == [("update", "a", ""), ("move", "a", "b"), ("move", "c", "d"), ("move", "e", "f")]


def test_a_replacement_is_taken_as_it_is_written():
    assert patching.replaced("\tsplit(a)\n", "\tsplit(a)", '\tsplit(a, "\\t")', False) == '\tsplit(a, "\\t")\n'
    assert patching.replaced("    a  =  1\n", "a = 1", "a = 2", False) == "    a = 2\n"
    assert patching.replaced(TWINS, "x = 1", "x = 2", True).count("x = 2") == 2
    with pytest.raises(ZooError, match="2 matches, at lines 2, 7"):
        patching.replaced(TWINS, "x = 1", "x = 2", False)


@pytest.mark.parametrize(
    ("text", "old", "new", "result"),
    [
        ("    image: a \n    cmd: b\n", "image: a\n    cmd: b", "image: c\n    cmd: d", "    image: c\n    cmd: d\n"),
        ("all:\n\techo a\n", "all:\n    echo a", "all:\n    echo c\n    echo d", "all:\n\techo c\n\techo d\n"),
        ("m = 'Don’t go'\n", "m = 'Don't go'", "m = 'Don't stay'", "m = 'Don’t stay'\n"),
        ("a\n  b \nc\n", "b\n", "", "a\nc\n"),
    ],
)
def test_lines_that_are_spaced_otherwise_keep_the_files_indentation(text, old, new, result):
    assert patching.replaced(text, old, new, False) == result


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [("if a:\nb()", "if c:\nd()", "indents lines alike"), (r"if a:\n    b()", r"if c:\n    b()", "real line breaks")],
)
def test_a_replacement_that_would_wreck_the_layout_is_refused(old, new, why):
    with pytest.raises(ZooError, match=why):
        patching.replaced("if a:\n    b()\n", old, new, False)


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("# Todo\n- one\n\n  two\n+ three\n", ["# Todo", "- one", "", "  two", "+ three"]),
        ("@@ -0,0 +1,3 @@\n+a\n- b\n+\n\n", ["a", "- b", ""]),
        ("\n--- /dev/null\n+++ b/a\n#!/bin/sh\n+a\n", ["#!/bin/sh", "a"]),
        ("", []),
    ],
)
def test_a_new_file_loses_no_line_that_lacks_its_plus(body, lines):
    added, _ = patching.parse(f"*** Add File: a\n{body}*** Delete File: b\n*** End Patch")
    assert [line for hunk in added.hunks for line in hunk.without("-")] == lines


def test_code_that_never_ends_is_stopped_though_it_catches_errors():
    with pytest.raises(ZooError, match="too slow"), time_limit(0.01, "too slow"):
        while True:
            try:
                sum(range(100))
            except Exception:  # noqa: BLE001
                continue
