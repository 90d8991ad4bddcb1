"""How much of a diff the page gets."""

import pytest

from prime.dashboard.routes.changes import MOST_FILE_LINES, _cut


@pytest.mark.parametrize(
    ("lines", "room", "shown"), [(3, 9, 3), (3, 8, 2), (3, 0, 0), (MOST_FILE_LINES + 7, 10**9, MOST_FILE_LINES)]
)
def test_a_long_diff_is_cut_at_a_line_and_the_rest_is_counted(lines, room, shown):
    assert _cut({"diff": "+a\n" * lines}, room) == {"diff": "+a\n" * shown, "unshown_lines": lines - shown}
