"""Reads the few files of git's that undo and the protected paths must understand. No I/O.

Whatever is not spelled exactly as git itself writes it counts as able to run code.
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

_HEADER = re.compile(r'\[([A-Za-z]+)(?: "([^"\\\x00-\x1f]*)")?\]')
_SETTING = re.compile(r'[ \t]*([A-Za-z][A-Za-z-]*) = ([^"\\#;\x00-\x1f]*)')
_WORD = r"\w[\w./+@-]*"
_URL = r"(?:https?|ssh|git|file)://\w?[\w/][^ ]*|\w[\w.@-]*:[\w/~][\w./~-]*|[\w./][\w ./+@-]*"
_HARMLESS = {
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode)": _WORD,
    r"core\.(autocrlf|eol|sparsecheckout|sparsecheckoutcone)|index\.sparse|lfs\.repositoryformatversion": _WORD,
    r"extensions\.(objectformat|refstorage|worktreeconfig|partialclone)": _WORD,
    r"pull\.(rebase|ff)|push\.autosetupremote|init\.defaultbranch|submodule\.(.*\.)?active": rf"{_WORD}|\.",
    r"branch\..*\.(remote|merge|rebase|(gh|vscode)-merge-base)|remote\..*\.gh-resolved": rf"{_WORD}|\.",
    r"(remote|submodule)\..*\.url": _URL,
    r"remote\..*\.(fetch|tagopt|promisor|partialclonefilter)": r"[\w./*:+@=-]+",
    r"user\.(name|email)": ".*",
}
_FIXED = re.compile(r"remote\..*\.url|submodule\..*\.url|branch\..*\.remote|user\..*")  # Once set, they stay.
_NAMES_CODE = re.compile(r'^[ \t]*(hookspath|path)[ \t]*=[ \t]*"?([^"#;\r\n\0]+)', re.IGNORECASE | re.MULTILINE)


class _Line(NamedTuple):
    text: str
    header: str  # Of its section, as it is written.
    key: str = ""  # Of a harmless setting.
    is_inert: bool = False  # A header, a blank line or a comment.


def tamed_config(old: bytes, new: bytes, worktree: str = "") -> bytes:
    """Give a repository's `new` settings without the changes that could run code or redirect the operator's pushes.

    `worktree` is the pattern of what `core.worktree` may be.
    """
    before, after = list(_lines(old, worktree)), list(_lines(new, worktree))
    settled = {line.key for line in before if _FIXED.fullmatch(line.key)}
    is_shared = any(line.key.startswith("remote.") for line in before)  # Then the operator may commit in it too.

    def is_free(line: _Line) -> bool:
        is_identity = is_shared and line.key.startswith("user.")
        return line.is_inert or (bool(line.key) and line.key not in settled and not is_identity)

    fixed = [line for line in before if not is_free(line)]
    known = set(fixed)
    kept = [line for line in after if is_free(line) or line in known]
    present = {line.header for line in kept}  # A branch may be deleted, and its section with it.
    wanted = [line for line in fixed if line.header in present or not line.key.startswith("branch.")]
    if [line for line in kept if not is_free(line)] != wanted:
        return old
    if len(kept) == len(after):
        return new
    if [line for line in kept if not line.is_inert] == [line for line in before if not line.is_inert]:
        return old
    return os.fsencode("".join(f"{line.text}\n" for line in kept))


def named_code(config: bytes) -> Iterator[tuple[bool, str]]:
    """Yield the paths that settings name as hooks (True, from the working tree) or include (False, from the file)."""
    for key, value in _NAMES_CODE.findall(os.fsdecode(config)):
        yield key.lower() == "hookspath", value.strip()


def staged(index: bytes) -> list[tuple[bytes, bytes]] | None:
    """List what an index stages, without the times that `git status` refreshes. None for a rarer format."""
    if index[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3") or len(index) < 12:
        return None
    found, start = [], 12
    for _ in range(struct.unpack_from(">I", index, 8)[0]):
        name = start + (64 if index[start + 60 : start + 61] >= b"\x40" and index[start + 60] & 0x40 else 62)
        if (end := index.find(b"\0", name)) < 0:
            return None
        found.append((index[start + 24 : start + 28], index[start + 40 : end]))
        start += (end - start + 8) & ~7
    return found


def _lines(config: bytes, worktree: str) -> Iterator[_Line]:
    header, section = "", None
    for text in re.split(r"(?<!\\)(?<!\\\r)\n", os.fsdecode(config).removesuffix("\n")) if config else ():
        if match := _HEADER.fullmatch(text):
            header, section = text, match[1].lower() + (f".{match[2]}" if match[2] is not None else "")
            yield _Line(text, header, is_inert=True)
        elif re.fullmatch(r"[ \t]*([#;][^\n]*)?", text):
            yield _Line(text, header, is_inert=True)
        elif section and (match := _SETTING.fullmatch(text)):
            key = f"{section}.{match[1].lower()}"
            values = [value for keys, value in _HARMLESS.items() if re.fullmatch(keys, key)]
            values += [worktree] if worktree and key == "core.worktree" else []
            yield _Line(text, header, key if any(re.fullmatch(value, match[2]) for value in values) else "")
        else:
            if "\n" in text or not re.match(r"[ \t]*[A-Za-z]", text):  # It may open a section.
                header, section = text, None
            yield _Line(text, header)
