"""Keeps the bank of lessons, in files that other fleets read and write too, and the reports of each turn."""
