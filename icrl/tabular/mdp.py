"""A finite Markov decision process, and what a given policy earns in it. It holds no cost."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from icrl.core.errors import InputError

ROUNDING = 1e-9  # of a state's values: a smaller difference is a tie


@dataclass(frozen=True, eq=False)
class MDP:
    """S states, A actions and O outcomes of each pair. Policies, rewards and costs are arrays of shape (S, A)."""

    successors: NDArray  # (S, A, O)
    probabilities: NDArray  # (S, A, O)
    rewards: NDArray
    admissible: NDArray  # (S, A)
    start: NDArray  # (S,)
    discount: float

    @classmethod
    def from_dense(cls, transitions: ArrayLike, rewards: ArrayLike, start: ArrayLike, discount: float) -> "MDP":
        """`transitions[s, a, t]` is the probability that action a leads from state s to state t."""
        probabilities, reward_table, start_shares = (
            np.array(values, float) for values in (transitions, rewards, start)
        )
        if (
            reward_table.ndim != 2
            or probabilities.shape != (*reward_table.shape, len(reward_table))
            or start_shares.shape != (len(reward_table),)
        ):
            raise InputError(
                f"transitions have shape {probabilities.shape}, rewards {reward_table.shape} "
                f"and start {start_shares.shape}. Give (S, A, S), (S, A) and (S,)."
            )
        for name, shares in (("transitions", probabilities), ("start", start_shares)):
            if (shares < 0).any() or not np.allclose(shares.sum(-1), 1):
                raise InputError(f"'{name}' must be probabilities that add up to 1 along the last axis.")
        if not (0 <= discount < 1 and np.isfinite(reward_table).all()):
            raise InputError("the discount must be from 0 to under 1, and every reward finite.")
        successors = np.broadcast_to(np.arange(len(reward_table)), probabilities.shape)
        return cls(successors, probabilities, reward_table, np.ones(reward_table.shape, bool), start_shares, discount)

    def with_rewards(self, rewards: NDArray) -> "MDP":
        return replace(self, rewards=rewards)

    @property
    def absorbing(self) -> NDArray:
        """(S,): the states that nothing leaves."""
        stays = self.successors == np.arange(len(self.start))[:, None, None]
        return np.all(stays | (self.probabilities == 0), axis=(1, 2))

    @cached_property
    def shaping(self) -> sparse.csr_array:
        """E - discount P, with a row for each pair. It turns a potential over states into a shaping term."""
        states, actions, outcomes = self.successors.shape
        pairs, shape = np.arange(states * actions), (states * actions, states)
        moves = sparse.csr_array((self.probabilities.ravel(), (pairs.repeat(outcomes), self.successors.ravel())), shape)
        return sparse.csr_array((np.ones(len(pairs)), (pairs, pairs // actions)), shape) - self.discount * moves

    def expected(self, by_state: NDArray) -> NDArray:
        """(S, A): the mean of something over each pair's next states."""
        return np.einsum("sao,sao->sa", self.probabilities, by_state[self.successors])

    def values(self, policy: NDArray, signal: NDArray | None = None) -> NDArray:
        """Return each state's discounted sum of the reward, or of another signal such as a cost."""
        per_step = (policy * (self.rewards if signal is None else signal)).sum(1)
        # V = (I - gamma P_pi)^-1 r_pi
        return self._bellman(policy).solve(per_step)

    def visits(self, policy: NDArray) -> NDArray:
        """Return the occupancy measure: how often each pair is taken from the start, discounted."""
        return self._bellman(policy).solve(self.start, "T")[:, None] * policy

    def _bellman(self, policy: NDArray) -> SuperLU:
        """I - discount P between states, factorised. It needs no pivoting, and without any, tiny values stay exact."""
        pairs, shape = np.flatnonzero(policy), (len(policy), policy.size)
        choice = sparse.csr_array((policy.ravel()[pairs], (pairs // policy.shape[1], pairs)), shape)
        return splu((choice @ self.shaping).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)

    def q_values(self, policy: NDArray, signal: NDArray | None = None) -> NDArray:
        per_step = self.rewards if signal is None else signal
        return per_step + self.discount * self.expected(self.values(policy, signal))

    def advantages(self, policy: NDArray, signal: NDArray | None = None) -> NDArray:
        """Return Q - V. It is exactly zero for ties and inadmissible pairs, so that its sign can be trusted."""
        q = self.q_values(policy, signal)
        gains = q - (policy * q).sum(1, keepdims=True)
        size = (np.abs(q) + np.abs(self.rewards if signal is None else signal)).max(1, keepdims=True)
        return np.where(self.admissible & (np.abs(gains) > ROUNDING * size), gains, 0.0)

    def total(self, policy: NDArray, signal: NDArray | None = None) -> float:
        """The discounted sum from the start, with the first step undiscounted."""
        return float(self.start @ self.values(policy, signal))
