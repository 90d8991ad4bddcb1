"""Lets a script of `execute_code` call the soul's tools: `from hermes_tools import read_file`, or any other.

The sandbox gets this file as text, and runs it with the Python that it has. A call is one line of JSON on a socket.
Prime only hands that line to the soul, which runs the tool as it would for the model.
"""

from __future__ import annotations

import json
import linecache
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from io import BufferedReader
from shlex import quote as shell_quote
from typing import Any

LINE = 102  # The socket's descriptor.
_USUAL = ["terminal", "read_file", "write_file", "patch", "search_files", "web_search", "web_extract"]
__all__ = ["json_parse", "retry", "shell_quote", *_USUAL]  # noqa: PLE0604

json_parse = partial(json.loads, strict=False)
_one_at_a_time = threading.Lock()


def retry(act: Callable[[], Any], max_attempts: int = 3, delay: float = 2) -> Any:
    """Call a function until it raises nothing, waiting twice as long after each failure."""
    for attempt in range(max_attempts - 1):
        with suppress(Exception):
            return act()
        time.sleep(delay * 2**attempt)
    return act()


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_"):
        raise AttributeError(name)
    return partial(_call, name)


@cache
def _replies() -> BufferedReader:
    return open(LINE, "rb", closefd=False)


def _call(tool: str, /, *positional: object, **named: object) -> Any:
    request = json.dumps({"tool": tool, "positional": positional, "named": named}, default=os.fspath)
    with _one_at_a_time:
        with open(LINE, "w", closefd=False) as line:
            line.write(f"{request}\n")
        reply = json.loads(_replies().readline())
    if "refusal" in reply:
        raise RuntimeError(reply["refusal"])
    return reply["result"]


def _main() -> None:
    """Run the script that Prime has put into the environment."""
    os.set_inheritable(LINE, False)
    source, script = os.environ.pop("ZOO_COMMAND"), type(sys)("__main__")
    linecache.cache["script.py"] = (len(source), None, source.splitlines(True), "script.py")
    sys.modules["__main__"] = script
    try:
        exec(compile(source, "script.py", "exec", dont_inherit=True), vars(script))
    except Exception as error:  # noqa: BLE001 - The script's boundary.
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        sys.exit(1)
