"""Makes a home from a backup. It is built aside and checked, and appears only if all of it is good."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from bridges.changes.store import note_gap, store_path
from bridges.host.paths import Home
from prime.backup.contents import DATABASE, ROOT_NAMES
from prime.backup.item import LEFT_OUT, Damaged, Item
from prime.backup.report import forget_failures
from prime.home import disks, losses
from prime.home.locks import supervisor_pid
from prime.settings.paths import parse, read, roots_under
from prime.settings.schema import FORMAT
from prime.supervision.fleet import store_pause
from prime.supervision.launch import exclusively
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder, split

_STAGE = Home(Path()).restore_stage.name
_PLACED = "placed"  # In the stage: each path that was made outside it, with a NUL after it.
Source = Callable[[Path], Iterable[Item]]  # It is given a scratch folder.


@dataclass(frozen=True)
class Restored:
    files: int
    old_paths: dict[str, str]
    left_out: dict[str, str] | None  # None if the backup does not say.


def require_empty(home: Home) -> None:
    if supervisor_pid(home):
        raise UsageError(f"a Zoo is running in {home.root}; restore into another home, with --home DIR")
    ours = {home.run, home.restore_stage, *_placed(home)}
    if home.root.exists() and (not home.root.is_dir() or set(home.root.iterdir()) - ours):
        raise UsageError(
            f"{home.root} is not empty; restore into an empty home, with --home DIR, "
            "or put back only its lost settings, keys or database, with --missing"
        )


def restore(home: Home, source: Source, *, keep_paths: bool = False) -> Restored:
    """Make an empty home into the Zoo that the backup holds.

    With `keep_paths` the roots go where the backup's `[paths]` says. Otherwise nothing leaves the home.
    """
    require_empty(home)
    with _stage(home) as stage:
        built = Home(stage / "home")
        built.root.mkdir(0o700)
        files = unpack(source(stage), Folder(built.root, 0o600))
        old_paths = _settle_paths(built, keep_paths)
        left_out = _take_left_out(built)
        if (built.root / DATABASE).exists() or not (built.root / "private" / losses.CHECKPOINT).exists():
            pause(built)  # Else the backup lacks its database, and a new one would hide that.
        note_gap(store_path(roots_under(built, {})))
        if keep_paths:
            _move_out(built, home, old_paths)
        os.sync()
        for name in sorted(os.listdir(built.root), key=lambda name: name == home.settings_file.name):
            os.rename(built.root / name, _note(home, home.root / name))
    home.root.chmod(0o700)
    return Restored(files, old_paths, left_out)


@contextmanager
def _stage(home: Home) -> Iterator[Path]:
    """Give a folder in which to build the home. If the block fails, the home is as it was, down to not existing."""
    new = [folder for folder in (home.run, home.root, *home.root.parents) if not folder.exists()]
    stage = home.restore_stage
    try:
        with exclusively(home):
            require_empty(home)
            # Left by a restore that was killed. What that put outside the home may have come into use since.
            _clear_stage(home, [path for path in _placed(home) if path.parent == home.root])
            stage.mkdir(0o700)
            try:
                yield stage
            finally:
                _clear_stage(home, _placed(home))
    except BaseException:
        if home.run in new:
            (home.run / "up.lock").unlink(missing_ok=True)
        with suppress(OSError):
            for folder in new:
                folder.rmdir()
        raise


def _note(home: Home, path: Path) -> Path:
    """Write down a path before it is made, so that it can be taken back even after a kill."""
    with (home.restore_stage / _PLACED).open("ab", buffering=0) as notes:
        notes.write(os.fsencode(path) + b"\0")
        os.fsync(notes.fileno())
    return path


def _placed(home: Home) -> list[Path]:
    """Return what an unfinished restore has made outside its stage. The settings leave the stage last."""
    if not (home.has_cut_restore() and Home(home.restore_stage / "home").settings_file.exists()):
        return []
    with suppress(FileNotFoundError):
        return [Path(os.fsdecode(path)) for path in (home.restore_stage / _PLACED).read_bytes().split(b"\0")[:-1]]
    return []


def _clear_stage(home: Home, placed: list[Path]) -> None:
    for path in (*reversed(placed), home.restore_stage):
        _remove(path)


def _take_left_out(built: Home) -> dict[str, str] | None:
    try:
        listing = dict(json.loads((built.root / LEFT_OUT).read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError, RecursionError):
        raise Damaged(f"{LEFT_OUT} cannot be read") from None
    (built.root / LEFT_OUT).unlink()
    return {str(name): str(why) for name, why in listing.items()}


def unpack(untrusted_items: Iterable[Item], home: Folder) -> int:
    files, folders = 0, []
    for item in untrusted_items:
        steps = split(item.name)
        if not steps or steps[0] in ("run", "cache", _STAGE):
            raise Damaged(f"it holds {item.name[:200]!r}, which no backup does")
        if item.content is None:
            folders.append(item)
            with home.directory(item.name, create=True):
                continue
        with home.replacing(item.name, sync=False) as file:
            shutil.copyfileobj(item.content, file)
            file.flush()
            _stamp(file.fileno(), item.mode, item)
        files += item.name != LEFT_OUT
    for item in folders:
        with home.directory(item.name) as descriptor:
            _stamp(descriptor, item.mode | 0o700, item)  # We must still be able to move or remove it.
    if not (home.exists("zoo.toml") and home.exists("private/prime.key")):
        raise Damaged("it holds no settings or no keys")
    return files


def _stamp(descriptor: int, mode: int, item: Item) -> None:
    os.fchmod(descriptor, mode)
    with suppress(OverflowError):
        os.utime(descriptor, ns=(item.modified_ns, item.modified_ns))


def _settle_paths(built: Home, keep_paths: bool) -> dict[str, str]:
    """Give the backup's `[paths]`.

    Unless they are kept they are taken out, or the copy would use the original's folders.
    """
    written = parse(text := read(built.settings_file), Path("the backup's zoo.toml"))
    if isinstance(found := written.get("format"), int) and found > FORMAT:
        raise UsageError(f"the backup's zoo.toml has format {found}, but we know only {FORMAT}. Upgrade the Zoo.")
    if "paths" not in written:
        return {}
    if not keep_paths:
        document = tomlkit.parse(text)
        del document["paths"]
        built.settings_file.write_text(tomlkit.dumps(document), encoding="utf-8")
    paths = written["paths"] if isinstance(written["paths"], dict) else {}
    return {key: str(place) for key, place in paths.items() if key in ROOT_NAMES}


def pause(built: Home) -> None:
    """Pause a restored Zoo. The original may still be running, and two copies must never post as one npub."""
    with closing(Database(built.root / DATABASE)) as db:
        store_pause(db)
        forget_failures(db)


def _move_out(built: Home, home: Home, paths: dict[str, str]) -> None:
    roots = vars(roots_under(home, paths))
    moves = {built.root / ROOT_NAMES[key]: roots[key] for key in paths if roots[key] != home.root / ROOT_NAMES[key]}
    moves = {source: target for source, target in moves.items() if source.is_dir()}
    for target in moves.values():
        if disks.is_unmounted(target):
            raise ZooError(f"no disk is mounted at {target}; attach it, or leave out --keep-paths")
        if target.exists() and set(os.listdir(target)) - {"lost+found"}:
            raise UsageError(f"{target} is not empty; move its content away, or leave out --keep-paths")
    for source, target in moves.items():
        if not target.exists():
            _note(home, next(p for p in (*reversed(target.parents), target) if not p.exists()))
            target.mkdir(source.stat().st_mode & 0o777, parents=True)
        for name in os.listdir(source):
            shutil.move(source / name, _note(home, target / name))
        source.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
