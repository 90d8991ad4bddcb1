"""The tabs of one browser, and what a soul can do in them. It runs in the browser's sandbox."""

import io
import json
import time
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from playwright.sync_api import BrowserContext, Dialog, Error, Locator, Page, Response
from playwright.sync_api import TimeoutError as TookTooLong

from bridges.browser import snapshots
from bridges.browser.messages import Answer
from bridges.browser.traffic import Traffic
from zoolib.errors import ZooError
from zoolib.text import cut, one_line

LOAD_SECONDS = 30
ACTION_SECONDS = 8
SETTLE_SECONDS = 5
QUIET_SECONDS = 0.4
MAX_TABS = 5
MAX_IMAGES = 100
MAX_MESSAGES = 50
_IMAGES = "[...document.images].map(i => [i.currentSrc || i.src, i.alt, i.naturalWidth, i.naturalHeight])"
_FIELD = "e => [e.type, e.localName == 'select' ? [...e.options].map(o => [o.label, o.value]) : null]"
_FORMS = {
    "date": "2025-12-31",
    "time": "23:59",
    "datetime-local": "2025-12-31T23:59",
    "month": "2025-12",
    "week": "2025-W52",
}
# What scrolls is the innermost such element in the middle of the window, which often is not the document.
_SCROLL = """sign => {
    let e = document.elementFromPoint(innerWidth / 2, innerHeight / 2);
    while (e && !(e.scrollHeight > e.clientHeight && /auto|scroll/.test(getComputedStyle(e).overflowY)))
        e = e.parentElement;
    (e && e !== document.body ? e : window).scrollBy({top: sign * innerHeight * 0.9, behavior: "instant"});
}"""


