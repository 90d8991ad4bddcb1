from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoolib import diffs
from zoolib.diffs import LineMatcher

LINES = st.lists(st.sampled_from("aaabcdefgh"), max_size=30)


def changed(old, new):
    return [(old[a:b], new[c:d]) for kind, a, b, c, d in LineMatcher(old, new).get_opcodes() if kind != "equal"]


@given(LINES, LINES, st.sampled_from([0, 4, 1000]))
def test_the_steps_turn_the_old_lines_into_the_new(old, new, most):
    with patch.object(diffs, "MAX_PAIRS", most):
        steps = LineMatcher(old, new).get_opcodes()
    assert [line for _, a, b, *_ in steps for line in old[a:b]] == old
    assert [line for kind, a, b, c, d in steps for line in (old[a:b] if kind == "equal" else new[c:d])] == new


@pytest.mark.parametrize("kept", ["line {}", "the same"])
def test_scattered_changes_in_a_long_file_are_each_found(kept):
    old, new = ([line for at in range(15_000) for line in (kept.format(at), f"{word} {at}")] for word in ("a", "b"))
    assert changed(old, new) == [([f"a {at}"], [f"b {at}"]) for at in range(15_000)]


def test_a_line_that_moves_far_is_all_that_changes():
    old = [str(at) for at in range(1000)]
    assert changed(old, old[1:] + old[:1]) == [(["0"], []), ([], ["0"])]
