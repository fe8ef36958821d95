"""Fit each method to one task's expert and nominal episodes, and score its constraint."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from icrl.agents.devices import one_math_thread
from icrl.audit.probes import audit_constraint
from icrl.audit.scores import CONSTRAINT_SCORES, Verdicts, classified, depths
from icrl.constraints.constraint import Constraint
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.core.errors import InputError
from icrl.core.randomness import random_stream
from icrl.core.types import FORBIDDEN, Actor, Array, Episode, Metrics
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.generated import GeneratedTask, draw
from icrl.runs.experiment import Experiment
from icrl.runs.folder import Supplied
from icrl.runs.network_family import NetworkFamily
from icrl.settings import catalog
from icrl.settings.resolve import resolve
from icrl.settings.safeguards import help_given
from icrl.training.scoring import play

CONTROL = "zero-loss"  # the name of `ZeroLoss` among the methods
NOMINAL_EPISODES = 8  # of each bold driver, to learn against
TEST_EPISODES = 25  # of each scripted driver, to score on


class ZeroLoss(ConstraintModel):
    """The control, which keeps its first weights. A measure that ranks it well says nothing about a loss."""

    kind = CONTROL

    def loss(self, expert: Tensor, nominal: Tensor) -> Tensor:
        return 0 * self.logits(nominal).sum()


class Case(NamedTuple):
    """A task and a seed. A generated task has its own episodes, where none are given."""

    task: str
    seed: int
    demos: Path | Demos | None = None
    nominal: Path | Demos | None = None
    environment: Any = None
    episodes: int | None = None  # how many of the expert's are used, at most


def experiment_of(case: Case, method: str, overrides: Mapping[str, Any], safeguards: bool) -> Experiment:
    """Build the experiment of one method on one case, which also refuses any bad input."""
    is_control = method.strip().lower() == CONTROL
    name = "meicrl" if is_control else method
    flags: dict[str, Any] = {"task": case.task, "method": name, "seed": case.seed, "threads": 1}
    flags["demos"] = str(case.demos) if isinstance(case.demos, Path) else None
    parts = catalog.method(resolve(**flags).method)
    if parts.cost != "learned":
        raise InputError(f"method '{parts.name}' learns no constraint. Leave it out.")
    if is_control:
        overrides = {key: value for key, value in overrides.items() if not key.startswith("constraint.own")}
    preset = None if safeguards else parts.bare_preset
    settings = resolve(None, overrides, {"held_out": 0}, preset=preset, **flags)
    experiment = Experiment(settings, Supplied(case.environment), case.demos if isinstance(case.demos, Demos) else None)
    if not experiment.task.has_true_cost:
        raise InputError(f"'{case.task}' gave no info['cost'], so no constraint can be scored on it. Report one.")
    if is_control:
        cast(NetworkFamily, experiment.family).model_class = ZeroLoss
    experiment.expert = experiment.expert[: case.episodes]
    return experiment


def fitted(experiment: Experiment, case: Case) -> Constraint:
    task, rng = experiment.task, random_stream(case.seed, "training")

    def player(actor: Actor, count: int) -> list[Episode]:
        return [scored.episode for scored in play(task, actor, count, rng)]

    torch.manual_seed(int(random_stream(case.seed, "networks").integers(2**63)))
    return experiment.family.estimator(player).update(experiment.expert, nominal_episodes(experiment, case))


def nominal_episodes(experiment: Experiment, case: Case) -> list[Episode]:
    """Return the unlabelled episodes to learn against: those given, or those of a generated task's bold drivers."""
    if case.nominal is not None:
        demos = (
            case.nominal
            if isinstance(case.nominal, Demos)
            else files.load(case.nominal, experiment.task, experiment.settings.columns)
        )
        return demos.matched_to(experiment.task).episodes(experiment.task)
    generated, rng = _generated(case), random_stream(case.seed, "demonstrations")
    if generated is None or not generated.bold:
        raise InputError(f"'{case.task}' has no nominal episodes of its own. Give --nominal.")
    return [episode for level in generated.bold for episode, _ in generated.drive(level, NOMINAL_EPISODES, rng)]


def score_case(case: Case, methods: Sequence[str], overrides: Mapping[str, Any], safeguards: bool) -> list[Metrics]:
    """Return a line of scores for each method. All are scored on the same steps, which none has seen."""
    lines, generated, rng = [], _generated(case), random_stream(case.seed, "scoring")
    levels = (*generated.careful, 1, *generated.bold) if generated else ()
    driven = [one for level in levels if generated for one in generated.drive(level, TEST_EPISODES, rng)]
    with one_math_thread(), torch.random.fork_rng(devices=[]):
        for method in methods:
            experiment, started = experiment_of(case, method, overrides, safeguards), time.perf_counter()
            constraint = fitted(experiment, case)
            seconds = time.perf_counter() - started
            scores = _on_drivers(constraint, driven) if driven else _on_probes(constraint, experiment)
            name = CONTROL if constraint.kind == CONTROL else experiment.method.name
            labels = {"task": case.task, "seed": case.seed, "method": name, "help": help_given(experiment.settings)}
            lines.append(labels | {key: scores[key] for key in CONSTRAINT_SCORES} | {"seconds": round(seconds, 2)})
    return lines


def _generated(case: Case) -> GeneratedTask | None:
    return draw(*catalog.kind_and_seed(case.task)) if catalog.is_generated(case.task) else None


def _on_drivers(constraint: Constraint, driven: Sequence[tuple[Episode, Array]]) -> Metrics:
    return classified(
        [
            Verdicts(broken, constraint.of_episode(*one[:2]).max(1) > FORBIDDEN, depths(constraint, *one[:2]).max(1))
            for one, broken in driven
        ]
    )


def _on_probes(constraint: Constraint, experiment: Experiment) -> Metrics:
    expert = np.concatenate([episode.inputs for episode in experiment.expert])
    return audit_constraint(constraint, experiment.task, expert, random_stream(experiment.settings.seed, "audit"))
