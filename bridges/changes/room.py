"""Decides what the store gives up when it needs room. No I/O."""

from collections.abc import Iterable, Sequence

from bridges.changes.entry import Author
from bridges.changes.store import Usage

ROUTINE_BYTES = 64 << 20  # The share of the files that duties and jobs write. It comes on top of `changes.max_mb`.
SAFE_SECONDS = 86400  # For so long no other task pushes out one that a person asked for.


def beyond_share(tasks: Sequence[Usage]) -> list[str]:
    """Name the oldest routine tasks that only wrote files, once those have outgrown their share. The latest stays."""
    small = [task for task in tasks if task.is_routine and not task.has_commands]
    excess = sum(task.weight for task in small) - ROUTINE_BYTES * 3 // 4
    return first_of(small[:-1], excess) if excess > ROUTINE_BYTES // 4 else []


def dispensable(tasks: Sequence[Usage], author: Author, now: float) -> list[Usage]:
    """List the tasks that may make way for this author's, the first to go first."""
    others = [task for task in tasks if task.task != author.task]
    old = {task for task in others if task.latest < now - SAFE_SECONDS}
    if author.is_routine:
        return [task for task in others if task.is_routine and (not task.has_commands or task in old)]
    return [task for task in others if task.is_routine] + [t for t in others if t in old and not t.is_routine]


def first_of(tasks: Iterable[Usage], weight: int) -> list[str]:
    """Name the first of the tasks that together weigh this much."""
    named = []
    for task in tasks:
        if weight <= 0:
            break
        named.append(task.task)
        weight -= task.weight
    return named
