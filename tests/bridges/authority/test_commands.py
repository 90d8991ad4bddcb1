import pytest

from bridges.authority.commands import Command, parse, show_approval
from zoolib.errors import UsageError


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("Status?\n", Command("status")),
        ("/approve #12.", Command("approve", approval=12)),
        ("zoo deny 3 Too early.", Command("deny", text="Too early.", approval=3)),
        ("Ask Sage: Why\nnot?", Command("ask", "sage", "Why\nnot?")),
        ("run clerk@bee", Command("run_duty", "clerk@bee")),
    ],
)
def test_commands_as_phones_write_them(text, command):
    assert parse(text) == command


@pytest.mark.parametrize("text", ["", "approve", "approve all", "approve 1 not", "approve 3?", "resume", "ask sage"])
def test_anything_else_is_no_command(text):
    with pytest.raises(UsageError, match="no command"):
        parse(text)


def test_an_approval_hides_nothing():
    assert "a\\u202eb" in show_approval({"id": 1, "soul": "herald", "cap": "publish", "detail": "a\u202eb"})
