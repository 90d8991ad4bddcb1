"""Querant, the researcher."""
