"""For the tests of what reaches the operator."""

import itertools
import os
import signal
from contextlib import contextmanager

from tests.support.duties import sql
from tests.support.zoo import until

_serials = itertools.count(1)


def crash(zoo):
    os.kill(pid := zoo.status()["prime"]["pid"], signal.SIGKILL)
    until(lambda: not os.path.exists(f"/proc/{pid}"))
    zoo.call("ready")


def empty_inbox(zoo):
    sql(zoo, "DELETE FROM inbox")
    sql(zoo, "DELETE FROM inbox_files")


def inbox(zoo):
    return zoo.lines("inbox", "--all")


def run_job(zoo):
    """Have each job's next slot come now."""
    before = len(zoo.rows("SELECT 1 FROM slots WHERE job != 'duty'"))
    sql(zoo, "UPDATE jobs SET last = last - 3600 - ? WHERE job != 'duty'", next(_serials))
    zoo.call("reload_settings")
    until(lambda: len(zoo.rows("SELECT 1 FROM slots WHERE job != 'duty'")) > before)


@contextmanager
def job(zoo, prompt, **more):
    """Give Scribe an hourly job, and run its first slot."""
    with zoo.configured({"souls.scribe.jobs": [{"schedule": "every 1h", "prompt": prompt, **more}]}):
        run_job(zoo)
        yield


def delivered(zoo):
    until(lambda: not zoo.rows("SELECT 1 FROM reply_routes UNION SELECT 1 FROM chat_outbox"))
