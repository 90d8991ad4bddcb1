"""One run: the stage is set, traffic and faults go on side by side, and then the checks are made."""

import random
import shutil
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.chaos.checks import Aftermath, checks_of
from tests.support.chaos.errand_checks import ErrandAftermath
from tests.support.chaos.errands import OPERATOR_CHAT, Errands
from tests.support.chaos.faults import LANES, LONG_LANES, Missed, eventually
from tests.support.chaos.forgeries import try_forgeries
from tests.support.chaos.machine import Machine
from tests.support.chaos.traffic import FLEET_BUDGET, Traffic
from tests.support.chat_platforms import Telegram
from tests.support.model import ScriptedModel
from tests.support.site import Site
from zoolib.errors import ZooError

SETTINGS = {
    "budget.daily_tokens": FLEET_BUDGET,
    "approvals.expire_hours": 1,
    "learning.breaker_failures": 0,
    "model.stall_seconds": 20,  # A clock step may wake any soul, which may draw a stall as the run ends.
    "nostr.profiles": False,
    "oversight.heartbeat_seconds": 2,
    "oversight.max_runs": 16,
    "oversight.max_restarts": 10_000,
    "oversight.restart_window_seconds": 1,
}


class Pace(NamedTuple):
    criers: int
    crews: int  # With two or more there is a chat.
    lanes: tuple
    longest_fault: float
    watchdog_seconds: float


LONG, BRISK = Pace(3, 3, LONG_LANES, 2.5, 20), Pace(1, 1, LANES, 0.4, 3)


@dataclass
class Outcome:
    seconds: float = 0
    faults: Counter = field(default_factory=Counter)
    signals: int = 0
    held: dict = field(default_factory=dict)  # By promise, what was looked at.
    broken: dict = field(default_factory=dict)  # By promise or fault, how.


