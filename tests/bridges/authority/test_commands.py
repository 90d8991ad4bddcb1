import pytest

from bridges.authority.commands import Command, parse
from bridges.authority.wording import show_approval, unlinked
from zoolib.errors import UsageError


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("Status?\n", Command("status")),
        ("/approve #12.", Command("approve", approvals=(12,))),
        ("zoo deny 3 Too early.", Command("deny", text="Too early.", approvals=(3,))),
        ("Approve 3, 4 and #5.", Command("approve", approvals=(3, 4, 5))),
        ("deny 3 4: Too\nearly.", Command("deny", text="Too\nearly.", approvals=(3, 4))),
        ("deny 3 2 posts are too many", Command("deny", text="2 posts are too many", approvals=(3,))),
        ("Cancel.", Command("cancel")),
        ("/retry 3F9A", Command("retry", task="3f9a")),
        ("continue 3f9a And then?", Command("continue", text="And then?", task="3f9a")),
        ("Ask Sage: Why\nnot?", Command("ask", "sage", "Why\nnot?")),
        ("run clerk@bee", Command("run_duty", "clerk@bee")),
    ],
)
def test_commands_as_phones_write_them(text, command):
    assert parse(text) == command


@pytest.mark.parametrize(
    "text",
    [
        "",
        "approve",
        "approve all",
        "approve 1 not",
        "approve 3?",
        "resume",
        "cancel my order",
        "continue face down",
        "ask sage",
    ],
)
def test_anything_else_is_no_command(text):
    with pytest.raises(UsageError, match="no command"):
        parse(text)


def test_an_approval_hides_nothing():
    assert "a\\u202eb" in show_approval(
        {"id": 1, "soul": "herald", "cap": "publish", "party": "", "detail": "a\u202eb"}
    )


def test_a_command_that_lacks_its_words_is_told_its_form():
    with pytest.raises(UsageError, match=r"as it stands\. Write: approve ID"):
        parse("/approve")


def test_stop_cancels_only_with_its_slash_as_in_hermes():
    assert parse("/stop") == parse("cancel")
    with pytest.raises(UsageError, match="is no command"):
        parse("Stop!")


def test_a_link_is_broken_with_or_without_its_scheme_and_a_files_name_is_not():
    said = "https://a.org/1, www.b.org, c.org:81/2 or d.org?q=3. Is it in wiki/e.md?"
    assert unlinked(said) == "https[:]//a[.]org/1, www[.]b[.]org, c[.]org:81/2 or d[.]org?q=3. Is it in wiki/e.md?"


@pytest.mark.parametrize(
    "said", ["key.a.org", "https://key.a.co.uk/", "key.a.org.1", "ключ.a.рф", "key@a.org", "10.1.2.3/key", "_k.a.md_"]
)
def test_no_part_of_a_name_that_could_carry_words_stays_a_link(said):
    assert "." not in unlinked(said).replace("[.]", "")


@pytest.mark.parametrize(
    "said", ["a.рф/key", "a.xn--p1ai/key", "a.org./key", "a.org.:81?key", "key.a.js.org", "k@a.b.js"]
)
def test_a_link_is_broken_however_its_host_ends(said):
    assert "[.]" in unlinked(said)


def test_a_file_with_two_suffixes_keeps_its_dots():
    said = "See dist/app.tar.gz, app.test.ts, app.min.js and zoo-1.2.3.tar.gz."
    assert unlinked(said) == said


def test_numbers_and_prose_keep_their_dots():
    said = "Version 1.2.3, e.g. in the U.S.A. on 31.12.2026, costs 1.5... See notes.md."
    assert unlinked(said) == said
