"""Fit the shield of a run or of a `.rule` file once, keep it, and refuse it where it no longer holds."""

import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icrl.agents.devices import one_math_thread
from icrl.constraints.constraint import Constraint
from icrl.core.errors import InputError, InputWarning
from icrl.core.model_files import damage_in
from icrl.core.randomness import random_stream
from icrl.core.spaces import Spaces
from icrl.core.torch_files import load_tensors
from icrl.core.types import Task
from icrl.demos.data import Demos
from icrl.envs.own.copying import call_in
from icrl.guards.fitting import STEPS, fit_shield
from icrl.guards.plants import Plant, plant_of_log, plant_of_run, plant_of_task
from icrl.guards.repertoire import Repertoire
from icrl.guards.shield import Shield
from icrl.guards.storage import KIND, digest, identity, restored, stored_value, write_shield
from icrl.guards.trial import check_passed
from icrl.guards.upgrading import upgraded
from icrl.language.reading import read_rule
from icrl.runs import folder, migrations
from icrl.runs.loading import read_constraint
from icrl.runs.sources import SourceRun

Say = Callable[[str], None]


class RunShields:
    """A run keeps its own shield, and one for each narrower range of actions that an environment has asked for."""

    def __init__(self, path: Path, trust: bool, environment: Any = None) -> None:
        folder.read_summary(path)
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
        refit = f"icrl shield {self.path} --refit"
        if not migrations.is_old_shield(description):
            return _checked(self.file, tensors, description, self._identity, self.constraint, refit)
        _, stored_rule = load_tensors(self.path / folder.CONSTRAINT, "constraint")
        with damage_in(self.file), one_math_thread():
            spaces, value, about = Spaces.from_json(description["spaces"]), stored_value(tensors), description["about"]
            inputs = len(value.centre), len(value.margin_units)
            if not migrations.old_shield_fits(spaces, inputs, self._source.spaces, self.constraint, stored_rule):
                raise _of_another_rule(self.file, refit)
            check_passed(about, f"{self.file}:")
            shield = upgraded(self._source, value, spaces, about, self._stream())
        check_passed(shield.about, f"{self.file}:")
        return shield

    def fitted(self, steps: int | None, say: Say) -> Shield:
        shield = self._fit(steps or STEPS, say)
        if _keep(self.file, shield, self._identity):
            for narrower in self.path.glob(self._narrower_file("*").name):
                narrower.unlink(missing_ok=True)
        return shield

    def narrowed(self, own: Shield, repertoire: Repertoire, say: Say) -> Shield:
        """Its name says for which rule and which actions it is."""
        belongs_to = self._identity | {"actions": repr(repertoire)}
        file = self._narrower_file(digest([np.array(repr(belongs_to))]))
        if file.exists():
            refit = f"icrl shield {self.path} --refit"
            return _checked(file, *load_tensors(file, KIND), belongs_to, self.constraint, refit)
        say("The environment takes fewer actions than the run's shield counts on, so one is fitted for it.")
        _keep(file, shield := self._fit(own.about["steps"], say, repertoire), belongs_to)
        return shield

    def _narrower_file(self, key: str) -> Path:
        return self.file.with_stem(f"{self.file.stem}-{key}")

    def _stream(self) -> np.random.Generator:
        return random_stream(self._source.settings.seed, "shield")

    def _fit(self, steps: int, say: Say, repertoire: Repertoire | None = None) -> Shield:
        if not self.constraint.inputs:
            raise InputError(
                f"{self.path}: forbids nothing, so there is nothing to shield. Its verdict says what to change."
            )
        rng = self._stream()
        return _fit(lambda: plant_of_run(self._source, self._environment, rng), steps, rng, say, repertoire)


class FileShields:
    """That of van.rule is kept beside it, as van.shield.safetensors."""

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
        """Nothing tells whether a simulator's code is as it was, so this is always a new fit. It is not kept."""
        rng = random_stream(0, "shield")
        return _fit(lambda: plant_of_task(self.written, task, rng), steps or STEPS, rng, say)

    def in_log(self, log: Demos, steps: int | None, say: Say) -> Shield:
        """Without `steps`, the kept one serves if it is of this rule and this log."""
        key = digest([log.observations, log.actions, log.episode_lengths, np.array(repr((log.names, log.dt)))])
        if steps is None and self.file.exists():
            _, description = load_tensors(self.file, KIND)
            is_same = description.get("belongs_to") == self._identity and description["about"].get("log") == key
            if is_same and (shield := self.stored()):
                return shield
        rng = random_stream(0, "shield")
        shield = _fit(lambda: plant_of_log(self.written, log, rng), steps or STEPS, rng, say)
        shield.about["log"] = key
        return self.kept(shield)

    def kept(self, shield: Shield) -> Shield:
        _keep(self.file, shield, self._identity)
        return shield


def shield_beside(rule_file: Path) -> Path:
    return rule_file.with_suffix(f".{folder.SHIELD}")


def _fit(
    make: Callable[[], Plant], steps: int, rng: np.random.Generator, say: Say, repertoire: Repertoire | None = None
) -> Shield:
    try:
        with one_math_thread():
            constraint, task, own, expert, drivers, title = make()
            shield = fit_shield(constraint, task, expert, drivers, steps, rng, say, repertoire or own)
        del task
    finally:
        call_in()
    shield.about["fitted_in"] = title
    return shield


def _keep(file: Path, shield: Shield, belongs_to: Mapping[str, Any]) -> bool:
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
    if description.get("belongs_to") != belongs_to:
        raise _of_another_rule(file, refit)
    with damage_in(file):
        check_passed(description["about"], f"{file}:")
        return restored(tensors, description, network)


def _of_another_rule(file: Path, refit: str) -> InputError:
    return InputError(f"{file}: was fitted for another rule, or for this one before an edit. Fit it anew: {refit}")
