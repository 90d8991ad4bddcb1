"""A real Zoo and a stand-in for Mastodon on loopback: its numeric ids, its WebFinger, and its deleted accounts."""

import asyncio
import json
import secrets
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from pydantic import ValidationError

from bridges.activitypub.documents import MEDIA_TYPE
from bridges.activitypub.handles import Handles
from bridges.activitypub.settings import ActivityPubSettings, ActorSettings
from bridges.activitypub.store import FediverseStore
from tests.bridges.activitypub.test_listener import serve
from tests.bridges.activitypub.test_signatures import PEM, SIGNER
from tests.support.zoo import until
from zoolib.database import Database

NUMBERS = {"alice": 1153, "bob": 1154, "carol": 1155, "dave": 1156}


class Mastodon(BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server, urlsplit(self.path)
        if url.path == "/.well-known/webfinger":
            name, _, domain = parse_qs(url.query)["resource"][0].removeprefix("acct:").partition("@")
            if self.headers["Host"] != site.host:  # The domain in its handles only redirects to the server.
                return self.answer(301, location=f"http://{site.host}{self.path}")
            if site.is_down or name not in NUMBERS:
                return self.answer(503 if site.is_down else 404)
            page = {"rel": "http://webfinger.net/rel/profile-page", "type": "text/html", "href": f"/@{name}"}
            links = [page, {"rel": "self", "type": MEDIA_TYPE, "href": site.id(name)}]
            return self.answer(200, {"subject": f"acct:{name}@{domain}", "links": links}, "application/jrd+json")
        id = f"http://{site.host}{url.path}"
        key = {"id": f"{id}#main-key", "owner": id, "publicKeyPem": PEM}
        return self.answer(410 if id in site.deleted else 200, {"id": id, "inbox": f"{id}/inbox", "publicKey": key})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(202)

    def answer(self, status, document=None, kind=MEDIA_TYPE, **headers):
        body = json.dumps(document).encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Mastodon)
        self.host, self.deleted, self.is_down = f"127.0.0.1:{self.server_port}", set(), False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def id(self, name):
        return f"http://{self.host}/ap/users/{NUMBERS[name]}"

    def send(self, name, type, object, key="main-key", signer=None):
        activity = {"id": f"{self.id(name)}#{secrets.token_hex()}", "type": type, "actor": self.id(name)}
        body, inbox = json.dumps(activity | {"object": object}).encode(), httpx.URL(f"{self.soul}/inbox")
        headers = replace(SIGNER, key_id=f"{self.id(signer or name)}#{key}").headers("POST", inbox, body, time.time())
        return httpx.post(inbox, content=body, headers=headers, trust_env=False, verify=False, timeout=60).status_code

    def write(self, name):
        id = f"{self.id(name)}/statuses/{secrets.token_hex()}"
        return self.send(name, "Create", {"id": id, "type": "Note", "to": [self.soul], "content": f"<p>I am {name}"})


@pytest.fixture(scope="module")
def mastodon(zoo):
    with Site() as site, Site() as domain:
        site.domain, domain.host = domain.host, site.host
        site.soul = serve(zoo)
        zoo.configure({"activitypub.hosts": [site.host, site.domain]})
        zoo.call("fediverse_actors")
        yield site
        site.shutdown()
        domain.shutdown()


def overview(zoo):
    return zoo.call("fediverse_actors")[0]


def test_a_refused_asker_is_named_and_then_let_in_by_its_handle(zoo, model, mastodon):
    zoo.configure({"activitypub.actors.scribe.askers": [f"http://{mastodon.host}/users/alice"]})
    assert mastodon.write("alice") == 403
    assert mastodon.id("alice") in zoo.alerts()["activitypub-asker:scribe"] and not model.requests

    alice, typo = f"@alice@{mastodon.domain}", f"@alcie@{mastodon.host}"
    zoo.cli("fediverse", "add", "scribe", "--asker", alice, "--asker", typo)
    assert "no such account" in until(lambda: zoo.alerts().get(f"activitypub-handle:{typo}"))
    until(lambda: overview(zoo)["handles"] == {alice: mastodon.id("alice"), typo: None})
    assert "activitypub-asker:scribe" not in zoo.alerts() and typo in overview(zoo)["error"]
    model.play("Hello, Alice.")
    assert (mastodon.write("bob"), mastodon.write("alice")) == (403, 202)
    until(lambda: zoo.rows("SELECT 1 FROM approvals WHERE state = 'pending'"))
    assert len(model.requests) == 1 and "I am alice" in model.requests[0].last

    mastodon.is_down, bob = True, f"@bob@{mastodon.host}"
    zoo.configure({"activitypub.actors.scribe.askers": [alice, bob]})
    assert "HTTP 503" in until(lambda: zoo.alerts().get(f"activitypub-handle:{bob}"))
    assert overview(zoo)["handles"] == {alice: mastodon.id("alice"), bob: None}
    zoo.configure({"activitypub.actors.scribe.askers": []})
    assert not [cause for cause in zoo.alerts() if cause.startswith("activitypub-handle")]
    assert mastodon.write("alice") == 403


