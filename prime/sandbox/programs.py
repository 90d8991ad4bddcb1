"""Runs programs, each in a fresh sandbox. This is the `Sandboxes` of `bridges.host.sandboxes`."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from dataclasses import replace
from pathlib import Path

from bridges.host.pipes import last_words
from bridges.host.sandboxes import PATH, UNCONFINED, Finished, Process, Program, Sandbox
from prime.sandbox import cgroups
from prime.sandbox.bounds import bounded
from prime.sandbox.guard import Guard
from prime.sandbox.keeper import forked
from prime.sandbox.opened import Opened
from prime.sandbox.proxied import proxied
from prime.sandbox.spawner import PACKET_BYTES
from prime.sandbox.spec import Bind, Spec, network_binds, python_binds, system_binds, tool_binds
from zoolib.errors import Denied, ZooError

MOST_AT_ONCE = 4  # Of the programs that are run to their end.
MAX_FILE_MB = 4096
MAX_DESCRIPTORS = 4096


class Programs:
    def __init__(self, hidden: Sequence[Path] = (), *, enforced: bool = True) -> None:
        """Set how programs are confined.

        `hidden` folders are covered, should they lie inside one that every sandbox sees.
        """
        self.enforced = enforced
        self.cgroup = cgroups.claimed()  # Without one, each sandbox is watched.
        self._hidden = [str(path) for path in hidden]
        self._room = asyncio.Semaphore(MOST_AT_ONCE)

    @asynccontextmanager
    async def start(self, program: Program) -> AsyncIterator[Process]:
        async with self._launch(program, piped=True) as guard:
            try:
                yield guard.keeper
            except Exception:
                _raise_if_killed(guard)
                raise
            _raise_if_killed(guard)

    @asynccontextmanager
    async def open(self, program: Program) -> AsyncIterator[Sandbox]:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs:
            ours.setblocking(False)
            async with self._launch(replace(program, command=()), theirs.fileno()) as guard:
                theirs.close()
                if not await asyncio.get_running_loop().sock_recv(ours, PACKET_BYTES):
                    raise ZooError(await last_words(guard.keeper.stdout) or "the sandbox could not be made")
                sandbox = Opened(ours, guard, _environment(program))
                following = asyncio.create_task(sandbox.follow())
                try:
                    yield sandbox
                finally:
                    following.cancel()
                    sandbox.close()

    async def run(self, program: Program, seconds: float, *, input: bytes = b"", keep: int = 20_000) -> Finished:
        output, status = _Ends(keep), None
        async with self._room, self._launch(program) as guard:
            process = guard.keeper
            if input:
                process.stdin.write(input)
            process.stdin.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    status = await _follow(process, output)
            news = [*guard.news(), *(program.proxy.news() if program.proxy else ())]
            return Finished(status, output.text() + "".join(f"\n[{why}]" for why in news))

    @asynccontextmanager
    async def _launch(self, program: Program, stdin: int | None = None, *, piped: bool = False) -> AsyncIterator[Guard]:
        """Start a sandbox. A `piped` one keeps its errors apart from its output, and no disk is watched for it."""
        if not (self.enforced or (piped and program.may_run_unconfined)):
            raise Denied(UNCONFINED)
        async with AsyncExitStack() as stack:
            bound = stack.enter_context(bounded(self.cgroup, program.memory_mb, program.tasks))
            listen_for = stack.enter_context(proxied(program.proxy))
            with os.fdopen(os.memfd_create("program"), "w+") as handover:
                spec = replace(self._spec(program), cgroup=str(bound.cgroup or ""))
                json.dump([list(program.command), spec.to_json(), self.enforced], handover)
                handover.seek(0)
                passed = [handover.fileno(), *([listen_for] if listen_for else [])]
                keeper = await stack.enter_async_context(forked(passed, stdin, merged=not piped))
            guard = Guard(program, bound, keeper, is_shared=not program.command)
            # With no context it is in no soul's lane, where the soul could keep it waiting.
            stack.callback(asyncio.create_task(guard.watch(disks=not piped), context=Context()).cancel)
            yield guard

    def _spec(self, program: Program) -> Spec:
        binds = [*(python_binds() if program.python else system_binds()), *tool_binds()]
        if program.network:
            binds += network_binds()
        binds += [Bind(str(m.source), m.target, m.writable, m.beneath) for m in program.mounts]
        return Spec(
            binds,
            _environment(program),
            program.directory,
            self._hidden,
            scratch_mb=program.scratch_mb,
            memory_mb=0,
            file_mb=MAX_FILE_MB,
            descriptors=MAX_DESCRIPTORS,
            tasks=2 * program.tasks,  # The kernel's backstop between two looks. It does not hold for root.
            files=dict(program.files),
            children=True,
            network=program.network,
            listen=list(program.proxy.addresses if program.proxy else ()),
        )


def _environment(program: Program) -> dict[str, str]:
    path = [os.path.dirname(sys.executable), *PATH] if program.python else PATH
    return {"PATH": ":".join(path), "HOME": "/tmp", "TMPDIR": "/tmp", "LANG": "C.UTF-8", **program.environment}


async def _follow(process: Process, output: "_Ends") -> int:
    while block := await process.stdout.read(1 << 16):
        output.add(block)
    return await process.wait()


def _raise_if_killed(guard: Guard) -> None:
    if news := guard.news():
        raise ZooError("; ".join(news))


class _Ends:
    """The start and the end of a stream of any length."""

    def __init__(self, keep: int) -> None:
        self._half, self._start, self._end, self._size = max(1, keep // 2), b"", b"", 0

    def add(self, block: bytes) -> None:
        room = self._half - len(self._start)
        self._start += block[:room]
        self._end = (self._end + block[room:])[-self._half :]
        self._size += len(block)

    def text(self) -> str:
        lost = self._size - len(self._start) - len(self._end)
        gap = f"\n[{lost:,} bytes left out]\n".encode() if lost else b""
        return (self._start + gap + self._end).decode(errors="replace").replace("\x00", "\ufffd")
