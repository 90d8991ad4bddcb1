"""Looks for inputs that take a parser far longer than their size warrants: a piece of a seed, said many times over."""

import signal
import time
from contextlib import contextmanager
from typing import NamedTuple

FIRST_SIZE = 8 << 10
MOST_SECONDS = 2.0  # Of CPU, for one input.
STALL_SECONDS = 20.0
_PAIRS = [(b"[", b"]"), (b'{"a":', b"}"), (b"{a=", b"}"), (b"(", b")"), (b"<a>", b"</a>"), (b"*a ", b" a*")]


class Slow(BaseException):
    """No boundary in a parser catches it."""


class Pump(NamedTuple):
    head: bytes
    piece: bytes
    closer: bytes
    tail: bytes

    def to(self, size):
        times = max(1, (size - len(self.head + self.tail)) // len(self.piece + self.closer))
        return self.head + self.piece * times + self.closer * times + self.tail


@contextmanager
def within(seconds):
    def stop(*_):
        raise Slow(f"it takes over {seconds:g} s of CPU")

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def pump_of(target, random):
    seed = random.choice(target.seeds)
    at = random.randint(0, len(seed))
    words = [random.choice(target.words or [b"a"]) for _ in range(2)]
    near = seed[at : at + random.choice([1, 1, 2, 3, 6, 12, 40])] or b" "
    mark = random.choice(b" \n1a.:-").to_bytes()
    piece, closer = random.choice([(near, b""), (words[0], b""), (words[0] + mark, b""), (b"".join(words), b"")])
    if random.random() < 0.2:
        piece, closer = random.choice([*_PAIRS, (mark, b""), (mark, b""), words])
    head = seed[:at] + random.choice([b"", b"", words[1]])
    return Pump(head, piece, closer, random.choice([seed[at:], seed[at:], b""]))


def inputs(target, pump):
    """Ever larger ones, while the caller's time for each grows steeply or would stall Prime at the largest size."""
    size, last = min(FIRST_SIZE, target.size), 0.0
    while True:
        began = time.process_time()
        yield pump.to(size)
        spent, left = time.process_time() - began, target.size / size
        is_steep = (not last or spent > 8 * last) and spent * left**2 > MOST_SECONDS
        if left <= 1 or not (is_steep or spent * left > STALL_SECONDS):
            return
        size, last = min(4 * size, target.size), spent
