"""The rule search's schedule: its experiments come first, and the agent has the steps that they leave."""

from collections.abc import Callable

import torch

from icrl.search.rule_search import RuleSearch
from icrl.training.loop import Loop, Schedule


class SearchFirst(Schedule):
    def __init__(self, loop: Loop, search: RuleSearch, start_agent: Callable[[], None], trains: bool) -> None:
        """`start_agent` gives the agent its first weights."""
        super().__init__(loop)
        self.search, self._start_agent, self.trains = search, start_agent, trains
        loop.constraint, loop.inference = search.rule, search

    def begin(self) -> None:
        loop, search = self.loop, self.search
        while search.plan is not None:
            metrics, episodes = search.step(lambda: loop.observer.between_updates(loop, round_over=False))
            loop.env_steps, loop.round = search.lab.steps_taken, loop.round + 1
            loop.note_visits(episodes)
            if search.plan is None:
                torch.manual_seed(search.lab.seed)  # a checkpoint within an experiment caught this stream halfway
                loop.constraint, loop.findings = search.rule, loop.findings | search.findings
                loop.restart_agent()
                loop.last_step = min(
                    loop.last_step, loop.env_steps + (loop.settings.rules.agent_steps or loop.last_step)
                )
                self._start_agent()
            loop.record("round", metrics | {"restarted": search.plan is None})
            loop.observer.between_updates(loop, round_over=True)

    def before_round(self) -> None:
        """The rule stays as it is."""
