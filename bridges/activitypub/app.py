"""Serves the actors' public routes. It shares no route, token or port with the dashboard."""

import asyncio
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from bridges.activitypub import signatures
from bridges.activitypub.documents import MEDIA_TYPE, Actor, in_context
from bridges.activitypub.inbox import Inbox
from bridges.activitypub.instance import Instance
from bridges.activitypub.posts import Posts
from bridges.activitypub.remote import MAX_DOCUMENT_BYTES
from bridges.activitypub.store import FediverseStore
from bridges.activitypub.vocabulary import Collection, CollectionPage, Object
from bridges.host.web_server import read_body, serve_app
from zoolib.errors import Busy, Denied, ZooError
from zoolib.text import parse_json

PAGE = 20
BODY_SECONDS = 15
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}  # An answer depends on who signed.


@dataclass(eq=False)
class PublicApp:
    instance: Instance
    store: FediverseStore
    posts: Posts
    inbox: Inbox
    facts_of: Callable[[str], Mapping[str, str]]  # What a soul's profile says of it.

    async def serve(self, listener: socket.socket) -> None:
        routes = [
            Route("/.well-known/webfinger", self._webfinger),
            Route("/actor/{soul}", self._profile),
            Route("/actor/{soul}/inbox", self._receive, methods=["POST"]),
            Route("/actor/{soul}/outbox", self._outbox),
            Route("/actor/{soul}/outbox/{before}", self._outbox),  # No query: servers disagree on whether it is signed.
            Route("/actor/{soul}/followers", self._followers),
            Route("/object/{id}", self._object),
            Route("/object/{id}/create", self._object),
        ]
        await serve_app(Starlette(routes=routes, exception_handlers={HTTPException: _failure}), listener)

    async def _webfinger(self, request: Request) -> Response:
        if not (resource := request.query_params.get("resource", "").lower()):
            raise HTTPException(400, "give a resource, such as acct:name@host")
        for soul in self.instance.actors:
            if resource in ((found := self.instance.site.webfinger(soul))["subject"], self.instance.site.actor(soul)):
                return JSONResponse(found, 200, {"Access-Control-Allow-Origin": "*"}, "application/jrd+json")
        raise HTTPException(404)

    async def _profile(self, request: Request) -> Response:
        """Serve an actor's profile. No signature is checked, or two servers would fetch each other's keys for ever."""
        soul = self._soul(request)
        return _served(self.instance.profile(soul, self.facts_of(soul)))

    async def _followers(self, request: Request) -> Response:
        soul = self._soul(request)
        return _served(_collection(f"{self.instance.site.actor(soul)}/followers", self.store.count_followers(soul)))

    async def _outbox(self, request: Request) -> Response:
        soul, before = self._soul(request), request.path_params.get("before")
        outbox = f"{self.instance.site.actor(soul)}/outbox"
        if before is None:
            collection = _collection(outbox, self.store.count_posts(soul))
            collection["first"] = f"{outbox}/end"
            return _served(collection)
        if before != "end" and not (before.isascii() and before.isdigit() and len(before) < 18):
            raise HTTPException(404)
        reader = await self._reader(request, soul)
        posts = self.store.public_posts(soul, PAGE + 1, None if before == "end" else int(before))
        items = [
            self.instance.site.activity("Create", post, self.posts.document(post, reader)) for post in posts[:PAGE]
        ]
        page = CollectionPage(id=f"{outbox}/{before}", type="OrderedCollectionPage", partOf=outbox, orderedItems=items)
        if len(posts) > PAGE:
            page["next"] = f"{outbox}/{posts[PAGE - 1]['seq']}"
        return _served(page)

    async def _object(self, request: Request) -> Response:
        post = self.store.post(request.path_params["id"])
        if not post or post["soul"] not in self.instance.actors:
            raise HTTPException(404)
        reader = await self._reader(request, post["soul"])
        if not post["public"] and reader != post["asker"]:
            raise HTTPException(404)
        document = self.posts.document(post, reader)
        if request.url.path.endswith("/create") and not post["deleted"]:
            return _served(self.instance.site.activity("Create", post, document))
        return _served(document, 410 if post["deleted"] else 200)

    async def _receive(self, request: Request) -> Response:
        soul, body = self._soul(request), await _body(request)
        actor = await self._signer(request, soul, body)
        try:
            self.inbox.take(soul, actor, parse_json(body))
        except ZooError as error:
            self.inbox.audit_refusal(soul, error)
            status = 403 if isinstance(error, Denied) else 429 if isinstance(error, Busy) else 400
            raise HTTPException(status, str(error)) from None
        await self.inbox.synced()
        return Response(status_code=202)

    async def _reader(self, request: Request, soul: str) -> str:
        return (await self._signer(request, soul, b"")).id if "signature" in request.headers else ""

    async def _signer(self, request: Request, soul: str, body: bytes) -> Actor:
        """Give the actor who signed a request.

        Only the audit log says why a key could not be fetched, since that would tell a stranger what Prime can reach.
        """
        target = b"?".join(filter(None, [request.scope["raw_path"], request.scope["query_string"]])).decode("latin-1")
        claim = None
        try:
            claim = self.instance.claim_of(signatures.Request(request.method, target, request.headers, body))
            return await self.instance.author_of(claim, soul)
        except ZooError as error:
            self.inbox.audit_refusal(soul, error)
            why = "the signature could not be verified" if claim else str(error)
            raise HTTPException(503 if isinstance(error, Busy) else 401, why) from None

    def _soul(self, request: Request) -> str:
        if (soul := str(request.path_params["soul"])) not in self.instance.actors:
            raise HTTPException(404)
        return soul


async def _body(request: Request) -> bytes:
    try:
        body = await asyncio.wait_for(read_body(request, MAX_DOCUMENT_BYTES), BODY_SECONDS)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408) from None
    if body is None:
        raise HTTPException(413, f"an activity may have {MAX_DOCUMENT_BYTES:,} bytes")
    return body


def _collection(id: str, size: int) -> Collection:
    return {"id": id, "type": "OrderedCollection", "totalItems": size}


def _served(document: Object, status: int = 200) -> Response:
    return JSONResponse(in_context(document), status, HEADERS, MEDIA_TYPE)


async def _failure(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, HEADERS)
