"""Looks for secrets where they should not be. It says where and of what sort, and never what."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from identities.errors import ZooError
from identities.folder import Entry, Folder
from identities.text import one_line
from prime.home import Roots

FILE_BYTES = 1 << 20  # Of each file.
TOTAL_BYTES = 256 << 20
MOST_FOUND = 100
_SHARED = ("shared_rw", "shared_ro", "skills", "fleet_skills", "learnings")
_KEY_PLACES = ("keys", "identities/", "retired/", "secrets.key")
_PUBLIC_FILES = ("pk.hex", "npub")
_SHAPES = {
    "a private key": re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY|AGE-SECRET-KEY-1[0-9A-Z]{58}"),
    "an API key": re.compile(r"sk-(?<![\w-]sk-)(?=[a-z-]{0,80}[A-Z0-9])[\w-]{24}"),
    "an AWS key": re.compile(r"AKIA[0-9A-Z]{16}\b"),
    "a GitHub token": re.compile(r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40}"),
}


def open_to_others(roots: Roots) -> list[dict[str, str]]:
    """The files that hold keys or secrets, and that another user's process could open by their mode."""
    keys = [roots.kapnet / entry.path for entry in _files(roots.kapnet) if entry.path.startswith(_KEY_PLACES)]
    found = []
    for path in (*keys, *(roots.private / name for name in ("prime.key", "secrets.enc", roots.database.name))):
        with suppress(OSError):
            if path.name not in _PUBLIC_FILES and (mode := path.stat().st_mode & 0o777) & 0o077:
                found.append({"path": one_line(str(path), 400), "mode": f"{mode:o}"})
    return found[:MOST_FOUND]


def shared_secrets(roots: Roots, mask: Callable[[str], str]) -> dict[str, Any]:
    """The newest files first, so that whatever the limit leaves out has been looked at before."""
    files = [(name, entry) for name in _SHARED for entry in _files(getattr(roots, name))]
    found: list[dict[str, str]] = []
    budget, looked = TOTAL_BYTES, 0
    for name, entry in sorted(files, key=lambda pair: -pair[1].modified_ns):
        if (budget := budget - max(4096, min(entry.size, FILE_BYTES))) < 0 or len(found) >= MOST_FOUND:
            break
        with suppress(ZooError), Folder(getattr(roots, name)).open(entry.path) as file:
            text = file.read(FILE_BYTES).replace(b"\x00", b"").decode("latin-1")  # Finds ASCII in UTF-16 too.
            looked += 1
            if sort := _sort_of_secret(text, mask):
                found.append({"path": one_line(f"{name.replace('_', '-')}/{entry.path}", 400), "sort": sort})
    return {"found": found, "files": len(files), "looked_at": looked}


def _sort_of_secret(text: str, mask: Callable[[str], str]) -> str | None:
    if mask(text) != text:
        return "a Nostr key or one of the Zoo's secrets"
    return next((sort for sort, shape in _SHAPES.items() if shape.search(text)), None)


def _files(root: Path) -> Iterator[Entry]:
    with suppress(ZooError):  # Sentry reports a missing folder.
        yield from Folder(root).walk()
