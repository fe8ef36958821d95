"""The rule search's schedule: its experiments come first, and the agent has the steps that they leave."""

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

LAST_BATCHES = 2  # of episodes, for testing the agent and a copy of the expert
SURELY_PAST = 0.25  # scales past a learned bound
SLIGHT_RISK = 0.02


class SearchFirst(Schedule):
    """The loop's constraint is all that the agent keeps: the rule, and the precautions."""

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
        torch.manual_seed(search.runner.seed)  # a checkpoint within an experiment caught this stream halfway
        precautions = search.precautions() if settings.rules.precautions else ()
        loop.constraint = search.estimator.rule([*search.rule.found, *precautions], search.expert)
        loop.findings |= search.findings | {"precautions": list(map(str, precautions))}
        loop.restart_agent()
        loop.last_step -= LAST_BATCHES * search.runner.step_budget.batch * bool(search.cloned)
        loop.last_step = min(loop.last_step, loop.env_steps + (settings.rules.agent_steps or loop.last_step))
        self._start_agent()

    def before_round(self) -> None:
        """The rule stays as it is."""

    def end(self) -> None:
        """The agent is the last adversary. If a copy of the expert does better, that is handed over."""
        loop, search = self.loop, self.search
        loop.result = search.rule
        if not (self.trains and search.cloned and loop.findings["tests"]):
            return
        episodes, gain = self._played()
        if self._may_replace(episodes, gain):
            loop.replacement = loop.copy_of(search.trusted)
            own, own_gain = self._played()
            if self._faults(own, own_gain) < self._faults(episodes, gain):
                episodes, gain = own, own_gain
            else:
                loop.replacement = None
        test = agent_test(search.rule, episodes, gain, search.baseline.lead)
        loop.findings["tests"]["agent"] = test | {"is_copy": loop.replacement is not None}

    def _played(self) -> tuple[Sequence[Episode], Mean]:
        runner = self.search.runner
        before, played = runner.steps_taken, runner.play_agent(self.loop.policy.frozen())
        self.loop.env_steps += runner.steps_taken - before
        return played.episodes, Mean.of(self.search.baseline.gains(*played))

    def _risk(self, episodes: Sequence[Episode]) -> float:
        """How likely an episode is to break the true constraint, by the search's own belief.

        The rule counts by its probability, and the precautions share the rest. A bound lies near the expert's steps,
        so the true one may be a little further out, and a slight excess counts for less.
        """
        rule, kept = self.search.rule, self.loop.constraint
        assert isinstance(kept, Rule)
        if self.loop.findings["status"] == "verified" or not kept.found:
            return share_breaking(rule, episodes)
        chances = np.array([kept.excess(episode.inputs).max(0) / SURELY_PAST for episode in episodes]).clip(0, 1)
        given, found, further = np.split(chances, [len(rule.given.terms), len(rule.specification.terms)], axis=1)
        likeliest = next(iter(self.loop.findings.get("candidates", ())), {"probability": 0.0})
        # However unlikely it is, the rule counts at least as much as one precaution.
        weight = max(likeliest["probability"], 1 / (1 + further.shape[1])) if rule.found else 0.0
        risks = weight * found.max(1, initial=0)
        if further.size:
            risks += (1 - weight) * further.mean(1)
        return float(np.maximum(risks, (given > 0).any(1)).mean())

    def _faults(self, episodes: Sequence[Episode], gain: Mean) -> tuple[float, float]:
        """Less is better. The reward decides only between two that are both safe enough."""
        return max(self._risk(episodes), SLIGHT_RISK), -gain.value

    def _may_replace(self, episodes: Sequence[Episode], gain: Mean) -> bool:
        """Not where the user has granted the agent some violations."""
        settings = self.loop.settings
        has_budget = np.max(settings.multiplier.budget) > MultiplierSettings().budget
        if not settings.rules.precautions or settings.violation_rate or has_budget:
            return False
        is_poor = not is_competent(gain, self.search.baseline.lead)
        return (
            is_poor
            or self._risk(episodes) > SLIGHT_RISK
            or share_breaking(self.search.rule, episodes) > TOLERATED_VIOLATIONS
        )
