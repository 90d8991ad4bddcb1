"""What ten times the usual size costs in CPU time, and how soon an input past a limit is refused."""

import io
import json
import tempfile
import time
from contextlib import closing

from PIL import Image

from bridges.changes import git
from bridges.files import patterns
from bridges.files.text import MAX_LINES, SavedText
from bridges.host.delivery import Attachment
from bridges.inbox.store import Draft, InboxStore
from bridges.memory import store as memories
from bridges.skills import directory as skills
from bridges.skills import install
from bridges.todo import capability as todo
from prime.cli import stdin
from prime.control.server import MAX_REQUEST
from prime.importing.profile import read_profile
from souls import images
from souls.hermes import documents, patching
from souls.tools import editing
from tests.fuzz.harness import as_bytes, scratch, targets
from tests.fuzz.targets import connections, requests, settings
from tests.support import documents as made
from tests.support.bench import report
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.text import lines_of

TARGETS = targets()
REFUSAL_SECONDS = 1
MOST = 15  # Sorting and the processor's caches add a little to ten.


def each(template, count, between=""):
    return between.join(template.replace("@", str(number)) for number in range(count))


def parsed(name, untrusted):
    target = TARGETS[name]
    value = target.form(as_bytes(untrusted))
    return lambda: target.function(value)


def folder(files):
    return scratch(tempfile.mkdtemp(dir=scratch("growth")), {path: as_bytes(text) for path, text in files.items()})


def patched(lines, hunks):
    """Each hunk is looked for in all of the file, so the cost is the product of the two."""
    patch = "*** Update File: a\n" + "".join(f"@@\n-line {at};\n+new\n" for at in range(hunks))
    source = each("line @;\n", lines)
    return lambda: patching.with_hunks(source, patching.parse(patch)[0].hunks)


