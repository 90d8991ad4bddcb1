import os
import threading
from contextlib import suppress

import pytest

from zoolib.errors import Denied, ZooError
from zoolib.folder import Folder, Missing


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("secret")
    (root := tmp_path / "root").mkdir()
    (root / "to-file").symlink_to(tmp_path / "outside/secret")
    (root / "to-folder").symlink_to(tmp_path / "outside")
    os.mkfifo(root / "pipe")
    return Folder(root)


@pytest.mark.parametrize(
    "path", ["../outside/secret", "a/../../x", "/etc/passwd", "to-file", "to-folder/secret", "pipe", "a\0"]
)
def test_nothing_leads_out(folder, path):
    for attempt in (
        lambda: folder.read(path, 99),
        lambda: folder.write(path, b"x"),
        lambda: folder.append(path, b"x", 99),
    ):
        with pytest.raises(Denied):
            attempt()
    assert (folder.root.parent / "outside/secret").read_text() == "secret"
    assert list(folder.walk()) == []


def test_swapping_a_folder_for_a_link_in_mid_call_gains_nothing(folder):
    folder.write("real/secret", b"plain")
    done, results = threading.Event(), set()

    def swap():
        while not done.is_set():
            for name in ("real", "to-folder"):
                os.rename(folder.root / name, folder.root / "spot")
                os.rename(folder.root / "spot", folder.root / name)

    (swapper := threading.Thread(target=swap)).start()
    try:
        for _ in range(3000):
            with suppress(ZooError):
                results.add(folder.read("spot/secret", 99))
    finally:
        done.set()
        swapper.join()
    assert results <= {b"plain"}


def test_a_failed_write_leaves_the_old_file_and_no_litter(folder):
    folder.write("a/b", b"old")
    with pytest.raises(RuntimeError), folder.replacing("a/b") as file:
        file.write(b"new")
        raise RuntimeError
    assert (folder.read("a/b", 3), folder.names("a")) == (b"old", ["b"])
    with pytest.raises(ZooError, match="limit"):
        folder.read("a/b", 2)


def test_a_vanished_root_is_not_made_again(tmp_path):
    with pytest.raises(Missing):
        Folder(tmp_path / "gone").write("a", b"")
    assert list(tmp_path.iterdir()) == []


def test_no_entry_of_a_crowded_folder_is_passed_over(tmp_path, monkeypatch):
    for name in "az":
        (tmp_path / name).touch()
    monkeypatch.setattr(os, "listdir", lambda _: ["a"] * 200_000 + ["z"])  # Spares the disk as many files.
    assert Folder(tmp_path).entries()[-1].path == "z"
