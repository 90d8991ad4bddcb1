"""The most tokens that a prompt can come to, whatever the model's tokenizer: a token covers at least one byte."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from typing import Any

from identities.text import to_json

TEMPLATE_TOKENS = 512  # What a chat template adds of its own, such as its rules for calling tools.


@dataclass(frozen=True)
class Prompt:
    """Each message and each tool counts as its JSON, whose keys and quotes outweigh a template's marks around it."""

    size: int
    repeatable: Counter[tuple[bytes, int]]  # Digests and sizes.

    @classmethod
    def of(cls, request: dict[str, Any]) -> "Prompt":
        size, repeatable = 0, Counter[tuple[bytes, int]]()
        for part in (*request["messages"], *request.get("tools", ())):
            text = to_json(part).encode()
            size += len(text)
            if "reasoning_content" not in part:  # Templates leave that out of some prompts, and not out of others.
                repeatable[hashlib.blake2b(text, digest_size=16).digest(), len(text)] += 1
        return cls(size, repeatable)


@dataclass(frozen=True)
class Counted:
    """A prompt that the endpoint has counted. The next of a conversation repeats most of it."""

    prompt: Prompt
    tokens: int


def ceiling(prompt: Prompt, last: Counted | None) -> int:
    by_bytes = TEMPLATE_TOKENS + prompt.size
    if last is None:
        return by_bytes
    repeated = sum(size for _, size in (prompt.repeatable & last.prompt.repeatable).elements())
    return by_bytes - max(0, repeated - last.tokens)
