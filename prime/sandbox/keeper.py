"""Prime's end of the launcher: has a sandbox's keeper forked, and follows it. `launcher.py` is the other end."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cache
from subprocess import DEVNULL, Popen
from typing import BinaryIO

from bridges.host.sandboxes import Process
from prime.sandbox.spec import package_folder
from zoolib.errors import ZooError

MAX_LINE_BYTES = 8 << 20
GRACE_SECONDS = 5
# -I and -S keep the environment and site-packages out, which also makes the start quick.
_BOOT = "import sys; sys.path.append(sys.argv[1]); from prime.sandbox.launcher import main; main()"


class Keeper(Process, asyncio.Protocol):
    """The process that stays outside a sandbox, and exits as its pid 1 did. As a protocol, it takes the reports."""

    def __init__(self, stdin: asyncio.StreamWriter, stdout: asyncio.StreamReader, stderr: asyncio.StreamReader) -> None:
        self.stdin, self.stdout, self.stderr = stdin, stdout, stderr
        self.pid = 0
        self.returncode: int | None = None
        self._reports = list[str]()
        self._answered, self._ended = asyncio.Event(), asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self._reports += data.decode().splitlines()
        self.pid = int(self._reports[0]) if self._reports[0].isdecimal() else 0
        self._answered.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.returncode = int(self._reports[1]) if self._reports[1:] else -signal.SIGKILL
        self._answered.set()
        self._ended.set()

    async def started(self) -> None:
        await self._answered.wait()
        if not self.pid:
            raise ZooError(f"the sandbox could not be made: {''.join(self._reports) or 'its launcher has ended'}")

    async def wait(self) -> int:
        await self._ended.wait()
        assert self.returncode is not None
        return self.returncode

    def signal(self, number: int) -> None:
        if self.pid and self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def end(self) -> None:
        """End the sandbox and wait for it. On SIGTERM the keeper kills pid 1, which is the last to go, and waits."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(TimeoutError):
                # In a cancelled task, `asyncio.timeout` raises no TimeoutError before Python 3.11.3.
                await asyncio.wait_for(self._end_by(number), GRACE_SECONDS)
                return

    async def _end_by(self, number: int) -> None:
        await self._answered.wait()
        self.signal(number)
        await self.wait()


@asynccontextmanager
async def forked(passed: Sequence[int], stdin: int | None = None, *, merged: bool = False) -> AsyncIterator[Keeper]:
    """Give a keeper that ends with the block. `passed` follows its standard streams to `init.main`.

    `stdin` takes the place of a pipe, and with `merged` its errors go to its output.
    """
    with ExitStack() as ours, ExitStack() as theirs:
        source, writer = _pipe(theirs, ours)
        readers, ends = zip(*(_pipe(ours, theirs) for _ in range(3)), strict=True)
        keeper = Keeper(await _writing(writer, ours), *(asyncio.StreamReader(MAX_LINE_BYTES) for _ in range(2)))
        protocols = keeper, *map(asyncio.StreamReaderProtocol, (keeper.stdout, keeper.stderr))
        for protocol, reader in zip(protocols, readers, strict=True):
            await _read_into(protocol, reader, ours)
        reports, output, errors = (end.fileno() for end in ends)
        _order([reports, source.fileno() if stdin is None else stdin, output, output if merged else errors, *passed])
        theirs.close()
        try:
            await keeper.started()
            yield keeper
        finally:
            await keeper.end()


def _pipe(reading: ExitStack, writing: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    reader, writer = os.pipe()
    return reading.enter_context(open(reader, "rb", 0)), writing.enter_context(open(writer, "wb", 0))


async def _read_into(protocol: asyncio.Protocol, pipe: BinaryIO, stack: ExitStack) -> None:
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    stack.callback(transport.close)


async def _writing(pipe: BinaryIO, stack: ExitStack) -> asyncio.StreamWriter:
    loop, unused = asyncio.get_running_loop(), asyncio.StreamReader()
    transport, protocol = await loop.connect_write_pipe(lambda: asyncio.StreamReaderProtocol(unused), pipe)
    stack.callback(lambda: transport.abort() if transport.get_write_buffer_size() else transport.close())
    return asyncio.StreamWriter(transport, protocol, unused, loop)


def _order(descriptors: list[int]) -> None:
    if _launcher()[0].poll() is not None:
        _launcher()[1].close()
        _launcher.cache_clear()
    try:
        socket.send_fds(_launcher()[1], [b"."], descriptors)
    except OSError as error:
        raise ZooError(f"the sandbox could not be made: its launcher takes no order: {error.strerror}") from None


@cache
def _launcher() -> tuple[Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setblocking(False)
    command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT, str(package_folder("prime").parent)]
    with theirs:
        launcher = Popen(command, stdin=theirs.fileno(), stdout=DEVNULL, env={}, start_new_session=True)
    return launcher, ours
