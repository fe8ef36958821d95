"""Run a method by its name: one of icrl's, a baseline, or a user's function."""

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from icrl.api.inferring import settings_of
from icrl.api.loading import load_constraint, load_policy
from icrl.api.training import train
from icrl.benchmarking import baselines
from icrl.benchmarking.evidence import ADVERSARIES, BAD, EVIDENCE, SIMULATOR, Answer, Evidence
from icrl.constraints.rules.rule import Rule
from icrl.core.errors import InputError, unknown
from icrl.envs.own.sources import named_object
from icrl.logs.choosing import inference_for
from icrl.logs.inputs import read_logs
from icrl.runs.folder import has_agent
from icrl.settings import catalog
from icrl.settings.resolve import resolve

BASELINES: dict[str, Callable[[Evidence], Any]] = {
    "extremes": baselines.extremes,
    "tree": baselines.tree,
    "clone": baselines.clone,
}


class BenchmarkMethod(NamedTuple):
    """A method, with the kind of evidence and the settings that it is run with."""

    name: str  # as the user gave it
    evidence: str
    overrides: Mapping[str, Any]

    @property
    def label(self) -> str:
        """Its name in the table, which includes its evidence and its settings."""
        name = catalog.method(self.name).name if catalog.is_yaml(self.name) else self.name
        return " ".join(
            [f"{name}/{self.evidence}", *(f"{key}={value}" for key, value in sorted(self.overrides.items()))]
        )

    def check(self) -> None:
        """Refuse any bad input, before a task is run."""
        if self.evidence not in EVIDENCE:
            raise unknown("evidence", self.evidence, EVIDENCE)
        if self._function() is not None:
            needs_others = self.name == "tree"
            if self.overrides:
                raise InputError(f"'{self.name}' is a function, which takes no settings. Leave out --set.")
        else:
            parts = catalog.method(self.name)
            if parts.cost != "learned":
                raise InputError(f"method '{parts.name}' learns no constraint. Choose another.")
            needs_others = parts.estimator != "rules" and self.evidence != SIMULATOR
            resolve(None, self.overrides, method=self.name, task=catalog.LOGS_ALONE)
        if needs_others and self.evidence not in (BAD, ADVERSARIES):
            raise InputError(f"'{self.name}' needs episodes to learn against. Give --evidence bad or adversaries.")

    def answer(self, evidence: Evidence) -> Answer:
        built_in = self._trained if evidence.environment else self._inferred
        given = (self._function() or built_in)(evidence)
        answer = given if isinstance(given, Answer) else Answer(given)
        if answer.constraint is None and answer.agent is None:
            raise InputError(f"'{self.name}' gave nothing. Return a rule's text, a constraint or an icrl.Answer.")
        if isinstance(answer.constraint, Rule):
            return answer._replace(constraint=str(answer.constraint))
        return answer

    def _function(self) -> Callable[[Evidence], Any] | None:
        """Return the baseline or the user's function that the name stands for, or None for a method of icrl's."""
        if self.name in BASELINES:
            return BASELINES[self.name]
        if catalog.is_yaml(self.name) or ":" not in self.name:
            return None
        if not callable(function := named_object(self.name)):
            raise InputError(f"'{self.name}' names no function. Write module:function.")
        return function

    def _trained(self, evidence: Evidence) -> Answer:
        with TemporaryDirectory() as folder:
            options: dict[str, Any] = {"overrides": self.overrides, "threads": 1, "progress": False}
            run = train(evidence.vector_environment, self.name, demos=evidence.good, out=Path(folder), **options)
            agent = load_policy(run) if has_agent(run.path) else None
            status, steps = run.summary["status"], run.summary["env_steps"]
            return Answer(load_constraint(run), agent, status, steps, run.summary.get("candidates", ()))

    def _inferred(self, evidence: Evidence) -> Answer:
        """Infer as `icrl infer` does, without its files and its picture."""
        settings = settings_of(None, self.overrides, method=self.name, threads=1)
        logs = read_logs(evidence.good, evidence.bad, evidence.adversaries, settings)
        constraint, findings = inference_for(logs, settings, lambda metrics, done: None).answer()
        return Answer(constraint, status=findings.get("status"), candidates=findings.get("candidates", ()))
