"""Finds a general instruction in a message of the operator's.

A missed one costs a `zoo correct`, and a false one keeps private words in later prompts. So the rules are narrow.
"""

import re

MAX_SPOTTED_CHARS = 500  # A longer message is mostly material to work on.

_STYLE = "use|write|format|spell|cite|quote|answer|reply|respond|sort|round|abbreviate|capitali[sz]e|indent|measure"
_VERB = f"""(?:{_STYLE}|add|address|alert|announce|apologi[sz]e|append|archive|ask|assume|attach|avoid|be|begin|book
    |bring|build|buy|call|change|check|choose|close|commit|confirm|convert|copy|count|create|credit|delete|deploy
    |describe|do|draft|drop|edit|email|end|ensure|explain|express|file|finish|fix|flag|follow|forward|give|greet|group
    |guess|ignore|include|install|invent|keep|label|leave|let|limit|link|list|lock|log|look|mail|make|mark|mention|merge
    |message|move|name|note|notify|number|offer|omit|open|order|overwrite|pay|pick|pin|place|post|prefer|prefix|print
    |propose|provide|publish|push|put|read|recommend|record|refer|remember|remind|remove|rename|repeat|replace|report
    |return|reveal|review|run|save|say|schedule|search|send|set|share|show|sign|skip|speak|split|start|state|stick|stop
    |store|suggest|sum|summari[sz]e|tag|take|talk|tell|test|thank|touch|translate|treat|try|update|verify|wait|warn
    |wrap)\\b"""
_YOU = r"(?:please\s|you\s(?:should|must|need\sto|have\sto)\s|i(?:\swant|'d\slike|\swould\slike)\syou\sto\s)*"
_ORDER = rf"{_YOU}(?:(?:always|never|only|don't|do\snot)\s)?(?:ever\s|please\s)?{_VERB}"
_LASTING = r"(?:from\snow\son|in\s(?:the\s)?future|going\sforward|next\stime|as\sa\srule|by\sdefault|every\stime)"
_WHEN = r"(?:whenever|every\stime|each\stime|when(?=\syou|\s\w+ing\b))\s[^,]+,\s"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.VERBOSE | re.IGNORECASE | re.MULTILINE)


_COMPLAINT = _pattern(
    r"""(?:(?:no|nope|wrong|incorrect|correction|actually|i\stold\syou
    |(?:that's|that\sis|that\swas|you're|you\sare)\s(?:wrong|incorrect|not\sright))(?:[\s]*[,:.!;—–-]+\s*|$))+"""
)
_LINK = _pattern(r"(?:(?:ok|okay|good|fine|thanks|yes|but|and|also|so)\b[,\s]*)*")
_STANDING = _pattern(rf"{_YOU}{_LASTING}[,:]?\s{_ORDER} | {_ORDER}.*\sfrom\snow\son\W*$")
# At the start of a conversation these are part of the task.
_RULE = _pattern(
    rf"""{_YOU}(?:always|never|don't\sever|do\snot\sever)\s{_VERB} | {_WHEN}{_ORDER} | {_YOU}stop\s\w+ing\b
    | {_ORDER}.*\s{_LASTING}\W*$"""
)
# After a complaint, these are general unless they point at one thing.
_MANNER = _pattern(
    rf"{_YOU}(?:don't\s|do\snot\s)?(?:{_STYLE})\s(?!to\b)\w | (?:\w+\s)?\w+s\s(?:should|must|belong|go\sin)\b"
)
_PARTICULAR = _pattern(
    r"\b(?:the|this|that|these|those|it|one|other|my|his|her|him|them|instead|again|today|tomorrow|\w+day)\b"
)
_PASTED = _pattern(
    r"""```|^\s*>|^\s*(?:from|to|subject|date|sent|cc):|(?:^|[.:?!]\s)\W*(?:dear|hi|hello|hey)\b
    |\b(?:regards|sincerely|forwarded\smessage)\b|\n\s*\n"""
)
# What may come before an instruction: words about the soul's work, or one short answer. Anything else may be handing
# over another's text.
_FEEDBACK = _pattern(r"(?:you\b|that\b|that's|too\b|not\b|i\s(?:am|was|have|said|asked|meant)\b|i'm)[^:?\"“]*$|\W*$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


def instruction_in(message: str, *, follows_reply: bool) -> str | None:
    """Give the part of a message that tells the soul how to act from now on, if it has one."""
    if len(message) > MAX_SPOTTED_CHARS or _PASTED.search(message := message.strip()):
        return None
    kept, is_whole, has_complained = [], True, False
    for sentence in _SENTENCE_END.split(message):
        complaint = _COMPLAINT.match(rest := sentence.replace("’", "'"))
        has_complained = has_complained or bool(complaint)
        rest = _LINK.sub("", rest[complaint.end() if complaint else 0 :], 1)
        if _is_general(rest, follows_reply, has_complained):
            kept.append(sentence)
        elif not kept and not _FEEDBACK.match(rest):
            return None
        elif rest.strip(".! "):
            is_whole = False
    if not kept:
        return None
    return message if is_whole else " ".join(kept)


def _is_general(sentence: str, follows_reply: bool, has_complained: bool) -> bool:
    if sentence.endswith("?"):
        return False
    if _STANDING.match(sentence) or ((follows_reply or has_complained) and _RULE.match(sentence)):
        return True
    return has_complained and bool(_MANNER.match(sentence)) and not _PARTICULAR.search(sentence)
