"""Layer the defaults, the task, the method, a preset, a user's file and the overrides into validated settings."""

import os
import re
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from icrl.core.errors import InputError, unknown
from icrl.settings import catalog, enforcement
from icrl.settings.fields import Section, plain_key, requirement
from icrl.settings.own_keys import OWN, with_own_types
from icrl.settings.schema import Settings
from icrl.settings.workload import workload
from icrl.settings.yaml_input import read_config

MAX_ROLLOUT = 2**24  # steps; more would not fit in memory
LONG_RUN = 4_000_000  # steps, from which a task's `long` settings apply
SAC_STEP_SHARE = 0.2  # of a task's default steps, since SAC learns from each step many times
SAC_IRC_WEIGHT = 0.15  # at 1, relabelling the replay teaches SAC to stay where it starts
DEFAULT_GRID = "grid-1"  # the task whose settings a user's map starts from
NETWORK_METHOD = "meicrl"  # the default where a formula does not suit the task
NETWORK_PRESETS = ("paper", "unguarded")
NETWORK_SECTIONS = ("constraint.", "flow.", "safeguards.")
# The keys in those sections that the rule search reads too.
SHARED_KEYS = ("constraint.inputs", "constraint.task_inputs", "constraint.soft", "safeguards.violating_share")
# The text of any other setting is put in lower case.
CASE_SENSITIVE_KEYS = (
    "rules.features",
    "demos",
    "columns.sheet",
    "logs.bad",
    "logs.reward",
    "logs.others",
    "source",
    "start_from",
    "rule_file",
    "known_costs",
    "wandb.project",
    "wandb.entity",
    "wandb.group",
)
SCIENTIFIC_NUMBER = re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+")  # such as 1e-3, which YAML reads as text


