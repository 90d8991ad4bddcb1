"""What tests do on the dashboard's page."""

import json

from playwright.sync_api import expect

expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b id=bold>b</b>"


def visit(page, place):
    page.evaluate("place => { location.hash = place }", f"#/{place}")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def draft(zoo, model, text):
    model.try_tool("nostr_publish", text=text)
    return json.loads(zoo.ask("herald")["reply"])["approval"]
