"""What a duty works with. A duty is a module of plain functions, each optional, each returning the run's reply:

run(work)                   its schedule, or `zoo run`
on_request(work, signal)    a question; without this the soul's model answers
on_response(work, signal)   the answer to a request of its own; without this the conversation goes on
on_signals(work, signals)   a batch of anything else
"""

from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import TYPE_CHECKING, Any

from identities.errors import Denied, ZooError
from identities.text import cut
from souls.context import Message
from souls.powers import Powers
from souls.tape import Cancelled
from souls.untrusted import quote

if TYPE_CHECKING:
    from souls.hermes.turn import Turn

MAX_MATERIAL_CHARS = 24_000
MAX_ALERTS, MAX_ALERT_CHARS = 32, 2000
MAX_TOPIC_CHARS = 2000  # Of a prompt, by which lessons and memories are looked up.


class Work:
    def __init__(self, name: str, powers: Powers, order: dict[str, Any]) -> None:
        self.name = name
        self.run: int = order["run"]
        self.now = datetime.fromtimestamp(order["now"], timezone(timedelta(seconds=order["utc_offset"])))
        self.options: dict[str, Any] = order["options"]
        self.memory: dict[str, Any] = order["memory"]  # JSON. Kept if the run ends well.
        self.request: dict[str, Any] = order["signals"][0]["data"]
        self.alerts: dict[str, str] = {}
        self.notes: list[str] = []
        self.problems: list[str] = []
        self.transcript: list[Message] = []
        self.conversation: list[Message] | None = None
        self.turns: list[dict[str, Any]] = []  # What the hooks report of each.
        self.has_model: bool = order["has_model"]
        self.thread: str = order["signals"][0]["thread"]
        self.in_conversation: bool = order["in_conversation"]
        self._powers = powers

    def holds(self, method: str) -> bool:
        return method in self._powers.methods

    def call(self, method: str, /, **arguments: object) -> Any:
        """Use a capability. A refusal or failure raises `ZooError`."""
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

    def think(self, task: str, material: str = "", *, source: str = "material") -> str | None:
        """Ask the model for a judgement on `material`, with no tools.

        With no model this returns None, and the run says what was skipped. With a failing one it also partly fails.
        """
        if not self.has_model:
            self.notes.append(f"The model's part was skipped: {self._why_no_model}.")
            return None
        if len(material) > MAX_MATERIAL_CHARS:
            self.notes.append(f"The model saw only the first {MAX_MATERIAL_CHARS:,} characters of its material.")
        prompt = f"{task}\n\n{quote(source, cut(material, MAX_MATERIAL_CHARS))}" if material else task
        try:
            return self._turn(prompt, f"{task} {material[:MAX_TOPIC_CHARS]}", alone=True).reply
        except Cancelled:
            raise
        except ZooError as error:
            self.partly_failed(f"The model's part was skipped: {error}")
            return None

    def converse(self, signal: dict[str, Any], guidance: str = "") -> str:
        """Let the model deal with a signal, with the soul's tools, in the conversation of its thread."""
        if not str(signal["data"].get("text", "")).strip():
            raise ZooError('a request needs data like {"text": "a question"} or {"duty": true}')
        turn = self._turn(f"{_as_prompt(signal)}\n\n{guidance}".strip(), str(signal["data"]["text"]), alone=False)
        self.conversation = turn.conversation()
        return turn.reply

    @cached_property
    def _why_no_model(self) -> str:
        """Says why. A soul that lacks the grant makes one call all the same, so that the audit log has the refusal."""
        try:
            if not self.holds("model_complete"):
                self.call("model_complete")
        except Denied as refusal:
            return str(refusal)
        return "no model is set"

    def _turn(self, prompt: str, topic: str, *, alone: bool) -> "Turn":
        from souls.hermes.turn import take_turn  # Here, so that a duty can be imported and tested without Hermes.

        known = self._powers.service("conversation", {"topic": topic[:MAX_TOPIC_CHARS], "alone": alone})
        if correction := known.get("correction"):
            self.notes.append(correction["announcement"])
        turn = take_turn(self._powers, known, prompt, [] if alone else self._powers.tools(), self.now)
        self.transcript += turn.added
        self.turns.append(turn.report)
        if turn.failure:
            raise turn.failure
        return turn


def _as_prompt(signal: dict[str, Any]) -> str:
    text = str(signal["data"].get("text", ""))
    if signal["by_operator"]:
        return text
    source = signal["from"] if signal["verified"] else f"a dropped file that claims to be from {signal['from']}"
    opening = "An answer to your request has come." if signal["signal"] == "response" else "You have a request."
    return f"{opening}\n{quote(source, text)}"
