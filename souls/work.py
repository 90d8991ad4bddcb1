"""What a duty works with. A duty is a module of plain functions, each optional, each returning the run's reply:

run(work)                   its schedule, or `zoo run`
on_request(work, signal)    a question; without this the soul's model answers
on_response(work, signal)   the answer to a request of its own; without this the conversation goes on
on_signals(work, signals)   a batch of anything else
"""

import hashlib
import json
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from bridges.host.messages import GivenSignal, Json, Order, is_for_soul
from bridges.host.operations import DUTY_MEMORY, TurnRequest
from bridges.host.turn_report import TurnReport
from bridges.model.capability import Model as ModelCapability
from souls.context import MAX_BYTES, Conversation, Room, size
from souls.jobs import is_job, job_prompt
from souls.messages import Message, Tool
from souls.powers import Powers
from souls.received import Received
from souls.recording import Cancelled
from souls.toolbox import Toolbox
from souls.untrusted import quote
from zoolib.errors import Denied, ZooError
from zoolib.text import cut, to_json

if TYPE_CHECKING:
    from souls.hermes.turn import Turn

MAX_MATERIAL_CHARS = 24_000
MAX_KEPT_BYTES = 450 << 10
MAX_ALERTS, MAX_ALERT_CHARS = 32, 2000
MAX_TOPIC_CHARS = 2000  # Of a prompt, by which lessons and memories are looked up.


