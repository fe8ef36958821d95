"""A run's random streams."""

import numpy as np

STREAMS = ("training", "inference", "networks", "scoring", "demonstrations", "audit", "shield")


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Return a generator that is independent of those for other purposes and for other seeds."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(STREAMS.index(purpose),)))
