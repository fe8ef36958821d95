"""Read what a run's settings name: its task, its demonstrations and any earlier runs."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from icrl.agents.agent import Agent
from icrl.agents.building import cost_count, new_agent
from icrl.agents.devices import on_this_machine
from icrl.constraints.known import KnownCosts
from icrl.constraints.rules.rule import Rule
from icrl.core.arguments import as_path
from icrl.core.errors import InputError, InputWarning
from icrl.core.layout import renamed
from icrl.core.types import Episode, Task
from icrl.demos import files
from icrl.demos.data import Demos, ReadingReport
from icrl.envs.own import fitting
from icrl.envs.own.random_play import TRIAL_STEPS, USUAL_HORIZON
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import generated_demos
from icrl.runs import folder
from icrl.runs.folder import Supplied
from icrl.runs.given import is_taken_as_written
from icrl.runs.loading import read_constraint
from icrl.runs.sources import SourceRun, Start, split_held_out
from icrl.settings import catalog
from icrl.settings.resolve import NETWORK_METHOD, changed, check_method_is_named
from icrl.settings.safeguards import USUAL_VIOLATING_SHARE
from icrl.settings.schema import RuleSettings, Settings
from icrl.training.pace import Pace

MAX_NAMES = 256  # of inputs that are taken over from recordings, so that a run's config stays small


class Setup:
    """A run's settings, with everything that they name. This much is the same for every method."""

    def __init__(self, settings: Settings, supplied: Supplied, demos: Demos | None, seeks_loopholes: bool) -> None:
        self.settings, self.supplied = on_this_machine(settings), supplied
        self.task = shifted_task(settings, supplied.environment)
        if "method" not in settings.model_fields_set and self._suits_a_network():
            self.settings = changed(self.settings, {"method": NETWORK_METHOD})
        check_method_is_named(self.settings)
        self.method = catalog.method(self.settings.method)

        self.seeks_loopholes = seeks_loopholes or settings.refinements > 0
        self.takes_rule_as_written = is_taken_as_written(settings, demos)
        is_transfer = settings.source is not None and not self.seeks_loopholes
        self.infers = self.method.cost == "learned" and not is_transfer and not self.takes_rule_as_written

        self.reading = ReadingReport()
        self.demos = self._read_demos(demos)
        for warning in self.reading.warnings:
            warnings.warn(warning, InputWarning, stacklevel=4)
        episodes = [] if self.demos is None else self.demos.episodes(self.task)
        self.expert, self.held_out = split_held_out(episodes, settings.held_out)
        if settings.safeguards.violating_share is None and self.infers:
            share = 0 if settings.demos is None else USUAL_VIOLATING_SHARE
            self.settings = changed(self.settings, {"safeguards.violating_share": share})
        # So many demonstrations may break the constraint. Their share counts the held-out episodes too.
        self.most_violators = int(round((self.settings.safeguards.violating_share or 0) * len(episodes), 6))
        if self.task.opaque is not None:
            self._fit_to_environment(episodes)
        self.pace = Pace.of(self.task, self.settings)

        self.start = None if settings.start_from is None else Start(Path(settings.start_from).expanduser(), self.task)
        if self.start is not None and self.start.policy is not None:
            self.use_units(self.start.policy.spaces.units)
        spaces = self.task.spaces
        self.known = KnownCosts(settings.known_costs, supplied.known_cost, spaces) if settings.known_costs else None
        self.cost_count = cost_count(self.task, self.method) + (self.known.count if self.known else 0)
        has_source_run = settings.source is not None and not self.takes_rule_as_written
        self.source = SourceRun(as_path(str(settings.source)), trust=True) if has_source_run else None
        self.inherited = None if self.source is None else self.source.constraint.moved_to(spaces)

    def new_agent(self, task: Task) -> Agent:
        return new_agent(task, self.cost_count, self.settings)

    def use_units(self, units: tuple[tuple[float, float], ...]) -> None:
        self.task = replace(self.task, spaces=replace(self.task.spaces, units=units))

    def _suits_a_network(self) -> bool:
        """Where no method was named. A formula says little about states that are only numbered."""
        settings, spaces = self.settings, self.task.spaces
        earlier = settings.start_from and Path(settings.start_from).expanduser()
        if earlier and (earlier / folder.CONSTRAINT).exists():
            return not isinstance(read_constraint(earlier, trust=True), Rule)
        asks_for_a_rule = settings.rules != RuleSettings() or settings.rule_file is not None
        return all(spaces.input_levels[: spaces.observation_size]) and not asks_for_a_rule

    def _read_demos(self, given: Demos | None) -> Demos | None:
        settings = self.settings
        if given is not None:
            self.reading.warnings += given.order_warnings(self.task.spaces)
            return given.matched_to(self.task)
        if settings.demos is not None:
            path = Path(settings.demos).expanduser()
            # In a run's own copy, the columns already have their roles.
            is_copy = path.name == folder.DEMOS and path.with_name(folder.CONFIG).exists()
            demos, self.reading = files.read(path, self.task, files.GUESSED if is_copy else settings.columns)
            return demos
        if not self.infers:
            return None
        if catalog.is_generated(settings.task):
            return generated_demos(settings.task)
        if catalog.is_map(settings.task) or self.task.opaque is not None:
            raise InputError(
                f"{settings.task}: has no packaged demonstrations. Give --demos, or record some with `icrl expert`."
            )
        return files.load(files.packaged(settings.task), self.task)

    def _fit_to_environment(self, episodes: Sequence[Episode]) -> None:
        """Complete a user's task from the demonstrations. What is found also goes into the run's config."""
        task, found = self.task, dict[str, Any]()
        assert task.opaque is not None
        if (task.opaque.trial_steps or TRIAL_STEPS[0]) < TRIAL_STEPS[0]:
            found["env.trial_steps"] = task.opaque.trial_steps  # a slow simulator got fewer, which changes results
        if self.demos is not None and len(task.spaces.input_names) <= MAX_NAMES:
            found["env.observation_names"], found["env.action_names"] = self.demos.names
            task = replace(task, spaces=renamed(task.spaces, *self.demos.names))
        if self.demos is not None and task.spaces.dt is None and self.demos.dt is not None:
            found["env.dt"] = self.demos.dt
            task = replace(task, spaces=replace(task.spaces, dt=self.demos.dt))
        if self.settings.env.horizon is None and task.horizon == USUAL_HORIZON:
            task = replace(task, horizon=max([USUAL_HORIZON, *(len(episode.rewards) for episode in episodes)]))
        task = replace(task, spaces=replace(task.spaces, double=fitting.is_far(task, episodes)))
        self.task, self.settings = task, changed(self.settings, found | {"env.horizon": task.horizon})
        self.use_units(fitting.units(task, episodes))
