"""From the attacks so far to evidence: the gains of all their episodes, and the episodes that must break the rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.synthesis.gains import CONTROL, PROBE, PlayedEpisodes
from icrl.core.types import Array, Episode
from icrl.search.attacks import NEGLIGIBLE_GAIN, Attack

COUNT_RANGE, ABOUT_STEPS = (10, 30), 20_000  # of the counterexamples: within so many episodes, about so many steps
SLIGHT_GAIN = 0.1  # of the gain at stake. An adversary that gains less is likelier to do so by skill than by violation.
CHANCE_GAIN = 0.25  # of the usual best gain in its attack. An episode may gain less than that by chance.
CONTROLS = 12  # of the clone's episodes


class Counterexamples(NamedTuple):
    """Episodes that earn so much that they are taken to break the true rule."""

    episodes: list[Episode]
    gains: Array
    beat_expert: bool  # whether their adversaries did. If not, they only show where the reward leads.


NO_COUNTEREXAMPLES = Counterexamples([], np.zeros(0), False)


def from_gaining_attacks(attacks: Sequence[Attack], baseline: ExpertReturn, at_stake: float) -> Counterexamples:
    """Take them from the adversaries that beat the expert by more than a slight share of the gain `at_stake`."""
    gaining = [attack for attack in attacks if attack.beats_expert(baseline.lead, SLIGHT_GAIN * at_stake)]
    return _sampled(gaining, baseline.lead, beat_expert=True)


def from_explorers(attacks: Sequence[Attack], baseline: ExpertReturn) -> Counterexamples:
    """Take them from the adversaries that began at random, by their gains over a random agent."""
    explorers = []
    for attack in attacks:
        if attack.plan.is_exploring:
            gains = baseline.returns(attack.episodes) - baseline.random_mean
            # A probe mostly follows the clone, so its gain is not the explorer's.
            explorers.append(attack._replace(episode_gains=np.where(attack.policies == PROBE, 0, gains)))
    return _sampled(explorers, baseline.lead, beat_expert=False)


def _sampled(attacks: Sequence[Attack], lead: float, beat_expert: bool) -> Counterexamples:
    """An episode is the likelier to be taken the more it gains. Mild ones count too: they lie near the limit."""
    episodes, gains = list[Episode](), np.zeros(0)
    for attack in attacks:
        if len(attack.episode_gains):
            least = max(CHANCE_GAIN * np.quantile(attack.episode_gains, 0.9), NEGLIGIBLE_GAIN * lead)
            episodes += attack.episodes
            gains = np.append(gains, np.where(attack.episode_gains > least, attack.episode_gains, 0))
    if not gains.any():
        return NO_COUNTEREXAMPLES
    # Systematic sampling, with the square root of the gain as the weight.
    count = np.clip(ABOUT_STEPS // len(episodes[0].rewards), *COUNT_RANGE)
    cumulative = np.cumsum(np.sqrt(gains))
    taken = np.unique(np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1]))
    return Counterexamples([episodes[at] for at in taken], gains[taken], beat_expert)


def played_episodes(
    attacks: Sequence[Attack], baseline: ExpertReturn, clone_episodes: Sequence[Episode]
) -> PlayedEpisodes:
    """All the attacks' episodes, with a number of its own for each policy. Some of the clone's are the controls."""
    episodes = list(clone_episodes[:CONTROLS])
    gains, policies = baseline.gains(episodes, np.arange(len(episodes))), np.full(len(episodes), CONTROL)
    for attack in attacks:
        episodes += attack.episodes
        gains = np.append(gains, attack.episode_gains)
        numbers = attack.policies + policies.max() + 1
        policies = np.append(policies, np.where(attack.policies == PROBE, PROBE, numbers))
    return PlayedEpisodes(episodes, gains / baseline.lead, policies, baseline.expert)


def uncontrollable_inputs(cloned: Sequence[Episode], random: Sequence[Episode], others: Sequence[Episode]) -> Array:
    """For each input, whether it takes the same course under the clone as under random actions on the same seeds.

    One that stands still for both may be a thing that neither touches, so it must stand still for the `others` too.
    """

    def moves(episodes: Sequence[Episode]) -> Array:
        return np.any([np.ptp(episode.inputs, axis=0) > 0 for episode in episodes], axis=0)

    def has_same_course(first: Episode, second: Episode) -> Array:
        steps = min(len(first.rewards), len(second.rewards))
        return np.asarray((first.inputs[:steps] == second.inputs[:steps]).all(0))

    is_same = np.all(list(map(has_same_course, cloned, random)), axis=0)
    return is_same & (moves(random) | ~moves([*cloned, *others]))
