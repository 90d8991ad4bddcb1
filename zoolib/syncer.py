"""Syncs one file to the disk, off the event loop. All who wait at the same time share one sync."""

import asyncio
import os
import threading
from contextlib import suppress
from queue import SimpleQueue


class Syncer:
    """Syncs in a thread of its own, so no busy pool can delay it, and a hand-over costs half of an executor's."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._waiters: SimpleQueue[asyncio.Future[None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="sync", daemon=True)
        self._thread.start()

    def sync(self) -> asyncio.Future[None]:
        """Give a future that is done once all that has been written so far is on the disk."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.put(waiter)
        return waiter

    def close(self) -> None:
        self._waiters.put(None)
        self._thread.join()
        os.close(self._descriptor)

    def _work(self) -> None:
        while True:
            taken = [self._waiters.get() for _ in range(max(1, self._waiters.qsize()))]
            if waiters := [waiter for waiter in taken if waiter]:
                error = self._try_sync()
                with suppress(RuntimeError):  # The loop has closed.
                    waiters[-1].get_loop().call_soon_threadsafe(_settle, waiters, error)
            if None in taken:
                return

    def _try_sync(self) -> OSError | None:
        try:
            os.fdatasync(self._descriptor)
        except OSError as error:
            return error
        return None


def _settle(waiters: list[asyncio.Future[None]], error: OSError | None) -> None:
    for waiter in (waiter for waiter in waiters if not waiter.done()):
        if error:
            waiter.set_exception(error)
        else:
            waiter.set_result(None)
