import asyncio
from contextlib import closing

import pytest

from bridges.host.service import Service
from prime.home.setup import initialise
from prime.runs.scheduler import Scheduler
from tests.support.wired import service, wired
from tests.support.zoo import until
from zoolib.errors import ZooError


class NeedsSage(Service):
    """Cannot apply settings in which sage has left the fleet."""

    def __init__(self, settings):
        self.settings = settings

    def configure(self):
        if "sage" not in self.settings().fleet:
            raise RuntimeError("no sage")


def test_refused_settings_revoke_no_grant_and_forget_no_job(new_zoo):
    initialise(new_zoo.configure({"souls.sage.schedule": "every 1d"}).home, print)

    async def edit():
        with closing((prime := wired(new_zoo.home)).db):
            reloader, grants = prime.reloader, prime.reloader.grants
            prime.services.all[:] = [service(prime, Scheduler), NeedsSage(reloader.settings)]
            reloader.start()
            given = grants.give("sage", "web", ["example.org"])
            jobs = prime.db.rows("SELECT * FROM jobs WHERE soul = 'sage'")
            new_zoo.configure({"souls.sage.enabled": False})
            with pytest.raises(ZooError, match=r"no sage"):
                await reloader.reload_settings()
            assert given in grants.all()
            assert jobs and prime.db.rows("SELECT * FROM jobs WHERE soul = 'sage'") == jobs

    asyncio.run(edit())


def test_a_hook_hears_the_alerts_that_the_first_settings_raise(new_zoo):
    hook = {"events": ["alert"], "action": "log"}
    new_zoo.configure({"hooks": [hook], "souls.sage.caps.objects": ["absent"], "activitypub.url": "http://127.0.0.1:9"})
    zoo = new_zoo.configure({"activitypub.actors.nobody.summary": "No soul."}).up()

    def logged():
        return "".join(file.read_text() for file in zoo.roots.logs.rglob("*.jsonl"))

    until(lambda: "object:absent" in logged() and "activitypub-actor:nobody" in logged())
