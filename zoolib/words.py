"""Finds the words of a text in any script, for searching. It needs no dictionary.

Where a script has no spaces, an index holds each letter as a word, and a query asks for short runs of letters. So a
word of any length is found, which FTS5's trigrams cannot do below three letters.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from zoolib import stop_words

MAX_WORD_CHARS = 500

# Vowel signs and accents, which `\w` leaves out.
_MARKS = "".join(sign for sign in map(chr, range(0x300, 0x2000)) if unicodedata.category(sign).startswith("M"))
_ACCENTS = re.compile("[\u0300-\u036f](?<=[a-z\u03b1-\u03c9].)[\u0300-\u036f]*")  # On Latin and Greek letters.
# What writers use or leave out: the points of Hebrew and Arabic, the nukta, and characters with no shape.
_OPTIONAL = re.compile("[\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652\u093c\u00ad\u200b-\u200d\u2060\ufe00-\ufe0f]")
_PLAINER = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "ё": "е", "\u0901": "\u0902"}
_HINDI_ENDING = re.compile("(?<=[\u0900-\u097f]{3})(?:य?[\u0902\u090f\u0913\u093e-\u094c]){1,4}$")


@dataclass(frozen=True)
class _Script:
    """A script in which no space marks the end of a word."""

    letters: str  # As in a pattern's brackets.
    grammar: re.Pattern[str]  # What says nothing of a subject.
    sought: int  # The characters that a query asks for at a time.
    word: int  # The characters of a usual word.
    is_joined: bool = True  # Whether one run of it may hold several words.
    least: int = 1  # The characters of the shortest run that counts between other words.


_SCRIPTS = (
    _Script("\u3005\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af", stop_words.HAN, 2, 2),
    _Script("\u3041-\u3096", stop_words.HIRAGANA, 3, 3, is_joined=False, least=3),
    _Script("\u30a1-\u30fa\u30fc", re.compile("(?!)"), 4, 2, is_joined=False, least=2),
    _Script("\uac00-\ud7a3", stop_words.KOREAN, 2, 2, is_joined=False),  # A particle joins the word before it.
    # Thai, Lao, Burmese and Khmer.
    _Script("\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3", stop_words.THAI, 3, 5, least=2),
)
_UNSPACED = "".join(script.letters for script in _SCRIPTS)
_SPACED = rf"[^\W_{_UNSPACED}](?:[^\W_{_UNSPACED}]|[{_MARKS}])*"
# A letter with the vowels that Thai and Lao write before and after it, and with its signs. No word ends inside one.
_LETTER = rf"[\u0e40-\u0e44\u0ec0-\u0ec4]?[{_UNSPACED}][{_MARKS}\u0e30\u0e32\u0eb0\u0eb2]{{0,8}}"
_TOKEN = re.compile(f"{_LETTER}|{_SPACED}")
_RUN = re.compile("|".join([*(f"([{script.letters}]+)" for script in _SCRIPTS), _SPACED]))
WORD = rf"[\w{_MARKS}\u200c\u200d]+"  # A pattern for what stands between spaces and punctuation.


def fold(text: str) -> str:
    """Give text without the differences that a search ignores: case, accents and the width of letters."""
    if text.isascii():
        return text.lower()
    text = _lower(text)
    for letter, plain in _PLAINER.items():
        text = text.replace(letter, plain)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))


def spaced(text: str) -> str:
    """Write a text or a term for an index that splits at spaces."""
    return " ".join(_HINDI_ENDING.sub("", token) for token in _TOKEN.findall(fold(text)))


def whole_words(text: str) -> list[str]:
    """Give the words that say something of a text's subject, in the scripts that have spaces. They are folded."""
    found = (run[0] for run in _RUN.finditer(_lower(text)) if not run.lastindex)
    telling = (fold(word) for word in found if len(word) > 1 and word not in stop_words.SPACED)
    return list(dict.fromkeys(_HINDI_ENDING.sub("", word) for word in telling))


def fragments(text: str) -> list[str]:
    """Give the short runs of letters by which to look for a text's subject, in the scripts that have no spaces."""
    found = []
    for script, letters in _stretches(text):
        windows = ["".join(window) for at in range(len(letters)) if (window := _window(letters, at, script.sought))]
        found += windows or ["".join(letters)]
    return list(dict.fromkeys(found))


def terms(text: str) -> list[str]:
    """Give all by which to look for a text's subject. Each stands in the folded text."""
    return whole_words(text) + fragments(text)


def substrings(word: str) -> list[str]:
    """Give what to look for in folded text, for one `WORD` of a query. Without spaces, that may be a sentence."""
    folded = fold(word[:MAX_WORD_CHARS])
    found = [] if folded.isascii() else terms(folded)
    return found or ([folded] if folded else [])


def shared_without_spaces(query: str, text: str) -> float:
    """Estimate how many words two texts share in the scripts that have no spaces. Each counts once."""
    if query.isascii() or text.isascii():
        return 0
    within, shared = f" {spaced(text)} ", dict[str, float]()
    for script, letters in _stretches(query):
        start = 0
        while start < len(letters):
            end = start
            while end < len(letters) and f" {' '.join(letters[start : end + 1])} " in within:
                end += 1
            run = "".join(letters[start:end])
            if len(run) >= script.sought or end - start == len(letters):
                words = len(run) / script.word
                shared[run], start = words if script.is_joined else min(words, 1), end
            else:
                start += 1
    return sum(words for run, words in shared.items() if not any(run in other for other in shared if other != run))


def _lower(text: str) -> str:
    return _OPTIONAL.sub("", unicodedata.normalize("NFKC", text).casefold())


def _stretches(text: str) -> Iterator[tuple[_Script, list[str]]]:
    """Yield the letters of each stretch of one script without spaces, between its words of grammar."""
    text = "" if text.isascii() else fold(text)
    for run in _RUN.finditer(text):
        if run.lastindex:
            script = _SCRIPTS[run.lastindex - 1]
            pieces = [piece for piece in script.grammar.split(run[0]) if len(piece) >= script.least]
            if not pieces and run[0] == text.strip():  # Alone, it is meant as a word.
                pieces = [run[0]]
            yield from ((script, _TOKEN.findall(piece)) for piece in pieces)


def _window(letters: list[str], start: int, characters: int) -> list[str]:
    """Give the fewest letters from `start` on that have so many characters, or none if too few are left."""
    windows = (letters[start : start + count] for count in range(1, characters + 1))
    return next((window for window in windows if sum(map(len, window)) >= characters), [])
