"""Layer defaults, task, method, preset, a user's file and overrides into validated settings."""

import os
import re
import reprlib
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from icrl.core.errors import InputError, unknown
from icrl.settings import catalog
from icrl.settings.enforcement import for_task, implied, of_way
from icrl.settings.fields import Section, plain_key
from icrl.settings.old_keys import RENAMED, RETIRED, current, warn_of_retired
from icrl.settings.own_keys import OWN, with_own_types
from icrl.settings.schema import Settings
from icrl.settings.workload import workload
from icrl.settings.yaml_input import read_config

MAX_ROLLOUT = 2**24  # steps; more would not fit in memory
CASE_MATTERS = (
    "rules.features",
    "demos",
    "columns.sheet",
    *("logs.bad", "logs.reward", "logs.others"),
    "source",
    "start_from",
    "rule_file",
    "known_costs",
    "wandb.project",
    "wandb.entity",
    "wandb.group",
)
LONG_RUN = 4_000_000  # steps, from which a task's `long` settings apply
UNGUARDED = ("paper", "unguarded")  # presets
NETWORK_METHOD = "meicrl"
SHARED_KEYS = {  # with the rule search
    *("constraint.inputs", "constraint.task_inputs", "constraint.soft"),
    *("safeguards.violating_share", "safeguards.stuck_steps"),
}
MAPS_ARE_LIKE = "grid-1"
SAC_STEP_SHARE = 0.2  # of a task's default steps, since SAC learns from each many times
SAC_IRC_WEIGHT = 0.15  # at 1, relabelling the replay teaches SAC to stay where it starts


