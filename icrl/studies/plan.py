"""From a study's YAML to its trials."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from icrl.api.reuse import SHIFT_KEYS
from icrl.core.errors import InputError
from icrl.settings import catalog
from icrl.settings.fields import Count, Whole, plain_key
from icrl.settings.resolve import flatten, resolve
from icrl.settings.yaml_input import plain_keys, read_config, validated
from icrl.tabular.options import solve_settings

MAX_TRIALS = 10_000
MAX_WORD = 40  # characters of each name that go into a folder's
# These may change while a study is under way.
MACHINE_KEYS = ("threads", "device", "checkpoint_seconds", "tensorboard", "wandb.")
AXES = {"task": "tasks", "method": "methods", "seed": "seeds", "source": "shifts"}


def _listed(value: Any) -> Any:
    return [word for word in re.split(r"\s*[,;]\s*", value.strip()) if word] if isinstance(value, str) else value


def _seeds(value: Any) -> Any:
    if isinstance(value, int) or (isinstance(value, str) and len(_listed(value)) == 1):
        raise ValueError("Write a list, such as [3] for one seed or [0, 1, 2] for three")
    return _listed(value)


def _by_name(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError("Write each as `name: {key: value}`")
    if any(isinstance(name, bool | None) or name == "" for name in value):
        raise ValueError("A name is empty, or is one of yes, no, on and off. Put those in quotes")
    return {str(name): {} if entry is None else entry for name, entry in value.items()}


Words = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
Named = Annotated[dict[str, dict[Any, Any]], BeforeValidator(_by_name)]


class StudySection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class TrialGrid(StudySection):
    """Every combination of its axes is a trial."""

    tasks: Words
    methods: Words = ("meicrl",)
    seeds: Annotated[
        tuple[Annotated[Whole, Field(ge=0, lt=2**63)], ...], BeforeValidator(_seeds), Field(min_length=1)
    ] = (0,)
    settings: dict[Any, Any] = Field(default_factory=dict)
    variants: Named = Field(default_factory=dict)
    shifts: Named = Field(default_factory=dict)
    demonstrations: Count | None = None
    keep_violations: bool = False
    exact: bool = False
    published: dict[str, str] = Field(default_factory=dict)


class Heading(StudySection):
    about: str = ""
    note: str = ""
    parts: list[dict[Any, Any]] = Field(default_factory=list)
    quick: dict[Any, Any] | None = None


class Trial(StudySection):
    kind: Literal["train", "transfer", "solve"]
    task: str
    method: str
    variant: str
    shift: str = ""
    seed: int
    settings: dict[str, Any]  # by their dotted names, with the task and the method that it runs
    needs: str | None = None  # the trial whose constraint it takes, or whose agent records its demonstrations
    demonstrations: int | None = None
    keep_violations: bool = False
    published: str = ""

    @property
    def name(self) -> str:
        """Also its folder's, whatever the user's names hold."""
        words = [self.task, self.method, self.variant, self.shift, "exact" * (self.kind == "solve")]
        plain = [re.sub(r"[^a-z0-9.]+", "-", word.lower())[-MAX_WORD:].strip("-.") for word in words]
        mark = hashlib.sha256(repr(words).encode()).hexdigest()[:8] * (plain != words)
        return "_".join(word for word in (*plain, mark, str(self.seed)) if word)

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that its result depends on."""
        settings = {key: value for key, value in self.settings.items() if not key.startswith(MACHINE_KEYS)}
        return self.kind, settings, self.needs, self.demonstrations, self.keep_violations

    def without_wandb(self) -> "Trial":
        if "wandb.mode" not in self.settings:
            return self
        return self.model_copy(update={"settings": self.settings | {"wandb.mode": "disabled"}})


class Study(StudySection):
    name: str
    about: str
    note: str
    trials: list[Trial]  # each after the one that it needs


def read_study(name: str, quick: bool = False, overrides: Mapping[str, Any] | None = None) -> Study:
    """Finds every unknown name and bad setting."""
    path = Path(name).expanduser()
    is_file = catalog.is_yaml(name) or path.is_file()
    tree = plain_keys(read_config(path) if is_file else catalog.entry("study", name.strip().lower()), name)
    heading = validated(Heading, {key: tree.pop(key) for key in Heading.model_fields if key in tree}, name)
    if quick and heading.quick is None:
        raise InputError(f"{name}: has no `quick` part. Add one, or lower --steps.")
    entries = [heading.quick or {}] if quick else heading.parts or [{}]
    parts = [_part(tree, entry, name) for entry in entries]
    if (count := sum(map(_size, parts))) > MAX_TRIALS:
        raise InputError(f"{name}: has {count:,} trials, over the limit of {MAX_TRIALS:,}. Split it.")
    trials: dict[str, Trial] = {}
    try:
        for trial in (trial for part in parts for trial in _trials(*part, overrides or {})):
            if trials.setdefault(trial.name, trial).identity != trial.identity:
                raise InputError(f"two trials are named {trial.name}, with different settings. Give one a variant.")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    title = (path.stem if is_file else name.strip().lower()) + "-quick" * quick
    return Study(name=title, about=heading.about, note=heading.note, trials=list(trials.values()))


