"""A short pass over every target with no fuzzer, so that none of them rots."""

from random import Random

import pytest

from tests.fuzz.harness import targets
from tests.fuzz.mutation import mutate

MUTANTS = 20


@pytest.mark.parametrize("target", targets().values(), ids=targets())
def test_a_parser_accepts_its_seeds_and_survives_changes_to_them(target):
    random = Random(target.name)
    for seed in target.seeds:
        assert target.attempt(seed), seed
    for _ in range(MUTANTS):
        target.attempt(mutate(random.choice(target.seeds), random, target.words))
