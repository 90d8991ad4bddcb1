import asyncio
from contextlib import closing

from prime.home.setup import initialise
from prime.oversight.service import Upkeep
from prime.runs.replay import Replays
from tests.support.wired import service, wired


def test_a_recording_is_pruned_in_the_same_round_as_its_run(new_zoo):
    initialise(new_zoo.home, print)

    async def prune():
        with closing((prime := wired(new_zoo.home)).db):
            replays = service(prime, Replays)
            run = replays.runs.begin(
                soul="sage", trigger="operator", kind="question", signal="s", thread="t", attempt=1, missed=0, started=1
            )
            replays.runs.close_abandoned(2)
            replays.recordings.add(run, "what was said")
            await service(prime, Upkeep).prune_all()
            assert replays.runs.oldest_id() is None
            assert prime.db.value("SELECT count(*) FROM tapes") == 0

    asyncio.run(prune())
