"""Drafts are files. A post is written down before it is submitted, so a retried run submits the very same words."""

import re

from identities.errors import Busy, Denied, ZooError
from identities.text import one_line
from souls.roster.habits import keep_newest, read, walk, write
from souls.work import Work

DRAFTS = "wiki/drafts"
WAITING, DONE = f"{DRAFTS}/waiting", f"{DRAFTS}/done"
NOTE = 1
MOST_WAITING = 100
MOST_DONE = 200
MOST_REMEMBERED = 3000
_NAME = re.compile(r"([0-9a-f]{12})-kind(\d{1,5})\.txt")


class Drafts:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._waiting, self._done = self._in(WAITING), self._in(DONE)

    def knows(self, key: str) -> bool:
        return key in self._waiting or key in self._done or key in self._work.memory.get("drafted", [])

    def forget(self, key: str) -> None:
        for files in (self._waiting, self._done):
            if key in files:
                self._work.call("file_remove", path=files.pop(key))
        self._work.memory["drafted"] = [other for other in self._work.memory.get("drafted", []) if other != key]

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= MOST_WAITING

    def add(self, key: str, text: str, kind: int = NOTE) -> None:
        self._waiting[key] = f"{WAITING}/{key}-kind{kind}.txt"
        write(self._work, self._waiting[key], text)

    def take_back(self, approval: object) -> bool:
        """Have the draft behind an approval wait for the next offer, if it is still here."""
        key = dict(self._work.memory.get("offered", [])).get(approval)
        if key not in self._done:
            return False
        self._waiting[key] = WAITING + self._done[key].removeprefix(DONE)
        self._work.call("file_move", path=self._done.pop(key), to=self._waiting[key])
        return True

    def submit(self) -> list[str]:
        """Offer each waiting draft for publishing, and say what came of it.

        A note waits until the grant lets it through. Whatever else is refused is forgotten, and can be sent again.
        """
        work, lines = self._work, []
        if self._waiting and not work.holds("nostr_publish"):
            return [f"Drafts wait in {WAITING}. To offer them: zoo config set souls.{work.name}.caps.publish '[1]'"]
        for key, path in self._waiting.items():
            text, kind = read(work, path), int(path.removesuffix(".txt").rpartition("kind")[2])
            if text is None:
                lines.append(f"{path} cannot be read, and waits. Save it as UTF-8.")
                continue
            try:
                lines.append(f"{self._offer(key, text, kind)}: {one_line(text, 80)}")
            except ZooError as error:
                if isinstance(error, Busy) or (isinstance(error, Denied) and kind == NOTE):
                    lines.append(f"Drafts wait in {WAITING}: {error}.")
                    break
                lines.append(f"Refused ({error}): {one_line(text, 80)}")
                work.call("file_remove", path=path)
            else:
                self._done[key] = DONE + path.removeprefix(WAITING)
                work.call("file_move", path=path, to=self._done[key])
        work.memory["drafted"] = list(dict.fromkeys([*work.memory.get("drafted", []), *self._done]))[-MOST_REMEMBERED:]
        if len(self._done) > MOST_DONE:
            keep_newest(work, DONE, MOST_DONE, _NAME.pattern)
        return lines

    def _offer(self, key: str, text: str, kind: int) -> str:
        result = self._work.call("nostr_publish", text=text, kind=kind)
        if "approval" not in result:
            return "In the outbox"
        others = [pair for pair in self._work.memory.get("offered", []) if pair[1] != key]
        self._work.memory["offered"] = [*others, [result["approval"], key]][-MOST_DONE:]
        return f"Waits for `zoo approve {result['approval']}`"

    def _in(self, folder: str) -> dict[str, str]:
        """Oldest first."""
        files = sorted(walk(self._work, folder), key=lambda file: file["modified_ns"])
        found = (_NAME.fullmatch(file["path"].removeprefix(f"{folder}/")) for file in files)
        return {name[1]: f"{folder}/{name[0]}" for name in found if name}
