"""A short pass over every target with no fuzzer, so that none of them rots."""

import logging
from random import Random

import pytest

from tests.fuzz.harness import Target, targets
from tests.fuzz.mutation import mutate
from zoolib.errors import ZooError

MUTANTS = 20


@pytest.mark.filterwarnings("ignore:Possible nested set")  # pathspec says so of a rule with `[[`.
@pytest.mark.parametrize("target", targets().values(), ids=targets())
def test_a_parser_accepts_its_seeds_and_survives_changes_to_them(target):
    random = Random(target.name)
    for seed in target.seeds:
        assert target.attempt(seed), seed
    for _ in range(MUTANTS):
        target.attempt(mutate(random.choice(target.seeds), random, target.words))


@pytest.mark.parametrize(
    ("parser", "find"),
    [
        (lambda data: data[9], IndexError),
        (lambda data: logging.getLogger("boundary").error("caught"), AssertionError),
        (lambda data: ["\ud800"], UnicodeEncodeError),
        (lambda data: {"a": float("nan")}, ValueError),
        (lambda data: 2**64, OverflowError),
    ],
)
def test_the_harness_takes_this_for_a_find(parser, find):
    with pytest.raises(find):
        Target("faulty", parser, bytes, [], [], ZooError, 1).attempt(b"")
