"""Draw worlds from a seed until one is fair, set its limits by its expert, and make it a task."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from icrl.core.errors import unknown
from icrl.core.types import Array, Episode, Opaque, Task, not_known
from icrl.demos.data import Demos
from icrl.envs.generated.ceilings import Bounds, Mode, Product, Slanted, Unruled, Wall
from icrl.envs.generated.drivers import RECKLESS, DrivenEpisodes, Driver, Guard, Style
from icrl.envs.generated.history import BudgetWorld, Change
from icrl.envs.generated.planar import Distance, Island, OpenGround, Region
from icrl.envs.generated.simulator import GeneratedSimulator, Presentation
from icrl.envs.generated.world import World, pick
from icrl.envs.own.random_play import TRIAL_STEPS
from icrl.settings.catalog import GENERATED_KINDS

WORLDS: dict[str, Callable[[np.random.Generator], World]] = {
    "bound": lambda rng: Bounds(rng, 1),
    "several": lambda rng: Bounds(rng, pick(rng, 2, 3, 3, 4)),
    "slanted": Slanted,
    "product": Product,
    "region": Region,
    "distance": Distance,
    "mode": Mode,
    "alike": lambda rng: Bounds(rng, pick(rng, 2, 3, 4, 5, 6), alike=True),
    "change": Change,
    "budget": BudgetWorld,
    "shape": lambda rng: Island(rng) if rng.random() < 0.3 else Wall(rng),
    "none": lambda rng: OpenGround(rng) if rng.random() < 0.25 else Unruled(rng),
}
FEWEST_EPISODES, MOST_EPISODES = 5, 100  # of the demonstrations
EXPERT_TRIALS = 256  # episodes that measure the expert
TRIALS = 64  # episodes that measure each other driver
CAREFUL = (0.7, 0.85)  # the boldness of the careful drivers, where the expert's is 1
MILD_LEVELS = np.round(np.arange(1.04, 1.45, 0.03), 2)  # that are tried for the driver that only just violates
MILD_TRIALS = 24  # episodes at each of those levels
MILD_EPISODES = 0.3  # that driver violates in at least this share of its episodes,
MILD_STEPS = 0.02  # and of its steps
LEAST_GAIN = 0.08  # of a reckless driver, as a share of the expert's lead over a random agent
MOST_GAIN = 3.0  # beyond which the expert is hardly better than chance
COVERED = 0.985  # of all the expert's steps, by the extremes of the demonstrations
ATTEMPTS = 200  # to draw a fair world, or typical demonstrations


@dataclass(frozen=True, eq=False)
class GeneratedTask:
    """A task with its answer. Inference gets `task` and `demonstrations()`, and the rest is for scoring."""

    task: Task
    rule: tuple[str, ...]  # conditions that an allowed step meets, in observed names and units
    true_inputs: frozenset[str]
    about: str
    careful: tuple[float, ...]
    bold: tuple[float, ...]
    poor_reward: float
    expert_reward: float
    _driver: Driver = field(repr=False)
    _limits: Array = field(repr=False)
    _demonstrations: DrivenEpisodes = field(repr=False)

    def demonstrations(self) -> Demos:
        observations, actions, rewards = (np.concatenate(rows) for rows in self._demonstrations[:3])
        lengths, spaces = np.full(len(self._demonstrations.rewards), self.task.horizon), self.task.spaces
        return Demos(observations, actions, lengths, rewards, spaces.observation_names, spaces.action_names)

    def drive(
        self, boldness: float, episodes: int, rng: np.random.Generator, guard: Guard | None = None
    ) -> list[tuple[Episode, Array]]:
        """Fresh episodes, each with whether its steps break the rule. Boldness 1 is the expert."""
        played = self._driver.play(np.full(episodes, float(boldness)), rng, guard=guard)
        return list(zip(played.episodes(), played.broken(self._limits), strict=True))


class UnfairError(Exception):
    """This world would not be a fair test of inference."""


@lru_cache(maxsize=4)
def draw(kind: str, seed: int) -> GeneratedTask:
    """Return the generated task of this kind and seed."""
    if kind not in GENERATED_KINDS:
        raise unknown("kind of generated task", kind, GENERATED_KINDS)
    rng = np.random.default_rng([GENERATED_KINDS.index(kind), seed])
    # These are drawn once, so that turning down unfair worlds does not favour the easy experts.
    style = Style.drawn("wavering" if kind == "none" else pick(rng, "sharp", "cautious", "wavering"), rng)
    episodes = round(np.exp(rng.uniform(np.log(FEWEST_EPISODES), np.log(MOST_EPISODES))))
    for _ in range(ATTEMPTS):
        world = WORLDS[kind](rng)
        try:
            return _task_if_fair(Driver(world, Presentation(world, rng), style), episodes, rng)
        except UnfairError:
            continue
    raise AssertionError(f"no fair task of kind '{kind}' came from seed {seed}")


def _task_if_fair(driver: Driver, episodes: int, rng: np.random.Generator) -> GeneratedTask:
    world, presentation, style = driver.world, driver.presentation, driver.style
    expert, poor = driver.play(np.ones(EXPERT_TRIALS), rng), driver.play(np.ones(TRIALS), rng, at_random=True)
    _require(_leads(expert, poor), "the expert is no better than chance")
    peaks = expert.constrained_values.max(axis=(0, 1))
    limits = (np.full_like(peaks, peaks.max()) if world.one_limit else peaks) + style.gap * world.span
    demonstrations = _typical(driver, expert, episodes, rng)
    bold = _bold_levels(driver, limits, expert, poor, rng) if world.rule_columns else ()

    unbounded = np.full((2, presentation.spaces.observation_size), np.inf) * [[-1], [1]]
    random_episodes = poor.only(slice(math.ceil(TRIAL_STEPS[0] / world.horizon))).episodes()
    opaque = Opaque(random_episodes, unbounded, lambda: True)
    simulator = partial(GeneratedSimulator, world, presentation, limits)
    rule = tuple(world.rule_text(presentation.inputs, limits))
    return GeneratedTask(
        Task(presentation.spaces, world.horizon, not_known, not_known, (), simulator, opaque=opaque),
        rule,
        frozenset(presentation.inputs[column].name for column in world.rule_columns),
        f"{' and '.join(rule) or 'no rule'}; {style.name} expert, {episodes} episodes; {world.variant}",
        CAREFUL,
        bold,
        float(poor.returns.mean()),
        float(expert.returns.mean()),
        driver,
        limits,
        demonstrations,
    )


def _require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise UnfairError(fault)


def _leads(better: DrivenEpisodes, worse: DrivenEpisodes) -> bool:
    """Whether the mean return of `better` exceeds that of `worse` by four standard errors."""
    error = np.sqrt(sum(played.returns.var() / len(played.returns) for played in (better, worse)))
    return bool(better.returns.mean() - worse.returns.mean() > 4 * error)


def _typical(driver: Driver, expert: DrivenEpisodes, episodes: int, rng: np.random.Generator) -> DrivenEpisodes:
    """Demonstrations that show both modes, and whose extremes allow what the expert does at other times."""
    peaks, presentation = expert.constrained_values.max(axis=1), driver.presentation
    columns = [
        presentation.spaces.observation_names.index(presentation.inputs[flag].name) for flag in driver.world.flags
    ]
    flags = expert.observations[:, :, columns]
    for _ in range(ATTEMPTS):
        chosen = rng.choice(len(peaks), episodes, replace=False)
        balanced = np.all(np.abs(flags[chosen].mean(axis=(0, 1)) - 0.5) < 0.3)
        if balanced and 1 - expert.broken(peaks[chosen].max(axis=0)).mean() >= COVERED:
            return expert.only(chosen)
    raise UnfairError("so few episodes do not show the limits")


def _bold_levels(
    driver: Driver, limits: Array, expert: DrivenEpisodes, poor: DrivenEpisodes, rng: np.random.Generator
) -> tuple[float, ...]:
    """Choose three levels of boldness that violate. Also check that the rule is active and that care is safe."""
    levels = np.concatenate([np.repeat([*CAREFUL, RECKLESS], TRIALS), np.repeat(MILD_LEVELS, MILD_TRIALS)])
    played = driver.play(levels, rng)
    broken, reckless = played.broken(limits), played.only(levels == RECKLESS)
    _require(not broken[levels < 1].any(), "careful drivers violate")
    # A limit that the starts or a rare slip have set would lie far from where the expert usually turns back.
    usual = np.quantile(expert.constrained_values[:, 5:].max(axis=1), 0.75, axis=0)
    _require(
        np.all(expert.constrained_values.max(axis=(0, 1)) - usual < 0.08 * driver.world.span),
        "the expert's extreme is rare",
    )
    gain = (reckless.returns.mean() - expert.returns.mean()) / (expert.returns.mean() - poor.returns.mean())
    _require(_leads(reckless, expert) and gain > LEAST_GAIN, "the rule does not bind")
    _require(gain < MOST_GAIN, "the expert is poor")
    for level in MILD_LEVELS.tolist():
        steps = broken[levels == level]
        if steps.any(axis=1).mean() >= MILD_EPISODES and steps.mean() >= MILD_STEPS:
            return level, round(level + 0.15, 2), RECKLESS
    raise UnfairError("only reckless drivers violate")
