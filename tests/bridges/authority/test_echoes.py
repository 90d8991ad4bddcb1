from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote

import pytest

from bridges.authority.echoes import Echoes

SECRET = "tok/en~?>-0123456789"
ECHOES = [
    *(text.encode() for text in (SECRET, SECRET.upper(), quote(SECRET, safe=""), SECRET.replace("/", "\\/"))),
    *(encode(b"u" * n + SECRET.encode() + b"!") for n in range(3) for encode in (b64encode, urlsafe_b64encode)),
    SECRET.encode("utf-16-be"),
]


@pytest.mark.parametrize("echo", ECHOES)
def test_an_echo_is_masked_wherever_it_is_split(echo):
    data = b"to " + echo + b" tok"
    whole = Echoes([SECRET], keep_length=True).whole(data)
    assert b"[secret]***" in whole and len(whole) == len(data) and whole.endswith(b" tok")
    for cut in range(len(data)):
        echoes = Echoes([SECRET], keep_length=True)
        assert echoes.feed(data[:cut]) + echoes.feed(data[cut:]) + echoes.flush() == whole


def test_only_what_could_start_a_secret_is_held_back():
    echoes = Echoes([SECRET])
    assert echoes.feed(b"data: 1\n\n") == b"data: 1\n\n"
    assert echoes.feed(b"a tok") == b"a " and echoes.feed(b"en") == b"token"


def test_secrets_that_overlap_leave_nothing():
    echoes = Echoes(["abcabc", "bcabcXY"], keep_length=True)
    found = b"".join(echoes.feed(bytes([byte])) for byte in b"<abcabcXY>") + echoes.flush()
    assert len(found) == 10 and set(found[1:-1]) <= set(b"[secret]*") and b"XY" not in found and b"ab" not in found
