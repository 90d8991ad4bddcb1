"""Checks a grant of files, which names folders as "ro" or "rw". It does no I/O."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator

from bridges.host.paths import Roots
from zoolib.errors import suggestion
from zoolib.folder import Folder, split

ROOTS = ("wiki", "store", "reference")
READ_ONLY_ROOTS = ("reference",)


def _check_scope(scope: dict[str, str]) -> dict[str, str]:
    for name, mode in scope.items():
        root = name.split("/")[0]
        if root not in ROOTS:
            raise ValueError(f"there is no folder {root!r}. {suggestion(root, ROOTS)}")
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


def granted_folders(roots: Roots) -> dict[str, Folder]:
    """Return the top folders, by the names that grants use."""
    shared = {name: Folder(roots.shared_rw / name) for name in ("wiki", "store")}
    return shared | {"reference": Folder(roots.shared_ro)}
