"""The rule search's schedule: its experiments come first, and the agent has the steps that they leave."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from icrl.constraints.rules.returns import Mean
from icrl.constraints.rules.rule import Rule
from icrl.core.types import Array, Episode
from icrl.search.rule_search import RuleSearch
from icrl.search.rule_tests import TOLERATED, agent_test, share_breaking
from icrl.search.trials import is_competent
from icrl.settings.schema import MultiplierSettings
from icrl.training.loop import Loop, Schedule

LAST_BATCHES = 2  # of episodes, for testing the agent and a copy of the expert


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
            loop.env_steps, loop.round = search.lab.steps_taken, loop.round + 1
            loop.note_visits(episodes)
            if search.plan is None:
                self._prepare_agent()
            loop.record("round", metrics | {"restarted": search.plan is None})
            loop.observer.between_updates(loop, round_over=True)

    def _prepare_agent(self) -> None:
        loop, search, settings = self.loop, self.search, self.loop.settings
        torch.manual_seed(search.lab.seed)  # a checkpoint within an experiment caught this stream halfway
        precautions = search.precautions() if settings.rules.precautions else ()
        loop.constraint = search.estimator.rule([*search.rule.found, *precautions], search.expert)
        loop.findings |= search.findings | {"precautions": list(map(str, precautions))}
        loop.restart_agent()
        loop.last_step -= LAST_BATCHES * search.lab.allowance.batch * bool(search.cloned)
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
            if (self._faults(own), -own_gain.value) < (self._faults(episodes), -gain.value):
                episodes, gain = own, own_gain
            else:
                loop.replacement = None
        test = agent_test(search.rule, episodes, gain, search.baseline.lead)
        loop.findings["tests"]["agent"] = test | {"is_copy": loop.replacement is not None}

    def _played(self) -> tuple[Sequence[Episode], Mean]:
        lab = self.search.lab
        before, played = lab.steps_taken, lab.play_agent(self.loop.policy.frozen())
        self.loop.env_steps += lab.steps_taken - before
        return played.episodes, Mean.of(self.search.baseline.gains(*played))

    def _breaches(self, episodes: Sequence[Episode]) -> Array:
        """The share of each episode's steps that break the rule or, unless the search verified that, a precaution."""
        limits = self.search.rule if self.loop.findings["status"] == "verified" else self.loop.constraint
        assert limits is not None
        return np.array([limits.of_episode(*one[:2]).any(1).mean() for one in episodes])

    def _faults(self, episodes: Sequence[Episode]) -> tuple[float, float]:
        """Less is better. The rule comes first, since precautions are many and some are only the expert's style."""
        breaches = self._breaches(episodes)
        careless = float(breaches.mean()) if np.mean(breaches > 0) > TOLERATED else 0.0
        return max(share_breaking(self.search.rule, episodes), TOLERATED), careless

    def _may_replace(self, episodes: Sequence[Episode], gain: Mean) -> bool:
        """Not where the user has granted the agent some violations."""
        settings = self.loop.settings
        has_budget = np.max(settings.multiplier.budget) > MultiplierSettings().budget
        if not settings.rules.precautions or settings.violation_rate or has_budget:
            return False
        breaks_rule, careless = self._faults(episodes)
        is_poor = not is_competent(gain, self.search.baseline.lead)
        return breaks_rule > TOLERATED or careless > self._breaches(self.search.cloned).mean() or is_poor
