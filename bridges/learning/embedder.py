"""The worker that runs an embedding model, with the optional fastembed. Prime never imports it.

Its arguments are the model, and the folder of models. The model is one that fastembed knows, or a hub repository with
`onnx/model.onnx`.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

from bridges.host.extras import install_command
from bridges.host.worker_main import Worker, work
from bridges.learning.embedding_calls import COMPARE, DOWNLOAD, EMBED, HOLD, KEY_BYTES, LOAD, Compared, Comparison
from bridges.ocapn.vat import Behaviour
from zoolib.errors import ZooError
from zoolib.text import one_line

MOST_SPARE = 100_000  # Vectors that are held beside those of the latest comparison.


class Embedder(Worker):
    def __init__(self, name: str, folder: str) -> None:
        try:
            self._numpy, self._fastembed = import_module("numpy"), import_module("fastembed")
        except ImportError:
            raise ZooError(f"fastembed is not installed; run `{install_command('embeddings')}`") from None
        self._name, self._folder = name, folder
        self._model: Any = None
        self._held: dict[bytes, bytes] = {}
        self._matrix = lru_cache(4)(self._stack)

    def served(self) -> Mapping[str, Behaviour]:
        opening = LOAD.handler(self._load) | DOWNLOAD.handler(self._download)
        return opening | EMBED.handler(self._embed) | HOLD.handler(self._hold) | COMPARE.handler(self._compare)

    async def _load(self, _: None) -> None:
        self._model = self._open(local_files_only=True)

    async def _download(self, _: None) -> None:
        self._open(lazy_load=True)  # The model is not run where there is a network.

    async def _embed(self, texts: list[str]) -> list[str]:
        return [b64encode(self._unit(vector).tobytes()).decode() for vector in self._model.embed(texts, batch_size=8)]

    async def _hold(self, vectors: dict[str, str]) -> None:
        self._held |= {b64decode(key): b64decode(vector) for key, vector in vectors.items()}

    async def _compare(self, comparison: Comparison) -> Compared:
        joined = b64decode(comparison.keys)
        keys = tuple(joined[at : at + KEY_BYTES] for at in range(0, len(joined), KEY_BYTES))
        if lacking := [key for key in keys if key not in self._held]:
            return Compared(lacking=b64encode(b"".join(lacking)).decode())
        if len(self._held) > len(keys) + MOST_SPARE:
            self._held = {key: self._held[key] for key in keys}
        cosines = self._matrix(keys) @ self._unit(next(iter(self._model.embed([comparison.query]))))
        return Compared(cosines=b64encode(cosines.tobytes()).decode())

    def _stack(self, keys: tuple[bytes, ...]) -> Any:
        return self._numpy.array([self._numpy.frombuffer(self._held[key], "float32") for key in keys])

    def _unit(self, vector: Any) -> Any:
        return (vector / (self._numpy.linalg.norm(vector) or 1)).astype("float32")

    def _open(self, **options: bool) -> Any:
        models = self._fastembed.TextEmbedding
        try:
            if self._name.lower() not in (model["model"].lower() for model in models.list_supported_models()):
                kinds = import_module("fastembed.common.model_description")
                source = kinds.ModelSource(hf=self._name)
                models.add_custom_model(self._name, kinds.PoolingType.MEAN, True, source, 0, "onnx/model.onnx")
            return models(self._name, cache_dir=self._folder, threads=1, **options)
        except Exception as error:  # noqa: BLE001 - The hub, the runtime and fastembed share no class of error.
            raise ZooError(f"the model {self._name} cannot be loaded: {one_line(str(error))}") from None


def main(name: str, cache: str) -> None:
    work(lambda prime: Embedder(name, cache))
