"""The control socket. Whoever can open it is the operator.

One JSON line comes in, `{"method", "params"}`. Lines of `{"event"}` go out, then one `{"result"}` or
`{"error", "kind"}`. Hanging up cancels the call.
"""

import asyncio
import inspect
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import ValidationError, validate_call

from bus import unix
from identities.errors import UsageError, ZooError
from identities.faults import first_fault
from identities.text import parse_json
from prime.disks import lack_of_room
from prime.part import Marked, Part
from prime.tasks import first

MAX_REQUEST = 4 << 20
MAX_UNSENT = 16 << 20
Emit = Callable[[Any], None]

log = logging.getLogger(__name__)


class Control(Part):
    @cached_property
    def _methods(self) -> Marked:
        return self.zoo.marked("control")

    @cached_property
    def _validated(self) -> Marked:
        return {}

    async def call(self, method: str, params: dict[str, Any], emit: Emit = lambda event: None) -> Any:
        """Act as the operator. For the socket, and for other parts that have established who is asking."""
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
        listener = unix.listen(self.zoo.home.control_socket)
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
                send(error=self.zoo.mask(str(error)), kind=error.kind)
            except Exception:
                log.exception("a command failed")
                why = lack_of_room(self.zoo.home, self.zoo.roots) or "see `zoo logs`"
                send(error=f"Prime failed on this command; {why}", kind=ZooError.kind)
            await writer.drain()
        writer.close()


async def _request(reader: asyncio.StreamReader) -> tuple[str, dict[str, Any]]:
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
