"""Puts a home's lost settings, keys, secrets or databases back from a backup, and leaves every other file as it is."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from bridges.changes.store import note_gap, store_path
from bridges.host.paths import Home, Roots
from prime.backup.contents import DATABASE, is_vital
from prime.backup.restore import Source, pause, unpack
from prime.home import disks, losses
from prime.home.locks import supervisor_pid
from prime.settings.paths import SettingsLost, parse, quick_roots, read, read_settings, roots_under
from prime.supervision.launch import exclusively
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder

_CHECKPOINT = f"private/{losses.CHECKPOINT}"


def mend(home: Home, source: Source) -> list[str]:
    """Put back what is lost, and give the names of those files. A database comes back paused."""
    if not home.root.is_dir() or home.has_cut_restore():
        raise UsageError(f"there is no Zoo in {home.root} to mend; leave out --missing")
    with exclusively(home), TemporaryDirectory(dir=home.run) as scratch:
        if supervisor_pid(home):
            raise UsageError(f"a Zoo is running in {home.root}; run `zoo down` first")
        (backup := Home(Path(scratch, "home"))).root.mkdir(0o700)
        items = source(Path(scratch))
        unpack(
            (i for i in items if is_vital(i.name) or i.name.startswith(("kapnet/", _CHECKPOINT))),
            Folder(backup.root, 0o600),
        )
        has_settings = _has_settings(home)
        roots = quick_roots(home) if has_settings else _roots_of_backup(home, backup)
        disks.require(home, roots, ignoring=[n for n, p in vars(roots).items() if _may_be_away(home, n, p)])
        _require_same_zoo(backup, roots)

        names = [str(file.relative_to(backup.root)) for file in sorted(backup.root.glob("*/**/*")) if file.is_file()]
        lacks_kapnet = not any(roots.kapnet.glob("*"))  # Else retired keys may have been deleted on purpose.
        names = [name for name in names if is_vital(name) or (lacks_kapnet and name.startswith("kapnet/"))]
        names = [name for name in names if losses.is_gone(_place(roots, name))]
        if databases := [_place(roots, name) for name in names if name.endswith(".db")]:
            losses.set_aside(roots, databases)
        if DATABASE in names:
            pause(backup)
            if (backup.root / _CHECKPOINT).exists():
                names.insert(0, _CHECKPOINT)
        for name in names:
            _copy(backup.root / name, _place(roots, name))
        if DATABASE in names:
            note_gap(store_path(roots))
        if not has_settings:
            _copy(backup.settings_file, home.settings_file.resolve())
            names.append(home.settings_file.name)
    return names


def _has_settings(home: Home) -> bool:
    try:
        return bool(read_settings(home))
    except SettingsLost:
        return False


def _roots_of_backup(home: Home, backup: Home) -> Roots:
    """Return where the backup's settings put this home's roots, if that is where the keys have been."""
    moved = parse(read(backup.settings_file), Path("the backup's zoo.toml")).get("paths")
    roots = roots_under(home, moved if isinstance(moved, dict) else {})
    if home.known_roots.exists() and not disks.is_known(home, roots, "private"):
        raise UsageError(f"the backup's settings put paths.private at {roots.private}, which this home has not used")
    return roots


def _may_be_away(home: Home, name: str, path: Path) -> bool:
    return name not in disks.VITAL or (path.is_relative_to(home.root) and not path.is_symlink())


def _require_same_zoo(backup: Home, roots: Roots) -> None:
    ours = roots.private / "prime.key"
    if not losses.is_gone(ours) and ours.read_bytes() != (backup.root / "private/prime.key").read_bytes():
        raise ZooError("this is the backup of another Zoo; name one of this home, or restore it into an empty home")


def _place(roots: Roots, name: str) -> Path:
    root, _, path = name.partition("/")
    return Path(getattr(roots, root), path)


def _copy(source: Path, target: Path) -> None:
    for folder in reversed(target.parents):
        if not os.path.lexists(folder):
            folder.mkdir(0o700)
    with source.open("rb") as content, Folder(target.parent, 0o600).replacing(target.name) as file:
        shutil.copyfileobj(content, file)