class Work:
    def __init__(self, name: str, powers: Powers, order: Order) -> None:
        self.name = name
        self.run = order["run"]
        self.now = datetime.fromtimestamp(order["now"], timezone(timedelta(seconds=order["utc_offset"])))
        self.options = order["options"]
        if order["memory"] is not None:
            self.memory = order["memory"]
        self.request = order["signals"][0]["data"]
        self.summary = ""  # One line on what a duty has done, for Scribe's log.
        self.alerts: dict[str, str] = {}
        self.notes: list[str] = []
        self.problems: list[str] = []
        self.transcript: list[Message] = []
        self.conversation: list[Message] | None = None
        self.tools: list[Tool] = []  # Those that a helper's model was offered.
        self.turns: list[TurnReport] = []  # What the hooks report of each.
        self.has_model = order["has_model"]
        self.thread = order["signals"][0]["thread"]
        self.in_conversation = order["in_conversation"]
        self._powers = powers

    @cached_property
    def memory(self) -> Json:
        """What the duty remembers. It is kept if the run ends well."""
        return self._powers.service(DUTY_MEMORY, None)

    def holds(self, method: str) -> bool:
        return method in self._powers.methods

    def call(self, method: str, /, **arguments: object) -> Any:
        """Use a capability. A refusal or failure raises `ZooError`."""
        self._powers.end_turn()
        return self._powers.call(method, arguments)

    def send(self, signal: str, to: str = "broadcast", /, **data: object) -> Any:
        return self.call("signal_send", to=to, signal=signal, data=data)

    def alert(self, cause: str, text: str) -> None:
        """Hold an alert up. It clears when the same work is done again without raising it."""
        if not (0 < len(cause) <= 80 and cause.isascii() and cause.isprintable()):
            raise ZooError(f"an alert's cause is 1 to 80 ASCII characters, not {cause[:100]!r}")
        if cause not in self.alerts and len(self.alerts) >= MAX_ALERTS:
            self.notes.append(f"A run may hold {MAX_ALERTS} alerts up, so the later ones were left out.")
        else:
            self.alerts[cause] = cut(str(text), MAX_ALERT_CHARS)

    def partly_failed(self, cause: str) -> None:
        """Report a part of the work that failed. The run goes on, and its outcome is `partial`."""
        self.problems.append(cut(str(cause), MAX_ALERT_CHARS))

    def think(
        self, task: str, material: str = "", *, source: str = "material", images: list[str] | None = None
    ) -> str | None:
        """Ask the model for a judgement on `material`, and on `images` as `data:` URLs, with no tools.

        With no model this returns None, and the run says what was skipped. With a failing one it also partly fails.
        """
        if not self.has_model:
            self.notes.append(f"The model's part was skipped: {self._why_no_model}.")
            return None
        try:
            key = _key(task, material, source, images)
            turn = self.new_turn(f"{task} {material[:MAX_TOPIC_CHARS]}", alone=True, key=key)
            room = turn.model.room(len(f"{turn.system}{task}".encode())).most * 3 // 4
            if len(material) > (most := len(material[:MAX_MATERIAL_CHARS].encode()[:room].decode(errors="ignore"))):
                self.notes.append(f"The model saw only the first {most:,} characters of its material.")
            self.take_turn(turn, f"{task}\n\n{quote(source, cut(material, most))}" if material else task, images)
            if turn.model.cut:
                raise ZooError(turn.model.cut)
        except Cancelled:
            raise
        except ZooError as error:
            self.partly_failed(f"The model's part was skipped: {error}")
            return None
        return turn.reply

    @cached_property
    def _why_no_model(self) -> str:
        """Say why there is no model. Without the grant it calls all the same, so that the refusal is audited."""
        try:
            if not self.holds(ModelCapability.model_complete.__name__):
                self._powers.use(ModelCapability.model_complete, {})
        except Denied as refusal:
            return str(refusal)
        return "no model is set"

    def converse(self, signal: GivenSignal, guidance: str = "") -> str:
        """Let the model deal with a signal, with the soul's tools, in the conversation of its thread."""
        if not str(signal["data"].get("text", "")).strip():
            raise ZooError('a request needs data like {"text": "a question"} or {"duty": true}')
        text = str(signal["data"]["text"])
        turn = self.new_turn(text, alone=False, key=_key(signal.get("id"), text))
        if signal["by_operator"]:
            turn.operator_text = text
        attached, images = self._attached(turn, signal)
        self.take_turn(turn, "\n\n".join(filter(None, [_as_prompt(signal), attached, guidance])).strip(), images)
        if size(turn.conversation.messages) > MAX_KEPT_BYTES:  # By a long reply. Prime could not take it back.
            whole = Conversation(turn.conversation.messages, changes=turn.conversation.changes)
            whole.fit(Room(MAX_BYTES // 2, MAX_BYTES), turn.model.summarise)
            turn.conversation = whole
        self.conversation = turn.conversation.messages
        if changes := turn.conversation.changes:
            self.notes.append(f"(To fit this conversation into the model's context, {' and '.join(sorted(changes))}.)")
        if turn.model.cut:
            self.partly_failed(turn.model.cut)
        return turn.reply

    def _attached(self, turn: "Turn", signal: GivenSignal) -> tuple[str, list[str]]:
        """Let a turn read the files of its task. Give the words that tell of them, and the images to show now."""
        if not (
            is_for_soul(turn.briefing) and (files := turn.briefing.get("attachments"))
        ):  # Old recordings have none.
            return "", []
        taken = len(to_json([turn.system, list(turn.toolbox.schemas.values())]).encode())
        received = Received(self._powers, files, turn.model.room(taken).aim // 2)
        received.offer(turn.toolbox)
        is_handed_on = signal["signal"] == "request" and not signal["by_operator"]
        return received.opening(names_earlier=is_handed_on or not turn.history)

    def new_turn(self, topic: str, *, alone: bool, key: str = "") -> "Turn":
        """Have Prime brief a new turn. One that is `alone` has no tools, and stands outside the conversation.

        If an earlier attempt at this run's signal had a turn with the same `key`, this one goes on from its last step.
        """
        from souls.hermes.turn import Turn  # Here, so that a duty can be imported and tested without Hermes.

        briefing = self._powers.begin_turn(TurnRequest(topic=topic[:MAX_TOPIC_CHARS], alone=alone), key)
        if is_for_soul(briefing) and (correction := briefing["correction"]):
            self.notes.append(correction["announcement"])
        history = cast(list[Message], briefing["history"])  # As this soul handed it in.
        toolbox = Toolbox(self._powers, history)
        if not alone:
            toolbox.fill()
        return Turn(history, briefing=briefing, powers=self._powers, toolbox=toolbox)

    def take_turn(self, turn: "Turn", prompt: str, images: list[str] | None = None) -> None:
        turn.take(prompt, images)
        self.transcript += turn.added
        self.turns.append(turn.report)
        if not is_for_soul(turn.briefing):
            self.tools = [turn.toolbox.schemas[name] for name in sorted(turn.toolbox.offered)]
        if turn.failure:
            raise turn.failure


def _key(*asked: object) -> str:
    return hashlib.sha256(json.dumps(asked, default=repr).encode()).hexdigest()[:32]


def _as_prompt(signal: GivenSignal) -> str:
    text = str(signal["data"].get("text", ""))
    if is_job(signal):
        return job_prompt(signal)
    if signal["by_operator"]:
        return text
    source = signal["from"] if signal["verified"] else f"a dropped file that claims to be from {signal['from']}"
    opening = "An answer to your request has come." if signal["signal"] == "response" else "You have a request."
    return f"{opening}\n{quote(source, text)}"
