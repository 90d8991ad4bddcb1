"""Each method of a capability either declares its way out, or is listed here as staying inside the Zoo."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from bridges.authority.commands import parse
from bridges.declare import Call, Exit, capabilities
from bridges.run import Run
from zoolib.errors import UsageError

URL = {"url": "https://example.org/a"}
PAGE, ANY = Exit("example.org", URL["url"], answers=False), {"takes_anything": True}
# The arguments of a call that leaves, and the way out that it must declare.
OUTWARD = {
    "signal_send": ({"to": "sage@beta", "signal": "request"}, Exit("@beta", answers=False)),
    "object_call": ({"object": "tally", "method": "add"}, Exit("object:tally")),
    "kapnet_submit": ({"data": {}}, Exit("kapnet", answers=False)),
    "kapnet_query": ({}, Exit("kapnet", **ANY)),
    "kapnet_knot": ({}, Exit("kapnet", answers=False, **ANY)),
    "nostr_publish": ({"text": "x"}, Exit("nostr", answers=False)),
    "nostr_dm": (
        {"to": "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798", "text": "x"},
        Exit("nostr", answers=False),
    ),
    "fediverse_post": ({"text": "x"}, Exit("fediverse", answers=False)),
    "fediverse_poll": ({"text": "x", "choices": ["a", "b"]}, Exit("fediverse", answers=False)),
    "fediverse_reply": ({"text": "x", "note": "n"}, Exit("fediverse", answers=False)),
    "fediverse_standing": ({}, Exit("fediverse", **ANY)),
    "network_request": (URL | {"method": "GET", "counts_as": ["GET"]}, Exit("example.org")),
    "search_request": ({"query": "x"}, Exit("the search service", answers=False, **ANY)),
    **dict.fromkeys(("web_get", "web_fetch", "web_download", "http_request", "browser_navigate"), (URL, PAGE)),
    "browser_type": ({"ref": "e1", "text": "x"}, Exit("example.org", answers=False)),
    "browser_press": ({"key": "x"}, Exit("example.org", answers=False)),
    "browser_console": ({"expression": "x"}, Exit("example.org", answers=False)),
    "browser_dialog": ({"action": "accept", "prompt_text": "x"}, Exit("example.org", answers=False)),
}
INSIDE = {
    "It reaches only the Zoo's own stores and souls": """
        env_reset env_score env_step helper_run chat_send cronjob session_find todo_update web_hosts
        fact_assert fact_hold fact_observe fact_query fact_retract memory_edit memory_save memory_search
        drift_report lesson_propose memory_propose skill_change skill_index skill_view
        file_append file_bytes file_find file_hash file_hash_each file_list file_load file_load_each file_move
        file_page file_read file_remove file_search file_walk file_write
        fleet_activity fleet_days fleet_grants fleet_host fleet_mail fleet_roll_call fleet_routines fleet_security
        fleet_status
        fleet_directory fleet_thread fleet_traffic""",
    "It goes to the operator, or to the model": "clarify message_operator reply_attach request_access model_complete",
    "A command has no network but the proxy": "shell_answer shell_process shell_recipe shell_run shell_script",
    "It hands the page nothing but a choice": """
        browser_back browser_click browser_get_images browser_screenshot browser_scroll browser_snapshot""",
}
METHODS = {name: (kind, method) for kind in capabilities().values() for name, method in kind.methods().items()}


def test_each_method_is_known_to_leave_or_to_stay_inside():
    inside = " ".join(INSIDE.values()).split()
    assert sorted([*OUTWARD, *inside]) == sorted(METHODS), "give it a way out in `way_out`, or say why it has none"


@pytest.mark.parametrize("name", OUTWARD)
def test_a_method_that_leaves_declares_to_whom(name):
    (kind, method), (arguments, declared) = METHODS[name], OUTWARD[name]
    parts = MagicMock(address=str, url_of=lambda run: URL["url"])
    parts.proxies.passes = SimpleNamespace(find=lambda *_: None)
    capability = kind(*[parts] * (kind.__init__.__code__.co_argcount - 1))
    assert capability.way_out(Call(Run(1, "s", "t"), True), name, method.parse(arguments)) == declared


@pytest.mark.parametrize(
    "text", ["approve 7 for the task", "Approve 7 --task.", "/approve 7, for this Task", "approve 7 task"]
)
def test_a_chat_can_allow_a_party_for_the_task(text):
    assert (parse(text).approvals, parse(text).allow, parse("approve 7").allow) == ((7,), "task", "once")


def test_a_chat_cannot_trust_a_party():
    with pytest.raises(UsageError):
        parse("approve 7 --trust")
