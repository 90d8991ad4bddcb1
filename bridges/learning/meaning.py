"""Searches by embeddings. The model runs in a worker, `embedder.py`, which has no secret and no network."""

import asyncio
import hashlib
import os
from array import array
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from bridges.host.sandboxes import Mount, Program, Sandboxes
from bridges.host.workers import run_worker, until_ready, worker_program
from bridges.learning.embedding_calls import COMPARE, DOWNLOAD, EMBED, HOLD, KEY_BYTES, LOAD, Comparison
from bridges.ocapn.vat import Ref
from zoolib.errors import ZooError

T = TypeVar("T")
WEIGHT_OF_WORDS = 0.1  # Of the best match by words, on the scale of the cosine.
MEMORY_MB = 8192
CALL_SECONDS = 120
MAX_TEXT_CHARS = 40_000  # More than any model reads.
SENT_AT_ONCE = 100  # Vectors.
_ABSENT, _DOWNLOADED = "the model is not there yet", "the model was downloaded"
# What a download takes from Prime's environment. No token is among them.
_TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
_HUB = ("HF_ENDPOINT", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


@dataclass(frozen=True)
class Vectors:
    model: str
    ids: list[int]
    keys: str  # In the order of `ids`, as the embedder takes them.
    by_key: Mapping[bytes, bytes]


@dataclass(frozen=True)
class _Loaded:
    embedder: Ref
    loop: asyncio.AbstractEventLoop
    fault: asyncio.Future[str]


class Meaning:
    """One model. `embed` and `blend` block, so they are for threads beside the event loop that has `run`."""

    def __init__(self, name: str, cache: Path, sandboxes: Sandboxes) -> None:
        self.name, self._cache, self._sandboxes = name, cache, sandboxes
        self._loaded: _Loaded | None = None

    @property
    def is_ready(self) -> bool:
        return self._loaded is not None

    async def run(self, on_ready: Callable[[], None]) -> str:
        """Run the model until it fails, and say why it did. The first time, another process downloads it."""
        self._cache.mkdir(0o700, parents=True, exist_ok=True)
        offline = partial(run_worker, self._sandboxes, self._program(), {})
        if (why := await offline(partial(self._attend, on_ready, is_last_try=False))) != _ABSENT:
            return why
        if (why := await run_worker(self._sandboxes, self._downloader(), {}, _download)) != _DOWNLOADED:
            return why
        return await offline(partial(self._attend, on_ready, is_last_try=True))

    def embed(self, texts: list[str]) -> list[bytes] | None:
        """Give a vector for each text, or None if the model has failed."""
        return self._ask(partial(_embed, texts)) if texts else []

    def gather(self, rows: list[tuple[int, bytes]]) -> Vectors:
        keys = [hashlib.blake2b(vector, digest_size=KEY_BYTES).digest() for _, vector in rows]
        by_key = {key: vector for key, (_, vector) in zip(keys, rows, strict=True)}
        return Vectors(self.name, [id for id, _ in rows], _text(b"".join(keys)), by_key)

    def blend(
        self, query: str, vectors: Vectors, by_words: dict[int, float], among: list[int] | None, near: float
    ) -> dict[int, float]:
        """Score the texts that are near the query or share its words. If the model fails, the words alone count."""
        if not vectors.ids or not (cosines := self._ask(partial(_compare, query, vectors))):
            return by_words
        scores = {
            id: cosine
            for id, cosine in zip(vectors.ids, cosines, strict=True)
            if id in by_words or (cosine >= near and (among is None or id in among))
        }
        best = max(by_words.values(), default=1.0)
        return scores | {id: scores.get(id, near) + WEIGHT_OF_WORDS * score / best for id, score in by_words.items()}

    async def _attend(self, on_ready: Callable[[], None], embedder: Ref, *, is_last_try: bool) -> str:
        """Load the model, and offer it until it fails."""
        await until_ready(embedder)
        try:
            await LOAD.call(embedder, None)
        except ZooError as error:
            return str(error) if is_last_try else _ABSENT
        loop = asyncio.get_running_loop()
        self._loaded = loaded = _Loaded(embedder, loop, loop.create_future())
        try:
            on_ready()
            return await loaded.fault
        finally:
            self._loaded = None

    def _ask(self, ask: Callable[[Ref], Awaitable[T]]) -> T | None:
        if not (loaded := self._loaded):
            return None
        try:
            return asyncio.run_coroutine_threadsafe(_or_fault(ask, loaded), loaded.loop).result(2 * CALL_SECONDS)
        except (CancelledError, TimeoutError, RuntimeError):  # Prime is stopping.
            return None

    def _program(self, *, writable: bool = False) -> Program:
        program = worker_program("bridges.learning.embedder", self.name, str(self._cache))
        return replace(
            program,
            mounts=[Mount(self._cache, str(self._cache), writable)],
            environment={**program.environment, "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"},
            memory_mb=MEMORY_MB,
            may_run_unconfined=True,
        )

    def _downloader(self) -> Program:
        """Describe the process that has the network. It is never given a text."""
        program = self._program(writable=True)
        passed = {name: os.environ[name] for name in (*_TRUST, *_HUB, *_PROXIES) if name in os.environ}
        bundles = {passed[name] for name in _TRUST if os.path.isfile(passed.get(name, ""))}
        mounts = [*program.mounts, *(Mount(Path(bundle), bundle) for bundle in bundles)]
        return replace(
            program, mounts=mounts, environment={**program.environment, **passed}, network=True, scratch_mb=512
        )


async def _download(embedder: Ref) -> str:
    await until_ready(embedder)
    await DOWNLOAD.call(embedder, None)
    return _DOWNLOADED


async def _or_fault(ask: Callable[[Ref], Awaitable[T]], loaded: _Loaded) -> T | None:
    """Ask the embedder. If it fails, hangs or talks nonsense, end its life."""
    try:
        async with asyncio.timeout(CALL_SECONDS):
            return await ask(loaded.embedder)
    except TimeoutError:
        why = "the model does not answer"
    except (ZooError, ValueError, KeyError) as error:
        why = f"the model failed: {error}"
    if not loaded.fault.done():
        loaded.fault.set_result(why)
    return None


async def _embed(texts: list[str], embedder: Ref) -> list[bytes]:
    vectors = list(map(b64decode, await EMBED.call(embedder, [text[:MAX_TEXT_CHARS] for text in texts])))
    if len(vectors) != len(texts):
        raise ZooError("it did not give one vector for each text")
    return vectors


async def _compare(query: str, vectors: Vectors, embedder: Ref) -> list[float]:
    """Give the query's cosine to each vector. The embedder is sent only those that it does not hold yet."""
    comparison = Comparison(query=query, keys=vectors.keys)
    if lacking := b64decode((compared := await COMPARE.call(embedder, comparison)).lacking):
        keys = list({lacking[at : at + KEY_BYTES] for at in range(0, len(lacking), KEY_BYTES)})
        for at in range(0, len(keys), SENT_AT_ONCE):
            await HOLD.call(embedder, {_text(key): _text(vectors.by_key[key]) for key in keys[at : at + SENT_AT_ONCE]})
        compared = await COMPARE.call(embedder, comparison)
    if len(cosines := array("f", b64decode(compared.cosines))) != len(vectors.ids):
        raise ZooError("it did not give one cosine for each text")
    return cosines.tolist()


def _text(data: bytes) -> str:
    return b64encode(data).decode()
