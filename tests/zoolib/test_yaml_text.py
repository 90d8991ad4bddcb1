import pytest

from zoolib.errors import ZooError
from zoolib.yaml_text import parse_yaml

DOUBLING = "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(12))


def test_a_few_aliases_are_read():
    assert parse_yaml("a: &a {k: v}\nb: {<<: *a}")["b"] == {"k": "v"}


@pytest.mark.parametrize("text", [DOUBLING, "a: !!bool secret", "a: !!timestamp secret", "a: [secret"], ids=len)
def test_whatever_is_wrong_is_one_error_that_quotes_no_value(text):
    with pytest.raises(ZooError, match="YAML") as raised:
        parse_yaml(text)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"), [("a: 1\nb:\u00a0x\nc: 2", "Line 2 has a no-break space"), ("a: \x1b[32mx", "character U.001B")]
)
def test_a_character_that_cannot_be_seen_is_named(text, cause):
    with pytest.raises(ZooError, match=cause):
        parse_yaml(text)
