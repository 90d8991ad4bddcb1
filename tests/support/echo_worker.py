"""A worker for the tests of the mechanism."""

import os

from bridges.host.worker_calls import WorkerCall
from bridges.host.worker_main import Worker, work
from zoolib.errors import Denied


class Echo(Worker):
    def __init__(self, prime):
        self._prime = prime

    def served(self):
        return WorkerCall("do", str, object).handler(self._do)

    async def _do(self, what):
        print("noise from a library", flush=True)
        if what == "refuse":
            raise Denied("not that")
        if what == "die":
            print("out of tea", flush=True)
            os._exit(1)
        return await WorkerCall("double", object, int).call(self._prime, what)


if __name__ == "__main__":
    work(Echo)
