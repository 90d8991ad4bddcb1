"""Checks a grant of files, which names folders as "ro" or "rw". It does no I/O.

Whether a folder of that name exists is for the settings to say.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator

from zoolib.folder import split

ROOTS = ("wiki", "store", "reference")  # The Zoo's own.
READ_ONLY_ROOTS = ("reference",)


def _check_scope(scope: dict[str, str]) -> dict[str, str]:
    for name, mode in scope.items():
        root = name.split("/")[0]
        if root in ("", ".") or root.startswith("~"):
            raise ValueError(
                f"{name[:80]!r} must start with a folder's name, like wiki; `zoo folders add` names a path"
            )
        if ".." in name.split("/"):
            raise ValueError(f"{name!r} may not contain '..'")
        if mode == "rw" and root in READ_ONLY_ROOTS:
            raise ValueError(f'{root} is read-only; grant it as "ro"')
    return {"/".join(split(name)): mode for name, mode in scope.items()}


Scope = Annotated[dict[str, Literal["ro", "rw"]], AfterValidator(_check_scope)]


def mode_of(scope: Mapping[str, str], path: str) -> str | None:
    """Return the widest mode among the granted folders that contain `path`."""
    steps = split(path)
    modes = [mode for name, mode in scope.items() if steps[: name.count("/") + 1] == name.split("/")]
    return max(modes, default=None)
