import asyncio

import pytest

from bridges.declare import Call
from bridges.files.capability import MAX_FOUND, Files
from bridges.files.messages import PAGE_CHARS
from bridges.run import Run
from zoolib.errors import Denied, ZooError
from zoolib.folder import Folder

SCOPE = {"wiki/mine": "rw", "wiki/read": "ro"}


@pytest.fixture
def use(tmp_path):
    for name in ("mine/a.md", "mine-too/a.md", "read/a.md", "other.md"):
        Folder(tmp_path).write(name, f"Text of {name}".encode())
    (tmp_path / "mine/link").symlink_to(tmp_path)
    files = Files({"wiki": Folder(tmp_path)}, lambda text: text.replace("hunter22", "[secret]"))

    def use(name, **arguments):
        method, call = Files.methods()[name], Call(use.run, SCOPE)
        files.permit(call, name, args := method.parse(arguments))
        return asyncio.run(method.function(files, call, args))

    use.run = Run(1, "sage", "thread")
    return use


@pytest.mark.parametrize(
    "path",
    [
        "wiki/other.md",
        "wiki/mine-too/a.md",
        "wiki/mine/../other.md",
        "/wiki/mine/a.md",
        "wiki/mine/link/other.md",
        "store/a",
    ],
)
def test_a_path_outside_the_grant_gets_nowhere(use, path):
    for name, extra in {"file_read": {}, "file_write": {"text": ""}, "file_list": {}, "file_hash": {}}.items():
        with pytest.raises(Denied):
            use(name, path=path, **extra)
    with pytest.raises(Denied):
        use("file_move", path="wiki/mine/a.md", to=path)


def test_read_only_means_read_only(use):
    assert use("file_read", path="wiki/read/a.md") == "Text of read/a.md"
    for name, extra in {"file_write": {"text": ""}, "file_append": {"text": ""}, "file_remove": {}}.items():
        with pytest.raises(Denied):
            use(name, path="wiki/read/a.md", **extra)


def test_writing_listing_searching_and_paging(use):
    use("file_write", path="wiki/mine/./new/b.md", text="x" * PAGE_CHARS + "\nThe NEEDLE")
    assert use.run.files == ["wiki/mine/new/b.md"]
    assert use("file_list", path="wiki/mine") == ["wiki/mine/a.md", "wiki/mine/new/"]
    assert use("file_search", path="wiki/mine", query="needle") == ["wiki/mine/new/b.md:2: The NEEDLE"]
    assert use("file_search", path="wiki/mine", query="other.md") == []
    assert f"offset={PAGE_CHARS}" in use("file_read", path="wiki/mine/new/b.md")
    assert use("file_read", path="wiki/mine/new/b.md", offset=PAGE_CHARS) == "\nThe NEEDLE"


def test_a_run_reports_only_the_files_that_it_leaves(use):
    for name in "bc":
        use("file_write", path=f"wiki/mine/{name}.md", text="")
    use("file_move", path="wiki/mine/b.md", to="wiki/mine/d.md")
    use("file_remove", path="wiki/mine/c.md")
    assert use.run.files == ["wiki/mine/d.md"]


def test_wrong_arguments_are_named(use):
    with pytest.raises(ZooError, match="text: Field required; mode: Extra"):
        use("file_append", path="wiki/mine/a.md", mode="a")


def test_a_search_says_when_there_is_more(use):
    use("file_write", path="wiki/mine/many.md", text="hay\n" * (MAX_FOUND + 1))
    *found, last = use("file_search", path="wiki/mine", query="hay")
    assert len(found) == MAX_FOUND and last.startswith("… and more")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_file_with_a_byte_order_mark_keeps_its_encoding_when_it_is_added_to(use, tmp_path, encoding):
    (tmp_path / "mine/log.md").write_bytes("Thé\r\n".encode(encoding))
    (tmp_path / "mine/log.md").chmod(0o600)
    use("file_append", path="wiki/mine/log.md", text="Café\n")
    assert (tmp_path / "mine/log.md").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "mine/log.md").read_bytes() == "Thé\r\nCafé\r\n".encode(encoding)


@pytest.mark.parametrize(
    ("saved", "edited"),
    [
        (b"One\r\nTwo\r\n", b"One\r\nNew\r\nTwo\r\n"),
        (b"One\rTwo", b"One\rNew\rTwo"),
        (b"One\nTwo\r\n\r\nEnd\n\r\n", b"One\nNew\r\nTwo\r\n\r\nEnd\n\r\n"),
        (b"\xef\xbb\xbfOne\nTwo\n", b"\xef\xbb\xbfOne\nNew\nTwo\n"),
        ("One\r\nTwo\r\n".encode("utf-16"), "One\r\nNew\r\nTwo\r\n".encode("utf-16")),
        (b"key: hunter22\nTwo\n", b"key: hunter22\nNew\nTwo\n"),
    ],
)
def test_a_page_that_is_written_back_keeps_its_form(use, tmp_path, saved, edited):
    (page := tmp_path / "mine/page.md").write_bytes(saved)
    page.chmod(0o600)
    text = use("file_read", path="wiki/mine/page.md")
    assert not any(hidden in text for hidden in ("\r", "\ufeff", "hunter22"))
    use("file_write", path="wiki/mine/page.md", text=text)
    assert page.read_bytes() == saved
    use("file_write", path="wiki/mine/page.md", text=text.replace("Two", "New\nTwo"))
    assert (page.read_bytes(), page.stat().st_mode & 0o777) == (edited, 0o600)


@pytest.mark.parametrize(
    ("saved", "why"),
    [("key: hunter22\n", "holds a secret"), ("key " * PAGE_CHARS, "only a part")],
    ids=["mask", "part"],
)
def test_a_write_that_would_lose_what_the_soul_has_not_seen_is_refused(use, tmp_path, saved, why):
    (page := tmp_path / "mine/page.md").write_text(saved)
    with pytest.raises(ZooError, match=why):
        use(
            "file_write",
            path="wiki/mine/page.md",
            text=use("file_read", path="wiki/mine/page.md").replace("key", "Key"),
        )
    assert page.read_text() == saved


def test_a_search_names_what_it_could_not_read(use, tmp_path):
    (tmp_path / "read/caf\udce9.md").write_text("Needle")
    (tmp_path / "read/old.md").write_bytes("Needle café".encode("cp1252"))
    (said,) = use("file_search", path="wiki/read", query="needle")
    assert "wiki/read/caf\\udce9.md (its name" in said and "wiki/read/old.md (not readable as UTF-8" in said
