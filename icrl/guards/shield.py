"""A safety filter: the nearest action from which the rule can still be kept, or else the one that gets back soonest.

An action is safe if it keeps the rule now, if the learned value says that the rule can be kept from the next step on,
and if the forecast expects no breach. All but the short cuts are written for NumPy and torch alike.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.arrays import library
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.core.types import LARGEST_VALUE, Array
from icrl.guards.forecast import BackupPlan, Forecast
from icrl.guards.guides import Guides, network_margins
from icrl.guards.repertoire import LEVELS, Repertoire, clipped, is_within
from icrl.guards.value import SafetyValue, like, repeated
from icrl.language.judging import ALLOWED, Cells, judge_step

ROUNDS = 3
PULLS = (0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 1.0)  # shares of the way back to the proposed action
LATER = 1e3  # the price of a breach that is foreseen, beside that of a distance
TIE = 1e-3  # of the spread of a breach over the candidates


class Decision(NamedTuple):
    action: Any
    shielded: Any  # whether it is not the proposed one
    safe: Any  # whether the shield vouches for it


class Parts(NamedTuple):
    """All that is fitted."""

    spaces: Spaces  # with the actions that the value was fitted on
    repertoire: Repertoire  # the part of those that the shield counts on
    familiar: Array  # the lowest observations that it vouches for, and the highest
    value: SafetyValue
    guides: Guides
    forecast: Forecast


class Breaches(NamedTuple):
    """Of each action that is tried. All are 0 for a safe one."""

    now: Array
    certain: Array  # by the forecast
    likely: Array  # by the forecast, with its errors
    value: Array
    room: Array  # that the value foresees

    @property
    def none(self) -> Array:
        return (self.now <= 0) & (self.likely <= 0) & (self.value <= 0)


class Shield:
    """`shield(observation, action)` gives a `Decision`. Call `reset` between episodes."""

    def __init__(self, parts: Parts, about: Mapping[str, Any]) -> None:
        """`about` says how it was fitted."""
        self.parts, self.about = parts, dict(about)
        self.spaces, self.repertoire, _, self.value, self.guides, self.forecast = parts
        self.constraint, self.memory = self.guides.constraint, self.guides.constraint.memory
        size, observed = self.spaces.action_size, self.spaces.observation_size
        low, high = self.repertoire.ends
        self._reach = np.where(high > low, high - low, 1.0)
        self._rounding = np.array([span.rounding for span in self.repertoire])
        declared = _declared_ends(self.constraint)
        self._known_observations = clipped(parts.familiar, declared[:, :observed])
        self._known_actions = declared[:, observed:]
        self._fitted_actions = self.spaces.action_bounds.astype(float)
        self._may_go_further = not np.allclose(self.constraint.spaces.action_bounds, self.repertoire.ends)
        self._is_discrete = np.array([span.is_whole for span in self.repertoire], float)
        self.resting = self.repertoire.nearest(self.spaces.executed(self.value.resting).astype(float))
        self.usual_observation = self.value.centre[:observed]
        # A candidate is `kept` of the best so far, `pulled` of the proposed action, and `fixed`.
        axes, pulls = np.eye(size), np.array(PULLS)[:, None, None]
        pulled = np.concatenate([pulls * np.ones((1, size)), *[pulls * axes] * (size > 1)], axis=1).reshape(-1, size)
        moved = np.tile(axes, (LEVELS, 1))
        grid = np.repeat(np.linspace(low, high, LEVELS), size, axis=0) * moved
        self._pulled = np.concatenate([np.zeros((1, size)), pulled, 0 * moved])
        self._kept = np.concatenate([np.ones((1, size)), 1 - pulled, 1 - moved])
        self._fixed = np.concatenate([np.zeros((1 + len(pulled), size)), grid])
        self.reset()

    def reset(self) -> None:
        self._state = np.zeros((1, self.memory.size))
        self._last_observation = self.usual_observation[None]
        self._cells: Cells | None = None

    def __call__(self, observation: Any, action: Any) -> Decision:
        """For one step, as the environment gives and takes them. A safe action comes back as the same object."""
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
        """The same for a row of each. A reading that is not finite keeps its last value, and makes the step unsafe."""
        is_read = np.isfinite(observed)
        self._last_observation = filled = np.where(is_read, observed, self._last_observation)
        taken, shielded, safe = self.filtered(filled, proposed, self._state)
        self._state = self.after(filled, taken, self._state)
        is_allowed = self._remembers_allowed(np.append(observed, taken))
        return Decision(taken, bool(shielded[0]), bool(safe[0] and is_read.all() and is_allowed))

    def _remembers_allowed(self, inputs: Array) -> bool:
        """A sum that once missed a value stays in doubt, which the monitor's cells hold and the state does not."""
        if not (isinstance(self.constraint, Rule) and self.memory.size):
            return True
        row = dict(zip(self.spaces.symbols, inputs.tolist(), strict=True))
        judgement, self._cells = judge_step(self.constraint.specification, row, self.memory.dt, self._cells)
        return bool(judgement.verdict == ALLOWED)

    def stateless(self, observations: Array, proposed: Array, states: Array) -> tuple[Decision, Array]:
        """For rows of steps, whose caller holds the states. Also gives the next of those.

        Once a term has missed a value that it remembers, half a step is added to the state's count, and from then on
        no step is safe.
        """
        if not self.memory.size:
            return self.filtered(observations, proposed, states), states
        xp, counts = library(states), states[:, :1]
        whole = xp.concatenate([xp.floor(counts), states[:, 1:]], axis=-1)
        decision, in_doubt = self.filtered(observations, proposed, whole), (counts > xp.floor(counts))[:, 0]
        steps = self.memory.evaluation(xp.concatenate([observations, decision.action], axis=-1), whole)
        with np.errstate(all="ignore"):
            for argument in (one for call in self.memory.calls for one in call.arguments):
                in_doubt = in_doubt | ~xp.isfinite(steps.value(argument))
        following = self.after(self._filled(observations), decision.action, whole)
        marked = xp.where(in_doubt[:, None], following[:, :1] + 0.5, following[:, :1])
        return decision._replace(safe=decision.safe & ~in_doubt), xp.concatenate([marked, following[:, 1:]], axis=-1)

    def _filled(self, observations: Array) -> Array:
        xp = library(observations)
        filled = xp.where(xp.isfinite(observations), observations, like(self.usual_observation, observations))
        return filled.clip(-LARGEST_VALUE, LARGEST_VALUE)

    def after(self, observations: Array, actions: Array, states: Array) -> Array:
        executed = clipped(actions, self.constraint.spaces.action_bounds)
        return self.memory.after(states, library(actions).concatenate([observations, executed], axis=-1))

    def judged(self, observations: Array, actions: Array, states: Array) -> tuple[Array, Array]:
        """For each term, the margin now and the least that the value foresees. Rows may have any leading shape."""
        now = scaled_margins(self.constraint, observations, actions, states) / like(self.value.margin_units, actions)
        return now, self.value(library(actions).concatenate([observations, states, actions], axis=-1), now)

    def breaches(self, observations: Array, tried: Array, states: Array, plan: BackupPlan) -> Breaches:
        """`tried` has several actions for each of the rows."""
        now, later = self.judged(repeated(observations, tried), tried, repeated(states, tried))
        expected = self.forecast.shortfalls(self.guides, plan, tried, states)
        return Breaches((-now).clip(min=0.0).sum(-1), *expected, (-later).clip(min=0.0).sum(-1), later.sum(-1))

    def filtered(self, observations: Array, proposed: Array, states: Array) -> Decision:
        """For rows of steps."""
        xp = library(observations)
        is_known = is_within(observations, self._known_observations)
        observations, is_finite = self._filled(observations), xp.isfinite(proposed)
        asked = xp.where(is_finite, proposed, like(self.resting[0], proposed))
        wanted = self.repertoire.nearest(asked)
        plan = self.forecast.plan(self.guides, observations, states)
        # Just outside the repertoire, an actuator may follow the action or stop short of it. Both must be safe.
        fitted = xp.where(like(self._is_discrete, asked) > 0, wanted, clipped(asked, self._fitted_actions))
        is_safe = self.breaches(observations, xp.stack([fitted, wanted], 1), states, plan).none.all(-1)
        passes = is_safe & is_finite.all(-1) & self._is_same(asked, fitted)
        if xp is not np:
            best, safe = self._replacement(observations, asked, states, plan)
        elif passes.all():
            return Decision(proposed, ~passes, is_known & self._is_allowed(observations, proposed, states))
        else:
            best, safe, rest = wanted.copy(), passes.copy(), ~passes
            their_plan = BackupPlan(*(part[rest] for part in plan))
            best[rest], safe[rest] = self._replacement(observations[rest], asked[rest], states[rest], their_plan)
        is_unchanged = passes | (is_finite.all(-1) & self._is_same(asked, best))
        taken = xp.where(is_unchanged[:, None], proposed, best)
        return Decision(
            taken, ~is_unchanged, (passes | safe) & is_known & self._is_allowed(observations, taken, states)
        )

    def _is_allowed(self, observations: Array, actions: Array, states: Array) -> Array:
        """By the printed rule. A margin knows no ranges, and passes over a part of a term that has no value.

        An action is not replaced for this alone, which would push a cautious controller towards the expert's limit.
        """
        xp, is_true = library(actions), is_within(actions, self._known_actions)
        if isinstance(self.constraint, Rule):
            steps = self.memory.evaluation(xp.concatenate([observations, actions], axis=-1), states)
            with np.errstate(all="ignore"):
                for term in self.constraint.specification.terms:
                    is_true = is_true & (steps.truth(term) == 1)
        return is_true

    def _is_same(self, actions: Array, others: Array) -> Array:
        return (abs(actions - others) <= like(self._rounding, actions)).all(-1)

    def _replacement(self, observations: Array, asked: Array, states: Array, plan: BackupPlan) -> tuple[Array, Array]:
        """The action to take, and whether it has no breach."""
        xp, (best, safe) = library(asked), self._searched(observations, self.repertoire.nearest(asked), states, plan)
        if not self._may_go_further or (xp is np and safe.all()):
            return best, safe
        return xp.where(safe[:, None], best, self._no_weaker(observations, asked, best, states, plan)), safe

    def _searched(self, observations: Array, wanted: Array, states: Array, plan: BackupPlan) -> tuple[Array, Array]:
        xp, best, wanted = library(wanted), wanted[:, None], wanted[:, None]
        for turn in range(1 if self.spaces.choices else ROUNDS):
            tried = self._candidates(best, wanted, plan, is_first=not turn)
            tried = self.limited(repeated(observations, tried), repeated(states, tried), tried)
            breaches = self.breaches(observations, tried, states, plan)
            # In this order: a safe action, the least breach now, and the soonest way back.
            is_left = breaches.none | (breaches.none.sum(-1)[:, None] == 0)
            is_left = _least(breaches.certain, _least(breaches.now, is_left))
            distance = (((tried - wanted) / like(self._reach, tried)) ** 2).sum(-1)
            # Of two that are as near, the safer is taken.
            costs = LATER * (breaches.value + breaches.likely) + distance - 1e-4 * breaches.room
            chosen = xp.where(is_left, costs, xp.full_like(costs, LARGEST_VALUE)).argmin(-1)
            is_chosen = chosen[:, None] == xp.arange(costs.shape[1])
            best, safe = (tried * is_chosen[..., None]).sum(1)[:, None], (is_chosen & breaches.none).any(-1)
        return best[:, 0], safe

    def _no_weaker(self, observations: Array, asked: Array, best: Array, states: Array, plan: BackupPlan) -> Array:
        """Where nothing is safe, a controller that brakes harder than the shield knows how is not held back."""
        xp, asked = library(best), clipped(asked, self.constraint.spaces.action_bounds)
        is_at_end = abs(best - clipped(asked, self.repertoire.ends)) <= like(self._rounding, best)
        further = xp.where(is_at_end & (like(self._is_discrete, best) == 0), asked, best)
        if xp is np and (further == best).all():
            return best
        now, _, expected, *_ = self.breaches(observations, xp.stack([further, best], 1), states, plan)
        helps = (now[:, 0] <= now[:, 1]) & (expected[:, 0] < expected[:, 1])
        return xp.where(helps[:, None], further, best)

    def limited(self, observations: Array, states: Array, tried: Array) -> Array:
        """Few candidates would keep a tight bound on an action's change by chance."""
        return self.repertoire.nearest(self.memory.limited(observations, states, tried))

    def _candidates(self, best: Array, wanted: Array, plan: BackupPlan, is_first: bool) -> Array:
        xp, resting = library(best), like(self.resting, best) + 0 * best
        if self.spaces.choices:
            return resting
        tried = like(self._kept, best) * best + like(self._pulled, best) * wanted + like(self._fixed, best)
        # With many actions, the corner that gets back soonest is seldom among the resting ones.
        held = [plan.held] * (self.spaces.action_size > 1)
        return xp.concatenate([tried, resting, *held], axis=1) if is_first else tried


def scaled_margins(constraint: Constraint, observations: Array, actions: Array, states: Array) -> Array:
    """For each term, in its scale. One that has no value is broken."""
    inputs = library(actions).concatenate([observations, actions], axis=-1)
    return -constraint.excess(inputs, states) if isinstance(constraint, Rule) else network_margins(constraint, inputs)


def _declared_ends(constraint: Constraint) -> Array:
    """The lowest inputs that the rule can judge, and the highest."""
    declared = constraint.specification.declared if isinstance(constraint, Rule) else {}
    ranges = (declared[name].range if name in declared else None for name in constraint.spaces.symbols)
    return np.array([ends or (-LARGEST_VALUE, LARGEST_VALUE) for ends in ranges], float).T


def _least(breaches: Array, is_left: Array) -> Array:
    """Those with the least breach, of the candidates that are left."""
    xp = library(breaches)
    least = xp.amin(xp.where(is_left, breaches, xp.full_like(breaches, LARGEST_VALUE)), -1)[:, None]
    most = xp.amax(xp.where(is_left, breaches, xp.zeros_like(breaches)), -1)[:, None]
    return is_left & (breaches <= least + xp.minimum(TIE * (most - least), TIE * least))
