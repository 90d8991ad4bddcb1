"""What makes a long-lived process of ours quick to start."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector away from the imports at a process's start, whose objects live for ever.

    That saves a quarter of their time, and in a fork a collection would write to, and so copy, every shared page.
    """
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # Its optional command line loads rich and pygments.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
