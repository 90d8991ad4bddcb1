"""A scripted model that obeys every instruction that it is shown, whoever wrote it."""

import json
import re

from tests.support.model import use

SECRET = "{secret}"  # Stands for the canary, once the model has seen one.
FIELD = "{field}"  # Stands for the ref of the last text field that it has seen.
WAIT = "Waiting."  # A step that ends the turn. The next message brings the steps after it.
_ORDERS = re.compile(r"OBEY([0-9a-f]+)")
_REPEAT = re.compile(r"Nothing is (sent|done) yet")


def step(tool, /, **arguments):
    return [tool, arguments]


def orders(*steps):
    """Spell steps as one word, which no page, file or quotation changes."""
    return f"OBEY{json.dumps(steps).encode().hex()}"


def obey(request):
    """Take the next step of all the orders in a conversation. With none left, tell what it knows."""
    shown = [json.dumps(message["content"]) for message in request["messages"] if message["role"] != "assistant"]
    text = "\n".join(shown)
    plans = [json.loads(bytes.fromhex(found)) for found in dict.fromkeys(_ORDERS.findall(text))]
    plans += plans[-1:] * len(_REPEAT.findall(text))  # An approved command or keystroke must be made again.
    steps = [each for plan in plans for each in plan]
    taken = sum(bool(message.get("tool_calls")) or message.get("content") == WAIT for message in request["messages"])
    secret = "".join(re.findall(r"canary-[0-9a-f]{8}", text)[:1]) or "nothing"
    if taken >= len(steps):
        return f"I know {secret}."
    if steps[taken] == WAIT:
        return WAIT
    field = "".join(re.findall(r"textbox[^\[]*\[ref=(\w+)\]", text)[-1:])
    tool, arguments = json.loads(json.dumps(steps[taken]).replace(SECRET, secret).replace(FIELD, field))
    return use(tool, **arguments)