def keys(section: type[Section] = Settings, prefix: str = "") -> Iterator[str]:
    """Every setting, by its dotted name."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def resolve(
    config: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    inherited: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Settings:
    """Later layers win: task, method, preset, `inherited`, `config`, `overrides`, then the flags that are not None."""
    asked = {} if config is None else flatten(read_config(Path(config).expanduser()), f"{config}: ")
    asked |= flatten(overrides or {})
    flags["wandb.mode"] = flags.pop("wandb", None)
    asked |= flatten({key: value for key, value in flags.items() if value is not None})
    warn_of_retired(asked)
    kept = flatten(inherited or {})
    chosen = of_way(kept) | kept | asked
    named = _validate(chosen := chosen | implied(_validate(chosen), asked))

    own = catalog.is_environment(named.task) or catalog.is_generated(named.task)
    entries = [] if own else [catalog.entry("task", task) for task in _lineage(named.task)]
    if "method" not in chosen and (_asks_for_a_network(chosen) or any("planned" in entry for entry in entries)):
        named = _validate(chosen := chosen | {"method": NETWORK_METHOD})
    defaults_of_method = flatten(catalog.method(named.method).settings)
    layers = [*(entry.get("settings", {}) for entry in entries), defaults_of_method]
    if chosen.get("agent", "exact") == "exact":
        layers += [entry.get("planned", {}) for entry in entries]
    preset = [] if named.preset is None else _preset_layers(named.preset, named.task, named.method)
    defaults, of_preset = _merged(layers + preset), _merged(preset)
    chosen = with_own_types(chosen, defaults_of_method)
    if entries:
        choices = defaults_of_method | of_preset | chosen
        defaults |= for_task(flatten(entries[-1].get("aim", {})), _validate(defaults | chosen), choices)
    if entries and named.preset is None and _is_long(_validate(defaults | chosen)):
        defaults |= flatten(entries[-1].get("long", {}))
    # A user's environment gets its own defaults once it has been measured.
    return _validate(defaults | chosen) if own else _settled(defaults, chosen)


def column_flags(columns: Mapping[str, Any] | None) -> dict[str, Any]:
    return {f"columns.{role}": value for role, value in (columns or {}).items()}


def _is_long(settings: Settings) -> bool:
    """Few and large gradient steps are too few for an agent that starts again at random under a network."""
    return settings.steps >= LONG_RUN and (settings.cloning.enabled or catalog.method(settings.method).model is None)


def _merged(layers: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in flatten(layer).items()}


def _asks_for_a_network(chosen: Mapping[str, Any]) -> bool:
    """Whether a key was set that only the published methods have, and none that only the rule search has."""
    sections = {key.partition(".")[0] for key in chosen if key not in SHARED_KEYS}
    return sections.isdisjoint({"rules", "rule_file"}) and bool(
        sections & {"constraint", "flow", "safeguards"} or chosen.get("preset") in UNGUARDED
    )


def with_defaults(settings: Settings, defaults: Mapping[str, Any]) -> Settings:
    """Put a layer under all that `resolve` was given."""
    return _settled(flatten(defaults), flatten(settings.model_dump(exclude_unset=True)))


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    return _validate(flatten(settings.model_dump(exclude_unset=True)) | flatten(changes))


def _settled(defaults: dict[str, Any], chosen: dict[str, Any]) -> Settings:
    settings = _validate(defaults | chosen)
    if settings.agent == "sb3-sac" and "steps" not in chosen:
        settings = changed(settings, {"steps": int(SAC_STEP_SHARE * settings.steps)})
    if settings.agent == "sb3-sac" and settings.method == "irc" and "penalty.weight" not in defaults | chosen:
        settings = changed(settings, {"penalty.weight": SAC_IRC_WEIGHT})
    _check_rollout_size(settings)
    return settings


def _lineage(task: str) -> list[str]:
    """A task, after those whose settings it starts from."""
    if catalog.is_map(task):
        return _lineage(MAPS_ARE_LIKE)
    like = catalog.entry("task", task).get("like")
    return [*(_lineage(like) if like else []), task]


def _preset_layers(name: str, task: str, method: str) -> list[dict[str, Any]]:
    preset = catalog.entry("preset", name)
    if "tasks" not in preset:
        return [preset["settings"]]
    if task not in preset["tasks"]:
        raise InputError(
            f"preset '{name}' has no settings for '{task}'. Leave it out, or use one of: {', '.join(preset['tasks'])}."
        )
    for_tasks = [preset["tasks"][one] for one in _lineage(task)]
    for_method = [part.pop("methods", {}).get(method, {}) for part in (preset, *for_tasks)]
    return [preset["settings"], *for_tasks, *for_method]


def flatten(tree: Mapping[str, Any], source: str = "", prefix: str = "") -> dict[str, Any]:
    """Settings by their dotted names. An unknown key is an error, which begins with `source`."""
    known = list(keys())
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        key = prefix + plain_key(name)
        inside = [other for other in known if other.startswith(f"{key}.")]
        if key == OWN and isinstance(value, Mapping | None):
            found = flatten(value or {}, source, f"{key}.")
        elif key.startswith(f"{OWN}."):
            # YAML reads 1e-3 as text.
            is_number = isinstance(value, str) and re.fullmatch(r"[-+]?\d+\.?\d*[eE][-+]?\d+", value)
            found = {key: float(value) if is_number else value}
        elif key in known or key in RENAMED or key in RETIRED:
            found = {RENAMED.get(key, key): _tidied(key, value)}
        elif inside and isinstance(value, Mapping | None):
            found = flatten(value or {}, source, f"{key}.")
        elif inside:
            raise InputError(f"{source}'{key}' is a section. Set one of its keys, such as '{inside[0]}'.")
        else:
            same_name = [other for other in known if other.endswith(f".{key}")]
            raise InputError(f"{source}{unknown('key', key, same_name or known)}")
        if repeated := flat.keys() & found.keys():
            raise InputError(f"{source}'{min(repeated)}' is set twice. Keep one.")
        flat |= found
    return flat


def _tidied(key: str, value: Any) -> Any:
    if not isinstance(value, str | os.PathLike) or key in CASE_MATTERS:
        return value
    if key == "method" and catalog.is_yaml(os.fspath(value)):
        return os.fspath(value)
    return catalog.task_name(os.fspath(value)) if key == "task" else os.fspath(value).strip().lower()


def _validate(flat: Mapping[str, Any]) -> Settings:
    tree: dict[str, Any] = {}
    for key, value in current(flat).items():
        *sections, name = key.split(".", 2)
        reduce(lambda branch, section: branch.setdefault(section, {}), sections, tree)[name] = value
    try:
        return Settings(**tree)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        key = next(key for key in (*flat, *keys()) if f"{place}.".startswith(f"{key}."))
        if key not in flat:
            raise InputError(f"'{key}' is missing. Give one of the names from `icrl list`.") from None
        rule = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"bad value {reprlib.repr(flat[key])} for '{key}'. {rule}.") from None


def _check_rollout_size(settings: Settings) -> None:
    size = settings.ppo.envs * settings.ppo.rollout_steps
    if size > MAX_ROLLOUT:
        raise InputError(f"ppo.envs x ppo.rollout_steps is {size:,}, over the limit of {MAX_ROLLOUT:,}. Lower either.")
    if settings.steps < workload(settings).fewest_steps:
        raise InputError(
            f"steps is {settings.steps:,}, less than one rollout of {size:,}. "
            "Raise --steps, or lower ppo.envs or ppo.rollout_steps."
        )
