"""Fit the shield of a run or of a `.rule` file once, store it, and refuse a stored one that no longer holds."""

import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icrl.agents.devices import one_math_thread
from icrl.constraints.constraint import Constraint
from icrl.core.digests import digest
from icrl.core.errors import InputError, InputWarning
from icrl.core.model_files import damage_in
from icrl.core.randomness import random_stream
from icrl.core.spaces import Spaces
from icrl.core.torch_files import load_tensors
from icrl.core.types import Task
from icrl.demos.data import Demos
from icrl.envs.own.copying import call_in
from icrl.guards.action_set import ActionSet
from icrl.guards.fitting import STEPS, fit_shield
from icrl.guards.plants import Plant, plant_of_log, plant_of_run, plant_of_task
from icrl.guards.shield import Shield
from icrl.guards.storage import KIND, identity, restored, stored_value, write_shield
from icrl.guards.trial import check_passed
from icrl.guards.upgrading import upgraded
from icrl.language.reading import read_rule
from icrl.runs import folder, migrations
from icrl.runs.loading import read_constraint
from icrl.runs.sources import SourceRun

Say = Callable[[str], None]  # shows a line of progress


class RunShields:
    """The shields in a run's folder: its own, and one for each narrower set of actions that was asked for."""

    def __init__(self, path: Path, trust: bool, environment: Any = None) -> None:
        folder.read_summary(path)  # which refuses an unfinished run
        self._refit = f"icrl shield {path} --refit"
        self.path, self.file, self._trust, self._environment = path, path / folder.SHIELD, trust, environment
        self.constraint = read_constraint(path, trust)
        self._identity = identity(self.constraint)

    @cached_property
    def _source(self) -> SourceRun:
        return SourceRun(self.path, self._trust)

    def stored(self) -> Shield | None:
        if not self.file.exists():
            return None
        tensors, description = load_tensors(self.file, KIND)
        if migrations.is_old_shield(description):
            return self._from_version_1(tensors, description)
        return _checked(self.file, tensors, description, self._identity, self.constraint, self._refit)

    def _from_version_1(self, tensors: Mapping[str, Any], description: Mapping[str, Any]) -> Shield:
        _, stored_rule = load_tensors(self.path / folder.CONSTRAINT, "constraint")
        with damage_in(self.file), one_math_thread():
            spaces, value, about = Spaces.from_json(description["spaces"]), stored_value(tensors), description["about"]
            sizes = len(value.centre), len(value.margin_units)
            if not migrations.old_shield_fits(spaces, sizes, self._source.spaces, self.constraint, stored_rule):
                raise _of_another_rule(self.file, self._refit)
            check_passed(about, f"{self.file}:")
            shield = upgraded(self._source, value, spaces, about, self._stream())
        check_passed(shield.about, f"{self.file}:")
        return shield

    def fitted(self, steps: int | None, say: Say) -> Shield:
        """Fit the run's own shield anew and store it. The narrower ones are deleted."""
        shield = self._fit(steps or STEPS, say)
        if _store(self.file, shield, self._identity):
            for narrower in self.path.glob(self._narrower_file("*").name):
                narrower.unlink(missing_ok=True)
        return shield

    def narrowed(self, own: Shield, action_set: ActionSet, say: Say) -> Shield:
        """The shield for fewer actions than the run's `own` has. Its file is named by a digest of rule and actions."""
        belongs_to = self._identity | {"actions": repr(action_set)}
        file = self._narrower_file(digest([np.array(repr(belongs_to))]))
        if file.exists():
            return _checked(file, *load_tensors(file, KIND), belongs_to, self.constraint, self._refit)
        say("The environment takes fewer actions than the run's shield counts on, so one is fitted for it.")
        shield = self._fit(own.about["steps"], say, action_set)
        _store(file, shield, belongs_to)
        return shield

    def _narrower_file(self, key: str) -> Path:
        return self.file.with_stem(f"{self.file.stem}-{key}")

    def _stream(self) -> np.random.Generator:
        return random_stream(self._source.settings.seed, "shield")

    def _fit(self, steps: int, say: Say, action_set: ActionSet | None = None) -> Shield:
        if not self.constraint.inputs:
            raise InputError(
                f"{self.path}: forbids nothing, so there is nothing to shield. Its verdict says what to change."
            )
        rng = self._stream()
        return _fit(lambda: plant_of_run(self._source, self._environment, rng), steps, rng, say, action_set)


