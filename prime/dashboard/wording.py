"""Puts a validator's complaints in plain words, since whoever fills in a page has never seen the schema."""

import re

_FIELD = r"(?:(?:wrong arguments for )?\w+: )?(?P<field>[\w.]+): "
_SUBJECT = "(?:Input|String|List|Dictionary|Value)"
_REWORDED = {
    r"Input should be a valid integer[^;]*": "must be a whole number",
    r"Input should be a (?:valid|finite) number[^;]*": "must be a number",
    r"Input should be a valid boolean[^;]*": "must be true or false",
    r"Input should be a valid string[^;]*": "must be text",
    r"Input should be a valid (?:dictionary|object)[^;]*": "must be a JSON object",
    r"String should match pattern [^;]*": "does not have the right form",
    rf"{_SUBJECT} should have at least 1 \w+[^;]*": "must not be empty",
    rf"{_SUBJECT} should (?P<rest>[^;]*?)(?: after validation[^;]*)?(?=;|$)": r"must \g<rest>",
    r"Field required|Missing required [a-z ]*argument": "is missing",
    r"Extra inputs are not permitted|Unexpected keyword argument": "is not expected here",
    r"Value error, ": "is wrong: ",
}


def plainly(message: str) -> str:
    for complaint, words in _REWORDED.items():
        message = re.sub(f"{_FIELD}(?:{complaint})", rf"`\g<field>` {words}", message)
    return message
