"""Mermaid flowcharts. A label can hold any text, and stays a label."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from zoolib.text import one_line

MOST_EDGES = 300  # Mermaid refuses more than 500.


class Edge(NamedTuple):
    source: str
    label: str
    target: str
    to_thing: bool = False  # To a folder, a host or a power, and not to a soul.


def flowchart(edges: Iterable[Edge]) -> str:
    """Draw the edges in a fenced block. Nodes get numbers for ids, since a name such as `end` is a keyword."""
    ids: dict[tuple[str, bool], str] = {}

    def id_of(name: str, is_thing: bool) -> str:
        return ids.setdefault((name, is_thing), f"n{len(ids)}")

    drawn = list(edges)
    lines = [
        f"{id_of(e.source, False)} -->|{_label(e.label)}| {id_of(e.target, e.to_thing)}" for e in drawn[:MOST_EDGES]
    ]
    nodes = [f"{id}[{_label(name)}]" if is_thing else f"{id}([{_label(name)}])" for (name, is_thing), id in ids.items()]
    rest = f"\n\n{len(drawn) - MOST_EDGES:,} more lines were left out." if len(drawn) > MOST_EDGES else ""
    return "\n  ".join(["```mermaid\nflowchart LR", *nodes, *lines]) + f"\n```{rest}" if drawn else "Nothing to draw."


def _label(untrusted: str) -> str:
    plain = re.sub(r"[^\w ./,-]", lambda found: f"#{ord(found[0])};", one_line(untrusted, 80))
    return f'"{plain or "-"}"'
