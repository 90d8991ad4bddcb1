"""A Prime that is built in the test's own process."""

import asyncio
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

from prime.main import assemble
from prime.settings.load import load
from prime.supervision.mode import Mode
from prime.wiring import wire
from tests.support.zoo import until
from zoolib.clock import Clock


class SetClock(Clock):
    """A wall clock that stands where the test puts it."""

    def __init__(self, wall):
        super().__init__()
        self.wall = wall

    def now(self):
        return self.wall


@contextmanager
def under_clock(zoo, clock):
    """Put a Prime with this clock in the place of a running Zoo's. It runs in a thread."""
    zoo.supervisorctl("stop", "prime")
    started = Future()

    async def serve():
        prime = assemble(zoo.home, clock)
        serving = asyncio.create_task(prime.serve())
        started.set_result(serving)
        with closing(prime.db), suppress(asyncio.CancelledError):
            await serving

    with ThreadPoolExecutor() as pool:
        ended = pool.submit(asyncio.run, serve())
        serving = started.result(60)
        try:
            until(lambda: zoo.lines("status", status=None)[0]["prime"]["pid"] == os.getpid())
            yield
        finally:
            serving.get_loop().call_soon_threadsafe(serving.cancel)
            ended.result(60)


def wired(home, settings=None, clock=None):
    return wire(home, settings or load(home), Mode(), clock or Clock())


def service(prime, cls):
    (found,) = (each for each in prime.services.all if isinstance(each, cls))
    return found
