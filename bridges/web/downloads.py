"""Saves the body of a response. The write passes the gate as a `file_write`, under the caller's grant of `files`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from bridges.authority.echoes import Echoes
from bridges.authority.gate import Gate
from bridges.declare import Call
from bridges.host.inflating import inflated
from bridges.web.client import Incoming

_CAP, _METHOD = "files", "file_write"


@dataclass(frozen=True)
class Downloads:
    gate: Gate
    write: Callable[[Call, str, AsyncIterator[bytes]], Awaitable[str]]

    def why_ask(self, call: Call, path: str) -> str:
        """Say why writing this path waits for the operator, if it does. Raise `Denied` if it may not be written."""
        asks = self.gate.judge.would_ask(call.run, _CAP, _METHOD, {"path": path, "text": ""})
        return "It writes a file, which needs your approval." if asks else ""

    async def save(self, call: Call, path: str, incoming: Incoming) -> str:
        said = ""

        async def effect(as_files: Call) -> None:
            nonlocal said
            said = await self.write(as_files, path, _body(incoming, path))

        await self.gate.relay(call.run, _CAP, _METHOD, {"path": path, "text": ""}, effect, call.approved, False)
        return said


async def _body(incoming: Incoming, path: str) -> AsyncIterator[bytes]:
    """Yield the file. Some servers call a .gz file's own packing an encoding, so that is kept where it may be."""
    blocks, echoes = incoming.raw(), Echoes(incoming.secrets, keep_length=True)
    coding = incoming.response.headers.get("content-encoding", "").strip().lower()
    if coding not in ("", "identity") and (echoes or not path.endswith((".gz", ".tgz"))):
        blocks = inflated(blocks, coding)
    async for block in blocks:
        yield echoes.feed(block)
    yield echoes.flush()
