"""Counterexample-guided synthesis of a rule. docs/methods/rule-search.md has this loop as pseudocode."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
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
from icrl.core.types import Episode, Metrics, packed, step_count, unpacked
from icrl.search import rule_tests
from icrl.search.belief import Belief, Proposer
from icrl.search.counterexamples import uncontrollable
from icrl.search.laboratory import Laboratory
from icrl.search.loopholes import NO_SEARCH, loophole_report
from icrl.search.precautions import precautions
from icrl.search.trials import FREE, RULED, Plan, Trial, attacks_on

MAX_EXPERT_STEPS = 100_000  # in whole episodes, taken evenly
MOST_TRIALS = 10


class RuleSearch:
    """Its state changes only between experiments, so a run that is stopped loses at most one."""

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
        self._shown, self._earlier = expert[:: self._stride], earlier
        self._searched, self._owners = searched_part(self._shown)
        self.rule, self.findings = Rule(lab.task.spaces), Metrics()
        self.precautions: Sequence[Term] = ()
        self.candidates: Sequence[Candidate] = ()  # once it has ended
        self.trials: list[Trial] = []
        self.cloned: list[Episode] = []
        self._random: list[Episode] = []
        self.plan: Plan | None = Plan("need", in_model=lab.prefers_model)

    @property
    def _stored(self) -> list[Any]:
        """Once it has ended, it keeps only the clone's episodes, which the agent is held against."""
        trials = [trial.stored(with_episodes=bool(self.plan)) for trial in self.trials]
        sets = list(map(packed, (self.cloned, self._random, self.lab.played * bool(self.plan))))
        return [trials, self.plan and self.plan.stored(), sets, self.lab.steps_taken, self.lab.loudness]

    @_stored.setter
    def _stored(self, stored: list[Any]) -> None:
        trials, plan, sets, self.lab.steps_taken, self.lab.loudness = stored
        self.trials, self.plan = list(map(Trial.restored, trials)), plan and Plan.restored(plan)
        self.cloned, self._random, self.lab.played = map(unpacked, sets)

    @cached_property
    def expert(self) -> Sequence[Episode]:
        if not np.isnan(self._shown[0].rewards[0]) or not self.cloned:
            return self._shown
        return with_estimated_rewards(self.lab.task, self._shown, [*self.cloned, *self._random], self.lab.seed)

    @cached_property
    def baseline(self) -> ExpertReturn:
        return ExpertReturn(self.expert, self.cloned, self._random)

    @cached_property
    def _proposer(self) -> Proposer:
        explored = [episode for trial in self.trials[:2] for episode in trial.episodes]
        is_fixed = uncontrollable(self.cloned, self._random, explored)
        setting = self.estimator.setting._replace(
            uncontrollable=frozenset(compress(self.rule.spaces.symbols, is_fixed))
        )
        return Proposer(setting, self.estimator.seed, self._searched, self._earlier or ())

    def step(self, watch: Callable[[], None] = lambda: None) -> tuple[Metrics, Sequence[Episode]]:
        """Carry out the plan, and make the next. Gives what came of it, and the adversary's episodes."""
        lab, plan = self.lab, self.plan
        assert plan is not None
        if not self.trials and not lab.has_room(2, plan.in_model, with_clone=not self.cloned):
            self._give_up()
            return {"inputs": self.rule.inputs}, []
        if not self.cloned:
            self.cloned, self._random = lab.cloned(), lab.at_random()
            lab.set_noise(self.cloned, self.baseline.lead)
        attacked = self.estimator.rule(plan.terms, self.expert)
        trial, episodes = self._attack(plan, attacked, watch)
        self.trials.append(trial)

        self.plan = self._affordable(self._free_attacks())
        if self.plan is None:
            with np.errstate(all="ignore"):  # a formula may have no value, and an input no spread
                belief = Belief(self.trials, self.baseline, self.cloned, self._proposer)
                self.rule = self.estimator.rule(belief.best.terms, self.expert)
                self.plan = self._affordable(self._experiments(belief, attacked))
                if self.plan is None:
                    self._conclude(belief)
        figures = {"test": plan.test, "in_model": plan.in_model, "attacked": str(attacked), "gain": trial.gain.value}
        return figures | {"inputs": self.rule.inputs, "rule": str(self.rule)}, episodes

    def _attack(self, plan: Plan, attacked: Rule, watch: Callable[[], None]) -> tuple[Trial, list[Episode]]:
        imitated = []
        if plan.start == "adversarial":
            imitated = max(self.trials, key=lambda trial: trial.gain.value).final_episodes
        parts = self.lab.attack(len(self.trials), plan, self.baseline, imitated, watch)
        broken = np.concatenate([attacked.of_episode(*episode[:2]).any(1) for episode in parts[0].episodes])
        gains = [self.baseline.gains(*part) for part in parts]
        return Trial.of(plan, float(broken.mean()), [part.episodes for part in parts], gains), parts[0].episodes

    def _affordable(self, plans: Iterator[Plan]) -> Plan | None:
        return next((plan for plan in plans if self.lab.has_room(1, plan.in_model)), None)

    @property
    def _in_model(self) -> bool:
        """A model misleads if an adversary that began as the clone, and trained freely in it, is far worse for it."""
        first = self.trials[0]
        is_misled = first.plan.in_model and not first.is_competent(self.baseline.lead)
        return self.lab.prefers_model and not (is_misled and self.lab.has_room(1))

    def _free_attacks(self) -> Iterator[Plan]:
        """Without a rule, from each start. The last of them must leave room for an attack on a rule."""
        in_model, lead = self._in_model, self.baseline.lead
        free = [trial for trial in self.trials if not trial.plan.terms and trial.plan.in_model == in_model]
        if len(self.trials) > 1 and not self.lab.has_room(2, in_model):
            return
        tried = [trial.plan.start for trial in free]
        yield from (Plan("need", start=start, in_model=in_model) for start in FREE if start not in tried)
        if len(free) == len(FREE) and not any(trial.gains(lead) for trial in self.trials):
            nearest = max(free, key=lambda trial: trial.gain.value)
            if nearest.gain.value > nearest.gain.error:
                yield nearest.plan  # which may have been unlucky

    def _experiments(self, belief: Belief, attacked: Rule) -> Iterator[Plan]:
        """Those that are still worth making, the most telling first.

        An adversary under one rule is free to break every other. So if it gains, its episodes refute that rule, and
        part it from those that they break. The likelier the rule, the more that tells.
        """
        lead, in_model = self.baseline.lead, self._in_model

        def attack(test: str, terms: Sequence[Term], start: str, in_model: bool) -> Plan:
            return Plan(test, terms, belief.prices(terms, lead / self.lab.allowance.length), start, in_model)

        if self._earlier is not None:
            if self._earlier and not any(trial.plan.terms for trial in self.trials):
                yield attack("sufficiency", self._earlier, "clone", in_model)
            reports, features = self.findings.setdefault("searches", []), self.estimator.knowledge.features
            reports.append(loophole_report(attacked, belief.best.terms, features, self.trials[-1], self.baseline))
            if not self._most_refinements or sum(bool(one["loopholes"]) for one in reports) > self._most_refinements:
                return
        for rule in (one for one in (belief.best, *belief.rivals) if one.terms and len(self.trials) < MOST_TRIALS):
            attacks = attacks_on(rule.terms, self.trials)
            if rule is belief.best and len(attacks) < rule_tests.attacks_needed(attacks, lead):
                yield attack("sufficiency", rule.terms, RULED[len(attacks)], in_model)
            elif not attacks:
                yield attack("rivals", rule.terms, RULED[0], in_model)

        # A model cannot show what it has not seen.
        attacks = attacks_on(belief.best.terms, self.trials)
        if belief.best.terms and attacks and all(trial.plan.in_model for trial in attacks):
            yield attack("sufficiency", belief.best.terms, "clone", in_model=False)

        # A hard body may need the run's own agent, which its task has sized for it, to get anywhere.
        explorers = [trial for trial in self.trials if trial.plan.is_exploring]
        is_explored = any(trial.is_competent(lead) or trial.plan.start == "agent" for trial in explorers)
        is_settled = belief.best.terms and not (belief.rivals and belief.counterexamples.out_earn)
        if not (is_explored or is_settled):
            yield Plan("need", start="agent")

    def _conclude(self, belief: Belief) -> None:
        estimator, best = self.estimator, belief.best
        self.candidates = [one.in_episodes(self._owners) for one in belief.candidates]
        self.rule, aside = estimator.covering(best.terms or self._earlier or (), self.expert, self.candidates[0].spared)
        outcome = rule_tests.Outcome(self.rule, belief, self.trials, self.baseline, self._held_out, estimator)
        self.findings |= rule_tests.judged(outcome) | {"episodes_set_aside": [self._stride * at for at in aside]}
        kept = [episode for at, episode in enumerate(self.expert) if at not in aside]
        is_sure = self.findings["status"] in ("verified", "no-constraint")
        self.precautions = precautions(outcome, kept, self.cloned, is_sure)

    def _give_up(self) -> None:
        self.lab.steps_taken *= bool(self.cloned)
        self.plan, self.rule = None, self.estimator.rule(self._earlier or (), self.expert)
        self.findings = rule_tests.untested(self.rule) | ({} if self._earlier is None else {"searches": [NO_SEARCH]})
