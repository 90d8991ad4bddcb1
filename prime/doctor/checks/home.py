"""Checks of what the home holds."""

import os
import shutil

from bridges.files.guard import real
from bridges.files.service import absence
from bridges.host.paths import Roots
from identities.keystore import OPERATIONAL, KeyStore
from prime.doctor.examine import Findings
from prime.home import losses
from prime.settings.schema import Settings
from zoolib.database import Database
from zoolib.errors import ZooError

LEAST_FREE_BYTES = 200 << 20


def _folders(settings: Settings, roots: Roots) -> Findings:
    needs = {path: os.R_OK if name == "shared_ro" else os.W_OK for name, path in vars(roots).items()}
    unusable = [path for path, access in needs.items() if not (path.is_dir() and os.access(path, access))]
    for path in unusable:
        yield "fault", f"{path} is missing or closed; attach its disk or mend its owner, then run `zoo init`"
    absent = [fault for name, path in settings.folders.items() if (fault := absence(name, real(path)))]
    yield from (("fault", fault) for fault in absent)
    if not (unusable or absent):
        yield "ok", f"all {len(needs) + len(settings.folders)} are in place"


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
            faults += [f"{path} is open to others; run chmod 600 on it" for path in store.exposed(identity)]
        except ZooError as error:
            faults.append(str(error))
    yield from (("fault", text) for text in faults)
    if not faults:
        yield "ok", f"{len(identities)} keys, each closed to others"


CHECKS = {"folders": _folders, "disk": _disk, "database": _database, "keys": _keys}
