"""The `inbox` capability lets a soul write to the operator, with files that it may read, and ask them."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Self, TypedDict

from pydantic import Field, StringConstraints, model_validator

from bridges.authority.grants import Grants
from bridges.authority.unasked import open_scope
from bridges.declare import Arguments, Call, Capability, remote, tool
from bridges.files.capability import Files, Labeller
from bridges.files.scope import mode_of
from bridges.host.delivery import Attachment, ReplyTo
from bridges.host.messages import Json
from bridges.inbox.service import OperatorInbox, digest_of
from bridges.inbox.store import Draft
from bridges.signals.capability import RunRouter
from bus.signal import OPERATOR
from zoolib.errors import Denied, ZooError
from zoolib.folder import Folder, split
from zoolib.text import one_line, to_text

MAX_FILES = 10  # In one message or reply.
MAX_BYTES = 20 << 20  # Of those together.

FilePath = Annotated[str, Field(min_length=1, max_length=1024)]


class Note(Arguments):
    text: str = Field("", max_length=48_000, repr=False, description="Markdown")
    files: list[FilePath] = Field([], max_length=MAX_FILES, description="Paths")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text.strip() or self.files):
            raise ValueError("give a text or a file")
        return self


class Question(Arguments):
    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=8000)] = Field(
        repr=False
    )
    choices: list[Annotated[str, Field(min_length=1, max_length=500)]] | None = Field(
        None, max_length=10, repr=False, description="Do not list them in the question"
    )


class Enclosure(Arguments):
    path: FilePath


class Posted(TypedDict):
    status: str
    message: int


class Asked(TypedDict):
    status: str
    note: str


class Messaging(Capability):
    key = "inbox"
    default: ClassVar[Any] = True

    def __init__(
        self,
        inbox: OperatorInbox,
        place_of: Callable[[str], ReplyTo | None],
        router: RunRouter,
        folders: Mapping[str, Folder],
        grants: Grants,
        marks: Labeller,
    ) -> None:
        self._inbox, self._place_of, self._router = inbox, place_of, router
        self._folders, self._grants, self._marks = folders, grants, marks

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if isinstance(args, Note):
            for path in args.files:
                self._require_readable(call, path)

    @tool
    async def message_operator(self, call: Call, args: Note) -> Posted:
        """Tell the operator something, apart from your reply. A reply carries a file with a line `MEDIA:path`."""
        run, files = call.run, list[Attachment]()
        for path in dict.fromkeys(args.files):
            files.append(await self._load(call, path, MAX_BYTES - sum(len(file.content) for file in files)))
        contents = [hashlib.sha256(file.content).hexdigest() for file in files]
        once = digest_of(run.soul, run.serves or run.thread, args.text, args.files, contents)
        draft = Draft("message", run.soul, run.thread, args.text, run.origin, once=once)
        message = self._inbox.send(draft, files, self._place_of(run.thread))
        await self._inbox.db.synced()
        return {"status": "in the operator's inbox", "message": message["id"]}

    @tool
    async def clarify(self, call: Call, args: Question) -> Asked:
        """Ask the operator what you cannot go on without, then end your turn to get the answer."""
        run = call.run
        if run.helper:
            raise Denied("a helper ends before an answer could come; put the question in your reply")
        waiting = self._inbox.question_of(run.thread)
        if not waiting or (waiting["soul"], waiting["text"]) != (run.soul, args.question):
            data: Json = {"text": args.question, "choices": args.choices} if args.choices else {"text": args.question}
            await self._router.send_for(run, "request", OPERATOR, data, None, lambda listener: False)
        return {"status": "waiting for the operator", "note": "End your turn now. The answer comes as a new message."}

    @remote
    async def reply_attach(self, call: Call, args: Enclosure) -> bool:
        """Have this run's reply carry a file. False if the reply goes to no chat, DM or inbox."""
        run = call.run
        if run.helper or self._inbox.outsider(run.origin) or not self._place_of(run.thread):
            return False
        if run.count("attached") > MAX_FILES:
            raise ZooError(f"a reply may carry {MAX_FILES} files")
        file = await self._load(call, args.path, MAX_BYTES - run.counts.get("bytes attached", 0))
        run.count("bytes attached", len(file.content))
        self._inbox.store.attach(run.id, run.thread, file)
        return True

    def _require_readable(self, call: Call, path: str) -> None:
        """Refuse a file unless the caller could read it with no approval and no count."""
        call.scope_of(Files.key)  # The call now ends if that grant does.
        scope = open_scope(self._grants, call.run.holder, Files.key, Files.file_read.__name__) or {}
        if mode_of(scope, path) is None:
            raise Denied(f"{call.run.holder} may not read {path!r} freely; it may read {', '.join(scope) or 'nothing'}")

    async def _load(self, call: Call, path: str, room: int) -> Attachment:
        self._require_readable(call, path)
        return await self._marks.read(call.run.seen, [path], lambda: self._read(path, room))

    def _read(self, path: str, room: int) -> Attachment:
        root, *rest = split(path)
        if len(content := self._folders[root].read("/".join(rest), MAX_BYTES)) > room:
            raise ZooError(f"the files of one message may have {MAX_BYTES >> 20} MiB together")
        if self._inbox.mask(text := to_text(content, "replace")) != text:
            raise Denied(f"{path} holds a key or a secret, so it is not sent")
        return Attachment(self._inbox.mask(one_line(rest[-1], 255)), content)
