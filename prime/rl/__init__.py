"""Reinforcement learning: episodes on copies of souls, trajectories, and the way to an Atropos trainer."""
