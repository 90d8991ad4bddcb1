"""Files made from the templates in `deploy/`, and putting them in place or taking them away."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from prime.home.machine import as_root, this_command
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder

WRITTEN_BY = "Written by `zoo deploy`, which replaces or removes it. Delete this line to make it yours."
_SHIPPED = Path(__file__).parent / "files"  # In a wheel. A checkout has them at its top.
TEMPLATES = _SHIPPED if _SHIPPED.is_dir() else Path(__file__).parents[2] / "deploy"


@dataclass(frozen=True)
class File:
    path: PurePosixPath  # On the machine that will run the Zoo.
    text: str

    @property
    def mode(self) -> int:
        return 0o755 if self.text.startswith("#!") else 0o644


@dataclass(frozen=True)
class Step:
    action: str  # write, keep or remove.
    place: Path
    file: File


def render(template: str, **values: str) -> str:
    """Fill each `@NAME@`, in one pass. A line that comes out empty is dropped."""
    values["WRITTEN_BY"] = WRITTEN_BY
    lines = (TEMPLATES / template).read_text().splitlines()
    filled = ((line, re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], line)) for line in lines)
    return "".join(f"{new}\n" for old, new in filled if new or not old)


def to_install(files: Iterable[File], root: Path) -> list[Step]:
    steps = []
    for file in files:
        place = _place(file, root)
        if place.is_symlink() or (place.exists() and not _is_ours(place)):
            raise UsageError(f"{place} exists and was not written by `zoo deploy`; move it away. Nothing was changed.")
        same = place.exists() and (place.read_bytes(), place.stat().st_mode & 0o777) == (file.text.encode(), file.mode)
        steps.append(Step("keep" if same else "write", place, file))
    return steps


def to_undo(files: Iterable[File], root: Path) -> list[Step]:
    return [Step("remove", _place(file, root), file) for file in files if _is_ours(_place(file, root))]


def perform(step: Step, root: Path) -> None:
    try:
        if step.action == "write":
            step.place.parent.mkdir(0o755, parents=True, exist_ok=True)
            Folder(step.place.parent).write(step.place.name, step.file.text.encode())
            step.place.chmod(step.file.mode)
        elif step.action == "remove":
            step.place.unlink()
            _remove_own_folders(step.place, root)
    except (OSError, ZooError) as error:
        hint = f". Run {as_root(*this_command(), *sys.argv[1:])}" if "Permission denied" in str(error) else ""
        raise ZooError(f"cannot {step.action} {step.place}: {error}{hint}") from None


def _remove_own_folders(place: Path, root: Path) -> None:
    with suppress(OSError):
        for folder in place.relative_to(root).parents:
            if folder.name not in ("dom0", "zoo"):
                return
            (root / folder).rmdir()


def _place(file: File, root: Path) -> Path:
    return root / file.path.relative_to("/")


def _is_ours(place: Path) -> bool:
    return place.is_file() and not place.is_symlink() and WRITTEN_BY.encode() in place.read_bytes()[:512]
