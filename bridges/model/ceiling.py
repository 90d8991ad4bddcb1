"""Bounds the tokens of a prompt, whatever the model's tokenizer: a token covers at least one byte."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass

from bridges.host.messages import Json
from zoolib.text import to_json

TEMPLATE_TOKENS = 512  # What a chat template adds of its own, such as its rules for calling tools.
IMAGE_BYTES = 6000  # What an image counts as, since providers scale it down to some thousand tokens.
_PARTS = ("system", "instructions", "messages", "input", "tools")
_RUN = re.compile(r"[\W_]{3,}|(\w)\1\1+")  # Such as padding or a rule, of which one token can cover a line.
_IMAGES = ("image", "image_url", "input_image")


@dataclass(frozen=True)
class Prompt:
    """The size of a prompt in bytes.

    Each message and each tool counts as its JSON, whose keys and quotes outweigh a template's marks around it.
    """

    size: int
    repeatable: Counter[tuple[bytes, int]]  # Digests and sizes.

    @classmethod
    def of(cls, body: Json) -> "Prompt":
        size, repeatable = 0, Counter[tuple[bytes, int]]()
        for part in _parts(body):
            data = to_json(part).encode()
            length = len(data) + sum(IMAGE_BYTES - len(to_json(image)) for image in _images(part))
            size += length
            if not _has_reasoning(part):  # That is left out of some prompts, and not out of others.
                repeatable[hashlib.blake2b(data, digest_size=16).digest(), length] += 1
        return cls(size, repeatable)


@dataclass(frozen=True)
class Counted:
    """A prompt that the endpoint has counted. The next of a conversation repeats most of it."""

    prompt: Prompt
    tokens: int


def ceiling(prompt: Prompt, last: Counted | None) -> int:
    """Return the most tokens that `prompt` can have. What it repeats of `last` has been counted already."""
    by_bytes = TEMPLATE_TOKENS + prompt.size
    if last is None:
        return by_bytes
    repeated = sum(size for _, size in (prompt.repeatable & last.prompt.repeatable).elements())
    return by_bytes - max(0, repeated - last.tokens)


def text_chars(body: Json) -> int:
    """Count the characters of a prompt's text alone, which the model has surely been given.

    A run of one character, or of punctuation, counts as two.
    """
    return sum(len(_RUN.sub("..", text)) for part in _parts(body) for text in _texts(part))


def _parts(body: Json) -> list[object]:
    values = (body.get(key) or [] for key in _PARTS)
    return [part for value in values for part in (value if isinstance(value, list) else [value])]


def _blocks(part: object) -> list[Json]:
    inner = (part.get("content") or part.get("output")) if isinstance(part, dict) else None
    return inner if isinstance(inner, list) else []


def _texts(part: object) -> list[str]:
    own = (part.get("content") or part.get("output") or part.get("text")) if isinstance(part, dict) else part
    return [own] if isinstance(own, str) else [text for block in _blocks(part) for text in _texts(block)]


def _images(part: object) -> list[object]:
    return [image for block in _blocks(part) for image in ([block] if block["type"] in _IMAGES else _images(block))]


def _has_reasoning(part: object) -> bool:
    is_field = isinstance(part, dict) and part.keys() & {"reasoning_content", "reasoning_details", "encrypted_content"}
    return bool(is_field) or any(block["type"].endswith("thinking") for block in _blocks(part))
