"""Gives a correction the signature that every fleet gives it."""

import hashlib
import re

SIGNED_WORDS = 8

# The shared format fixes what a word is and which are stopwords: with any others, no signature would match.
_TOKEN = re.compile(r"[a-z0-9][a-z0-9_-]{3,}")
_UNSIGNED = frozenset(
    """about after also another been before being could does done each else every from have having here into just
    many might much must onto other over said same saying shall should some such than that their them then there
    these they this those under very were what when where which while whom whose will with without would
    your""".split()
)


def _any_of(cues: str, before: str = r"\b") -> re.Pattern[str]:
    return re.compile(rf"{before}({'|'.join(re.escape(cue.strip()) for cue in cues.split('|'))})(?:(?<=\W)|\b)")


_PLAIN = _any_of(
    """that's wrong | that is wrong | that was wrong | you're wrong | you are wrong | you were wrong | got it wrong
    | got that wrong | that's incorrect | that is incorrect | that's not right | that is not right | not what i asked
    | i told you | you should have | you shouldn't have | you should not have | you forgot | stop doing
    | don't do that | do not do that | never do that | from now on | correction:"""
)
_OPENING = _any_of("no, | no. | no! | no: | nope, | wrong, | wrong. | wrong! | wrong: | incorrect.", r"\A\s*")
_RULE = _any_of("always | never | next time | in future | actually,", r"(?:\A|[.!:,]\s)\s*(?:please\s)?(?!never mind)")
_QUOTED = re.compile(r'```.*?(?:```|\Z)|"[^"]*"|“[^”]*”|^>[^\n]*', re.DOTALL | re.MULTILINE)


def cues_in(text: str) -> list[str]:
    own = _own_words(text)
    return sorted({cue for pattern in (_PLAIN, _OPENING, _RULE) for cue in pattern.findall(own)})


def signature(text: str, cues: list[str]) -> str:
    """Return the signature of a correction.

    Text with no word that the shared format can see is signed by all its words, or all such texts would collide.
    """
    lower = text.lower()
    words = [word for word in _TOKEN.findall(lower) if word not in _UNSIGNED] or re.findall(r"\w+", lower)
    first = list(dict.fromkeys(words))[:SIGNED_WORDS]
    signed = f"{'|'.join(sorted(first))}::{'|'.join(sorted({cue.lower().strip() for cue in cues}))}"
    return hashlib.sha1(signed.encode(), usedforsecurity=False).hexdigest()[:12]


def _own_words(text: str) -> str:
    return _QUOTED.sub(" ", text).lower().replace("’", "'")
