"""What the fuzzers have found. Each input goes through its target, with all that the harness asks of one."""

import pytest

from identities.errors import MAX_MESSAGE_CHARS, ZooError
from tests.fuzz.harness import as_bytes, targets

TARGETS = targets()
HUGE = "0x" + "f" * 4000


def changed(name, old, new):
    seed = next(seed for seed in TARGETS[name].seeds if old.encode() in seed)
    return name, seed.replace(old.encode(), new.encode(), 1)


def name_of(value):
    return value if isinstance(value, str) and value in TARGETS else ""


REFUSED = [
    ("yaml-text", '"\\ud800"', "cannot be read"),
    ("yaml-text", HUGE, "more than 1,000 digits"),
    ("yaml-text", "1:" * 100_000 + "1", "more than 1,000 digits"),
    ("yaml-text", "[" * 100_000, "32 levels"),
    ("yaml-text", "- a\n" * 10_001, "10,000 values"),
    ("zoo-toml", f"format = {HUGE}", "64 bits"),
    ("zoo-toml", "a." * 400_000 + "a = 1", "32 levels"),
    ("zoo-toml", "a = " + "[" * 200 + "]" * 200, "32 levels"),
    ("rl-task", "a = " + "9" * 5000, "not valid TOML"),
    ("schedule", "9" * 20_000, "is no schedule"),
    (*changed("http-signature", "host date", "host date" + " signature" * 6000), "twice"),
]
ACCEPTED = [
    ("transcript", [{"role": "tool", "content": '["\\ud800"]'}]),
    ("store-catalogue", '["a", 1, 2, "b", false, ""]\n["\\ud800", 1, 2, "b", false, ""]\n' + "[" * 5000),
]


@pytest.mark.parametrize(("name", "untrusted", "why"), REFUSED, ids=name_of)
def test_it_is_refused_for_its_cause(name, untrusted, why):
    target, data = TARGETS[name], as_bytes(untrusted)
    with pytest.raises(target.raises, match=why):
        target.function(target.form(data))
    assert target.attempt(data) is None


@pytest.mark.parametrize(("name", "untrusted"), ACCEPTED, ids=name_of)
def test_it_is_read(name, untrusted):
    assert TARGETS[name].attempt(as_bytes(untrusted))


def test_an_error_can_be_stored_whatever_it_quotes():
    message = str(ZooError(f"a.toml: \ud800{'x' * 10**6}: no such setting"))
    assert len(message) == MAX_MESSAGE_CHARS
    assert message.startswith("a.toml: \\ud800x") and message.endswith("x: no such setting")


def test_yaml_joins_the_two_escapes_of_one_character():
    assert TARGETS["skill-file"].attempt(b'---\ndescription: "\\ud83d\\ude00"\n---\n')["description"] == "😀"
