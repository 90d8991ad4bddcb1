"""Real Firefox, by WebDriver BiDi. Playwright drives only a build of its own."""

import itertools
import json
import os
import shutil
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.support.zoo import until

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
_KEYS = {"Tab": "\ue004", "Enter": "\ue006", "Shift": "\ue008", "Escape": "\ue00c", "End": "\ue010"}
_QUIET = {
    "network.dns.disabled": True,  # So whatever is not listed here finds no host.
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.region.update.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}


class Tab:
    """The little of Playwright's `Page` that a test by keyboard needs. `errors` gathers those of its scripts."""

    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count(1)
        self.keyboard, self.errors = self, []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, function, argument=None):
        expression = f"JSON.stringify(({function})({json.dumps(argument)}) ?? null)"
        done = self._send(
            "script.evaluate", expression=expression, target={"context": self._context}, awaitPromise=False
        )
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def press(self, chord):
        keys = [_KEYS.get(key, key) for key in chord.split("+")]
        self._act([*(("keyDown", key) for key in keys), *(("keyUp", key) for key in reversed(keys))])

    def type(self, text):
        self._act((move, letter) for letter in text for move in ("keyDown", "keyUp"))

    def _act(self, moves):
        source = {"type": "key", "id": "keys", "actions": [{"type": move, "value": key} for move, key in moves]}
        self._send("input.performActions", context=self._context, actions=[source])

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": (id := next(self._ids)), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(120))).get("id") != id:
            if message.get("params", {}).get("type") == "javascript":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def firefox(profile):
    prefs = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _QUIET.items())
    (profile / "user.js").write_text("".join(prefs))
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = profile / "WebDriverBiDiServer.json"
            port = json.loads(until(lambda: address.exists() and address.read_text(), 120))["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=120, ping_interval=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
