"""The record of runs: what they said and cost, and the figures that reports draw from it."""
