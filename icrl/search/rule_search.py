"""A rule search from its first attack to its findings. It can be stored and resumed between any two attacks."""

from collections.abc import Callable, Iterator, Sequence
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
from icrl.search.attack_runner import AttackRunner
from icrl.search.attacks import Attack, AttackPlan, best_attack
from icrl.search.belief import Belief
from icrl.search.counterexamples import uncontrollable_inputs
from icrl.search.loopholes import NO_SEARCH, loophole_report
from icrl.search.next_terms import NextTermFinder
from icrl.search.planning import AttackPlanner
from icrl.search.precautions import precautions
from icrl.search.rule_tests import SearchOutcome, findings_of, findings_without_attacks, forbidden_steps

MOST_EXPERT_STEPS = 100_000  # in whole episodes, taken evenly


class RuleSearch:
    """Call `step` until `plan` is None. Then `rule` and `findings` hold the result.

    Its state changes only between attacks, so a run that is stopped loses only those under way.
    """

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
        """The search begins with the terms of an `earlier` rule, if any, and adds at most `most_refinements`."""
        self.runner, self.estimator = runner, estimator
        self._held_out, self._earlier, self._most_refinements = held_out, earlier, most_refinements
        self._stride = 1 + step_count(expert) // MOST_EXPERT_STEPS
        self._all_demos, self._demos = expert, expert[:: self._stride]
        self._searched_demos, self._searched_owners = searched_part(self._demos)
        self.rule, self.findings = Rule(runner.task.spaces), Metrics()
        self._outcome: SearchOutcome | None = None
        self.candidates: Sequence[Candidate] = ()  # once it has ended
        self.attacks: list[Attack] = []
        self.clone_episodes: list[Episode] = []
        self._random_episodes: list[Episode] = []
        self.plan: AttackPlan | None = AttackPlan("need", in_model=runner.prefers_model)

    def step(self, watch: Callable[[], None] = lambda: None) -> tuple[Metrics, Sequence[Episode]]:
        """Make the planned attack, and plan the next. Gives the attack's metrics, and the adversary's episodes."""
        plan = self.plan
        assert plan is not None
        if not self.attacks and not self.runner.has_room(2, plan.in_model, with_clone=not self.clone_episodes):
            self._give_up()
            return {"inputs": self.rule.inputs}, []

        self._play_clone()
        following = self.planner.sure_to_follow(plan)
        if following:
            self.runner.run_ahead(len(self.attacks), [plan, *following], self.baseline, watch)
        episodes = self.carry_out(plan, watch)
        attack, attacked = self.attacks[-1], self.estimator.rule(plan.terms, self.expert)

        self.plan = self._first_affordable(self.planner.free_attacks())
        if self.plan is None:
            with np.errstate(all="ignore"):  # a formula may have no value, and an input no spread
                self._report_loopholes(attack, attacked)
                self.plan = following[0] if following else self._revise_rule()
        metrics = {"test": plan.test, "in_model": plan.in_model, "attacked": str(attacked), "gain": attack.gain.value}
        return metrics | {"inputs": self.rule.inputs, "rule": str(self.rule)}, episodes

    def _play_clone(self) -> None:
        """Play the clone and a random agent, once. Every gain is measured against them."""
        if not self.clone_episodes:
            self.clone_episodes, self._random_episodes = self.runner.play_clone(), self.runner.play_at_random()
            self.runner.choose_noise_scale(self.clone_episodes, self.baseline.lead)

    def carry_out(self, plan: AttackPlan, watch: Callable[[], None] = lambda: None) -> list[Episode]:
        """Make an attack, and add it to `attacks`. Gives the adversary's episodes."""
        self._play_clone()
        attacked = self.estimator.rule(plan.terms, self.expert)
        imitated = best_attack(self.attacks).adversary_episodes if plan.start == "adversarial" else []
        by_policy = self.runner.attack(len(self.attacks), plan, self.baseline, imitated, watch)
        episodes = by_policy[0].episodes
        share_broken = float(np.concatenate([forbidden_steps(attacked, episode) for episode in episodes]).mean())
        gains = [self.baseline.gains(played.episodes, played.seeds) for played in by_policy]
        self.attacks.append(Attack.of(plan, share_broken, [played.episodes for played in by_policy], gains))
        return episodes

    def _revise_rule(self) -> AttackPlan | None:
        """Work out the rule anew from all the attacks. Gives the next attack, or concludes if it needs none."""
        belief = Belief(self.finder, self.attacks, self._earlier or ())
        plan = self._first_affordable(self.planner.grow_and_shrink(belief))
        self.rule = self.estimator.rule(belief.terms, self.expert)
        if plan is None:
            self._conclude(belief)
        return plan

    def _first_affordable(self, plans: Iterator[AttackPlan]) -> AttackPlan | None:
        return next((plan for plan in plans if self.runner.has_room(1, plan.in_model)), None)

    def _report_loopholes(self, attack: Attack, attacked: Rule) -> None:
        """Report each attack on an earlier run's rule, or on what that has become."""
        if self._earlier is None:
            return
        attacks_empty_rule = not (self._earlier or attack.plan.terms)
        if attack.plan.test == "sufficiency" or attacks_empty_rule:
            further = self.finder.next_terms(attack.plan.terms, self.attacks).best
            report = loophole_report(attacked, further, self.estimator.knowledge.features, attack, self.baseline)
            self.findings.setdefault("searches", []).append(report)

    def _conclude(self, belief: Belief) -> None:
        self.candidates = [one.in_episodes(self._searched_owners) for one in belief.candidates()]
        self.rule, set_aside = self.estimator.rule_at_coverage(belief.terms, self.expert, self.candidates[0].outliers)
        self._outcome = SearchOutcome(self.rule, belief, self.candidates, self._held_out, self.estimator)
        self.findings |= findings_of(self._outcome) | {"episodes_set_aside": [self._stride * at for at in set_aside]}
        if self._earlier is not None:
            self.findings.setdefault("searches", [NO_SEARCH])

    def _give_up(self) -> None:
        """End without any attack, since the run has too few steps."""
        if not self.clone_episodes:
            self.runner.steps_taken = 0
        self.plan, self.rule = None, self.estimator.rule(self._earlier or (), self.expert)
        self.findings = findings_without_attacks(self.rule)
        if self._earlier is not None:
            self.findings["searches"] = [NO_SEARCH]

    def precautions(self) -> list[Term]:
        """The terms that an agent is to keep beside the rule, once the search has ended."""
        if self._outcome is None:
            return []
        is_verified = self.findings["status"] == "verified"
        choose = partial(precautions, self._outcome, self.trusted[:: self._stride], self.clone_episodes, is_verified)
        with np.errstate(all="ignore"):
            return in_team(self.runner.threads, choose)

    @cached_property
    def expert(self) -> Sequence[Episode]:
        """The demonstrations. If they lack rewards, those are estimated from the simulator's first episodes."""
        has_rewards = not np.isnan(self._demos[0].rewards[0])
        if has_rewards or not self.clone_episodes:
            return self._demos
        played = [*self.clone_episodes, *self._random_episodes]
        return with_estimated_rewards(self.runner.task, self._demos, played, self.runner.seed)

    @property
    def trusted(self) -> list[Episode]:
        """The demonstrations but for those that were set aside as violating. Only these may be imitated."""
        set_aside = self.findings.get("episodes_set_aside", ())
        return [episode for at, episode in enumerate(self._all_demos) if at not in set_aside]

    @cached_property
    def baseline(self) -> ExpertReturn:
        return ExpertReturn(self.expert, self.clone_episodes, self._random_episodes)

    @property
    def planner(self) -> AttackPlanner:
        return AttackPlanner(self.runner, self.attacks, self.baseline, self._most_refinements)

    @cached_property
    def finder(self) -> NextTermFinder:
        """It needs the first two attacks, to know which inputs no action moves."""
        explored = [episode for attack in self.attacks[:2] for episode in attack.episodes]
        is_uncontrollable = uncontrollable_inputs(self.clone_episodes, self._random_episodes, explored)
        names = frozenset(compress(self.rule.spaces.symbols, is_uncontrollable))
        context, seed = self.estimator.context._replace(uncontrollable=names), self.estimator.seed
        return NextTermFinder(
            context, seed, self._searched_demos, self.baseline, self.clone_episodes, self.runner.threads
        )

    @property
    def _stored(self) -> list[Any]:
        """Once it has ended, it stores only the baseline's episodes, which the agent is held against."""
        attacks = [attack.stored(with_episodes=self.plan is not None) for attack in self.attacks]
        plan, played = (None, []) if self.plan is None else (self.plan.stored(), self.runner.played)
        episodes = [packed(self.clone_episodes), packed(self._random_episodes), packed(played)]
        return [attacks, plan, episodes, self.runner.steps_taken, self.runner.noise_scale]

    @_stored.setter
    def _stored(self, stored: list[Any]) -> None:
        attacks, plan, episodes, self.runner.steps_taken, self.runner.noise_scale = stored
        self.attacks = [Attack.restored(attack) for attack in attacks]
        self.plan = AttackPlan.restored(plan) if plan else None
        self.clone_episodes, self._random_episodes, self.runner.played = map(unpacked, episodes)
