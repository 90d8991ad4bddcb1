"""Signs both ends of the audit log, in a file beside the database. So the log can shed its oldest entries and
still verify, and nobody without Prime's key can cut either end or rebuild the chain.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bridges.authority.audit import Audit, Mark
from bridges.host.authority import AuditVerdict
from identities.keys import Key, verify
from zoolib.errors import ZooError
from zoolib.folder import Folder
from zoolib.text import to_json

FILE = "audit.checkpoint"


class Checkpoint(NamedTuple):
    floor: Mark = Mark()  # The last entry that was pruned.
    head: Mark = Mark()
    scar: tuple[int, str] | None = None  # Damage met on the way to this head, kept until that entry is pruned.


class Checkpoints:
    def __init__(self, audit: Audit, private: Path, key: Key) -> None:
        self._audit, self._folder, self._key = audit, Folder(private, 0o600), key

    def read(self) -> Checkpoint | None:
        """Read the stored checkpoint. Give None if the file is missing, or is not signed by Prime."""
        with suppress(ZooError, ValueError):
            body, signature = self._folder.read_text(FILE, 4096).split("\n")[:2]
            if verify(bytes.fromhex(self._key.public), _digest(body), bytes.fromhex(signature)):
                floor, head, scar = json.loads(body)
                return Checkpoint(Mark(*floor), Mark(*head), scar and tuple(scar))
        return None

    def write(self, checkpoint: Checkpoint) -> None:
        body = to_json(checkpoint)
        self._folder.write(FILE, f"{body}\n{self._key.sign(_digest(body)).hex()}\n".encode())

    def start(self) -> Checkpoint:
        """Give the stored checkpoint, or write a first one. Call it before anything is recorded."""
        if (found := self.read()) is None:
            head = self._audit.head()
            found = Checkpoint(scar=(head.id, f"{FILE} was missing or forged at entry {head.id}") if head.id else None)
            self.write(found)
        return found

    def following(self, last: Checkpoint, prune_through: int = 0) -> Checkpoint:
        """Make the checkpoint of the log as it is. It never signs over a change to what `last` had signed."""
        floor, head, scar = last.floor, self._audit.head(), last.scar
        if self._audit.mark(last.head.id) != last.head:
            scar = max(head.id, last.head.id), f"the log was cut or rewritten at or before entry {last.head.id}"
        through = min(prune_through, head.id - 1)  # The newest entry stays, for the next one to chain to.
        if through > floor.id:
            floor = self._audit.mark(through)
        return Checkpoint(floor, head, scar if scar and scar[0] > floor.id else None)

    def verify(self) -> AuditVerdict:
        """Check the whole log. That is slow, so Prime calls it in a thread with its own connection."""
        while checkpoint := self.read():
            good, fault = self._audit.verify(checkpoint.floor, checkpoint.head)
            if not fault or (self.read() or checkpoint).floor == checkpoint.floor:  # Else it was pruned meanwhile.
                fault = fault or (checkpoint.scar[1] if checkpoint.scar else None)
                entries = good.id - checkpoint.floor.id
                return AuditVerdict(
                    ok=not fault, fault=fault, entries=entries, signed=checkpoint.head.id, head=good.hash
                )
        fault = f"{self._folder.root / FILE} is missing, or is not signed by Prime"
        return AuditVerdict(ok=False, fault=fault, entries=0, signed=0, head="")


def _digest(body: str) -> bytes:
    return hashlib.sha256(f"zoo audit checkpoint 1\n{body}".encode()).digest()
