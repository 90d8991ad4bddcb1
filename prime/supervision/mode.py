"""The flags of `zoo up`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mode:
    sandboxed: bool = True
    all: bool = False
