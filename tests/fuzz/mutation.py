"""Makes new inputs from old ones. JSON is changed value by value, so that most of the results are still JSON."""

import copy
import json
import re

ODD_TEXT = [
    *("", " ", "\n", "\r", "\t", "\x00", "\x1b[2J", "\x85", "\u2028", "\u202e", "\ufeff"),
    *("İ", "ß", "ſ", "²", "٣", "１", "。", "é", "𝔘", "\\", '"', "%", "..", "/", "*", "9" * 20, "9" * 5000),
]
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 65536, 2**31, 10**11, 2**53, 2**63 - 1, 2**63, -(2**63), 2**64, 10**400),
    *(0.5, -0.0, 1e-320, 1e308, float("inf"), float("nan"), [], {}, [[]], [None], {"": {}}, "\ud800", *ODD_TEXT),
]
_ODD_BYTES = [*(piece.encode() for piece in ODD_TEXT), b"\xff", b"\xff\xfe", b"\x80", b"\xed\xa0\x80", b"\\ud800"]
_ODD_NUMBERS = [str(value).encode() for value in (*ODD_VALUES, 24, 31, 60, 99, 9999) if type(value) in (int, float)]
_TOKEN = re.compile(rb'\w+|(?<==) ?"[^"\n]*"|(?<=: ).+')  # A word, or a whole value in TOML, YAML or a header.


def mutate(data, random, words, splice=None):
    """`splice` is the fuzzer's own mutation of bytes, which learns from the comparisons that the code makes."""

    def change_bytes(data):
        return splice(data) if splice and random.random() < 0.4 else _change_bytes(data, random, words)

    def change_text(text):
        return change_bytes(text.encode(errors="replace")).decode(errors="replace")

    if data.startswith((b"{", b"[")) and random.random() < 0.85:
        try:
            return json.dumps(_change_tree(json.loads(data), random, words, change_text)).encode()
        except (ValueError, RecursionError):
            pass
    return change_bytes(data)


def _change_bytes(data, random, words):
    if random.random() < 0.4 and (tokens := list(_TOKEN.finditer(data))):
        old = random.choice(tokens)
        new = random.choice([random.choice(pool) for pool in (words or _ODD_BYTES, _ODD_BYTES, _ODD_NUMBERS)])
        return data[: old.start()] + new + data[old.end() :]
    start = random.randint(0, len(data))
    end = min(len(data), start + random.choice([0, 0, 1, 1, 2, 8, 64]))
    new = random.choice(
        [b"", random.randbytes(1), data[start:end] * 3, random.choice(_ODD_BYTES), random.choice(words or _ODD_BYTES)]
    )
    return data[:start] + new + data[end:]


def _change_tree(tree, random, words, change_text):
    holder = [tree]
    places = list(_places(holder))
    parent, key = random.choice(places)
    value, word = parent[key], random.choice(words or [b"id"]).decode(errors="replace")
    other_parent, other_key = random.choice(places)
    other = copy.deepcopy(random.choice([other_parent[other_key], random.choice(ODD_VALUES), word]))
    match random.randrange(8), value:
        case 0, _ if parent is not holder:
            del parent[key]
        case 1, _ if isinstance(parent, dict):
            parent[random.choice([word, change_text(key)])] = parent.pop(key)
        case 2, _:
            for _ in range(random.choice([1, 1, 24, 28, 30, 31])):
                parent[key] = [parent[key]]
        case 3 | 4 | 5, str():
            parent[key] = change_text(value)
        case 3 | 4, list():
            value.insert(random.randint(0, len(value)), other)
        case 3 | 4, dict():
            value[word] = other
        case 3 | 4, int():
            parent[key] = random.choice([value + 1, value - 1, -value, value * 1000, str(value)])
        case _:
            parent[key] = other
    return holder[0]


def _places(parent):
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        yield parent, key
        if isinstance(value, dict | list):
            yield from _places(value)