class Chaos:
    """With `seconds`, faults come at random for so long. Without, each kind comes once, as soon as it can."""

    def __init__(self, seed, seconds=0):
        self._seed, self._seconds, self._pace = seed, seconds, LONG if seconds else BRISK
        self._outcome, self._done = Outcome(), threading.Event()

    def stop(self):
        """End the faults early, and go on to the checks."""
        self._done.set()

    def run(self):
        """It takes over the process: see `Machine`."""
        with self._stage() as (machine, traffic, errands, read_relay):
            machine.zoo.up()
            self._storm(machine, traffic, errands)
            with self._judging("the Zoo recovers by itself"):
                eventually("Prime answers", machine.zoo.status)
                machine.zoo.configure({f"souls.{soul}.schedule": "never" for soul in ("ticker", "chimer")})
                eventually("it is healthy, with empty queues", lambda: _is_calm(machine.zoo))
                self._outcome.held["the Zoo recovers by itself"] = "healthy, with no work left that could run"
            with self._judging("the Zoo goes down"):
                machine.zoo.down()
            self._outcome.signals = len((aftermath := Aftermath(machine, traffic, read_relay())).signals)
            self._judge(aftermath)
            self._judge(ErrandAftermath(errands))
            if not (self._seconds or self._outcome.broken):  # A long run's database takes too long to copy.
                with self._judging(promise := "each check can fail"):
                    self._outcome.held[promise] = try_forgeries(machine, traffic, errands, aftermath.relayed)
        return self._outcome

    @contextmanager
    def _stage(self):
        with ExitStack() as stack:
            machine = Machine(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            stack.callback(self._strike, machine)
            from tests.support.nostr import Person, local_relay  # It may start threads.

            relay = stack.enter_context(local_relay())
            stack.callback((model := ScriptedModel()).close)
            settings = SETTINGS | {"nostr.relays": [relay], "oversight.watchdog_seconds": self._pace.watchdog_seconds}
            traffic = Traffic(machine.zoo.use(model).configure(settings), model, self._seed, self._pace.criers)
            chat = stack.enter_context(_chat_with(machine.zoo)) if self._pace.crews > 1 else None
            errands = Errands(machine, model, stack.enter_context(Site()), stack.enter_context(Site()), chat)
            errands.hire(self._pace.crews)
            yield machine, traffic, errands, lambda: _notes_seen_by(Person(relay))

    def _strike(self, machine):
        for process in machine.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if self._outcome.broken:
            kept = Path(tempfile.mkdtemp(prefix="zoo-chaos-"))
            for file in (*machine.zoo.roots.logs.glob("*.log*"), *machine.zoo.roots.private.glob("*.db*")):
                shutil.copy(file, kept)
            self._outcome.broken["its logs and databases"] = f"are in {kept}"
        machine.home_disk.unmount()
        machine.shared_disk.unmount()

    def _storm(self, machine, traffic, errands):
        with ThreadPoolExecutor(32) as pool:
            flows = [pool.submit(traffic.flow, *stream, self._done) for stream in traffic.streams().items()]
            flows += [pool.submit(self._employ, crew) for crew in errands.crews]
            try:
                with self._judging("traffic flows before any fault"):
                    eventually("each kind has been served", traffic.is_under_way)
                    eventually("each crew has done a whole errand", errands.is_under_way)
                began = time.monotonic()
                list(pool.map(partial(self._drive, machine, traffic, errands, began + self._seconds), self._pace.lanes))
            finally:
                self._done.set()
        for flow in flows:
            flow.result()
        self._outcome.seconds = time.monotonic() - began

    def _employ(self, crew):
        with self._judging(f"the operator of {crew.foreman} is served"):
            crew.work(self._done)

    def _drive(self, machine, traffic, errands, end, cls):
        """Kinds at random until the end, or else each kind once."""
        order, details = (random.Random(f"{self._seed} {cls.__name__} {use}") for use in ("order", "details"))
        lane = cls(machine, traffic, errands, details, self._pace.longest_fault, self._done)
        kinds = list(cls.weights)
        for kind in () if self._seconds else order.sample(kinds, len(kinds)):
            with self._judging(kind):
                eventually("it finds a victim", lambda kind=kind: self._inflict(lane, kind) or self._done.is_set())
        while time.monotonic() < end and not self._done.wait(order.uniform(0, 2 * cls.rest)):
            self._inflict(lane, *order.choices(kinds, cls.weights.values()))

    def _inflict(self, lane, kind):
        """Whether it struck. After a broken promise nothing more is tried."""
        if not self._done.is_set():
            with self._judging(kind), suppress(Missed, psutil.NoSuchProcess, ZooError):
                getattr(lane, kind)()
                self._outcome.faults[kind] += 1
                lane.recover()
                return True
        return False

    def _judge(self, aftermath):
        for promise, check in checks_of(type(aftermath)).items():
            with self._judging(promise):
                self._outcome.held[promise] = check(aftermath)

    @contextmanager
    def _judging(self, what):
        try:
            yield
        except Exception as error:  # noqa: BLE001 - One broken promise must not hide the others.
            is_plain = isinstance(error, AssertionError) and error.args
            self._outcome.broken[what] = str(error) if is_plain else traceback.format_exc(-2)
            self._done.set()


@contextmanager
def _chat_with(zoo):
    with closing(Telegram()) as chat:
        zoo.cli("gateway", "add", "telegram", "--url", chat.settings["url"], input=chat.secrets)
        zoo.configure({"gateway.telegram.operator": str(OPERATOR_CHAT), "gateway.telegram.alerts": False})
        yield chat


def _notes_seen_by(reader):
    """A relay gives the newest few hundred, so they are read in pages."""
    notes, until = {}, 2**32 - 1
    while page := [note for note in reader.fetch(kinds=[1], until=until) if note["id"] not in notes]:
        notes |= {note["id"]: note for note in page}
        until = min(note["created_at"] for note in page)
    reader.leave()
    return list(notes.values())


def _is_calm(zoo):
    if any(zoo.shared.glob("inbox/ledger/[0-9]*.json")) or zoo.rows("SELECT 1 FROM chat_outbox"):
        return False
    status = zoo.status()
    ready = sum(soul["queued"] for soul in status["souls"]) - sum(group["signals"] for group in status["waiting"])
    has_work = status["nostr"]["unsent"] or ready or any(soul["state"] == "busy" for soul in status["souls"])
    return status["healthy"] and not has_work and all(process.status() != "stopped" for process in zoo.processes())
