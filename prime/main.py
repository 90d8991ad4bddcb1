"""Prime's process. supervisord starts it, and starts it again whenever it ends."""

import asyncio
import json
import logging
import os
import resource
import signal
import time
from contextlib import closing, suppress

from bridges.host.messages import Alert
from bridges.host.paths import Home, Roots
from identities.secrets import Mask
from prime.home import disks, first_start, locks, losses
from prime.home.claims import Claim
from prime.home.last_status import last_status, stopped
from prime.oversight.reload import last_good_settings
from prime.settings.load import load
from prime.settings.paths import quick_roots
from prime.supervision.mode import Mode
from prime.supervision.watchdog import PULSE_FILE
from prime.wiring import Prime, wire
from zoolib import heap
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError, first_of
from zoolib.folder import Folder

DESCRIPTORS = 16_384  # An awake soul takes six, so the usual 1,024 would do for only 150.


class _MaskingFormatter(logging.Formatter):
    def __init__(self, mask: Mask) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._mask = mask

    def format(self, record: logging.LogRecord) -> str:
        return self._mask(super().format(record))


def assemble(home: Home, clock: Clock) -> Prime:
    """A bad edit of zoo.toml must not stop a Prime that is only restarting."""
    if locks.acquire(home.run / locks.PRIME) is None:
        raise ZooError("another Prime is running in this home")
    mode = Mode(**json.loads((home.run / "mode.json").read_text()))
    with suppress(UsageError):
        _wait_for_disks(home, quick_roots(home))  # Before loading: the operator's own souls lie on one of them.
    try:
        settings = load(home)
    except UsageError as error:
        prime = wire(home, last_good_settings(home), mode, clock)
        prime.alerts.hold("settings", f"{error} The last good settings are in force.")
        return prime
    prime = wire(home, settings, mode, clock)
    prime.alerts.clear("settings")
    return prime


def _wait_for_disks(home: Home, roots: Roots) -> None:
    """The pulse goes on, because killing a Prime that waits would cure nothing."""

    def tell(text: str) -> None:
        logging.warning("%s", text)
        alert: Alert = {"cause": "disk", "soul": None, "text": text, "fault": True, "since": time.time()}
        status = stopped(last_status(home)) | {"alerts": [alert]}
        Folder(home.run, 0o600).write(home.last_status.name, json.dumps(status).encode(), sync=False)

    disks.wait(home, roots, tell, each_second=lambda _: (home.run / PULSE_FILE).touch())


async def _serve(home: Home) -> Database:
    """Serve until SIGTERM. It gives only the database, as asyncio may take a `repr` of it, and Prime's has no end."""
    first_start.carry_out(home)
    prime = assemble(home, Clock())
    (claim := Claim(prime.roots, "private")).take()
    Folder.guarded.update((prime.roots.private, prime.roots.kapnet, prime.roots.skills))
    logging.root.handlers[0].setFormatter(_MaskingFormatter(prime.mask))
    serving = asyncio.ensure_future(prime.serve())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
    logging.getLogger("prime").info("Prime is up, as pid %d", os.getpid())
    try:
        with closing(claim), suppress(asyncio.CancelledError):
            await serving
    finally:
        if prime.disks.has_lost_database():
            losses.rescue(prime.db)
    return prime.db


def main() -> None:
    heap.keep_compact()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(DESCRIPTORS, hard)), hard))
    logging.basicConfig(level=logging.INFO)
    logging.getLogger("httpx").setLevel(logging.WARNING)
    home = Home.at(os.environ["ZOO_HOME"])
    try:
        asyncio.run(_serve(home)).close()  # Only now: a call that was cut off still counts its cost.
    except Exception as raised:
        error = first_of(raised)
        logging.critical("Prime ends: %s", error, exc_info=not isinstance(error, ZooError))
        home.start_error.write_text(f"{str(error).rstrip('.')}. See `zoo logs`.")
        os._exit(1)  # Closing a database that was emptied would fill it with the scraps in its log.
    os._exit(0)


if __name__ == "__main__":
    main()
