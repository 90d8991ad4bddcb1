"""How a feature declares its control methods, which the operator calls through the control socket."""

from typing import Protocol


class ControlApi(Protocol):
    """A Protocol that extends this one declares methods. Its service subclasses it, and commands call it by name.

    Every command imports these declarations, so they may need nothing but the standard library.
    A parameter named `emit` streams events to the caller.
    """
