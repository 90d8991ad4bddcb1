"""The `rl` capability plays episodes on a throwaway copy of a soul. Its grant lists the tasks."""

from typing import Annotated, Any, ClassVar, Protocol, TypedDict

from pydantic import Field

from bridges.declare import Arguments, Call, Capability, remote
from bridges.rl.api import Rollout
from bus.labels import Labels
from bus.signal import NAME
from zoolib.errors import Denied

MAX_PROMPT = 24_000
_COPY = Labels("an episode", "an episode")  # The copy reads its soul's memories, and files that have lost their labels.


class Start(TypedDict):
    episode: str
    case: int
    prompts: list[str]


class StepResult(TypedDict):
    reply: str
    error: str | None
    done: bool
    score: float


class EpisodeHost(Protocol):
    async def reset(self, owner: str, soul: str, task: str, case: int) -> Start: ...

    async def step(self, id: str, text: str | None) -> StepResult: ...

    async def score(self, id: str) -> Rollout: ...

    def task_of(self, owner: str, id: str) -> str:
        """Return an episode's task. Raises `Denied` unless the episode is open, and is this holder's."""


class Reset(Arguments):
    task: str = Field(max_length=64)
    case: int = Field(0, ge=0, description="Which of its cases. Counting wraps around.")


class Named(Arguments):
    episode: str = Field(max_length=64)


class Step(Named):
    text: str | None = Field(None, max_length=MAX_PROMPT, pattern=r"\S", description="By default, the next prompt")


class Environment(Capability):
    key = "rl"
    scope = list[Annotated[str, Field(pattern=f"^{NAME.pattern}$")]]
    default: ClassVar[Any] = []
    example = '["mend-links"]'

    def __init__(self, episodes: EpisodeHost) -> None:
        self._episodes = episodes

    def permit(self, call: Call, method: str, args: Reset | Named) -> None:
        task = args.task if isinstance(args, Reset) else self._episodes.task_of(call.run.holder, args.episode)
        if task not in call.scope:
            raise Denied(f"{call.run.holder} may not play the task {task!r}; it holds {', '.join(call.scope)}")

    @remote
    async def env_reset(self, call: Call, args: Reset) -> Start:
        """Begin an episode on a fresh copy of the soul and its folders. Gives `episode` and the case's `prompts`."""
        return await self._episodes.reset(call.run.holder, call.run.soul, args.task, args.case)

    @remote
    async def env_step(self, call: Call, args: Step) -> StepResult:
        """Let the copy take one turn, with all its tool calls. Gives `reply`, `error`, `score` and `done`."""
        call.run.seen.add(_COPY)
        return await self._episodes.step(args.episode, args.text)

    @remote
    async def env_score(self, call: Call, args: Named) -> Rollout:
        """End the episode and discard the copy. Gives its Hermes trajectory, with `score` and `checks`."""
        call.run.seen.add(_COPY)
        return await self._episodes.score(args.episode)
