"""Two whole jobs for a scripted model: coding in a git repository, and research on a loopback site."""

import json
import os
import random
import re
import shutil
from dataclasses import dataclass
from html import escape
from os.path import normpath
from pathlib import Path
from pydoc_data.topics import topics

import h11

from tests.support.forge import git
from tests.support.model import Say


@dataclass
class Step:
    """A reply of the model, and the texts that its tool's result must hold."""

    tool: str
    arguments: dict
    expected: tuple


def step(tool, *expected, **arguments):
    return Step(tool, arguments, expected)


@dataclass
class Job:
    prompt: str
    steps: list
    answer: str

    def script(self, request):
        done = sum(message["role"] == "assistant" for message in request["messages"])
        read = len(json.dumps(request)) // 4
        usage = {"prompt_tokens": read, "completion_tokens": 80, "total_tokens": read + 80}
        calls = [(each.tool, each.arguments) for each in self.steps[done : done + 1]]
        return Say("" if calls else self.answer, calls, usage)

    def check(self, requests):
        """Require that each step was taken once, and that the model was shown what it needed."""
        assert len(requests) == len(self.steps) + 1, (len(requests), requests[-1].last)
        for each, request in zip(self.steps, requests[1:], strict=True):
            assert request.after_tool and all(text in request.last for text in each.expected), (each, request.last)


def parts(request):
    """Give a request in the order in which a provider caches it."""
    return [*request.get("tools", []), *request["messages"]]


def extends(request, previous):
    return parts(request)[: len(parts(previous))] == parts(previous)


# Coding. The project is a copy of the installed h11, with two faults put in.

FAULTS = {
    "h11/_headers.py": ("found_raw_value = found_raw_value.lower()", "found_raw_value = bytes(found_raw_value)"),
    "h11/_readers.py": ('int(matches["chunk_size"], base=16)', 'int(matches["chunk_size"], base=10)'),
}
TESTS = """import unittest

import h11


def events(data):
    server = h11.Connection(h11.SERVER)
    server.receive_data(b"POST / HTTP/1.1\\r\\nHost: a\\r\\n" + data)
    found = [server.next_event()]
    while not isinstance(found[-1], h11.EndOfMessage):
        found.append(server.next_event())
    return server, found


class Requests(unittest.TestCase):
    def test_length(self):
        self.assertEqual(events(b"Content-Length: 2\\r\\n\\r\\nhi")[1][1].data, b"hi")

    def test_close(self):
        self.assertIs(events(b"Connection: Close\\r\\n\\r\\n")[0].their_state, h11.MUST_CLOSE)

    def test_chunks(self):
        body = b"a\\r\\n0123456789\\r\\n0\\r\\n\\r\\n"
        self.assertEqual(events(b"Transfer-Encoding: chunked\\r\\n\\r\\n" + body)[1][1].data, b"0123456789")
"""
NEW_TESTS = """import unittest

import h11


class Get(unittest.TestCase):
    def setUp(self):
        fields = [("Host", "example.org"), ("Accept", "text/html"), ("accept", "text/plain")]
        self.headers = h11.Request(method="GET", target="/", headers=fields).headers

    def test_any_case(self):
        self.assertEqual(self.headers.get(b"HOST"), b"example.org")

    def test_first_of_several(self):
        self.assertEqual(self.headers.get(b"accept"), b"text/html")

    def test_absent(self):
        self.assertIsNone(self.headers.get(b"cookie"))
"""
GET = '''    def get(self, name: bytes) -> Optional[bytes]:
        """Return the first value of a header, or None."""
        return next((value for _, key, value in self._full_items if key == name), None)

'''
README = "# h11\n\nHTTP/1.1 with no I/O. Run the tests with `python3 -m unittest`, and note each change in NEWS.md.\n"
NEWS = "- `Connection: Close` is heeded in any case.\n- Chunk sizes are read as hexadecimal.\n- Added `Headers.get`.\n"


