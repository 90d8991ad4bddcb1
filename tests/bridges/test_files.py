import asyncio

import pytest

from bridges.declare import Call, Run
from bridges.files import MAX_FOUND, PAGE_CHARS, Files
from identities.errors import Denied, ZooError
from identities.folder import Folder

SCOPE = {"wiki/mine": "rw", "wiki/read": "ro"}


@pytest.fixture
def use(tmp_path):
    for name in ("mine/a.md", "mine-too/a.md", "read/a.md", "other.md"):
        Folder(tmp_path).write(name, f"Text of {name}".encode())
    (tmp_path / "mine/link").symlink_to(tmp_path)
    files = Files({"wiki": Folder(tmp_path)})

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
        use("file_write", path="wiki/mine/a.md", mode="a")


def test_a_search_says_when_there_is_more(use):
    use("file_write", path="wiki/mine/many.md", text="hay\n" * (MAX_FOUND + 1))
    *found, last = use("file_search", path="wiki/mine", query="hay")
    assert len(found) == MAX_FOUND and last.startswith("… and more")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_file_with_a_byte_order_mark_is_utf8_once_it_is_added_to(use, tmp_path, encoding):
    (tmp_path / "mine/log.md").write_bytes("Thé\r\n".encode(encoding))
    use("file_append", path="wiki/mine/log.md", text="Café\n")
    assert (tmp_path / "mine/log.md").read_bytes() == "Thé\r\nCafé\n".encode()
