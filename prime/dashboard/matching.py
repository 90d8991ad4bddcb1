"""What a search box matches: each of its words, even inside a word, in any case, with or without accents."""

import re
import unicodedata

MOST_WORDS = 32
_ACCENTS = re.compile("[\u0300-\u036f]")


def folded(text: str) -> str:
    """Give the spelling in which texts are compared. `static/matching.js` has its twin."""
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()


def words_in(query: str) -> list[str]:
    """Split a query, less its quotes and the punctuation that a row puts between its values."""
    words = (word.rstrip(":,").strip('"“”„') or word for word in re.split(r"[\s→✓·]+", folded(query)) if word)
    return list(dict.fromkeys(words))[:MOST_WORDS]


def holds_all(text: str, words: list[str]) -> bool:
    plain = folded(text)
    return all(word in plain for word in words)