def make_repository(folder):
    shutil.copytree(Path(h11.__file__).parent, folder / "h11", ignore=shutil.ignore_patterns("__pycache__"))
    for name, (right, wrong) in FAULTS.items():
        (folder / name).write_text((folder / name).read_text().replace(right, wrong))
        os.utime(folder / name, (0, 0))  # Else a fix of the same size, in the same second, would leave stale bytecode.
    files = {"README.md": README, "NEWS.md": "# News\n\n", ".gitignore": "__pycache__\n", "test_requests.py": TESTS}
    for name, text in files.items():
        (folder / name).write_text(text)
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        git(folder, *words)


def coding(top):
    """Give the job of 30 steps, for an agent that knows the repository as `top`."""

    def read(name, *expected, **more):
        return step("read_file", *expected, path=normpath(f"{top}/{name}"), **more)

    def search(pattern, *expected, **more):
        return step("search_files", *expected, pattern=pattern, path=normpath(f"{top}/h11"), **more)

    def patch(name, old, new):
        return step("patch", Path(name).name, path=normpath(f"{top}/{name}"), old_string=old, new_string=new)

    def run(command, *expected):
        return step("terminal", *expected, command=command)

    def plan(done):
        tasks = ["Fix Connection: Close", "Fix chunk sizes", "Add Headers.get", "Commit"]
        states = ["completed"] * done + ["in_progress"] + ["pending"] * 3
        todos = [{"id": str(n), "content": task, "status": states[n]} for n, task in enumerate(tasks)]
        return step("todo", "Add Headers.get", todos=todos)

    test, raw_items = "/usr/bin/python3 -m unittest", "    def raw_items(self)"
    steps = [
        run(f"cd {top} && git status -sb && git log --oneline", "Start"),
        search("*.py", "_writers.py", target="files"),
        read("README.md", "NEWS.md"),
        run(test, "failures=1, errors=1"),
        plan(0),
        read("test_requests.py", "def test_chunks"),
        search("MUST_CLOSE", "_state.py"),
        read("h11/_state.py", "def process_keep_alive_disabled"),
        search("keep_alive", "def _keep_alive", file_glob="*.py"),
        read("h11/_connection.py", "def _keep_alive", offset=60, limit=260),
        read("h11/_headers.py", "def get_comma_header"),
        patch("h11/_headers.py", *reversed(FAULTS["h11/_headers.py"])),
        run(test, "(errors=1)"),
        search("chunk_size", "base=10", context=3),
        read("h11/_readers.py", "class ChunkedReader"),
        patch("h11/_readers.py", *reversed(FAULTS["h11/_readers.py"])),
        run(test, "Ran 3 tests", "OK"),
        plan(2),
        step("write_file", path=f"{top}/test_headers.py", content=NEW_TESTS),
        search("raw_items", "_writers.py"),
        patch("h11/_headers.py", raw_items, GET + raw_items),
        patch("h11/_headers.py", "List, overload", "List, Optional, overload"),
        run(test, "failures=1"),
        read("h11/_headers.py", "def get(", offset=105, limit=40),
        patch("h11/_headers.py", "if key == name)", "if key == name.lower())"),
        run(test, "Ran 6 tests", "OK"),
        patch("NEWS.md", "# News\n\n", f"# News\n\n{NEWS}"),
        run("git status -s && git diff", "base=16", "test_headers.py"),
        run(
            "git checkout -qb fixes && git add . && git -c user.name=Dev -c user.email=dev@example.org commit -m Fix",
            "4 files changed",
        ),
        plan(4),
    ]
    answer = "I fixed both faults and added Headers.get. All six tests pass, and the commit is on the branch fixes."
    return Job(f"The tests in {top} fail. Fix them, add Headers.get with tests, and commit.", steps, answer)


# Research. The prose is Python's own reference, in the markup of a news site.

