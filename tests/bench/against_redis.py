"""The bus beside Redis streams that do the same work.

On both sides each signal is signed by its sender, verified once, synced to disk before the sender goes on,
acknowledged by its receiver, and copied into two folders. Needs redis-server.
"""

import json
import multiprocessing
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from bus.signal import parse_signal, sign_signal
from identities.folder import Folder
from identities.keys import Key
from tests.support.bench import report, scratch_zoo
from tests.support.zoo import until

SIGNALS, ROUND_TRIPS = 3000, 300

DUTY = f"""
    import time
    def run(work):
        work.memory.update(start=time.time(), times=[], count=0)
        if work.request.get("flood"):
            for n in range({SIGNALS}):
                work.send("alert", "pong", n=n)
        else:
            ask(work)
    def ask(work):
        work.memory["asked"] = time.time()
        work.send("request", "pong", text="ping")
    def on_request(work, signal):
        return "pong"
    def on_response(work, signal):
        work.memory["times"].append(time.time() - work.memory["asked"])
        if len(work.memory["times"]) < 30:
            ask(work)
    def on_signals(work, signals):
        work.memory.update(count=work.memory.get("count", 0) + len(signals), end=time.time())
"""


class Redis:
    def __init__(self, folder):
        self.shared, self.key, self.socket = Folder(Path(folder)), Key.generate(), socket.socket(socket.AF_UNIX)
        self.socket.connect(f"{folder}/redis.sock")
        self.replies = self.socket.makefile("rb")

    def call(self, *words):
        parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
        self.socket.sendall(b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts))
        return self._reply()

    def _reply(self):
        line = self.replies.readline()
        assert line[:1] != b"-", line
        if line[:1] == b"*":
            return [self._reply() for _ in range(int(line[1:]))]
        return self.replies.read(int(line[1:]) + 2)[:-2] if line[:1] == b"$" else line

    def send(self, sender, to, **data):
        self.call(
            "XADD", to, "*", "event", json.dumps(sign_signal(self.key, "alert", sender, to, data, time.time()).event)
        )

    def receive(self, name):
        ((_, entries),) = self.call("XREADGROUP", "GROUP", "g", name, "COUNT", 64, "BLOCK", 0, "STREAMS", name, ">")
        for _, (_, event) in entries:
            signal = parse_signal(json.loads(event))
            for folder in (f"inbox/{signal.to}", f"outbox/{signal.sender}"):
                self.shared.write(f"{folder}/{signal.id}.json", json.dumps(signal.as_json()).encode(), sync=False)
        self.call("XACK", name, "g", *(id for id, _ in entries))
        return len(entries)


def redis_pong(folder):
    redis, count = Redis(folder), 0
    while count < SIGNALS:
        count += redis.receive("pong")
    while True:
        redis.send("pong", "ping")
        redis.receive("pong")


def with_redis():
    with tempfile.TemporaryDirectory() as folder:
        options = f"--port 0 --unixsocket {folder}/redis.sock --dir {folder} --appendonly yes --appendfsync always"
        server = subprocess.Popen(["redis-server", *options.split(), "--save", ""], stdout=subprocess.DEVNULL)
        pong = multiprocessing.Process(target=redis_pong, args=(folder,))
        try:
            until(Path(folder, "redis.sock").exists)
            redis, times = Redis(folder), []
            for name in ("ping", "pong"):
                redis.call("XGROUP", "CREATE", name, "g", "$", "MKSTREAM")
            pong.start()
            start = time.time()
            for n in range(SIGNALS):
                redis.send("ping", "pong", n=n)
            redis.receive("ping")
            rate = SIGNALS / (time.time() - start)
            for _ in range(ROUND_TRIPS):
                start = time.time()
                redis.send("ping", "pong", text="ping")
                redis.receive("ping")
                times.append(time.time() - start)
            return rate, median(times)
        finally:
            pong.kill()
            server.kill()
            server.wait()


def with_zoo():
    with scratch_zoo() as zoo:
        zoo.add_soul("pong", DUTY, "tier = 1").add_soul("ping", DUTY, "tier = 1\n[caps]\nask = ['pong']")
        zoo.configure({"oversight.max_hops": 100, "souls.scribe.enabled": True, "souls.scribe.listens": []}).up()

        def memory(name):
            return zoo.call("inspect", soul=name)["memory"]

        assert zoo.run("ping", flood=True)["outcome"] == "ok"
        until(lambda: memory("pong").get("count") == SIGNALS)
        rate, times = SIGNALS / (memory("pong")["end"] - memory("ping")["start"]), []
        while len(times) < ROUND_TRIPS:
            zoo.run("ping")
            while len(memory("ping")["times"]) < 30:
                time.sleep(0.5)
            times += memory("ping")["times"]
        return rate, median(times)


def main():
    (their_rate, their_trip), (rate, trip) = with_redis(), with_zoo()
    report("Signals", rate, their_rate, "a second", least=1)
    report("Round trip", trip * 1000, their_trip * 1000, "ms", most=1)


if __name__ == "__main__":
    main()
