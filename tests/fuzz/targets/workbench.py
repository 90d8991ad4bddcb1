"""What a soul meets at work: patches, documents, git's files, a shell's output, search results and MCP's commands."""

import struct
from dataclasses import asdict
from zoneinfo import ZoneInfo

from bridges.browser import snapshots
from bridges.changes import git
from bridges.changes.protected import Rules
from bridges.files import patterns
from bridges.files.text import SavedText, Splice
from bridges.files.tree import MAX_EDITED_BYTES
from bridges.flow import links
from bridges.flow.store import _digest
from bridges.host import fetch
from bridges.host.schedule import Schedule
from bridges.mcp.packages.commands import parse_launch
from bridges.memory import edits, known
from bridges.memory.store import MAX_FILE_BYTES
from bridges.schedule.when import job_schedule
from bridges.search import results
from bridges.shell import output, state
from bridges.web import trail
from identities.secrets import Mask
from prime.cli import mcp_readme
from souls import images
from souls.hermes import documents, patching
from tests.fuzz.harness import NOW, plain_json, scratch, target, text
from tests.fuzz.targets.web import URL, URL_WORDS
from tests.support import documents as made
from zoolib import words as wording
from zoolib.diffs import hunks
from zoolib.text import lines_of

SOURCE = "def a():\n    return 1\n\n\ndef b():\n\treturn “2”\n"
PATCH = """*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n@@ def b():\n-  return "2"\n+  return 3
*** End of File\n*** Add File: c\n+c\n*** Delete File: d\n*** Move File: e -> f\n*** End Patch\n"""
XML_WORDS = "<p> </p> <tr> </tr> <tc> </tc> <t> <row> <c> <v> <br/> &#0; &a; XFD1048576 1e999 -1"
GIT_CONFIG = b'[core]\n\tbare = false\n[remote "origin"]\n\turl = https://example.org/a\n[user]\n\tname = A\n'


@target(text, PATCH, words=[*lines_of(PATCH), "***", "@@", "\n", "\n ", "\n+", "\n-", "\\"], size=256 << 10)
def v4a_patch(patch):
    operations = patching.parse(patch)
    edited = [patching.with_hunks(SOURCE, each.hunks) for each in operations if each.kind == "update"]
    return [edited, [[each.kind, each.path, each.to] for each in operations]]


@target(text, f'{SOURCE}|def b():\n  return "2"|def b():\n  return 3', words=["\n", " ", "\\n", "\\t", "|", "…", "—"])
def fuzzy_edit(given):
    source, old, new = [*given.split("|", 2), "", ""][:3]
    return patching.replaced(source, old, new, everywhere=False)


@target(
    bytes,
    b"\xef\xbb\xbfa\r\nb\r\nc",
    b"caf\xe9\rb\r",
    "a\nb\n".encode("utf-16"),
    words=[b"\r", b"\n", b"\r\n", b"\xef\xbb\xbf", b"\xff\xfe", b"\xe9", b"\x0c"],
    size=1 << 20,
)
def edited_file(data):
    saved = SavedText(data, str)
    lines = lines_of(saved.shown)
    assert saved.spliced([]) == data, "a file changes with no edit"
    edited = SavedText(saved.spliced([Splice(0, min(1, len(lines)), "new\n")]), str)
    assert lines_of(edited.shown) == ["new\n", *lines[1:]], "an edit changes another line"
    return edited.shown


@target(text, "a\nb\nc\nd\n|a\nc\nd\ne", words=["\n", "a\n", "b\n", "a\nb\n"], raises=(), size=MAX_EDITED_BYTES)
def shown_diff(texts):
    before, _, after = texts.partition("|")
    lines = list(hunks(before, after))
    gained = sum(line[0] == "+" for line in lines) - sum(line[0] == "-" for line in lines)
    assert gained == len(lines_of(after)) - len(lines_of(before)) and bool(lines) == (before != after)
    return lines


