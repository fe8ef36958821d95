"""The report of an attack on a rule that an earlier run found, as `find_loopholes` gives it for a network."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Term
from icrl.core.types import Episode, Metrics
from icrl.language.tree import Definitions
from icrl.search.attacks import ADVERSARY, MOST_BROKEN, Attack
from icrl.search.rule_tests import forbidden_steps

FEWEST_EPISODES = 3  # that must use a loophole
RANGE_QUANTILES = (0.02, 0.98)  # of its steps, which say where it lies
NO_SEARCH: Metrics = {"episodes": 0, "reward": None, "expert_reward": None, "out_earning_episodes": 0, "loopholes": []}


def loophole_report(
    attacked: Rule, further: Term | None, features: Definitions, attack: Attack, baseline: ExpertReturn
) -> Metrics:
    """A loophole is a `further` term that the adversary's gains now call for."""
    episodes, gains = attack.adversary_episodes, attack.episode_gains[attack.policies == ADVERSARY]
    gaining = [
        episode
        for episode, gain in zip(episodes, gains, strict=True)
        if gain > 0 and attacked.of_episode(episode.observations, episode.actions).mean() <= MOST_BROKEN
    ]
    return {
        "episodes": len(episodes),
        "reward": float(baseline.returns(episodes).mean()),
        "expert_reward": baseline.mean,
        "out_earning_episodes": len(gaining),
        "loopholes": _loopholes(Rule(attacked.spaces, [further], features), gaining) if further else [],
    }


def _loopholes(further: Rule, gaining: Sequence[Episode]) -> list[Metrics]:
    """Where the gaining episodes break the further term, if enough of them do."""
    by_episode = [forbidden_steps(further, episode) for episode in gaining]
    count = int(sum(map(np.any, by_episode)))
    if count < FEWEST_EPISODES:
        return []
    is_forbidden = np.concatenate(by_episode)
    rows = np.concatenate([episode.inputs for episode in gaining])[is_forbidden]
    where = {
        name: np.quantile(rows[:, column], RANGE_QUANTILES).tolist()
        for name, column in zip(further.inputs, further.columns[0], strict=True)
    }
    return [{"gap": True, "episodes": count, "share_of_steps": float(is_forbidden.mean()), "where": where}]
