"""What a backup holds: every root whole, less the short list of what the Zoo makes again. No I/O."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from itertools import accumulate

from bridges.host.paths import Roots
from bus.files.mirror import COPY_NAME
from prime.backup.item import LEFT_OUT
from zoolib.folder import TEMPORARY_PREFIX

TOOLS = "tool-configs"
DATABASE = "private/zoo.db"
ROOT_NAMES = {field.name: field.name.replace("_", "-") for field in fields(Roots)}
BULK = {"store": "shared-rw/store", "reference": "shared-ro"}  # By their keys in `[backup]`.
AUTO_BYTES = 256 << 20  # So much of each is held until the operator has chosen.
NEVER_HELD = (
    "No backup holds logs, other backups, or what the Zoo makes again: caches, indexes and copies of signals. "
    "Nor does it hold the folders of `zoo folders`, or the earlier versions that `zoo undo` needs."
)

# Patterns are those of the shell, but `*` also crosses `/`. One that names a folder covers what is in it.
REBUILT = (
    LEFT_OUT,
    "run",
    "cache",
    "logs",
    "learnings/bank.db",
    "private/changes.db*",
    "private/lessons/*/bank.db",
    "private/souls/*/memory_store.db",
    "private/souls/*/__pycache__",
    "*/lost+found",  # Each ext4 disk has one, which only root may read.
    f"*{TEMPORARY_PREFIX}*",
)
_REBUILT_BY_HERMES = re.compile(r"private/souls/[^/]+/(config\.yaml|logs|image_cache|audio_cache)")
DATED = re.compile(r"zoo-(?P<zoo>[0-9a-f]{8})-\d{8}T\d{6}Z\.tar\.gz\.age")  # A backup's name in a folder.
_SECRET = re.compile(rf"(kapnet|{TOOLS})/|private/(?!souls/[^/]+/)|(.*/)?\.|.*(\.key|\.pem|\.enc|auth\.json)\Z")
_VITAL = re.compile(
    r"zoo\.toml|kapnet(/(keys|secrets\.key|identities.*))?|private(/(zoo\.db|braid\.db|prime\.key|secrets\.enc))?"
)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, p.rstrip("/")) or fnmatchcase(name, f"{p.rstrip('/')}/*") for p in patterns)


def is_secret(name: str) -> bool:
    """Whether a file is secret by its place alone. Such a file is encrypted whatever `plaintext` says."""
    return bool(_SECRET.match(name))


def is_vital(name: str) -> bool:
    """Whether a backup is worthless without this file, so that failing to read it fails the backup."""
    return bool(_VITAL.fullmatch(name))


def excess(sizes: Mapping[str, int]) -> list[str]:
    """Return the files that do not fit into `AUTO_BYTES`. The small go first, so one large file costs no others."""
    names = sorted(sizes, key=lambda name: (sizes[name], name))
    totals = accumulate(sizes[name] for name in names)
    return [name for name, total in zip(names, totals, strict=True) if total > AUTO_BYTES]


@dataclass(frozen=True)
class Selection:
    souls: Iterable[str]
    left_out: Mapping[str, str]  # Files and folders, each with the reason.

    def wants(self, name: str) -> bool:
        folder, _, last = name.rpartition("/")
        if DATED.fullmatch(last) or name in self.left_out:
            return False
        if folder == "shared-rw/state":  # Written from the database.
            return last not in (f"{soul}.json" for soul in ("dashboard", *self.souls))
        holds_copies = folder.startswith(("shared-rw/signals", "shared-rw/inbox/", "shared-rw/outbox/"))
        if holds_copies and COPY_NAME.fullmatch(last):
            return False
        is_earlier_backup = not folder and last.endswith(".age")
        return not (is_earlier_backup or matches(name, REBUILT) or _REBUILT_BY_HERMES.fullmatch(name))
