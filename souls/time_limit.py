"""Bounds the time that plain Python code may take in the working thread, where no signal can reach it."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from zoolib.errors import ZooError


class _Overtime(BaseException):
    """No `Exception`, since a library would catch that and go on."""


@contextmanager
def time_limit(seconds: float, error: str) -> Iterator[None]:
    """Stop the block after so long, and raise `error`. It must only compute, since it may be stopped anywhere."""
    thread, lock = ctypes.c_ulong(threading.get_ident()), threading.Lock()

    def stop() -> None:
        with lock:
            if not timer.finished.is_set():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Overtime))

    timer = threading.Timer(seconds, stop)
    try:
        try:
            timer.start()
            yield
        finally:
            with lock:
                timer.cancel()
    except _Overtime:
        raise ZooError(error) from None
