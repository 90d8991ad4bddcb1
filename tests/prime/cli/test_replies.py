"""A soul's reply on a terminal: rendered, streamed, and unable to steer or to hide."""

import random
import re
import subprocess
import sys
from contextlib import closing

import click
import pytest

from bridges.authority.approvals import Approvals
from bridges.run import Run
from prime.cli import markdown, output
from tests.support.model import Say, use
from tests.support.terminal import COLUMNS, ROWS, Screen, Terminal
from zoolib.clock import Clock
from zoolib.database import Database

REPLY = """\
# Hives

**Twelve** are well,
and `one` is not. See [the log](https://example.org/log).

1. Feed them.

2. Count them.

| Hive | Bees |
|---|--:|
| 東の巣箱 | 9 |

```sh
echo '*not* bold'

ls
```
Done."""


def shown(text, width=60):
    return click.unstyle("\n".join(markdown.render(text, width)))


def test_markdown_is_rendered():
    text = shown(REPLY, 80)
    assert text.startswith("Hives\n\nTwelve are well,\nand one is not. See the log (https://example.org/log).\n\n")
    assert text.endswith("\n\necho '*not* bold'\n\nls\n\nDone.")
    assert "|" not in text and not re.search(" $", text, re.MULTILINE)


@pytest.mark.parametrize(
    "text",
    [
        "[https://bank.example](https://other.example/a)",
        "![a picture](https://other.example/a)",
        "[![a picture](https://other.example/a)](https://bank.example)",
        "![[a link](https://other.example/a)](b)",
        "[bank][1]\n\n[1]: https://other.example/a",
        '[bank](b "https://other.example/a")',
        '<a href="https://other.example/a">bank</a>',
        "<!-- https://other.example/a -->",
        "```sh https://other.example/a\nls\n```",
        "| a |\n|---|\n| b | https://other.example/a |",
        "|" + " a long heading |" * 5 + "\n" + "|-" * 5 + "|\n| [b](https://other.example/a) |",
        "> " * 30 + "https://other.example/a",
        "- " * 9 + "[" + "long " * 30 + "](https://other.example/a)",
    ],
)
def test_no_target_and_no_text_is_hidden(text):
    assert "https://other.example/a" in "".join(shown(text).split())


@pytest.mark.parametrize(
    "code", ["\x1b]8;;b\x07", "\x1b[8m", "\x9b2J", "\r", "\u202e", "&#27;[8m", "&#x202e;", "%1b[8m"]
)
@pytest.mark.parametrize("form", ["a{}b", "`a{}b`", "```\na{}b\n```", "[a](b{})", "<https://a.example/{}>", "![{}](a)"])
def test_a_reply_emits_no_escape_sequence(form, code):
    styled = "".join(markdown.render(form.format(code), 60))
    assert re.sub(r"\x1b\[(0|36)m", "", styled).isprintable()


def test_no_mix_of_markup_loses_a_letter():
    pieces = [
        "> ",
        "- ",
        "1. ",
        "\n",
        "|",
        "|a|\n|-|\n",
        "# ",
        "**",
        "`",
        "[",
        "](",
        "![",
        ")",
        "<",
        "\t",
        "\u200d",
        "東",
    ]
    chance = random.Random(0)
    for text in ("".join(chance.choices(pieces, k=20)) for _ in range(200)):
        assert shown(text, 36).count("東") == text.count("東"), text


@pytest.mark.parametrize(("columns", "rows"), [(2000, 1), (20, 500)])
def test_a_table_that_would_take_seconds_stays_as_it_was_written(columns, rows):
    text = "|a" * columns + "|\n" + "|-" * columns + "|" + "\nb" * rows
    assert markdown.render(text, 80) == text.split("\n")


def test_numbers_stay_as_they_were_written():
    assert shown("1. a\n5. b") == "1. a\n5. b"


