"""YAML from outside. Importing this is slow, so do it where the first such file is read."""

from typing import Any

import yaml

from zoolib.errors import ZooError
from zoolib.text import MAX_DEPTH, one_line

MAX_ALIASES = 16  # Each can double the work of reading the text.
MAX_VALUES = 10_000  # PyYAML takes about a second for so many.
MAX_DIGITS = 1000  # Python cannot print a number of some thousand digits.


class _Loader(yaml.SafeLoader):
    _aliases = _values = _depth = 0

    def fetch_flow_collection_start(self, token: Any) -> None:
        """Bound the depth while scanning.

        The scanner reads far ahead of `compose_node`, and in a time that grows with the square of the depth.
        """
        if self.flow_level > MAX_DEPTH:
            raise _too_large()
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._aliases += self.check_event(yaml.AliasEvent)
        self._values += 1
        if self._aliases > MAX_ALIASES:
            raise ZooError(f"YAML with more than {MAX_ALIASES} aliases, which is not read; write the values out")
        if self._values > MAX_VALUES or self._depth > MAX_DEPTH:
            raise _too_large()
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_scalar(self, node: Any) -> Any:
        text = str(super().construct_scalar(node))
        if node.tag.endswith((":int", ":float")) and len(text) > MAX_DIGITS:
            raise ZooError(f"YAML with a number of more than {MAX_DIGITS:,} digits; put it in quotes")
        # PyYAML leaves the two escapes of a surrogate pair apart. This joins them, and trips on a lone one.
        return text.encode("utf-16", "surrogatepass").decode("utf-16")


def _too_large() -> ZooError:
    return ZooError(f"YAML with more than {MAX_VALUES:,} values or {MAX_DEPTH} levels, which is not read")


def parse_yaml(untrusted: str) -> Any:
    """Parse YAML whose size the caller has bounded. An error never quotes the line, which may hold a secret."""
    try:
        return yaml.load(untrusted, _Loader)
    except ZooError:
        raise
    except Exception as error:  # noqa: BLE001 - A wrong tag, as in `!!bool x`, raises whatever its reader trips on.
        mark = getattr(error, "problem_mark", None)
        problem = one_line(getattr(error, "problem", None) or "a value cannot be read")
        if "\u00a0" in untrusted:  # It looks right on the screen, and the parser trips only further on.
            line = untrusted.count("\n", 0, untrusted.index("\u00a0")) + 1
            problem += f". Line {line} has a no-break space (U+00A0); type plain spaces"
        elif isinstance(error, yaml.reader.ReaderError):
            problem = f"it holds the control character U+{error.character:04X}; delete that"
        raise ZooError(f"not valid YAML{f' in line {mark.line + 1}' if mark else ''}: {problem}") from None
