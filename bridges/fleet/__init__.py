"""Lets a soul read the state and the history of the fleet."""
