import pytest

from identities.errors import UsageError
from prime.dm_commands import parse, show_approval


@pytest.mark.parametrize(
    ("text", "method", "params"),
    [
        ("Status?\n", "status", {}),
        ("/approve #12.", "approve", {"id": 12}),
        ("zoo deny 3 Too early.", "deny", {"id": 3, "reason": "Too early."}),
        ("Ask Sage: Why\nnot?", "ask", {"soul": "sage", "text": "Why\nnot?"}),
        ("run clerk@bee", "run_duty", {"soul": "clerk@bee"}),
    ],
)
def test_commands_as_phones_write_them(text, method, params):
    assert parse(text)[:2] == (method, params)


@pytest.mark.parametrize("text", ["", "approve", "approve all", "approve 1 not", "approve 3?", "resume", "ask sage"])
def test_anything_else_is_no_command(text):
    with pytest.raises(UsageError, match="no command"):
        parse(text)


def test_an_approval_hides_nothing():
    assert "a\\u202eb" in show_approval({"id": 1, "soul": "herald", "cap": "publish", "detail": "a\u202eb"})
