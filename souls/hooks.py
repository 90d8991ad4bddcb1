"""The eleven hooks, which run around each turn. They choose what the model is told, and report what it did.

A hook is a function. What follows its `yield`, if it has one, runs after the turn. Prime writes all that is kept.
"""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bridges.host.messages import Briefing, Lesson
from bridges.host.turn_report import MAX_ITEMS
from bridges.learning.cues import cues_in
from bridges.learning.records import fault_in
from bus.signal import NAME
from souls import context
from souls.recording import Cancelled
from souls.turn_state import TurnState
from souls.untrusted import defuse, quote
from zoolib.errors import Denied, Unavailable, ZooError
from zoolib.text import cut, one_line
from zoolib.yaml_text import parse_yaml

Hook = Callable[[Briefing, TurnState], Iterator[None] | None]

ORDERS_KEY, REMINDER_KEY, LESSON_PREFIX, MANIFEST_PREFIX = "orders", "reminder", "lesson:", "manifest:"  # Of notes.
KNOWN_KEY = "known"
REMIND_EVERY = 5  # Turns. A reminder stays where it is, so that the start of the prompt stays cached.
MAX_MANIFEST_CHARS = 3000

REMINDER = "Reminder: your standing orders, given earlier in this conversation, still hold."
KNOWN_HEADING = "What you remember as of now, in place of any earlier such note. Take it into account:"
CORRECTED = (
    "Your operator may be correcting you. If so, put it right now. No lesson was kept from this message; "
    "they can make a lasting rule with `zoo correct`."
)
BREAKER_NOTICE = (
    "Circuit breaker: your latest turns have failed, one after another. Stop, and do not try again. "
    "Report to your operator what you were doing and what went wrong."
)
INBOX_RULE = "Writing @name reaches nobody: use signal_send, and cite the id that it gives as [inbox:ID]."

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_MENTION = re.compile(rf"(?<![\w@/.+-])@({NAME.pattern})")
_CITATION = re.compile(r"\[inbox:\s*([^\]\s]{1,100})\s*\]")

log = logging.getLogger(__name__)


def session_rules(briefing: Briefing, turn: TurnState) -> None:
    """Keep the standing orders before the model: once in full, and after that as a short reminder."""
    orders = briefing["orders"] and f"Your operator's standing orders:\n{briefing['orders']}"
    if turn.earlier_notes().get(ORDERS_KEY) == orders:
        latest = [message for message in turn.history if message["role"] == "user"][-REMIND_EVERY:]
        if not any(REMINDER_KEY in message.get("notes", {}) for message in latest):
            turn.lasting[REMINDER_KEY] = REMINDER
        return
    for key in (ORDERS_KEY, REMINDER_KEY):  # The orders were edited, if they were there at all.
        turn.withdraw(key)
    if orders:
        turn.lasting[ORDERS_KEY] = orders


def manifest_context(briefing: Briefing, turn: TurnState) -> None:
    """Quote each granted repository's manifest as untrusted text, since whoever can commit there wrote it."""
    for path, text in briefing["manifests"].items():
        quoted = quote(path, cut(text.strip(), MAX_MANIFEST_CHARS))
        turn.lasting[MANIFEST_PREFIX + path] = f"A repository that you can read:\n{quoted}"


def correction_detector(briefing: Briefing, turn: TurnState) -> None:
    """Detect that the operator is correcting an earlier reply, and tell the model if that made no lesson.

    Only a general instruction becomes a lesson, and Prime decides that, since it cannot take a soul's word for what
    the operator said. Untold, a model promises to remember every correction.
    """
    if turn.history and not briefing["correction"] and cues_in(turn.operator_text):
        turn.passing.append(CORRECTED)


def learning_verifier(briefing: Briefing, turn: TurnState) -> Iterator[None]:
    """Verify that a correction was learned: say so if it had to be repeated, and report it if it was not filed."""
    correction = briefing["correction"]
    if correction and correction["missed"]:
        turn.passing.append(f"Your operator has now given this correction {correction['strikes']} times. Heed it.")
    yield
    if correction:
        turn.report.correction_unfiled = not correction.get("is_filed", True)


def learning_sync(briefing: Briefing, turn: TurnState) -> None:
    """Bring the conversation in step with the bank: take retracted lessons out, and add the hot ones."""
    for key in turn.earlier_notes():
        if key.startswith(LESSON_PREFIX) and key.removeprefix(LESSON_PREFIX) not in briefing["in_force"]:
            turn.withdraw(key)
    turn.lasting |= {LESSON_PREFIX + lesson["id"]: _lesson_note(lesson) for lesson in briefing["hot"]}


def bank_lookup(briefing: Briefing, turn: TurnState) -> None:
    """Add the bank's lessons that bear on the first prompt, best first, as far as their budget goes."""
    room = briefing["lesson_tokens"] * context.CHARS_PER_TOKEN
    for lesson in briefing["related"]:
        key, note = LESSON_PREFIX + lesson["id"], _lesson_note(lesson)
        if key not in turn.lasting and len(note) <= room:
            turn.lasting[key] = note
            room -= len(note)


