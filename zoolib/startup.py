"""What makes a process of ours quick to start."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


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


def defer(name: str, **known: object) -> None:
    """Put off a module's import until something asks it for a name other than these."""
    stand_in = sys.modules[name] = ModuleType(name)

    def real(attribute: str) -> object:
        if attribute.startswith("__"):  # As the import system and `inspect` ask of any module.
            raise AttributeError(attribute)
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    vars(stand_in).update(known, __getattr__=real)


def undefer(name: str) -> None:
    """Let later imports have the real module, as a stand-in has no submodules. Whoever holds the stand-in keeps it."""
    if sys.modules[name].__spec__ is None:
        del sys.modules[name]


def command_for(module: str, *arguments: str) -> list[str]:
    """Give the command that runs a module's `main` with these arguments, and starts quicker than `python -m` does."""
    return [sys.executable, "-P", "-m", __name__, module, *arguments]


if __name__ == "__main__":
    with importing():
        program = importlib.import_module(sys.argv[1])
    program.main(*sys.argv[2:])
