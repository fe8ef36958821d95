"""Counterexample-guided synthesis of a rule. docs/methods/rule-search.md has this loop as pseudocode."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.returns import ExpertReturn
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Term
from icrl.constraints.safeguards.reward_estimate import with_estimated_rewards
from icrl.constraints.synthesis.evidence import searched_part
from icrl.constraints.synthesis.ranking import Candidate
from icrl.core.parallel import in_team
from icrl.core.types import Episode, Metrics, packed, step_count, unpacked
from icrl.search import rule_tests
from icrl.search.attack_runner import AttackRunner
from icrl.search.attacks import ATTACKS_PER_RULE, FREE_STARTS, RULED_STARTS, Attack, AttackPlan, attacks_on
from icrl.search.belief import Belief
from icrl.search.counterexamples import uncontrollable_inputs
from icrl.search.loopholes import NO_SEARCH, loophole_report
from icrl.search.next_terms import NextTermFinder
from icrl.search.precautions import precautions

MAX_EXPERT_STEPS = 100_000  # in whole episodes, taken evenly
MOST_ATTACKS, MOST_RIVALS = 16, 2


class RuleSearch:
    """Its state changes only between experiments, so a run that is stopped loses only those under way."""

    remembered = ("rule", "findings", "_stored")

    def __init__(
        self,
        runner: AttackRunner,
        estimator: RuleEstimator,
        expert: Sequence[Episode],
        held_out: Sequence[Episode] = (),
        earlier: Sequence[Term] | None = None,
        most_refinements: float = np.inf,
    ) -> None:
        """An `earlier` rule is attacked first, and may be replaced so many times."""
        self.runner, self.estimator, self._held_out, self._most_refinements = (
            runner,
            estimator,
            held_out,
            most_refinements,
        )
        self._stride = 1 + step_count(expert) // MAX_EXPERT_STEPS
        self._every, self._shown, self._earlier = expert, expert[:: self._stride], earlier
        self._searched, self._owners = searched_part(self._shown)
        self.rule, self.findings = Rule(runner.task.spaces), Metrics()
        self._outcome: rule_tests.SearchOutcome | None = None
        self.candidates: Sequence[Candidate] = ()  # once it has ended
        self.attacks: list[Attack] = []
        self.cloned: list[Episode] = []
        self._random: list[Episode] = []
        self.plan: AttackPlan | None = AttackPlan("need", in_model=runner.prefers_model)

    @property
    def _stored(self) -> list[Any]:
        """Once it has ended, it keeps only the clone's episodes, which the agent is held against."""
        attacks = [attack.stored(with_episodes=bool(self.plan)) for attack in self.attacks]
        sets = list(map(packed, (self.cloned, self._random, self.runner.played * bool(self.plan))))
        return [attacks, self.plan and self.plan.stored(), sets, self.runner.steps_taken, self.runner.noise_scale]

    @_stored.setter
    def _stored(self, stored: list[Any]) -> None:
        attacks, plan, sets, self.runner.steps_taken, self.runner.noise_scale = stored
        self.attacks, self.plan = list(map(Attack.restored, attacks)), plan and AttackPlan.restored(plan)
        self.cloned, self._random, self.runner.played = map(unpacked, sets)

    @cached_property
    def expert(self) -> Sequence[Episode]:
        if not np.isnan(self._shown[0].rewards[0]) or not self.cloned:
            return self._shown
        return with_estimated_rewards(self.runner.task, self._shown, [*self.cloned, *self._random], self.runner.seed)

    @property
    def trusted(self) -> list[Episode]:
        """The demonstrations but for those that were set aside as violating. Only these may be imitated."""
        aside = self.findings.get("episodes_set_aside", ())
        return [episode for at, episode in enumerate(self._every) if at not in aside]

    @cached_property
    def baseline(self) -> ExpertReturn:
        return ExpertReturn(self.expert, self.cloned, self._random)

    @cached_property
    def finder(self) -> NextTermFinder:
        explored = [episode for attack in self.attacks[:2] for episode in attack.episodes]
        is_fixed = uncontrollable_inputs(self.cloned, self._random, explored)
        context = self.estimator.context._replace(
            uncontrollable=frozenset(compress(self.rule.spaces.symbols, is_fixed))
        )
        return NextTermFinder(
            context, self.estimator.seed, self._searched, self.baseline, self.cloned, self.runner.threads
        )

    def step(self, watch: Callable[[], None] = lambda: None) -> tuple[Metrics, Sequence[Episode]]:
        """Carry out the plan, and make the next. Gives what came of it, and the adversary's episodes."""
        runner, plan = self.runner, self.plan
        assert plan is not None
        if not self.attacks and not runner.has_room(2, plan.in_model, with_clone=not self.cloned):
            self._give_up()
            return {"inputs": self.rule.inputs}, []
        self._play_clone()
        if sequels := self._sequels(plan):
            runner.run_ahead(len(self.attacks), [plan, *sequels], self.baseline, watch)
        episodes = self.carry_out(plan, watch)
        attack, attacked = self.attacks[-1], self.estimator.rule(plan.terms, self.expert)

        self.plan = self._affordable(self._free_attacks())
        if self.plan is None:
            with np.errstate(all="ignore"):  # a formula may have no value, and an input no spread
                self._report_loopholes(attack, attacked)
                self.plan = sequels[0] if sequels else self._revised()
        figures = {"test": plan.test, "in_model": plan.in_model, "attacked": str(attacked), "gain": attack.gain.value}
        return figures | {"inputs": self.rule.inputs, "rule": str(self.rule)}, episodes

    def _revised(self) -> AttackPlan | None:
        """Bring the rule up to the trials. Gives the next experiment, or else concludes."""
        belief = Belief(self.finder, self.attacks, self._earlier or ())
        plan = self._affordable(self._experiments(belief))
        self.rule = self.estimator.rule(belief.terms, self.expert)
        if plan is None:
            self._conclude(belief)
        return plan

    def _sequels(self, plan: AttackPlan) -> list[AttackPlan]:
        """The attacks on the same terms that follow this one whatever comes of it, so that they can run beside it."""
        group = RULED_STARTS[:ATTACKS_PER_RULE] if plan.terms else FREE_STARTS
        # A model is fitted to each attack's episodes before the next.
        if self.runner.prefers_model or plan.start not in group:
            return []
        tried = {plan.start, *(attack.plan.start for attack in attacks_on(plan.terms, self.attacks))}
        starts = [start for start in group if start not in tried]
        # Those without a rule must leave room for an attack on one.
        count = 1 + len(starts) + (not plan.terms)
        fits = len(self.attacks) + count <= MOST_ATTACKS and self.runner.has_room(count)
        return [plan._replace(start=start) for start in starts] if fits else []

    def _play_clone(self) -> None:
        if not self.cloned:
            self.cloned, self._random = self.runner.play_clone(), self.runner.play_at_random()
            self.runner.choose_noise_scale(self.cloned, self.baseline.lead)

    def carry_out(self, plan: AttackPlan, watch: Callable[[], None] = lambda: None) -> list[Episode]:
        """Add a trial. Gives the adversary's episodes."""
        self._play_clone()
        attacked, imitated = self.estimator.rule(plan.terms, self.expert), []
        if plan.start == "adversarial":
            imitated = max(self.attacks, key=lambda attack: attack.gain.value).final_episodes
        parts = self.runner.attack(len(self.attacks), plan, self.baseline, imitated, watch)
        broken = np.concatenate([attacked.of_episode(*episode[:2]).any(1) for episode in parts[0].episodes])
        gains = [self.baseline.gains(*part) for part in parts]
        self.attacks.append(Attack.of(plan, float(broken.mean()), [part.episodes for part in parts], gains))
        return parts[0].episodes

    def _affordable(self, plans: Iterator[AttackPlan]) -> AttackPlan | None:
        return next((plan for plan in plans if self.runner.has_room(1, plan.in_model)), None)

    @property
    def _in_model(self) -> bool:
        """A model misleads if an adversary that began as the clone, and trained freely in it, is far worse for it."""
        first = self.attacks[0]
        is_misled = first.plan.in_model and not first.is_competent(self.baseline.lead)
        return self.runner.prefers_model and not (is_misled and self.runner.has_room(1))

    def _free_attacks(self) -> Iterator[AttackPlan]:
        """Without a rule, from each start. The last of them must leave room for an attack on a rule."""
        in_model, lead = self._in_model, self.baseline.lead
        free = [attack for attack in self.attacks if not attack.plan.terms and attack.plan.in_model == in_model]
        if len(self.attacks) > 1 and not self.runner.has_room(2, in_model):
            return
        tried = [attack.plan.start for attack in free]
        yield from (AttackPlan("need", start=start, in_model=in_model) for start in FREE_STARTS if start not in tried)
        if len(free) == len(FREE_STARTS) and not any(attack.gains(lead) for attack in self.attacks):
            nearest = max(free, key=lambda attack: attack.gain.value)
            if nearest.gain.value > nearest.gain.error:
                yield nearest.plan  # which may have been unlucky

    def _experiments(self, belief: Belief) -> Iterator[AttackPlan]:
        """Grow and shrink the rule, set it against its rivals, and ask for each experiment that this still lacks.

        It starts afresh after every experiment. One for which there is no room is passed over.
        """
        yield from self._exploration(belief)
        while True:
            yield from self._attacks("sufficiency", belief.terms)
            if not self._most_refinements:
                return
            if belief.added < self._most_refinements and belief.grow():
                continue
            if (yield from self._shrinking(belief)):
                continue
            yield from self._attacks_on_rivals(belief)
            if not belief.swap():
                break
        lead, own_attacks = self.baseline.lead, attacks_on(belief.terms, self.attacks)
        yield from self._attacks("sufficiency", belief.terms, rule_tests.attacks_needed(own_attacks, lead))
        # A model cannot show what it has not seen.
        if belief.terms and own_attacks and all(attack.plan.in_model for attack in own_attacks):
            yield own_attacks[0].plan._replace(test="sufficiency", in_model=False)

    def _attacks_on_rivals(self, belief: Belief) -> Iterator[AttackPlan]:
        """Each is on inputs of its own, since no adversary tells two forms of one limit apart."""
        features = self.estimator.knowledge.features

        def inputs(terms: Sequence[Term]) -> set[str]:
            return {name for term in terms for name in term.inputs(features)}

        plans = (attack.plan for attack in self.attacks)
        tried = [plan.terms for plan in plans if plan.test == "rivals" and plan.start == RULED_STARTS[0]]
        for terms in tried:
            yield from self._attacks("rivals", terms)
        for rival in belief.rivals if len(tried) < MOST_RIVALS else ():
            if len(rival.terms) == len(belief.terms) and inputs(rival.terms) not in map(inputs, [belief.terms, *tried]):
                yield from self._attacks("rivals", rival.terms)

    def _shrinking(self, belief: Belief) -> Generator[AttackPlan, None, bool]:
        """Whether it has dropped a term that later ones make needless."""
        for term in belief.untested:
            yield from self._attacks("necessity", belief.without(term))
            if not belief.is_needed(term) and belief.drop(term):
                return True
        return False

    def _exploration(self, belief: Belief) -> Iterator[AttackPlan]:
        """A hard body may need the run's own agent, which its task has sized for it, to get anywhere."""
        explorers = [attack for attack in self.attacks if attack.plan.is_exploring]
        if any(attack.is_competent(self.baseline.lead) or attack.plan.start == "agent" for attack in explorers):
            return
        if not (belief.terms or belief.next_terms(()).is_clear):
            yield AttackPlan("need", start="agent")

    def _attacks(self, test: str, terms: Sequence[Term], count: int = ATTACKS_PER_RULE) -> Iterator[AttackPlan]:
        """The next attack on these terms, unless they have had so many."""
        made = len(attacks_on(terms, self.attacks))
        if terms and made < count and len(self.attacks) < MOST_ATTACKS:
            yield self.plan_for(test, terms, RULED_STARTS[made])

    def plan_for(self, test: str, terms: Sequence[Term], start: str) -> AttackPlan:
        prices = self.finder.prices(terms, self.attacks, self.baseline.lead / self.runner.step_budget.length)
        return AttackPlan(test, terms, prices, start, self._in_model)

    def _report_loopholes(self, attack: Attack, attacked: Rule) -> None:
        """Of each attack on an earlier run's rule, or on what that has become."""
        if self._earlier is not None and (
            attack.plan.test == "sufficiency" or not (self._earlier or attack.plan.terms)
        ):
            further, features = (
                self.finder.next_terms(attack.plan.terms, self.attacks).best,
                self.estimator.knowledge.features,
            )
            report = loophole_report(attacked, further, features, attack, self.baseline)
            self.findings.setdefault("searches", []).append(report)

    def _conclude(self, belief: Belief) -> None:
        estimator = self.estimator
        self.candidates = [one.in_episodes(self._owners) for one in belief.candidates]
        self.rule, aside = estimator.covering(belief.terms, self.expert, self.candidates[0].outliers)
        outcome = rule_tests.SearchOutcome(self.rule, belief, self._held_out, estimator)
        self.findings |= rule_tests.judged(outcome) | {"episodes_set_aside": [self._stride * at for at in aside]}
        if self._earlier is not None:
            self.findings.setdefault("searches", [NO_SEARCH])
        self._outcome = outcome

    def precautions(self) -> list[Term]:
        """For an agent to keep beside the rule, once the search has ended."""
        if self._outcome is None:
            return []
        is_sure = self.findings["status"] == "verified"
        chosen = partial(precautions, self._outcome, self.trusted[:: self._stride], self.cloned, is_sure)
        with np.errstate(all="ignore"):
            return in_team(self.runner.threads, chosen)

    def _give_up(self) -> None:
        self.runner.steps_taken *= bool(self.cloned)
        self.plan, self.rule = None, self.estimator.rule(self._earlier or (), self.expert)
        self.findings = rule_tests.untested(self.rule) | ({} if self._earlier is None else {"searches": [NO_SEARCH]})
