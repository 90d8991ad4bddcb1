"""What the stand-ins for chat platforms share."""

import asyncio
import itertools
import json
import socket
import threading

from aiohttp import web


class StandIn:
    """`write` plays a person. `sent` holds the (chat, text) of what the bot sends. A chat has its sender's id.

    `previewed` holds the texts whose URLs the platform would fetch. `received` holds the (chat, name, content) of the
    bot's files, and `served` the files that people have sent, by their ids.
    """

    def __init__(self):
        self.sent, self.previewed, self.paths, self.is_refusing = [], [], [], False
        self.received, self.served = [], {}
        self._ids, self._socket = itertools.count(1000), None
        listener = socket.create_server(("127.0.0.1", 0))
        self.settings = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._listen(listener))

    def told(self, chat):
        return "\n".join(text for to, text in self.sent if to == str(chat))

    def _take(self, chat, text, *, previews):
        if previews:
            self.previewed.append(text)
        self.sent.append((chat, text))

    def _serve(self, content):
        """Keep a person's file, and give its id and URL."""
        self.served[id := str(next(self._ids))] = content
        return id, f"{self.settings['url']}/served/{id}"

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    async def _listen(self, listener):
        async def handle(request):
            self.paths.append(request.path)
            if request.path.startswith("/served/"):
                return web.Response(body=self.served[request.path.removeprefix("/served/")])
            try:
                return await self.answer(request.clone(client_max_size=60 << 20))
            except ConnectionResetError:  # Its adapter was killed in mid-request.
                return web.Response(status=400)

        self._runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _gateway(self, request, ready):
        """Discord's WebSocket protocol, which QQ shares."""
        connection = web.WebSocketResponse()
        await connection.prepare(request)
        await connection.send_json({"op": 10, "d": {"heartbeat_interval": 40_000}})
        async for frame in connection:
            if frame.json()["op"] == 1:
                await connection.send_json({"op": 11})
            elif frame.json()["op"] == 2:
                self._socket = connection
                await self._dispatch("READY", ready)
        return connection

    async def _dispatch(self, kind, data):
        await self._socket.send_json({"op": 0, "t": kind, "s": next(self._ids), "d": data})


def json_response(value, status=200):
    return web.Response(body=json.dumps(value).encode(), status=status, headers={"content-type": "application/json"})
