"""Takes one backup of a home, to a file or to a git remote."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from bridges.host.paths import Home
from identities.keystore import OPERATIONAL, KeyStore
from identities.secrets import Mask
from prime.backup import archive, contents, mirror
from prime.backup.age import Lock
from prime.backup.contents import BULK, Selection, is_secret, matches
from prime.backup.git import Repository
from prime.backup.mirror_key import MirrorKey
from prime.backup.snapshot import COPY_PREFIX, Snapshot
from prime.home import disks, locks, losses
from prime.home.secrets import secret_store
from prime.home.setup import prime_key
from prime.settings.schema import Settings
from zoolib.errors import UsageError, ZooError, in_words
from zoolib.folder import Folder
from zoolib.text import counted, decode


@dataclass
class Outcome:
    to: str
    files: int
    bytes: int
    left_out: dict[str, str]
    warnings: dict[str, str]  # About what is left out though the operator has not chosen so.
    changed: bool = True
    commit: str | None = None
    pruned: list[str] = field(default_factory=list)


class Backups:
    def __init__(self, home: Home, settings: Settings, *, store: bool = False, reference: bool = False) -> None:
        self._home, self._roots, self._rules = home, settings.paths.under(home), settings.backup
        self._souls = settings.souls
        self._choices = {"store": store or self._rules.store, "reference": reference or self._rules.reference}
        self._private = Folder(self._roots.private, 0o600)

    def has_mirror_key(self) -> bool:
        return MirrorKey.stored(self._private) is not None

    def configured_folder(self) -> Path:
        """Give the folder that `backup.folder` names.

        It is made only inside the home: anywhere else, a missing folder may be a missing disk.
        """
        folder = self._home.root / os.path.expanduser(self._rules.folder)
        if folder.resolve().is_relative_to(self._home.root):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder

    def to_folder(self, folder: Path, lock: Lock) -> Outcome:
        with self._turn() as zoo_id:
            file = folder / archive.dated_name(zoo_id, time.time())
            outcome = self._write(file, lock)
            outcome.pruned = archive.prune(file, zoo_id, self._rules.keep)
        return outcome

    def to_file(self, file: Path, lock: Lock) -> Outcome:
        with self._turn():
            return self._write(file, lock)

    def to_git(self, remote: str, lock: Lock | None) -> Outcome:
        with self._turn() as zoo_id:
            key = MirrorKey.under(lock, self._private)
            clone = self._home.cache / f"backup-{hashlib.sha256(os.fsencode(remote)).hexdigest()[:12]}.git"
            repository, (snapshot, warnings) = Repository(clone, remote), self._snapshot(Path(remote))
            may_show, scratch = self._plaintext_rule(), self._home.run
            tally, changed = mirror.write(
                snapshot.items(), repository, key, may_show, zoo_id, time.time(), scratch, may_relock=lock is not None
            )
            cut = self._rules.git_keep and repository.shorten(self._rules.git_keep)
        pruned = [f"all but the last {self._rules.git_keep} commits"] if cut else []
        return Outcome(
            remote,
            tally.files,
            tally.bytes,
            snapshot.left_out,
            warnings | _unread(snapshot),
            changed,
            repository.head,
            pruned,
        )

    def _write(self, file: Path, lock: Lock) -> Outcome:
        if not file.parent.is_dir() or disks.is_unmounted(file.parent):
            raise ZooError(f"the folder {file.parent} is missing or not mounted; attach its disk, or make it")
        if not os.access(file.parent, os.W_OK):
            raise ZooError(f"this user cannot write to the folder {file.parent}; change its owner, or choose another")
        snapshot, warnings = self._snapshot(file)
        tally = archive.write(snapshot.items(), file, lock, self._home.run)
        return Outcome(str(file), tally.files, tally.bytes, snapshot.left_out, warnings | _unread(snapshot))

    def _snapshot(self, target: Path) -> tuple[Snapshot, dict[str, str]]:
        """Choose what the backup holds, and give the warnings about it.

        No backup holds other backups. A folder of them that lies in a root may hold work too, so it is entered.
        """
        rules, roots = self._rules, [root.resolve() for root in vars(self._roots).values()]
        folder, remote = (self._home.root / os.path.expanduser(place) for place in (rules.folder, rules.git))
        avoid = [target, remote] if any(map(folder.resolve().is_relative_to, roots)) else [target, remote, folder]
        left_out, warnings = self._weigh_bulk()
        return Snapshot(self._home, self._roots, Selection(self._souls, left_out), rules.tools, avoid), warnings

    def _weigh_bulk(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return what stays out of the store and the reference, and a warning for each that is too large."""
        left_out, warnings, size = {}, {}, f"{contents.AUTO_BYTES >> 20} MiB"
        for key, place in {"store": self._roots.shared_rw / "store", "reference": self._roots.shared_ro}.items():
            name, sizes = BULK[key], dict[str, int]()
            if self._choices[key] is False:
                left_out[name] = f"backup.{key} is false"
            elif key == "reference" and "shared_ro" in disks.away(self._home, self._roots):
                left_out[name] = "its disk is away"
            elif self._choices[key] == "auto":
                with suppress(ZooError):  # The snapshot names what cannot be read.
                    sizes = {f"{name}/{entry.path}": entry.size for entry in Folder(place).walk()}
            if excess := contents.excess({file: n for file, n in sizes.items() if Selection((), {}).wants(file)}):
                left_out |= dict.fromkeys(excess, f"{name} has over {size}")
                warnings[key] = (
                    f"{name} has over {size}, so the last backup left out {counted(len(excess), 'file')} of it. "
                    f"Run `zoo config set backup.{key} true` to hold all of it, or `false` to hold none."
                )
        return left_out, warnings

    @contextmanager
    def _turn(self) -> Iterator[str]:
        """Wait for other backups, check that the home is whole, and give the Zoo's id, which outlives a restore."""
        self._home.run.mkdir(0o700, exist_ok=True)
        try:
            with locks.turn(self._home.run / "backup.lock"):
                optional = () if self._choices["reference"] is True else ("shared_ro",)
                disks.require(self._home, self._roots, ignoring=optional)
                self._require_whole()
                for left in self._home.run.glob(f"{COPY_PREFIX}*"):  # By a backup that was killed.
                    left.unlink()
                yield hashlib.sha256(prime_key(self._roots).npub.encode()).hexdigest()[:8]
        except OSError as error:
            raise ZooError(in_words(error)) from None

    def _require_whole(self) -> None:
        """Refuse a home that lacks a vital file, since its backup must not take the place of one that has it."""
        losses.require_whole(self._roots)
        if not self._private.exists("prime.key"):
            raise UsageError(f"there is no Zoo in {self._home.root} to back up; `zoo init` makes one")
        keys = KeyStore(self._roots.kapnet)
        for identity in {OPERATIONAL, *(soul.identity for soul in self._souls.values() if soul.enabled)}:
            if not keys.load(identity):
                keys.require_new(identity)
        losses.remember(self._roots)

    def _plaintext_rule(self) -> mirror.MayShow:
        """Make the rule for what stays unencrypted: text that the operator allows, unless it lies among secrets or
        holds one.
        """
        mask = Mask()
        if self._rules.plaintext:
            mask.learn(secret_store(self._roots).read().values())
            keys = [prime_key(self._roots), *KeyStore(self._roots.kapnet).all_keys()]
            mask.learn([*(key.secret.hex() for key in keys), "AGE-SECRET-KEY-", "PRIVATE KEY-----"])

        def may_show(name: str, data: bytes) -> bool:
            if not matches(name, self._rules.plaintext) or is_secret(name) or not name.isprintable():
                return False
            try:
                text = f"{name}\n{decode(data)}"
            except ZooError:
                return False
            return mask(text) == text

        return may_show


def _unread(snapshot: Snapshot) -> dict[str, str]:
    if not snapshot.unread:
        return {}
    files, first = counted(len(snapshot.unread), "file"), snapshot.unread[0]
    return {"unread": f"The last backup could not read {files}, such as {first!r}: {snapshot.left_out[first]}."}
