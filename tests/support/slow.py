"""Marks the repeats of a test as slow."""

import pytest

ONE_OF_EACH_API = ("deepseek", "anthropic", "openai")


def slow_but(cases, *quick):
    assert set(quick) <= set(cases)
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]