@target(bytes, made.pdf("A"), words="/Kids /Length /Count /Filter/FlateDecode << [ ( R")
def pdf_file(data):
    return documents.extract(data, "a.pdf")


@target(
    text,
    f'{made.paragraph("A")}<tbl><tr><tc><tcPr><gridSpan val="2"/></tcPr>{made.paragraph("B")}</tc></tr></tbl>',
    words=XML_WORDS,
    size=1 << 20,
)
def word_file(body):
    return documents.extract(made.docx(body), "a.docx")


@target(
    text,
    '<row r="1"><c r="A1" s="1"><v>46023.5</v></c><c r="C1" t="inlineStr"><is><t>A</t></is></c></row>',
    words=[*XML_WORDS.split(), '<row><c r="XFD1"><v>1</v></c></row>', "ZZZZZZZZ"],
    size=1 << 20,
)
def excel_file(rows):
    return documents.extract(made.xlsx(rows), "a.xlsx")


@target(bytes, {"cells": [{"cell_type": "code", "source": ["a\n"], "outputs": [{"text": "b"}]}]}, words="worksheets")
def notebook_file(data):
    return documents.extract(data, "a.ipynb")


@target(bytes, *(made.image(kind=kind) for kind in ("PNG", "JPEG", "GIF", "BMP")))
def image_file(data):
    return images.as_data_url(data, "a.png")


@target(
    bytes,
    GIT_CONFIG + b'[branch "a"]\n\tremote = origin\n[core]\n\thooksPath = hooks\n[include]\n\tpath = a\n',
    words=["\n", "\\\n", "\r", "[core]", "\tpager = evil\n", "[", '"', "#", "\tbare = true\n", " = "],
    raises=(),
    size=1 << 20,
)
def git_config(new):
    tamed = git.tamed_config(GIT_CONFIG, new)
    assert git.tamed_config(GIT_CONFIG, tamed) == tamed and git.tamed_config(new, new) == new
    assert not list(git.named_code(tamed)), "the operator's git would run the soul's code"
    Rules(scratch("repository", {".git/config": new})).owner("a")
    return tamed.hex()


@target(bytes, b"DIRC" + struct.pack(">II", 2, 1) + bytes(61) + b"\1a\0", words=[b"\0", b"\x40"], raises=())
def git_index(index):
    return [(mode + rest).hex() for mode, rest in git.staged(index) or ()]


@target(text, "*.py[co]\n!/a/**/b\n\\#c \nd/\n", words="* ** / ! [ ] [^ \\ ? - [[:alpha:]]", raises=(), size=256 << 10)
def ignore_file(written):
    return [patterns.ignore_rules(written).match_file("a/b.pyc")]


@target(
    text,
    "src/**/*.{py,js} ^a+|b$",
    "!a? (a)[b-d]",
    words="* ** / ! [ ] { } , \\ ( ) + ^ $ \\b (?i) \\pL {99}",
    size=1000,
)
def search_pattern(written):
    glob, _, expression = written.partition(" ")
    return [patterns.Glob(glob).matches("src/a.py"), list(patterns.Expression(expression).lines(b"a\n\nb", bool))]


@target(bytes, b"a\x1b[1;31mb\r\n\xc3|\xa9", words=[b"\x1b[", b"|", b"\r", b"\0"], raises=(), size=1 << 20)
def command_output(data):
    kept = output.Output(Mask())
    for block in data.split(b"|"):
        kept.add(block)
    kept.finish()
    shown = kept.since(0)
    assert len(shown) < output.SHOWN_CHARS + 100 and "\0" not in shown
    return shown


@target(bytes, b"/work\0A=b\0PWD=/\0\0f() { :; }\0end", words=[b"\0", b"="], raises=(), size=state.MAX_REPORT_BYTES)
def shell_report(report):
    found = state.State.parse(report, {"B": "c"})
    environment = found and found.environment({"B": "c"})
    assert all(name and "=" not in name and "\0" not in name + value for name, value in (environment or {}).items())
    return environment


