"""Offers a soul as an environment for reinforcement learning."""
