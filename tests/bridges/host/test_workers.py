import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Field

from bridges.host import workers
from bridges.host.sandboxes import Mount
from bridges.host.worker_calls import WorkerCall
from prime.sandbox.programs import Programs
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError

SOURCE = Path(__file__).parents[2] / "support/echo_worker.py"
DO = WorkerCall("do", str, Annotated[int, Field(le=100)])


async def double(number):
    return 2 * number


def run(attend, enforced=True, **more):
    program = workers.worker_program("unused")
    program = replace(program, command=[program.command[0], str(SOURCE)], mounts=[Mount(SOURCE, str(SOURCE))], **more)
    served = WorkerCall("double", int, int).handler(double)
    return asyncio.run(workers.run_worker(Programs(enforced=enforced), program, served, attend))


@pytest.mark.parametrize("enforced", [True, False])
def test_both_ends_validate_and_the_last_words_say_why_it_ended(enforced):
    async def attend(worker):
        assert await DO.call(worker, "21") == 42
        with pytest.raises(ZooError, match=r"malformed message: do: .* 100"):
            await DO.call(worker, "51")
        with pytest.raises(ZooError, match="malformed message: double"):
            await DO.call(worker, "tea")
        with pytest.raises(Denied, match="not that"):
            await DO.call(worker, "refuse")
        with pytest.raises(ZooError):
            await DO.call(worker, "die")
        await asyncio.Future()

    assert run(attend, enforced, may_run_unconfined=True) == "out of tea"


def test_without_a_sandbox_only_a_worker_that_allows_it_runs():
    with pytest.raises(Denied, match="--no-sandbox"):
        run(None, enforced=False)


def test_a_worker_is_started_again_ever_more_slowly(monkeypatch):
    waits, told = [], []

    async def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 6:
            raise TimeoutError

    async def fail():
        raise ZooError("no tea")

    monkeypatch.setattr(asyncio, "sleep", sleep)
    with pytest.raises(TimeoutError):
        asyncio.run(workers.keep_running(fail, told.append, Clock()))
    assert (waits, set(told)) == ([2, 10, 60, 300, 900, 900], {"no tea"})
