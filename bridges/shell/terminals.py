"""Gives each run a terminal, which lasts until the run ends or one of its grants narrows."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

from bridges.changes.service import Changes
from bridges.declare import Call
from bridges.host.sandboxes import WORK, Sandboxes
from bridges.run import Run
from bridges.shell.homes import Homes, Stay
from bridges.shell.state import State
from bridges.shell.terminal import Terminal
from bridges.shell.workbench import View, Workbench
from identities.secrets import Mask
from zoolib.errors import ZooError

_GONE = "Background processes, and files outside your folders and your home, are gone."
_LOST = f"Your terminal was lost, since the turn was interrupted or a grant was narrowed. {_GONE}"


@dataclass
class _Seat:
    """A run's terminal, with the task that holds it open."""

    view: View
    ready: asyncio.Future[Terminal] = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    task: asyncio.Task[None] = field(init=False)

    @property
    def terminal(self) -> Terminal | None:
        return self.ready.result() if self.ready.done() and not self.ready.exception() else None


@dataclass(eq=False)
class Terminals:
    sandboxes: Sandboxes
    workbench: Workbench
    homes: Homes
    changes: Changes
    mask: Mask

    def __post_init__(self) -> None:
        self._seats: dict[tuple[int, str], _Seat] = {}

    def find(self, run: Run) -> Terminal | None:
        seat = self._seats.get((run.id, run.holder))
        return seat.terminal if seat else None

    def has_lost(self, run: Run) -> bool:
        return bool(run.counts.get(_opened(run))) and not self.find(run)

    def remember(self, run: Run, terminal: Terminal) -> None:
        """Note whether the run's commands now rely on a directory or on variables."""
        run.count(_moved(run), (terminal.state != State()) - run.counts.get(_moved(run), 0))

    def require_unmoved(self, run: Run) -> None:
        """Refuse the first command after a terminal was lost with its state. In another directory it could do harm."""
        if run.counts.get(_moved(run), 0) > 0:
            run.counts[_moved(run)] = run.counts[_opened(run)] = 0
            raise ZooError(f"this command was not run. {_LOST} So are your variables, and you are back in {WORK}")

    async def of(self, call: Call) -> Terminal:
        """Give the run's terminal. If it takes a new one, that tells the model what was lost."""
        run, view = call.run, await self.workbench.view(call)
        seat, old = self._seats.get((run.id, run.holder)), self.find(run)
        if seat and (not seat.ready.done() or (old and seat.view == view and not old.sandbox.ended.done())):
            return await asyncio.shield(seat.ready)
        note = ""
        if seat and old:
            why = "; ".join(old.sandbox.news()) or (
                "it was ended" if seat.view == view else "your folders have changed"
            )
            note = f"This is a new sandbox: {why}. {_GONE}"
            seat.task.cancel()
        elif run.counts.get(_opened(run)):
            self.require_unmoved(run)
            note = _LOST
        new = self._seats[run.id, run.holder] = _Seat(view)
        new.task = call.linger(self._hold(call, new, old.state if old else State(), note))
        new.task.add_done_callback(lambda _: self._leave(run, new))
        terminal = await asyncio.shield(new.ready)
        run.count(_opened(run))
        return terminal

    @asynccontextmanager
    async def open(self, call: Call, view: View, *, with_home: bool) -> AsyncIterator[Terminal]:
        """Open a terminal for as long as the block lasts. A helper, or whoever else acts for a soul, gets no home."""
        async with AsyncExitStack() as stack:
            has_home = with_home and not call.run.helper
            stay = await stack.enter_async_context(self.homes.stay(call.run.soul)) if has_home else None
            program = await stack.enter_async_context(self.workbench.program(call, view, stay.mount if stay else None))
            home = stay.mount.source if stay else None
            changes = await stack.enter_async_context(self.changes.session(call, view.folders, home))
            program = replace(program, mounts=[*program.mounts, *changes.mounts()])
            sandbox = await stack.enter_async_context(self.sandboxes.open(program))
            changes.activity, changes.end_sandbox = sandbox.activity, sandbox.end
            terminal = Terminal(sandbox, changes, self.mask)
            stack.callback(terminal.close)
            if stay:
                terminal.notes += [f"Mind that {stay.note}."] if stay.note else []
                stack.callback(asyncio.create_task(self._guard_home(terminal, stay)).cancel)
            yield terminal

    async def _guard_home(self, terminal: Terminal, stay: Stay) -> None:
        terminal.sandbox.end(await self.homes.overflow(stay))

    async def _hold(self, call: Call, seat: _Seat, state: State, note: str) -> None:
        try:
            async with self.open(call, seat.view, with_home=True) as terminal:
                terminal.state = state
                terminal.notes.append(note)
                seat.ready.set_result(terminal)
                await asyncio.wait([terminal.sandbox.ended])
        except Exception as error:
            if seat.ready.done():
                raise
            seat.ready.set_exception(error)
        else:
            await asyncio.Future()  # The state and the cause of the end are kept for the run's next command.

    def _leave(self, run: Run, seat: _Seat) -> None:
        if not seat.ready.done():
            seat.ready.set_exception(ZooError("the terminal was closed"))
            seat.ready.exception()  # Nobody may be waiting any more.
        if self._seats.get((run.id, run.holder)) is seat:
            del self._seats[run.id, run.holder]


def _opened(run: Run) -> str:
    """Give a key of `Run.counts`. The journal restores those, so a turn that goes on after a cut knows what it had."""
    return f"terminals of {run.holder}"


def _moved(run: Run) -> str:
    return f"terminal of {run.holder} has a state"
