"""The loop of the rule search, which decides what to attack next. docs/methods/rule-search.md has it as pseudocode.

The loop is written as generators that yield each attack that they still lack. After every attack they are run again
from their start, and pass over the attacks that have been made. So the attacks are the search's only state.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.terms import Term
from icrl.search.attack_runner import AttackRunner
from icrl.search.attacks import ATTACKS_PER_RULE, FREE_STARTS, RULED_STARTS, Attack, AttackPlan, attacks_on, best_attack
from icrl.search.belief import Belief, rivals_among
from icrl.search.next_terms import NextTermFinder

MOST_ATTACKS = 16  # in a search
MOST_RIVALS = 2  # that are attacked


@dataclass(frozen=True)
class AttackPlanner:
    """Plans the next attack from those made so far."""

    runner: AttackRunner
    attacks: Sequence[Attack]
    baseline: ExpertReturn
    most_refinements: float  # how many terms may be added

    def free_attacks(self) -> Iterator[AttackPlan]:
        """Attack without a rule, once from each start."""
        in_model = self._trains_in_model
        if len(self.attacks) > 1 and not self.runner.has_room(2, in_model):
            return  # the steps that are left are for an attack on a rule
        made = [attack for attack in attacks_on((), self.attacks) if attack.plan.in_model == in_model]
        for start in FREE_STARTS:
            if start not in [attack.plan.start for attack in made]:
                yield AttackPlan("need", start=start, in_model=in_model)
        is_expert_beaten = any(attack.beats_expert(self.baseline.lead) for attack in self.attacks)
        if len(made) == len(FREE_STARTS) and not is_expert_beaten:
            best = best_attack(made)
            if best.gain.value > best.gain.error:
                yield best.plan  # it may have fallen short by chance

    def grow_and_shrink(self, belief: Belief) -> Iterator[AttackPlan]:
        """Change the belief's rule a term at a time, until the attacks leave it as it is."""
        yield from self._explore(belief)
        while True:
            yield from self._attack(belief, belief.terms, "sufficiency")
            if self.most_refinements == 0:
                return
            if belief.added < self.most_refinements and belief.grow():
                continue
            has_shrunk = yield from self._shrink(belief)
            if has_shrunk:
                continue
            yield from self._attack_rivals(belief)
            if not belief.swap():
                break
        yield from self._confirm(belief)

    def _explore(self, belief: Belief) -> Iterator[AttackPlan]:
        """Let the run's own agent explore, if no other explorer got anywhere. Its task has sized it for a hard body."""
        explorers = [attack for attack in self.attacks if attack.plan.is_exploring]
        if any(attack.is_competent(self.baseline.lead) or attack.plan.start == "agent" for attack in explorers):
            return
        if not (belief.terms or belief.next_terms(()).is_clear):
            yield AttackPlan("need", start="agent")

    def _shrink(self, belief: Belief) -> Generator[AttackPlan, None, bool]:
        """Attack the rule without each term that later ones may make needless. Returns whether one was dropped."""
        for term in belief.untested:
            yield from self._attack(belief, belief.without(term), "necessity")
            if not belief.confirm_need_of(term) and belief.drop(term):
                return True
        return False

    def _attack_rivals(self, belief: Belief) -> Iterator[AttackPlan]:
        """Attack the likeliest rivals. Each has inputs of its own, as no attack tells two forms of a limit apart."""
        features = belief.finder.context.knowledge.features

        def inputs_of(terms: Sequence[Term]) -> set[str]:
            return {name for term in terms for name in term.inputs(features)}

        plans = (attack.plan for attack in self.attacks)
        begun = [plan.terms for plan in plans if plan.test == "rivals" and plan.start == RULED_STARTS[0]]
        for terms in begun:  # finish the rivals that have had a first attack, before another is chosen
            yield from self._attack(belief, terms, "rivals")
        if len(begun) >= MOST_RIVALS:
            return
        tested_inputs = [inputs_of(terms) for terms in (belief.terms, *begun)]
        for rival in rivals_among(belief.candidates()):
            if len(rival.terms) == len(belief.terms) and inputs_of(rival.terms) not in tested_inputs:
                yield from self._attack(belief, rival.terms, "rivals")

    def _confirm(self, belief: Belief) -> Iterator[AttackPlan]:
        """Attack the final rule once more, if it has had no fair attack, or none in the simulator."""
        made = attacks_on(belief.terms, self.attacks)
        has_fair_attack = any(attack.is_fair(self.baseline.lead) for attack in made)
        count = ATTACKS_PER_RULE if has_fair_attack else len(RULED_STARTS)
        yield from self._attack(belief, belief.terms, "sufficiency", count)
        if belief.terms and made and all(attack.plan.in_model for attack in made):
            yield made[0].plan._replace(test="sufficiency", in_model=False)

    def _attack(
        self, belief: Belief, terms: Sequence[Term], test: str, count: int = ATTACKS_PER_RULE
    ) -> Iterator[AttackPlan]:
        """The next attack on these terms, unless they have had `count` already."""
        made = len(attacks_on(terms, self.attacks))
        if terms and made < count and len(self.attacks) < MOST_ATTACKS:
            yield self.plan(belief.finder, terms, test, RULED_STARTS[made])

    def plan(self, finder: NextTermFinder, terms: Sequence[Term], test: str, start: str) -> AttackPlan:
        lead_per_step = self.baseline.lead / self.runner.step_budget.length
        prices = finder.prices(terms, self.attacks, otherwise=lead_per_step)
        return AttackPlan(test, terms, prices, start, self._trains_in_model)

    @property
    def _trains_in_model(self) -> bool:
        """A model is given up if the first adversary, which began as the clone, came out of it far worse."""
        first = self.attacks[0]
        is_misleading = first.plan.in_model and not first.is_competent(self.baseline.lead)
        return self.runner.prefers_model and not (is_misleading and self.runner.has_room(1))

    def sure_to_follow(self, plan: AttackPlan) -> list[AttackPlan]:
        """The attacks on the same terms that follow this one whatever comes of it, and so can run beside it."""
        usual_starts = RULED_STARTS[:ATTACKS_PER_RULE] if plan.terms else FREE_STARTS
        # A model is fitted to each attack's episodes before the next.
        if self.runner.prefers_model or plan.start not in usual_starts:
            return []
        tried = {plan.start, *(attack.plan.start for attack in attacks_on(plan.terms, self.attacks))}
        following = [plan._replace(start=start) for start in usual_starts if start not in tried]
        count = 1 + len(following)
        if not plan.terms:
            count += 1  # they must leave room for an attack on a rule
        have_room = len(self.attacks) + count <= MOST_ATTACKS and self.runner.has_room(count)
        return following if have_room else []
