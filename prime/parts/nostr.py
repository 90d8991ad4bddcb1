"""Signs what souls publish, and keeps it until relays have taken it."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bridges.declare import Run
from bridges.publish import APP_DATA
from bus.outbox import Outbox
from identities.events import sign_event
from identities.text import to_json
from prime.part import Part
from prime.settings.sections.nostr import NostrSettings

if TYPE_CHECKING:
    from prime.zoo import Zoo


class Nostr(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.outbox = Outbox(zoo.db, zoo.clock)

    def supplies(self) -> Mapping[str, object]:
        return {"publisher": self}

    def describe(self, status: dict[str, Any]) -> None:
        status["nostr"] = {"unsent": self.outbox.count_unsent()}

    async def prune(self, before: float) -> None:
        self.outbox.prune(before)

    async def post(self, run: Run, kind: int, text: str, topic: str) -> dict[str, str]:
        """A run that is tried again keeps its thread, so the same post in the same thread is the same event."""
        key = self.zoo.key_of(run.soul)
        tags = [["d", f"zoo/{topic}"]] if kind == APP_DATA else []
        slot = f"{key.public}:{kind}:{topic}" if tags else None
        once = hashlib.sha256(to_json([run.soul, run.thread, kind, tags, text]).encode()).hexdigest()
        event = sign_event(key, kind, text, tags, self.outbox.date_for(slot))
        id = self.outbox.add(run.soul, event, once=once, slot=slot)
        await self.zoo.db.synced()
        has_relay = self.zoo.settings.section(NostrSettings).relays
        return {"status": "queued" if has_relay else "queued until a relay is set in nostr.relays", "id": id}
