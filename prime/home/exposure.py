"""Looks for secrets where they should not be. It says where and of what sort, and never what."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bridges.fleet.api import FoundSecret, OpenFile, SecretSearch
from bridges.host.paths import Roots
from prime.home import remedies
from zoolib.errors import ZooError
from zoolib.folder import Entry, Folder, Missing
from zoolib.text import one_line

TOTAL_BYTES = 1 << 30
MOST_FOUND = 100
MOST_NAMED = 10
PIECE_BYTES = 1 << 20
_OVERLAP = 64 << 10  # So that a secret which lies across two pieces is whole in the second.
_SHARED = ("shared_rw", "shared_ro", "skills", "fleet_skills", "learnings")
_KEY_PLACES = ("keys", "identities/", "retired/", "secrets.key")
_PUBLIC_FILES = ("pk.hex", "npub")
_SHAPES = {
    "a private key": re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY|AGE-SECRET-KEY-1[0-9A-Z]{58}"),
    "an API key": re.compile(r"sk-(?<![\w-]sk-)(?=[a-z-]{0,80}[A-Z0-9])[\w-]{24}"),
    "an AWS key": re.compile(r"AKIA[0-9A-Z]{16}\b"),
    "a GitHub token": re.compile(r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40}"),
}


def open_to_others(roots: Roots) -> list[OpenFile]:
    """List the files that hold keys or secrets, and that another user's process could open by their mode."""
    keys = [roots.kapnet / entry.path for entry in _files(roots.kapnet) if entry.path.startswith(_KEY_PLACES)]
    found: list[OpenFile] = []
    for path in (*keys, *(roots.private / name for name in ("prime.key", "secrets.enc", roots.database.name))):
        with suppress(OSError):
            if path.name not in _PUBLIC_FILES and (mode := path.stat().st_mode & 0o777) & 0o077:
                found.append({"path": one_line(str(path), 400), "mode": f"{mode:o}", "fix": remedies.for_open(path)})
    return found[:MOST_FOUND]


def shared_secrets(roots: Roots, mask: Callable[[str], str]) -> SecretSearch:
    """Searches whole files, the smallest first so that a huge one crowds out no other, and says what it missed."""
    missed: list[str] = []
    folders = {name.replace("_", "-"): Folder(getattr(roots, name)) for name in _SHARED}
    files = [(name, entry) for name, folder in folders.items() for entry in _walk(folder, name, "", missed)]
    found: list[FoundSecret] = []
    budget, looked = TOTAL_BYTES, 0
    for name, entry in sorted(files, key=lambda pair: pair[1].size):
        path = one_line(f"{name}/{entry.path}", 400)
        if len(found) >= MOST_FOUND:
            missed.append(f"{path} (the search ends at {MOST_FOUND} finds)")
        elif (budget := budget - max(4096, entry.size)) < 0:
            missed.append(f"{path} (past the {TOTAL_BYTES >> 20:,} MiB that one search reads)")
        else:
            try:
                if sort := _secret_in(folders[name], entry, mask):
                    found.append({"path": path, "sort": sort})
                looked += 1
            except Missing:
                continue  # Removed since it was listed.
            except (ZooError, OSError):
                missed.append(f"{path} (it cannot be read)")
    return {"found": found, "looked_at": looked, "missed": len(missed), "some_missed": missed[:MOST_NAMED]}


def _walk(folder: Folder, name: str, path: str, missed: list[str]) -> Iterator[Entry]:
    """Lists the files beneath a path, and adds to `missed` each folder that `Folder.walk` would pass over."""
    try:
        for entry in folder.entries(path):
            yield from _walk(folder, name, entry.path, missed) if entry.is_dir else [entry]
    except Missing:
        return  # Sentry reports a missing shared folder.
    except ZooError:
        if path != "lost+found":  # Every ext4 disk has one, which is root's alone.
            missed.append(f"{one_line(f'{name}/{path}', 400)} (the folder cannot be listed)")


def _secret_in(folder: Folder, entry: Entry, mask: Callable[[str], str]) -> str | None:
    text = ""
    with folder.open(entry.path) as file:
        for _ in range(0, entry.size, PIECE_BYTES):  # A file that keeps growing does not keep the search going.
            piece = file.read(PIECE_BYTES).replace(b"\x00", b"").decode("latin-1")  # Finds ASCII in UTF-16 too.
            if sort := _sort_of_secret(text := text[-_OVERLAP:] + piece, mask):
                return sort
    return None


def _sort_of_secret(text: str, mask: Callable[[str], str]) -> str | None:
    if mask(text) != text:
        return "a Nostr key or one of the Zoo's secrets"
    return secret_by_shape(text)


def secret_by_shape(text: str) -> str | None:
    """Name the sort of key or token that a text seems to hold."""
    return next((sort for sort, shape in _SHAPES.items() if shape.search(text)), None)


def _files(root: Path) -> Iterator[Entry]:
    with suppress(ZooError):  # Sentry reports a missing folder.
        yield from Folder(root).walk()
