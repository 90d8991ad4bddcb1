"""The parts of surviving a full disk. The chaos run fills the disks of a whole Zoo."""

import subprocess
import sys

import pytest

ASK = "from prime.home import disks; print(disks.is_full(disks.Path('disk')))"
APPEND = "from zoolib.folder import *; Folder(Path('disk')).append('log', bytes(70_000), 10**6)"
WRITE = """
import os, sys
from supervisor import loggers
from prime.supervision.logs import survive_a_full_disk

survive_a_full_disk()
print("Lost."), print("Lost.", file=sys.stderr)
loggers.handle_file(logger := loggers.getLogger(), "soul.log", "%(message)s", rotating=True, maxbytes=10, backups=1)
logger.info(b"Lost, and longer than the limit.")
os.unlink("soul.log")
logger.info(b"Kept.")
"""


def on_a_disk(folder, options, script, code):
    """What a script prints, in which `disk` is a small file system and `"$@"` runs the code."""
    (folder / "disk").mkdir()
    command = ["unshare", "-Urm", "sh", "-c", f"mount -t tmpfs -o {options} none disk && {script}"]
    return subprocess.check_output([*command, "-", sys.executable, "-c", code], cwd=folder, text=True)


@pytest.mark.parametrize(
    ("options", "use"), [("size=1m", "head -c 1000000 /dev/zero >disk/big"), ("nr_inodes=2", "touch disk/last")]
)
def test_a_disk_is_full_without_bytes_or_without_inodes(tmp_path, options, use):
    assert on_a_disk(tmp_path, options, f'"$@" && {use} && "$@"', ASK).split() == ["False", "True"]


def test_an_append_that_does_not_fit_adds_nothing(tmp_path):
    said = on_a_disk(tmp_path, "size=1", 'echo old >disk/log; "$@" 2>&1; wc -c <disk/log', APPEND)
    assert said.endswith("log: No space left on device; make room on its disk\n4\n")


def test_supervisord_goes_on_after_writes_and_a_rotation_that_failed(tmp_path):
    (file := tmp_path / "soul.log").symlink_to("/dev/full")
    with file.open("w") as full:
        subprocess.run([sys.executable, "-u", "-c", WRITE], cwd=tmp_path, stdout=full, stderr=full, check=True)
    assert not file.is_symlink() and file.read_text() == "Kept."
