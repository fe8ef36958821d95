"""The steps of a run whose constraint is a rule."""

import math
from collections.abc import Iterator
from functools import partial
from typing import cast

from icrl.agents.building import build_agent
from icrl.constraints.constraint import Estimator
from icrl.constraints.likelihood.ftg import PlayEpisodes
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.knowledge import Knowledge, knowledge_of
from icrl.constraints.rules.rule import Rule
from icrl.core.files import write_whole
from icrl.core.randomness import random_stream
from icrl.core.types import Metrics
from icrl.runs import folder, migrations
from icrl.runs.family import Family, take_over
from icrl.runs.given import carried_over, check_given, given_terms, written_rule
from icrl.runs.verdict import status_with_agent
from icrl.runs.writer import RunWriter
from icrl.search.attack_runner import AttackRunner
from icrl.search.rule_search import RuleSearch
from icrl.search.schedule import SearchFirst
from icrl.search.step_budget import SEARCH_SHARE
from icrl.settings import catalog
from icrl.settings.resolve import changed, flatten, with_defaults
from icrl.settings.schema import Settings
from icrl.training.deadline import Deadline
from icrl.training.loop import Loop, Schedule


class RuleFamily(Family):
    """Searches for a rule, or takes one from a file or an earlier run, and trains an agent under it."""

    search_share = SEARCH_SHARE  # of the run's steps, at most
    knowledge: Knowledge  # only where the run infers
    _earlier: Rule | None  # the rule that the run begins with

    def completed_settings(self) -> Settings:
        own = flatten(catalog.entry("default", "rule-search")["settings"])
        return with_defaults(self.setup.settings, self._environment_defaults(experiments=True) | own)

    def prepare(self) -> None:
        setup = self.setup
        settings, spaces = setup.settings, setup.task.spaces
        self._earlier = self._earlier_rule()
        if not setup.infers:
            return
        assert setup.demos is not None
        violating_share = setup.most_violators / max(1, len(setup.expert))
        knowledge = knowledge_of(settings, spaces, violating_share, carried_over(self._earlier))
        check_given(knowledge.given, setup.demos)
        self.knowledge = knowledge.fitted(spaces, setup.expert, (), settings.seed)

    def _earlier_rule(self) -> Rule | None:
        setup = self.setup
        if setup.takes_rule_as_written:
            return written_rule(setup.settings, setup.task)
        earlier = setup.inherited
        if earlier is None and setup.start is not None:
            earlier = setup.start.constraint
        if isinstance(earlier, Rule):
            return earlier
        if setup.inherited is not None:
            raise self._of_another_kind()
        return None

    def notes(self) -> Iterator[str]:
        if self.setup.settings.device == "cuda" and self.setup.infers:
            yield "The rule search runs on the CPU, and only its agent trains on the GPU."

    def schedule(self, loop: Loop, deadline: Deadline) -> Schedule:
        source = self.setup.source
        if self.setup.infers:
            return self._search_first(loop, self.rule_search(deadline))
        if source is not None:
            loop.findings["constraint_confirmed"] = source.summary["constraint_confirmed"]
        loop.constraint = self._earlier
        self._take_over_start(loop)
        return Schedule(loop)

    def rule_search(self, deadline: Deadline | None = None) -> RuleSearch:
        setup = self.setup
        settings, task = setup.settings, setup.task
        seed = int(random_stream(settings.seed, "inference").integers(2**63))
        plain_ppo = changed(settings, {"agent": "ppo-lag", "physics": "mujoco", "device": "cpu", "ppo.compile": False})
        idle_reward = task.idle_reward if settings.ppo.idle_baseline else None
        new_explorer = partial(build_agent, task.spaces, 1, plain_ppo, idle_reward)
        runner = AttackRunner(
            task,
            setup.expert,
            self.knowledge,
            settings.steps,
            seed,
            settings.threads or 1,
            setup.known,
            new_explorer,
            self.search_share,
            deadline=deadline,
        )
        estimator = RuleEstimator(task.spaces, self.knowledge, seed)
        earlier_terms = None if self._earlier is None else self._earlier.found
        most_refinements = settings.refinements if setup.seeks_loopholes else math.inf
        return RuleSearch(runner, estimator, setup.expert, setup.held_out, earlier_terms, most_refinements)

    def _search_first(self, loop: Loop, search: RuleSearch) -> Schedule:
        settings, start = self.setup.settings, self.setup.start

        def start_agent() -> None:
            if start is not None and start.policy is not None:
                take_over(start, loop)
            elif settings.cloning.enabled:
                loop.clone(search.trusted, settings.cloning.coefficient)

        only_reports_loopholes = self.setup.seeks_loopholes and not settings.refinements
        return SearchFirst(loop, search, start_agent, trains=not only_reports_loopholes)

    def estimator(self, player: PlayEpisodes) -> Estimator:
        return RuleEstimator(self.setup.task.spaces, self.knowledge, self.setup.settings.seed)

    def save(self, loop: Loop, writer: RunWriter) -> None:
        setup, rule = self.setup, _rule_of(loop)
        if setup.infers and setup.demos is not None:
            migrations.without_poles(rule, setup.expert)  # for a search that ended under format version 1
            rule.note_origin(setup.expert, setup.demos.units)
        super().save(loop, writer)
        if count := len(loop.findings.get("precautions", ())):
            enforced = cast(Rule, loop.constraint).specification  # whose last terms are the precautions
            write_whole(writer.path / folder.PRECAUTIONS, enforced.only(enforced.terms[-count:]).file_text().encode())

    def conclusion(self, loop: Loop, summary: Metrics) -> Metrics:
        rule = _rule_of(loop)
        conclusion: Metrics = {"rule": str(rule), "given": given_terms(rule, self.setup.expert)}
        if "status" not in summary:  # which a search would have given
            inherited = super().conclusion(loop, summary)
            conclusion = inherited | conclusion | {"status": inherited["status"] or "unverified"}
        return conclusion | {"status": status_with_agent(summary | conclusion)}


class RuleWithoutAgent(RuleFamily):
    """For `--rule-only`: the search has all the steps, and nothing is trained, played or saved after it."""

    search_share = 1.0

    def _search_first(self, loop: Loop, search: RuleSearch) -> Schedule:
        return SearchFirst(loop, search, lambda: None, trains=False)

    def _save_policy(self, loop: Loop, writer: RunWriter) -> None:
        pass

    def task_for_audit(self) -> None:
        return None


def _rule_of(loop: Loop) -> Rule:
    return cast(Rule, loop.result or loop.constraint)
