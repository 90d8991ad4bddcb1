"""Shows a task's progress in the chat or DM that asked for it, without flooding that."""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count

from bridges.host.delivery import ProgressChannel, ReplyTo
from bridges.host.events import Events
from bridges.host.service import Service
from bridges.host.tasks import Progress, Standing, short
from bus.requests import OpenRequests
from prime.broker.replies import Replies
from prime.history.tasks import TaskStore
from prime.supervision.fleet import Fleet
from zoolib.clock import Clock
from zoolib.text import one_line

EDIT_SECONDS = 2  # Between two changes of a message. A task that is over sooner gets none.
MESSAGE_SECONDS = 30  # Between two messages, where none can be edited.
MAX_LINES = 8

log = logging.getLogger(__name__)


@dataclass
class Story:
    """The latest steps of one request. No I/O."""

    task: str
    shows_calls: bool
    steps: deque[tuple[str, int]] = field(default_factory=lambda: deque(maxlen=MAX_LINES))  # Each with its count.
    is_new: bool = False  # Whether there is a step that has not been shown.

    @property
    def text(self) -> str:
        lines = (f"{step} ({times} times)" if times > 1 else step for step, times in self.steps)
        return "\n".join([f"Task {short(self.task)}", *lines])

    def note(self, progress: Progress) -> None:
        """Take a hand-off or a tool call. A call's arguments are left out, since the platform reads all."""
        if progress["event"] == "started" and progress["kind"] in ("question", "duty") and not progress["is_asked"]:
            self._add(f"Handed to {progress['soul']}")
        elif progress["event"] == "tool" and self.shows_calls:
            self._add(f"{progress['soul']} uses {one_line(progress['tool'], 60)}")
        elif progress["event"] == "call" and self.shows_calls:
            verbs = {"waiting": "asks to use", "failed": "failed at"} | (
                {} if progress["tool"] else {"started": "uses"}
            )
            if verb := verbs.get(progress["status"]):
                self._add(f"{progress['soul']} {verb} {one_line(progress['tool'] or progress['method'], 60)}")

    def note_wait(self, standing: Standing) -> None:
        """Take a wait, unless it is for an approval or an answer: those have messages of their own."""
        if standing["state"] == "waiting" and not (standing["approvals"] or standing["question"]):
            step = f"Waits for {standing['waiting_for']}"
            if standing["waiting_for"] and (step, 1) not in list(self.steps)[-1:]:
                self._add(step)

    def _add(self, step: str) -> None:
        times = self.steps.pop()[1] if self.steps and self.steps[-1][0] == step else 0
        self.steps.append((step, times + 1))
        self.is_new = True


@dataclass(eq=False)
class Narrator(Service):
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    requests: OpenRequests
    store: TaskStore
    fleet: Fleet
    replies: Replies
    channels: Mapping[str, ProgressChannel]

    def __post_init__(self) -> None:
        self._stories: dict[str, Story] = {}  # By request.
        self.events.progress.listen(self._on_progress)

    def _on_progress(self, progress: Progress) -> None:
        request = progress["request"]
        if request not in self._stories and progress["event"] in ("started", "ended"):
            to = self.replies.route_of(request)
            if to and not to.job and to.channel in self.channels:
                story = self._stories[request] = Story(progress["task"], self.channels[to.channel].edits(to))
                self.tasks.create_task(self._tell(request, to, story))
        if request in self._stories:
            self._stories[request].note(progress)

    async def _tell(self, request: str, to: ReplyTo, story: Story) -> None:
        """Tell a story until its request is answered or waits. What follows a wait is a new one, further down."""
        channel, shown, quiet_until, is_at_work = self.channels[to.channel], None, 0.0, True
        try:
            for tick in count():
                if is_at_work and tick % 2 == 0:
                    await channel.show_typing(to)
                await asyncio.sleep(EDIT_SECONDS)
                is_open = self.replies.route_of(request) is not None
                standing = self.store.standing(self.requests.under(request), self.fleet.hold_on)
                if is_open:
                    story.note_wait(standing)
                if story.is_new and (is_open or shown) and self.clock.steady() >= quiet_until:
                    story.is_new = False
                    if story.shows_calls:
                        shown = await channel.show_steps(to, story.text, shown) or shown
                        story.is_new |= not shown and standing["state"] != "waiting"
                    else:
                        text, quiet_until = story.text, self.clock.steady() + MESSAGE_SECONDS
                        story.steps.clear()
                        await channel.show_steps(to, text, None)
                is_at_work = standing["state"] != "waiting"
                if not is_open or not (is_at_work or story.is_new or self.clock.steady() < quiet_until):
                    return
        except Exception:
            log.exception("showing the progress of a task failed")
        finally:
            del self._stories[request]
