"""The listener's process in a real Zoo: what it holds, what it makes of bad requests, and its restart."""

import socket
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from identities.secrets import SecretStore
from prime.home.locks import prime_pid
from tests.bridges.gateway.test_gateway import Telegram, adapters, add
from tests.support.confinement import in_memory, is_offline, sees
from tests.support.zoo import is_running, until


def listeners(zoo):
    return [p for p in zoo.processes() if is_running(p, "bridges.activitypub.listener.main")]


def status_of(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False, verify=False, timeout=60).status_code


def serve(zoo):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    zoo.configure({"activitypub.listen": address, "activitypub.hosts": []})
    zoo.cli("fediverse", "add", "scribe", "--url", f"http://{address}")
    until(lambda: status_of(f"http://{address}/actor/scribe") == 200)
    return f"http://{address}/actor/scribe"


@pytest.fixture(scope="module")
def scribe(zoo):
    assert not listeners(zoo)
    return serve(zoo)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ("\x00 nonsense\r\n\r\n", 400),
        ("GET /actor/scribe HTTP/1.1\r\nHost: a", 400),
        ("GET /actor/scribe HTTP/1.1\r\nX: " + "a" * 200_000, 400),
        ("GET /actor/" + "a" * 5000 + " HTTP/1.0\r\n\r\n", 404),
        ("GET /actor/scribe/outbox/" + "9" * 18 + " HTTP/1.0\r\n\r\n", 404),
        ("GET /actor/scribe/outbox/7 HTTP/1.0\r\n\r\n", 200),
        ("GET /object/%00%ff HTTP/1.0\r\n\r\n", 404),
        ("GET /.well-known/webfinger HTTP/1.0\r\n\r\n", 400),
        ("GET /actor/scribe/inbox HTTP/1.0\r\n\r\n", 405),
        ("HEAD /actor/scribe/followers HTTP/1.0\r\n\r\n", 200),
        ("POST /actor/scribe/inbox HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", 401),
        ("POST /actor/scribe/inbox HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n", 100),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_each_odd_request_gets_its_status(scribe, sent, status):
    with socket.create_connection(("127.0.0.1", httpx.URL(scribe).port), 60) as connection:
        connection.sendall(sent.encode())
        connection.shutdown(socket.SHUT_WR)
        answer = connection.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 %d " % status)
    assert answer.endswith(b"\r\n\r\n") == sent.startswith("HEAD")


def test_no_process_has_the_secret_or_the_files_of_another(zoo, scribe):
    with closing(Telegram()) as telegram:
        add(zoo, telegram)
        (listener,), (adapter,), prime = listeners(zoo), adapters(zoo), psutil.Process(prime_pid(zoo.home))
        key, token = SecretStore(zoo.roots.private, zoo.roots.kapnet).read()["activitypub scribe"], telegram.secrets
        assert in_memory(prime, [key, token]) == {key, token}
        assert in_memory(adapter, [key, token]) == {token}
        assert in_memory(listener, [key, token]) == set()
        assert is_offline(listener) and not is_offline(adapter)
        Path(f"/proc/{adapter.pid}/root/tmp/own").touch()
        assert sees(adapter, "/tmp/own") and not sees(listener, "/tmp/own")
        for process, other in ((listener, adapter), (adapter, listener)):
            assert not any(sees(process, path) for path in (zoo.home.root, f"/proc/{other.pid}", f"/proc/{prime.pid}"))
        zoo.configure({"gateway.telegram": None})


def test_a_dead_listener_comes_back_and_none_runs_while_the_fediverse_is_off(zoo, scribe):
    (listener,) = listeners(zoo)
    listener.kill()
    until(lambda: "activitypub-listener" in zoo.alerts())
    until(lambda: status_of(scribe) == 200 and "activitypub-listener" not in zoo.alerts())
    zoo.cli("fediverse", "remove", "scribe")
    until(lambda: not listeners(zoo) and status_of(scribe) is None)
