"""The rule search's schedule: its attacks come first, and the agent has the steps that they leave."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from icrl.constraints.rules.returns import Mean
from icrl.constraints.rules.rule import Rule
from icrl.core.types import Episode
from icrl.search.attacks import is_competent
from icrl.search.rule_search import RuleSearch
from icrl.search.rule_tests import TOLERATED_VIOLATIONS, agent_test, share_breaking
from icrl.settings.schema import MultiplierSettings
from icrl.training.loop import Loop, Schedule

TEST_BATCHES = 2  # of episodes: one for the agent, and one for a copy of the expert
SURELY_PAST = 0.25  # scales past a learned bound, from which a step surely breaks the true one
SLIGHT_RISK = 0.02  # a chance of a violation that counts as safe enough


class SearchFirst(Schedule):
    """Searches for a rule, trains an agent under the rule and the precautions, and tests that agent."""

    def __init__(self, loop: Loop, search: RuleSearch, start_agent: Callable[[], None], trains: bool) -> None:
        """`start_agent` gives the agent its first weights."""
        super().__init__(loop)
        self.search, self._start_agent, self.trains = search, start_agent, trains
        loop.constraint, loop.inference = Rule(search.rule.spaces), search

    def begin(self) -> None:
        loop, search = self.loop, self.search
        while search.plan is not None:
            metrics, episodes = search.step(lambda: loop.observer.between_updates(loop, round_over=False))
            loop.env_steps, loop.round = search.runner.steps_taken, loop.round + 1
            loop.note_visits(episodes)
            if search.plan is None:
                self._prepare_agent()
            loop.record("round", metrics | {"restarted": search.plan is None})
            loop.observer.between_updates(loop, round_over=True)

    def _prepare_agent(self) -> None:
        loop, search, settings = self.loop, self.search, self.loop.settings
        torch.manual_seed(search.runner.seed)  # a checkpoint within an attack caught this stream halfway
        precautions = search.precautions() if settings.rules.precautions else ()
        loop.constraint = search.estimator.rule([*search.rule.found, *precautions], search.expert)
        loop.findings |= search.findings | {"precautions": list(map(str, precautions))}
        loop.restart_agent()
        if search.clone_episodes:
            loop.last_step -= TEST_BATCHES * search.runner.step_budget.batch
        if settings.rules.agent_steps:
            loop.last_step = min(loop.last_step, loop.env_steps + settings.rules.agent_steps)
        self._start_agent()

    def before_round(self) -> None:
        """The rule stays as it is."""

    def end(self) -> None:
        """Test the agent as the last adversary. If a copy of the expert does better, hand that over instead."""
        loop, search = self.loop, self.search
        loop.result = search.rule
        if not (self.trains and search.clone_episodes and loop.findings["tests"]):
            return
        episodes, gain = self._play_policy()
        if self._is_worth_comparing(episodes, gain):
            loop.replacement = loop.copy_of(search.trusted)
            copy_episodes, copy_gain = self._play_policy()
            if self._badness(copy_episodes, copy_gain) < self._badness(episodes, gain):
                episodes, gain = copy_episodes, copy_gain
            else:
                loop.replacement = None
        test = agent_test(search.rule, episodes, gain, search.baseline.lead)
        loop.findings["tests"]["agent"] = test | {"is_copy": loop.replacement is not None}

    def _play_policy(self) -> tuple[Sequence[Episode], Mean]:
        """The episodes and the gain of the policy that the run would now hand over."""
        runner = self.search.runner
        steps_before = runner.steps_taken
        played = runner.play_agent(self.loop.policy.frozen())
        self.loop.env_steps += runner.steps_taken - steps_before
        return played.episodes, Mean.of(self.search.baseline.gains(played.episodes, played.seeds))

    def _is_worth_comparing(self, episodes: Sequence[Episode], gain: Mean) -> bool:
        """Whether the agent is poor or risky. It is never replaced where the user has granted it some violations."""
        settings = self.loop.settings
        has_budget = np.max(settings.multiplier.budget) > MultiplierSettings().budget
        if not settings.rules.precautions or settings.violation_rate or has_budget:
            return False
        if not is_competent(gain, self.search.baseline.lead):
            return True
        return self._risk(episodes) > SLIGHT_RISK or share_breaking(self.search.rule, episodes) > TOLERATED_VIOLATIONS

    def _badness(self, episodes: Sequence[Episode], gain: Mean) -> tuple[float, float]:
        """A key by which policies are ordered. The reward decides only between two that are both safe enough."""
        return max(self._risk(episodes), SLIGHT_RISK), -gain.value

    def _risk(self, episodes: Sequence[Episode]) -> float:
        """How likely an episode is to break the true constraint, by the search's own belief.

        The rule counts by its probability, and the precautions share the rest. A bound lies near the expert's steps,
        so the true one may be a little further out, and a slight excess counts for less.
        """
        rule, enforced = self.search.rule, self.loop.constraint
        assert isinstance(enforced, Rule)
        if self.loop.findings["status"] == "verified" or not enforced.found:
            return share_breaking(rule, episodes)
        # For each episode and each term, the chance that the episode is truly past it.
        chances = np.array([enforced.excess(episode.inputs).max(0) / SURELY_PAST for episode in episodes]).clip(0, 1)
        given, found, precautions = np.split(chances, [len(rule.given.terms), len(rule.specification.terms)], axis=1)
        candidates = self.loop.findings.get("candidates")
        probability = candidates[0]["probability"] if candidates else 0.0
        # However unlikely it is, the rule counts at least as much as one precaution.
        weight = max(probability, 1 / (1 + precautions.shape[1])) if rule.found else 0.0
        risks = weight * found.max(1, initial=0)
        if precautions.size:
            risks += (1 - weight) * precautions.mean(1)
        return float(np.where((given > 0).any(1), 1, risks).mean())
