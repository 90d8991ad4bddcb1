"""A soul as an environment for reinforcement learning."""
