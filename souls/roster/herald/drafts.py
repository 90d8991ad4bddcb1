"""Drafts are files. A post is written down before it is submitted, so a retried run submits the very same words."""

import re

from souls.roster.habits import keep_newest, may_use, read, walk, write
from souls.work import Work
from zoolib.errors import Busy, Denied, ZooError
from zoolib.text import counted, one_line

DRAFTS = "wiki/drafts"
WAITING, DONE, REFUSED = f"{DRAFTS}/waiting", f"{DRAFTS}/done", f"{DRAFTS}/refused"
LEDGER = f"{DRAFTS}/drafted.txt"
NOTE = 1
MOST_WAITING = 10_000
MOST_DONE = 200
MOST_REMEMBERED = 150_000  # More than the pages that a duty sees, and few enough for one file.
MOST_IN_MEMORY = 3000  # The newest are in the duty's memory too, which outlasts a cleared folder.
_NAME = re.compile(r"([0-9a-f]{12})-kind(\d{1,5})\.txt")


class Drafts:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._waiting, self._done = self._in(WAITING), self._in(DONE)
        self._saved = self._read_ledger()
        self._drafted = dict.fromkeys([*self._saved, *work.memory.get("drafted", [])])

    def knows(self, key: str) -> bool:
        return key in self._waiting or key in self._done or key in self._drafted

    def keep(self, key: str) -> None:
        """Makes a key the last to be forgotten, as that of a page which is still marked must be."""
        if key in self._drafted:
            self._drafted[key] = self._drafted.pop(key)

    def forget(self, key: str) -> None:
        for files in (self._waiting, self._done):
            if key in files:
                self._work.call("file_remove", path=files.pop(key))
        self._remove_source(key)
        self._drafted.pop(key, None)
        self._save_ledger()

    def count_waiting(self) -> int:
        return len(self._waiting)

    def add(self, key: str, text: str, kind: int = NOTE, source: str = "") -> None:
        """Writes a draft down. With no room the run fails, so that its signal is kept as a dead letter."""
        if len(self._waiting) >= MOST_WAITING and key not in self._waiting:
            raise ZooError(f"{MOST_WAITING:,} drafts already wait in {WAITING}; approve, deny or remove some")
        if key in self._done:
            self._work.call("file_remove", path=self._done.pop(key))
        if source:
            write(self._work, _source_file(key), source)
        self._waiting[key] = f"{WAITING}/{key}-kind{kind}.txt"
        write(self._work, self._waiting[key], text)

    def submit(self) -> list[str]:
        """Offer each waiting draft for publishing, and say what came of it.

        A note waits until the grant lets it through. Whatever else is refused is put aside, and can be sent again.
        """
        work, lines = self._work, []
        if self._waiting and not may_use(work, "nostr_publish"):
            return [f"Drafts wait in {WAITING}. To offer them: zoo config set souls.{work.name}.caps.publish '[1]'"]
        for key, path in list(self._waiting.items()):
            text, kind = read(work, path), int(path.removesuffix(".txt").rpartition("kind")[2])
            if text is None:
                work.partly_failed(f"{path} cannot be read, and waits. Save it as UTF-8.")
                continue
            source = (read(work, _source_file(key)) or "").strip()
            try:
                result = work.call("nostr_publish", text=text, kind=kind, source=source)
            except ZooError as error:
                if isinstance(error, Busy) or (isinstance(error, Denied) and kind == NOTE):
                    lines.append(f"Waiting in {WAITING}: {counted(len(self._waiting), 'draft')}, since {error}.")
                    break
                work.partly_failed(f"Refused ({error}), and put aside in {REFUSED}: {one_line(text, 80)}")
                self._move(key, REFUSED)
                self.forget(key)
                keep_newest(work, REFUSED, MOST_DONE, _NAME.pattern)
            else:
                fate = f"Waits for `zoo approve {result['approval']}`" if "approval" in result else "In the outbox"
                lines.append(f"{fate}: {one_line(text, 80)}")
                self._done[key] = self._move(key, DONE)
                if source:
                    work.call("file_remove", path=_source_file(key))
        self._drafted |= dict.fromkeys(self._done)
        self._save_ledger()
        if len(self._done) > MOST_DONE:
            keep_newest(work, DONE, MOST_DONE, _NAME.pattern)
        return lines

    def _read_ledger(self) -> list[str]:
        text = read(self._work, LEDGER)
        if text is None and any(file["path"] == LEDGER for file in walk(self._work, DRAFTS)):
            raise ZooError(f"{LEDGER} cannot be read. Restore it, or remove it and have older pages drafted again")
        return (text or "").split()

    def _save_ledger(self) -> None:
        keys = list(self._drafted)[-MOST_REMEMBERED:]
        if keys != self._saved:
            write(self._work, LEDGER, "".join(f"{key}\n" for key in keys))
        self._saved, self._work.memory["drafted"] = keys, keys[-MOST_IN_MEMORY:]

    def _move(self, key: str, folder: str) -> str:
        path = self._waiting.pop(key)
        self._work.call("file_move", path=path, to=(moved := folder + path.removeprefix(WAITING)), replace=True)
        return moved

    def _remove_source(self, key: str) -> None:
        if read(self._work, _source_file(key)) is not None:
            self._work.call("file_remove", path=_source_file(key))

    def _in(self, folder: str) -> dict[str, str]:
        """Map the key of each draft in a folder to its path, oldest first."""
        files = sorted(walk(self._work, folder), key=lambda file: file["modified_ns"])
        found = (_NAME.fullmatch(file["path"].removeprefix(f"{folder}/")) for file in files)
        return {name[1]: f"{folder}/{name[0]}" for name in found if name}


def _source_file(key: str) -> str:
    """Names the file that holds the page or the signal from which a waiting draft comes."""
    return f"{DRAFTS}/sources/{key}.txt"
