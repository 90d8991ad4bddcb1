import pytest

from bridges.rl.copy import copy_granted
from zoolib.errors import ZooError
from zoolib.folder import Folder


class Changing(Folder):
    def read(self, path, limit):
        (self.root / "rotated.md").unlink(missing_ok=True)
        return super().read(path, limit)


def test_a_file_in_two_grants_counts_once_and_one_that_vanishes_is_no_failure(tmp_path):
    (tmp_path / "copy").mkdir(), (tmp_path / "wiki").mkdir()
    wiki, copy = Changing(tmp_path / "wiki"), Folder(tmp_path / "copy")
    wiki.write("notes/long.md", bytes(600_000)), wiki.write("rotated.md", b"")
    copy_granted({"wiki": wiki}, ["wiki", "wiki/notes"], copy, most_mb=1)
    assert [entry.path for entry in copy.walk()] == ["wiki/notes/long.md"]
    wiki.write("more.md", bytes(600_000))
    with pytest.raises(ZooError, match="more than 1 MB"):
        copy_granted({"wiki": wiki}, ["wiki"], copy, most_mb=1)
