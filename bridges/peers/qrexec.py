"""Calls the qrexec service: a frame goes out on a line, and a line with the peer's frame comes back."""

import asyncio
from contextlib import suppress

from bridges.peers.frames import MAX_FRAME_BYTES
from identities.nostr.events import Event
from zoolib.errors import ZooError
from zoolib.text import one_line, parse_json, to_json

CLIENT, SERVICE = "qrexec-client-vm", "zoo.Link"
ANSWER_SECONDS = 90  # dom0 may have to start the qube first.
_REFUSED = 126


class Qrexec:
    def __init__(self, qube: str) -> None:
        self._qube = qube
        self._process: asyncio.subprocess.Process | None = None

    async def exchange(self, frame: Event) -> object:
        """Send a frame, and give the answering one, unverified. The call stays open for the next."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                untrusted_line = await self._round_trip(to_json(frame).encode() + b"\n")
            match parse_json(untrusted_line):
                case {"frame": answer}:
                    return answer
                case {"error": str(error)}:
                    raise ZooError(f"{self._qube} says: {one_line(error)}")
            raise ZooError(f"{SERVICE} in {self._qube} does not speak the link's protocol")
        except (TimeoutError, ValueError):
            await self.close()
            raise ZooError(f"{self._qube} gave no usable answer within {ANSWER_SECONDS} s") from None
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(ProcessLookupError):
                process.kill()
            assert process.stdin
            process.stdin.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await process.wait()

    async def _round_trip(self, line: bytes) -> bytes:
        process = self._process = self._process or await self._dial()
        assert process.stdin and process.stdout
        with suppress(ConnectionError):
            process.stdin.write(line)
            await process.stdin.drain()
        if answer := await process.stdout.readline():
            return answer
        if (status := await process.wait()) == _REFUSED:
            raise ZooError(f"dom0 refused {SERVICE} to {self._qube}; allow it in the qrexec policy")
        raise ZooError(f"{SERVICE} in {self._qube} ended with status {status}; check that the service is installed")

    async def _dial(self) -> asyncio.subprocess.Process:
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        try:
            return await asyncio.create_subprocess_exec(
                CLIENT, self._qube, SERVICE, stdin=pipe, stdout=pipe, stderr=nowhere, limit=MAX_FRAME_BYTES
            )
        except OSError as error:
            raise ZooError(f"{CLIENT} cannot be run ({error.strerror}); outside Qubes, link by Nostr") from None
