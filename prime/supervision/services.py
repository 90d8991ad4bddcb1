"""Runs Prime's services, and starts one again if it fails."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from bridges.host.alerts import Alerts
from bridges.host.service import Service
from identities.secrets import Mask
from zoolib.backoff import nth
from zoolib.fairness import Lanes

S = TypeVar("S", bound=Service)
RETRY_SECONDS = (1, 2, 5, 15, 60)

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Services:
    alerts: Alerts
    mask: Mask
    all: list[Service] = field(default_factory=list)  # In the order in which they are configured.
    tasks: asyncio.TaskGroup = field(default_factory=asyncio.TaskGroup)  # If one of these fails, Prime ends.

    def add(self, service: S, *, first: bool = False) -> S:
        self.all.insert(0 if first else len(self.all), service)
        return service

    async def run(self, configure: Callable[[], None]) -> None:
        """Configure the services, and serve until cancelled."""
        Lanes.install()
        async with self.tasks:
            configure()
            for service in self.all:
                self.tasks.create_task(self._keep_serving(service))
            await asyncio.Event().wait()

    async def _keep_serving(self, service: Service) -> None:
        name, failures = type(service).__name__, 0
        while True:
            try:
                return await service.serve()
            except Exception as error:
                log.exception("the service %s failed", name)
                wait = nth(RETRY_SECONDS, failures)
                text = f"Prime's service {name} failed, and is being restarted: {error}. See `zoo logs`."
                self.alerts.hold(f"service:{name}", self.mask(text), fault=True, seconds=wait + 10)
            failures += 1
            await asyncio.sleep(wait)
