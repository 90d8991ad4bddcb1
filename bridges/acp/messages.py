"""The JSON that passes between `zoo acp` and its session in Prime. Both ends use these types."""

from typing import Literal, NotRequired, TypedDict

SESSION = b"session"  # No secret: each session has a socket of its own, good for one connection.

CallStatus = Literal["pending", "in_progress", "completed", "failed"]


class ListedConversation(TypedDict):
    session_id: str
    title: str
    updated_at: str


class PastMessage(TypedDict):
    role: str
    text: str


class TextUpdate(TypedDict):
    text: str


class CallUpdate(TypedDict):
    call: str
    status: CallStatus
    detail: str
    method: NotRequired[str]  # Only in the first update of a call.


class PermissionRequest(TypedDict):
    call: str
    method: str
    detail: str
    party: str  # To whom the call could leak, if that is why it waits.
