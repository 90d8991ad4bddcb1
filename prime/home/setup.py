"""Makes a home ready: settings, folders, keys. Whatever is there already is adopted, never overwritten."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from bridges.host.paths import DEFAULT_HOME, Home, Roots
from identities.keys import Key
from identities.keystore import OPERATIONAL, KeyStore
from prime.home import disks, losses
from prime.home.furnish import furnish, share_skills
from prime.settings.load import load
from prime.settings.paths import SettingsLost, keep_copy, read_settings
from prime.settings.schema import FORMAT, Settings
from zoolib.errors import ZooError
from zoolib.folder import Folder
from zoolib.text import counted

QUBES_MEDIA = Path("/media/user")
_PRIME_KEY = "prime.key"

TEMPLATE = f"""\
# The Zoo's settings. Defaults come from the roster, and this file holds your changes.
# `zoo config get souls.scribe` shows what is in force; `zoo reload` applies an edit.
format = {FORMAT}

# For example:
#   [budget]
#   daily_tokens = 500_000
#   [souls.sage]
#   schedule = "daily 06:00"
"""


def qubes_folders(user_home: Path, media: Path) -> dict[str, Path]:
    folders = {
        "kapnet": user_home / ".kapnet",
        "shared_ro": media / "shared-ro",
        "shared_rw": media / "shared-rw",
        "private": media / "private",
        "skills": user_home / ".hermes/skills",
        "fleet_skills": user_home / ".hermes/fleet-skills",
        "learnings": user_home / ".clan/learnings",
    }
    return {name: disks.mounted_elsewhere(folder) or folder for name, folder in folders.items()}


def existing_folders(user_home: Path, media: Path) -> dict[str, Path]:
    """Find the roots that an operator's qube may have before the Zoo arrives."""
    folders = qubes_folders(user_home, media).items()
    return {name: folder for name, folder in folders if (folder / "souls" if name == "skills" else folder).is_dir()}


def use_qubes_folders(home: Home, say: Callable[[str], None], media: Path = QUBES_MEDIA) -> None:
    """Put the roots that have no place yet into a qube's folders.

    Moving one that is in use would leave its keys or its work behind.
    """
    from prime.settings import edit

    write_first_settings(home, say, media)
    paths = load(home).paths
    changes: dict[edit.Key, str] = {}
    for name, folder in qubes_folders(Path.home(), media).items():
        present = getattr(paths.under(home), name)
        if name not in paths.model_fields_set and not present.exists():
            changes["paths", name] = str(folder)
        elif present != folder:
            say(f"paths.{name} stays at {present}. To use {folder}, move it there and set paths.{name}.")
    if changes:
        edit.change(home, changes)


def write_first_settings(home: Home, say: Callable[[str], None], media: Path = QUBES_MEDIA) -> None:
    home.root.mkdir(0o700, parents=True, exist_ok=True)
    home.run.mkdir(0o700, exist_ok=True)
    if not read_settings(home):
        _write_template(home, say, media)


def accept_loss(home: Home, say: Callable[[str], None], media: Path = QUBES_MEDIA) -> None:
    """Let the next `initialise` make anew the settings, or any other vital file, that the home has lost."""
    try:
        write_first_settings(home, say, media)
    except SettingsLost:
        _write_template(home, say, media)
        say("The settings are the defaults again. See `zoo caps` for what each soul now holds.")
    roots = load(home).paths.under(home)
    if lost := losses.find(roots):
        names = ", ".join(file.name for file in lost)
        say(f"Going on without {names}. What was left is in {losses.set_aside(roots, lost)}.")


def _write_template(home: Home, say: Callable[[str], None], media: Path) -> None:
    adopted = existing_folders(Path.home(), media) if home == Home.at(DEFAULT_HOME) else {}
    for name, folder in adopted.items():
        say(f"Adopting {folder} as paths.{name}; nothing in it is overwritten.")
    paths = "".join(f"{name} = {json.dumps(str(path), ensure_ascii=False)}\n" for name, path in adopted.items())
    file = home.settings_file.resolve()
    Folder(file.parent, 0o600).write(file.name, (TEMPLATE + (paths and f"\n[paths]\n{paths}")).encode())


