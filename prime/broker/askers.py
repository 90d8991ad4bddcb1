"""Tells on whose word a run works, by the stamps of the request that it serves."""

from dataclasses import dataclass

from bridges.host.api import Config
from bridges.host.askers import Askers
from bridges.run import Run
from bus.log import SignalLog
from prime.broker.router import TRUSTED
from prime.settings.schema import Settings


@dataclass(eq=False)
class StampedAskers(Askers):
    settings: Config[Settings]
    signals: SignalLog

    def is_for_operator(self, run: Run) -> bool:
        root = self.signals.requests.root_of(run.serves)
        return root is not None and self._receiver_of(root.id, run) is not None

    def is_operators_talk(self, run: Run) -> bool:
        return self._receiver_of(run.serves, run) == run.soul and self.signals.is_private(run.thread)

    def _receiver_of(self, id: str, run: Run) -> str | None:
        """Name the soul that was asked, if the operator or Prime made this request, and for no outsider."""
        request, insiders = self.signals.get(id), ("", *TRUSTED, *self.settings().souls)
        if request and request.principal in TRUSTED and request.origin in insiders and run.origin in insiders:
            return request.to
        return None
