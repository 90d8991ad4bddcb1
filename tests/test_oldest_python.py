"""Debian 12 has Python 3.11.2, whose faults a later 3.11 does not show."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_nothing_is_raised_in_an_except_star():
    """It would come out wrapped in a group, past the handler that waits for it."""
    files = [
        file
        for top in ("prime", "souls", "bridges", "bus", "identities", "zoolib")
        for file in (ROOT / top).rglob("*.py")
    ]
    raising = [
        f"{file}:{node.lineno}"
        for file in files
        if "except*" in (source := file.read_text())
        for block in ast.walk(ast.parse(source))
        if isinstance(block, ast.TryStar)
        for handler in block.handlers
        for node in ast.walk(handler)
        if isinstance(node, ast.Raise) and node.exc
    ]
    assert files and raising == []