@pytest.mark.parametrize("seed", range(5))
def test_a_stream_leaves_the_same_screen_however_it_is_cut(monkeypatch, seed):
    text = REPLY + "\n\n" + "- more than a screen\n" * (ROWS + 5) + "\n```\n" + "wide " * 50 + "\n```\nThe end."
    whole, streamed, chance = Screen(), Screen(), random.Random(seed)
    whole.feed("\r\n".join([*markdown.render(text, COLUMNS), ""]).encode())
    monkeypatch.setattr(markdown, "REDRAW_SECONDS", 0)
    monkeypatch.setattr(markdown, "screen_size", lambda: (COLUMNS, ROWS))
    monkeypatch.setattr(markdown, "write", lambda drawn: streamed.feed(drawn.replace("\n", "\r\n").encode()))
    stream = markdown.MarkdownStream()
    while text:
        stream.add(text[: (size := chance.randint(1, 40))])
        text = text[size:]
        if timer := stream._timer:
            timer.join()
    stream.end()
    assert streamed.text == whole.text


def test_a_table_aligns_and_cuts_by_columns(monkeypatch):
    rows = [["蜂蜜", 1, "甘い" * 30], ["cafe\u0301", 22, "x" * 60], ["🐝", 3, "y"]]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(output, "screen_size", lambda: (40, 24))
    assert list(map(click.unstyle, output.table(["NAME", ">N", "NOTE"], rows))) == [
        "NAME   N  NOTE",
        "蜂蜜   1  " + "甘い" * 7 + " …",
        "cafe\u0301  22  " + "x" * 29 + "…",
        "🐝     3  y",
    ]


def test_status_does_not_load_rich(zoo):
    command = [zoo.command[0], "-X", "importtime", *zoo.command[1:], "status"]
    done = subprocess.run(command, env=zoo.environment, capture_output=True, text=True, check=False)
    assert "scribe" in done.stdout and "prime.cli.output" in done.stderr and " rich" not in done.stderr


def test_a_terminal_gets_markdown_and_a_pipe_the_text(zoo, model):
    model.play(REPLY)
    assert zoo.cli("ask", "sage", "How are the hives?").stdout == REPLY + "\n"
    with Terminal(zoo, "ask", "sage", "How are the hives?") as terminal:
        assert terminal.status() == 0
        assert terminal.text.startswith(shown(REPLY, COLUMNS) + "\n(run ")
        assert "Twelve" in terminal.bold


def test_half_a_reply_is_shown_rendered_and_stays_after_ctrl_c(zoo, model):
    model.play(Say("It is **half** done. ", then="stall"))
    with Terminal(zoo, "ask", "sage", "Go on.") as terminal:
        terminal.shows("It is half done")
        terminal.answer("", "\x03")
        assert (terminal.status(), terminal.text.count("It is half done"), terminal.bold) == (130, 1, "half")


def test_tools_have_the_models_names(zoo, model):
    zoo.add_soul("ant", toml='[caps]\nfiles = { "wiki/ant" = "rw" }\napprove = ["file_write"]\n')
    model.play(
        use("read_file", path="wiki/other.md", limit=None),
        use("write_file", content="long " * 99, path="wiki/ant/a.md"),
        "Waiting.",
    )
    with Terminal(zoo, "ask", "ant", "Write it.") as terminal:
        terminal.answer("Approve?")
        assert terminal.status() == 0
    steps, _, approval = terminal.text.partition("Approval ")
    assert '  ant: read_file {"path":"wiki/other.md"}\n  ant: read_file failed: ' in steps
    assert '  ant: write_file {"path":"wiki/ant/a.md","content":"long' in steps and "file_" not in steps
    assert 'file_write {"path":"wiki/ant/a.md"' in approval


@pytest.mark.parametrize(("cap", "spelled"), [("shell", '{"b":{"c":null}}'), ("mcp", '{"a":null,"b":{"c":null}}')])
def test_an_approval_shows_a_null_only_where_it_can_mean_something(tmp_path, cap, spelled):
    with closing(Database(tmp_path / "zoo.db")) as db:
        approvals = Approvals(db, Clock())
        id = approvals.request(Run(1, "ant", "thread", 0, "operator"), cap, "act", {"a": None, "b": {"c": None}})
        assert approvals.get(id)["detail"] == f"act {spelled}"
