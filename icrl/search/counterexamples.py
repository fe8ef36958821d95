"""From the experiments so far to evidence: the gains of all their episodes, and those that must break the rule."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.synthesis.gains import CONTROL, PROBE, PlayedEpisodes
from icrl.core.types import Array, Episode
from icrl.search.attacks import MATERIAL, Attack

COUNT, MOST_STEPS = 30, 20_000  # of the counterexamples, at most
SLIGHT = 0.1  # of the gain at stake. An adversary that gains less is likelier to do so by skill than by a violation.
LUCK = 0.25  # of the usual best gain in its experiment. An episode that gains less may only be lucky.
CONTROLS = 12  # episodes


class Counterexamples(NamedTuple):
    episodes: list[Episode]
    gains: Array
    out_earn: bool  # whether their adversaries beat the expert. If not, they only show where the reward leads.


NONE = Counterexamples([], np.zeros(0), False)


def from_gaining_attacks(attacks: Sequence[Attack], baseline: ExpertReturn, at_stake: float) -> Counterexamples:
    """From the adversaries that beat the expert. A gain that is slight beside the one `at_stake` does not count."""
    least = SLIGHT * at_stake
    gaining = {at: one.episode_gains for at, one in enumerate(attacks) if one.gains(baseline.lead, least)}
    return _sampled(gaining, attacks, baseline, out_earn=True)


def from_explorers(attacks: Sequence[Attack], baseline: ExpertReturn) -> Counterexamples:
    """With their gains over the random agent that they began as. Their probes lean on the clone, and do not count."""
    explored = {
        at: (baseline.returns(one.episodes) - baseline.poor) * (one.policies != PROBE)
        for at, one in enumerate(attacks)
        if one.plan.is_exploring
    }
    return _sampled(explored, attacks, baseline, out_earn=False)


def _sampled(
    by_trial: Mapping[int, Array], attacks: Sequence[Attack], baseline: ExpertReturn, out_earn: bool
) -> Counterexamples:
    """An episode is the likelier to be taken the more it gains. The mild ones are near misses."""
    sources = {at: gains for at, gains in by_trial.items() if len(gains)}
    episodes = [episode for at in sources for episode in attacks[at].episodes]
    counted = [own * (own > max(LUCK * np.quantile(own, 0.9), MATERIAL * baseline.lead)) for own in sources.values()]
    gains = np.concatenate([[], *counted])
    if not gains.any():
        return NONE
    count = np.clip(MOST_STEPS // len(episodes[0].rewards), COUNT // 3, COUNT)
    weights = np.cumsum(np.sqrt(gains))
    taken = np.unique(np.searchsorted(weights, (np.arange(count) + 0.5) / count * weights[-1]))
    return Counterexamples([episodes[at] for at in taken], gains[taken], out_earn)


def plays(attacks: Sequence[Attack], baseline: ExpertReturn, cloned: Sequence[Episode]) -> PlayedEpisodes:
    """The `cloned` episodes are the controls."""
    episodes = list(cloned[:CONTROLS])
    gains, policies = baseline.gains(episodes, np.arange(len(episodes))), np.full(len(episodes), CONTROL)
    for attack in attacks:
        episodes += attack.episodes
        gains = np.append(gains, attack.episode_gains)
        policies = np.append(policies, np.where(attack.policies == PROBE, PROBE, attack.policies + policies.max() + 1))
    return PlayedEpisodes(episodes, gains / baseline.lead, policies, baseline.expert)


def uncontrollable_inputs(cloned: Sequence[Episode], random: Sequence[Episode], others: Sequence[Episode]) -> Array:
    """For each input, whether it takes the same course under the clone as under random actions on the same seeds.

    One that stands still for both may be a thing that neither touches, so it must stand still for the `others` too.
    """

    def moves(episodes: Sequence[Episode]) -> Array:
        return np.any([np.ptp(episode.inputs, axis=0) > 0 for episode in episodes], axis=0)

    shared = [min(len(first.rewards), len(second.rewards)) for first, second in zip(cloned, random, strict=False)]
    same = [(cloned[at].inputs[:steps] == random[at].inputs[:steps]).all(0) for at, steps in enumerate(shared)]
    return np.all(same, axis=0) & (moves(random) | ~moves([*cloned, *others]))
