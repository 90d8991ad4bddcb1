"""supervisord's log files. As it comes, it ends when it cannot write them, and takes the whole Zoo with it."""

from contextlib import suppress
from typing import Any, BinaryIO

from supervisor import loggers


class _Lossy(loggers.RotatingFileHandler):  # type: ignore[misc]
    """What a full disk will not take is dropped."""

    stream: BinaryIO

    def emit(self, record: Any) -> None:
        with suppress(OSError):
            if self.stream.closed:  # By a rotation that failed halfway.
                self.stream = open(self.baseFilename, "ab")  # noqa: SIM115 - The handler closes it.
            super().emit(record)

    def handleError(self) -> None:  # Its stock report goes to a file on the same disk.
        pass


def survive_a_full_disk() -> None:
    loggers.RotatingFileHandler = _Lossy
