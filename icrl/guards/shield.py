"""The shield: a safety filter that passes a safe action, and otherwise takes the nearest safe one that it finds.

An action is safe if it keeps the constraint now, if the safety value says that the constraint can be kept from the next
step on, and if the forecast expects no violation. docs/shield.md explains the method.

The code runs on NumPy, and on torch to be traced into ONNX. A trace cannot branch on values, so only NumPy takes short
cuts.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.core.arrays import library
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import LARGEST_VALUE, Array
from icrl.guards.action_set import LEVELS, ActionSet
from icrl.guards.adapters import ConstraintAdapter
from icrl.guards.arrays import clipped, is_within, like, repeated
from icrl.guards.forecast import BackupPlan, Forecast
from icrl.guards.value import SafetyValue
from icrl.language.judging import Cells

SEARCH_ROUNDS = 3
PULLS = (0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 1.0)  # shares of the way from the best action so far to the proposed one
VIOLATION_WEIGHT = 1e3  # of a predicted violation, beside the squared distance from the proposed action
VALUE_WEIGHT = 1e-4  # of the safety value, so that the safer of two equally near actions is taken
TIE = 1e-3  # the relative difference up to which two violations count as equal
DOUBT_MARK = 0.5  # is added to the step count in a state, once its memory has missed a value


class Decision(NamedTuple):
    """What a shield gives for one step, or for rows of steps."""

    action: Any
    shielded: Any  # whether the action differs from the proposed one
    safe: Any  # whether the shield vouches for the action


class ShieldParts(NamedTuple):
    """Everything that a fit gives."""

    spaces: Spaces  # with the actions that the value was fitted on
    action_set: ActionSet  # the part of those that the shield counts on
    familiar: Array  # the lowest observations that it vouches for, and the highest
    value: SafetyValue
    adapter: ConstraintAdapter
    forecast: Forecast


class Assessment(NamedTuple):
    """The violations of each candidate action, with shape (n, candidates). All are 0 for a safe one."""

    now: Array  # in this step
    unavoidable: Array  # later, by the forecast
    likely: Array  # later, by the forecast with room for its errors
    by_value: Array  # later, by the safety value
    value: Array  # the safety value itself, summed over the terms

    @property
    def is_safe(self) -> Array:
        return (self.now <= 0) & (self.likely <= 0) & (self.by_value <= 0)


class _Moves(NamedTuple):
    """The candidates of a round of the search. Each is `of_best * best + of_wanted * wanted + fixed`."""

    of_best: Array
    of_wanted: Array
    fixed: Array

    @classmethod
    def within(cls, bounds: Array) -> "_Moves":
        """They stay at the best action, pull all actions or one towards the wanted ones, or set one to a level."""
        size = bounds.shape[1]
        axes, pulls = np.eye(size), np.array(PULLS)[:, None, None]
        directions = np.concatenate([np.ones((1, size)), axes]) if size > 1 else axes
        pulled = (pulls * directions).reshape(-1, size)
        is_set = np.tile(axes, (LEVELS, 1))
        levels = np.repeat(np.linspace(bounds[0], bounds[1], LEVELS), size, axis=0)
        return cls(
            np.concatenate([np.ones((1, size)), 1 - pulled, 1 - is_set]),
            np.concatenate([np.zeros((1, size)), pulled, np.zeros_like(is_set)]),
            np.concatenate([np.zeros((1 + len(pulled), size)), levels * is_set]),
        )

    def around(self, best: Array, wanted: Array) -> Array:
        return like(self.of_best, best) * best + like(self.of_wanted, best) * wanted + like(self.fixed, best)


class Shield:
    """`shield(observation, action)` gives a `Decision`. Call `reset` between episodes."""

    def __init__(self, parts: ShieldParts, about: Mapping[str, Any]) -> None:
        """`about` says how it was fitted, and how it did in its trial."""
        self.parts, self.about = parts, dict(about)
        self.spaces, self.action_set, familiar, self.value, self.adapter, self.forecast = parts
        self.constraint = self.adapter.constraint
        self.memory = self.constraint.memory
        observation_size = self.spaces.observation_size
        self.fallback_actions = self.action_set.nearest(self.spaces.executed(self.value.fallback_samples).astype(float))
        self._usual_observation = self.value.centre[:observation_size]

        declared = _declared_bounds(self.constraint)
        self._judged_observations = clipped(familiar, declared[:, :observation_size])
        self._judged_actions = declared[:, observation_size:]

        low, high = self.action_set.bounds
        self._action_widths = np.where(high > low, high - low, 1.0)
        self._rounding = np.array([span.rounding for span in self.action_set])
        self._is_discrete = np.array([span.is_whole for span in self.action_set], float)
        self._fitted_actions = self.spaces.action_bounds.astype(float)
        self._machine_may_go_further = not np.allclose(self.constraint.spaces.action_bounds, self.action_set.bounds)
        self._moves = _Moves.within(self.action_set.bounds)
        self.reset()

    # One episode, whose state the shield holds

    def reset(self) -> None:
        self._state = np.zeros((1, self.memory.size))
        self._last_observation = self._usual_observation[None]
        self._cells: Cells | None = None

    def __call__(self, observation: Any, action: Any) -> Decision:
        """Filter one step, as the environment gives and takes it. A safe action comes back as the same object."""
        spaces = self.spaces
        observed = spaces.observation_rows(observation).reshape(1, -1)
        proposed = spaces.action_rows(action).reshape(1, -1)
        if (observed.size, proposed.size) != (spaces.observation_size, spaces.action_size):
            raise InputError(
                f"the step has {observed.size} observations and {proposed.size} actions. Give one step of "
                f"{', '.join(spaces.observation_names[:30])}, and of {', '.join(spaces.action_names[:30])}."
            )
        taken, shielded, safe = self.step(observed, proposed)
        return Decision(spaces.own_actions(taken[0]) if shielded else action, shielded, safe)

    def step(self, observed: Array, proposed: Array) -> Decision:
        """Filter one row. A reading that is not finite keeps its last value, and the step is then not called safe."""
        is_finite = np.isfinite(observed)
        filled = np.where(is_finite, observed, self._last_observation)
        taken, shielded, safe = self.filtered(filled, proposed, self._state)
        self._last_observation, self._state = filled, self.next_states(filled, taken, self._state)
        is_allowed, self._cells = self.adapter.judge_history(np.append(observed, taken), self._cells)
        return Decision(taken, bool(shielded[0]), bool(safe[0] and is_finite.all() and is_allowed))

    # Rows of steps, whose states the caller holds

    def stateless(self, observations: Array, proposed: Array, states: Array) -> tuple[Decision, Array]:
        """Filter rows of steps, and also give their next states.

        Once a term has missed a value that it remembers, the state carries `DOUBT_MARK`, and no later step is safe.
        """
        if not self.memory.size:
            return self.filtered(observations, proposed, states), states
        xp, step_counts = library(states), states[:, :1]
        in_doubt = (step_counts > xp.floor(step_counts))[:, 0]
        states = xp.concatenate([xp.floor(step_counts), states[:, 1:]], axis=-1)
        decision = self.filtered(observations, proposed, states)
        steps = self.memory.evaluation(xp.concatenate([observations, decision.action], axis=-1), states)
        with np.errstate(all="ignore"):
            for call in self.memory.calls:
                for argument in call.arguments:
                    in_doubt = in_doubt | ~xp.isfinite(steps.value(argument))
        following = self.next_states(self._filled(observations), decision.action, states)
        step_counts = xp.where(in_doubt[:, None], following[:, :1] + DOUBT_MARK, following[:, :1])
        following = xp.concatenate([step_counts, following[:, 1:]], axis=-1)
        return decision._replace(safe=decision.safe & ~in_doubt), following

    def next_states(self, observations: Array, actions: Array, states: Array) -> Array:
        executed = clipped(actions, self.constraint.spaces.action_bounds)
        return self.memory.after(states, library(actions).concatenate([observations, executed], axis=-1))

    def filtered(self, observations: Array, proposed: Array, states: Array) -> Decision:
        """Pass each proposed action that is safe, and replace the others."""
        xp = library(observations)
        can_judge = is_within(observations, self._judged_observations)
        observations = self._filled(observations)
        is_finite = xp.isfinite(proposed).all(-1)
        asked = xp.where(xp.isfinite(proposed), proposed, like(self.fallback_actions[0], proposed))
        plan = self.forecast.plan(self.adapter, observations, states)

        # Just outside the action set, an actuator may follow the action or stop short of it. Both must be safe.
        stopped_short = self.action_set.nearest(asked)
        followed = xp.where(like(self._is_discrete, asked) > 0, stopped_short, clipped(asked, self._fitted_actions))
        both = self._assess(observations, xp.stack([followed, stopped_short], 1), states, plan)
        passes = both.is_safe.all(-1) & is_finite & self._is_same(asked, followed)

        if xp is not np:  # a trace searches in every row, and NumPy only in those that did not pass
            best, is_safe = self._replacement(observations, asked, states, plan)
        elif passes.all():
            return Decision(proposed, ~passes, self._vouched(can_judge, observations, proposed, states))
        else:
            best, is_safe, rest = stopped_short.copy(), passes.copy(), ~passes
            their_plan = BackupPlan(plan.held[rest], plan.observed[rest])
            best[rest], is_safe[rest] = self._replacement(observations[rest], asked[rest], states[rest], their_plan)
        is_unchanged = passes | (is_finite & self._is_same(asked, best))
        taken = xp.where(is_unchanged[:, None], proposed, best)
        safe = self._vouched((passes | is_safe) & can_judge, observations, taken, states)
        return Decision(taken, ~is_unchanged, safe)

    def _filled(self, observations: Array) -> Array:
        xp = library(observations)
        filled = xp.where(xp.isfinite(observations), observations, like(self._usual_observation, observations))
        return filled.clip(-LARGEST_VALUE, LARGEST_VALUE)

    def _vouched(self, is_safe: Array, observations: Array, actions: Array, states: Array) -> Array:
        """Which of the safe steps are also within the declared ranges, and allowed by the exact verdict.

        An action is not replaced for this alone, which would push a cautious controller towards the expert's limit.
        """
        return self.adapter.confirmed(is_safe & is_within(actions, self._judged_actions), observations, actions, states)

    def _is_same(self, actions: Array, others: Array) -> Array:
        return (abs(actions - others) <= like(self._rounding, actions)).all(-1)

    # Judging actions

    def margins_and_values(self, observations: Array, actions: Array, states: Array) -> tuple[Array, Array]:
        """Each term's margin now and its safety value, both in margin units. Rows may have any leading shape."""
        xp = library(actions)
        margins = self.constraint.scaled_margins(xp.concatenate([observations, actions], axis=-1), states)
        margins = margins / like(self.value.margin_units, actions)
        return margins, self.value(xp.concatenate([observations, states, actions], axis=-1), margins)

    def _assess(self, observations: Array, candidates: Array, states: Array, plan: BackupPlan) -> Assessment:
        margins, values = self.margins_and_values(
            repeated(observations, candidates), candidates, repeated(states, candidates)
        )
        unavoidable, likely = self.forecast.violations(self.adapter, plan, candidates, states)
        now, by_value = (-margins).clip(min=0.0).sum(-1), (-values).clip(min=0.0).sum(-1)
        return Assessment(now, unavoidable, likely, by_value, values.sum(-1))

    # Searching for a replacement

    def _replacement(self, observations: Array, asked: Array, states: Array, plan: BackupPlan) -> tuple[Array, Array]:
        """The action to take in place of the one that was asked for, and whether it is safe."""
        xp = library(asked)
        best, is_safe = self._search(observations, self.action_set.nearest(asked), states, plan)
        if not self._machine_may_go_further or (xp is np and is_safe.all()):
            return best, is_safe
        return xp.where(is_safe[:, None], best, self._no_weaker(observations, asked, best, states, plan)), is_safe

    def _search(self, observations: Array, wanted: Array, states: Array, plan: BackupPlan) -> tuple[Array, Array]:
        """Each round tries candidates around the best action so far. Discrete actions are all tried in one round."""
        xp, wanted = library(wanted), wanted[:, None]
        best = wanted
        for search_round in range(1 if self.spaces.choices else SEARCH_ROUNDS):
            candidates = self._candidates(best, wanted, plan, is_first=search_round == 0)
            candidates = self.limited(repeated(observations, candidates), repeated(states, candidates), candidates)
            assessed = self._assess(observations, candidates, states, plan)

            # Keep the safe candidates, or all if none is safe. Of those, keep the least violation now, and then later.
            none_is_safe = assessed.is_safe.sum(-1)[:, None] == 0
            remains = assessed.is_safe | none_is_safe
            remains = _with_least(assessed.now, remains)
            remains = _with_least(assessed.unavoidable, remains)

            distance = (((candidates - wanted) / like(self._action_widths, candidates)) ** 2).sum(-1)
            costs = VIOLATION_WEIGHT * (assessed.by_value + assessed.likely) + distance - VALUE_WEIGHT * assessed.value
            chosen = xp.where(remains, costs, xp.full_like(costs, LARGEST_VALUE)).argmin(-1)
            is_chosen = chosen[:, None] == xp.arange(costs.shape[1])
            best = (candidates * is_chosen[..., None]).sum(1)[:, None]  # picks each row's chosen candidate
            is_safe = (is_chosen & assessed.is_safe).any(-1)
        return best[:, 0], is_safe

    def _candidates(self, best: Array, wanted: Array, plan: BackupPlan, is_first: bool) -> Array:
        fallbacks = like(self.fallback_actions, best) + 0 * best  # for each row
        if self.spaces.choices:
            return fallbacks
        moved = self._moves.around(best, wanted)
        if not is_first:
            return moved
        # With several actions, the corner that gets back soonest is seldom among the fallbacks.
        planned = [plan.held] if self.spaces.action_size > 1 else []
        return library(best).concatenate([moved, fallbacks, *planned], axis=1)

    def limited(self, observations: Array, states: Array, candidates: Array) -> Array:
        """Clip candidates to the rule's limits on actions. Few would keep a tight bound on a change by chance."""
        return self.action_set.nearest(self.memory.limited(observations, states, candidates))

    def _no_weaker(self, observations: Array, asked: Array, best: Array, states: Array, plan: BackupPlan) -> Array:
        """Where nothing is safe, let a controller brake harder than the action set does, if the forecast gains."""
        xp, asked = library(best), clipped(asked, self.constraint.spaces.action_bounds)
        is_at_bound = abs(best - clipped(asked, self.action_set.bounds)) <= like(self._rounding, best)
        further = xp.where(is_at_bound & (like(self._is_discrete, best) == 0), asked, best)
        if xp is np and (further == best).all():
            return best
        both = self._assess(observations, xp.stack([further, best], 1), states, plan)
        helps = (both.now[:, 0] <= both.now[:, 1]) & (both.likely[:, 0] < both.likely[:, 1])
        return xp.where(helps[:, None], further, best)


def _declared_bounds(constraint: Constraint) -> Array:
    """A row of the lowest inputs that the constraint can judge, and one of the highest."""
    ranges, unbounded = constraint.input_ranges, (-LARGEST_VALUE, LARGEST_VALUE)
    return np.array([ranges.get(name, unbounded) for name in constraint.spaces.symbols], float).T


def _with_least(violations: Array, remains: Array) -> Array:
    """Which of the remaining candidates have the least violation, up to a tie."""
    xp = library(violations)
    least = xp.amin(xp.where(remains, violations, xp.full_like(violations, LARGEST_VALUE)), -1)[:, None]
    most = xp.amax(xp.where(remains, violations, xp.zeros_like(violations)), -1)[:, None]
    return remains & (violations <= least + xp.minimum(TIE * (most - least), TIE * least))
