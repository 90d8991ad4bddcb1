"""The two tools of the browser that need more than their method gives."""

from base64 import b64decode

from pydantic import Field

from bridges.browser.capability import Browser
from bridges.browser.messages import Navigate, Screenshot
from bridges.network.capability import Network
from souls.images import as_data_url
from souls.toolbox import Toolbox, tool
from souls.tools.web import hosts_held


class Vision(Screenshot):
    question: str = Field("", description="What you want to know")


@tool(needs=[Browser.browser_navigate], about=lambda box: hosts_held(box, Network.network_request))
def browser_navigate(box: Toolbox, args: Navigate) -> str:
    """Open a page in a browser, and give its snapshot. It is slow, so use it for JavaScript and forms.

    The browser closes when your turn ends. After an approval, open the page and take the same steps again.
    """
    return box.use(Browser.browser_navigate, url=args.url)


@tool(needs=[Browser.browser_screenshot])
def browser_vision(box: Toolbox, args: Vision) -> str:
    """Look at a picture of the browser's window."""
    picture, *notes = box.use(Browser.browser_screenshot, annotate=args.annotate).split("\n")
    box.show(as_data_url(b64decode(picture), "the screenshot"))
    return "\n".join(["The picture follows.", *notes])
