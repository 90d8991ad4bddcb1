"""Works out what a stranger's request asks for, and who signed it."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import parse_qsl, unquote

import h11

from bridges.activitypub import exchange
from bridges.activitypub.documents import Site
from bridges.activitypub.exchange import Actor, Asker, Departed, OutboxPage, PostPage, Refusal, SoulPage, Visit, Wish
from bridges.activitypub.listener.activities import leaver_of, read_activity
from bridges.activitypub.listener.actors import Actors, Gone
from bridges.activitypub.listener.claims import Request, claim_of
from bridges.activitypub.listener.reading import Answer, Reading, headers_of
from bridges.ocapn.vat import Ref
from zoolib.clock import Clock
from zoolib.errors import Busy, Denied, ZooError
from zoolib.text import one_line, parse_json

REQUEST_SECONDS = 15
_NOT_FOUND = Refusal(status=404)


class Refused(Exception):
    def __init__(self, refusal: Refusal, *, is_key_gone: bool = False) -> None:
        self.refusal, self.is_key_gone = refusal, is_key_gone


@dataclass(eq=False)
class Routes:
    prime: Ref
    clock: Clock
    site: Site
    souls: list[str]
    answers: dict[int, Answer]  # To lookups, by stream.

    def __post_init__(self) -> None:
        self._actors = Actors(self.clock)

    async def read(self, stream: int) -> Visit:
        reading, is_head = Reading(self.prime, stream, h11.SERVER), False
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                head = await reading.request()
                is_head = head.method == b"HEAD"
                if reading.http.they_are_waiting_for_100_continue:
                    await exchange.INVITE_BODY.call(self.prime, stream)
                body = await reading.body()
            if body is None:
                why = f"an activity may have {exchange.MAX_DOCUMENT_BYTES:,} bytes"
                raise Refused(Refusal(status=413, why=why))
            request = Request(head.method.decode(), head.target.decode("latin-1"), headers_of(head), body)
            wish = await self._route(stream, request)
        except TimeoutError:
            wish = Refusal(status=408)
        except h11.RemoteProtocolError:
            wish = Refusal(status=400)
        except Refused as refused:
            wish = refused.refusal
        return Visit(wish=wish, is_head=is_head)

    async def _route(self, visit: int, request: Request) -> Wish:
        path, _, query = request.target.partition("?")
        steps = unquote(path).removesuffix("/").split("/")[1:]
        is_inbox = steps[2:] == ["inbox"]
        if request.method not in (["POST"] if is_inbox else ["GET", "HEAD"]):
            return Refusal(status=405)
        match steps:
            case [".well-known", "webfinger"]:
                return self._webfinger(dict(parse_qsl(query)).get("resource", "").lower())
            case ["actor", soul, *_] if soul not in self.souls:
                return _NOT_FOUND
            case ["actor", soul]:  # No signature is checked, or two servers would fetch each other's keys for ever.
                return SoulPage(kind="profile", soul=soul)
            case ["actor", soul, "followers" | "outbox" as kind]:
                return SoulPage(kind=kind, soul=soul)
            case ["actor", soul, "inbox"]:
                return await self._activity(visit, request, soul)
            # No query: servers disagree on whether it is signed.
            case ["actor", soul, "outbox", before] if re.fullmatch("end|[0-9]{1,17}", before):
                reader = await self._reader(visit, request, soul)
                return OutboxPage(soul=soul, before=None if before == "end" else int(before), reader=reader)
            case ["object", id] | ["object", id, "create"] if len(id) <= exchange.MAX_NAME_CHARS:
                if soul := await exchange.AUTHOR.call(self.prime, id):
                    return PostPage(id=id, as_activity=len(steps) > 2, reader=await self._reader(visit, request, soul))
        return _NOT_FOUND

    def _webfinger(self, resource: str) -> Wish:
        if not resource:
            return Refusal(status=400, why="give a resource, such as acct:name@host")
        for soul in self.souls:
            if resource in (self.site.webfinger(soul)["subject"], self.site.actor(soul)):
                return SoulPage(kind="webfinger", soul=soul)
        return _NOT_FOUND

    async def _activity(self, visit: int, request: Request, soul: str) -> Wish:
        try:
            actor = await self._signer(visit, request, soul)
        except Refused as refused:
            if refused.is_key_gone and (leaver := await self._leaver(visit, request, soul)):
                return Departed(soul=soul, actor=leaver)
            raise
        is_asker = await exchange.IS_ASKER.call(self.prime, Asker(soul=soul, actor=actor.id))
        try:
            return read_activity(self.site, soul, actor, parse_json(request.body), is_asker=is_asker)
        except ZooError as error:
            why = one_line(str(error), 500)
            return Refusal(status=403 if isinstance(error, Denied) else 400, why=why, soul=soul, cause=why)

    async def _leaver(self, visit: int, request: Request, soul: str) -> str:
        """Give the actor whose deletion a request announces, if its own id answers that it is gone.

        Its key has gone with it, so that answer is the only proof that there can be.
        """
        with suppress(ZooError):
            if (actor := leaver_of(parse_json(request.body))) and (await self._get(visit, soul, actor)).status == 410:
                return actor
        return ""

    async def _reader(self, visit: int, request: Request, soul: str) -> Actor | None:
        return await self._signer(visit, request, soul) if "signature" in request.headers else None

    async def _signer(self, visit: int, request: Request, soul: str) -> Actor:
        """Give the actor who signed a request.

        Only the audit log says why a key could not be fetched, since that would tell a stranger what Prime can reach.
        """
        claim = None
        try:
            claim = claim_of(request, self.site.host, self.clock.now())
            return await self._actors.author_of(claim, partial(self._get, visit, soul))
        except ZooError as error:
            cause = one_line(str(error), 500)
            why = "the signature could not be verified" if claim else cause
            refusal = Refusal(status=503 if isinstance(error, Busy) else 401, why=why, soul=soul, cause=cause)
            raise Refused(refusal, is_key_gone=isinstance(error, Gone)) from None

    async def _get(self, visit: int, soul: str, url: str) -> Answer:
        if not exchange.is_id(url):
            raise Denied(f"{one_line(url)} is no id")
        lookup = exchange.Lookup(visit=visit, soul=soul, url=url)
        return self.answers.pop(await exchange.LOOK_UP.call(self.prime, lookup))
