"""Translates the Agent Client Protocol to calls on a session. It stores nothing, so it outlives Prime's restart."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import Any, cast

import acp
from acp import schema

from bridges.acp.messages import (
    SESSION,
    CallUpdate,
    ListedConversation,
    PastMessage,
    PermissionRequest,
    Prompt,
    TextUpdate,
)
from bridges.acp.prompts import request_of
from bridges.host import calling
from bridges.host.attachments import StagedFile
from bridges.host.delivery import Attachment
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Ref, Vat, methods
from zoolib.errors import Denied, UsageError, ZooError

_Update = schema.AgentMessageChunk | schema.ToolCallStart | schema.ToolCallProgress
_KINDS: dict[str, schema.ToolKind] = {
    **dict.fromkeys(("read_file", "read_attachment", "vision_analyze", "skill_view", "skills_list"), "read"),
    **dict.fromkeys(("file_read", "file_list"), "read"),
    **dict.fromkeys(("search_files", "web_search", "session_search", "memory_search", "fact_query"), "search"),
    **dict.fromkeys(("write_file", "patch", "skill_manage", "file_write", "file_append"), "edit"),
    "file_move": "move",
    "file_remove": "delete",
    **dict.fromkeys(("web_extract", "http_request", "web_get", "browser_navigate"), "fetch"),
    **dict.fromkeys(("terminal", "process", "execute_code", "shell_run"), "execute"),
    "todo": "think",
}

Stage = Callable[[Sequence[Attachment]], AbstractContextManager[list[StagedFile]]]


class SoulAgent:
    """Presents one soul to an editor.

    `connect` blocks, and gives a connection to a new session in Prime. `stage` puts files where Prime finds them.
    """

    def __init__(self, soul: str, connect: Callable[[], socket.socket], stage: Stage) -> None:
        self._soul, self._connect, self._stage = soul, connect, stage
        self._vat, self._connecting = Vat(), asyncio.Lock()
        self._link: Link | None = None
        self._open: set[str] = set()
        self._cancelled: dict[str, bool] = {}  # For each session that has a prompt under way.

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(self, **_: object) -> acp.InitializeResponse:
        abilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(embedded_context=True, image=True),
            session_capabilities=schema.SessionCapabilities(list=schema.SessionListCapabilities()),
        )
        about = schema.Implementation(name="zoo-of-souls", title=self._soul, version=version("zoo-of-souls"))
        return acp.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=abilities, agent_info=about
        )

    async def new_session(self, **_: object) -> acp.NewSessionResponse:
        """Open a conversation. The editor's folder and MCP servers are ignored: a soul holds only its grants."""
        await self._call("sessions", None)
        self._open.add(thread := secrets.token_hex(32))
        return acp.NewSessionResponse(session_id=thread)

    async def list_sessions(self, cwd: str | None = None, **_: object) -> schema.ListSessionsResponse:
        conversations: list[ListedConversation] = await self._call("sessions", None)
        found = [schema.SessionInfo(cwd=cwd or "/", **each) for each in conversations]
        return schema.ListSessionsResponse(sessions=found)

    async def load_session(self, session_id: str, **_: object) -> acp.LoadSessionResponse:
        messages: list[PastMessage] = await self._call("history", {"thread": session_id})
        for message in messages:
            as_update = acp.update_user_message_text if message["role"] == "user" else acp.update_agent_message_text
            await self._editor.session_update(session_id=session_id, update=as_update(message["text"]))
        self._open.add(session_id)
        return acp.LoadSessionResponse()

    async def prompt(self, prompt: list[object], session_id: str, **_: object) -> acp.PromptResponse:
        if session_id not in self._open or session_id in self._cancelled:
            raise acp.RequestError(-32602, "that session is not open, or is still answering")
        listener = _Listener(self._editor, session_id)
        self._cancelled[session_id] = False
        try:
            await self._session()
            if not self._cancelled[session_id]:
                request = request_of(prompt)
                with self._stage(request.files) as files:
                    arguments = Prompt(thread=session_id, text=request.text, has_quotes=request.has_quotes, files=files)
                    await self._call("prompt", arguments.model_dump(), listener.spawn(self._vat))
        except ZooError as error:
            raise _for_editor(error) from None
        except acp.RequestError:
            if not self._cancelled[session_id]:
                raise
        finally:
            is_cancelled = self._cancelled.pop(session_id)
            await listener.finish()
        return acp.PromptResponse(stop_reason="cancelled" if is_cancelled else "end_turn")

    async def cancel(self, session_id: str, **_: object) -> None:
        if session_id in self._cancelled:
            self._cancelled[session_id] = True
            await self._call("cancel", {"thread": session_id})

    async def _call(self, method: str, arguments: object, *references: Ref) -> Any:
        session = await self._session()
        try:
            return await calling.call(session, method, arguments, *references)
        except ZooError as error:
            raise _for_editor(error) from None

    async def _session(self) -> Ref:
        async with self._connecting:
            if self._link is None or self._link.session.ended:
                try:
                    connection = await asyncio.to_thread(self._connect)
                except ZooError as error:
                    raise _for_editor(error) from None
                self._vat = Vat()
                self._link = await Link.over(connection, self._vat)
                self._serving = asyncio.ensure_future(self._link.serve())
                self._fetched = self._link.fetch(SESSION)
        return self._fetched


