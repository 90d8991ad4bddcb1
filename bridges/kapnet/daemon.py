"""kapnetd: keeps the braid, and answers JSON lines on a Unix socket. It holds no key and dials nothing.

python -m bridges.kapnet.daemon FILE        where FILE holds {"socket": PATH, "database": PATH}
"""

import asyncio
import fcntl
import inspect
import json
import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError, validate_call

from bridges.host.messages import Json
from bridges.kapnet import items
from bridges.kapnet.braid import Braid, Mark
from bridges.kapnet.client import is_live
from bridges.kapnet.gossip import GossipState
from bridges.kapnet.protocol import (
    MAX_LINE,
    PROTOCOL,
    Answer,
    FollowAnswer,
    GossipAnswer,
    KnotAnswer,
    MineAnswer,
    StatusAnswer,
    SubmitAnswer,
)
from identities.nostr.events import Event
from zoolib import unix
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json
from zoolib.validation import first_fault

PAGE_BYTES = 256 * 1024
Id = Annotated[str, Field(pattern=f"^{items.ID.pattern}$")]

log = logging.getLogger("kapnetd")


class _OwnStatus(StatusAnswer):
    protocol: str = PROTOCOL


class Operations:
    """Implements the protocol. Each public method is one `op`."""

    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        self._braid = Braid(db, clock)
        self._gossip = GossipState(db, self._braid)
        self._grown = asyncio.Condition()

    async def status(self) -> StatusAnswer:
        knot = self._braid.best_knot()
        return _OwnStatus(
            txxms=self._braid.count_txxms(),
            orphans=self._braid.count_orphans(),
            tips=self._braid.tips(),
            knot=KnotAnswer(**knot._asdict()) if knot else None,
            digest=self._braid.head.digest,
        )

    async def submit(self, event: Json) -> SubmitAnswer:
        item = items.parse_item(event)
        state = self._braid.add(item)
        await self._commit()
        return SubmitAnswer(id=item.id, state=state)

    async def query(
        self,
        id: Id | None = None,
        type: str | None = None,
        author: Id | None = None,
        limit: Annotated[int, Field(ge=1, le=1000)] = 20,
    ) -> list[Event]:
        return self._braid.latest(limit, PAGE_BYTES, id=id, type=type, author=author)

    async def mine(
        self, author: Id, bits: Annotated[int, Field(ge=items.MIN_BITS, le=items.MAX_BITS)]
    ) -> MineAnswer | None:
        """Mine a knot for `author` to sign and submit. Gives None if the best one covers every TXXM."""
        best, tips, now = self._braid.best_knot(), self._braid.tips(), int(self._clock.now())
        if not tips or (best and best.txxms == self._braid.count_txxms()):
            return None
        tags = await asyncio.to_thread(items.mine, author, tips, best.id if best else None, bits, now)
        return MineAnswer(tags=tags, created_at=now)

    async def follow(self, after: Mark, type: str, wait: Annotated[float, Field(ge=0, le=300)] = 0) -> FollowAnswer:
        """Give the TXXMs of one type past a mark, once the log has grown or `wait` is over."""
        with suppress(TimeoutError):
            async with asyncio.timeout(wait), self._grown:
                await self._grown.wait_for(lambda: self._braid.head != after)
        events, last = self._braid.after(after.seq if self._braid.has_passed(after) else 0, PAGE_BYTES, type)
        return FollowAnswer(events=list(events), mark=last or self._braid.head)

    async def gossip_for(self, peer: Id) -> GossipAnswer:
        return self._gossip.compose(peer)

    async def gossip_from(self, peer: Id, message: Json) -> None:
        self._gossip.absorb(peer, message)
        await self._commit()

    async def _commit(self) -> None:
        await self._db.synced()
        async with self._grown:
            self._grown.notify_all()


class Server:
    def __init__(self, operations: Operations) -> None:
        methods = inspect.getmembers(operations, inspect.iscoroutinefunction)
        self._operations: dict[str, Callable[..., Awaitable[object]]] = {
            name: validate_call(method) for name, method in methods if not name.startswith("_")
        }

    async def serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            try:
                while untrusted_line := await reader.readline():
                    if untrusted_line.strip():
                        writer.write(to_json(await self._reply(untrusted_line)).encode() + b"\n")
                        await writer.drain()
            except ValueError:
                writer.write(to_json(_failure(ZooError(f"a line may have {MAX_LINE:,} bytes"))).encode() + b"\n")
        writer.close()

    async def _reply(self, untrusted_line: bytes) -> dict[str, object]:
        try:
            request = parse_json(untrusted_line)
            if isinstance(request, dict) and (operation := self._operations.get(str(request.pop("op", "")))):
                if "self" in request:  # pydantic's wrapper would take it for its own.
                    raise ZooError("self: there is no such argument")
                result = await operation(**request)
                return {"ok": True, "result": result.model_dump() if isinstance(result, Answer) else result}
            raise ZooError(f'expected {{"op": …}} with one of: {", ".join(self._operations)}')
        except ValidationError as error:
            return _failure(ZooError(first_fault(error)))
        except ZooError as error:
            return _failure(error)
        except Exception:
            log.exception("an operation failed")
            return _failure(ZooError("kapnetd failed on this request; see `zoo logs kapnetd`"))


def _failure(error: ZooError) -> dict[str, object]:
    return {"ok": False, "error": str(error), "kind": error.kind}


async def serve(socket: Path, database: Path) -> None:
    with Path(f"{database}.lock").open("w") as lock:  # noqa: ASYNC230 - Nothing else runs yet.
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ZooError(f"another kapnetd keeps {database}") from None
        if is_live(socket):
            raise ZooError(f"another daemon is live on {socket}, and is left alone")
        server = Server(Operations(Database(database), Clock()))
        listening = await asyncio.start_server(server.serve_client, sock=unix.listen(socket), limit=MAX_LINE)
        log.info("listening on %s", socket)
        await listening.serve_forever()


def main(file: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        asyncio.run(serve(**{name: Path(path) for name, path in json.loads(Path(file).read_text()).items()}))
    except (ZooError, OSError) as error:
        sys.exit(f"kapnetd: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
