"""A run's capabilities as plain blocking calls, for the thread in which duties and Hermes work."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from bridges.host import calling
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Ref
from bus.client import Client
from bus.signal import sign_signal
from identities.keys import Key
from souls.recording import Cancelled, Tape
from zoolib.errors import Busy, ZooError

_BUSY_WAITS = (0.05, 0.2, 0.5, 1, 2)


class Powers:
    def __init__(self, name: str, key: Key, powerbox: Ref, wire: Client, order: dict[str, Any], tape: Tape) -> None:
        self._tape, self._is_helper = tape, order.get("helper", False)
        self._name, self._key, self._powerbox, self._wire = name, key, powerbox, wire
        self._run, self._now = order["run"], order["now"]
        self.max_iterations: int = order["max_iterations"]
        self._loop = asyncio.get_running_loop()
        self._methods: dict[str, Any] | None = None
        self._references: dict[str, Ref] = {}
        self.cancelled = threading.Event()

    @property
    def methods(self) -> dict[str, Any]:
        if self._methods is None:
            self._methods = self.service("powers")
        return self._methods

    def tools(self) -> list[dict[str, Any]]:
        return [method["schema"] for method in self.methods.values() if method["schema"]]

    def service(self, name: str, arguments: object = None) -> Any:
        """Call the powerbox itself."""
        return self._tape.step(
            name, arguments, lambda: self._wait(lambda: calling.call(self._powerbox, name, arguments))
        )

    def call(self, method: str, arguments: Any, on_part: Callable[[Any], None] | None = None) -> Any:
        if method == "signal_send" and not self._is_helper and (event := self._signed(arguments)):
            return self._tape.step(method, arguments, lambda: self._bus("send", {"event": event}))
        if method not in self.methods:
            return self.service("lacks", {"method": method, "arguments": arguments})
        return self._tape.step(method, arguments, lambda: self._use(method, arguments, on_part))

    def _use(self, method: str, arguments: Any, on_part: Callable[[Any], None] | None) -> Any:
        if self._is_helper:  # It has no voice on the bus; Prime signs for it.
            return self._wait(lambda: self._over_bridge(method, arguments, on_part))
        if self.methods[method]["cap"] == "kapnet":
            return self._bus("kapnet", {"method": method, "arguments": arguments})
        return self._wait(lambda: self._over_bridge(method, arguments, on_part))

    def _bus(self, operation: str, body: dict[str, Any]) -> Any:
        """A full queue slows the sender down before it refuses."""
        for wait in _BUSY_WAITS:
            try:
                return self._call_bus(operation, body)
            except Busy:
                self.cancelled.wait(wait)
        return self._call_bus(operation, body)

    def _call_bus(self, operation: str, body: dict[str, Any]) -> Any:
        self._require_live()
        return self._wire.call_and_wait(operation, body | {"run": self._run})

    def _signed(self, arguments: Any) -> object:
        """None for a malformed signal. That goes by the bridge, so that Prime refuses it and audits it."""
        try:
            to, data = arguments["to"].lower(), arguments.get("data", {})
            return sign_signal(self._key, arguments["signal"], self._name, to, data, self._now).event
        except (ZooError, LookupError, TypeError, AttributeError):
            return None

    async def _over_bridge(self, method: str, arguments: object, on_part: Callable[[Any], None] | None) -> Any:
        cap = self.methods[method]["cap"]
        if cap not in self._references:
            self._references[cap] = self._powerbox.send(Symbol("get"), cap)
        listeners = [self._powerbox.vat.spawn(lambda part: on_part(calling.unpack(part)))] if on_part else []
        return await calling.call(self._references[cap], method, arguments, *listeners)

    def _wait(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        self._require_live()
        return asyncio.run_coroutine_threadsafe(work(), self._loop).result()

    def _require_live(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("the run was cancelled")