class _Listener:
    """Passes on what Prime tells of one prompt, in order."""

    def __init__(self, editor: acp.Client, session: str) -> None:
        self._editor, self._session = editor, session
        self._last: asyncio.Future[None] | None = None

    def spawn(self, vat: Vat) -> Ref:
        return vat.spawn(methods({"update": self._update, "permit": lambda asked: calling.answer(self._permit(asked))}))

    async def finish(self) -> None:
        if self._last:
            await self._last

    def _update(self, packed: object) -> None:
        async def send(earlier: asyncio.Future[None] | None, update: _Update) -> None:
            if earlier:
                await earlier
            await self._editor.session_update(session_id=self._session, update=update)

        self._last = asyncio.ensure_future(send(self._last, _update_of(calling.unpack(packed))))

    async def _permit(self, packed: object) -> str | None:
        asked: PermissionRequest = calling.unpack(packed)
        await self.finish()
        call = schema.ToolCallUpdate(tool_call_id=asked["call"], title=asked["title"], content=_plain(asked["detail"]))
        choices = _choices(asked["party"])
        try:
            answer = await self._editor.request_permission(options=choices, session_id=self._session, tool_call=call)
        except acp.RequestError:
            return None
        return answer.outcome.option_id if isinstance(answer.outcome, schema.AllowedOutcome) else None


def _choices(party: str) -> list[schema.PermissionOption]:
    id, name = ("task", f"Allow {party} for this task") if party else ("hour", "Allow this tool for an hour")
    return [
        schema.PermissionOption(option_id="once", name="Allow this call", kind="allow_once"),
        schema.PermissionOption(option_id=id, name=name, kind="allow_always"),
        schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
    ]


def _update_of(update: TextUpdate | CallUpdate) -> _Update:
    if "call" not in update:
        return acp.update_agent_message_text(update["text"])
    call = cast(CallUpdate, update)
    id, status, content = call["call"], call["status"], _plain(call["detail"]) if call["detail"] else None
    if "title" in call:
        return acp.start_tool_call(
            id, call["title"], kind=_KINDS.get(call["tool"], "other"), status=status, content=content
        )
    return acp.update_tool_call(id, status=status, content=content)


def _plain(text: str) -> list[Any]:
    """Show text as an indented block, in which an editor's Markdown finds no link, image or comment."""
    return [acp.tool_content(acp.text_block("\n".join(f"    {line}" for line in text.splitlines())))]


def _for_editor(error: ZooError) -> acp.RequestError:
    return acp.RequestError(-32602 if isinstance(error, UsageError | Denied) else -32603, str(error))
