"""The `browser` capability drives a Chromium. Each of its requests passes the proxy as a call of `network`."""

from pydantic import BaseModel

from bridges.browser.handing import Handing, party_of
from bridges.browser.messages import (
    Answer,
    Click,
    Console,
    ForPage,
    Navigate,
    Press,
    Screenshot,
    Scroll,
    Snapshot,
    Step,
    Type,
)
from bridges.browser.sessions import Sessions
from bridges.declare import Arguments, Call, Capability, Exit, Method, remote, tool
from bridges.flow.links import spelling
from bridges.host import hosts
from bridges.host.sandboxes import UNCONFINED
from bridges.network.capability import Network
from bridges.run import Run
from bridges.web.reach import Reach
from zoolib.errors import Denied, ZooError


class Browser(Capability):
    key = "browser"

    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._flow = sessions, sessions.proxies.gate.flow
        self._handing = Handing(self._flow, sessions.proxies.passes)

    def offers(self, scope: bool) -> dict[str, Method]:
        is_usable = self._sessions.sandboxes.enforced
        return {name: method for name, method in self.methods().items() if is_usable or name == "browser_navigate"}

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if not self._sessions.sandboxes.enforced:
            raise Denied(UNCONFINED)
        if isinstance(args, Navigate):
            hosts.parse_url(args.url)

    def way_out(self, call: Call, method: str, args: Arguments) -> Exit | None:
        """Name the host that a step could send to. A click or a scroll only chooses among what the page offers."""
        if isinstance(args, Navigate):
            return Exit(party_of(args.url), args.url, answers=False)
        if isinstance(args, ForPage) and args.words and (party := self._party(call.run)):
            return self._handing.exit(call.run, party, args)
        return None

    def for_approval(self, run: Run, method: str, args: BaseModel) -> BaseModel:
        party = self._party(run)
        if isinstance(args, ForPage) and args.words and party and self._flow.why_hold(run, Exit(party)):
            return args.model_copy(update={"page": party})
        if not isinstance(args, Navigate):
            raise ZooError(f"{method} needs the operator's approval, and by then the page would be closed")
        return args

    @tool
    async def browser_navigate(self, call: Call, args: Navigate) -> str:
        """Open a page in the browser, and give its snapshot."""
        url = hosts.parse_url(args.url)
        Reach.of(call.run.soul, Network.key, call.holdings(Network.key) or []).require_host(hosts.place_of(url))
        call.scope_of(Network.key)  # The browser now ends if that grant does.
        run, exit = call.run, Exit(party_of(args.url), args.url)
        if self._sessions.told(run).must_keep_from(exit.party) and self._flow.why_hold(run, Exit(exit.party)):
            self._sessions.start_afresh(run)
        if self._flow.could_leak(run, exit):
            self._sessions.told(run).hand_over(exit.party)
        if call.approved:  # Its browser closes at once, and the soul will want to come back.
            self._flow.note_links(run, {spelling(args.url)})
        return await self._take(call, "navigate", args.model_copy(update={"url": str(url)}))

    @tool
    async def browser_snapshot(self, call: Call, args: Snapshot) -> str:
        """Give the page as a tree of its text and controls, each with a ref. Of a long page, only the controls."""
        return await self._take(call, "snapshot", args)

    @tool
    async def browser_click(self, call: Call, args: Click) -> str:
        """Click an element, and give the new snapshot. Sending a form may wait for approval."""
        return await self._take(call, "click", args)

    @tool
    async def browser_type(self, call: Call, args: Type) -> str:
        """Replace the text of a field, or choose that option of a list."""
        return await self._take(call, "type", args)

    @tool
    async def browser_scroll(self, call: Call, args: Scroll) -> str:
        """Scroll by one screen, which may load more."""
        return await self._take(call, "scroll", args)

    @tool
    async def browser_back(self, call: Call, args: Arguments) -> str:
        """Go back to the previous page."""
        return await self._take(call, "back", args)

    @tool
    async def browser_press(self, call: Call, args: Press) -> str:
        """Press a key."""
        return await self._take(call, "press", args)

    @tool
    async def browser_get_images(self, call: Call, args: Arguments) -> str:
        """List the page's images, with their URLs and text."""
        return await self._take(call, "images", args)

    @tool
    async def browser_console(self, call: Call, args: Console) -> str:
        """Give the page's console messages and errors, or the value of an expression."""
        return await self._take(call, "console", args)

    @tool
    async def browser_dialog(self, call: Call, args: Answer) -> str:
        """Answer the confirm or prompt dialog that a step has opened."""
        return await self._take(call, "dialog", args)

    @remote
    async def browser_screenshot(self, call: Call, args: Screenshot) -> str:
        """A picture of the window. The first line is a JPEG in base64, and any others are notes."""
        return await self._take(call, "screenshot", args)

    async def _take(self, call: Call, method: str, args: Arguments) -> str:
        run, told = call.run, self._sessions.told(call.run)
        if isinstance(args, ForPage) and args.words:
            if call.approved and args.page:
                return self._handing.allow_once(run, args)
            await self._handing.hand_over(run, self._party(run), args, told)
        step = Step(method=method, arguments=args.model_dump(exclude={"page"}), hosts=call.holdings(Network.key) or [])
        text = await self._sessions.take(call, step, may_start=isinstance(args, Navigate))
        self._handing.note_links(run, self._sessions.url_of(run), text, told)
        return text

    def _party(self, run: Run) -> str:
        """Name the host of the open page. A driver that lies gains nothing: the data can reach no other host."""
        return party_of(self._sessions.url_of(run))
