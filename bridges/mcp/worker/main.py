"""The process of one server's client. `bridges/mcp/client.py` is Prime's end."""

import logging
from collections.abc import Mapping
from functools import partial

from bridges.host.worker_main import Worker, work
from bridges.mcp import calls
from bridges.mcp.calls import Listed, Outcome, SignIn, Target, ToolCall
from bridges.mcp.login import Login
from bridges.mcp.worker.bearer import Bearer
from bridges.mcp.worker.session import Session
from bridges.mcp.worker.sign_in import sign_in
from bridges.mcp.worker.transports import http_client, over_pipes
from bridges.ocapn.vat import Behaviour, Ref
from zoolib.clock import Clock


class McpWorker(Worker):
    _session: Session

    def __init__(self, prime: Ref) -> None:
        self._prime = prime
        self._bearer: Bearer | None = None
        self._tools: list[Listed] = []
        self._spelled: list[str] | None = None  # As JSON, where `true` differs from `1`.

    def served(self) -> Mapping[str, Behaviour]:
        return {
            **calls.OPEN.handler(self._open),
            **calls.LIST.handler(self._list),
            **calls.TOOLS_FROM.handler(self._tools_from),
            **calls.CALL.handler(self._call),
            **calls.CLOSE.handler(self._close),
            **calls.SIGN_IN.handler(self._sign_in),
        }

    async def _open(self, target: Target) -> None:
        client = partial(http_client, tunnels=target.tunnels)
        if target.login:
            self._bearer = Bearer(target.name, target.login, Clock(), client, partial(calls.KEEP.call, self._prime))
        if target.url:
            self._session = Session.at(target.name, target.url, partial(client, self._bearer))
        else:
            self._session = Session(target.name, over_pipes(self._prime))

    async def _list(self, _: None) -> int | None:
        self._tools, before = await self._session.tools(), self._spelled
        self._spelled = [tool.model_dump_json() for tool in self._tools]
        return None if self._spelled == before else len(self._tools)

    async def _tools_from(self, start: int) -> list[Listed]:
        return self._tools[start : start + calls.TOOLS_AT_ONCE]

    async def _call(self, call: ToolCall) -> Outcome:
        return await self._session.call(call)

    async def _close(self, _: None) -> None:
        await self._session.aclose()
        if self._bearer:
            await self._bearer.close()

    async def _sign_in(self, asked: SignIn) -> Login | None:
        return await sign_in(asked, partial(calls.SHOW.call, self._prime))


def main() -> None:
    logging.disable()  # The SDK logs a traceback for each error that it also raises.
    work(McpWorker)