@target(
    text,
    f'<a href="//a.invalid/l/?uddg={URL}">{URL}?a=b&amp;c.</a><link> /d',
    {"results": [{"url": URL}]},
    words=f'href=" <link> ]( \\/ \\ud800 &#xD800; {URL_WORDS}',
    raises=(),
    size=fetch.MAX_BODY_BYTES,
)
def found_links(body):
    of_page = links.links_in("\n".join(trail._readings(body, URL)), unless_in="a query")
    found = of_page | results.links_of(body, unless_in="a query") | links.links_meant_by(body[: 64 << 10])
    return [*map(_digest, found)]


@target(
    text,
    '- heading "A" [ref=e1]\n  - link "b" [ref=e2] [cursor=pointer] [box=1,-2,3,4]',
    words=["\n", " ", "- ", "[box=", " [ref="],
    raises=(),
    size=1 << 20,
)
def browser_tree(tree):
    return [snapshots.shaped(tree, False, 0), [str(each) for each in snapshots.labels(tree)]]


@target(
    text,
    *("in 1h30m", "tomorrow at 9pm", "2026-10-04T02:15+11:00", "every 2h", "0 9 * * 1"),
    words="today at in am 0001 9999 24:00 12-31 T Z +23:59 -23:59 never daily . 0",
)
def reminder_time(written):
    zone = ZoneInfo("Australia/Lord_Howe")
    stored = [job_schedule(written, repeat, NOW, zone) for repeat in (0, 1)]
    assert all(Schedule.of_job(each) for each in stored)
    return stored


@target(
    text,
    "# Notes\n\nUse UTC.\n§\n- a\n- b\n",
    words=["\n", "\n\n", "§", "\n§\n", "- ", " ", "#"],
    raises=(),
    size=MAX_FILE_BYTES,
)
def memory_edit(written):
    editing, before = edits.Editing({"USER": written}), edits.entries_of(written)
    editing.apply("USER", [edits.Operation(action="add", content="A new entry.")])
    assert "A new entry." in map(edits.flat, edits.entries_of(editing.texts["USER"])), "it runs into another entry"
    for change in editing.changes[:]:
        editing.undo(change)
    after = edits.entries_of(editing.texts["USER"])
    has_empty_item = any(entry.strip() in ("-", "*") for entry in before)  # It is one only by the space after it.
    assert has_empty_item or [*map(str.strip, after)] == [*map(str.strip, before)]
    return known.known_text(editing.texts)


@target(text, "Café 東京の天気 ภาษาไทย किताबें 서울에서", words="の 的 ー เ ั ं ́ ﷺ", raises=(), size=4000)
def search_words(query):
    return [wording.terms(query), wording.spaced(query), wording.shared_without_spaces(query, query[::-1])]


@target(
    text,
    '```json\n"mcpServers": {"a": {"command": "npx", // A comment.\n"args": ["-y", "b", "${T}",], "env": {"C": 1}}}',
    {"servers": {"a": {"url": URL, "headers": {"Authorization": "a"}}}},
    words=['"', '\\"', "//", ",", "\n", " ", "serverUrl", "cmd", "~/"],
)
def mcp_json(written):
    server = mcp_readme.read_server(written, "a", has_token=True)
    server.require_no_secret(["T"])
    return [mcp_readme.with_secrets(list(server.target), ["T"]), server.variables([])]


@target(
    plain_json,
    ["npx", "-y", "--package=@a/b@1", "c", "--", "d"],
    ["sh", "-c", 'exec uvx --from a b "$T"'],
    words=["exec ", "sh -c ", "'", "--", "-p", "npm", "uv", "="],
)
def mcp_command(command):
    is_command = isinstance(command, list) and all(isinstance(word, str) for word in command)
    launch = is_command and parse_launch(command)
    return launch and [asdict(launch), launch.name, launch.command("/a")]