def initialise(
    home: Home, say: Callable[[str], None], media: Path = QUBES_MEDIA, *, new_disk: bool = False
) -> Settings:
    """Make whatever the home lacks, and give its settings.

    With `new_disk`, a root that seems to be away is started afresh.
    """
    write_first_settings(home, say, media)
    settings = load(home, text := read_settings(home))
    keep_copy(home, text)
    roots = settings.paths.under(home)
    away = {} if new_disk else disks.away(home, roots)
    if not new_disk:
        disks.require(home, roots)
    disks.require_open(roots)
    losses.require_whole(roots)
    try:
        _fill(roots, settings, away, say)
    except (OSError, ZooError):
        disks.require_open(roots, [name for name in vars(roots) if name not in (*away, "shared_ro")])
        raise
    disks.remember(home, roots, vars(roots).keys() - away.keys())
    return settings


def _fill(roots: Roots, settings: Settings, away: Mapping[str, Path], say: Callable[[str], None]) -> None:
    _make_folders(roots, away)
    losses.remember(roots)
    _make_keys(roots, settings, say)
    for soul in settings.fleet:
        furnish(roots, soul)
    share_skills(roots)
    if "shared_rw" not in away:
        make_shared_folders(roots, settings, afresh=True)


def make_shared_folders(roots: Roots, settings: Settings, *, afresh: bool = False) -> None:
    """Make the standing folders of `shared-rw`, and each folder there that a soul may write."""
    granted = (soul.caps.model_dump(include={"files"})["files"] for soul in settings.fleet.values())
    writable = [name for files in granted for name, mode in files.items() if mode == "rw" and not Path(name).suffix]
    writable = [name for name in writable if name.partition("/")[0] not in settings.folders]
    boxes = [f"{box}/{soul}" for box in ("inbox", "outbox") for soul in settings.fleet]
    shared = Folder(roots.shared_rw, never_empty=not afresh)
    for name in ("signals", "state", "wiki", "store", *boxes, *writable):
        if not os.path.lexists(f"{shared.root}/{name}"):  # Only a look, many times cheaper than the opener's.
            with shared.directory(name, create=True):
                pass


def prime_key(roots: Roots) -> Key:
    """Load or make Prime's own key. It lies outside the key store, so no `identity` setting can give it to a soul."""
    private = Folder(roots.private, 0o600)
    if not private.exists(_PRIME_KEY):
        private.write(_PRIME_KEY, f"{Key.generate().secret.hex()}\n".encode())
    return Key.parse(private.read_text(_PRIME_KEY, 256))


def _make_folders(roots: Roots, away: Mapping[str, Path]) -> None:
    for folder in (roots.kapnet, roots.private, roots.logs):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    shared_skills = roots.skills / "souls/_shared"
    for folder in (roots.shared_ro, roots.shared_rw, shared_skills, roots.fleet_skills, roots.learnings):
        if folder not in away.values():
            folder.mkdir(parents=True, exist_ok=True)


def _make_keys(roots: Roots, settings: Settings, say: Callable[[str], None]) -> None:
    store = KeyStore(roots.kapnet)
    identities = dict.fromkeys([OPERATIONAL, *(soul.identity for soul in settings.fleet.values())])
    found = {identity: store.load(identity) for identity in identities}  # A damaged file stops us here.
    if not (roots.private / _PRIME_KEY).exists():
        for identity, key in found.items():
            if key:
                say(f"Adopting the key of {identity}: {key.npub}")
    for identity in identities:
        store.ensure(identity)
    prime_key(roots)
    if made := sum(key is None for key in found.values()):
        say(f"Made {counted(made, 'new key')} in {roots.kapnet}.")
