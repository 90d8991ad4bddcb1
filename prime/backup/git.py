"""A bare clone, driven by git's plumbing. No file of the remote is ever checked out, filtered or ignored."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from prime.backup.item import Damaged
from zoolib.errors import ZooError
from zoolib.text import one_line

TIMEOUT_SECONDS = 1800
MAX_BLOB_BYTES = 256 << 20
_DRAFT = "refs/zoo/draft"
_NAME, _EMAIL = "Zoo", "zoo@localhost"
_SETTINGS = ("-c", "core.hooksPath=/dev/null", "-c", "protocol.ext.allow=never", "-c", "gc.autoDetach=false")


class Repository:
    def __init__(self, folder: Path, remote: str) -> None:
        self._folder, self._remote = folder, remote
        self._branch = ""
        self.head: str | None = None

    def fetch(self, *, shallow: bool = False) -> None:
        """Bring `head` up to the remote's default branch. It is None while that branch has no commit."""
        if not (self._folder / "HEAD").exists():
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            depth = ["--depth=1"] if shallow else []
            self._git("clone", "--bare", "--no-local", *depth, "--", self._remote, ".")
        else:
            for lock in (*self._folder.glob("*.lock"), *self._folder.glob("refs/**/*.lock")):
                lock.unlink()  # Backups take turns, so a git that was killed left it.
            self._git("fetch", "--prune", "--no-tags", "--", self._remote, "+refs/heads/*:refs/heads/*")
        heads = dict(line.split() for line in self._lines("for-each-ref", "--format=%(refname) %(objectname)"))
        heads = {name: commit for name, commit in heads.items() if name.startswith("refs/heads/")}
        self._branch = self._git("symbolic-ref", "HEAD").decode().strip()
        if heads and self._branch not in heads:  # Some servers never point HEAD at the first branch pushed.
            self._branch = min(heads)
        self.head = heads.get(self._branch)

    def commit_named(self, name: str) -> str:
        try:
            return self._lines("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")[0]
        except ZooError:
            raise ZooError(f"{self._remote} has no commit {name[:60]!r}; see its `git log`") from None

    def files(self, commit: str | None) -> dict[str, str]:
        """Map each path of a commit to its blob."""
        listing = self._git("ls-tree", "-r", "-z", commit).split(b"\0")[:-1] if commit else []
        return {os.fsdecode(path): head.split()[2].decode() for head, path in (x.split(b"\t", 1) for x in listing)}

    @contextmanager
    def reading(self) -> Iterator["Blobs"]:
        pipe = subprocess.PIPE
        with subprocess.Popen(self._command("cat-file", "--batch"), stdin=pipe, stdout=pipe, env=_environment()) as git:
            assert git.stdin and git.stdout
            yield Blobs(git.stdin, git.stdout)

    def commit(self, message: str, now: float, changes: IO[bytes]) -> str:
        """Make a commit on top of `head`. `changes` holds what `put` and `drop` wrote. No branch moves."""
        head = f"reset {_DRAFT}\ncommit {_DRAFT}\ncommitter {_NAME} <{_EMAIL}> {int(now)} +0000\n".encode()
        with TemporaryFile(dir=self._folder) as script:
            script.write(head + _data(message.encode()) + (f"from {self.head}\n".encode() if self.head else b""))
            changes.seek(0)
            script.writelines(iter(lambda: changes.read(1 << 20), b""))
            script.seek(0)
            self._git("fast-import", "--quiet", "--force", stdin=script)
        return self.commit_named(_DRAFT)

    def push(self, commit: str) -> None:
        """Push a commit, but only over the one that was fetched, so that nobody else's is lost."""
        lease = f"--force-with-lease={self._branch}:{self.head or ''}"
        self._git("push", lease, "--", self._remote, f"{commit}:{self._branch}")
        self._git("update-ref", self._branch, commit)
        self.head = commit
        with suppress(ZooError):
            self._git("gc", "--auto", "--quiet")

    def shorten(self, keep: int) -> bool:
        """Cut the history to `keep` commits once it is twice as long.

        It waits so long because every commit's id changes.
        """
        history = self._lines("log", "--first-parent", "--format=%T %ct %s", self._branch)
        if len(history) < 2 * keep:
            return False
        parent: list[str] = []
        for tree, time, subject in (line.split(" ", 2) for line in reversed(history[:keep])):
            dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{time} +0000")
            made = self._git("commit-tree", "--no-gpg-sign", "-m", subject, *parent, tree, environment=dates)
            parent = ["-p", made.decode().strip()]
        self.push(parent[1])
        return True

    def _lines(self, *arguments: str) -> list[str]:
        return self._git(*arguments).decode(errors="replace").splitlines()

    def _command(self, *arguments: str) -> list[str]:
        place = [] if arguments[0] == "clone" else ["--git-dir=."]
        return ["git", "-C", str(self._folder), *place, *_SETTINGS, *arguments]

    def _git(self, *arguments: str, stdin: IO[bytes] | None = None, environment: Mapping[str, str] = {}) -> bytes:
        try:
            done = subprocess.run(
                self._command(*arguments),
                stdin=stdin or subprocess.DEVNULL,
                capture_output=True,
                env=_environment() | dict(environment),
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except FileNotFoundError:
            raise ZooError("git is not installed; install it, or back up to a file") from None
        except subprocess.TimeoutExpired:
            raise ZooError(f"git {arguments[0]} with {self._remote} took over {TIMEOUT_SECONDS} s") from None
        if done.returncode:
            complaint = one_line(done.stderr.decode(errors="replace"), 400)
            raise ZooError(f"git {arguments[0]} with {self._remote} failed: {complaint}")
        return done.stdout


class Blobs:
    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests, self._answers = requests, answers

    def read(self, blob: str) -> bytes:
        self._requests.write(f"{blob}\n".encode())
        self._requests.flush()
        match self._answers.readline().split():
            case [_, b"blob", size] if int(size) <= MAX_BLOB_BYTES:
                return self._answers.read(int(size) + 1)[:-1]
        raise Damaged(f"git cannot read {blob}")


def put(path: str, data: bytes) -> bytes:
    return b"M 100644 inline " + _quoted(path) + b"\n" + _data(data)


def drop(path: str) -> bytes:
    return b"D " + _quoted(path) + b"\n"


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


def _quoted(path: str) -> bytes:
    return b'"%b"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))


def _environment() -> dict[str, str]:
    """Give the operator's environment, for SSH and credentials, less what would point git at another repository."""
    local = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
    kept = {name: value for name, value in os.environ.items() if name not in local}
    for role in ("AUTHOR", "COMMITTER"):
        kept |= {f"GIT_{role}_NAME": _NAME, f"GIT_{role}_EMAIL": _EMAIL}
    return kept
