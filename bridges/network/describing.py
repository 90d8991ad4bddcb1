"""Turns a program's request into what the rules judge and the operator reads."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import httpx

from bridges.host.web_rules import ANY, METHOD_FIELD, Request
from bridges.network import git
from bridges.network.capability import Described
from bridges.network.spool import IN_MEMORY_BYTES, Body

SHOWN_BYTES = 12_000
_OVERLAP_BYTES = 1024
PASSING = frozenset(
    """accept accept-encoding accept-language user-agent date time-zone referer idempotency-key x-request-id
    npm-session traceparent tracestate""".split()
)
_NO_FORM = re.compile(r"application/(octet-stream|x-git-[a-z-]+)")  # No server looks for `_method` in these.
_BOUNDARY = re.compile(r'multipart/[\w-]+; *boundary=("?)([\w\'()+./:=?-]{1,70})\1')


def describe(
    method: str, url: httpx.URL, headers: Mapping[str, str], body: Body, git_service: str | None
) -> tuple[Described, git.Push | None]:
    """Describe a request, and give the push that it is, if it is one. This reads the whole body."""
    methods = Request.of(method, url, headers.items(), b" " * min(body.size, 1)).methods
    shown = {name: value for name, value in headers.items() if name not in PASSING}
    head = Described(method=method, url=str(url), headers=shown, counts_as=sorted(methods))
    if not body.size:
        return head, None
    is_encoded, content_type = "content-encoding" in headers, headers.get("content-type", "")
    if methods == {method} == {"POST"} and head.request.path is not None:
        if git_service == git.PUSH and not is_encoded and (push := git.Push.parse(body.read(0, git.MAX_COMMAND_BYTES))):
            options = b"\n".join(b"push option: " + option for option in push.options)
            digest = hashlib.sha256(push.commands).hexdigest()
            return head.model_copy(update={"refs": push.shown(), "body": _text(options), "sha256": digest}), push
        if _only_reads(url, headers, body, git_service):
            sent = {"body": _text(body.read(0, SHOWN_BYTES)), "sha256": _digest(body.blocks(), b"")}
            return head.model_copy(update={"counts_as": ["GET"], **sent}), None
    if not _NO_FORM.fullmatch(content_type) and (is_encoded or _names_a_method(body)):
        methods |= {ANY}
    start, delimiter = body.read(0, 2 * SHOWN_BYTES), b""
    if found := _BOUNDARY.fullmatch(content_type):  # It is drawn by lot, so a second try would never be the same.
        delimiter, shown["content-type"] = b"\r\n--" + found[2].encode(), content_type.partition(";")[0]
        start = (b"\r\n" + start).replace(delimiter, b"\r\n--")[2:]
    text = _text(start) + (f"\n[{body.size:,} bytes in all]" if len(start) > SHOWN_BYTES else "")
    rest = {"headers": shown, "body": text, "sha256": _digest(body.blocks(), delimiter), "counts_as": sorted(methods)}
    return head.model_copy(update=rest), None


def _only_reads(url: httpx.URL, headers: Mapping[str, str], body: Body, git_service: str | None) -> bool:
    """Whether a POST is one of those by which git and gh read."""
    if git_service:
        return git_service == git.FETCH or body.read(0, 5) == git.PROBE
    is_json = re.fullmatch(r"application/json(; *charset=utf-8)?", headers.get("content-type", "").lower())
    is_graphql = url.raw_path in (b"/graphql", b"/api/graphql") and is_json and "content-encoding" not in headers
    return bool(is_graphql) and body.size <= IN_MEMORY_BYTES and is_query(body.read(0, body.size))


def is_query(untrusted: bytes) -> bool:
    """Whether a GraphQL request can only read. No other kind of operation can be written without its keyword."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a server could take the other value of a repeated key")
        return found

    with suppress(ValueError, RecursionError):
        match json.loads(untrusted.decode(), object_pairs_hook=unique):
            case {"query": str(query), **rest} if rest.keys() <= {"variables", "operationName"}:
                has_keyword = re.search(r"mutation|subscription(?![a-z])|\\", query)
                return bool(re.match(r"\s*(query|fragment|\{)", query)) and not has_keyword
    return False


def _names_a_method(body: Body) -> bool:
    before = b"&"
    for block in body.blocks():
        if METHOD_FIELD.search(before + block):
            return True
        before = block[-_OVERLAP_BYTES:]
    return False


def _text(start: bytes) -> str:
    if b"\x00" in start[:SHOWN_BYTES]:
        return start[:SHOWN_BYTES].partition(b"\x00")[0].decode(errors="replace") + "[and data that is not text]"
    return start[:SHOWN_BYTES].decode(errors="replace")


def _digest(blocks: Iterator[bytes], delimiter: bytes) -> str:
    """Give a body's SHA-256, or with a delimiter that of its parts' digests."""
    whole, part, held = hashlib.sha256(b"parts"), hashlib.sha256(), b"\r\n" if delimiter else b""
    for block in blocks:
        *ended, rest = (held + block).split(delimiter) if delimiter else [block]
        for piece in ended:
            part.update(piece)
            whole.update(part.digest())
            part = hashlib.sha256()
        sure = max(0, len(rest) - len(delimiter))
        part.update(rest[:sure])
        held = rest[sure:]
    part.update(held)
    whole.update(part.digest())
    return (whole if delimiter else part).hexdigest()
