import numpy as np

from icrl import tabular


def random_problem(seed, states=6, actions=3):
    """A dense MDP, and the generator that made it."""
    rng = np.random.default_rng(seed)
    transitions, start = rng.dirichlet(np.full(states, 0.5), (states, actions)), rng.dirichlet(np.ones(states))
    return tabular.MDP.from_dense(transitions, rng.normal(size=(states, actions)), start, rng.uniform(0.3, 0.95)), rng
