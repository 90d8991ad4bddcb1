"""Hands groups of scored rollouts to Atropos' API server, from which a trainer takes them."""

import importlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from bridges.host.extras import install_command
from bridges.host.messages import Json
from bridges.host.trajectory import Turn
from bridges.rl.api import Rollout
from zoolib.errors import UsageError, ZooError
from zoolib.text import one_line

ROLES = {"system": "system", "human": "user", "gpt": "assistant", "tool": "tool"}
UNTRAINED = -100
POLL_SECONDS = 1
BATCHES_AHEAD = 3  # Beyond this, rollouts would be stale before the trainer came to them.


class ChatMl:
    """Encodes conversations in Hermes' chat format, with the tokenizer of the model that is being trained."""

    def __init__(self, file: Path) -> None:
        try:
            self._tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(str(file))
        except ImportError:
            raise UsageError(f"Atropos takes tokens, which needs an extra; run `{install_command('rl')}`") from None
        except Exception as error:  # noqa: BLE001 (the library raises nothing narrower)
            raise UsageError(f"{file} is no tokenizer.json: {one_line(str(error))}") from None
        self._tokenizer.encode_special_tokens = True
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._start, self._end = map(self._tokenizer.token_to_id, ("<|im_start|>", "<|im_end|>"))
        if self._start is None or self._end is None:
            raise UsageError(f"{file} lacks <|im_start|> or <|im_end|>; only models that use ChatML can be trained")

    def encode(self, turns: Sequence[Turn]) -> tuple[list[int], list[int]]:
        """Return the tokens, and a copy in which all that the model did not write is masked."""
        tokens, mask = [], []
        for turn in turns:
            head, gap = [self._start, *self._ids(f"{ROLES[turn['from']]}\n")], self._ids("\n")
            body = [*self._ids(turn["value"]), self._end]
            tokens += head + body + gap
            trained = body if turn["from"] == "gpt" else [UNTRAINED] * len(body)
            mask += [UNTRAINED] * len(head) + trained + [UNTRAINED] * len(gap)
        return tokens, mask

    def _ids(self, text: str) -> list[int]:
        """Tokenize text. A special token that is spelled out stays text, so that no file can forge a turn."""
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)


class Atropos:
    def __init__(self, client: httpx.Client, chat: ChatMl, tell: Callable[[str], None]) -> None:
        self._client, self._chat, self._tell = client, chat, tell
        self._registration: Json = {}
        self._longest = self._most_queued = 0

    @contextmanager
    def joined(self, name: str, group_size: int) -> Iterator[None]:
        """Wait for a trainer and register as an environment, which is disconnected at the end of the block."""
        self._wait(lambda: self._call("GET", "info")["batch_size"] > 0, "Waiting for a trainer to register.")
        info = self._call("GET", "info")
        if info["batch_size"] % group_size:
            raise UsageError(f"the trainer's batches of {info['batch_size']} cannot be made of groups of {group_size}")
        self._longest, self._most_queued = info["max_token_len"], BATCHES_AHEAD * info["batch_size"] // group_size
        terms = {"desired_name": name, "max_token_length": self._longest, "weight": 1, "group_size": group_size}
        self._wait(lambda: self._register(terms), "Waiting for the trainer to ask for its first batch.")
        try:
            yield
        finally:
            with suppress(ZooError):
                self._call("POST", "disconnect-env", self._registration)

    def wait_for_room(self) -> None:
        self._wait(lambda: self._call("GET", "status")["queue_size"] < self._most_queued, "Waiting for the trainer.")

    def offer(self, rollouts: Sequence[Rollout]) -> str | None:
        """Send a group to the trainer. If it is of no use, drop it and return the reason."""
        scores, turns = [each["score"] for each in rollouts], [each["conversations"] for each in rollouts]
        tokens, masks = zip(*map(self._chat.encode, turns), strict=True)
        for rollout, mask in zip(rollouts, masks, strict=True):
            if set(mask) <= {UNTRAINED}:
                return f"the model said nothing in one rollout: {rollout['error']}"
        if len(set(scores)) == 1:
            return "its scores are all the same, so it teaches nothing"
        if (longest := max(map(len, tokens))) > self._longest:
            return f"a rollout has {longest} tokens, and the trainer takes {self._longest}"
        messages = [[{"role": ROLES[turn["from"]], "content": turn["value"]} for turn in each] for each in turns]
        self._call(
            "POST",
            "scored_data",
            self._registration | {"tokens": tokens, "masks": masks, "scores": scores, "messages": messages},
        )
        return None

    def _register(self, terms: Json) -> bool:
        if "env_id" in (answer := self._call("POST", "register-env", terms)):
            self._registration = {"env_id": answer["env_id"]}
        return bool(self._registration)

    def _wait(self, condition: Callable[[], bool], note: str) -> None:
        try:
            if not condition():
                self._tell(note)
                while not condition():
                    time.sleep(POLL_SECONDS)
        except (KeyError, TypeError):
            raise ZooError(f"{self._client.base_url} does not answer as Atropos' API server does") from None

    def _call(self, method: str, path: str, body: Json | None = None) -> Any:
        try:
            return self._client.request(method, path, json=body).raise_for_status().json()
        except (httpx.HTTPError, ValueError) as error:
            why = one_line(str(error).partition("\n")[0])
            raise ZooError(f"Atropos at {self._client.base_url} failed: {why}. Is `run-api` running there?") from None