def test_a_deleted_account_follows_no_more_though_its_key_is_gone(zoo, mastodon):
    carol, dave = mastodon.id("carol"), mastodon.id("dave")
    assert [mastodon.send(name, "Follow", mastodon.soul) for name in ("carol", "dave")] == [202, 202]
    mastodon.deleted.add(carol)
    forgotten = {"key": "not-in-the-cache"}  # As the key is an hour after the actor was last heard.
    assert mastodon.send("dave", "Delete", dave, signer="carol", **forgotten) == 401
    assert mastodon.send("carol", "Follow", mastodon.soul, **forgotten) == 401
    assert overview(zoo)["followers"] == [carol, dave]
    assert mastodon.send("carol", "Delete", carol, **forgotten) == 202
    assert overview(zoo)["followers"] == [dave]


def test_the_address_of_a_profile_page_stands_for_its_handle(zoo, mastodon):
    mastodon.is_down, site = False, f"http://{mastodon.host}"
    pages = ["--reader", f"{site}/@carol", "--reader", f"{site}/@dave@{mastodon.domain}"]
    found = {f"@carol@{mastodon.host}": mastodon.id("carol"), f"@dave@{mastodon.domain}": mastodon.id("dave")}
    with zoo.configured({}):
        zoo.cli("fediverse", "add", "scribe", *pages)
        assert overview(zoo)["handles"].keys() == found.keys()
        until(lambda: overview(zoo)["handles"] == found)


def test_adding_an_actor_does_not_move_the_others(zoo, mastodon):
    assert "loses" in zoo.cli("fediverse", "add", "sage", "--url", "http://127.0.0.1:1", status=2).stderr
    assert overview(zoo)["id"] == mastodon.soul


def test_the_status_names_a_lost_grant_and_a_taken_port(zoo, mastodon):
    with zoo.configured({"souls.scribe.caps.activitypub": False}):
        assert "zoo grant scribe" in zoo.cli("fediverse", "status").stdout
    with zoo.configured({"activitypub.listen": mastodon.host}):
        assert "cannot be served" in zoo.cli("fediverse", "status").stdout
    until(lambda: overview(zoo)["error"] is None)


def test_an_actor_is_removed_by_the_handle_that_the_status_shows(zoo, mastodon):
    with zoo.configured({}):
        zoo.cli("fediverse", "remove", overview(zoo)["handle"])
        assert zoo.call("fediverse_actors") == []


def test_a_block_holds_however_it_is_capitalised():
    settings = ActivityPubSettings(blocked=["https://Social.Example/"])
    assert settings.blocks("https://social.example/users/a") and not settings.blocks("https://social.example.org/a")


@pytest.mark.parametrize("written", ["@me@social.example", "me@Social.Example ", "acct:me@social.example"])
def test_a_handle_may_be_written_in_each_usual_way(written):
    assert ActorSettings(askers=[written]).askers == ["@me@social.example"]


@pytest.mark.parametrize("written", ["@me", "me", "@me@", "@me@a/b", "@a&b@social.example"])
def test_what_is_no_handle_is_refused_with_an_example(written):
    with pytest.raises(ValidationError, match=r"@me@social\.example"):
        ActorSettings(readers=[written])


def test_a_handle_that_changes_hands_lets_no_stranger_in(tmp_path):
    handle, mine, theirs = "@me@social.example", "https://social.example/1", "https://social.example/2"
    store, alerts = FediverseStore(db := Database(tmp_path / "zoo.db")), Mock()
    handles = Handles(lambda: SimpleNamespace(handles={handle}), alerts, store)

    def admitted_after(answer):
        asyncio.run(handles._find(handle, lambda _: asyncio.sleep(0, answer)))
        return [actor for actor in (mine, theirs) if store.is_among(actor, [handle])]

    assert [admitted_after(each) for each in ("", mine, theirs, mine, "", theirs)] == [[], [mine], [], [mine], [], []]
    assert f"it was {mine} and is now {theirs}" in alerts.hold.call_args.args[1]
    store.forget_handle(handle)
    assert admitted_after(theirs) == [theirs]
    db.close()
