"""Takes one backup of a home, to a file or to a git remote."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from identities.errors import UsageError, ZooError
from identities.folder import Folder
from identities.keystore import KeyStore
from identities.secrets import Mask
from identities.text import decode
from prime import disks
from prime.backup import archive, mirror
from prime.backup.age import Lock
from prime.backup.contents import Selection, is_secret, matches
from prime.backup.git import Repository
from prime.backup.mirror_key import MirrorKey
from prime.backup.snapshot import COPY_PREFIX, Snapshot
from prime.home import Home
from prime.settings.schema import Settings
from prime.settings.sections.backup import Backup
from prime.setup import prime_key
from prime.supervision import locks


@dataclass
class Outcome:
    to: str
    files: int
    bytes: int
    left_out: dict[str, str]
    changed: bool = True
    commit: str | None = None
    pruned: list[str] = field(default_factory=list)


class Backups:
    def __init__(self, home: Home, settings: Settings, *, store: bool = False, reference: bool = False) -> None:
        self._home, self._roots, self._rules = home, settings.paths.under(home), settings.section(Backup)
        self._selection = Selection(settings.souls, store or self._rules.store, reference or self._rules.reference)
        self._private = Folder(self._roots.private, 0o600)

    def has_mirror_key(self) -> bool:
        return MirrorKey.stored(self._private) is not None

    def configured_folder(self) -> Path:
        """Made only inside the home: anywhere else, a missing folder may be a missing disk."""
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
            repository, snapshot = Repository(clone, remote), self._snapshot(Path(remote))
            tally, changed = mirror.write(
                snapshot.items(), repository, key, self._plaintext_rule(), zoo_id, time.time(), self._home.run
            )
            cut = self._rules.git_keep and repository.shorten(self._rules.git_keep)
        pruned = [f"all but the last {self._rules.git_keep} commits"] if cut else []
        return Outcome(remote, tally.files, tally.bytes, snapshot.left_out, changed, repository.head, pruned)

    def _write(self, file: Path, lock: Lock) -> Outcome:
        if not file.parent.is_dir() or disks.is_unmounted(file.parent):
            raise ZooError(f"the folder {file.parent} is missing or not mounted; attach its disk, or make it")
        snapshot = self._snapshot(file)
        tally = archive.write(snapshot.items(), file, lock, self._home.run)
        return Outcome(str(file), tally.files, tally.bytes, snapshot.left_out)

    def _snapshot(self, target: Path) -> Snapshot:
        """No backup holds other backups. A folder of them that lies in a root may hold work too, so it is entered."""
        rules, roots = self._rules, [root.resolve() for root in vars(self._roots).values()]
        folder, remote = (self._home.root / os.path.expanduser(place) for place in (rules.folder, rules.git))
        avoid = [target, remote] if any(map(folder.resolve().is_relative_to, roots)) else [target, remote, folder]
        return Snapshot(self._home, self._roots, self._selection, rules.tools, avoid)

    @contextmanager
    def _turn(self) -> Iterator[str]:
        """One backup at a time, of a home whose disks stay attached. Gives an id that outlives a restore."""
        self._home.run.mkdir(0o700, exist_ok=True)
        try:
            with locks.turn(self._home.run / "backup.lock"):
                disks.require(self._home, self._roots, ignoring=() if self._selection.reference else ("shared_ro",))
                if not self._private.exists("prime.key"):
                    raise UsageError(f"there is no Zoo in {self._home.root} to back up; `zoo init` makes one")
                for left in self._home.run.glob(f"{COPY_PREFIX}*"):  # By a backup that was killed.
                    left.unlink()
                yield hashlib.sha256(prime_key(self._roots).npub.encode()).hexdigest()[:8]
        except OSError as error:
            raise ZooError(error.strerror or str(error)) from None

    def _plaintext_rule(self) -> mirror.MayShow:
        """Text that the operator allows, unless it lies among secrets or holds one."""
        mask = Mask()
        if self._rules.plaintext:
            mask.learn(self._roots.secret_store().read().values())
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