def circuit_breaker(briefing: Briefing, turn: TurnState) -> Iterator[None]:
    """After failed turns in a row, drop all notes but the standing orders, and tell the soul to stop and report."""
    if briefing["stuck"]:
        turn.lasting = {key: note for key, note in turn.lasting.items() if key == ORDERS_KEY}
        turn.passing = [BREAKER_NOTICE]
    yield
    # A cancelled turn, a spent budget or a revoked model is the operator's doing, and an outage is nobody's.
    is_excused = isinstance(turn.failure, Cancelled | Denied | Unavailable)
    turn.report.is_stuck = turn.failure is not None and not is_excused


def injection_history(briefing: Briefing, turn: TurnState) -> None:
    """Keep a lesson from entering a conversation twice, and report which lessons enter it now."""
    for key in turn.earlier_notes():
        if key.startswith(LESSON_PREFIX):
            turn.lasting.pop(key, None)
    turn.report.lessons = [key.removeprefix(LESSON_PREFIX) for key in turn.lasting if key.startswith(LESSON_PREFIX)]


def inbox_enforcer(briefing: Briefing, turn: TurnState) -> Iterator[None]:
    """Report whom a reply addresses and which signals it cites. Prime records a violation if they do not match."""
    yield
    reply = "" if turn.failure else turn.reply.lower()
    turn.report.mentions = list(dict.fromkeys(_MENTION.findall(_CODE.sub(" ", reply))))[:MAX_ITEMS]
    turn.report.citations = list(dict.fromkeys(_CITATION.findall(reply)))[:MAX_ITEMS]


def acp_metrics(briefing: Briefing, turn: TurnState) -> Iterator[None]:
    """Count what a turn did, and report how it ended."""
    yield
    report, results = turn.report, [str(message["content"]) for message in turn.added if message["role"] == "tool"]
    report.outcome = "cancelled" if isinstance(turn.failure, Cancelled) else "failed" if turn.failure else "ok"
    report.tool_calls = len(results)
    report.tool_errors = sum(result.startswith('{"error"') for result in results)
    report.duration_ms = round((time.monotonic() - turn.started) * 1000)
    report.awaits_answer = turn.reply.rstrip().endswith("?")


def spec_validator(briefing: Briefing, turn: TurnState) -> None:
    """Check the manifests against their schema. They are the only records that reach a soul; Prime checks the rest."""
    faults = {path: _manifest_fault(text) for path, text in briefing["manifests"].items()}
    warnings = [one_line(f"{path} breaks its schema: {fault}", 300) for path, fault in faults.items() if fault]
    if warnings and briefing["strict"]:
        raise ZooError(f"{warnings[0]} (FLEET_HOOKS_SPEC_STRICT is set)")
    turn.report.warnings = warnings


# Those that add notes come before those that take notes away.
HOOKS: tuple[Hook, ...] = (
    session_rules,
    manifest_context,
    correction_detector,
    learning_verifier,
    learning_sync,
    bank_lookup,
    circuit_breaker,
    injection_history,
    inbox_enforcer,
    acp_metrics,
    spec_validator,
)


@contextmanager
def around(briefing: Briefing, turn: TurnState) -> Iterator[None]:
    """Run the hooks around a turn. They start from notes of what the soul observes and what Prime recalled for it."""
    if facts := context.observed(briefing["facts"]):
        turn.passing.append(facts)
    _add_memories(briefing, turn)
    suspended: dict[Hook, Iterator[None]] = {}
    for hook in HOOKS:
        with _contained(hook, turn):
            if (steps := hook(briefing, turn)) is not None:
                next(steps)
                suspended[hook] = steps
    yield
    for hook, steps in suspended.items():
        with _contained(hook, turn):
            next(steps, None)


def _add_memories(briefing: Briefing, turn: TurnState) -> None:
    """Add what the soul knows, again whenever that has changed, and what it recalls for this prompt.

    An earlier note stays where it is, so that the start of the prompt stays cached. Compaction keeps the latest alone.
    """
    earlier, known = turn.earlier_notes(), briefing.get("known")
    if known or (known == "" and KNOWN_KEY in earlier):
        note = f"{KNOWN_HEADING}\n{quote('your memory', known) if known else 'Nothing.'}"
        if note != earlier.get(KNOWN_KEY):
            turn.lasting[KNOWN_KEY] = note
    for memory in briefing["memories"]:
        key = f"memory:{hashlib.sha256(memory['text'].encode()).hexdigest()[:12]}"
        if key not in earlier:
            turn.lasting[key] = f"You recall:\n{quote('memory ' + memory['name'], memory['text'])}"


@contextmanager
def _contained(hook: Hook, turn: TurnState) -> Iterator[None]:
    """Let a hook's `ZooError` fail the turn, and only log a bug in it."""
    try:
        yield
    except ZooError as error:
        turn.failure = turn.failure or error
    except Exception:
        log.exception("the hook %s failed", hook.__name__)


def _lesson_note(lesson: Lesson) -> str:
    """Word a lesson for the model. Only the operator's own lessons speak with the operator's voice."""
    heading = defuse(f"Lesson from {lesson['source']}:")
    text = defuse(lesson["text"]) if lesson["own"] else quote("another fleet", lesson["text"])
    return f"{heading} {text}"


def _manifest_fault(untrusted: str) -> str | None:
    try:
        return fault_in("manifest", parse_yaml(untrusted))
    except ZooError as error:
        return f"it is {error}"
