"""The `access` capability lets a soul ask for a narrow loan of what it lacks. Each request waits for the operator."""

from collections.abc import Collection, Iterator
from ipaddress import ip_address
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from bridges.authority.credentials import Credentials
from bridges.authority.grants import Grants
from bridges.authority.limits import Limits
from bridges.declare import Arguments, Call, Capability, capability_named, tool
from bridges.files.scope import Scope, mode_of
from bridges.flow.store import FlowStore
from bridges.host import hosts, web_rules
from bridges.host.askers import Askers
from bridges.run import Run
from zoolib.clock import Clock
from zoolib.durations import spell_duration
from zoolib.errors import Denied, ZooError
from zoolib.text import to_json

MAX_ENTRIES = 5  # Folders, or hosts of one kind.
MAX_MINUTES = 480
_WHOLE = ("wiki", "store")  # All souls keep their work in these.
_SWITCHES = {
    "search": "search the web",
    "browser": "drive a browser, to the hosts of its network grant",
    "shell": "run commands in its sandbox",
    "delegate": "start helpers, with no more than it holds",
}
_HOSTS = {"web": "fetch from", "network": "have its commands and its browser fetch from"}


def _one_host(written: str) -> str:
    if "*" in written or len(written.split()) > 1:
        raise ValueError("name one host, with no wildcard, method or path; a write to it then asks by itself")
    place = hosts.parse_entry(written)
    if _is_private(place) and (place.port is None or ip_address(place.host).is_link_local):
        raise ValueError("an address that is not public needs its port, and one that is link-local is never lent")
    return str(place)


def _is_private(place: hosts.Place) -> bool:
    return (address := hosts.address_of(place.host)) is not None and not hosts.is_public(address)


Host = Annotated[str, Field(max_length=260), AfterValidator(_one_host)]


class Wish(Arguments):
    reason: str = Field(min_length=1, max_length=500, repr=False, description="Why you need it, in a sentence")
    files: Scope = Field({}, max_length=MAX_ENTRIES, description='Like {"blog/posts": "ro"}')
    web: list[Host] = Field([], max_length=MAX_ENTRIES, description="Hosts for web_extract and http_request")
    network: list[Host] = Field([], max_length=MAX_ENTRIES, description="Hosts for commands and the browser")
    search: bool = False
    browser: bool = False
    shell: bool = False
    delegate: bool = False
    minutes: int = Field(60, ge=1, le=MAX_MINUTES)

    @property
    def scopes(self) -> dict[str, Any]:
        return {cap: scope for cap, scope in self.model_dump(exclude={"reason", "minutes"}).items() if scope}

    @property
    def parties(self) -> list[str]:
        """Name the hosts to which a yes also lets the task send. Each request of a command would else wait again."""
        return [hosts.parse_entry(host).entry for host in self.network]


class Access(Capability):
    key = "access"
    always_ask = ("request_access",)

    def __init__(
        self,
        grants: Grants,
        clock: Clock,
        askers: Askers,
        folders: Collection[str],
        credentials: Credentials,
        flow: FlowStore,
    ) -> None:
        self._grants, self._clock, self._askers = grants, clock, askers
        self._folders, self._credentials, self._flow = folders, credentials, flow

    def permit(self, call: Call, method: str, args: Wish) -> None:
        if call.run.helper:
            raise Denied("a helper ends before a loan could come; say in your answer what you lack")
        if not self._askers.is_for_operator(call.run):
            raise Denied("access is lent only for the operator's own tasks, and this one is not")
        if not args.scopes:
            raise ZooError(f"name what you need, of files, {', '.join([*_HOSTS, *_SWITCHES])}")
        for path in args.files:
            if (top := path.partition("/")[0]) not in self._folders:
                raise ZooError(f"there is no folder {top[:64]!r}; the folders are {', '.join(self._folders)}")
            if path in _WHOLE or len(path) > 1024:
                raise Denied(f"the whole {top} is too much to ask for; name a folder in it")
        if not call.approved and all(self._holds(call.run.soul, *each) for each in args.scopes.items()):
            raise ZooError("you hold all of that already")

    def must_ask(self, call: Call, method: str, args: Wish) -> str:
        source = call.run.seen.labels.outside
        return source and f"{call.run.soul} has read a stranger's words ({source}), which may be why it asks."

    def preview(self, run: Run, method: str, args: Wish) -> list[str]:
        length = spell_duration(args.minutes * 60)
        heading = f"For {length} from your yes, in all its work, {run.soul} could also:"
        return [heading, *(f"- {gain}" for gain in self._gains(run.soul, args)), *self._leak(run.soul, args)]

    @tool
    async def request_access(self, call: Call, args: Wish) -> str:
        """Ask the operator to lend you a folder, hosts or a tool that you lack. Name all that the job needs, and no
        more. Then end your turn: the answer comes as a new message, and with a yes the tools."""
        limits = Limits(until=self._clock.now() + args.minutes * 60)
        self._grants.lend(call.run.soul, args.scopes, limits)
        for party in args.parties:
            self._flow.allow(call.run.thread, party, self._clock.now())
        return f"You now also hold {to_json(args.scopes)}, {limits}. Go on with the task."

    def _holds(self, soul: str, cap: str, scope: Any) -> bool:
        """Whether a grant with no limit covers this. One that is about to end may be asked for again."""
        lasting = (grant for grant in self._grants.live(soul, cap) if not any(g.limits for g in grant.lineage()))
        return any(capability_named(cap).narrows(scope, grant.scope) for grant in lasting)

    def _gains(self, soul: str, wish: Wish) -> Iterator[str]:
        for path, mode in wish.files.items():
            yield f"{'read and change' if mode == 'rw' else 'read'} all in {path}"
        for cap, words in _HOSTS.items():
            for place in map(hosts.parse_entry, wish.scopes.get(cap, ())):
                near = ", which is on your own machine or network" if _is_private(place) else ""
                yield f"{words} {place}{near}{self._secrets(soul, place)}; each write waits for you"
        waits = {"shell", "shell_run"} & self._grants.approvals_of(soul)
        for cap in filter(wish.scopes.get, _SWITCHES):
            how = "" if cap != "shell" else "; each waits for you" if waits else "; none waits for you"
            yield _SWITCHES[cap] + how

    def _secrets(self, soul: str, place: hosts.Place) -> str:
        ports = [place.port] if place.port else list(hosts.USUAL_PORTS.values())
        urls = [f"{scheme}://{place._replace(port=port)}" for scheme in hosts.USUAL_PORTS for port in ports]
        found = (self._credentials.lease(url, soul).credential for url in urls)
        names = sorted({credential.name for credential in found if credential})
        return f", with your secret {' and '.join(names)}" if names else ""

    def _leak(self, soul: str, wish: Wish) -> Iterator[str]:
        """Say where the new folders' text could go, or what could go to the new hosts."""
        held = self._grants.scope(soul, "files") or {}
        ways = web_rules.places(entry for cap in _HOSTS for entry in self._grants.scope(soul, cap) or ())
        if ways and any(mode_of(held, path) is None for path in wish.files):
            where = "any public host" if any(way.host == "*" for way in ways) else ", ".join(map(str, ways))
            yield f"It can send what it reads there to {where}."
        if (wish.web or wish.network) and (readable := [*(held | wish.files)]):
            yield f"It could send to the new hosts what it knows, and what is in {', '.join(readable)}."
        if wish.parties:
            yield f"In this task, private data may then go to {', '.join(wish.parties)} unasked."
