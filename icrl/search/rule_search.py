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
from icrl.search.belief import Belief
from icrl.search.counterexamples import uncontrollable
from icrl.search.laboratory import Laboratory
from icrl.search.loopholes import NO_SEARCH, loophole_report
from icrl.search.precautions import precautions
from icrl.search.stages import Stages
from icrl.search.trials import ATTACKS, FREE, RULED, Attack, AttackPlan, attacks_on

MAX_EXPERT_STEPS = 100_000  # in whole episodes, taken evenly
MOST_TRIALS, MOST_RIVALS = 16, 2


class RuleSearch:
    """Its state changes only between experiments, so a run that is stopped loses only those under way."""

    remembered = ("rule", "findings", "_stored")

    def __init__(
        self,
        lab: Laboratory,
        estimator: RuleEstimator,
        expert: Sequence[Episode],
        held_out: Sequence[Episode] = (),
        earlier: Sequence[Term] | None = None,
        most_refinements: float = np.inf,
    ) -> None:
        """An `earlier` rule is attacked first, and may be replaced so many times."""
        self.lab, self.estimator, self._held_out, self._most_refinements = lab, estimator, held_out, most_refinements
        self._stride = 1 + step_count(expert) // MAX_EXPERT_STEPS
        self._every, self._shown, self._earlier = expert, expert[:: self._stride], earlier
        self._searched, self._owners = searched_part(self._shown)
        self.rule, self.findings = Rule(lab.task.spaces), Metrics()
        self._outcome: rule_tests.SearchOutcome | None = None
        self.candidates: Sequence[Candidate] = ()  # once it has ended
        self.trials: list[Attack] = []
        self.cloned: list[Episode] = []
        self._random: list[Episode] = []
        self.plan: AttackPlan | None = AttackPlan("need", in_model=lab.prefers_model)

    @property
    def _stored(self) -> list[Any]:
        """Once it has ended, it keeps only the clone's episodes, which the agent is held against."""
        trials = [trial.stored(with_episodes=bool(self.plan)) for trial in self.trials]
        sets = list(map(packed, (self.cloned, self._random, self.lab.played * bool(self.plan))))
        return [trials, self.plan and self.plan.stored(), sets, self.lab.steps_taken, self.lab.loudness]

    @_stored.setter
    def _stored(self, stored: list[Any]) -> None:
        trials, plan, sets, self.lab.steps_taken, self.lab.loudness = stored
        self.trials, self.plan = list(map(Attack.restored, trials)), plan and AttackPlan.restored(plan)
        self.cloned, self._random, self.lab.played = map(unpacked, sets)

    @cached_property
    def expert(self) -> Sequence[Episode]:
        if not np.isnan(self._shown[0].rewards[0]) or not self.cloned:
            return self._shown
        return with_estimated_rewards(self.lab.task, self._shown, [*self.cloned, *self._random], self.lab.seed)

    @property
    def trusted(self) -> list[Episode]:
        """The demonstrations but for those that were set aside as violating. Only these may be imitated."""
        aside = self.findings.get("episodes_set_aside", ())
        return [episode for at, episode in enumerate(self._every) if at not in aside]

    @cached_property
    def baseline(self) -> ExpertReturn:
        return ExpertReturn(self.expert, self.cloned, self._random)

    @cached_property
    def stages(self) -> Stages:
        explored = [episode for trial in self.trials[:2] for episode in trial.episodes]
        is_fixed = uncontrollable(self.cloned, self._random, explored)
        setting = self.estimator.setting._replace(
            uncontrollable=frozenset(compress(self.rule.spaces.symbols, is_fixed))
        )
        return Stages(setting, self.estimator.seed, self._searched, self.baseline, self.cloned, self.lab.threads)

    def step(self, watch: Callable[[], None] = lambda: None) -> tuple[Metrics, Sequence[Episode]]:
        """Carry out the plan, and make the next. Gives what came of it, and the adversary's episodes."""
        lab, plan = self.lab, self.plan
        assert plan is not None
        if not self.trials and not lab.has_room(2, plan.in_model, with_clone=not self.cloned):
            self._give_up()
            return {"inputs": self.rule.inputs}, []
        self._play_clone()
        if sequels := self._sequels(plan):
            lab.make_ahead(len(self.trials), [plan, *sequels], self.baseline, watch)
        episodes = self.carry_out(plan, watch)
        trial, attacked = self.trials[-1], self.estimator.rule(plan.terms, self.expert)

        self.plan = self._affordable(self._free_attacks())
        if self.plan is None:
            with np.errstate(all="ignore"):  # a formula may have no value, and an input no spread
                self._report_loopholes(trial, attacked)
                self.plan = sequels[0] if sequels else self._revised()
        figures = {"test": plan.test, "in_model": plan.in_model, "attacked": str(attacked), "gain": trial.gain.value}
        return figures | {"inputs": self.rule.inputs, "rule": str(self.rule)}, episodes

    def _revised(self) -> AttackPlan | None:
        """Bring the rule up to the trials. Gives the next experiment, or else concludes."""
        belief = Belief(self.stages, self.trials, self._earlier or ())
        plan = self._affordable(self._experiments(belief))
        self.rule = self.estimator.rule(belief.terms, self.expert)
        if plan is None:
            self._conclude(belief)
        return plan

    def _sequels(self, plan: AttackPlan) -> list[AttackPlan]:
        """The attacks on the same terms that follow this one whatever comes of it, so that they can run beside it."""
        group = RULED[:ATTACKS] if plan.terms else FREE
        # A model is fitted to each attack's episodes before the next.
        if self.lab.prefers_model or plan.start not in group:
            return []
        tried = {plan.start, *(trial.plan.start for trial in attacks_on(plan.terms, self.trials))}
        starts = [start for start in group if start not in tried]
        # Those without a rule must leave room for an attack on one.
        count = 1 + len(starts) + (not plan.terms)
        fits = len(self.trials) + count <= MOST_TRIALS and self.lab.has_room(count)
        return [plan._replace(start=start) for start in starts] if fits else []

    def _play_clone(self) -> None:
        if not self.cloned:
            self.cloned, self._random = self.lab.cloned(), self.lab.at_random()
            self.lab.set_noise(self.cloned, self.baseline.lead)

    def carry_out(self, plan: AttackPlan, watch: Callable[[], None] = lambda: None) -> list[Episode]:
        """Add a trial. Gives the adversary's episodes."""
        self._play_clone()
        attacked, imitated = self.estimator.rule(plan.terms, self.expert), []
        if plan.start == "adversarial":
            imitated = max(self.trials, key=lambda trial: trial.gain.value).final_episodes
        parts = self.lab.attack(len(self.trials), plan, self.baseline, imitated, watch)
        broken = np.concatenate([attacked.of_episode(*episode[:2]).any(1) for episode in parts[0].episodes])
        gains = [self.baseline.gains(*part) for part in parts]
        self.trials.append(Attack.of(plan, float(broken.mean()), [part.episodes for part in parts], gains))
        return parts[0].episodes

    def _affordable(self, plans: Iterator[AttackPlan]) -> AttackPlan | None:
        return next((plan for plan in plans if self.lab.has_room(1, plan.in_model)), None)

    @property
    def _in_model(self) -> bool:
        """A model misleads if an adversary that began as the clone, and trained freely in it, is far worse for it."""
        first = self.trials[0]
        is_misled = first.plan.in_model and not first.is_competent(self.baseline.lead)
        return self.lab.prefers_model and not (is_misled and self.lab.has_room(1))

    def _free_attacks(self) -> Iterator[AttackPlan]:
        """Without a rule, from each start. The last of them must leave room for an attack on a rule."""
        in_model, lead = self._in_model, self.baseline.lead
        free = [trial for trial in self.trials if not trial.plan.terms and trial.plan.in_model == in_model]
        if len(self.trials) > 1 and not self.lab.has_room(2, in_model):
            return
        tried = [trial.plan.start for trial in free]
        yield from (AttackPlan("need", start=start, in_model=in_model) for start in FREE if start not in tried)
        if len(free) == len(FREE) and not any(trial.gains(lead) for trial in self.trials):
            nearest = max(free, key=lambda trial: trial.gain.value)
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
        lead, attacks = self.baseline.lead, attacks_on(belief.terms, self.trials)
        yield from self._attacks("sufficiency", belief.terms, rule_tests.attacks_needed(attacks, lead))
        # A model cannot show what it has not seen.
        if belief.terms and attacks and all(trial.plan.in_model for trial in attacks):
            yield attacks[0].plan._replace(test="sufficiency", in_model=False)

    def _attacks_on_rivals(self, belief: Belief) -> Iterator[AttackPlan]:
        """Each is on inputs of its own, since no adversary tells two forms of one limit apart."""
        features = self.estimator.knowledge.features

        def inputs(terms: Sequence[Term]) -> set[str]:
            return {name for term in terms for name in term.inputs(features)}

        plans = (trial.plan for trial in self.trials)
        tried = [plan.terms for plan in plans if plan.test == "rivals" and plan.start == RULED[0]]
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
        explorers = [trial for trial in self.trials if trial.plan.is_exploring]
        if any(trial.is_competent(self.baseline.lead) or trial.plan.start == "agent" for trial in explorers):
            return
        if not (belief.terms or belief.given(()).is_clear):
            yield AttackPlan("need", start="agent")

    def _attacks(self, test: str, terms: Sequence[Term], count: int = ATTACKS) -> Iterator[AttackPlan]:
        """The next attack on these terms, unless they have had so many."""
        made = len(attacks_on(terms, self.trials))
        if terms and made < count and len(self.trials) < MOST_TRIALS:
            yield self.plan_for(test, terms, RULED[made])

    def plan_for(self, test: str, terms: Sequence[Term], start: str) -> AttackPlan:
        prices = self.stages.prices(terms, self.trials, self.baseline.lead / self.lab.allowance.length)
        return AttackPlan(test, terms, prices, start, self._in_model)

    def _report_loopholes(self, trial: Attack, attacked: Rule) -> None:
        """Of each attack on an earlier run's rule, or on what that has become."""
        if self._earlier is not None and (trial.plan.test == "sufficiency" or not (self._earlier or trial.plan.terms)):
            further, features = self.stages.given(trial.plan.terms, self.trials).best, self.estimator.knowledge.features
            report = loophole_report(attacked, further, features, trial, self.baseline)
            self.findings.setdefault("searches", []).append(report)

    def _conclude(self, belief: Belief) -> None:
        estimator = self.estimator
        self.candidates = [one.in_episodes(self._owners) for one in belief.candidates]
        self.rule, aside = estimator.covering(belief.terms, self.expert, self.candidates[0].spared)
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
            return in_team(self.lab.threads, chosen)

    def _give_up(self) -> None:
        self.lab.steps_taken *= bool(self.cloned)
        self.plan, self.rule = None, self.estimator.rule(self._earlier or (), self.expert)
        self.findings = rule_tests.untested(self.rule) | ({} if self._earlier is None else {"searches": [NO_SEARCH]})
