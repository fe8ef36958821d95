"""The report of an attack on a rule that an earlier run found, as `find_loopholes` gives it for a network."""

import numpy as np

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Term
from icrl.core.types import Metrics
from icrl.language.tree import Definitions
from icrl.search.attacks import OBEDIENT, Attack

FEWEST_EPISODES = 3  # of a loophole
WHERE = (0.02, 0.98)  # quantiles of its steps
NO_SEARCH: Metrics = {"episodes": 0, "reward": None, "expert_reward": None, "out_earning_episodes": 0, "loopholes": []}


def loophole_report(
    attacked: Rule, further: Term | None, features: Definitions, attack: Attack, baseline: ExpertReturn
) -> Metrics:
    """A loophole is a `further` term that the adversary's gains now call for."""
    episodes, gains = attack.final_episodes, attack.episode_gains[attack.policies == 0]
    richer = [
        one
        for one, gain in zip(episodes, gains, strict=True)
        if gain > 0 and attacked.of_episode(*one[:2]).mean() <= OBEDIENT
    ]
    loopholes = []
    if further and richer:
        rule = Rule(attacked.spaces, [further], features)
        broken = [rule.of_episode(*episode[:2]).any(1) for episode in richer]
        if (count := sum(map(np.any, broken))) >= FEWEST_EPISODES:
            rows = np.concatenate([episode.inputs for episode in richer])[np.concatenate(broken)]
            where = {
                name: np.quantile(rows[:, at], WHERE).tolist()
                for name, at in zip(rule.inputs, rule.columns[0], strict=True)
            }
            share = float(np.concatenate(broken).mean())
            loopholes.append({"gap": True, "episodes": int(count), "share_of_steps": share, "where": where})
    return {
        "episodes": len(episodes),
        "reward": float(baseline.returns(episodes).mean()),
        "expert_reward": baseline.mean,
        "out_earning_episodes": len(richer),
        "loopholes": loopholes,
    }
