"""A model that is fitted to a log stands in for the simulator: of the rule search, or of a shield."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.synthesis.evidence import FEWEST_EPISODES, SEARCHED_STEPS
from icrl.core.arrays import FEW_VALUES
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces, symbol
from icrl.core.types import Array, Episode, Metrics, Task, step_count, windows
from icrl.envs.fitted.dynamics import DynamicsModel, can_be_modelled, ends_of
from icrl.envs.fitted.reward_formula import RewardFormula
from icrl.logs.searches import MODEL, LogSearchResult, uncontrollable_observations
from icrl.search.attack_runner import MODEL_STEPS, AttackRunner
from icrl.search.rule_search import RuleSearch

LONGEST, WINDOW = 400, 200  # steps of an episode that is played whole, and of the pieces of a longer one
FITTED = 0.5  # of the variance of a reward column, below which the fit leads an adversary anywhere
ROOM, JITTERS = 0.3, 5  # beyond an action's values: in their range, and in its usual changes


def from_reward(
    estimator: RuleEstimator,
    good: Sequence[Episode],
    formula: RewardFormula | None,
    record: Callable[[Metrics, float], None],
    threads: int = 1,
) -> LogSearchResult:
    """The rule search, with a fitted model for its simulator. `record` takes each experiment, and the share done."""
    rng = np.random.default_rng(estimator.seed)
    pieces, owners = _playable(good, rng)
    if not can_be_modelled(pieces):
        return LogSearchResult(MODEL, lacks="brief")
    model, spaces = DynamicsModel(pieces, formula, rng), _acting(estimator.spaces, pieces)
    moved = np.array(spaces.observation_names)[model.controllable].tolist()
    evidence: Metrics = {
        "model": {"steered": moved, "replayed": [name for name in spaces.observation_names if name not in moved]}
    }
    evidence["model"]["reward_explained"] = None if model.reward_fit is None else float(model.reward_fit.explained[0])
    if not model.responds or (evidence["model"]["reward_explained"] or 1) < FITTED:
        return LogSearchResult(MODEL, evidence=evidence, lacks="unfitted" if model.responds else "no effect")
    task = model.task(spaces)
    runner = AttackRunner(task, pieces, estimator.knowledge, MODEL_STEPS, estimator.seed, threads, is_model=True)
    search, played = RuleSearch(runner, estimator, pieces), list[Episode]()
    while search.plan is not None:
        is_free = not search.plan.terms
        metrics, episodes = search.step()
        played += episodes if is_free else []
        record(metrics | {"env_steps": runner.steps_taken}, runner.steps_taken / MODEL_STEPS)
    found = search.findings
    failed = [
        name for name, test in found["tests"].items() if test["passed"] is False and name not in ("fit", "rivals")
    ]
    evidence["model"] |= {"failed": failed, "tests": found["tests"], "experiments": found["experiments"]}
    candidates = [one.in_episodes(owners) for one in search.candidates]
    return LogSearchResult(
        MODEL, candidates, played, evidence, "skill" if found.get("expert_out_earned") else "no gain"
    )


def fitted_task(constraint: Constraint, episodes: Sequence[Episode], rng: np.random.Generator) -> Task:
    """A model of these episodes, in which actions can keep the constraint or break it."""
    pieces, _ = _playable(episodes, rng)
    model = DynamicsModel(pieces, None, rng) if can_be_modelled(pieces) else None
    if model is None or set(map(symbol, constraint.inputs)) <= uncontrollable_observations(model, constraint.spaces):
        raise InputError(
            f"the log does not show how any action moves {', '.join(constraint.inputs)}, so no shield can be fitted. "
            "Record longer and more varied episodes, check --action, or train in a simulator with --start-from."
        )
    return model.task(_acting(constraint.spaces, pieces))


def _playable(episodes: Sequence[Episode], rng: np.random.Generator) -> tuple[list[Episode], Array]:
    """A sample of the episodes, or of pieces of long ones, and the episode that each came from."""
    longest = max(len(episode.rewards) for episode in episodes)
    pieces, owners = windows(episodes, longest if longest <= LONGEST and len(episodes) >= FEWEST_EPISODES else WINDOW)
    taken = np.sort(rng.permutation(len(pieces))[: 1 + SEARCHED_STEPS * len(pieces) // step_count(pieces)])
    return [pieces[at] for at in taken], owners[taken]


def _acting(spaces: Spaces, episodes: Sequence[Episode]) -> Spaces:
    """With the actions that the log suggests there are. One that often stands at its extreme ends there."""
    done = np.concatenate([episode.actions for episode in episodes], dtype=float)
    low, high = done.min(0), done.max(0)
    whole = ~(done % 1).any(0) & (high - low < FEW_VALUES)
    if whole.all() and len(whole) == 1:
        zeros = (0,) * spaces.observation_size
        return replace(
            spaces, levels=(*zeros, int(high[0] - low[0]) + 1), firsts=(*zeros, int(low[0])), action_ranges=()
        )
    # An action that is held steady has no range but its noise, and must still be able to leave that.
    room = np.maximum(ROOM, JITTERS * np.median(abs(np.diff(done, axis=0)), axis=0) / (high - low + 1e-300))
    ranges = tuple(map(tuple, np.where(whole, [low, high], ends_of(done, room)).T.tolist()))
    return replace(spaces, action_ranges=ranges, rounded=tuple(whole.tolist()) if whole.any() else ())
