import pytest

from bridges.host.calling import pack, unpack
from zoolib.errors import ZooError

MANY = "[" + "[]," * 200_000 + "[]]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_call_with_too_many_values_is_refused_unparsed(encoding):
    with pytest.raises(ZooError, match="values"):
        unpack(MANY.encode(encoding))


def test_the_same_characters_in_a_string_are_one_value():
    assert unpack(pack(f'"{MANY}')) == f'"{MANY}'
