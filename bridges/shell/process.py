"""One command in an open sandbox, with Prime's ends of its pipes."""

import asyncio
import fcntl
import os
import secrets
import signal
import socket
import struct
import termios
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress

from bridges.host.sandboxes import Sandbox
from bridges.shell import state
from bridges.shell.hermes_tools import LINE
from bridges.shell.messages import Command
from bridges.shell.output import Output, Tap
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.errors import ZooError

GRACE_SECONDS = 1  # Between SIGTERM and SIGKILL.
WRITE_SECONDS = 10
MAX_REQUEST_BYTES = 1 << 20  # Of a script's call of a tool.
_ROWS, _COLUMNS = 50, 200


class Process:
    def __init__(
        self, sandbox: Sandbox, args: Command, environment: Mapping[str, str], definitions: bytes, mask: Mask
    ) -> None:
        self.id, self.args, self.output = f"proc_{secrets.token_hex(4)}", args, Output(mask)
        self.report, self._requests = bytearray(), bytearray()  # The shell's last state; a script's calls of tools.
        self.seconds_left: float = args.seconds
        self.shown = 0  # How much of the output the model has been given.
        self._matched = 0  # How much of it had come when a watched text was last found.
        self._bell, self._writing = Bell(), asyncio.Lock()
        self._input: int | None = None
        self._taps: list[Tap] = []
        with ExitStack() as theirs:
            try:
                descriptors = self._connect(theirs, definitions)
                self._child = sandbox.spawn(state.command_line(python=args.python), descriptors, environment)
            except BaseException:
                self.close()
                raise
        self._child.status.add_done_callback(self._on_exit)
        self.status: int | None = None

    @property
    def is_over(self) -> bool:
        """Whether it has exited, and nothing that it started still holds its output."""
        return self.status is not None and not self._taps[0].is_open

    @property
    def has_request(self) -> bool:
        return b"\n" in self._requests

    def take_request(self) -> bytes:
        request, _, self._requests[:] = self._requests.partition(b"\n")
        return bytes(request)

    def take_match(self) -> bool:
        """Say whether one of the texts to watch for has come since the last match."""
        end = self.output.end
        start = max(0, len(end) - (self.output.size - self._matched))
        if is_found := any(end.find(text, start) >= 0 for text in self.args.watch):
            self._matched = self.output.size
        return is_found

    def news(self) -> str:
        """Give the output that has come since this was last asked."""
        self._taps[0].drain()
        text, self.shown = self.output.since(self.shown), self.output.size
        return text

    async def wait(self, seconds: float, also: Callable[[], object] = lambda: False) -> bool:
        """Wait for its exit, or for a condition on what it wrote. Say whether one came in time."""
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        while self.status is None and not also():
            if (left := end - loop.time()) <= 0:
                return False
            await self._bell.wait(left)
        return True

    async def kill(self) -> None:
        """Kill it, after a moment in which to remove its lock files."""
        try:
            self._child.signal(signal.SIGTERM)
            await self.wait(GRACE_SECONDS)
        finally:
            self.kill_now()
        await self.wait(GRACE_SECONDS)

    def kill_now(self) -> None:
        self._child.signal(signal.SIGKILL)

    async def write(self, data: bytes) -> None:
        """Write to its standard input, or for a script to the socket on which it awaits a tool's result."""
        async with self._writing:
            loop, rest = asyncio.get_running_loop(), memoryview(data)
            end = loop.time() + WRITE_SECONDS
            while rest:
                if self._input is None:
                    raise ZooError(f"the input of {self.id} is closed")
                try:
                    rest = rest[os.write(self._input, rest) :]
                except BlockingIOError:
                    if loop.time() > end:
                        raise ZooError(f"{self.id} does not read its input; {len(rest):,} bytes are unsent") from None
                    await asyncio.sleep(0.01)
                except OSError:
                    self._close_input()

    async def end_input(self) -> None:
        if self.args.pty:
            await self.write(b"\x04")
        else:
            self._close_input()

    def close(self) -> None:
        self._close_input()
        for tap in self._taps:
            tap.close()

    def _connect(self, theirs: ExitStack, definitions: bytes) -> dict[int, int]:
        """Make its descriptors. The first tap is its output. `theirs` closes the ends that the sandbox gets."""

        def give(descriptor: int) -> int:
            theirs.callback(os.close, descriptor)
            return descriptor

        def tapped(ends: tuple[int, int], take: Callable[[bytes], None]) -> int:
            self._taps.append(Tap(ends[0], take))
            return give(ends[1])

        if self.args.pty:
            ends = os.openpty()
            stdin = stdout = tapped(ends, self._on_output)
            fcntl.ioctl(stdin, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, _COLUMNS, 0, 0))
            self._input = os.dup(ends[0])
        else:
            stdout = tapped(os.pipe(), self._on_output)
            stdin, self._input = os.pipe()
            give(stdin)
            os.set_blocking(self._input, False)
        if not self.args.background:
            self._close_input()
        script = give(os.memfd_create("definitions", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING))
        os.write(script, definitions)
        fcntl.fcntl(script, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE)  # No limit would count more.
        report = tapped(os.pipe(), self._on_report)
        descriptors = {0: stdin, 1: stdout, 2: stdout, state.DEFINITIONS: script, state.REPORT: report}
        if self.args.python:
            ours, line = (end.detach() for end in socket.socketpair())
            descriptors[LINE] = tapped((ours, line), self._on_request)
            self._input = os.dup(ours)
        return descriptors

    def _on_output(self, block: bytes) -> None:
        self.output.add(block)
        self._bell.ring()

    def _on_report(self, block: bytes) -> None:
        self.report += block[: state.MAX_REPORT_BYTES - len(self.report)]

    def _on_request(self, block: bytes) -> None:
        if len(self._requests) <= MAX_REQUEST_BYTES:
            self._requests += block
        elif block.endswith(b"\n"):
            self._requests[-1:] = b"\n"
        self._bell.ring()

    def _on_exit(self, status: asyncio.Future[int]) -> None:
        for tap in self._taps:
            tap.drain()
        for tap in self._taps[1:]:  # The output stays open for what it has left running, which would get SIGPIPE.
            tap.close()
        self._close_input()
        self.output.finish()
        self.status = status.result()
        self._bell.ring()

    def _close_input(self) -> None:
        if self._input is not None:
            with suppress(OSError):
                os.close(self._input)
            self._input = None
