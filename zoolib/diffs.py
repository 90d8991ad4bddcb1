"""Compares two texts line by line, in a time that grows about as they do."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import pairwise

from zoolib.text import lines_of, visible

CONTEXT = 3
MAX_PAIRS = 40_000  # Of lines that difflib compares. Its time grows at least with their number.
MAX_ROUNDS = 4  # Of splitting. What is still too large then counts as replaced.

Pair = tuple[int, int]  # The places of one line in the old list and in the new.


class LineMatcher(SequenceMatcher[str]):
    """As in a patience diff, long lists are first split at lines that they share, and difflib gets the gaps."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[list[int]] = []
        for a, b in _pairs(self._old, self._new, MAX_ROUNDS):
            if blocks and a - blocks[-1][0] == b - blocks[-1][1] == blocks[-1][2]:
                blocks[-1][2] += 1
            else:
                blocks.append([a, b, 1])
        return [*map(Match._make, blocks), Match(len(self._old), len(self._new), 0)]


def hunks(before: str, after: str) -> Iterator[str]:
    """Give the lines of a unified diff of two texts, without its heading."""
    old, new = lines_of(before), lines_of(after)
    for group in LineMatcher(old, new).get_grouped_opcodes(CONTEXT):
        yield f"@@ -{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])} @@"
        for action, first, last, new_first, new_last in group:
            parts = (
                [(" ", old[first:last])]
                if action == "equal"
                else [("-", old[first:last]), ("+", new[new_first:new_last])]
            )
            for sign, line in ((sign, line) for sign, lines in parts for line in lines):
                yield sign + visible(line.removesuffix("\n"))
                if not line.endswith("\n"):
                    yield "\\ No newline at end of file"


def _range(first: int, last: int) -> str:
    return f"{first + 1}" if last - first == 1 else f"{first + (last > first)},{last - first}"


def _pairs(old: Sequence[str], new: Sequence[str], rounds: int) -> Iterator[Pair]:
    if len(old) * len(new) <= MAX_PAIRS:
        blocks = SequenceMatcher(None, old, new).get_matching_blocks() if old and new else []
        yield from ((a + step, b + step) for a, b, size in blocks for step in range(size))
    elif rounds:
        fixed = _equal_ends(old, new) or _longest_chain(_anchors(old, new))
        for (a, b), (next_a, next_b) in pairwise([(-1, -1), *fixed, (len(old), len(new))]):
            if next_a - a > 1 and next_b - b > 1:
                between = _pairs(old[a + 1 : next_a], new[b + 1 : next_b], rounds - 1)
                yield from ((a + 1 + in_old, b + 1 + in_new) for in_old, in_new in between)
            if next_a < len(old):
                yield next_a, next_b


def _equal_ends(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    shorter = min(len(old), len(new))
    head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - head) if old[~at] != new[~at]), shorter - head)
    return [(at, at) for at in range(head)] + [(len(old) - back, len(new) - back) for back in range(tail, 0, -1)]


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    """Pair the lines that each list has once. With no such line, pair the copies of each line in their order."""
    places = defaultdict[str, tuple[list[int], list[int]]](lambda: ([], []))
    for side, lines in enumerate((old, new)):
        for at, line in enumerate(lines):
            places[line][side].append(at)
    unique = [(a[0], b[0]) for a, b in places.values() if len(a) == len(b) == 1]
    return unique or sorted(pair for a, b in places.values() for pair in zip(a, b, strict=False))


def _longest_chain(pairs: list[Pair]) -> list[Pair]:
    """Give the most pairs that are in order in the new list too."""
    ends: list[Pair] = []  # Of the best chain of each length.
    before: dict[Pair, Pair | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and (earlier := before[chain[-1]]):
        chain.append(earlier)
    return chain[::-1]
