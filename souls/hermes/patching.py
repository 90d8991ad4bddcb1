"""Applies a model's edits to text, by Hermes' fuzzy matching and its parser of V4A patches. No I/O."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from tools import fuzzy_match, patch_parser

from zoolib.diffs import LineMatcher
from zoolib.errors import ZooError
from zoolib.text import cut, plain_lines

MAX_HINTED_CHARS = 500_000  # Of a file in which the nearest lines to a miss are looked for.
MAX_HINTS = 8  # Of one hunk. The innermost count.
_DIFF_HEAD = re.compile(r"\A(?:(?:--- /dev/null|\+\+\+ \S+|@@.*)?\n)++")
_STARS = "\0"  # Stands for *** in a patch's own lines, where Hermes' parser would take it for a marker.


@dataclass(frozen=True)
class Hunk:
    hints: list[str]  # Stacked, as a class and then its method.
    lines: list[tuple[str, str]]  # Each after its mark, which is " ", "-" or "+".
    start: int = 0  # Its first line in the new text, from 1, if a header gives that in place of a hint.

    def without(self, mark: str) -> list[str]:
        return [line for its, line in self.lines if its != mark]


@dataclass(frozen=True)
class Operation:
    kind: Literal["add", "update", "delete", "move"]
    path: str
    to: str
    hunks: list[Hunk]


def replaced(text: str, old: str, new: str, everywhere: bool) -> str:
    """Replace `old`, which may differ from the text in white space and quotes, but in no word."""
    old, new = plain_lines(old), plain_lines(new)
    if not old or old == new:
        raise ZooError("old_string is empty, or the same as new_string")
    if (count := text.count(old)) > 1 and not everywhere:
        lines = (str(text.count("\n", 0, found.start()) + 1) for found in list(re.finditer(re.escape(old), text))[:8])
        raise ZooError(f"old_string has {count} matches, at lines {', '.join(lines)}; give more of it, or replace_all")
    if count:  # Hermes would turn each `\t` in the new text into a tab.
        return text.replace(old, new)
    if (by_lines := _lines_replaced(text, old, new, everywhere)) is not None:
        return by_lines
    if "\\n" in old and "\\n" in new and _loosely(old.replace("\\n", " ").replace("\\t", " ")) in _loosely(text):
        raise ZooError("old_string has a backslash and an n where the file has a line break; send real line breaks")
    edited, _, _, error = fuzzy_match.fuzzy_find_and_replace(text, old, new, everywhere)
    if error:
        raise ZooError(f"{error}{_nearest(old, text) if error.startswith('Could not') else ''}")
    return str(edited)


def _lines_replaced(text: str, old: str, new: str, everywhere: bool) -> str | None:
    """Replace whole lines that are spaced otherwise, if there are any. Hermes would shift all as it does the first."""
    if not old.strip() or (new and old.endswith("\n") != new.endswith("\n")):
        return None
    lines, olds, news = text.split("\n"), old.removesuffix("\n").split("\n"), new.removesuffix("\n").split("\n")
    news = [] if old.endswith("\n") and not new else news
    if not (places := _matches(lines, olds, _spaced_once)):
        return None
    if places[1:] and not everywhere:
        raise ZooError(f"old_string has {len(places)} matches; give more of it, or replace_all")
    marked, edited, end = list[tuple[str, str]](), list[str](), 0
    for kind, a, b, c, d in LineMatcher(olds, news).get_opcodes():
        marked += [(" " if kind == "equal" else "-", line) for line in olds[a:b]]
        marked += [("+", line) for line in news[c:d] if kind != "equal"]
    for at in places:
        if at >= end:
            edited += [*lines[end:at], *_fitted(Hunk([], marked), lines[at : (end := at + len(olds))])]
    return "\n".join(edited + lines[end:])


def parse(untrusted_patch: str) -> list[Operation]:
    found, error = patch_parser.parse_v4a_patch(_for_hermes(plain_lines(untrusted_patch)))
    if error or not found:
        raise ZooError(error or "the patch has no line like `*** Update File: PATH`")
    return [Operation(op.operation.value, op.file_path, op.new_path or "", list(map(_hunk, op.hunks))) for op in found]


def with_hunks(text: str, hunks: list[Hunk]) -> str:
    """Apply hunks to whole lines. Hermes would also match a part of a line, and takes no hint to tell places apart."""
    lines, cursor = text.removesuffix("\n").split("\n") if text else [], 0
    for number, hunk in enumerate(hunks, 1):
        old, new = hunk.without("+"), hunk.without("-")
        try:
            at = min(hunk.start - 1, len(lines)) if hunk.start and not old else _place(lines, old, hunk.hints, cursor)
            if old == new:
                new = lines[at : at + len(old)]
            elif (there := lines[at : at + len(old)]) != old:
                new = _fitted(hunk, there)
        except ZooError as error:
            raise ZooError(f"hunk {number}: {error}") from None
        lines[at : at + len(old)], cursor = new, at + len(new)
    return "\n".join(lines) + ("\n" if lines and (text.endswith("\n") or not text) else "")


def _place(lines: list[str], old: list[str], hints: list[str], cursor: int) -> int:
    """Find where a hunk starts: at its only match, or else the first after its hint, or the one after the last hunk."""
    hinted = _hinted(lines, hints)
    hinted = [at for at in hinted if at >= cursor] or hinted
    if not old:
        if hints and len(hinted) != 1:
            raise ZooError(f"it only adds, and {len(hinted)} lines hold its @@ hint; give lines of context")
        return hinted[0] + 1 if hints else len(lines)
    for key in (str, _loosely):
        if places := _matches(lines, old, key):
            break
    else:
        missed = _nearest("\n".join(old), "\n".join(lines))
        raise ZooError(f"its lines of context and its removed lines are not in the file{missed}")
    if len(hinted) == 1 and (after := [at for at in places if at + len(old) > hinted[0]]):
        return after[0]
    if len(places := [at for at in places if at >= cursor] or places) > 1:
        raise ZooError(f"it fits {len(places)} places; give more lines of context, or `@@ a line above it`")
    return places[0]


def _hinted(lines: list[str], hints: list[str]) -> list[int]:
    """Find the lines that the last hint names. Each hint is first looked for under the one before it."""
    found = list[int]()
    for hint in hints:
        holding = [at for at, line in enumerate(lines) if hint in line]
        whole_words = re.compile(rf"(?<!\w){re.escape(hint)}(?!\w)")
        holding = [at for at in holding if whole_words.search(lines[at])] or holding
        if len(found) == 1:
            holding = _under(lines, found[0], holding) or holding
        found = [at for at in holding if lines[at].strip() == hint] or holding
    return found


def _under(lines: list[str], head: int, places: list[int]) -> list[int]:
    """Keep the places in the block that a line heads. If it indents none, as a heading does, keep the next place."""
    worded = [at for at in range(head + 1, len(lines)) if re.match(r"\s*\w", lines[at])]
    end = next((at for at in worded if len(_indent(lines[at])) <= len(_indent(lines[head]))), len(lines))
    later = [at for at in places if at > head]
    return later[:1] if worded[:1] == [end] else [at for at in later if at < end]


def _matches(lines: list[str], old: list[str], key: Callable[[str], str]) -> list[int]:
    keys, wanted = list(map(key, lines)), list(map(key, old))
    return [at for at, first in enumerate(keys) if first == wanted[0] and keys[at : at + len(old)] == wanted]


def _fitted(hunk: Hunk, there: list[str]) -> list[str]:
    """Give a hunk's new lines for a place that is spaced otherwise. Context stays as the file has it."""
    indents = defaultdict[str, set[str]](set)  # The file's, by the hunk's.
    for mine, its in zip(hunk.without("+"), there, strict=True):
        if mine.strip():
            indents[_indent(mine)].add(_indent(its))
    olds, new = iter(there), []
    for mark, line in hunk.lines:
        if mark == "+":
            nearest = max((each for each in indents if line.startswith(each)), key=len, default=None)
            if nearest is None or not line.strip():
                new.append(line)
            elif len(indents[nearest]) == 1:
                new.append(min(indents[nearest]) + line[len(nearest) :])
            else:
                raise ZooError("it indents lines alike that the file does not; give them as the file has them")
        elif mark == " ":
            new.append(next(olds))
        else:
            next(olds)
    return new


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _spaced_once(line: str) -> str:
    return " ".join(line.split())


