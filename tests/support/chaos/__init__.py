"""Faults at random under traffic, and then a check of every promise about what survives them.

`machine` is what goes wrong beneath the Zoo, `traffic` and `errands` what is asked of it, `faults` what is done to it,
`checks` and `errand_checks` what must hold afterwards, and `forgeries` the proof that they can fail.
`run` puts them together, and `python -m tests.bench.chaos` starts a run.
"""
