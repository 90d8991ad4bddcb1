"""The parts of surviving a full disk. The chaos run fills the disks of a whole Zoo."""

import subprocess
import sys

import pytest
from supervisor import loggers

from prime.supervision.logs import survive_a_full_disk

ASK = "from prime import disks; print(disks.is_full(disks.Path('disk')))"


@pytest.mark.parametrize(
    ("options", "use"), [("size=1m", "head -c 1000000 /dev/zero >disk/big"), ("nr_inodes=2", "touch disk/last")]
)
def test_a_disk_is_full_without_bytes_or_without_inodes(tmp_path, options, use):
    (tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o {options} none disk && "$@" && {use} && "$@"'
    command = ["unshare", "-Urm", "sh", "-c", script, "-", sys.executable, "-c", ASK]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == ["False", "True"]


def test_supervisord_logs_on_after_a_write_and_a_rotation_that_failed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(loggers, "RotatingFileHandler", loggers.RotatingFileHandler)
    survive_a_full_disk()
    (file := tmp_path / "soul.log").symlink_to("/dev/full")
    loggers.handle_file(logger := loggers.getLogger(), str(file), "%(message)s", rotating=True, maxbytes=10, backups=1)
    logger.info(b"Lost, and longer than the limit.")
    file.unlink()
    logger.info(b"Kept.")
    logger.close()
    assert (file.read_text(), capsys.readouterr().err) == ("Kept.", "")
