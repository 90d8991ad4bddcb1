"""The parts of surviving a full disk. The chaos run fills the disks of a whole Zoo."""

import subprocess
import sys

import pytest

ASK = "from prime import disks; print(disks.is_full(disks.Path('disk')))"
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


@pytest.mark.parametrize(
    ("options", "use"), [("size=1m", "head -c 1000000 /dev/zero >disk/big"), ("nr_inodes=2", "touch disk/last")]
)
def test_a_disk_is_full_without_bytes_or_without_inodes(tmp_path, options, use):
    (tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o {options} none disk && "$@" && {use} && "$@"'
    command = ["unshare", "-Urm", "sh", "-c", script, "-", sys.executable, "-c", ASK]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == ["False", "True"]


def test_supervisord_goes_on_after_writes_and_a_rotation_that_failed(tmp_path):
    (file := tmp_path / "soul.log").symlink_to("/dev/full")
    with file.open("w") as full:
        subprocess.run([sys.executable, "-u", "-c", WRITE], cwd=tmp_path, stdout=full, stderr=full, check=True)
    assert not file.is_symlink() and file.read_text() == "Kept."
