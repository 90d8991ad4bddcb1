"""Runs an embedding model for code that has no event loop."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from bridges.learning.meaning import Meaning
from prime.sandbox.programs import Programs
from zoolib.aio import first
from zoolib.errors import ZooError


@contextmanager
def running(model, cache, sandboxes=None):
    """Give a `Meaning` that is ready, or raise why it is not."""
    meaning, ready, done = Meaning(model, cache, sandboxes or Programs()), Future(), Future()

    async def run():
        try:
            why = await first(meaning.run(lambda: ready.set_result(None)), asyncio.wrap_future(done))
        except ZooError as error:
            why = str(error)
        if not ready.done():
            ready.set_exception(ZooError(why))
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    thread = threading.Thread(target=asyncio.run, args=[run()])
    thread.start()
    try:
        ready.result(600)
        yield meaning
    finally:
        if not done.done():
            done.set_result(None)
        thread.join()
