"""The `model` capability chooses which model answers, and retries or falls back when it does not."""

import asyncio
import itertools
import math
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from bridges.authority.credentials import Lease
from bridges.declare import Call, Capability, remote
from bridges.host.messages import Shape
from bridges.model.ceiling import Prompt
from bridges.model.display import Display
from bridges.model.endpoint import Endpoint
from bridges.model.faults import Cause, Fault
from bridges.model.link import CUT_BY_BUDGET, Host, Link, LinkServices, Server
from bridges.model.request import Answer, Completion, Reshape, ReshapeCause
from bridges.model.spending import OVER_BUDGET, Spending
from bridges.model.upstream import Clients
from bridges.run import Run
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.errors import Denied, Unavailable, ZooError

_RESHAPED: dict[Cause, ReshapeCause] = {Cause.WINDOW: "window", Cause.STATE: "state", Cause.IMAGE: "images"}
MAX_TRIES = 8  # Of one call to one model, after transient faults.
TRIES_BEFORE_FALLBACK = 2
LONGEST_WAIT = 60.0
FALLBACK_SECONDS = 60  # For so long a model that failed is passed over.
PROBE_TOKENS = 16  # The shortest reply limit that every API takes.
FORGET_SECONDS = 3600  # A server may be started again with a larger window.


class ModelHost(Host, Protocol):
    async def endpoints(self, soul: str) -> list[Endpoint]:
        """Return the soul's model and then its fallbacks. If none is set, the error says how to set one."""

    def streamed(self, run: Run, text: str) -> None: ...


