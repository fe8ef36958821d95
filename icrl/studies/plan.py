"""Read a study's YAML file, and expand it into trials."""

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
MAX_WORD = 40  # characters of a task's, a method's or a variant's name that go into a trial's name
# These may change while a study is under way.
MACHINE_KEYS = ("threads", "device", "checkpoint_seconds", "tensorboard", "wandb.")
# These settings are not set directly, but by the study's key that is given beside each.
AXES = {"task": "tasks", "method": "methods", "seed": "seeds", "source": "shifts"}


def _listed(value: Any) -> Any:
    """Split a text at its commas or semicolons."""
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
    """The base of what is read from a study's file or from its stored plan."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class TrialGrid(StudySection):
    """One part of a study. Every combination of a task, a method, a seed and a variant is a trial."""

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


class StudyHeader(StudySection):
    """The keys of a study's file that no part of it can have."""

    about: str = ""
    note: str = ""
    parts: list[dict[Any, Any]] = Field(default_factory=list)
    quick: dict[Any, Any] | None = None


class Trial(StudySection):
    """One run of a study."""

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
        """A name that is safe for its folder. Where that changes a word, a hash keeps different trials apart."""
        words = [self.task, self.method, self.variant, self.shift, "exact" if self.kind == "solve" else ""]
        plain = [re.sub(r"[^a-z0-9.]+", "-", word.lower())[-MAX_WORD:].strip("-.") for word in words]
        digest = "" if plain == words else hashlib.sha256(repr(words).encode()).hexdigest()[:8]
        return "_".join(word for word in (*plain, digest, str(self.seed)) if word)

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
    """A study's plan, as `study.json` stores it."""

    name: str
    about: str
    note: str
    trials: list[Trial]  # each after the one that it needs


def read_study(name: str, quick: bool = False, overrides: Mapping[str, Any] | None = None) -> Study:
    """Plan a packaged study or a user's file. Any unknown name or bad setting is refused now, before a trial runs."""
    path = Path(name).expanduser()
    is_file = catalog.is_yaml(name) or path.is_file()
    tree = plain_keys(read_config(path) if is_file else catalog.entry("study", name.strip().lower()), name)
    header = validated(StudyHeader, {key: tree.pop(key) for key in StudyHeader.model_fields if key in tree}, name)
    if quick and header.quick is None:
        raise InputError(f"{name}: has no `quick` part. Add one, or lower --steps.")
    entries = [header.quick or {}] if quick else header.parts or [{}]
    parts = [_part(tree, entry, name) for entry in entries]
    count = sum(_trial_count(part) for part, _ in parts)
    if count > MAX_TRIALS:
        raise InputError(f"{name}: has {count:,} trials, over the limit of {MAX_TRIALS:,}. Split it.")
    trials: dict[str, Trial] = {}
    try:
        for part, shared_settings in parts:
            for trial in _trials(part, shared_settings, overrides or {}):
                first = trials.setdefault(trial.name, trial)
                if first.identity != trial.identity:
                    raise InputError(f"two trials are named {trial.name}, with different settings. Give one a variant.")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    title = path.stem if is_file else name.strip().lower()
    if quick:
        title += "-quick"
    return Study(name=title, about=header.about, note=header.note, trials=list(trials.values()))


def _part(shared: Mapping[str, Any], entry: Mapping[Any, Any], source: str) -> tuple[TrialGrid, dict[Any, Any]]:
    """Give a part, whose keys replace the study's, and the study's settings, which still lie under the part's."""
    own = plain_keys(entry, source)
    part = validated(TrialGrid, {**shared, **own}, source)
    return part, validated(TrialGrid, {**own, **shared}, source).settings


def _trial_count(part: TrialGrid) -> int:
    return len(part.tasks) * len(part.methods) * len(part.seeds) * max(1, len(part.variants)) * (1 + len(part.shifts))


def _trials(part: TrialGrid, shared: Mapping[Any, Any], overrides: Mapping[str, Any]) -> Iterator[Trial]:
    if part.exact and (part.shifts or part.demonstrations):
        raise InputError("an `exact` part has no shifts or demonstrations. Give `reward_scale` in its variants.")
    published = {key.strip().lower(): figure for key, figure in part.published.items()}
    for task, (variant, changes), method in product(part.tasks, (part.variants or {"": {}}).items(), part.methods):
        layers = [shared, part.settings, changes]
        if part.exact:
            templates = [_exact_trial(task, method, variant, layers)]
        else:
            templates = list(_training_trials(part, task, method, variant, [*layers, overrides], overrides))
        for seed in part.seeds:
            for trial in templates:
                # A template has seed 0, and so has the name of the trial that it needs.
                needs = None if trial.needs is None else f"{trial.needs.removesuffix('_0')}_{seed}"
                yield trial.model_copy(update={"seed": seed, "needs": needs, "published": _published(trial, published)})


def _published(trial: Trial, figures: Mapping[str, str]) -> str:
    """Look up the figure for `method/variant/shift`. A trial without a shift may also take its method's."""
    key = "/".join(word for word in (trial.method, trial.variant, trial.shift) if word).lower()
    if figures.get(key):
        return figures[key]
    return "" if trial.shift else figures.get(trial.method.lower(), "")


def _exact_trial(task: str, method: str, variant: str, layers: list[Mapping[Any, Any]]) -> Trial:
    given = {plain_key(key): value for layer in layers for key, value in layer.items()}
    _refuse_axes(given)
    task, options = catalog.task_name(task), solve_settings(given | {"method": method})
    settings = options.model_dump(exclude_unset=True) | {"task": task}
    return Trial(kind="solve", task=task, method=options.method, variant=variant, seed=0, settings=settings)


def _training_trials(
    part: TrialGrid, task: str, method: str, variant: str, layers: list[Mapping[Any, Any]], overrides: Mapping[str, Any]
) -> Iterator[Trial]:
    """Yield the trials of seed 0: any expert that records demonstrations, the run, and then its shifts."""
    given = {key: value for layer in layers for key, value in flatten(layer).items()}
    _refuse_axes(given)
    settings = _checked(given | {"task": task, "method": method})
    described = catalog.method(settings["method"])
    learns_network = bool(described.model)
    run = Trial(kind="train", task=settings["task"], method=described.name, variant=variant, seed=0, settings=settings)
    if part.demonstrations and learns_network:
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
        how = {"kind": "transfer", "needs": run.name} if learns_network else {"needs": None}
        shifted = _checked(kept | own | flatten(overrides))
        yield run.model_copy(update=how | {"shift": shift, "settings": shifted, "demonstrations": None})


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """Validate the values and give them as the settings hold them, so that 1e6 and 1000000 are one trial."""
    settings = flatten(resolve(overrides=given).model_dump(mode="json"))
    return {key: settings[key] for key in given}


def _refuse_axes(keys: Iterable[str]) -> None:
    if axes := AXES.keys() & set(keys):
        key = min(axes)
        raise InputError(f"'{key}' is not a setting of a study. List it under `{AXES[key]}`.")
