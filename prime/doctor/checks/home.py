"""Checks of what the home holds."""

import os
import shutil
from pathlib import Path

from bridges.files.guard import real
from bridges.files.service import absence
from bridges.host.paths import Roots
from identities.keystore import OPERATIONAL, KeyStore
from prime.doctor.examine import Findings
from prime.home import disks, exposure, losses, remedies
from prime.settings.schema import Settings
from zoolib.database import Database
from zoolib.errors import ZooError

LEAST_FREE_BYTES = 200 << 20


def _folders(settings: Settings, roots: Roots) -> Findings:
    unusable = [fault for name, path in vars(roots).items() if (fault := _unusable(name, path))]
    yield from (("fault", fault) for fault in unusable)
    absent = [fault for name, path in settings.folders.items() if (fault := absence(name, real(path)))]
    yield from (("fault", fault) for fault in absent)
    if not (unusable or absent):
        yield "ok", f"all {len(vars(roots)) + len(settings.folders)} are in place"


def _unusable(name: str, path: Path) -> str | None:
    if not os.path.isdir(path):
        return f"{path} is missing; attach its disk, then run `zoo init`{disks.hint_of_other_place(name, path)}"
    return None if name == "shared_ro" and os.access(path, os.R_OK) else remedies.for_closed(path)


def _disk(settings: Settings, roots: Roots) -> Findings:
    free, path = min((shutil.disk_usage(path).free, path) for path in (roots.private, roots.shared_rw, roots.logs))
    if free < LEAST_FREE_BYTES:
        yield "fault", f"only {free >> 20} MiB are free under {path}; make room"
    else:
        yield "ok", f"{free / 2**30:.1f} GiB free"


def _database(settings: Settings, roots: Roots) -> Findings:
    losses.require_whole(roots)
    if roots.database.exists():
        verdict = Database(roots.database, readonly=True).value("PRAGMA quick_check(1)")
        way_back = f"run `zoo down`, move {roots.database} away, and run `zoo restore BACKUP --missing`"
        yield ("ok", "sound") if verdict == "ok" else ("fault", f"{verdict}; {way_back}")


def _keys(settings: Settings, roots: Roots) -> Findings:
    store, faults = KeyStore(roots.kapnet), []
    identities = dict.fromkeys([OPERATIONAL, *(soul.identity for soul in settings.fleet.values())])
    for identity in identities:
        try:
            if store.load(identity) is None:
                store.require_new(identity)
                faults.append(f"{identity} has no key; `zoo init` makes one")
        except ZooError as error:
            faults.append(str(error))
    by_fix: dict[str, list[str]] = {}
    for file in exposure.open_to_others(roots):
        by_fix.setdefault(file["fix"], []).append(file["path"])
    for fix, (first, *rest) in by_fix.items():
        faults.append(f"{first} is open to others. {fix}" + (f". The same goes for {', '.join(rest)}" if rest else ""))
    yield from (("fault", text) for text in faults)
    if not faults:
        yield "ok", f"{len(identities)} keys, each closed to others"


CHECKS = {"folders": _folders, "disk": _disk, "database": _database, "keys": _keys}
