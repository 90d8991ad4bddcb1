"""The faults. Each asserts what the operator must see while it lasts, and returns once it is over.

They come in lanes that run side by side. A fault that finds no victim raises `Missed`, and is not counted.
"""

import os
import resource
import threading
import time
from contextlib import contextmanager, suppress

import psutil

from prime.cli.commands.status import current_status
from prime.control import client
from prime.home.locks import prime_pid, supervisor_pid
from tests.support.chaos.errands import Crew
from tests.support.chaos.traffic import SOULS, WITNESS
from tests.support.zoo import is_gone
from zoolib.errors import ZooError

MINUTE, DAY = 60, 86400
FURTHEST = 12 * DAY  # From the true time, so that two steps stay within oversight.keep_days.
PATIENCE = 120


class Missed(Exception):
    pass


def eventually(what, condition):
    """While the condition cannot be asked, it is false."""
    give_up = time.monotonic() + PATIENCE
    while time.monotonic() < give_up:
        with suppress(ZooError, psutil.NoSuchProcess):
            if value := condition():
                return value
        time.sleep(0.05)
    raise AssertionError(f"after {PATIENCE} s it is still not so that {what}")


class Lane:
    weights = None  # How often each fault comes, by its method's name.
    rest = 0  # The mean seconds between two.

    def __init__(self, machine, traffic, errands, random, longest, done):
        self._done = done  # Then the traffic has stopped.
        self._longest = longest  # For which a passing fault lasts, in seconds.
        self.machine, self.zoo, self.traffic, self.random = machine, machine.zoo, traffic, random
        self.crews, self.chat = errands.crews, errands.chat

    def recover(self):
        pass

    def status(self):
        return client.request(self.zoo.home, "status", {}, timeout=2)

    def process(self, pid):
        """Never one that this run has not started."""
        with suppress(psutil.NoSuchProcess):
            found = pid and psutil.Process(pid)
            if found and psutil.Process() in found.parents() and found.status() not in ("stopped", "zombie"):
                return found
        raise Missed

    def soul(self):
        awake = [soul for soul in self.status()["souls"] if soul["pid"] and soul["name"] != WITNESS]
        busy = [soul for soul in awake if soul["state"] == "busy"]
        return self.process(self.random.choice(awake + busy * 2)["pid"] if awake else None)

    def await_crew(self, condition, seconds):
        give_up = time.monotonic() + seconds
        while not any(map(condition, self.crews)):
            if time.monotonic() > give_up:
                raise Missed
            time.sleep(0.002)

    def linger(self):
        time.sleep(self.random.uniform(0.2, self._longest))

    @contextmanager
    def frozen(self, process):
        process.suspend()
        try:
            yield
            self.linger()
        finally:
            with suppress(psutil.NoSuchProcess):
                process.resume()


class Souls(Lane):
    weights = {"kill_soul": 5, "kill_keeper": 3, "freeze_soul": 1}
    rest = 0.7

    def kill_soul(self):
        self.soul().kill()

    def kill_keeper(self):
        keeper = self.process(self.soul().ppid())
        if keeper.ppid() != supervisor_pid(self.zoo.home):
            raise Missed
        keeper.kill()

    def freeze_soul(self):
        self.soul().suspend()  # For good: Prime must notice, or the queues never drain.


class Kapnetd(Lane):
    weights = {"kill_kapnetd": 12, "freeze_kapnetd": 6, "hang_kapnetd": 1}
    rest = 2

    def recover(self):
        count = len(self.traffic.txxms)
        eventually("the braid grows again", lambda: len(self.traffic.txxms) > count or self._done.is_set())

    def kapnetd(self):
        return self.process(self.status().get("kapnet", {}).get("pid"))

    def kill_kapnetd(self):
        self.kapnetd().kill()

    def freeze_kapnetd(self):
        with self.frozen(self.kapnetd()):
            pass

    def hang_kapnetd(self):
        (kapnetd := self.kapnetd()).suspend()
        while not is_gone(kapnetd):  # Each Prime times it afresh, and another lane may kill several in a row.
            prime = eventually("Prime runs", lambda: prime_pid(self.zoo.home))
            eventually(
                "a kapnetd that stands still is killed",
                lambda prime=prime: is_gone(kapnetd) or prime_pid(self.zoo.home) != prime,
            )


