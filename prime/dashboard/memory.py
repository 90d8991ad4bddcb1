"""How much memory each soul uses. Souls share most pages with the fork server, so each counts only its share."""

import asyncio
import re
import time
from contextlib import suppress
from pathlib import Path

FRESH_SECONDS = 10  # The kernel walks a process's page tables to answer.


class Memory:
    def __init__(self) -> None:
        self._known: dict[int, int | None] = {}
        self._since = 0.0

    async def of(self, pids: set[int]) -> dict[int, int | None]:
        if time.monotonic() - self._since > FRESH_SECONDS:
            self._known, self._since = {}, time.monotonic()
        known = self._known
        if new := pids - known.keys():
            known |= await asyncio.to_thread(lambda: {pid: _proportional_set_size(pid) for pid in new})
        return known


def _proportional_set_size(pid: int) -> int | None:
    with suppress(OSError):
        if found := re.search(r"^Pss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE):
            return int(found[1]) << 10
    return None
