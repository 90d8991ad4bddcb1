"""The `network` capability lets a soul's commands use the proxy. Each of their requests passes the gate as a call."""

from dataclasses import replace

from pydantic import Field

from bridges.declare import Arguments, Call, Exit, remote
from bridges.host import hosts
from bridges.host.web_rules import Request
from bridges.network.passes import Passes
from bridges.web.reach import HostCapability
from identities.secrets import Mask
from zoolib.errors import Denied

MAX_URL_CHARS = 16 << 10  # The signed URL of a download can be long.
REPOSITORY_END = "/git-receive-pack"


class Described(Arguments):
    """A program's request, as the operator reads it. An approval holds only for one that is described the same."""

    method: str = Field(max_length=24)
    url: str = Field(max_length=MAX_URL_CHARS)
    refs: list[str] = Field([], description="What a git push would change")
    body: str = Field("", repr=False, description="The start of the body")
    headers: dict[str, str] = Field({}, repr=False, description="Less those that differ from try to try")
    sha256: str = Field("", repr=False, description="Of the whole body, or of a push's commands")
    counts_as: list[str] = Field(min_length=1, max_length=10, repr=False, description="The methods for the rules")

    @property
    def request(self) -> Request:
        found = Request.of(self.method, hosts.parse_url(self.url, MAX_URL_CHARS), self.headers.items())
        return replace(found, methods=frozenset(self.counts_as))


class Network(HostCapability):
    key = "network"
    relayed = ("network_request",)

    def __init__(self, passes: Passes, mask: Mask) -> None:
        self._passes, self._mask = passes, mask

    def permit(self, call: Call, method: str, args: Described) -> None:
        if self._mask(args.url) != args.url:
            raise Denied("a URL may not hold a key or a secret")
        self.reach(call).require(args.request)

    def must_ask(self, call: Call, method: str, args: Described) -> str:
        if (why := self.why_ask(call, args.request)) and args.refs:
            return f"A git push to {args.url.removesuffix(REPOSITORY_END)}, of {len(args.refs)} ref(s). {why}"
        return why

    def way_out(self, call: Call, method: str, args: Described) -> Exit:
        """Name the request's host. A program chooses its headers too, so no URL makes its request harmless."""
        return Exit(args.request.place.entry)

    @remote
    async def network_request(self, call: Call, args: Described) -> str:
        """A request that a command makes through the proxy. Approving it lets that request through once."""
        if not call.approved:
            raise Denied("only a command's own request can use the network; for one of yours, use http_request")
        self._passes.give(call.run, args.model_dump(mode="json"))
        return (
            f"Nothing is sent yet, but this {'push' if args.refs else args.method} to {args.url} may now pass once, "
            "in this task. Run the command that made it again, unchanged."
        )
