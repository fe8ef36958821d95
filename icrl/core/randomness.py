"""A run's random streams."""

import numpy as np

STREAMS = ("training", "inference", "networks", "scoring", "demonstrations", "audit", "shield")


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Streams that share nothing, between purposes or between neighbouring seeds."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(STREAMS.index(purpose),)))
