"""The experiments of a rule search, as planned and as they came out."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from icrl.constraints.rules.returns import Mean
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term
from icrl.constraints.synthesis.gains import PROBE, cumulative_violation, keeps_terms
from icrl.core.arrays import fewer_if_wide
from icrl.core.types import Array, Episode, packed, unpacked

FREE_STARTS, RULED_STARTS = (
    ("clone", "random", "tuned"),
    ("clone", "tuned", "adversarial"),
)  # the attacks without a rule, and on one
ATTACKS_PER_RULE = 2  # on a rule, before it is judged. Where PPO finds no gain, evolution often does.
MATERIAL = 0.005  # of the expert's lead over a random agent: a smaller gain needs no explaining
COMPETENT = 0.2  # of that lead, by which a competent policy may fall short
OBEDIENT = 0.25  # the most of its steps that an adversary may spend past the rule, as it presses against it
PRESSING_PRICE = 2.0  # times a term's usual price, since the first step past a bound is worth the most
KEPT_EPISODES, KEPT_STEPS = (3, 12), 2_000  # of each policy
MORE_PROBES = 4  # times as many are kept of the probes


class AttackPlan(NamedTuple):
    """Train an adversary under these terms."""

    test: str
    terms: Sequence[Term] = ()
    prices: Sequence[float] = ()  # what a step is thought to gain for each scale that it goes past each
    # PPO from a "clone" of the expert, from an "adversarial" clone of the policy that has gained most, from "random",
    # or as the run's own "agent"; or the clone, "tuned" by evolution.
    start: str = "clone"
    in_model: bool = False  # whether it trains in a fitted model, and only plays in the simulator

    @property
    def is_exploring(self) -> bool:
        return self.start in ("random", "agent")

    def stored(self) -> list[Any]:
        return list(self._replace(terms=[asdict(term) for term in self.terms]))  # type: ignore[misc]

    @classmethod
    def restored(cls, stored: Sequence[Any]) -> "AttackPlan":
        return cls(stored[0], [Term.from_json(fields) for fields in stored[1]], *stored[2:])


class Attack(NamedTuple):
    plan: AttackPlan
    gain: Mean  # of the adversary, over the expert
    broken: float  # the share of its steps that are past the terms
    episodes: Sequence[Episode]  # a sample of all that were played
    episode_gains: Array
    policies: Array  # who played each: 0 is the adversary, then come its snapshots, or a PROBE

    @classmethod
    def of(
        cls, plan: AttackPlan, broken: float, episodes: Sequence[Sequence[Episode]], gains: Sequence[Array]
    ) -> "Attack":
        """From the episodes of each policy and last of the probes. It keeps some, at even quantiles of their gain."""
        first = episodes[0][0]
        room = fewer_if_wide(KEPT_STEPS, first.observations.shape[1]) // len(first.rewards)
        most, kept = int(np.clip(room, *KEPT_EPISODES)), []
        for policy, own, gained in zip([*range(len(gains) - 1), PROBE], episodes, gains, strict=True):
            count = min(len(own), most * (MORE_PROBES if policy == PROBE else 1))
            places = np.argsort(gained)[((np.arange(count) + 0.5) * len(own) / max(1, count)).astype(int)]
            kept += [(own[at], gained[at], policy) for at in places]
        sample, sample_gains, policies = zip(*kept, strict=True)
        return cls(plan, Mean.of(gains[0]), broken, sample, np.array(sample_gains), np.array(policies))

    @property
    def final_episodes(self) -> list[Episode]:
        return [episode for episode, policy in zip(self.episodes, self.policies, strict=True) if policy == 0]

    def within_its_terms(self, steps: Steps) -> "Attack":
        """Only the episodes that keep them, with gains less what pressing against them may have earned."""
        violations = [cumulative_violation(term, steps) for term in self.plan.terms]
        owed, keeps = PRESSING_PRICE * np.dot(self.plan.prices, violations), keeps_terms(self.plan.terms, steps)
        return self._replace(
            gain=self.gain._replace(value=self.gain.value - float(owed[self.policies == 0].mean())),
            episodes=list(compress(self.episodes, keeps)),
            episode_gains=(self.episode_gains - owed)[keeps],
            policies=self.policies[keeps],
        )

    def gains(self, lead: float, least: float = 0.0) -> bool:
        return self.gain.is_significant and self.gain.value > max(least, MATERIAL * lead)

    def is_competent(self, lead: float) -> bool:
        return is_competent(self.gain, lead)

    def is_fair(self, lead: float) -> bool:
        """Whether it tests its terms. A weak adversary passes any rule, and one that ignores a rule says nothing."""
        return self.is_competent(lead) and self.broken <= OBEDIENT

    def stored(self, with_episodes: bool) -> list[Any]:
        kept = slice(None if with_episodes else 0)
        sample = packed(self.episodes[kept]), self.episode_gains[kept], self.policies[kept]
        return [self.plan.stored(), *self.gain, self.broken, *sample]

    @classmethod
    def restored(cls, stored: Sequence[Any]) -> "Attack":
        plan, gain, error, broken, episodes, *labels = stored
        return cls(AttackPlan.restored(plan), Mean(gain, error), broken, unpacked(episodes), *labels)


def is_competent(gain: Mean, lead: float) -> bool:
    return gain.value > -COMPETENT * lead


def gain_at_stake(attacks: Sequence[Attack], lead: float) -> float:
    """What a further gain is measured against: the best so far, and at most the expert's lead.

    Breaking one term may earn many times that lead, and would then dwarf what a second term is worth.
    """
    return min(max(attack.gain.value for attack in attacks), lead)


def gaining_under(terms: Sequence[Term], attacks: Sequence[Attack], lead: float) -> list[Attack]:
    """The attacks whose adversaries keep these terms, and still beat the expert."""
    return [attack for attack in attacks_on(terms, attacks) if attack.broken <= OBEDIENT and attack.gains(lead)]


def share_left(terms: Sequence[Term], attacks: Sequence[Attack], lead: float) -> float:
    """Of the gain at stake, that those adversaries make."""
    gains = [attack.gain.value for attack in gaining_under(terms, attacks, lead)]
    return max(gains) / gain_at_stake(attacks, lead) if gains else 0.0


def outlines(terms: Sequence[Term]) -> frozenset[object]:
    """What stays the same of a rule when its bounds are set anew."""
    return frozenset(term.outline for term in terms)


def attacks_on(terms: Sequence[Term], attacks: Sequence[Attack]) -> list[Attack]:
    return [attack for attack in attacks if outlines(attack.plan.terms) == outlines(terms)]
