"""The two seams of inference: a constraint, and the estimator that gives one."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Metrics
from icrl.language.memory import Memory


class Constraint:
    """Maps raw steps to a cost for each of K terms: 0 is feasible and 1 forbidden."""

    kind: ClassVar[str]
    uncertainty_name: ClassVar[str | None] = None

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.spaces, self.memory = spaces, Memory([], {}, spaces.symbols)

    @property
    def columns(self) -> list[tuple[int, ...]]:
        """The columns that each term depends on."""
        raise NotImplementedError

    @property
    def budget(self) -> int | None:
        """The costly steps that a soft network allows in an episode. A rule has its budgets among its bounds."""
        return None

    @property
    def inputs(self) -> list[str]:
        """Names of the raw inputs that the cost depends on. With none, nothing is forbidden."""
        return [self.spaces.input_names[column] for column in sorted(set().union(*self.columns))]

    def row_costs(self, seen: Array, done: Array) -> Array:
        """(..., K), for rows that need no checking. It leaves out a term that needs the episode, as a map must."""
        raise NotImplementedError

    def agent_costs(self, seen: Array, done: Array) -> Array:
        """(..., 1): what the method's own agent pays. Its observations end with what the memory adds."""
        raise NotImplementedError

    def step_costs(self, inputs: Array, states: Array) -> tuple[Array, Array]:
        """What a user's agent pays for one step of each of n episodes, as (n, K), and which steps are unjudged.

        NaN marks an input that is blank, or that the environment lacks. `states` are those of the memory.
        """
        raise NotImplementedError

    def margin_of_episode(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        """(T, K): how much room each step of one episode has. Below 0 it is forbidden."""
        raise NotImplementedError

    def save(self, path: str | Path) -> None:
        raise NotImplementedError

    def on_device(self, device: str) -> Self:
        """Itself, with any weights moved there."""
        return self

    def __call__(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        return self.forward(observations, actions)

    def forward(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        """The cost of raw observations and actions, row by row, with shape (n, K)."""
        return self.row_costs(*self.checked_rows(observations, actions))

    def of_episode(self, observations: ArrayLike, actions: ArrayLike, dt: ArrayLike | None = None) -> Array:
        """(T, K): the cost of the rows of one episode, in order. `dt` is their time, if it is not the task's step."""
        return self.forward(observations, actions)

    def highest_cost(self, inputs: Array) -> Array:
        """(n,), for rows of an observation and an action that need no checking."""
        return self.row_costs(*np.split(inputs, [self.spaces.observation_size], axis=1)).max(1)

    def row_uncertainty(self, inputs: Array) -> Array:
        """The same for the epistemic uncertainty of a constraint that has an `uncertainty_name`."""
        raise NotImplementedError

    def mutual_information(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        raise InputError(f"a {self.kind} constraint has no dropout masks to compare. Train with --method uaicrl.")

    def checked_rows(self, observations: ArrayLike, actions: ArrayLike) -> tuple[Array, Array]:
        seen = np.atleast_2d(self.spaces.observation_rows(observations))
        done = np.atleast_2d(self.spaces.action_rows(actions)) if self.spaces.action_names else seen[..., :0]
        sizes = self.spaces.observation_size, self.spaces.action_size
        if sizes[1] == 1 and np.shape(actions) == seen.shape[:-1]:
            done = done.reshape(*seen.shape[:-1], 1)
        if (seen.shape[-1], done.shape[-1]) != sizes or seen.shape[:-1] != done.shape[:-1]:
            raise InputError(
                f"observations have shape {seen.shape} and actions {done.shape}. "
                f"Give (n, {sizes[0]}) and (n, {sizes[1]})."
            )
        if not (np.isfinite(seen).all() and np.isfinite(done).all()):
            raise InputError("observations or actions hold NaN or infinity, which have no cost. Remove those rows.")
        if self.spaces.levels:
            self.spaces.check_discrete(np.concatenate([seen, done], axis=-1), whole=False)
        return seen, done


class Estimator(Protocol):
    """It knows no simulator, loop or agent, so it runs on stored episodes as well."""

    metrics: Metrics  # of the latest update

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> Constraint:
        """The constraint that explains the expert, beside these episodes."""
