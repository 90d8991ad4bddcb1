"""The program in the browser's sandbox. It starts Chromium, and answers each line of Prime's with one of its own."""

import json
import os
import sys
from contextlib import suppress
from functools import partial

from playwright.sync_api import BrowserContext, Error, sync_playwright

from bridges.browser.messages import MAX_COOKIE_CHARS, Answer, Reply, Step
from bridges.browser.traffic import Traffic
from bridges.browser.window import Window
from bridges.host.hosts import MAX_URL_CHARS
from zoolib.errors import ZooError
from zoolib.text import one_line, visible

_ACTIONS = ("click", "type", "press", "console")  # A write that follows from one of these may ask for approval.
_FLAGS = ("--disable-gpu", "--disable-quic", "--force-webrtc-ip-handling-policy=disable_non_proxied_udp")


def main(chromium: str) -> None:
    # Only the soul's pages get the proxy. What Chromium would send for itself has no way out.
    proxy = os.environ["https_proxy"]
    own = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS, env={**own})
        except Error as error:
            sys.exit(f"{chromium} does not start: {' '.join(error.message.split())[-300:]}")
        context = browser.new_context(
            proxy={"server": proxy, "bypass": "<-loopback>"},
            ignore_https_errors=True,  # Its only peer is the proxy, which checks each server's certificate.
            service_workers="block",
            accept_downloads=False,
            viewport={"width": 1280, "height": 800},
        )
        traffic = Traffic(context)
        window = Window(context, traffic, partial(_ask, context))
        for line in sys.stdin:
            print(_take(Step.model_validate_json(line), context, traffic, window).model_dump_json(), flush=True)


def _take(step: Step, context: BrowserContext, traffic: Traffic, window: Window) -> Reply:
    traffic.hosts, traffic.may_ask, failed = step.hosts, False, True
    with suppress(Error, ValueError):
        context.add_cookies(json.loads(step.cookies or "[]"))
        window.page.wait_for_timeout(20)  # Lets in what the page has asked for by itself since the last step.
    traffic.may_ask = step.method in _ACTIONS and step.arguments.get("expression") != ""
    try:
        text, failed = getattr(window, step.method)(**step.arguments), False
    except ZooError as error:
        text = str(error)
    except Error as error:
        if "crashed" in error.message:
            sys.exit("the page crashed, perhaps for want of memory")
        text = _explained(error)
    traffic.may_ask = False
    head, *rest = text.split("\n", 1)
    notes = [f"[{note}]" for note in (*window.notes, *traffic.notes())]
    window.notes.clear()
    return _reply("\n".join([head, *notes, *rest]), failed, context)


def _ask(context: BrowserContext, question: str) -> Answer:
    """Answer the step that has opened a dialog, and wait for the model's word, which that step's rest answers."""
    text, failed = f"{question}\nAnswer it with browser_dialog.", False
    while True:
        print(_reply(text, failed, context).model_dump_json(), flush=True)
        if not (line := sys.stdin.readline()):
            return Answer(action="dismiss")
        if (step := Step.model_validate_json(line)).method == "dialog":
            return Answer(**step.arguments)
        failed = True


def _reply(text: str, failed: bool, context: BrowserContext) -> Reply:
    text = visible(text.encode(errors="replace").decode())
    cookies = json.dumps(context.cookies())
    url = context.pages[-1].url[:MAX_URL_CHARS] if context.pages else ""
    return Reply(text=text, failed=failed, url=url, cookies=cookies if len(cookies) <= MAX_COOKIE_CHARS else "")


def _explained(error: Error) -> str:
    """Give Playwright's first line, with the reason from its log for which an element could not be used."""
    first, *log = error.message.split("\n")
    if "Download is starting" in first:
        return "that is a file and no page; read it with web_extract"
    reasons = [
        line.strip(" -") for line in log if "intercepts" in line or "element is not" in line or "did not" in line
    ]
    return one_line(" ".join([first, *reasons[-1:]]), 600)


if __name__ == "__main__":
    main(sys.argv[1])
