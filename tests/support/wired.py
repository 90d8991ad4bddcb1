"""A Prime that is built in the test's own process."""

from prime.settings.load import load
from prime.supervision.mode import Mode
from prime.wiring import wire
from zoolib.clock import Clock


def wired(home, settings=None, clock=None):
    return wire(home, settings or load(home), Mode(), clock or Clock())


def service(prime, cls):
    (found,) = (each for each in prime.services.all if isinstance(each, cls))
    return found
