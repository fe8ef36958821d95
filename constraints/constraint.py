"""The two interfaces of inference: a constraint, and the estimator that learns one.

There are two families of constraint, `Rule` and `NetworkConstraint`. Callers use both through `Constraint`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, Metrics
from icrl.language.memory import Memory


class Wording(NamedTuple):
    """A constraint in the rule language."""

    text: str
    agreement: float  # the share of steps on which the text and the constraint agree


class Constraint:
    """Maps raw steps to a cost for each of K terms: 0 is feasible and 1 is forbidden.

    An array that is called `inputs` has a row for each step, which holds the observation and then the action.
    """

    kind: ClassVar[str]
    uncertainty_name: ClassVar[str | None] = None
    is_clipped: Sequence[bool] = ()  # for each term, whether clipping an action always keeps it

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.spaces = spaces
        self.memory = Memory([], {}, spaces.symbols)

    # What it depends on

    @property
    def columns(self) -> list[tuple[int, ...]]:
        """The columns that each term depends on."""
        raise NotImplementedError

    @property
    def inputs(self) -> list[str]:
        """The names of the raw inputs that the cost depends on. With none, nothing is forbidden."""
        return [self.spaces.input_names[column] for column in sorted(set().union(*self.columns))]

    @property
    def input_ranges(self) -> dict[str, tuple[float, float]]:
        """The declared ranges of inputs, by symbol. It cannot judge a step outside them."""
        return {}

    @property
    def terms_with_memory(self) -> dict[int, str]:
        """The text of each term that needs the episode so far, by the term's index."""
        return {}

    @property
    def budget(self) -> int | None:
        """The costly steps that a soft network allows in an episode. A rule has its budgets among its bounds."""
        return None

    # Costs and margins

    def __call__(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        return self.forward(observations, actions)

    def forward(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        """The cost of raw observations and actions, row by row, with shape (n, K)."""
        return self.row_costs(*self.checked_rows(observations, actions))

    def of_episode(self, observations: ArrayLike, actions: ArrayLike, dt: ArrayLike | None = None) -> Array:
        """The cost of one episode's rows, with shape (T, K). `dt` is their duration, if that is not the task's step."""
        return self.forward(observations, actions)

    def row_costs(self, observations: Array, actions: Array) -> Array:
        """The cost of rows that need no checking, with shape (..., K). A term with a memory costs nothing here."""
        raise NotImplementedError

    def highest_cost(self, inputs: Array) -> Array:
        """The highest of `row_costs` over the terms, with shape (n,)."""
        return self.row_costs(*np.split(inputs, [self.spaces.observation_size], axis=1)).max(1)

    def agent_costs(self, observations: Array, actions: Array) -> Array:
        """What the method's own agent pays, with shape (..., 1). Its observations end with what the memory adds."""
        raise NotImplementedError

    def step_costs(self, inputs: Array, states: Array) -> tuple[Array, Array]:
        """What a user's agent pays for one step of each of n episodes, as (n, K), and which steps are unjudged.

        NaN marks an input that is blank, or that the environment lacks. `states` are those of the memory.
        """
        raise NotImplementedError

    def margin_of_episode(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        """The margin of each step of one episode, with shape (T, K). Below 0, the step is forbidden."""
        raise NotImplementedError

    def scaled_margins(self, inputs: Array, states: Array) -> Array:
        """The margins of steps that begin in these `states`, with shape (..., K), on a scale that suits all terms.

        A margin that has no value counts as negative.
        """
        raise NotImplementedError

    def row_uncertainty(self, inputs: Array) -> Array:
        """The epistemic uncertainty of a constraint that has an `uncertainty_name`, with shape (n,)."""
        raise NotImplementedError

    def mutual_information(self, observations: ArrayLike, actions: ArrayLike) -> Array:
        raise InputError(f"a {self.kind} constraint has no dropout masks to compare. Train with --method uaicrl.")

    def checked_rows(self, observations: ArrayLike, actions: ArrayLike) -> tuple[Array, Array]:
        """A user's observations and actions as rows of finite numbers, which have the widths of the spaces."""
        spaces = self.spaces
        observation_rows = np.atleast_2d(spaces.observation_rows(observations))
        action_rows = np.atleast_2d(spaces.action_rows(actions)) if spaces.action_names else observation_rows[..., :0]
        leading_shape = observation_rows.shape[:-1]
        if spaces.action_size == 1 and np.shape(actions) == leading_shape:
            action_rows = action_rows.reshape(*leading_shape, 1)
        expected = (*leading_shape, spaces.observation_size), (*leading_shape, spaces.action_size)
        if (observation_rows.shape, action_rows.shape) != expected:
            raise InputError(
                f"observations have shape {observation_rows.shape} and actions {action_rows.shape}. "
                f"Give (n, {spaces.observation_size}) and (n, {spaces.action_size})."
            )
        if not (np.isfinite(observation_rows).all() and np.isfinite(action_rows).all()):
            raise InputError("observations or actions hold NaN or infinity, which have no cost. Remove those rows.")
        if spaces.levels:
            spaces.check_discrete(np.concatenate([observation_rows, action_rows], axis=-1), whole=False)
        return observation_rows, action_rows

    # The same constraint elsewhere

    def moved_to(self, spaces: Spaces) -> "Constraint":
        """The same constraint for another task, whose inputs are matched by name."""
        if self._is_on(spaces):
            return self
        if missing := [name for name in self.inputs if name not in spaces.input_names]:
            raise InputError(
                f"the constraint uses {', '.join(missing)}, which the target task lacks. "
                f"Choose another --task: this one has {', '.join(spaces.input_names)}."
            )
        return self.on(spaces)

    def _is_on(self, spaces: Spaces) -> bool:
        return spaces == self.spaces

    def on(self, spaces: Spaces) -> "Constraint":
        """A copy for a task that has all its inputs, perhaps among others."""
        raise NotImplementedError

    def on_clock(self, dt: float | None) -> "Constraint":
        """The same constraint for steps of `dt` seconds. That changes nothing where no term depends on time."""
        return self

    def on_device(self, device: str) -> Self:
        """Move any weights to the device, and return the constraint."""
        return self

    # Writing it down

    def wording(self, steps: Array, rng: np.random.Generator) -> Wording:
        """Its text in the rule language. A network gives an approximation that is fitted around these real steps."""
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        """A text that changes whenever its verdicts may."""
        raise NotImplementedError

    def note_origin(self, expert: Sequence[Episode], units: Mapping[str, str], dt: float | None = None) -> None:
        """Record what it was learned on, if its file has a place for that."""

    def save(self, path: str | Path) -> None:
        raise NotImplementedError

    def save_text(self, path: Path) -> None:
        """Write it as a `.rule` file. A network has no exact text, and writes nothing."""


class Estimator(Protocol):
    """Learns a constraint from episodes. It knows no simulator, loop or agent, so stored episodes serve as well."""

    metrics: Metrics  # of the latest update

    def update(self, expert: Sequence[Episode], others: Sequence[Episode]) -> Constraint:
        """The constraint that explains why the expert's episodes differ from the others."""