def _part(shared: Mapping[str, Any], entry: Mapping[Any, Any], source: str) -> tuple[TrialGrid, dict[Any, Any]]:
    """A part's keys replace the study's, but for the study's settings, which come back beside it."""
    own = plain_keys(entry, source)
    part = validated(TrialGrid, {**shared, **own}, source)
    return part, validated(TrialGrid, {**own, **shared}, source).settings


def _size(entry: tuple[TrialGrid, Any]) -> int:
    part = entry[0]
    return len(part.tasks) * len(part.methods) * len(part.seeds) * max(1, len(part.variants)) * (1 + len(part.shifts))


def _trials(part: TrialGrid, shared: Mapping[Any, Any], overrides: Mapping[str, Any]) -> Iterator[Trial]:
    if part.exact and (part.shifts or part.demonstrations):
        raise InputError("an `exact` part has no shifts or demonstrations. Give `reward_scale` in its variants.")
    published = {key.strip().lower(): figure for key, figure in part.published.items()}
    for task, (variant, changes), method in product(part.tasks, (part.variants or {"": {}}).items(), part.methods):
        layers = [shared, part.settings, changes]
        if part.exact:
            rows = [_solved(task, method, variant, layers)]
        else:
            rows = list(_trained(part, task, method, variant, [*layers, overrides], overrides))
        for seed in part.seeds:
            for row in rows:
                figure = published.get("/".join(filter(None, (row.method, row.variant, row.shift))).lower())
                figure = figure or ("" if row.shift else published.get(row.method.lower(), ""))
                needs = row.needs and f"{row.needs.rpartition('_')[0]}_{seed}"
                yield row.model_copy(update={"seed": seed, "needs": needs, "published": figure})


def _solved(task: str, method: str, variant: str, layers: list[Mapping[Any, Any]]) -> Trial:
    given = {plain_key(key): value for layer in layers for key, value in layer.items()}
    _refuse_axes(given)
    task, options = catalog.task_name(task), solve_settings(given | {"method": method})
    settings = options.model_dump(exclude_unset=True) | {"task": task}
    return Trial(kind="solve", task=task, method=options.method, variant=variant, seed=0, settings=settings)


def _trained(
    part: TrialGrid, task: str, method: str, variant: str, layers: list[Mapping[Any, Any]], overrides: Mapping[str, Any]
) -> Iterator[Trial]:
    """One seed's trials: any expert, the run, and then its shifts."""
    given = {key: value for layer in layers for key, value in flatten(layer).items()}
    _refuse_axes(given)
    settings = _checked(given | {"task": task, "method": method})
    parts = catalog.method(settings["method"])
    run = Trial(kind="train", task=settings["task"], method=parts.name, variant=variant, seed=0, settings=settings)
    if part.demonstrations and parts.model:
        if "demos" in settings:
            raise InputError("both `demonstrations` and the setting `demos` are given. Keep one.")
        expert = run.model_copy(update={"method": "oracle", "settings": settings | {"method": "oracle"}})
        run = run.model_copy(
            update={"needs": expert.name} | part.model_dump(include={"demonstrations", "keep_violations"})
        )
        yield expert
    yield run
    kept = {key: value for key, value in settings.items() if key not in ("demos", "start_from", "rule_file")}
    for shift, changes in part.shifts.items():
        own = flatten({SHIFT_KEYS.get(plain_key(key), str(key)): value for key, value in changes.items()})
        _refuse_axes(own.keys() - {"task"})
        # A baseline has no constraint to take over, so it trains under the shift from the start.
        how = {"kind": "transfer", "needs": run.name} if parts.model else {"needs": None}
        shifted = _checked(kept | own | flatten(overrides))
        yield run.model_copy(update=how | {"shift": shift, "settings": shifted, "demonstrations": None})


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """As the settings hold them, so that 1e6 and 1000000 are one trial."""
    settings = flatten(resolve(overrides=given).model_dump(mode="json"))
    return {key: settings[key] for key in given}


def _refuse_axes(keys: Iterable[str]) -> None:
    for key in sorted(AXES.keys() & set(keys)):
        raise InputError(f"'{key}' is not a setting of a study. List it under `{AXES[key]}`.")
