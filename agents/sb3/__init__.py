"""Stable-Baselines3's algorithms as forward solvers, and its saved models as experts."""
