"""The control socket. Whoever can open it is the operator.

One JSON line comes in, `{"method", "params"}`. Lines of `{"event"}` go out, then one `{"result"}` or
`{"error", "kind"}`. Hanging up cancels the call.
"""

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError, validate_call

from bridges.host.control import ControlApi
from bridges.host.messages import Json
from bridges.host.paths import Home, Roots
from bridges.host.service import Service
from identities.secrets import Mask
from prime.home.disks import lack_of_room
from zoolib import unix
from zoolib.aio import first
from zoolib.errors import UsageError, ZooError
from zoolib.text import parse_json
from zoolib.validation import first_fault

MAX_REQUEST = 4 << 20
MAX_UNSENT = 16 << 20
Method = Callable[..., Awaitable[object]]
Emit = Callable[[Any], None]

log = logging.getLogger(__name__)


@dataclass(eq=False)
class ControlServer(Service):
    home: Home
    roots: Roots
    mask: Mask

    def __post_init__(self) -> None:
        self._methods: dict[str, Method] = {}
        self._validated: dict[str, Method] = {}

    def add(self, *apis: ControlApi) -> None:
        """Serve each method that these objects' control interfaces declare."""
        for api in apis:
            interfaces = (cls for cls in type(api).__mro__ if ControlApi in cls.__bases__)
            for name in (name for cls in interfaces for name in vars(cls) if not name.startswith("_")):
                if name in self._methods:
                    raise ValueError(f"two control methods are named {name}")
                self._methods[name] = getattr(api, name)

    async def call(self, method: str, params: Json, emit: Emit = lambda event: None) -> Any:
        """Act as the operator. For the socket, and for the dashboard, which has established who is asking."""
        if method not in self._methods:
            raise UsageError(f"the running Zoo has no command {method[:40]!r}; restart it after an upgrade")
        if "self" in params:  # pydantic's wrapper would take it for its own.
            raise UsageError(f"{method}: self: there is no such argument")
        function = self._methods[method]
        if method not in self._validated:
            self._validated[method] = validate_call(function)
        extra = {"emit": emit} if "emit" in inspect.signature(function).parameters else {}
        try:
            return await self._validated[method](**params | extra)
        except ValidationError as error:
            raise UsageError(f"{method}: {first_fault(error)}") from None

    async def serve(self) -> None:
        listener = unix.listen(self.home.control_socket)
        server = await asyncio.start_server(self._attend, sock=listener, limit=MAX_REQUEST)
        try:
            await asyncio.Event().wait()
        finally:
            server.close()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def send(**line: object) -> None:
            if writer.transport.get_write_buffer_size() > MAX_UNSENT:
                writer.transport.abort()
            elif not writer.is_closing():
                writer.write(json.dumps(line).encode() + b"\n")

        with suppress(asyncio.CancelledError, ConnectionError):
            try:
                method, params = await _request(reader)
                call = self.call(method, params, lambda event: send(event=event))
                send(result=await first(call, _hang_up(reader)))
            except ZooError as error:
                send(error=self.mask(str(error)), kind=error.kind)
            except Exception:
                log.exception("a command failed")
                why = lack_of_room(self.home, self.roots) or "see `zoo logs`"
                send(error=f"Prime failed on this command; {why}", kind=ZooError.kind)
            await writer.drain()
        writer.close()


async def _request(reader: asyncio.StreamReader) -> tuple[str, Json]:
    try:
        line = await reader.readline()
    except ValueError:
        raise UsageError(f"a command may have {MAX_REQUEST:,} bytes") from None
    match parse_json(line):
        case {"method": str(method), "params": dict(params)}:
            return method, params
    raise UsageError('expected {"method": "…", "params": {…}}')


async def _hang_up(reader: asyncio.StreamReader) -> None:
    with suppress(ConnectionError):
        await reader.read(1)
    raise ZooError("cancelled, because the caller hung up")
