"""Runs turns as transactions.

What a turn sends waits until it commits, and its changes to cells are undone if it fails.
"""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_Step = tuple[Callable[..., object], tuple[Any, ...]]


class _Open(threading.local):
    """The transaction of this thread. A turn never awaits, so there is at most one."""

    effects: list[_Step] | None = None
    undoings: list[_Step]


_open = _Open()


def transact(work: Callable[..., T], *args: object) -> T:
    """Do `work` as a transaction. Inside another it joins that one, so an error that is caught there undoes nothing."""
    if _open.effects is not None:
        return work(*args)
    steps: list[_Step] = []
    _open.effects, _open.undoings = steps, []
    try:
        return work(*args)
    except BaseException:
        steps = _open.undoings[::-1]
        raise
    finally:
        _open.effects, _open.undoings = None, []
        for step, arguments in steps:
            step(*arguments)


def on_commit(effect: Callable[..., object], *args: object) -> None:
    """Run `effect` when the current turn commits, or at once outside a turn. It must not raise."""
    if (effects := _open.effects) is None:
        effect(*args)
    else:
        effects.append((effect, args))


def on_rollback(undo: Callable[..., object], *args: object) -> None:
    if _open.effects is not None:
        _open.undoings.append((undo, args))


class Cell(Generic[T]):
    """State that a failed turn leaves as it was. Replace the value; a change inside it is not undone."""

    __slots__ = ("_value",)

    def __init__(self, value: T) -> None:
        self._value = value

    def get(self) -> T:
        return self._value

    def set(self, value: T) -> None:
        on_rollback(setattr, self, "_value", self._value)
        self._value = value
