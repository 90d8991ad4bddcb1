"""The JSON that passes between `zoo acp` and its session in Prime. Both ends use these types."""

from typing import Literal, NotRequired, TypedDict

from pydantic import BaseModel

from bridges.host.attachments import StagedFile

SESSION = b"session"  # No secret: each session has a socket of its own, good for one connection.

CallStatus = Literal["pending", "in_progress", "completed", "failed"]


class ListedConversation(TypedDict):
    session_id: str
    title: str
    updated_at: str


class PastMessage(TypedDict):
    role: str
    text: str


class Prompt(BaseModel):
    thread: str
    text: str
    has_quotes: bool  # Whether the text quotes a file.
    files: list[StagedFile]


class TextUpdate(TypedDict):
    text: str


class CallUpdate(TypedDict):
    call: str
    status: CallStatus
    detail: str  # Empty to leave what is shown.
    title: NotRequired[str]  # This and the next are only in the first update of a call.
    tool: NotRequired[str]


class PermissionRequest(TypedDict):
    call: str
    title: str
    detail: str
    party: str  # To whom the call could leak, if that is why it waits.
