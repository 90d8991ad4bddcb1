"""Delivers one hook's events, in order and at most once, behind a queue that nobody waits for."""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from pathlib import Path

import httpx

from prime.event_hooks.find import Target
from zoolib.aio import Bell
from zoolib.errors import ZooError
from zoolib.folder import Folder

QUEUE_LIMIT = 1000  # Beyond it the oldest event is dropped.
LOG_BYTES = 16 << 20  # A log that would pass it becomes `<name>.1`.
PATIENCE = 3  # Failures in a row, before the operator is told.


class Sink:
    def __init__(self, target: Target, logs: Path, report: Callable[[str | None], None]) -> None:
        """Make the sink of one hook. `report` hears why deliveries fail, and None once they work again."""
        self.target = target
        self.sent = self.dropped = 0
        self._hook, self._logs, self._report = target.hook, logs, report
        self._queue: deque[bytes] = deque(maxlen=QUEUE_LIMIT)
        self._bell = Bell()
        self._failures = 0
        self._client: httpx.AsyncClient | None = None

    def wants(self, event: str, soul: str | None) -> bool:
        return event in self._hook.events and self.target.soul in (None, soul)

    def offer(self, body: bytes) -> None:
        if len(self._queue) == QUEUE_LIMIT:
            self.dropped += 1
        self._queue.append(body)
        self._bell.ring()

    async def serve(self) -> None:
        try:
            while await self._bell.wait():
                while self._queue:
                    self._count(await self._try(self._queue.popleft()))
        finally:
            if self._client:
                await self._client.aclose()

    def _count(self, fault: str | None) -> None:
        if fault is None:
            self.sent += 1
        else:
            self.dropped += 1
        had_failed, self._failures = self._failures >= PATIENCE, self._failures + 1 if fault else 0
        if had_failed != (self._failures >= PATIENCE):
            self._report(fault)

    async def _try(self, body: bytes) -> str | None:
        """Deliver one event, and say why if it failed.

        The words hold nothing of the URL, since a variable in it may be a secret.
        """
        try:
            await (asyncio.to_thread(self._append, body) if self._hook.action == "log" else self._post(body))
        except TimeoutError:
            return f"no answer in {self._hook.timeout_ms} ms"
        except (ZooError, OSError) as error:
            return str(error)
        except httpx.ConnectError:
            return "no connection"
        except Exception as error:  # noqa: BLE001 - No sink and no proxy setting may end Prime.
            return type(error).__name__
        return None

    async def _post(self, body: bytes) -> None:
        self._client = self._client or await asyncio.to_thread(httpx.AsyncClient, timeout=None)
        headers = httpx.Headers({"content-type": "application/json"})
        headers.update(self._hook.headers)
        async with (
            asyncio.timeout(self._hook.timeout_ms / 1000),
            self._client.stream("POST", self._hook.url, content=body, headers=headers) as response,
        ):
            if not response.is_success:
                raise ZooError(f"HTTP status {response.status_code}")

    def _append(self, body: bytes) -> None:
        path = self._logs / os.path.expanduser(self._hook.path)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder = Folder(path.parent, 0o600)
        if folder.exists(path.name) and folder.stat(path.name).st_size + len(body) >= LOG_BYTES:
            folder.move(path.name, f"{path.name}.1")
        folder.append(path.name, body + b"\n", 2 * LOG_BYTES)
