"""From names and files to constraints and policies."""

import sys
from pathlib import Path
from typing import Any

from icrl.agents.neural_policy import NeuralPolicy
from icrl.agents.policy import Policy
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.agents.table_policy import TablePolicy
from icrl.constraints.constraint import Constraint
from icrl.constraints.likelihood.classifiers import B2CL, GACL
from icrl.constraints.likelihood.irc import IRC
from icrl.constraints.likelihood.meicrl import MEICRL
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.likelihood.uaicrl import UAICRL
from icrl.constraints.likelihood.vicrl import VICRL
from icrl.constraints.rules.rule import Rule
from icrl.core.errors import InputError, unknown
from icrl.core.model_files import load_module
from icrl.core.spaces import Spaces, unescaped
from icrl.core.types import Episode, Metrics
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.envs.own.sources import imported
from icrl.language.memory import Memory
from icrl.language.reading import is_rule_file, read_rule
from icrl.language.specification import CONSTANTS, Specification
from icrl.runs import folder, migrations
from icrl.settings.schema import ConstraintSettings, PPOSettings

MODELS: dict[str, type[ConstraintModel]] = {model.kind: model for model in (MEICRL, VICRL, UAICRL, IRC, B2CL, GACL)}


def model_class(name: str) -> type[ConstraintModel]:
    """A built-in model, or a user's as `module:Class`."""
    module, colon, attribute = name.rpartition(":")
    if not colon:
        if name.lower() not in MODELS:
            raise InputError(f"{unknown('model', name, MODELS)} For your own, write module:Class.")
        return MODELS[name.lower()]
    found = getattr(imported(module), attribute, None)
    if not (isinstance(found, type) and issubclass(found, ConstraintModel)) or found.loss is ConstraintModel.loss:
        raise InputError(f"'{name}' is not a subclass of icrl.ConstraintModel with a `loss`. Name one that is.")
    return type(attribute, (found,), {"kind": name})  # so that its files name it as it was found


def read_constraint(path: Path, trust: bool = False) -> Constraint:
    """From a run folder, its constraint file, or a `.rule` file.

    Only a user's model that has its own network needs its module, which is not imported without `trust`.
    """
    if is_rule_file(path):
        return on_its_own_inputs(read_rule(path))
    if (path / folder.POLICY).exists() and not (path / folder.CONSTRAINT).exists():
        if (path / folder.SUMMARY).exists() and folder.read_summary(path).get("constraint_inputs") is None:
            raise InputError(
                f"{path}: this run is a baseline and learned no constraint. Train with --method rule-search."
            )
        raise InputError(f"{path / folder.CONSTRAINT}: is missing. Copy the whole run folder.")

    def build(spaces: Spaces, about: dict[str, Any]) -> Constraint:
        if about["model"] == Rule.kind:
            rule = Rule(spaces)
            rule.description = migrations.rule_description(about)
            if migrations.is_old_rule(about):
                _as_if_learned_now(rule, path)
            return rule
        module = str(about["model"]).rpartition(":")[0]
        settings = ConstraintSettings(**about["settings"])
        if module and module not in sys.modules:
            if folder.holds_module(file.parent, module):
                raise InputError(f"{file}: names the module '{module}' beside it, which is not run. Move it elsewhere.")
            if about.get("like") in (*MODELS, "plain"):
                like = MODELS.get(about["like"], ConstraintModel)
                return type("Stored", (like,), {"kind": about["model"]})(spaces, settings)
            if not trust:
                raise InputError(
                    f"{file}: needs the module {module!r}, which is not run unless you ask. "
                    "If you trust it, give --trust, or in Python trust=True, or import it first."
                )
        return model_class(about["model"])(spaces, settings)

    file = path / folder.CONSTRAINT if path.is_dir() else path
    stored = load_module(file, "constraint", build)
    return _as_edited(stored, path) if isinstance(stored, Rule) and (path / folder.LEARNED).is_file() else stored


def on_its_own_inputs(rule: Specification) -> Rule:
    """With no task at hand, all are observations: those that it declares, and then the others as they first come."""
    used = (name for name in rule.inputs if "*" not in name and name not in CONSTANTS)
    names = tuple(map(unescaped, dict.fromkeys([*rule.declared, *used])))
    return Rule(Spaces(names, (), double=True, dt=rule.step), given=rule)


def _demos_of(run: Path) -> Demos | None:
    return files.load(run / folder.DEMOS) if (run / folder.DEMOS).is_file() else None


def _as_if_learned_now(rule: Rule, run: Path) -> None:
    """Version 1 kept no ranges and no time step with a rule, so they come from the run's demonstrations."""
    demos = _demos_of(run)
    migrations.without_poles(rule, episodes := _episodes(demos))
    if demos is not None:
        rule.note_origin(episodes, demos.units, demos.dt)


def _episodes(demos: Demos | None) -> list[Episode]:
    if demos is None:
        return []
    return list(map(Episode, *map(demos.split, (demos.observations, demos.actions, demos.steps))))


def _as_edited(stored: Rule, run: Path) -> Rule:
    """The run's rule is what its `learned.rule` says, also after someone has corrected that."""
    written = read_rule(run / folder.LEARNED).finished().on(stored.spaces.symbols, "the run")
    if str(written.only(written.terms)) != str(stored):
        return Rule(stored.spaces, episodes=_episodes(_demos_of(run)), given=written)
    if written != stored.specification:
        stored.description = stored.description | {"text": written.file_text()}
    return stored


def current_summary(run: Path, constraint: Constraint) -> Metrics:
    """With the rule that is enforced. What the run found out holds only for the rule that it learned."""
    summary = folder.read_summary(run)
    if not isinstance(constraint, Rule) or summary.get("rule") == str(constraint):
        return summary
    if summary["format_version"] == 1 and not (run / folder.LEARNED).exists():
        return summary | {"rule": str(constraint)}
    verdict = f"Unverified: {constraint}. The run's files were edited after it, so its tests were of another rule."
    return summary | {"rule": str(constraint), "status": "unverified", "verdict": verdict, "alternatives": []}


def read_policy(path: Path) -> Policy:
    """From a run folder or its policy file."""
    folder.check_has_agent(path)

    def build(spaces: Spaces, about: dict[str, Any]) -> Policy:
        if "memory" in about:
            memory = Memory.from_json(about.pop("memory"), spaces.symbols)
            return RememberingPolicy(build(memory.added_to(spaces), about), memory, spaces)
        if "settings" not in about:
            return TablePolicy(spaces)
        return NeuralPolicy(spaces, PPOSettings(**about["settings"]), about.get("bounded", False))

    return load_module(path / folder.POLICY if path.is_dir() else path, "policy", build)