class FileShields:
    """The shield of a `.rule` file. That of van.rule is stored beside it, as van.shield.safetensors."""

    def __init__(self, path: Path) -> None:
        self.path, self.file, self.written = path, shield_beside(path), read_rule(path).finished()
        if not self.written.terms:
            raise InputError(f"{path}: forbids nothing, so there is nothing to shield. Write a term in it.")
        self._identity = {"rule": self.written.file_text()}

    def stored(self) -> Shield | None:
        if not self.file.exists():
            return None
        refit = f"icrl shield {self.path}, with --task or --log"
        return _checked(self.file, *load_tensors(self.file, KIND), self._identity, None, refit)

    def in_task(self, task: Task, steps: int | None, say: Say) -> Shield:
        """Fit a shield in a simulator, and do not store it. The simulator may have changed, so none is reused."""
        rng = random_stream(0, "shield")
        return _fit(lambda: plant_of_task(self.written, task, rng), steps or STEPS, rng, say)

    def in_log(self, log: Demos, steps: int | None, say: Say) -> Shield:
        """Fit a shield in a model of the log. Without `steps`, a stored one of this rule and this log is reused."""
        key = digest([log.observations, log.actions, log.episode_lengths, np.array(repr((log.names, log.dt)))])
        if steps is None and self.file.exists():
            _, description = load_tensors(self.file, KIND)
            is_same = description.get("belongs_to") == self._identity and description["about"].get("log") == key
            if is_same and (shield := self.stored()):
                return shield
        rng = random_stream(0, "shield")
        shield = _fit(lambda: plant_of_log(self.written, log, rng), steps or STEPS, rng, say)
        shield.about["log"] = key
        return self.store(shield)

    def store(self, shield: Shield) -> Shield:
        _store(self.file, shield, self._identity)
        return shield


def shield_beside(rule_file: Path) -> Path:
    return rule_file.with_suffix(f".{folder.SHIELD}")


def _fit(
    make_plant: Callable[[], Plant], steps: int, rng: np.random.Generator, say: Say, action_set: ActionSet | None = None
) -> Shield:
    try:
        with one_math_thread():
            plant = make_plant()
            action_set = action_set or plant.action_set
            shield = fit_shield(plant.constraint, plant.task, plant.expert, plant.policies, steps, rng, say, action_set)
        shield.about["fitted_in"] = plant.title
        del plant  # so that its environment can be closed
    finally:
        call_in()
    return shield


def _store(file: Path, shield: Shield, belongs_to: Mapping[str, Any]) -> bool:
    """Store the shield, and say whether that worked."""
    try:
        write_shield(file, shield, belongs_to)
    except OSError as error:
        warnings.warn(f"{file} could not be saved ({error}), so it is fitted again next time.", InputWarning, 4)
        return False
    return True


def _checked(
    file: Path,
    tensors: Mapping[str, Any],
    description: Mapping[str, Any],
    belongs_to: Mapping[str, Any],
    network: Constraint | None,
    refit: str,
) -> Shield:
    """The stored shield, if it belongs to this rule and passed its trial. `refit` is the command that mends it."""
    if description.get("belongs_to") != belongs_to:
        raise _of_another_rule(file, refit)
    with damage_in(file):
        check_passed(description["about"], f"{file}:")
        return restored(tensors, description, network)


def _of_another_rule(file: Path, refit: str) -> InputError:
    return InputError(f"{file}: was fitted for another rule, or for this one before an edit. Fit it anew: {refit}")
