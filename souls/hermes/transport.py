"""An httpx transport that carries Hermes' model requests over the bridge. The soul has no network and no key."""

import json
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

import httpx

# Takes a request and a listener for its text. Returns the reply, or None once the turn has failed.
Complete = Callable[[dict[str, Any], Callable[[str], None]], dict[str, Any] | None]


class BridgeTransport(httpx.BaseTransport):
    def __init__(self, complete: Complete) -> None:
        self._complete = complete

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if not request.url.path.endswith("/chat/completions"):
            return httpx.Response(404)
        body = json.loads(request.read())
        if body.get("stream"):
            return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=self._events(body))
        reply = self._complete(body, lambda text: None)
        if reply is None:
            return httpx.Response(400, json={"error": {"message": "the model call failed"}})
        choice = {"index": 0, "message": reply["message"], "finish_reason": reply["finish_reason"]}
        return httpx.Response(200, json=_envelope("chat.completion", choice, reply["usage"]))

    def _events(self, body: dict[str, Any]) -> Iterator[bytes]:
        parts: queue.SimpleQueue[str | dict[str, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=lambda: parts.put(self._complete(body, parts.put)), daemon=True).start()
        has_streamed = False
        while isinstance(part := parts.get(), str):
            has_streamed = True
            yield _event({"content": part})
        if part is None:
            raise httpx.ReadError("the model call failed")
        rest = {key: value for key, value in part["message"].items() if key != "content" or not has_streamed}
        if calls := rest.get("tool_calls"):
            rest["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        yield _event(rest, part["finish_reason"], part["usage"])
        yield b"data: [DONE]\n\n"


def _event(delta: dict[str, Any], finish_reason: str | None = None, usage: object = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return f"data: {json.dumps(_envelope('chat.completion.chunk', choice, usage))}\n\n".encode()


def _envelope(kind: str, choice: dict[str, Any], usage: object) -> dict[str, Any]:
    return {"id": "zoo", "object": kind, "created": 0, "model": "zoo", "choices": [choice], "usage": usage}
