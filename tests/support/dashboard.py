"""What tests do on the dashboard's page."""

import json
from contextlib import suppress

from playwright.sync_api import expect

from zoolib.errors import ZooError

expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b id=bold>b</b>"


def visit(page, place):
    page.evaluate("place => { location.hash = place }", f"#/{place}")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def draft(zoo, model, text):
    model.try_tool("nostr_publish", text=text)
    return json.loads(zoo.ask("herald")["reply"])["approval"]


def cancel_tasks(zoo):
    for task in zoo.call("list_tasks"):
        with suppress(ZooError):  # It may have just ended.
            zoo.call("cancel_task", id=task["id"])
