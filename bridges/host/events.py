"""What happens inside Prime, for the services that want to know."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from bridges.host.messages import Alert, Json, RunRecord
from bridges.host.result import Closing
from bridges.host.tasks import Progress
from bridges.run import Run
from bus.signal import Signal
from zoolib.aio import Bell

SMALL_CHANGE_SECONDS = 0.05
T = TypeVar("T")
log = logging.getLogger(__name__)


class Topic(Generic[T]):
    """Tells its listeners of each value. They run at once, on the event loop, so they must be quick."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[T], object]] = []

    def listen(self, listener: Callable[[T], object]) -> None:
        self._listeners.append(listener)

    @contextmanager
    def listening(self, listener: Callable[[T], object]) -> Iterator[None]:
        self.listen(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def publish(self, value: T) -> None:
        for listener in list(self._listeners):
            try:
                listener(value)
            except Exception:
                log.exception("a listener failed")


class Events:
    def __init__(self) -> None:
        self.changed: Topic[None] = Topic()  # Something that `zoo status` shows.
        self.signal: Topic[Signal] = Topic()
        self.queued: Topic[str] = Topic()  # A soul for which a signal has come.
        self.run_started: Topic[RunRecord] = Topic()
        self.run_closed: Topic[Closing] = Topic()  # Just before `run_ended`, with all that the soul reported.
        self.run_ended: Topic[RunRecord] = Topic()
        self.text: Topic[tuple[Run, str]] = Topic()  # A piece of a model's reply.
        self.progress: Topic[Progress] = Topic()  # A step of a task, for whoever follows it.
        self.heartbeat: Topic[str] = Topic()
        self.turn_metrics: Topic[Json] = Topic()
        self.alert: Topic[Alert] = Topic()
        self.delivery: Topic[None] = Topic()  # What waited for another server was taken, refused or offered again.
        self._is_telling = False

    def changed_a_little(self) -> None:
        """Publish `changed` soon, for a change that is only shown, such as a queue's length.

        A stream of them is told a few times a second.
        """

        def tell() -> None:
            self._is_telling = False
            self.changed.publish(None)

        if not self._is_telling:
            self._is_telling = True
            asyncio.get_running_loop().call_later(SMALL_CHANGE_SECONDS, tell)

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait until the condition holds after some change, and say whether it did in time."""
        bell = Bell()
        try:
            with self.changed.listening(bell.ring):
                async with asyncio.timeout(timeout):
                    while not condition():
                        await bell.wait()
        except TimeoutError:
            return False
        return True
