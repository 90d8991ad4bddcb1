"""Fits a conversation into the room that its model and its budget leave. No I/O: a summary is asked for by a call."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bridges.host.messages import Json, TodoItem
from bridges.model.ceiling import IMAGE_BYTES
from souls.messages import Message
from souls.untrusted import quote
from zoolib.text import cut, one_line, to_json

Summarise = Callable[[str, int], str]  # From a text to its summary, of at most so many characters.

CHARS_PER_TOKEN = 4
EXCERPT_CHARS = 240
SUMMARISED_RESULT_CHARS = 2000
MAX_SUMMARY_CHARS = 6000
MAX_FACTS_CHARS = 3000
MAX_BYTES = 350 << 10  # Of a conversation, whatever its model could hold.
MAX_SHOWN_IMAGES = 4  # So that a request stays within what one call may carry.
LEAST_BYTES = 1000
TIME_KEY, TODO_KEY = "time", "todo"  # Of notes.
TODO_TOOL = "todo"
SEARCH_TOOL = "conversation_search"
_CUT = " [cut, to save room]"
_WITHHELD = (
    "This result has {:,} characters, more than your context has room for, so none of it is shown. "
    "Ask for less at a time: about {:,} characters fit."
)


@dataclass(frozen=True)
class Room:
    """The bytes that a conversation may take, beside its system prompt and its tools."""

    aim: int  # Past this it is compacted.
    most: int  # Past this it is not expected to fit at all.

    @classmethod
    def of(cls, wanted_tokens: int, affordable_bytes: int, window: int, taken: int) -> "Room":
        """Work the room out. At three bytes a token, `aim` leaves a quarter of the window for the reply."""
        most = min(MAX_BYTES, affordable_bytes, window * 13 // 4 - taken if window else MAX_BYTES)
        aim = min(most, wanted_tokens * CHARS_PER_TOKEN, window * 9 // 4 - taken if window else most)
        return cls(max(aim, LEAST_BYTES), max(most, LEAST_BYTES))

    def below(self, refused_bytes: int) -> "Room":
        most = min(self.most, refused_bytes * 3 // 4)
        return Room(min(self.aim, most), most)


@dataclass
class Conversation:
    history: list[Message]
    turn: list[Message] = field(default_factory=list)
    changes: set[str] = field(default_factory=set)  # What fitting has done, to tell the operator.

    @property
    def messages(self) -> list[Message]:
        return [*self.history, *self.turn]

    @property
    def is_compacted(self) -> bool:
        return any("digest" in message or str(message["content"]).endswith(_CUT) for message in self.messages)

    def fit(self, room: Room, summarise: Summarise) -> None:
        """Compact the conversation to fit. Each step makes room to spare, so the prompt's start stays cached."""
        self.drop_shown_images(
            MAX_SHOWN_IMAGES, f"Only the latest {MAX_SHOWN_IMAGES} images stay in view; not all here do."
        )
        is_under_way = len(self.turn) > 1
        if not is_under_way and size(self.messages) > room.aim:
            self._fold(self._start_of_latest(room), room, summarise)
        if size(self.messages) > (min(room.most, room.aim * 3 // 2) if is_under_way else room.most):
            self._shorten_read_results(room.aim * 3 // 4)
        if size(self.messages) > room.most:
            self._withhold_unread_results(room.most - min(size(self.history), room.aim // 3))
        if size(self.messages) > room.most:
            self._fold(self._start_of_latest(room), room, summarise)
        if size(self.messages) > room.most:
            self._fold(len(self.history), room, summarise)

    def drop_shown_images(self, kept: int, why: str) -> None:
        """Take all but the latest images that tools have shown out of the turn, and tell the model why."""
        for message in reversed(self.turn):
            if message["role"] == "tool" and (images := message.get("images")):
                if len(images) > kept:
                    message["images"] = images[len(images) - kept :]
                    message["content"] += f"\n[{why}]"
                kept -= len(message["images"])

    def _start_of_latest(self, room: Room) -> int:
        """Find the first turn to keep. The kept fill half the aim; the last stays if it fits or can be shortened."""
        starts = [index for index, message in enumerate(self.history) if message["role"] == "user"]
        left = {start: size(self.history[start:]) + size(self.turn) for start in starts}
        roomy = [start for start in starts if left[start] <= room.aim // 2]
        last = [
            start for start in starts[-1:] if left[start] <= room.most - room.aim // 4 or len(self.history) - start > 2
        ]
        return [*roomy, *last, len(self.history)][0]

    def _fold(self, end: int, room: Room, summarise: Summarise) -> None:
        """Put a summary in the place of the history's start. It inherits the lasting notes and the first request."""
        old = self.history[:end]
        if all("digest" in message for message in old):
            return
        first = (old[0].get("digest") or [f"Asked: {one_line(old[0]['content'], EXCERPT_CHARS)}"])[0]
        summary = summarise("\n\n".join(filter(None, map(_as_text, old))), min(room.aim // 5, MAX_SUMMARY_CHARS))
        text = f"This conversation was compacted; {SEARCH_TOOL} finds its exact words. How it began, and a summary:\n"
        notes = {key: note for m in old for key, note in m.get("notes", {}).items() if not is_incidental(key)}
        for key in (key for message in self.messages[end:] for key in message.get("notes", {})):
            notes.pop(key, None)  # A later note has taken its place.
        text += quote("summary", f"{first}\n{summary}")
        self.history[:end] = [
            {"role": "user", "content": text, "digest": [first, summary], "notes": notes},
            {"role": "assistant", "content": "Noted.", "digest": []},
        ]
        self.changes.add("its earlier turns were summed up")

    def _shorten_read_results(self, aim: int) -> None:
        excess, read = size(self.messages) - aim, _last_reply(self.messages)
        lists = [m for m in self.turn if m.get("name") == TODO_TOOL and m["content"].startswith('{"todos"')]
        for message in self.messages[:read]:
            if lists and message is lists[-1]:  # The model's plan stays whole.
                continue
            if excess > 0 and message["role"] == "tool" and len(message["content"]) > EXCERPT_CHARS + len(_CUT):
                excess -= size([message])
                message["content"] = message["content"][:EXCERPT_CHARS] + _CUT
                excess += size([message])
                self.changes.add("tool results that the model had read were shortened")

    def _withhold_unread_results(self, most: int) -> None:
        """Replace results that cannot fit by their size. A model would take a part for the whole."""
        unread = [message for message in self.turn[_last_reply(self.turn) :] if message["role"] == "tool"]
        for message in sorted(unread, key=lambda message: -len(message["content"])):
            if size(self.turn) > most and len(message["content"]) > 2 * len(_WITHHELD):
                fitting = max(EXCERPT_CHARS, (most - size(self.turn) + size([message])) // 2)
                message["content"] = _WITHHELD.format(len(message["content"]), fitting)


def size(messages: list[Message]) -> int:
    """Estimate the bytes that messages take when they are sent."""
    images = sum(len(message.get("images", ())) for message in messages)
    plain = [{key: value for key, value in m.items() if key not in ("images", "digest")} for m in messages]
    return len(to_json(plain).encode(errors="replace")) + images * IMAGE_BYTES


def is_incidental(key: str) -> bool:
    """Whether a note lasts only as long as its message. It is kept at all so that the prompt's start stays cached."""
    return key.startswith(("memory:", "reminder", TIME_KEY, TODO_KEY))


def observed(facts: list[Json]) -> str:
    """Write the note that shows the facts which a soul observes. They come newest first."""
    lines, room = [], MAX_FACTS_CHARS
    for fact in facts:
        if len(line := to_json(fact)) <= room:
            lines.append(line)
            room -= len(line)
    return "Facts that you observe, newest first:\n" + quote("the dataspace", "\n".join(lines)) if lines else ""


def open_steps(todos: list[TodoItem]) -> dict[str, str]:
    """Write the note that shows a turn its list, unless all on it is done."""
    if not any(item["status"] in ("pending", "in_progress") for item in todos):
        return {}
    lines = (f"{item['id']}. [{item['status']}] {item['content']}" for item in todos)
    return {TODO_KEY: "Your todo list:\n" + quote("todo", "\n".join(lines))}


def _last_reply(messages: list[Message]) -> int:
    return max((index for index, message in enumerate(messages) if message["role"] == "assistant"), default=0)


def _as_text(message: Message) -> str:
    if "digest" in message:
        return "\n".join(message["digest"])
    if message["role"] == "tool":
        return f"Tool result: {cut(message['content'], SUMMARISED_RESULT_CHARS)}"
    calls = [f"(calls {one_line(to_json(call['function']), EXCERPT_CHARS)})" for call in message.get("tool_calls", ())]
    return " ".join([f"{message['role'].capitalize()}:", message["content"] or "", *calls])