class Workers(Lane):
    """What befalls a command, the chat's adapter and the chat."""

    weights = {"kill_command": 2, "kill_adapter": 1, "lose_chat_requests": 2, "lose_chat_receipts": 2}
    rest = 3

    def named(self, word):
        for process in self.machine.processes():
            with suppress(psutil.NoSuchProcess):
                if word in process.cmdline():
                    return self.process(process.pid)
        raise Missed

    def kill_command(self):
        self.await_crew(Crew.is_in_command, 5)
        self.process(self.named("sleep").ppid()).kill()

    def kill_adapter(self):
        self.named("souls.hermes.platform_host").kill()

    def lose_chat_requests(self):
        self._lose("before")

    def lose_chat_receipts(self):
        self._lose("after")

    def _lose(self, when):
        """Of the next message that is sent, if one comes soon."""
        has_struck, usual = threading.Event(), getattr(self.chat, when)

        def strike(method, form):
            is_due = method == "sendMessage" and not has_struck.is_set()
            if is_due:
                has_struck.set()
            return is_due

        setattr(self.chat, when, strike)
        has_struck.wait(5)
        setattr(self.chat, when, usual)
        if not has_struck.is_set():
            raise Missed


class Host(Lane):
    """What befalls the whole Zoo comes one at a time, so that each fault's effect can be told."""

    weights = {
        "kill_prime": 4,
        "freeze_prime": 4,
        "hang_prime": 1,
        "kill_supervisord": 2,
        "freeze_supervisord": 4,
        "fill_home": 3,
        "fill_shared": 4,
        "refuse_writes": 2,
        "vanish_folder": 3,
        "detach_shared": 3,
        "minutes_forward": 4,
        "minutes_back": 4,
        "days_forward": 4,
        "days_back": 4,
    }
    rest = 3

    def recover(self):
        count = len(self.traffic.signals)
        eventually("signals flow again", lambda: len(self.traffic.signals) >= count + 10 or self._done.is_set())

    def prime(self):
        return self.process(prime_pid(self.zoo.home))

    def supervisord(self):
        return self.process(supervisor_pid(self.zoo.home))

    def kill_prime(self):
        self.prime().kill()

    def freeze_prime(self):
        with self.frozen(self.prime()):
            pass

    def hang_prime(self):
        (prime := self.prime()).suspend()
        assert not current_status(self.zoo.home)["healthy"], "a Prime that stands still shows as healthy"
        eventually("a Prime that stands still is killed", lambda: is_gone(prime))

    def kill_supervisord(self):
        self.supervisord().kill()
        eventually("nothing outlives supervisord", lambda: all(map(is_gone, self.machine.processes())))
        self.zoo.up()  # As systemd would.

    def freeze_supervisord(self):
        victim = self.soul()  # Chosen first: no soul starts while supervisord is frozen.
        with self.frozen(self.supervisord()):
            victim.kill()

    def fill_home(self):
        self._fill(self.machine.home_disk)

    def fill_shared(self):
        self._fill(self.machine.shared_disk)

    def _fill(self, disk):
        def is_told():
            status = current_status(self.zoo.home)
            texts = [alert["text"] for alert in status["alerts"] if alert["fault"]]
            return not status["healthy"] and any(str(disk.path) in text and "space" in text for text in texts)

        supervisord = self.supervisord()
        with disk.full() as fill:
            eventually(f"`zoo status` says that {disk.path.name} is full", lambda: fill() or is_told())
            self.linger()
        assert not is_gone(supervisord), "supervisord did not survive a full disk"
        eventually("the alert about a full disk clears", lambda: self.status() and not is_told())

    def refuse_writes(self):
        """Every write of Prime's fails though the disk has room, as under a quota or on a failing disk."""
        prime = self.prime()
        limit = prime.rlimit(resource.RLIMIT_FSIZE)
        prime.rlimit(resource.RLIMIT_FSIZE, (1, limit[1]))
        self.linger()
        with suppress(psutil.NoSuchProcess):
            prime.rlimit(resource.RLIMIT_FSIZE, limit)

    def vanish_folder(self):
        shared = self.zoo.shared
        away = shared.rename(shared.with_name("away"))
        self.linger()
        assert not shared.exists(), "a vanished folder was made anew"
        away.rename(shared)

    def detach_shared(self):
        with (disk := self.machine.shared_disk).detached():
            self.linger()
            assert not os.listdir(disk.path), "something was written into a mount point"

    def minutes_forward(self):
        self._step(self.random.randint(2 * MINUTE, 90 * MINUTE))

    def minutes_back(self):
        self._step(-self.random.randint(2 * MINUTE, 90 * MINUTE))

    def days_forward(self):
        self._step(self.random.randint(DAY, 6 * DAY))

    def days_back(self):
        self._step(-self.random.randint(DAY, 6 * DAY))

    def _step(self, seconds):
        zoo, clock = self.zoo, self.machine.clock
        if abs(clock.offset + seconds) > FURTHEST:
            raise Missed
        # A grant for a minute, and a call that waits for the operator for an hour.
        zoo.call("grant", soul=WITNESS, cap="fleet", seconds=MINUTE)
        if (asked := zoo.run(WITNESS, n=clock.now()))["outcome"] != "ok":
            raise Missed
        prime, spent, date = self.prime(), self._spent(), clock.now() // DAY
        clock.step(seconds)

        eventually("Prime sees the step", lambda: abs(self.status()["updated"] - clock.now()) < MINUTE)
        if seconds > 0:
            time.sleep(1)  # In which each watchdog looks once.
            assert not is_gone(prime), "a step made Prime look hung"
        if seconds < 0 and (clock.now() - seconds) // DAY == date:
            assert self._spent() >= spent, "a step back refunded a budget"
        lasts = "SELECT max(limits ->> 2) AS until FROM grants WHERE holder = ? AND cap = 'fleet' AND ended IS NULL"
        eventually(
            "a grant for a minute lasts no longer",
            lambda: (zoo.rows(lasts, WITNESS)[0]["until"] or 0) < clock.now() + MINUTE + 5,
        )
        with suppress(ZooError):
            zoo.call("deny", id=int(asked["reply"]))
        (approval,) = zoo.rows("SELECT state FROM approvals WHERE id = ?", asked["reply"])
        if abs(seconds - 60 * MINUTE) > 5 * MINUTE:
            due = "expired" if seconds > 60 * MINUTE else "denied"
            assert approval["state"] == due, f"after a step of {seconds} s an approval is {approval['state']}"
        if abs(seconds) >= DAY:
            ticks = f"SELECT 1 FROM slots WHERE soul = 'ticker' AND abs(slot - ?) < {MINUTE}"
            eventually("schedules go on after a step", lambda: zoo.rows(ticks, clock.now()))

    def _spent(self):
        souls = eventually("Prime answers", self.status)["souls"]
        return sum(soul["tokens_today"] for soul in souls if soul["name"] in SOULS)


class AimingHost(Host):
    """It also waits for the moments that chance would seldom hit."""

    weights = Host.weights | {"kill_prime_in_command": 10, "kill_prime_in_undo": 10, "fill_home_in_command": 4}

    def kill_prime_in_command(self):
        prime = self.prime()
        self.await_crew(Crew.is_in_command, 20)
        prime.kill()

    def kill_prime_in_undo(self):
        prime = self.prime()
        self.await_crew(Crew.is_in_undo, 20)
        prime.kill()

    def fill_home_in_command(self):
        self.await_crew(Crew.is_in_command, 20)
        self.fill_home()


LANES = (Souls, Kapnetd, Host)
LONG_LANES = (Souls, Kapnetd, Workers, AimingHost)
