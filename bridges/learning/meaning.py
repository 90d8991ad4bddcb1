"""Searches by embeddings, with the optional fastembed. Nothing heavy is imported until `load`."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from bridges.host.extras import install_command
from zoolib.errors import ZooError
from zoolib.text import one_line

WEIGHT_OF_WORDS = 0.1  # Of the best match by words, on the scale of the cosine.


@dataclass(frozen=True)
class Vectors:
    model: str
    ids: list[int]
    matrix: Any


class Meaning:
    def __init__(self, name: str, cache: Path) -> None:
        """Name the model: one that fastembed knows, or a hub repository with `onnx/model.onnx`."""
        self.name, self._cache = name, cache
        self._model: Any = None
        self._numpy: Any = None

    @property
    def is_ready(self) -> bool:
        return self._model is not None

    def load(self) -> None:
        """Load the model, which is slow, and download it the first time."""
        try:
            self._numpy, fastembed = import_module("numpy"), import_module("fastembed")
        except ImportError:
            raise ZooError(f"fastembed is not installed; run `{install_command('embeddings')}`") from None
        try:
            self._register(fastembed.TextEmbedding)
            self._model = fastembed.TextEmbedding(self.name, cache_dir=str(self._cache), threads=1)
        except Exception as error:  # noqa: BLE001 - The hub, the runtime and fastembed share no class of error.
            raise ZooError(f"the model {self.name} cannot be loaded: {one_line(str(error))}") from None

    def embed(self, texts: list[str]) -> list[bytes]:
        return [self._unit(vector).tobytes() for vector in self._model.embed(texts, batch_size=8)] if texts else []

    def gather(self, rows: list[tuple[int, bytes]]) -> Vectors:
        matrix = self._numpy.array([self._numpy.frombuffer(vector, "float32") for _, vector in rows])
        return Vectors(self.name, [id for id, _ in rows], matrix)

    def blend(
        self, query: str, vectors: Vectors, by_words: dict[int, float], among: list[int] | None, near: float
    ) -> dict[int, float]:
        """Score the texts that are near the query or share its words."""
        if not vectors.ids:
            return by_words
        cosines = vectors.matrix @ self._unit(next(iter(self._model.embed([query]))))
        scores = {
            id: cosine
            for id, cosine in zip(vectors.ids, cosines.tolist(), strict=True)
            if id in by_words or (cosine >= near and (among is None or id in among))
        }
        best = max(by_words.values(), default=1.0)
        return scores | {id: scores.get(id, near) + WEIGHT_OF_WORDS * score / best for id, score in by_words.items()}

    def _unit(self, vector: Any) -> Any:
        return (vector / (self._numpy.linalg.norm(vector) or 1)).astype("float32")

    def _register(self, models: Any) -> None:
        if self.name.lower() not in (model["model"].lower() for model in models.list_supported_models()):
            kinds = import_module("fastembed.common.model_description")
            source = kinds.ModelSource(hf=self.name)
            models.add_custom_model(self.name, kinds.PoolingType.MEAN, True, source, 0, "onnx/model.onnx")
