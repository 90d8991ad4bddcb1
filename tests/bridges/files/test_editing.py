"""Reading by line, editing by line and searching, in the capability itself."""

import asyncio
import base64
import os

import pytest

from bridges.declare import Call
from bridges.files import search, tree
from bridges.files.capability import Files
from bridges.run import Run
from identities.secrets import Mask
from zoolib.errors import Denied, ZooError
from zoolib.folder import Folder

PEM = "-----KEY-----\nc2VjcmV0\n-----END-----"


@pytest.fixture
def use(tmp_path):
    (mask := Mask()).learn(["hunter22", PEM])
    files = Files({"repo": Folder(tmp_path)}, mask)

    def use(name, scope=None, **arguments):
        method, call = Files.methods()[name], Call(Run(1, "sage", "thread"), scope or {"repo": "rw"})
        files.permit(call, name, args := method.parse(arguments))
        return asyncio.run(method.function(files, call, args))

    return use


def put(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def edit(use, line, text, drop=1):
    version = use("file_page", path="repo/a")["version"]
    return use("file_write", path="repo/a", edits=[{"line": line, "drop": drop, "text": text}], version=version)


def find(use, pattern, **more):
    return use("file_find", **{"path": "repo", "pattern": pattern} | more)


@pytest.mark.parametrize("text", ["", "a", "a\n", "\n\n", "ab\ncdefghijkl\n\nm", "a\x0cb\u2028c\n" * 9])
@pytest.mark.parametrize(("lines", "chars"), [(1, 99), (2, 3), (99, 4), (99, 99)])
def test_pages_add_up_to_the_whole(text, lines, chars):
    read, more = "", True
    while more:
        page = tree.page_of(text, "", read.count("\n") + 1, len(read) - read.rfind("\n"), lines, chars)
        assert len(page["text"]) <= chars and page["text"].count("\n") <= lines and (page["text"] or not text)
        read, more = read + page["text"], page["more"]
    assert read == text


@pytest.mark.parametrize(
    ("saved", "line", "text", "edited"),
    [
        (b"a\r\nb\nc\r\nd", 3, "C\nX\n", b"a\r\nb\nC\r\nX\r\nd"),
        (b"\xef\xbb\xbfa\nb\n", 1, "A\n", b"\xef\xbb\xbfA\nb\n"),
        (b"\xfe\xff" + "a\r\né\r\n".encode("utf-16-be"), 1, "A\n", b"\xfe\xff" + "A\r\né\r\n".encode("utf-16-be")),
        (b"a\r\n\nb\rc\r", 1, "A\n", b"A\r\r\nb\rc\r"),
        (b"a\rb\n\nc", 2, "", b"a\r\r\nc"),
        (b"caf\xe9\nb\n", 2, "B\n", b"caf\xe9\nB\n"),
        (b"caf\xe9 = f\xfcr\nb\n", 1, "f\ufffdr = caf\ufffd + 1\n", b"f\xfcr = caf\xe9 + 1\nb\n"),
        (b"key: hunter22\nb\n", 2, "B\n", b"key: hunter22\nB\n"),
        (b"key: hunter22\nb\n", 1, "A\nkey: [secret]\n", b"A\nkey: hunter22\nb\n"),
        (f"a\n{PEM}\nb\n".encode(), 3, "B\n", f"a\n{PEM}\nB\n".encode()),
    ],
)
def test_an_edit_leaves_all_else_as_it_was_saved(use, tmp_path, saved, line, text, edited):
    (file := tmp_path / "a").write_bytes(saved)
    file.chmod(0o775)
    answer = edit(use, line, text)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (edited, 0o775)
    assert answer == f"wrote repo/a\nversion {use('file_page', path='repo/a')['version']}"


@pytest.mark.parametrize(
    ("saved", "line", "text", "why"),
    [
        (b"key: hunter22\n", 1, "url: x/[secret]\n", "holds a secret"),
        (f"a\n{PEM}\nb\n".encode(), 2, "x\n", "secret of several lines"),
        (b"caf\xe9\n", 1, "th\ufffd\n", "would replace a byte"),
        (b"caf\xe9\nb\n", 2, "é\n", "only ASCII"),
        ("a\nb\n".encode("utf-16") + b"\xe9", 1, "x\n", "save the file as UTF-8"),
        (b"a\n", 3, "x\n", "only 1 lines"),
    ],
)
def test_an_edit_that_would_lose_something_is_refused(use, tmp_path, saved, line, text, why):
    (tmp_path / "a").write_bytes(saved)
    with pytest.raises(ZooError, match=why):
        edit(use, line, text)
    assert (tmp_path / "a").read_bytes() == saved


def test_a_write_over_another_version_is_refused_also_at_the_last_moment(use, tmp_path, monkeypatch):
    (file := tmp_path / "a").write_text("one\n")
    version = use("file_page", path="repo/a")["version"]
    with pytest.raises(ZooError, match="exists already"):
        use("file_write", path="repo/a", text="mine", version="new")
    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", lambda _: file.write_text("theirs\n"))
        for _ in ("while it is written", "before it is read"):
            with pytest.raises(ZooError, match="has changed since you read it"):
                use("file_write", path="repo/a", text="mine", version=version)
    assert (file.read_text(), os.listdir(tmp_path)) == ("theirs\n", ["a"])


def test_a_move_overwrites_only_if_told_and_moves_no_folder(use, tmp_path):
    put(tmp_path, {"a": "A", "b": "B", "sub/.git/config": ""})
    for path, why in (("a", "exists already"), ("sub", "is a folder")):
        with pytest.raises(ZooError, match=why):
            use("file_move", path=f"repo/{path}", to="repo/b")
    use("file_move", path="repo/a", to="repo/b", replace=True)
    assert (tmp_path / "b").read_text() == "A"


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", "sub/.GIT/config", "sub/.git", ".zoo-tmp-1"])
def test_gits_own_files_are_not_written(use, path):
    use("file_write", path="repo/.gitignore", text="x")
    for name, arguments in {"file_write": {"text": "x"}, "file_append": {"text": "x"}, "file_remove": {}}.items():
        with pytest.raises(Denied):
            use(name, path=f"repo/{path}", **arguments)
    with pytest.raises(Denied):
        use("file_move", path="repo/.gitignore", to=f"repo/{path}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_no_way_of_reading_spells_a_secret_out(use, tmp_path, encoding, end):
    (tmp_path / "a").write_bytes(f"é hunter22\n{PEM}\n".replace("\n", end).encode(encoding))
    parts = (use("file_bytes", path="repo/a", offset=at, limit=3)["base64"] for at in range(0, 150, 3))
    data = b"".join(map(base64.b64decode, parts)).replace(b"\0", b"")
    assert data.count(b"[secret]") == 2 and b"hunter" not in data and b"c2Vj" not in data
    assert use("file_page", path="repo/a", column=5)["text"] == "ecret]\n[secret]\n"
    assert find(use, "hunt|c2V")["results"] == []


def test_a_search_has_greps_modes_and_pages(use, tmp_path):
    put(tmp_path, {"a.py": "x\r\ndef f():\r\ny\r\n\r\n", "b.js": b"\xe9\ndef g\ndef h", "c.bin": b"def \0"})
    lines = ["repo/a.py:2:def f():", "repo/b.js:2:def g", "repo/b.js:3:def h"]
    assert find(use, r"^def \w")["results"] == lines
    assert find(use, "(?i)DEF", offset=1, limit=1) == {"results": lines[1:2], "passed": 1, "more": True, "notes": []}
    assert find(use, "def", output_mode="count")["results"] == ["repo/a.py:1", "repo/b.js:2"]
    assert find(use, "def", output_mode="files_only", file_glob="*.{js,ts}")["results"] == ["repo/b.js"]
    assert find(use, r":$", context=1)["results"] == ["repo/a.py-1-x\nrepo/a.py:2:def f():\nrepo/a.py-3-y"]
    assert find(use, "^$")["results"] == ["repo/a.py:4:"]
    assert find(use, r"x\sdef")["results"] == [] and find(use, "h", path="repo/b.js")["results"] == lines[2:]
    for pattern in ("f(", "(?<=a)b", "(a{999}){999}"):
        with pytest.raises(ZooError, match="no regular expression"):
            find(use, pattern)


def test_a_match_far_into_a_large_file_or_a_long_line_is_found(use, tmp_path):
    put(
        tmp_path, {"long": "x" * 131_070 + "needle" + "x" * 500_000 + "\nneedle", "many": "hay\n" * 99_999 + "needle\n"}
    )
    first, *rest = find(use, "needle")["results"]
    assert "xneedlex" in first and len(first) < 500
    assert rest == ["repo/long:2:needle", "repo/many:100000:needle"]


def test_a_search_passes_over_what_git_does_unless_it_starts_there(use, tmp_path):
    names = ".git/x .github/x a.log keep.log build/x node_modules/x src/x src/x.tmp src/build/x src/deep/a.log".split()
    put(
        tmp_path,
        dict.fromkeys(names, "hit") | {".gitignore": "*.log\n!keep.log\n/build/\n\\", "src/.gitignore": "*.tmp"},
    )
    (tmp_path / "link").symlink_to(tmp_path / "build")
    os.mkfifo(tmp_path / "pipe")

    def found(**more):
        return {path[5:] for path in find(use, "hit", output_mode="files_only", **more)["results"]}

    assert found() == {".github/x", "keep.log", "src/x", "src/build/x"}
    assert found(path="repo/src") == {"src/x", "src/build/x"} and found(path="repo/build") == {"build/x"}
    assert "src/deep/a.log" in found(path="repo/src", scope={"repo/src": "ro"})  # It may not read the rules above.


def test_names_are_found_by_glob_the_newest_first(use, tmp_path):
    put(tmp_path, dict.fromkeys(["a.py", "src/config.py", "src/config/x.txt", "src/t/test_b.py"], ""))
    for age, path in enumerate(["src/config.py", "a.py", "src/t/test_b.py"]):
        os.utime(tmp_path / path, (0, 1000 - age))
    for glob, paths in {
        "*.py": ["src/config.py", "a.py", "src/t/test_b.py"],
        "config": ["src/config.py"],
        "src/**/test_*": ["src/t/test_b.py"],
        "repo/src/*.py": ["src/config.py"],
    }.items():
        assert find(use, glob, target="files")["results"] == [f"repo/{path}" for path in paths]


def test_patterns_that_would_backtrack_for_ever_are_answered(use, tmp_path):
    put(tmp_path, {"a" * 200: "a" * 5000 + "!", ".gitignore": "*a" * 40 + "b"})
    assert find(use, "^(a+)+$", file_glob="!" + "*a" * 40 + "b")["results"] == []
    assert len(find(use, "(a|aa)+!")["results"]) == 1
    with pytest.raises(ZooError, match="braces"):
        find(use, "{a,b}" * 30, target="files")


def test_a_file_of_too_many_lines_is_named_and_not_split_up(use, tmp_path):
    (tmp_path / "a").write_bytes(b"\r" * 1_000_001)
    assert find(use, "^")["notes"] == ["not searched: repo/a (too large)"]
    with pytest.raises(ZooError, match="more than 1,000,000 lines"):
        use("file_page", path="repo/a")


def test_a_search_says_what_it_left_out(use, tmp_path, monkeypatch):
    put(tmp_path, {"big": "hit" * 9, "caf\udce9": "hit", "paper.pdf": b"%PDF\0"})
    monkeypatch.setattr(search, "MAX_EDITED_BYTES", 20)
    (note,) = find(use, "hit")["notes"]
    assert all(part in note for part in ("big (too large)", "caf\\udce9 (its name", "paper.pdf (a document"))
    monkeypatch.setattr(search, "MAX_SECONDS", -1)
    assert "stopped" in find(use, "hit")["notes"][0]
