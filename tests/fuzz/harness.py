"""The table of targets, and what is asked of each.

A target gives one untrusted value to a parser, asserts the properties of that parser, and returns what the Zoo would
go on to store or send. Whatever the input, it returns something that every wire can carry, or refuses in a few words.
"""

import asyncio
import atexit
import importlib
import json
import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgpack

from identities.keys import Key
from zoolib.errors import MAX_MESSAGE_CHARS, ZooError
from zoolib.text import parse_json

NOW = 1767225600
OURS, THEIRS = Key(b"\1" * 32), Key(b"\2" * 32)


def text(data):
    return data.decode(errors="replace")


def any_json(data):
    """With NaN, huge numbers and halves of surrogate pairs, which a lenient reader lets through."""
    return json.loads(data)


def plain_json(data):
    """For a parser that is only ever given what `parse_json` has passed."""
    return parse_json(data)


@dataclass(frozen=True)
class Target:
    name: str
    function: Callable
    form: Callable  # From bytes to the function's argument.
    seeds: list[bytes]
    words: list[bytes]
    raises: type | tuple[type, ...]
    size: int  # The most bytes that can reach the parser.

    def attempt(self, data):
        """What the parser made of it, or None if it refused. Any error that leaves here is a find."""
        try:
            value = self.form(data)
        except (ValueError, RecursionError, ZooError):
            return None
        logging.getLogger().addHandler(logged := _Faults())
        try:
            result = self.function(value)
        except self.raises as refusal:
            assert 0 < len(str(refusal)) <= MAX_MESSAGE_CHARS, "the refusal is empty, or repeats a long input"
            _carry(str(refusal))
            result = None
        finally:
            logging.getLogger().removeHandler(logged)
        if logged.errors:
            raise logged.errors[0]
        _carry(result)
        return result


class _Faults(logging.Handler):
    """A boundary logs the errors that it catches, and here each is a find."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.errors = []

    def emit(self, record):
        self.errors.append(record.exc_info[1] if record.exc_info else AssertionError(record.getMessage()))


def _carry(value):
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    msgpack.packb(value)


_TARGETS = {}


def target(form, *seeds, words="", raises=ZooError, size=64 << 10):
    """A seed is bytes, text or a JSON value, and must be accepted. `words` is a list, or text split at spaces."""

    def register(function):
        name = function.__name__.replace("_", "-")
        assert name not in _TARGETS
        dictionary = map(as_bytes, words.split() if isinstance(words, str) else words)
        _TARGETS[name] = Target(name, function, form, [*map(as_bytes, seeds)], [*dictionary], raises, size)
        return function

    return register


def targets():
    for file in sorted(Path(__file__).with_name("targets").glob("*.py")):
        importlib.import_module(f"tests.fuzz.targets.{file.stem}")
    return _TARGETS


def as_bytes(value):
    return value if isinstance(value, bytes) else (value if isinstance(value, str) else json.dumps(value)).encode()


@cache
def _scratch():
    atexit.register((folder := tempfile.TemporaryDirectory(prefix="zoo-fuzz-")).cleanup)
    return Path(folder.name)


def scratch(name, files=None):
    """A folder that lasts as long as the process, with these files written into it."""
    (folder := _scratch() / name).mkdir(parents=True, exist_ok=True)
    for path, content in (files or {}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


@cache
def _loop():
    atexit.register((loop := asyncio.new_event_loop()).close)
    return loop


def run(coroutine):
    return _loop().run_until_complete(coroutine)
