"""Makes supervisord survive a failed write. As it comes, it would end and take the whole Zoo with it."""

import io
import sys
from contextlib import suppress
from typing import Any, BinaryIO

from supervisor import loggers


class _LossyOutput(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


class _LossyLog(loggers.RotatingFileHandler):  # type: ignore[misc]
    """A log that drops what a full disk will not take."""

    stream: BinaryIO

    def emit(self, record: Any) -> None:
        with suppress(OSError):
            if self.stream.closed:  # By a rotation that failed halfway.
                self.stream = open(self.baseFilename, "ab")  # noqa: SIM115 - The handler closes it.
            super().emit(record)

    def handleError(self) -> None:  # Or each lost line would leave a traceback in boot.log, which is not rotated.
        pass


def survive_a_full_disk() -> None:
    loggers.RotatingFileHandler = _LossyLog
    sys.stdout, sys.stderr = (  # It prints, for one, when a caller hangs up before the answer.
        io.TextIOWrapper(_LossyOutput(number, "w", closefd=False), "utf-8", "backslashreplace", write_through=True)
        for number in (1, 2)
    )
