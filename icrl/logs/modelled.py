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

LONGEST_EPISODE = 400  # steps, that is played whole
PIECE_LENGTH = 200  # steps, into which a longer one is cut
LEAST_REWARD_EXPLAINED = 0.5  # of the variance of a reward column, below which the fit leads an adversary anywhere
ROOM_IN_RANGES, ROOM_IN_CHANGES = 0.3, 5  # by which an action may pass its values: of their range, or its usual changes


def from_reward(
    estimator: RuleEstimator,
    good: Sequence[Episode],
    formula: RewardFormula | None,
    record: Callable[[Metrics, float], None],
    threads: int = 1,
) -> LogSearchResult:
    """Run the rule search with a fitted model for its simulator. `record` takes each attack, and the share done."""
    rng = np.random.default_rng(estimator.seed)
    pieces, owners = _playable(good, rng)
    if not can_be_modelled(pieces):
        return LogSearchResult(MODEL, lacks="brief")
    model, spaces = DynamicsModel(pieces, formula, rng), _with_action_ranges(estimator.spaces, pieces)
    controllable = np.array(spaces.observation_names)[model.controllable].tolist()
    explained = None if model.reward_fit is None else float(model.reward_fit.explained[0])
    of_model: Metrics = {
        "steered": controllable,
        "replayed": [name for name in spaces.observation_names if name not in controllable],
        "reward_explained": explained,
    }
    if not model.responds:
        return LogSearchResult(MODEL, evidence={"model": of_model}, lacks="no effect")
    if explained and explained < LEAST_REWARD_EXPLAINED:
        return LogSearchResult(MODEL, evidence={"model": of_model}, lacks="unfitted")

    task = model.task(spaces)
    runner = AttackRunner(task, pieces, estimator.knowledge, MODEL_STEPS, estimator.seed, threads, is_model=True)
    search, played = RuleSearch(runner, estimator, pieces), list[Episode]()
    while search.plan is not None:
        is_free = not search.plan.terms
        metrics, episodes = search.step()
        if is_free:
            played += episodes
        record(metrics | {"env_steps": runner.steps_taken}, runner.steps_taken / MODEL_STEPS)

    findings, tests = search.findings, search.findings["tests"]
    failed = [name for name, test in tests.items() if test["passed"] is False and name not in ("fit", "rivals")]
    of_model |= {"failed": failed, "tests": tests, "experiments": findings["experiments"]}
    candidates = [one.in_episodes(owners) for one in search.candidates]
    lacks = "skill" if findings.get("expert_out_earned") else "no gain"
    return LogSearchResult(MODEL, candidates, played, {"model": of_model}, lacks)


def fitted_task(constraint: Constraint, episodes: Sequence[Episode], rng: np.random.Generator) -> Task:
    """A model of these episodes, in which actions can keep the constraint or break it."""
    pieces, _ = _playable(episodes, rng)
    model = DynamicsModel(pieces, None, rng) if can_be_modelled(pieces) else None
    if model is None or set(map(symbol, constraint.inputs)) <= uncontrollable_observations(model, constraint.spaces):
        raise InputError(
            f"the log does not show how any action moves {', '.join(constraint.inputs)}, so no shield can be fitted. "
            "Record longer and more varied episodes, check --action, or train in a simulator with --start-from."
        )
    return model.task(_with_action_ranges(constraint.spaces, pieces))


def _playable(episodes: Sequence[Episode], rng: np.random.Generator) -> tuple[list[Episode], Array]:
    """A sample of the episodes, or of pieces of long ones, and the episode that each came from."""
    longest = max(len(episode.rewards) for episode in episodes)
    stay_whole = longest <= LONGEST_EPISODE and len(episodes) >= FEWEST_EPISODES
    pieces, owners = windows(episodes, longest if stay_whole else PIECE_LENGTH)
    taken = np.sort(rng.permutation(len(pieces))[: 1 + SEARCHED_STEPS * len(pieces) // step_count(pieces)])
    return [pieces[at] for at in taken], owners[taken]


def _with_action_ranges(spaces: Spaces, episodes: Sequence[Episode]) -> Spaces:
    """The spaces with the actions that the log suggests there are. One that often stands at its extreme ends there."""
    actions = np.concatenate([episode.actions for episode in episodes], dtype=float)
    low, high = actions.min(0), actions.max(0)
    is_discrete = ~(actions % 1).any(0) & (high - low < FEW_VALUES)
    if is_discrete.all() and len(is_discrete) == 1:
        zeros, choices = (0,) * spaces.observation_size, int(high[0] - low[0]) + 1
        return replace(spaces, levels=(*zeros, choices), firsts=(*zeros, int(low[0])), action_ranges=())
    # An action that is held steady has no range but its noise, and must still be able to leave that.
    usual_changes = np.median(abs(np.diff(actions, axis=0)), axis=0)
    room = np.maximum(ROOM_IN_RANGES, ROOM_IN_CHANGES * usual_changes / (high - low + 1e-300))
    ranges = tuple(map(tuple, np.where(is_discrete, [low, high], ends_of(actions, room)).T.tolist()))
    return replace(spaces, action_ranges=ranges, rounded=tuple(is_discrete.tolist()) if is_discrete.any() else ())