def resolve(
    config: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    inherited: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Settings:
    """Later layers win: task, method, preset, `inherited`, `config`, `overrides`, then the flags that are not None."""
    requested = {} if config is None else flatten(read_config(Path(config).expanduser(), will_run=True), f"{config}: ")
    requested |= flatten(overrides or {})
    flags["wandb.mode"] = flags.pop("wandb", None)
    requested |= flatten({key: value for key, value in flags.items() if value is not None})

    # What is chosen, by the user or by an earlier run, wins over every default.
    inherited = flatten(inherited or {})
    chosen = enforcement.implied_by_inherited(inherited) | inherited | requested
    chosen |= enforcement.implied_by_request(_validate(chosen), requested)
    without_defaults = _validate(chosen)

    has_task_file = not (catalog.is_environment(without_defaults.task) or catalog.is_generated(without_defaults.task))
    task_files = [catalog.entry("task", task) for task in _lineage(without_defaults.task)] if has_task_file else []
    task_methods = [file["method"] for file in task_files if "method" in file]
    if task_methods and "method" not in chosen:
        chosen["method"] = task_methods[-1]
        without_defaults = _validate(chosen)

    method_defaults = flatten(catalog.method(without_defaults.method).settings)
    preset_defaults = _preset_defaults(without_defaults)
    defaults = _merged([file.get("settings", {}) for file in task_files]) | method_defaults
    if chosen.get("agent", "exact") == "exact":
        defaults |= _merged([file.get("exact_agent", {}) for file in task_files])
    defaults |= preset_defaults
    chosen = with_own_types(chosen, method_defaults)
    if not has_task_file:
        return _validate(defaults | chosen)  # the other defaults follow once the environment has been measured

    aim = flatten(task_files[-1].get("aim", {}))
    defaults |= enforcement.implied_by_task(
        aim, _validate(defaults | chosen), method_defaults | preset_defaults | chosen
    )
    if without_defaults.preset is None and _takes_long_settings(_validate(defaults | chosen)):
        defaults |= flatten(task_files[-1].get("long", {}))
    return _finished(defaults, chosen)


def with_defaults(settings: Settings, defaults: Mapping[str, Any]) -> Settings:
    """Put one more layer under all that `resolve` was given."""
    return _finished(flatten(defaults), _given(settings))


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Put one more layer on top."""
    return _validate(_given(settings) | flatten(changes))


def column_flags(columns: Mapping[str, Any] | None) -> dict[str, Any]:
    return {f"columns.{role}": value for role, value in (columns or {}).items()}


def check_method_is_named(settings: Settings) -> None:
    """Refuse a network's settings where no method is named, since the default rule search would ignore them."""
    if "method" in settings.model_fields_set:
        return
    ignored = [f"'{key}'" for key in _given(settings) if key.startswith(NETWORK_SECTIONS) and key not in SHARED_KEYS]
    if settings.preset in NETWORK_PRESETS:
        ignored.insert(0, f"preset '{settings.preset}'")
    if ignored:
        raise InputError(
            f"{ignored[0]} is for a method that learns a network, and no method is named. "
            f"Add --method {NETWORK_METHOD}, or another from `icrl list`."
        )


def keys(section: type[Section] = Settings, prefix: str = "") -> Iterator[str]:
    """Yield the dotted name of every setting."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def flatten(tree: Mapping[str, Any], source: str = "", prefix: str = "") -> dict[str, Any]:
    """Give nested settings by their dotted names. An unknown key is an error, whose message begins with `source`."""
    known = list(keys())
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        key = prefix + plain_key(name)
        section_keys = [other for other in known if other.startswith(f"{key}.")]
        if (section_keys or key == OWN) and isinstance(value, Mapping | None):
            found = flatten(value or {}, source, f"{key}.")
        elif key.startswith(f"{OWN}."):
            is_number = isinstance(value, str) and SCIENTIFIC_NUMBER.fullmatch(value)
            found = {key: float(value) if is_number else value}
        elif key in known:
            found = {key: _normalised(key, value)}
        elif section_keys:
            raise InputError(f"{source}'{key}' is a section. Set one of its keys, such as '{section_keys[0]}'.")
        else:
            same_name = [other for other in known if other.endswith(f".{key}")]
            raise InputError(f"{source}{unknown('key', key, same_name or known)}")
        if repeated := flat.keys() & found.keys():
            raise InputError(f"{source}'{min(repeated)}' is set twice. Keep one.")
        flat |= found
    return flat


def _given(settings: Settings) -> dict[str, Any]:
    """The settings that some layer has set, as opposed to the schema's own defaults."""
    return flatten(settings.model_dump(exclude_unset=True))


def _merged(layers: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in flatten(layer).items()}


def _lineage(task: str) -> list[str]:
    """List the tasks whose settings this one starts from, and then the task itself."""
    if catalog.is_map(task):
        return _lineage(DEFAULT_GRID)
    parent = catalog.entry("task", task).get("like")
    return [*_lineage(parent), task] if parent else [task]


def _preset_defaults(settings: Settings) -> dict[str, Any]:
    """Merge the preset's settings for all runs, for this task, and for this method, in that order."""
    if settings.preset is None:
        return {}
    preset = catalog.entry("preset", settings.preset)
    if "tasks" not in preset:
        return flatten(preset["settings"])
    if settings.task not in preset["tasks"]:
        raise InputError(
            f"preset '{settings.preset}' has no settings for '{settings.task}'. "
            f"Leave it out, or use one of: {', '.join(preset['tasks'])}."
        )
    for_tasks = [preset["tasks"][task] for task in _lineage(settings.task)]
    for_method = [part.pop("methods", {}).get(settings.method, {}) for part in (preset, *for_tasks)]
    return _merged([preset["settings"], *for_tasks, *for_method])


def _takes_long_settings(settings: Settings) -> bool:
    """They make few and large gradient steps: too few for an agent that restarts at random under a network."""
    restarts_at_random = catalog.method(settings.method).model is not None and not settings.cloning.enabled
    return settings.steps >= LONG_RUN and not restarts_at_random


def _finished(defaults: dict[str, Any], chosen: dict[str, Any]) -> Settings:
    """Join the two layers, add SAC's own defaults, and check the sizes against each other."""
    settings = _validate(defaults | chosen)
    if settings.agent == "sb3-sac" and "steps" not in chosen:
        settings = changed(settings, {"steps": int(SAC_STEP_SHARE * settings.steps)})
    if settings.agent == "sb3-sac" and settings.method == "irc" and "penalty.weight" not in defaults | chosen:
        settings = changed(settings, {"penalty.weight": SAC_IRC_WEIGHT})
    _check_rollout_size(settings)
    return settings


def _normalised(key: str, value: Any) -> Any:
    """Strip a text and put it in lower case, unless it is a path or a name whose case matters."""
    if not isinstance(value, str | os.PathLike) or key in CASE_SENSITIVE_KEYS:
        return value
    text = os.fspath(value)
    if key == "method" and catalog.is_yaml(text):
        return text
    return catalog.task_name(text) if key == "task" else text.strip().lower()


def _validate(flat: Mapping[str, Any]) -> Settings:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".", 2)
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    try:
        return Settings(**tree)
    except ValidationError as error:
        fault = error.errors()[0]
        location = ".".join(map(str, fault["loc"]))  # it may go on past the key, to an item of its value
        key = next(key for key in (*flat, *keys()) if f"{location}.".startswith(f"{key}."))
        if key not in flat:
            raise InputError(f"'{key}' is missing. Give one of the names from `icrl list`.") from None
        raise InputError(f"bad value {reprlib.repr(flat[key])} for '{key}'. {requirement(error)}.") from None


def _check_rollout_size(settings: Settings) -> None:
    size = settings.ppo.envs * settings.ppo.rollout_steps
    if size > MAX_ROLLOUT:
        raise InputError(f"ppo.envs x ppo.rollout_steps is {size:,}, over the limit of {MAX_ROLLOUT:,}. Lower either.")
    if settings.steps < workload(settings).fewest_steps:
        raise InputError(
            f"steps is {settings.steps:,}, less than one rollout of {size:,}. "
            "Raise --steps, or lower ppo.envs or ppo.rollout_steps."
        )
