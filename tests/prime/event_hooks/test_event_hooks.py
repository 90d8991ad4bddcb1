import asyncio
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from identities.secrets import SecretStore
from prime.event_hooks import sink as sinks
from prime.event_hooks.find import Target, read_hook
from prime.event_hooks.payload import HookEvent
from prime.settings.hooks import EventHook
from tests.support.zoo import until
from zoolib.errors import UsageError, ZooError

EVENTS = ["session_start", "agent_start", "turn_metrics", "run_end", "alert", "heartbeat"]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        event = HookEvent.model_validate_json(self.rfile.read(int(self.headers["content-length"])))
        self.server.heard.append((event, self.path, self.headers))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def sink():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.heard, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        server.of = lambda soul: [event for event, *_ in list(server.heard) if event.soul == soul]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_conversation_is_told_in_order_and_without_its_words(zoo, model, sink):
    store = SecretStore(zoo.roots.private, zoo.roots.kapnet)
    store.put("env SINK", sink.url)
    store.put("env KEY", "the-sinks-key")
    hook = {"events": EVENTS, "url": "${SINK}/api/events", "headers": {"Authorization": "Bearer ${KEY}"}}
    with zoo.configured({"hooks": [hook]}):
        first = zoo.ask("sage", "A private question")
        zoo.ask("sage", thread=first["thread"])
        until(lambda: [event.event for event in sink.of("sage")].count("run_end") == 2)
    told = [event for event in sink.of("sage") if event.event != "heartbeat"]
    assert [event.event for event in told] == ["session_start", *["agent_start", "turn_metrics", "run_end"] * 2]
    assert told[3].data.items() >= {"run": first["id"], "outcome": "ok", "tokens": first["tokens"]}.items()
    assert "heartbeat" in [event.event for event in sink.of("sage")]
    assert "private question" not in str(told) and first["reply"] not in str(told)
    _, path, headers = sink.heard[0]
    assert path == "/api/events" and headers["authorization"] == "Bearer the-sinks-key"
    assert headers["content-type"] == "application/json"


def test_a_sink_that_never_answers_delays_no_soul_and_no_other_hook(zoo, model, sink):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        stuck = {"events": EVENTS, "url": f"http://127.0.0.1:{mute.getsockname()[1]}", "timeout_ms": 600_000}
        with zoo.configured({"hooks": [stuck, {"events": ["run_end"], "url": sink.url}]}):
            assert zoo.ask("sage")["outcome"] == "ok"
            until(lambda: sink.of("sage"))
            assert zoo.status()["hooks"][0] == {"hook": "1 of zoo.toml", "sent": 0, "dropped": 0}


def test_a_failing_sink_gives_one_alert_that_clears_itself(zoo, model, sink):
    sink.status = 500
    with zoo.configured({"hooks": [{"events": EVENTS, "url": f"{sink.url}/private-path"}]}):
        zoo.ask("sage")
        text = until(lambda: zoo.alerts().get("hook:1 of zoo.toml"))
        assert "500" in text and "private-path" not in text and zoo.status()["healthy"]
        until(lambda: [event for event in sink.of(None) if event.event == "alert"])
        sink.status = 204
        zoo.ask("sage")
        until(lambda: "hook:1 of zoo.toml" not in zoo.alerts())


def test_yaml_files_are_hooks_and_a_souls_own_hears_only_of_it(zoo, model, sink):
    files = {
        zoo.home.root / "hooks/all.yml": "events: [run_end]\naction: log\npath: hooks/all.jsonl\n",
        zoo.home.root / "hooks/unset.yaml": "events: [alert]\nurl: ${NOWHERE}/api/events\n",
        zoo.roots.hermes_home("sage") / "hooks/own.yaml": "events: [run_end]\naction: http_post\nurl: ${OWN}\n",
    }
    SecretStore(zoo.roots.private, zoo.roots.kapnet).put("env sage OWN", sink.url)
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    zoo.call("reload_settings")
    assert "${NOWHERE} is not set" in zoo.alerts()["hook:hooks/unset.yaml"]
    ids = {zoo.ask(soul)["id"] for soul in ("courier", "sage")}
    log = zoo.roots.logs / "hooks/all.jsonl"
    until(lambda: log.exists() and ids <= {json.loads(line)["data"]["run"] for line in log.read_text().splitlines()})
    assert {event.soul for event, *_ in until(lambda: sink.heard)} == {"sage"}
    for file in files:
        file.unlink()
    zoo.call("reload_settings")
    assert "hooks" not in zoo.status() and "hook:hooks/unset.yaml" not in zoo.alerts()


def test_a_soul_cannot_write_itself_a_hook(zoo):
    duty = """
        import os
        def run(work):
            open(os.environ["HERMES_HOME"] + "/hooks/mine.yaml", "w")
    """
    assert "Read-only" in zoo.add_soul("writer", duty).run("writer")["error"]


def test_a_wrong_hook_in_the_settings_is_refused(zoo):
    with pytest.raises(UsageError, match="Did you mean 'run_end'"):
        zoo.configure({"hooks": [{"events": ["run_ended"], "action": "log"}]})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "expected keys"),
        ("events: [alert\nurl: secret", "not valid YAML in line 2"),
        ("events: !!python/name:os.system", "not valid YAML"),
        ("enabled: !!bool x", "not valid YAML"),
        ("[" * 5000, "32 levels"),
        ("events: [alert]", "needs a url"),
        ("on: [alert]", "no such setting"),
        ("events: [alert]\nurl: file:///a", "expected a URL"),
        ("events: [alert]\nurl: ${A:-b}/c", r"as \$\{NAME\}"),
        ("events: [alert]\naction: log\ntimeout: 5", "timeout: no such setting. Did you mean 'timeout_ms'"),
        ("events: [alert]\naction: log\non_failure: retry", "on_failure: Input should be 'drop'"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_file_is_explained(tmp_path, text, complaint):
    (tmp_path / "hook.yaml").write_text(text)
    with pytest.raises(ZooError, match=complaint):
        read_hook(tmp_path / "hook.yaml")


def test_the_queue_and_the_log_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "QUEUE_LIMIT", 5)
    monkeypatch.setattr(sinks, "LOG_BYTES", 6)
    sink = sinks.Sink(Target(EventHook(events=["alert"], action="log"), None), tmp_path, pytest.fail)

    async def deliver():
        for number in range(8):
            sink.offer(b"%d" % number)
        serving = asyncio.create_task(sink.serve())
        await asyncio.to_thread(until, lambda: sink.sent == 5)
        serving.cancel()

    asyncio.run(deliver())
    assert sink.dropped == 3
    assert [(tmp_path / name).read_text() for name in ("events.jsonl.1", "events.jsonl")] == ["3\n4\n5\n", "6\n7\n"]