ARTICLE_CHARS = (3000, 4500, 6000, 7000, 8000, 9500, 11_000, 13_000, 18_000, 30_000)
_PARAGRAPHS = [
    " ".join(text.replace("*", "").split())
    for text in dict.fromkeys("\n\n".join(topics.values()).split("\n\n"))
    if len(text) > 200 and text[0].isalpha()
]
_WORDS = sorted(set(re.findall(r"\b[a-z]{5,10}\b", " ".join(_PARAGRAPHS))))


@dataclass
class Article:
    path: str
    title: str
    finding: str
    body: str  # The article alone, as HTML.
    page: str  # With the site's styles, scripts, menus and footer.


def articles():
    return [_article(number, chars) for number, chars in enumerate(ARTICLE_CHARS, 1)]


def _article(number, chars):
    chance = random.Random(number)

    def words(count):
        return " ".join(chance.sample(_WORDS, count))

    def link(text):
        return f'<a class="link link--plain" href="/{words(1)}/{text.replace(" ", "-")}">{text}</a>'

    def menu(count, length):
        items = (f'<li class="menu__item">{link(words(length))}</li>' for _ in range(count))
        return f'<ul class="menu">{"".join(items)}</ul>'

    title, finding = words(6).capitalize(), f"Survey {number} counted {chance.randrange(1000, 9999)} programs"
    rows = (f"<tr><td>{words(2)}</td><td>{chance.randrange(999)}</td><td>{words(4)}</td></tr>" for _ in range(8))
    blocks = [f"<table><tr><th>Case</th><th>Count</th><th>Note</th></tr>{''.join(rows)}</table>"]
    for at, text in enumerate(chance.sample(_PARAGRAPHS, 200)):
        if sum(map(len, blocks)) < chars:
            blocks += [f"<h2>{words(3).capitalize()}</h2>"] if at % 5 == 0 else []
            blocks += [f"<p>{escape(text)}{f' See {link(words(2))}.' if at % 2 else ''}</p>"]
    blocks.insert(min(len(blocks), 12), f"<p>{finding}.</p>")
    body = f"<h1>{title}</h1>{''.join(blocks)}"
    styles = "".join(f".{word}{{margin:0 auto;padding:{len(word)}px;color:#333}}" for word in _WORDS[:500])
    state = json.dumps([{"id": n, "slug": words(4), "teaser": words(20)} for n in range(150)])
    page = (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>{styles}</style>'
        f'</head><body><header><a href="/"><img src="/logo.svg" alt="The Review"></a><nav>{menu(40, 2)}</nav></header>'
        f'<div class="layout"><main><article>{body}</article></main><aside><h2>Most read</h2>{menu(8, 7)}</aside></div>'
        f"<footer>{menu(25, 2)}<p>All rights reserved.</p></footer><script>window.state={state}</script></body></html>"
    )
    return Article(f"/articles/{number}", title, finding, body, page)


def hits(site):
    """Serve the articles, and give them as a search service would."""
    return [(each.title, site.serve(each.path, each.page), _PARAGRAPHS[n][:200]) for n, each in enumerate(articles())]


def report_on(site):
    sections = (
        f"## {each.title}\n\n{each.finding}. {_PARAGRAPHS[n][:400]}\n\nSource: http://{site.host}{each.path}\n"
        for n, each in enumerate(articles())
    )
    return "\n".join(["# What the surveys found\n", *sections])


def research(site, top):
    """Give the job that searches twice, reads ten pages and writes `report.md` in `top`."""
    reads = [step("web_extract", each.finding, urls=[f"http://{site.host}{each.path}"]) for each in articles()]
    steps = [
        step("web_search", "/articles/5", query="surveys of programs", limit=5),
        *reads[:5],
        step("web_search", "/articles/10", query="how many programs were counted", limit=10),
        *reads[5:],
        step("write_file", path=f"{top}/report.md", content=report_on(site)),
    ]
    return Job("Find ten surveys of programs, and write a report.", steps, f"The report is {top}/report.md.")