def _loosely(line: str) -> str:
    return _spaced_once(fuzzy_match._unicode_normalize(line))


def _nearest(old: str, text: str) -> str:
    lines = len(text) <= MAX_HINTED_CHARS and fuzzy_match.find_closest_lines(old, text)
    return f". The nearest lines:\n{cut(lines, 2000)}" if lines else ". Read the file again."


def _hunk(parsed: Any) -> Hunk:
    hints = list(filter(None, (parsed.context_hint or "").strip().split("\0")))
    lines = [(line.prefix, line.content.replace(_STARS, "***")) for line in parsed.lines]
    numbers = re.fullmatch(r"-[\d,]+ \+(\d{1,9})[\d,]*", "".join(hints[-1:]))
    return Hunk([], lines, int(numbers[1])) if numbers else Hunk(hints, lines)


def _for_hermes(patch: str) -> str:
    """Rewrite what models write, after OpenAI's form of V4A, and Hermes' parser would drop or take for context."""
    lines, moves, path = list[str](), list[str](), ""
    patch = re.sub(r"(?ms)^(\*\*\* *Add File:[^\n]*\n)(.*?)(?=^\*\*\* *(?:\w+ File:|End )|\Z)", _all_added, patch)
    for line in re.sub(r"(?<!\n)\n\n+(?=\*\*\*|@@|\Z)", "\n", patch.rstrip("\n")).split("\n"):
        if found := re.match(r"\*\*\* *Move to: *(.+)", line):
            if not path:
                raise ZooError("`*** Move to:` must follow a line like `*** Update File: PATH`")
            moves.append(f"*** Move File: {path} -> {found[1]}")
        elif found := re.match(r"\*\*\* *(?:\w+ File:(.*)|End Patch|Begin Patch)", line):
            if moves and lines[-1].endswith(path) and lines[-1].startswith("***"):  # It is moved, and not edited.
                lines.pop()
            lines += [*moves, line]
            moves, path = [], (found[1] or "").strip()
        elif line.startswith("@@"):
            # Hermes would keep only the last of stacked hints, so they become one, parted by NULs.
            outer = lines.pop()[3:-3].split("\0") if lines and lines[-1].startswith("@@") else []
            hints = [*outer, line[2:].partition("@@")[0].strip()][-MAX_HINTS:]
            lines.append("@@ " + "\0".join(hints) + " @@")
        elif line.strip() != "*** End of File" or line[0] == " ":
            lines.append(line.replace("***", _STARS) or " ")
    return "\n".join([*lines, *moves])


def _all_added(found: re.Match[str]) -> str:
    """Give each line of a new file its `+`. Without, one that starts with a dash or a space would lose that or go."""
    body = found[2].rstrip("\n")
    marks = [line[0] for line in _DIFF_HEAD.sub("", body).split("\n") if line]
    is_marked = 2 * marks.count("+") >= len(marks)  # Else its few plus signs are text.
    body = _DIFF_HEAD.sub("", body) if is_marked else body
    lines = (line if is_marked and line.startswith(("+", "\\ No newline")) else f"+{line}" for line in body.split("\n"))
    return found[1] + "".join(f"{line}\n" for line in lines if body)
