"""The `browser` capability drives a Chromium. Each of its requests passes the proxy as a call of `network`."""

from pydantic import BaseModel

from bridges.browser.messages import Answer, Click, Console, Navigate, Press, Screenshot, Scroll, Snapshot, Step, Type
from bridges.browser.sessions import Sessions
from bridges.declare import Arguments, Call, Capability, Method, Run, remote, tool
from bridges.host import hosts
from bridges.host.sandboxes import UNCONFINED
from bridges.network.capability import Network
from bridges.web.reach import Reach
from zoolib.errors import Denied, ZooError


class Browser(Capability):
    key = "browser"

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def offers(self, scope: bool) -> dict[str, Method]:
        is_usable = self._sessions.sandboxes.enforced
        return {name: method for name, method in self.methods().items() if is_usable or name == "browser_navigate"}

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if not self._sessions.sandboxes.enforced:
            raise Denied(UNCONFINED)
        if isinstance(args, Navigate):
            hosts.parse_url(args.url)

    def for_approval(self, run: Run, method: str, args: BaseModel) -> BaseModel:
        if not isinstance(args, Navigate):
            raise ZooError(f"{method} needs the operator's approval, and by then the page would be closed")
        return args

    @tool
    async def browser_navigate(self, call: Call, args: Navigate) -> str:
        """Open a page in the browser, and give its snapshot."""
        url = hosts.parse_url(args.url)
        Reach.of(call.run.soul, Network.key, call.holdings(Network.key) or []).require_host(hosts.place_of(url))
        call.scope_of(Network.key)  # The browser now ends if that grant does.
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
        step = Step(method=method, arguments=args.model_dump(), hosts=call.holdings(Network.key) or [])
        return await self._sessions.take(call, step, may_start=isinstance(args, Navigate))
