"""A validator's complaints, in plain words."""

from typing import Literal

import pytest
from pydantic import BaseModel, Field, ValidationError

from prime.dashboard.wording import plainly
from zoolib.validation import first_fault


class Post(BaseModel, extra="forbid"):
    text: str = Field(min_length=1, max_length=5)
    kind: int = Field(1, ge=0)
    tone: Literal["dry", "warm"] = "dry"


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "`text` is missing"),
        ({"text": ""}, "`text` must not be empty"),
        ({"text": "too long"}, "`text` must have at most 5 characters"),
        ({"text": "a", "kind": "one"}, "`kind` must be a whole number"),
        ({"text": "a", "kind": -1}, "`kind` must be greater than or equal to 0"),
        ({"text": "a", "tone": "shrill"}, "`tone` must be 'dry' or 'warm'"),
        ({"text": "a", "colour": 1}, "`colour` is not expected here"),
    ],
)
def test_a_complaint_names_the_field_and_the_rule(given, said):
    with pytest.raises(ValidationError) as caught:
        Post(**given)
    for start in ("", "approve: ", "wrong arguments for nostr_publish: "):
        assert plainly(start + first_fault(caught.value)) == said


def test_other_words_stay():
    assert (
        plainly("herald: the model should answer; see `zoo logs`") == "herald: the model should answer; see `zoo logs`"
    )
