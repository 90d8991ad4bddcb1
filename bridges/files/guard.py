"""Decides which folders of the operator's may be granted at all."""

import os
import pwd
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from bridges.host.paths import Home, Roots

_KEY_FOLDERS = (".ssh", ".gnupg")  # Known by these names wherever they lie.
_KEYS = """
    .aws .azure .kube .docker .netrc .git-credentials .password-store .pki .mozilla .thunderbird .hermes .zoo
    .config/gcloud .config/gh .config/chromium .config/google-chrome .config/sops .local/share/keyrings
""".split()
_STARTED = (".config/systemd", ".config/autostart")
_SYSTEM = ("/etc", "/proc", "/sys", "/dev/pts", "/boot", "/run/user", "/var/spool/cron")


class _Place(NamedTuple):
    named: Path
    real: Path
    links: set[Path]  # On the way to it.
    what: str


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def refusals(folders: Mapping[str, str], home: Home, roots: Roots, also: Mapping[Path, str] = {}) -> dict[str, str]:
    """Say of each folder that no soul may be granted why not. `also` are more places, each with what it is."""
    if not folders:
        return {}
    own = [(path, "the Zoo's own") for path in (home.root, home.settings_file, *astuple(roots))]
    guarded = [_place(path, what) for path, what in (*own, *also.items(), *_elsewhere())]
    added = {name: _place(Path(os.path.expanduser(path)), f"your folder {name}") for name, path in folders.items()}
    found = {}
    for name, (path, *_) in added.items():
        others = [each for other, each in added.items() if other != name]
        if why := _keys_in(real(path)) or _clash(path, [*guarded, *others]):
            found[name] = f"{path} {why}"
    return found


def _place(path: Path, what: str) -> _Place:
    return _Place(path, real(path), _links_to(path), what)


def _clash(path: Path, guarded: Iterable[_Place]) -> str:
    """Say how a folder meets a guarded place. Whoever can change a link on the way to either can steer it."""
    folder, own_links = real(path), _links_to(path)
    for named, place, links, what in guarded:
        if folder.is_relative_to(place):
            return f"{'is' if folder == place else 'lies in'} {named}, which is {what}"
        if place.is_relative_to(folder):
            return f"holds {named}, which is {what}; name a folder further in"
        if any(link.parent.is_relative_to(folder) for link in links):
            return f"holds a link to {named}, which is {what}; name a folder further in"
        if any(link.parent.is_relative_to(place) for link in own_links):
            return f"is reached by a link in {named}, which is {what}; write it as {folder}"
    return ""


def _keys_in(folder: Path) -> str:
    for name in _KEY_FOLDERS:
        if name in folder.parts:
            return f"is, or lies in, a {name}, which is for keys"
        if os.path.lexists(folder / name):
            return f"holds {folder / name}, which is for keys; name a folder further in"
    return ""


def _elsewhere() -> Iterator[tuple[Path, str]]:
    homes = {Path(os.path.expanduser("~"))}
    with suppress(KeyError):
        homes.add(Path(pwd.getpwuid(os.geteuid()).pw_dir))
    for home in sorted(homes):
        yield from ((home / name, "for keys") for name in (*_KEY_FOLDERS, *_KEYS))
        yield from ((home / name, "for programs that start by themselves") for name in _STARTED)
        for name in _KEY_FOLDERS:
            with suppress(OSError):  # A single key may be a link into a folder of dotfiles.
                yield from ((path, "for keys") for path in (home / name).iterdir() if path.is_symlink())
    yield from ((Path(path), "for keys") for path in [os.environ.get("GNUPGHOME")] if path)
    code = [str(Path(__file__).parents[2]), sys.executable, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")]
    is_venv = sys.prefix != sys.base_prefix
    yield from ((Path(path), "the Zoo's own code") for path in [*code, *([sys.prefix] if is_venv else [])])
    yield from ((Path(path), "the system's") for path in _SYSTEM)


def _links_to(path: Path) -> set[Path]:
    """Find where each link lies that is followed on the way to a path."""
    links, waiting = set[Path](), [path]
    while waiting and len(links) < 100:
        target = waiting.pop()
        for step in (target, *target.parents):
            if os.path.islink(step) and (link := real(step.parent) / step.name) not in links:
                links.add(link)
                waiting.append(link.parent / os.readlink(link))
    return links
