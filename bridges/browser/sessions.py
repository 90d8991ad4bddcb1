"""Starts a browser for a run, passes it each step, and ends it with the run or the grant."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from bridges.browser.chromium import find_chromium
from bridges.browser.messages import Reply, Step
from bridges.declare import Call
from bridges.host.pipes import last_words
from bridges.host.sandboxes import Process, Program, Sandboxes
from bridges.network.browsing import Told
from bridges.network.service import ProxyService
from bridges.run import Run
from zoolib.errors import ZooError
from zoolib.text import one_line

MOST_AT_ONCE = 3  # In the whole Zoo.
ROOM_SECONDS = 60
STEP_SECONDS = 75
MEMORY_MB = 2048
JARS_KEPT = 100

_CLOSED = "no page is open; the browser closes with each turn, so start with browser_navigate"
_Key = tuple[str, str]  # A holder and a task.


@dataclass(eq=False)
class Jar:
    """What a task's browsers keep from one to the next."""

    cookies: str = ""
    told: Told = field(default_factory=Told)


@dataclass(eq=False)
class _Session:
    """One running driver. Steps wait in `asked`, each with the future that gets its reply."""

    jar: Jar
    url: str = ""  # Of its page, as the driver says.
    asked: asyncio.Queue[tuple[Step, asyncio.Future[Reply]]] = field(default_factory=asyncio.Queue)
    task: asyncio.Task[None] = field(init=False)
    failure: str = "the browser was closed"


class Sessions:
    def __init__(self, sandboxes: Sandboxes, proxies: ProxyService) -> None:
        self.sandboxes, self.proxies = sandboxes, proxies
        self._open: dict[tuple[int, str], _Session] = {}
        self._jars: dict[_Key, Jar] = {}  # Cookies last for a task, so that a sign-in outlasts a wait for approval.
        self._room = asyncio.Semaphore(MOST_AT_ONCE)

    def url_of(self, run: Run) -> str:
        """Give the URL of the run's page, or "" if none is open."""
        return session.url if (session := self._live(run)) else ""

    def told(self, run: Run) -> Told:
        """Give what the browser that would take the run's next step has been told."""
        return self._jar(run).told

    def start_afresh(self, run: Run) -> None:
        """Close the run's browser, and forget its cookies."""
        if session := self._open.pop((run.id, run.holder), None):
            session.task.cancel()
        self._jars.pop((run.holder, run.thread), None)

    async def take(self, call: Call, step: Step, *, may_start: bool) -> str:
        """Carry out a step in the run's browser, and give its text."""
        key, jar = (call.run.id, call.run.holder), self._jar(call.run)
        session = self._open.get(key)
        if not session or session.task.done():
            if not may_start:
                raise ZooError(f"{session.failure}; open the page again with browser_navigate" if session else _CLOSED)
            self._open = {key: each for key, each in self._open.items() if not each.task.done()}
            step = step.model_copy(update={"cookies": jar.cookies})
            session = self._open[key] = _Session(jar)
            session.task = call.linger(self._serve(session, call.run))
        answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        session.asked.put_nowait((step, answer))
        try:
            either: list[asyncio.Future[Reply] | asyncio.Task[None]] = [answer, session.task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not answer.done() or call.approved:  # An approved call has no turn that could go on.
                session.task.cancel()
        if not answer.done():
            raise ZooError(session.failure)
        jar.cookies, session.url = answer.result().cookies, answer.result().url
        if answer.result().failed:
            raise ZooError(answer.result().text[:4000])
        return answer.result().text

    def _live(self, run: Run) -> _Session | None:
        session = self._open.get((run.id, run.holder))
        return session if session and not session.task.done() else None

    def _jar(self, run: Run) -> Jar:
        kept = self._jars.pop(key := (run.holder, run.thread), None)
        jar = session.jar if (session := self._live(run)) else kept or Jar()
        self._jars = dict([*self._jars.items(), (key, jar)][-JARS_KEPT:])
        return jar

    async def _serve(self, session: _Session, run: Run) -> None:
        try:
            program = Program(
                [sys.executable, "-P", "-m", "bridges.browser.driver", find_chromium()],
                python=True,
                memory_mb=MEMORY_MB,
            )
            program = await self.proxies.for_browser(program, run, session.jar.told)
            async with self._place(), self.sandboxes.start(program) as process:
                await _relay(session, program, process)
        except ZooError as error:
            session.failure = str(error)

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        try:
            await asyncio.wait_for(self._room.acquire(), ROOM_SECONDS)
        except TimeoutError:
            raise ZooError(f"other runs have {MOST_AT_ONCE} browsers open, which is the most; try later") from None
        try:
            yield
        finally:
            self._room.release()


async def _relay(session: _Session, program: Program, process: Process) -> None:
    """Pass steps to the driver one at a time, until it fails."""
    complaint = asyncio.create_task(last_words(process.stderr))
    try:
        while True:
            step, answer = await session.asked.get()
            process.stdin.write(step.model_dump_json().encode() + b"\n")
            async with asyncio.timeout(STEP_SECONDS):
                if not (line := await process.stdout.readline()):
                    raise ZooError(f"the browser has ended: {one_line(await complaint, 400) or 'it was killed'}")
            reply = Reply.model_validate_json(line)
            news = program.proxy.news() if program.proxy else []
            head, *rest = reply.text.split("\n", 1)
            answer.set_result(reply.model_copy(update={"text": "\n".join([head, *(f"[{n}]" for n in news), *rest])}))
    except TimeoutError:
        raise ZooError(f"the page did not respond in {STEP_SECONDS} s, so the browser was closed") from None
    except ValueError:
        raise ZooError("the browser gave no proper answer, so it was closed") from None
    finally:
        complaint.cancel()
        await asyncio.wait([complaint])
