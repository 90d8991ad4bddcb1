"""Runs a worker: a part of a service that lives in a sandbox, and talks to Prime over its pipes.

`worker_main.py` is the other end, and `worker_calls.py` declares what the two say.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import NoReturn

from bridges.host import calling
from bridges.host.pipes import PipeConnection, last_words
from bridges.host.sandboxes import Program, Sandboxes
from bridges.host.worker_calls import METHODS, READY
from bridges.ocapn.limits import DEFAULT, Limits
from bridges.ocapn.locators import Peer
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Behaviour, Ref, Vat, methods
from zoolib.aio import first
from zoolib.backoff import nth
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.startup import command_for

RETRY_SECONDS = (2, 10, 60, 300, 900)
STEADY_SECONDS = 600  # A process that lived so long starts the retries afresh.
LAST_WORDS_SECONDS = 5

log = logging.getLogger(__name__)


def worker_program(module: str, *arguments: str) -> Program:
    """Describe a worker with no network, file or secret. Give it more with `dataclasses.replace`."""
    return Program(command_for(module, *arguments), environment={"MALLOC_ARENA_MAX": "2"}, python=True, scratch_mb=32)


async def run_worker(
    sandboxes: Sandboxes,
    program: Program,
    served: Mapping[str, Behaviour],
    attend: Callable[[Ref], Awaitable[str]],
    limits: Limits = DEFAULT,
) -> str:
    """Run a worker until it ends or `attend` returns, and say why. That text is untrusted and unmasked.

    The worker may call `served`, and `attend` gets the worker's own methods. Calls that are open at the end fail.
    """
    async with sandboxes.start(program) as process:
        vat = Vat()
        connection = PipeConnection(process.stdout, process.stdin.transport, limits)
        link = connection.link(vat, Peer("prime", "pipe"), {METHODS: vat.spawn(methods(served))}.get)
        why: str = await first(last_words(process.stderr), _carry(link), attend(link.fetch(METHODS)))
    return why


async def until_ready(worker: Ref) -> None:
    """Wait until a worker has started. If it never does, this never returns, and `run_worker` says why."""
    try:
        await calling.call(worker, READY, None)
    except ZooError:
        await asyncio.Future()


async def keep_running(run: Callable[[], Awaitable[str]], on_down: Callable[[str], None], clock: Clock) -> NoReturn:
    """Call `run` again and again, with backoff. `on_down` is told why each life ended, in untrusted words."""
    failures = 0
    while True:
        started = clock.steady()
        try:
            why = await run()
        except (ZooError, OSError) as error:
            why = str(error)
        except Exception:
            log.exception("a worker failed")
            why = "it failed inside Prime; see `zoo logs`"
        on_down(why or "its process ended")
        failures = 0 if clock.steady() > started + STEADY_SECONDS else failures
        await asyncio.sleep(nth(RETRY_SECONDS, failures))
        failures += 1


async def _carry(link: Link) -> str:
    why = await link.serve()
    await asyncio.sleep(LAST_WORDS_SECONDS)  # They say more.
    return why
