import pytest

from bridges.learning.instructions import instruction_in
from tests.bench.lessons import labelled


@pytest.mark.parametrize(("message", "is_instruction"), labelled("tuning")["messages"].items())
def test_only_a_general_instruction_is_spotted(message, is_instruction):
    assert bool(instruction_in(message, follows_reply=True)) == is_instruction


def test_a_rule_that_opens_a_conversation_is_part_of_its_task():
    assert instruction_in("Always cite the source.", follows_reply=False) is None
    assert instruction_in("From now on cite the source.", follows_reply=False) == "From now on cite the source."


def test_the_remarks_around_an_instruction_are_not_kept():
    message = "No, I am at the clinic then. From now on ask before you book. My test is at nine."
    assert instruction_in(message, follows_reply=True) == "From now on ask before you book."


def test_a_long_message_is_material():
    assert instruction_in("From now on sign your posts. " + "Words. " * 100, follows_reply=True) is None
