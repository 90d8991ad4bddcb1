"""Keeps a duty's own effects, so that a later attempt at its signal does not repeat them.

A duty's reads are made afresh, since to write back a stale one would undo the operator's edits. So a later attempt may
go another way, and an effect is passed over only if it is the same call. The calls on one file must also have been the
same up to there: a file that is written anew lacks what was once appended to it.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from typing import Any, cast

from bridges.run import Run
from prime.history.steps import Queued, StepOutcome, Steps

MAX_EFFECTS = 1000  # For one signal. Later ones are not kept, and so would repeat.
MAX_RESULT_CHARS = 1 << 20  # Of one. That is more than any of these methods gives.

ON_FILES = frozenset({"file_write", "file_append", "file_move", "file_remove"})
ADDING = frozenset(  # Made twice, each of these has twice its effect.
    "file_append signal_send message_operator nostr_publish nostr_dm fediverse_post fediverse_poll fediverse_reply "
    "kapnet_submit memory_save memory_edit shell_run shell_recipe helper_run".split()
)
_BEGAN = "began"
_ENCODER = json.JSONEncoder(default=repr)


class OwnEffects:
    def __init__(self, steps: Steps, signal: Queued, run: Run, earlier: set[str]) -> None:
        self._steps, self._signal, self._run, self._earlier = steps, signal, run, earlier
        self._effects, self._places = 0, Counter[str]()
        self._trails: dict[str, str] = defaultdict(str)  # By subject, a digest of the calls on it so far.
        self._now = 0.0
        self.has_added = _BEGAN in earlier
        self.would_repeat = False  # Whether it added what is not kept, or what it would word anew with the model.

    def time(self, now: float) -> float:
        """Give the time that the duty is to see. After an attempt that added something it is that attempt's."""
        self._now = cast(float, self._kept(_BEGAN).get("result", now))
        return self._now

    async def step(self, method: str, untrusted_arguments: object, act: Callable[[], Awaitable[Any]]) -> Any:
        """Make a call, unless an earlier attempt completed the same effect. One that failed or was cut repeats."""
        if method not in ON_FILES and method not in ADDING:
            return await act()
        call = digest([method, untrusted_arguments])
        subjects = _paths(untrusted_arguments) if method in ON_FILES else [call]
        trail = digest([call, *(self._trails[subject] for subject in subjects)])
        place = digest(subjects)
        key = f"own {place} {self._places[place]}"
        is_kept = self._effects < MAX_EFFECTS
        if (outcome := self._kept(key)).get("trail") == trail and "result" in outcome:
            result = outcome["result"]
            for path in outcome["files"]:
                self._run.wrote(path)
        else:
            files = set(self._run.files)
            result = await act()
            if method in ADDING:
                self._note_addition(is_kept)
            if is_kept:
                written = [path for path in self._run.files if path not in files]
                outcome = {"result": result, "files": written, "trail": trail}
                self._steps.keep(self._signal, key, outcome, MAX_RESULT_CHARS)
        if is_kept:
            self._effects += 1
            self._places[place] += 1
            self._trails |= dict.fromkeys(subjects, trail)
        return result

    def _kept(self, key: str) -> StepOutcome:
        return self._steps.get(self._signal, key) if key in self._earlier else {}

    def _note_addition(self, is_kept: bool) -> None:
        if not self.has_added:
            self._steps.keep(self._signal, _BEGAN, {"result": self._now}, MAX_RESULT_CHARS)
        self.has_added = True
        self.would_repeat |= bool(self._run.lacks) or not is_kept


def digest(value: object) -> str:
    return hashlib.sha256(_ENCODER.encode(value).encode()).hexdigest()[:32]


def _paths(untrusted_arguments: object) -> list[str]:
    given = untrusted_arguments if isinstance(untrusted_arguments, dict) else {}
    return [str(PurePosixPath(str(given[name]))) for name in ("path", "to") if name in given]
