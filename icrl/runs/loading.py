"""Read the constraint of a run or a file. Only a network makes this import torch."""

from pathlib import Path
from typing import Any

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.errors import InputError
from icrl.core.model_files import damage_in, load_arrays
from icrl.core.spaces import Spaces, unescaped
from icrl.core.types import Episode, Metrics
from icrl.demos import files
from icrl.demos.data import Demos
from icrl.language.reading import is_rule_file, read_rule
from icrl.language.specification import CONSTANTS, Specification
from icrl.runs import folder, migrations


def read_constraint(path: Path, trust: bool = False) -> Constraint:
    """Read a run folder, its constraint file, or a `.rule` file.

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
    if (rule := read_if_rule(path)) is not None:
        return rule
    from icrl.runs.networks import read_network

    return read_network(_constraint_file(path), trust)


def _constraint_file(path: Path) -> Path:
    return path / folder.CONSTRAINT if path.is_dir() else path


def read_if_rule(path: Path) -> Rule | None:
    """The rule of a run folder or a constraint file, or None if that holds a network."""
    file = _constraint_file(path)
    _, about = load_arrays(file, "constraint")
    with damage_in(file):
        if about["model"] != Rule.kind:
            return None
        rule = _stored_rule(about, path)
    return _as_edited(rule, path) if (path / folder.LEARNED).is_file() else rule


def _stored_rule(about: dict[str, Any], run: Path) -> Rule:
    rule = Rule(Spaces.from_json(about["spaces"]))
    rule.description = migrations.rule_description(about)
    if migrations.is_old_rule(about):
        _as_if_learned_now(rule, run)
    return rule


def on_its_own_inputs(rule: Specification) -> Rule:
    """A rule without a task. All its inputs are observations: the declared ones, and then the others as they come."""
    used = (name for name in rule.inputs if "*" not in name and name not in CONSTANTS)
    names = tuple(map(unescaped, dict.fromkeys([*rule.declared, *used])))
    return Rule(Spaces(names, (), double=True, dt=rule.step), given=rule)


def _demos_of(run: Path) -> Demos | None:
    return files.load(run / folder.DEMOS) if (run / folder.DEMOS).is_file() else None


def _as_if_learned_now(rule: Rule, run: Path) -> None:
    """Version 1 kept no ranges and no time step with a rule, so they come from the run's demonstrations."""
    demos = _demos_of(run)
    episodes = _episodes(demos)
    migrations.without_poles(rule, episodes)
    if demos is not None:
        rule.note_origin(episodes, demos.units, demos.dt)


def _episodes(demos: Demos | None) -> list[Episode]:
    if demos is None:
        return []
    unused_rewards = demos.split(demos.steps)
    return list(map(Episode, demos.split(demos.observations), demos.split(demos.actions), unused_rewards))


def _as_edited(stored: Rule, run: Path) -> Rule:
    """The run's rule is what its `learned.rule` says, also after someone has corrected that."""
    written = read_rule(run / folder.LEARNED).finished().on(stored.spaces.symbols, "the run")
    if str(written.only(written.terms)) != str(stored):
        return Rule(stored.spaces, episodes=_episodes(_demos_of(run)), given=written)
    if written != stored.specification:
        stored.description = stored.description | {"text": written.file_text()}
    return stored


def current_summary(run: Path, constraint: Constraint | None) -> Metrics:
    """The run's summary, with its rule as that is now. An edited rule loses the status that the learned one had."""
    summary = folder.read_summary(run)
    if not isinstance(constraint, Rule) or summary.get("rule") == str(constraint):
        return summary
    if summary["format_version"] == 1 and not (run / folder.LEARNED).exists():
        return summary | {"rule": str(constraint)}
    verdict = f"Unverified: {constraint}. The run's files were edited after it, so its tests were of another rule."
    return summary | {"rule": str(constraint), "status": "unverified", "verdict": verdict, "alternatives": []}
