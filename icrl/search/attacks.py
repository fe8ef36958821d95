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

FREE_STARTS = ("clone", "random", "tuned")  # of the attacks without a rule, in their order
RULED_STARTS = ("clone", "tuned", "adversarial")  # of the attacks on a rule
ATTACKS_PER_RULE = 2  # before it is judged. Where PPO finds no gain, evolution often does.
NEGLIGIBLE_GAIN = 0.005  # of the expert's lead: a smaller gain needs no explaining
COMPETENT_SHORTFALL = 0.2  # of the expert's lead, by which a competent policy may fall short
MOST_BROKEN = 0.25  # the share of its steps in which an adversary may slip past its terms, and still keep them
SLIP_PRICE = 2.0  # times a term's usual price, since the first step past a bound is worth the most
KEPT_STEPS, KEPT_EPISODES = 2_000, (3, 12)  # of each policy: about so many steps, within so many episodes
MORE_PROBES = 4  # times as many are kept of the probes
ADVERSARY = 0  # its number among the policies of an attack


class AttackPlan(NamedTuple):
    """How to train an adversary. Its `start` is one of these:

    clone        PPO, from a clone of the expert
    adversarial  PPO, from a clone of the adversary that has gained most
    random       PPO, from random weights
    agent        the run's own agent, from random weights
    tuned        evolution, from a clone of the expert
    """

    test: str  # of the verdict, that the attack is made for
    terms: Sequence[Term] = ()  # that the adversary is to keep
    prices: Sequence[float] = ()  # for each term, what a step is thought to gain by going one scale past it
    start: str = "clone"
    in_model: bool = False  # whether it trains in a fitted model, and only plays in the simulator

    @property
    def is_exploring(self) -> bool:
        return self.start in ("random", "agent")

    def stored(self) -> list[Any]:
        return [self.test, [asdict(term) for term in self.terms], self.prices, self.start, self.in_model]

    @classmethod
    def restored(cls, stored: Sequence[Any]) -> "AttackPlan":
        test, terms, *rest = stored
        return cls(test, [Term.from_json(fields) for fields in terms], *rest)


class Attack(NamedTuple):
    """What came of a plan."""

    plan: AttackPlan
    gain: Mean  # of the adversary, over the expert
    share_broken: float  # of the adversary's steps, that are past the plan's terms
    episodes: Sequence[Episode]  # a sample of all that were played
    episode_gains: Array
    policies: Array  # who played each: the ADVERSARY, a snapshot or variant of it from 1 on, or a PROBE

    @classmethod
    def of(
        cls, plan: AttackPlan, share_broken: float, episodes: Sequence[Sequence[Episode]], gains: Sequence[Array]
    ) -> "Attack":
        """Keep some episodes of each policy, at even quantiles of their gain. The last policy is the probes."""
        first = episodes[0][0]
        fitting = fewer_if_wide(KEPT_STEPS, first.observations.shape[1]) // len(first.rewards)
        most, kept = int(np.clip(fitting, *KEPT_EPISODES)), []
        for policy, played, gained in zip([*range(len(gains) - 1), PROBE], episodes, gains, strict=True):
            count = min(len(played), most * MORE_PROBES if policy == PROBE else most)
            ranks = ((np.arange(count) + 0.5) * len(played) / max(1, count)).astype(int)
            kept += [(played[at], gained[at], policy) for at in np.argsort(gained)[ranks]]
        sample, sample_gains, policies = zip(*kept, strict=True)
        return cls(plan, Mean.of(gains[ADVERSARY]), share_broken, sample, np.array(sample_gains), np.array(policies))

    @property
    def adversary_episodes(self) -> list[Episode]:
        return list(compress(self.episodes, self.policies == ADVERSARY))

    def within_its_terms(self, steps: Steps) -> "Attack":
        """Take only the episodes that keep the terms, and lower each gain by what small slips may have earned."""
        violations = [cumulative_violation(term, steps) for term in self.plan.terms]
        earned = SLIP_PRICE * np.dot(self.plan.prices, violations)
        keeps = keeps_terms(self.plan.terms, steps)
        return self._replace(
            gain=self.gain._replace(value=self.gain.value - float(earned[self.policies == ADVERSARY].mean())),
            episodes=list(compress(self.episodes, keeps)),
            episode_gains=(self.episode_gains - earned)[keeps],
            policies=self.policies[keeps],
        )

    def beats_expert(self, lead: float, least_gain: float = 0.0) -> bool:
        return self.gain.is_significant and self.gain.value > max(least_gain, NEGLIGIBLE_GAIN * lead)

    def is_competent(self, lead: float) -> bool:
        return is_competent(self.gain, lead)

    @property
    def keeps_its_terms(self) -> bool:
        return self.share_broken <= MOST_BROKEN

    def is_fair(self, lead: float) -> bool:
        """Whether it tests its terms. A weak adversary passes any rule, and one that ignores a rule says nothing."""
        return self.is_competent(lead) and self.keeps_its_terms

    def stored(self, with_episodes: bool) -> list[Any]:
        kept = slice(None if with_episodes else 0)
        sample = packed(self.episodes[kept]), self.episode_gains[kept], self.policies[kept]
        return [self.plan.stored(), self.gain.value, self.gain.error, self.share_broken, *sample]

    @classmethod
    def restored(cls, stored: Sequence[Any]) -> "Attack":
        plan, gain, error, share_broken, episodes, gains, policies = stored
        return cls(AttackPlan.restored(plan), Mean(gain, error), share_broken, unpacked(episodes), gains, policies)


def is_competent(gain: Mean, lead: float) -> bool:
    """Whether a policy with this gain comes near the expert."""
    return gain.value > -COMPETENT_SHORTFALL * lead


def best_attack(attacks: Sequence[Attack]) -> Attack:
    return max(attacks, key=lambda attack: attack.gain.value)


def gain_at_stake(attacks: Sequence[Attack], lead: float) -> float:
    """What a further gain is measured against: the best so far, and at most the expert's lead.

    Breaking one term may earn many times that lead, and would then dwarf what a second term is worth.
    """
    return min(best_attack(attacks).gain.value, lead)


def gaining_under(terms: Sequence[Term], attacks: Sequence[Attack], lead: float) -> list[Attack]:
    """The attacks whose adversaries keep these terms, and still beat the expert."""
    return [attack for attack in attacks_on(terms, attacks) if attack.keeps_its_terms and attack.beats_expert(lead)]


def share_left(terms: Sequence[Term], attacks: Sequence[Attack], lead: float) -> float:
    """The share of the gain at stake that an adversary still makes under these terms."""
    gaining = gaining_under(terms, attacks, lead)
    return best_attack(gaining).gain.value / gain_at_stake(attacks, lead) if gaining else 0.0


def outlines(terms: Sequence[Term]) -> frozenset[object]:
    """What stays the same of a rule when its bounds are set anew."""
    return frozenset(term.outline for term in terms)


def attacks_on(terms: Sequence[Term], attacks: Sequence[Attack]) -> list[Attack]:
    """The attacks on exactly these terms, whatever their bounds were."""
    return [attack for attack in attacks if outlines(attack.plan.terms) == outlines(terms)]
