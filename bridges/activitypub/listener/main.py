"""The listener's process."""

import time
from collections.abc import Mapping

import h11

from bridges.activitypub.documents import Site
from bridges.activitypub.exchange import LINK_LIMITS, READ_ANSWER, READ_FINGER, READ_REQUEST, Answered, Finger
from bridges.activitypub.listener.actors import read_finger
from bridges.activitypub.listener.reading import Answer, Reading
from bridges.activitypub.listener.routes import Routes
from bridges.host.worker_main import Worker, work
from bridges.ocapn.vat import Behaviour, Ref
from zoolib.clock import Clock


class _IdleClock(Clock):
    """A clock for a process that has no heartbeat. The usual one would take each quiet spell for a suspend."""

    def steady(self) -> float:
        return time.monotonic()


class Listener(Worker):
    def __init__(self, prime: Ref, origin: str, actors: list[str]) -> None:
        self._prime, self._answers = prime, dict[int, Answer]()
        self._routes = Routes(prime, _IdleClock(), Site(origin), actors, self._answers)

    def served(self) -> Mapping[str, Behaviour]:
        return (
            READ_REQUEST.handler(self._routes.read)
            | READ_ANSWER.handler(self._read_answer)
            | READ_FINGER.handler(self._read_finger)
        )

    async def _read_finger(self, stream: int) -> Finger:
        return read_finger(self._answers.pop(stream))

    async def _read_answer(self, answered: Answered) -> int | None:
        try:
            answer = await Reading(self._prime, answered.stream, h11.CLIENT).answer(with_body=answered.is_kept)
        except h11.RemoteProtocolError:
            return None
        if answered.is_kept:
            self._answers[answered.stream] = answer
            if len(self._answers) > LINK_LIMITS.pending_calls:  # One that came too late is never taken.
                del self._answers[next(iter(self._answers))]
        return answer.status


def main(origin: str, *actors: str) -> None:
    work(lambda prime: Listener(prime, origin, list(actors)), LINK_LIMITS)
