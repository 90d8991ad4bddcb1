"""A run's capabilities as plain blocking calls, for the thread in which duties and Hermes work."""

import asyncio
import base64
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar, cast

from bridges.declare import Call
from bridges.host import calling
from bridges.host.messages import Briefing, HelperBriefing, Json, Order
from bridges.host.operations import (
    ATTACHMENT,
    CONVERSATION,
    END_TURN,
    KAPNET,
    LACKS,
    POWERS,
    SEND,
    TOOL_FAILED,
    FilePart,
    HeldMethod,
    MethodCall,
    PrimeOperation,
    ToolFailure,
    TurnRequest,
)
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Ref
from bus.client import Client
from bus.signal import sign_signal
from identities.keys import Key
from souls.recording import Cancelled, Player, Recording
from zoolib.errors import Busy, ZooError

A = TypeVar("A")
B = TypeVar("B", bound=Mapping[str, object])
R = TypeVar("R")
CapabilityMethod = Callable[[Any, Call, Any], Awaitable[R]]  # As its class declares it, with `@tool` or `@remote`.

_BUSY_WAITS = (0.05, 0.2, 0.5, 1, 2)


class Powers:
    def __init__(self, name: str, key: Key, powerbox: Ref, wire: Client, order: Order, recording: Recording) -> None:
        self._recording, self._is_helper = recording, order.get("helper", False)
        self._name, self._key, self._powerbox, self._wire = name, key, powerbox, wire
        self._run, self._now = order["run"], order["now"]
        self.max_iterations, self.tools_off = order["max_iterations"], order.get("tools_off", [])
        self._loop = asyncio.get_running_loop()
        self._methods: dict[str, HeldMethod] | None = None
        self._references: dict[str, Ref] = {}
        self._is_in_turn = False  # As Prime sees it.
        self.cancelled = threading.Event()

    @property
    def methods(self) -> dict[str, HeldMethod]:
        if self._methods is None:
            self._methods = self.service(POWERS, None)
        return self._methods

    def service(self, operation: PrimeOperation[A, R], arguments: A) -> R:
        """Call the powerbox itself."""

        def act() -> object:
            return self._wait(lambda: calling.call(self._powerbox, operation.name, arguments))

        return cast(R, self._recording.step(operation.name, arguments, act))

    def begin_turn(self, request: TurnRequest, key: str) -> Briefing | HelperBriefing:
        """Get a turn's briefing, and have Prime keep its steps under `key`. A replay has no use for the key."""

        def act() -> object:
            self._is_in_turn = bool(key)
            return self._wait(lambda: calling.call(self._powerbox, CONVERSATION.name, request | {"key": key}))

        return cast(Briefing | HelperBriefing, self._recording.step(CONVERSATION.name, request, act))

    def read_attachment(self, name: str, page: int, parse: Callable[[bytes], R]) -> R:
        """Give what `parse` makes of a task's file. A recording keeps that, which is far less than the file."""

        def fetch(offset: int) -> bytes:
            asked = FilePart(name=name, offset=offset)
            return base64.b64decode(self._wait(lambda: calling.call(self._powerbox, ATTACHMENT.name, asked)))

        def act() -> R:
            content = bytearray()
            while part := fetch(len(content)):
                content += part
            return parse(bytes(content))

        return cast(R, self._recording.step(ATTACHMENT.name, [name, page], act))

    def end_turn(self) -> None:
        """Tell Prime that the latest turn is over, unless it knows. Most runs end with their turn, and need not."""
        if self._is_in_turn:
            self._is_in_turn = False
            self._wait(lambda: calling.call(self._powerbox, END_TURN.name, None))

    def tell_failed(self, tool: str, why: str) -> None:
        """Say that a model's tool has failed, which Prime may not have seen. It is no step of a recording."""
        if not isinstance(self._recording, Player):
            with suppress(ZooError):
                self._wait(lambda: calling.call(self._powerbox, TOOL_FAILED.name, ToolFailure(tool=tool, why=why)))

    def use(self, method: CapabilityMethod[R], arguments: Json) -> R:
        """Call a capability's method by its declaration, which gives the result its type."""
        return cast(R, self.call(method.__name__, arguments))

    def use_together(self, method: CapabilityMethod[R], calls: Sequence[Json], at_once: int) -> list[R | ZooError]:
        """Make several calls of a method that the soul holds, some at once, and give each one's result or error.

        They are recorded in the order given, whichever ends first, so a replay finds them.
        """
        name, room = method.__name__, asyncio.Semaphore(at_once)

        async def one(arguments: Json) -> object:
            async with room:
                self._require_live()
                return await self._over_bridge(name, arguments, None)

        async def every() -> list[object]:
            return await asyncio.gather(*map(one, calls), return_exceptions=True)

        ended = cache(lambda: self._wait(every))

        def act(place: int) -> object:
            if isinstance(outcome := ended()[place], BaseException):
                raise outcome
            return outcome

        outcomes: list[R | ZooError] = []
        for place, arguments in enumerate(calls):
            try:
                outcomes.append(self._recording.step(name, arguments, partial(act, place)))
            except ZooError as error:
                outcomes.append(error)
        return outcomes

    def call(self, method: str, arguments: Any, on_part: Callable[[Any], None] | None = None) -> Any:
        if method == "signal_send" and not self._is_helper and (event := self._signed(arguments)):
            return self._recording.step(method, arguments, lambda: self._bus(SEND, {"event": event}))
        if method not in self.methods:
            return self.service(LACKS, MethodCall(method=method, arguments=arguments))
        return self._recording.step(method, arguments, lambda: self._send(method, arguments, on_part))

    def _send(self, method: str, arguments: Any, on_part: Callable[[Any], None] | None) -> Any:
        if self.methods[method]["cap"] == "kapnet" and not self._is_helper:  # Prime signs for a helper.
            return self._bus(KAPNET, MethodCall(method=method, arguments=arguments))
        return self._wait(lambda: self._over_bridge(method, arguments, on_part))

    def _bus(self, operation: PrimeOperation[B, object], body: B) -> object:
        """Call Prime on the bus. A full queue slows the sender down before it refuses."""
        for wait in _BUSY_WAITS:
            try:
                return self._call_bus(operation.name, body)
            except Busy:
                self.cancelled.wait(wait)
        return self._call_bus(operation.name, body)

    def _call_bus(self, operation: str, body: Mapping[str, object]) -> object:
        self._require_live()
        return self._wire.call_and_wait(operation, {**body, "run": self._run})

    def _signed(self, arguments: Any) -> object:
        """Sign a signal, or give None for a malformed one. That goes by the bridge, where Prime audits its refusal."""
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
