import asyncio
import threading
import time

from zoolib.fairness import COSTLY_SECONDS, Lanes, enter_lane, give_way


def test_a_full_lane_holds_up_neither_another_lane_nor_work_that_has_none():
    release, started = threading.Event(), []

    async def in_lane(name, work, times=1):
        enter_lane(name)
        return await asyncio.gather(*(asyncio.to_thread(work) for _ in range(times)))

    async def main():
        asyncio.get_running_loop().set_default_executor(Lanes())
        flood = asyncio.create_task(in_lane("flooder", lambda: started.append(1) or release.wait(), times=64))
        try:
            async with asyncio.timeout(30):
                assert await asyncio.create_task(in_lane("witness", lambda: "served")) == ["served"]
                assert await asyncio.to_thread(len, started) <= 1
        finally:
            release.set()
        assert len(await flood) == 64

    asyncio.run(main())


def test_others_get_one_turn_after_a_cheap_message_and_many_after_a_costly_one():
    async def turns_given(cost):
        giving, turns = asyncio.create_task(give_way(time.thread_time() - cost)), 0
        while not giving.done():
            await asyncio.sleep(0)
            turns += 1
        return turns

    assert asyncio.run(turns_given(-1)) == 2
    assert asyncio.run(turns_given(40 * COSTLY_SECONDS)) > 4
