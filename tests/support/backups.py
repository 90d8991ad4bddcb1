"""A home that holds a little of everything, and ways to compare homes."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pyrage

from prime.backup.age import Lock, Opener
from prime.backup.take import Backups
from prime.settings.load import load

IDENTITY = pyrage.x25519.Identity.generate()
RECIPIENT = str(IDENTITY.to_public())
LOCK = Lock(recipients=(RECIPIENT,))

KEPT = {
    "shared-rw/wiki/notes/ünï code\t.md": 0o644,
    "shared-rw/wiki/.gitignore": 0o644,
    "shared-rw/inbox/sage/dropped.json.part": 0o640,
    "private/souls/sage/memories/tea.md": 0o600,
    "private/souls/sage/self-improving/corrections.md": 0o600,
    "fleet-skills/tidy/scripts/tidy.sh": 0o755,
    "fleet-skills/tidy/.git/HEAD": 0o444,
    "hooks/notes.txt": 0o600,
    "shared-rw/store/large.bin": 0o644,
    "shared-rw/store/zoo-000000000001-request.json": 0o644,
    "shared-ro/manual.md": 0o644,
}
DROPPED = ("logs/old.log", "shared-rw/signals/zoo-000000000001-alert.json", "private/souls/sage/logs/agent.log")


def unlock(by_passphrase):
    return Opener(identities=[IDENTITY])


def backups(zoo, **options):
    return Backups(zoo.home, load(zoo.home), **options)


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def fill(root):
    for name, mode in (KEPT | dict.fromkeys(DROPPED, 0o644)).items():
        write(root / name, f"The text of {name}.\n", mode)


def tree(root):
    """Each file's content, mode and time."""
    files = (path for path in Path(root).rglob("*") if path.is_file())
    return {str(f.relative_to(root)): (f.read_bytes(), f.stat().st_mode & 0o777, f.stat().st_mtime_ns) for f in files}


def query(database, sql):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql).fetchall()


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    command = ["git", *identity, "-C", str(folder), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, errors="replace").stdout


def bare_repository(folder):
    folder.mkdir()
    git(folder, "init", "--bare", "--initial-branch=trunk")
    return folder
