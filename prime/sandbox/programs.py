"""Runs programs, each in a fresh sandbox. This is the `Sandboxes` of `bridges.host.sandboxes`."""

import asyncio
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from pathlib import Path

from bridges.host.sandboxes import UNCONFINED, Finished, Program
from prime.sandbox.spec import Bind, Spec, network_binds, package_folder, python_binds, system_binds
from zoolib.aio import first
from zoolib.errors import Denied

MAX_LINE_BYTES = 8 << 20
MOST_AT_ONCE = 4  # Of the programs that are run to their end.
GRACE_SECONDS = 5
LOOK_SECONDS = 0.1
FILLED = "\n[half of the free space on its disk went while it ran, so it was killed]"
# -I and -S keep the environment and site-packages out, which also makes the start quick.
_BOOT = "import sys; sys.path.append(sys.argv.pop()); from prime.sandbox.init import main; main(*sys.argv[1:])"


class Programs:
    def __init__(self, hidden: Sequence[Path] = (), *, enforced: bool = True) -> None:
        """Set how programs are confined.

        `hidden` folders are covered, should they lie inside one that every sandbox sees.
        """
        self.enforced = enforced
        self._hidden = [str(path) for path in hidden]
        self._room = asyncio.Semaphore(MOST_AT_ONCE)

    @asynccontextmanager
    async def start(self, program: Program, *, stderr: int = PIPE) -> AsyncIterator[Process]:
        if not self.enforced:
            raise Denied(UNCONFINED)
        with os.fdopen(os.memfd_create("program"), "w+") as handover:
            json.dump([list(program.command), self._spec(program).to_json()], handover)
            handover.seek(0)
            arguments = map(str, (os.getpid(), handover.fileno(), package_folder("prime").parent))
            keeper = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT, *arguments),
                stdin=PIPE,
                stdout=PIPE,
                stderr=stderr,
                env={},
                pass_fds=[handover.fileno()],
                start_new_session=True,
                limit=MAX_LINE_BYTES,
            )
        try:
            yield keeper
        finally:
            await _end(keeper)

    async def run(self, program: Program, seconds: float, *, input: bytes = b"", keep: int = 20_000) -> Finished:
        output, status = _Ends(keep), None
        written = [mount.source for mount in program.mounts if mount.writable]
        async with self._room, self.start(program, stderr=STDOUT) as process:
            assert process.stdin
            if input:
                process.stdin.write(input)
            process.stdin.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    # With no context it is in no soul's lane, where the soul could keep it waiting.
                    guard = asyncio.create_task(_guard_disks(written), context=Context())
                    status = await first(_follow(process, output), guard)
                    if status is None:  # Nothing reads its output any more, so the note comes last.
                        return Finished(128 + signal.SIGKILL, output.text() + FILLED)
        return Finished(status, output.text())

    def _spec(self, program: Program) -> Spec:
        binds = list(python_binds() if program.python else system_binds())
        if program.network:
            binds += network_binds()
        binds += [Bind(str(m.source), m.target, m.writable, m.beneath) for m in program.mounts]
        path = ["/usr/local/bin", "/usr/bin", "/bin"]
        if program.python:
            path.insert(0, os.path.dirname(sys.executable))
        environment = {"PATH": ":".join(path), "HOME": "/tmp", "TMPDIR": "/tmp", "LANG": "C.UTF-8"}
        return Spec(
            binds,
            environment | dict(program.environment),
            program.directory,
            self._hidden,
            scratch_mb=program.scratch_mb,
            memory_mb=program.memory_mb,
            children=True,
            network=program.network,
        )


async def _follow(process: Process, output: "_Ends") -> int:
    while process.stdout and (block := await process.stdout.read(1 << 16)):
        output.add(block)
    return await process.wait()


async def _guard_disks(folders: Sequence[Path]) -> None:
    """Returns once half of the room on one of their disks has gone. The kernel bounds each file, but not their sum."""
    at_first: list[int] = []
    while True:
        with suppress(OSError):  # A folder has gone, which the program finds out by itself.
            now = await asyncio.to_thread(_room, folders)
            at_first = at_first or now
            if any(left < before / 2 for left, before in zip(now, at_first, strict=True)):
                return
        await asyncio.sleep(LOOK_SECONDS)


def _room(folders: Sequence[Path]) -> list[int]:
    return [free for disk in map(os.statvfs, folders) for free in (disk.f_bavail, disk.f_favail)]


async def _end(keeper: Process) -> None:
    """End a sandbox and wait for it.

    Asked to end, the keeper kills pid 1 and waits for it, and pid 1 is the last to go.
    """
    for stop in (keeper.terminate, keeper.kill):
        with suppress(ProcessLookupError):
            stop()
        with suppress(TimeoutError):
            # In a cancelled task, `asyncio.timeout` raises no TimeoutError before Python 3.11.3.
            ended = asyncio.gather(keeper.wait(), _drain(keeper.stdout), _drain(keeper.stderr))
            await asyncio.wait_for(ended, GRACE_SECONDS)
            return


async def _drain(stream: asyncio.StreamReader | None) -> None:
    """Read a pipe to its end, since asyncio reports an exit only then."""
    with suppress(RuntimeError):  # The caller is still reading it.
        while stream and await stream.read(1 << 16):
            pass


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