class Model(Capability):
    key = "model"
    default = True

    def __init__(self, models: ModelHost, spending: Spending, clock: Clock, mask: Mask) -> None:
        self._host, self._clock, self._mask = models, clock, mask
        self._services = LinkServices(models, spending, Clients(), clock)
        self._links: dict[tuple[str, str], Link] = {}
        self._servers: dict[str, Server] = {}

    @remote
    async def model_complete(self, call: Call, args: Completion) -> Answer | Reshape:
        """One reply of the model. Its text streams to the listener, and the whole message is the result."""
        run = call.run
        if run.before_model:
            await run.before_model()
        run.lacks = None
        try:
            answer = await self._complete(call, args)
        except Denied as refusal:
            run.lacks = "budget" if str(refusal).startswith(OVER_BUDGET) else None
            raise
        if CUT_BY_BUDGET in str(answer.get("cut")):
            run.lacks = "budget"
        return answer

    async def still_out(self, souls: Sequence[str], seconds: float) -> set[str]:
        """Find the souls whose outage goes on: no model of theirs answers, and one still has a passing fault.

        Each model and key gets one tiny call, on the budget of one of its souls. Silence for `seconds` is an outage.
        """
        probes: dict[tuple[str, Lease], asyncio.Task[bool | None]] = {}

        async def is_out(soul: str) -> bool:
            found: list[bool | None] = []
            for link in await self._chain(soul):
                try:
                    lease, headers = await self._host.authorize(soul, link.endpoint)
                except Fault as fault:
                    found.append(fault.is_outage or None)
                    continue
                if (key := (link.endpoint.id, lease)) not in probes:
                    probes[key] = tasks.create_task(self._probe(link, lease, headers, seconds))
                found.append(await probes[key])
                if found[-1] is False:
                    link.failure = None
                    return False
            return any(found)

        async def check(soul: str) -> None:
            with suppress(ZooError):  # It is no outage, and the run will say what it is.
                if await is_out(soul):
                    out.add(soul)

        out: set[str] = set()
        async with asyncio.TaskGroup() as tasks:
            for soul in souls:
                tasks.create_task(check(soul))
        return out

    async def _probe(self, link: Link, lease: Lease, headers: Mapping[str, str], seconds: float) -> bool | None:
        """Say whether a model is out. None stands for a fault of another kind."""
        run = Run(0, link.soul, "probe", deadline=self._clock.steady() + seconds)
        body = Completion.model_validate({"messages": [{"role": "user", "content": "Say OK."}]}).body(link.endpoint)
        try:
            await self._honour_retry_after(link, lease, 0)
        except Fault:
            return True
        try:
            await link.send(run, body, _merged({}, headers), Display(lambda text: None, self._mask), PROBE_TOKENS)
        except Fault as fault:
            if fault.retry_after is not None:
                link.server.closed[lease] = self._clock.steady() + fault.retry_after, fault
            if fault.is_outage or fault.cause is Cause.DEADLINE:
                return True
            return None if fault.cause.value.falls_back else False  # One that refuses this request is there.
        except ZooError:
            return None
        return False

    async def _complete(self, call: Call, args: Completion) -> Answer | Reshape:
        def show(text: str) -> None:
            call.emit(text)
            if args.show:
                self._host.streamed(call.run, text)

        links, display = await self._chain(call.run.soul), Display(show, self._mask)
        usable = self._usable(links)
        for link in usable:
            endpoint = link.endpoint
            if args.shaped and args.shaped.model != endpoint.id:
                return {"reshape": endpoint.shape(await link.window()), "cause": "model", "error": _failures(links)}
            try:
                answer = await self._with_retries(link, call.run, args, display, has_fallback=link is not usable[-1])
            except Fault as fault:
                error = fault.error(endpoint.name, endpoint.setting)
                if args.shaped and (cause := _RESHAPED.get(fault.cause)):
                    return {"reshape": endpoint.shape(await link.window()), "cause": cause, "error": str(error)}
                if fault.cause is Cause.SILENCE:  # No time is left for a fallback, so the next run begins with one.
                    link.failure, link.is_out, call.run.lacks = (self._clock.steady(), error), True, "model"
                if not fault.cause.value.falls_back:
                    raise error from None
                link.failure, link.is_out = (self._clock.steady(), error), fault.is_outage
                for earlier in links[: links.index(link)]:  # Or two that fail slowly would take turns for ever.
                    if earlier.failure:
                        earlier.failure = self._clock.steady(), earlier.failure[1]
            else:
                link.failure = None
                note = f"{link.soul} uses its fallback {endpoint.name}: {_failures(links)}"
                self._host.warn("fallback", link.soul, None if link is links[0] else note)
                return answer
        failures = _failures(links)
        call.run.lacks = "model" if any(link.failure and link.is_out for link in links) else None
        for link in links:
            link.failure = None
        raise Unavailable(failures)

    async def shape(self, soul: str) -> Shape:
        """Describe the model that the soul's next call would go to."""
        link = self._usable(await self._chain(soul))[0]
        return link.endpoint.shape(await link.window())

    def forget(self) -> None:
        """Drop all that was learned, since the settings or the keys have changed."""
        self._links, self._servers = {}, {}

    async def _chain(self, soul: str) -> list[Link]:
        links = []
        for endpoint in await self._host.endpoints(soul):
            link = self._links.get((soul, endpoint.id))
            if link is None or link.endpoint != endpoint or self._clock.steady() > link.since + FORGET_SECONDS:
                server = self._servers.setdefault(endpoint.id, Server())
                link = self._links[soul, endpoint.id] = Link(soul, endpoint, server, self._services)
            links.append(link)
        return links

    def _usable(self, links: list[Link]) -> list[Link]:
        since = self._clock.steady() - FALLBACK_SECONDS
        return [link for link in links if not link.failure or link.failure[0] < since] or links

    async def _with_retries(
        self, link: Link, run: Run, args: Completion, display: Display, has_fallback: bool
    ) -> Answer:
        """Try one model until it answers, or until trying again is of no use."""
        endpoint, body, cap = link.endpoint, args.body(link.endpoint), math.inf
        tries, waited = itertools.count(1), 0.0
        while True:
            lease, key_headers = await self._host.authorize(run.soul, endpoint)
            await self._honour_retry_after(link, lease, 0 if has_fallback else min(LONGEST_WAIT, link.time_left(run)))
            try:
                return await link.send(run, body, _merged(args.headers(), key_headers), display, cap)
            except Fault as fault:
                if link.learn(fault) or await self._host.replace_key(endpoint, lease, fault):
                    continue
                window = await link.window()
                if fault.cause is Cause.WINDOW and cap == math.inf and Prompt.of(body).size < window * 3:
                    cap = window // 4  # The room that was asked for the reply may be what did not fit.
                    continue
                if not fault.cause.value.is_transient:
                    raise
                count = next(tries)
                if fault.retry_after is not None:
                    link.server.closed[lease] = self._clock.steady() + fault.retry_after, fault
                wait = 0 if fault.retry_after is not None else 2 ** (count - 1) * random.uniform(0.5, 0.75)
                is_over = wait > min(endpoint.retry_seconds - waited, link.time_left(run))
                if is_over or count >= (TRIES_BEFORE_FALLBACK if has_fallback else MAX_TRIES):
                    raise
                waited += wait
                await asyncio.sleep(wait)

    async def _honour_retry_after(self, link: Link, lease: Lease, longest: float) -> None:
        until, fault = link.server.closed.get(lease, (0.0, None))
        if fault is None or (wait := until - self._clock.steady()) <= 0:
            link.server.closed.pop(lease, None)
        elif wait > longest:
            said = f"Retry-After: no call is made for {wait:.0f} s. {fault.message}"
            raise Fault(fault.cause, said, fault.status_code)
        else:
            await asyncio.sleep(wait)


def _merged(own: Mapping[str, str], keys: Mapping[str, str]) -> dict[str, str]:
    return {**own, **{name.lower(): value for name, value in keys.items()}}


def _failures(links: list[Link]) -> str:
    return " Then ".join(str(link.failure[1]) for link in links if link.failure)