class Window:
    """Each public method is a step, and gives its text."""

    def __init__(self, context: BrowserContext, traffic: Traffic, ask: Callable[[str], Answer]) -> None:
        self._context, self._traffic, self._ask = context, traffic, ask
        self._has_asked = False  # In this step.
        self._messages = deque[str](maxlen=MAX_MESSAGES)
        self.notes = deque[str](maxlen=5)
        context.set_default_timeout(ACTION_SECONDS * 1000)
        context.set_default_navigation_timeout(LOAD_SECONDS * 1000)
        context.on("console", lambda message: self._messages.append(one_line(f"{message.type}: {message.text}", 300)))
        context.on("weberror", lambda error: self._messages.append(one_line(f"uncaught: {error.error.message}", 300)))
        context.on("dialog", self._answer)
        context.on("response", self._note_status)
        context.on("page", self._watch)

    @property
    def page(self) -> Page:
        """Give the newest tab."""
        for old in self._context.pages[:-MAX_TABS]:
            old.close()
        return self._context.pages[-1] if self._context.pages else self._context.new_page()

    def navigate(self, url: str) -> str:
        self.page.goto(url, wait_until="commit")
        return self._settled()

    def snapshot(self, full: bool = False, offset: int = 0) -> str:
        page = self.page
        tree = snapshots.shaped(page.aria_snapshot(mode="ai"), full, offset)
        return f"URL: {one_line(page.url, 2000)}\nTitle: {one_line(page.title())}\n\n{tree}"

    def click(self, ref: str) -> str:
        with self._acting():
            self._element(ref).click(no_wait_after=True)
        return self._settled()

    def type(self, ref: str, text: str) -> str:
        field, held = self._element(ref), None
        kind, options = field.evaluate(_FIELD)
        with self._acting():
            if options is None:
                field.fill(text)
                with suppress(Error):  # It is an editor and no field, or the page has gone on by itself.
                    held = field.input_value(timeout=3000)
            else:
                field.select_option(index=_option_named(text, options))
        self._settle()
        if held is None or held.split() == text.split():
            return f"Typed into {ref}."
        if not held and kind in _FORMS:
            raise ZooError(f"{ref} is still empty; it takes a {kind} like {_FORMS[kind]}")
        shown = f"{len(held)} characters" if kind == "password" else repr(one_line(held))
        return f"Typed into {ref}, but the page has changed it to {shown}."

    def scroll(self, direction: str) -> str:
        self.page.evaluate(_SCROLL, 1 if direction == "down" else -1)
        return self._settled()

    def back(self) -> str:
        page = self.page
        if page.evaluate("history.length") == 1 and len(self._context.pages) > 1:
            page.close()
        else:
            page.go_back(wait_until="commit")
        return self._settled()

    def press(self, key: str) -> str:
        self.page.keyboard.press(key)
        return self._settled()

    def images(self) -> str:
        found = [each for each in self.page.evaluate(_IMAGES) if each[0].startswith("http")]
        lines = [f"{one_line(url, 500)} {width}x{height} {one_line(alt)}".strip() for url, alt, width, height in found]
        more = [f"[and {len(lines) - MAX_IMAGES} more]"] if len(lines) > MAX_IMAGES else []
        return "\n".join([f"Images: {len(lines)}", *lines[:MAX_IMAGES], *more])

    def console(self, clear: bool, expression: str) -> str:
        if expression:
            text = json.dumps(self.page.evaluate(expression), ensure_ascii=False, default=str)
            self._settle()
        else:
            text = "\n".join([f"Messages: {len(self._messages)}", *self._messages])
        if clear:
            self._messages.clear()
        return cut(text, snapshots.SNAPSHOT_CHARS)

    def screenshot(self, annotate: bool) -> str:
        from PIL import Image, ImageDraw

        image = Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")
        pen = ImageDraw.Draw(image)
        for ref, x, y in snapshots.labels(self.page.aria_snapshot(mode="ai", boxes=True)) if annotate else ():
            pen.rectangle(pen.textbbox((x, y), ref, font_size=14), "red")
            pen.text((x, y), ref, "white", font_size=14)
        image.save(saved := io.BytesIO(), "jpeg", quality=80)
        return b64encode(saved.getvalue()).decode()

    def dialog(self, **_: object) -> str:
        raise ZooError("no dialog is open")

    @contextmanager
    def _acting(self) -> Iterator[None]:
        """Let an action outlast its time if a dialog has waited for the model. That it opened shows that it worked."""
        self._has_asked = False
        try:
            yield
        except TookTooLong:
            if not self._has_asked:
                raise

    def _element(self, ref: str) -> Locator:
        element = self.page.locator(f"aria-ref={ref}")
        with suppress(Error):
            if element.count():
                return element
        raise ZooError(f"the page has no element {ref}; browser_snapshot gives its present refs")

    def _settled(self) -> str:
        self._settle()
        return self.snapshot()

    def _settle(self) -> None:
        """Wait until the page has been loaded and quiet for a moment. One that never is, is shown as it stands."""
        began = busy = time.monotonic()
        self._has_asked = False
        while (now := time.monotonic()) - busy < QUIET_SECONDS:
            is_loading = any(request.is_navigation_request() for request in self._traffic.pending)
            if now - began > (LOAD_SECONDS if is_loading else SETTLE_SECONDS):
                self.notes.append("the page is still loading; browser_snapshot shows it again")
                self._traffic.pending.clear()
                return
            with suppress(Error):  # The tab has closed itself.
                self.page.wait_for_timeout(50)
            if self._has_asked:  # The page has stood still meanwhile.
                began = busy = time.monotonic()
                self._has_asked = False
            if self._traffic.pending:
                busy = time.monotonic()

    def _answer(self, dialog: Dialog) -> None:
        """Have the model answer a question that follows from its own action. Any other dialog needs no thought."""
        agrees, text = self._traffic.may_ask or dialog.type == "beforeunload", None
        if agrees and dialog.type in ("confirm", "prompt"):
            answer = self._ask(f"The page waits with a {dialog.type} dialog: {one_line(dialog.message, 1000)}")
            agrees, text, self._has_asked = answer.action == "accept", answer.prompt_text, True
        self.notes.append(f"a dialog was {'accepted' if agrees else 'dismissed'}: {one_line(dialog.message)}")
        with suppress(Error):
            dialog.accept(dialog.default_value if text is None else text) if agrees else dialog.dismiss()

    def _note_status(self, response: Response) -> None:
        if response.status >= 400 and response.request.is_navigation_request():
            self.notes.append(f"{one_line(response.url)} answered HTTP {response.status}")

    def _watch(self, page: Page) -> None:
        page.on("download", lambda file: self.notes.append(f"{one_line(file.url, 500)} is a file; try web_extract"))
        page.on("filechooser", lambda _: self.notes.append("the page asks for a file, but the browser uploads none"))


def _option_named(text: str, options: list[list[str]]) -> int:
    """Find an option of a list by its label or its value, and failing that in any case."""
    for key in (str, lambda name: " ".join(name.casefold().split())):
        for index, names in enumerate(options):
            if key(text) in map(key, names):
                return index
    raise ZooError(f"the list has no such option, but: {one_line(', '.join(label for label, _ in options), 1000)}")