def splicing(lines):
    old, new = (lines_of(each(template, lines // 2)) for template in ("a@\nb\n", "a@\nc\nd\n"))
    return lambda: editing._splices(old, new)


def searching_memories(count):
    files = {f"memories/{number}.md": f"Note {number} is about UTC." for number in range(count)}
    homes = [folder(files) for _ in range(3)]

    def search():
        with closing(memories.Memories(homes.pop())) as index:
            return index.search("UTC", 3)

    return search


def adding_to_inbox(count):
    def add(files):
        with db.transaction():
            return [
                store.add(Draft("message", "sage", "task", "Hi."), [Attachment("a", b"a")], 0) for _ in range(files)
            ]

    store = InboxStore(db := Database(folder({}) / "zoo.db"))
    add(count)
    return lambda: add(20)


def adding_skills(count):
    source = folder({f"s{number}/SKILL.md": "Do it." for number in range(count)})
    return lambda: install.install(str(source), folder({}), replace=False)


def importing_skills(count):
    shelf = folder({f"s{number}/SKILL.md": "Do it." for number in range(count)})
    home = folder({"config.yaml": {"skills": {"external_dirs": [str(shelf)]}}})
    return lambda: read_profile(home).files


def taming(count):
    config = each('[branch "b@"]\n\tremote = origin\n', count).encode()
    return lambda: git.tamed_config(config, config + b"[core]\n\tpager = a\n")


REPLY = "## Part @\n\nSome *words*, a [link](https://example.org/@) and `code`.\n\n- one\n- two\n\n"
CHUNK = "data: " + json.dumps({"choices": [{"delta": {"content": "word @ "}, "finish_reason": "stop"}]}) + "\n\n"
JOB = json.dumps({"id": "@", "prompt": "Do @.", "schedule": {"kind": "interval", "minutes": 60}})
# Each has its usual size, and makes the work of a size.
WORK = {
    "lines of a file, for a patch of 20 hunks": (2000, lambda n: patched(n, 20)),
    "hunks of a patch, for 2,000 lines": (20, lambda n: patched(2000, n)),
    "lines of a file, half of them replaced": (1000, splicing),
    "files in a patch": (200, lambda n: parsed("v4a-patch", each("*** Add File: a@\n+a\n+b\n", n))),
    "lines of an edited CRLF file": (20_000, lambda n: parsed("edited-file", each("line @\r\n", n))),
    "lines of a diff, half of them changed": (
        500,
        lambda n: parsed("shown-diff", each("a@\nb@\n", n // 2) + "|" + each("a@\nc@\n", n // 2)),
    ),
    "branches in git's settings": (300, taming),
    "pages of a PDF": (20, lambda n: parsed("pdf-file", made.pdf(*["Some words."] * n))),
    "paragraphs of a Word file": (2000, lambda n: parsed("word-file", each(made.paragraph("Words @."), n))),
    "rows of a workbook": (1000, lambda n: parsed("excel-file", each('<row><c s="1"><v>@</v></c></row>', n))),
    "lines of a command's output": (
        50_000,
        lambda n: parsed("command-output", each("\x1b[1mline @\r\n" * 50, n // 50)),
    ),
    "links of a page": (300, lambda n: parsed("found-links", each('<a href="/@">https://example.org/@</a>', n))),
    "chunks of a model's reply": (1000, lambda n: parsed("model-stream", "200\n\n" + each(CHUNK, n))),
    "chunks of reasoning, as shown": (2000, lambda n: parsed("streamed-reply", f"<think>{each('a > @|', n)}</think>a")),
    "blocks of an editor's prompt": (50, lambda n: parsed("editor-prompt", connections.BLOCKS[:2] * (n // 2))),
    "parts of a reply, for a chat": (50, lambda n: parsed("chat-pieces", each(REPLY, n))),
    "parts of a reply, for a terminal": (10, lambda n: parsed("terminal-markdown", each(REPLY, n))),
    "parts of a wiki page": (50, lambda n: parsed("wiki-duties", each(REPLY + "[[a@]]\n\n", n))),
    "entries of a memory": (500, lambda n: parsed("memory-edit", each("Likes number @.", n, "\n§\n"))),
    "memories, indexed and searched": (200, searching_memories),
    "files in the inbox, when 20 more come": (200, adding_to_inbox),
    "skills added at once": (30, adding_skills),
    "skills imported from Hermes": (30, importing_skills),
    "jobs imported from Hermes": (20, lambda n: parsed("hermes-import", f'{{"jobs": [{each(JOB, n, ",")}]}}')),
    "KiB uploaded through the proxy": (
        2000,
        lambda n: parsed("proxy-request", requests.post("/notes/a", b"a=b&" * 256 * n, "text/plain")),
    ),
}


def swollen():
    data = made.docx(" " * documents.MAX_XML_BYTES)
    return lambda: documents.extract(data, "a.docx")


def too_many_files():
    source = folder({"SKILL.md": "Do it."} | {str(number): "" for number in range(install.MAX_FILES)})
    return lambda: install.install(str(source), folder({}), replace=False)


def too_many_pixels():
    Image.new("1", (images.MAX_PIXELS // 8000 + 1, 8000)).save(saved := io.BytesIO(), "png")
    return parsed("image-file", saved.getvalue())


def too_many_memories():
    home = folder({f"memories/{number}.md": "A note." for number in range(memories.MAX_FILES)})
    return lambda: memories.Memories(home).save("another", "A note.")


# Each makes work that is just past a limit, by the words that its refusal must have.
PAST = {
    f"{MAX_LINES:,} lines": lambda: lambda: SavedText(b"\n" * (MAX_LINES + 1), str),
    f"{documents.MAX_XML_BYTES >> 20} MiB of text": swollen,
    f"{documents.MAX_WORKBOOK_CHARS:,} characters": lambda: parsed("excel-file", '<row><c r="XFD1"/></row>' * 100_000),
    f"{install.MAX_FILES:,} files": too_many_files,
    f"{memories.MAX_FILES:,} memories": too_many_memories,
    f"{MAX_REQUEST:,} bytes": lambda: parsed("control-request", b" " * (MAX_REQUEST + 1) + b"\n"),
    f"{stdin.MAX_INPUT_BYTES:,} bytes": lambda: lambda: stdin.read_file(io.BytesIO(bytes(1 << 20)), "standard input"),
    f"{skills.MAX_FILE_BYTES:,}": lambda: parsed("skill-file", "a" * (skills.MAX_FILE_BYTES + 1)),
    f"{images.MAX_PIXELS:,} pixels": too_many_pixels,
    f"{patterns.MAX_GLOBS} globs": lambda: parsed("search-pattern", "{a,b}" * 100),
    f"at most {todo.MAX_ITEMS} items": lambda: parsed(
        "tool-arguments", ["todo_update", {"todos": [{"id": "a"}] * (todo.MAX_ITEMS + 1)}]
    ),
    "at most 200": lambda: parsed(
        "soul-toml", "jobs = " + settings.toml([{"schedule": "every 1h", "prompt": "a"}] * 201)
    ),
    "10,000 values": lambda: parsed("yaml-text", "- a\n" * 10_001),
}


def cpu_of(work):
    began = time.process_time()
    assert work()
    return time.process_time() - began


def refuse(words, work):
    began = time.process_time()
    try:
        work()
    except ZooError as error:
        assert words in str(error), error
        report(f"The refusal with {words!r}", time.process_time() - began, REFUSAL_SECONDS, "s", most=1)
    else:
        raise AssertionError(f"more than {words} passed")


if __name__ == "__main__":
    for what, (usual, make) in WORK.items():
        small, large = (min(map(cpu_of, [make(size)] * 3)) for size in (usual, 10 * usual))
        report(f"{10 * usual:,} {what}, against {usual:,}", 1000 * large, 1000 * small, "ms", most=MOST)
    for words, make in PAST.items():
        refuse(words, make())
