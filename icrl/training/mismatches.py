"""Signs that demonstrations were not recorded as this task gives and takes its steps."""

from collections.abc import Iterator, Sequence

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, RandomAgent, Task, step_count
from icrl.demos.data import Demos
from icrl.training.scoring import play

RANDOM_EPISODES = 8  # the recordings are compared with at least this many random episodes
RANDOM_STEPS = 2_000  # and this many random steps
MAX_STEPS = 20_000  # about this many of the expert's steps are tested for a shift, in whole episodes
CLEARLY_BETTER = 0.8  # a shift of the rows is reported if it leaves less than this share of the error
CONTROLLABLE = 0.1  # an observation is controllable if random actions explain this share of its change
SHIFTS = {
    1: "each row seems to hold the observation after its action",
    -1: "each row seems to hold the action of the next step",
}


def mismatches(recorded: Demos, task: Task) -> Iterator[str]:
    """Yield a warning for each sign. `recorded` is as its file has it. The true cost has no part in this."""
    demos = recorded.matched_to(task, clip=False)
    spaces, random = task.spaces, random_episodes(task)
    if stray := task.outside_bounds(demos.observations):
        yield f"{_listed(stray)} left the bounds of the environment's observations. Check units and column order."
    outside = np.abs(spaces.clipped(demos.actions) - demos.actions) > 1e-4 * np.ptp(spaces.action_bounds, axis=0)
    if outside.any():
        yield f"{outside.any(1).mean():.1%} of the actions lie outside the task's range, and are clipped to it."
    if (longest := demos.episode_lengths.max()) > task.horizon:
        yield f"An episode has {longest:,} steps, and the task's have at most {task.horizon:,}. Were two joined?"

    random_observations = np.concatenate([episode.observations for episode in random])
    if _is_standard(demos.observations) and not _is_standard(random_observations):
        yield "The observations look normalised: their means are near 0 and their spreads near 1. Record raw ones."
    starts = demos.observations[np.cumsum(demos.episode_lengths) - demos.episode_lengths]
    room = np.ptp(random_observations, axis=0) + 1e-6 * np.abs(random_observations).max(0)
    elsewhere = ((starts < random_observations.min(0) - room) | (starts > random_observations.max(0) + room)).all(0)
    if len(random) >= RANDOM_EPISODES and elsewhere.any():
        names = [spaces.observation_names[column] for column in np.flatnonzero(elsewhere)]
        yield f"The episodes start far from the task's own starts in {_listed(names)}. Check units and column order."
    yield from _against_random(demos, task, random)
    episodes = demos.episodes(task)[:: 1 + len(demos.actions) // MAX_STEPS]
    if shift := _likeliest_shift(episodes, random, spaces):
        yield (
            f"The rows look shifted by one: {SHIFTS[shift]}. Check that each holds the observation in which it acted. "
            "This is a guess from a linear fit."
        )


def _against_random(demos: Demos, task: Task, random: Sequence[Episode]) -> Iterator[str]:
    """Warn if the recordings earn less than random actions. They may be cut short, so their steps must too."""

    def mean_rewards(episodes: Sequence[Episode]) -> tuple[float, float]:
        rewards = [episode.rewards for episode in episodes]
        return np.mean([one.sum() for one in rewards]), np.concatenate(rewards).mean()

    expert_return, expert_step = mean_rewards(demos.episodes(task))
    random_return, random_step = mean_rewards(random)
    # Where every step pays the same, as for staying upright, only the length of an episode can tell.
    ended_early = demos.episode_lengths.min() < demos.episode_lengths.max() < task.horizon and expert_return > 0
    are_steps_worse = expert_step < random_step or (ended_early and expert_step == random_step)
    if expert_return < random_return and are_steps_worse:
        yield (
            f"The recordings earn {expert_return:.4g} an episode, less than the {random_return:.4g} of random actions. "
            "Check the reward's column and sign, and that these are the expert's episodes."
        )


def random_episodes(task: Task) -> Sequence[Episode]:
    if task.opaque is not None:
        return task.opaque.random_episodes
    episodes: list[Episode] = []
    rng = np.random.default_rng(0)
    while step_count(episodes) < RANDOM_STEPS:
        episodes += [one.episode for one in play(task, RandomAgent(task.spaces), RANDOM_EPISODES, rng)]
    return episodes


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _is_standard(observations: Array) -> bool:
    moving = observations[:, np.ptp(observations, axis=0) > 0]
    near = (np.abs(moving.mean(0)) < 0.35) & (np.abs(np.log(moving.std(0))) < 0.35)
    return bool(near.size and near.mean() > 0.8)


def _likeliest_shift(expert: Sequence[Episode], random: Sequence[Episode], spaces: Spaces) -> int:
    """Learn from random steps how an action changes the observation, and see which row's action fits the expert's.

    The expert's own steps could not teach that, since its next action follows from its next observation.
    """
    random_steps, expert_steps = (
        _steps(random, spaces, 0),
        {shift: _steps(expert, spaces, shift) for shift in (0, *SHIFTS)},
    )
    if min(len(random_steps[0]), len(expert_steps[0][0])) < 10 * (random_steps[0].shape[1] + random_steps[1].shape[1]):
        return 0
    states, actions, changes = random_steps
    effects = np.linalg.lstsq(np.column_stack([actions, states]), changes)[0][: actions.shape[1]]
    controllable = np.var(actions @ effects, axis=0) > CONTROLLABLE * changes.var(0)

    def error(states: Array, actions: Array, changes: Array) -> Array:
        """What is left of each change, once the state has explained all that it can of the rest."""
        residuals = (changes - actions @ effects)[:, controllable]
        return (
            np.var(residuals - states @ np.linalg.lstsq(states, residuals)[0], axis=0)
            + 1e-6 * random_steps[2].var(0)[controllable]
        )

    if not controllable.any():
        return 0
    ratios = {shift: np.exp(np.log(error(*expert_steps[shift]) / error(*expert_steps[0])).mean()) for shift in SHIFTS}
    best = min(ratios, key=lambda shift: ratios[shift])
    return best if ratios[best] < CLEARLY_BETTER else 0


def _steps(episodes: Sequence[Episode], spaces: Spaces, shift: int) -> tuple[Array, Array, Array]:
    """States with a constant, the actions of `shift` rows later, and the changes that followed the states."""
    # Where rows are shifted, the last may hold the next episode's start.
    rows = [np.arange(1, len(episode.rewards) - 2) for episode in episodes]
    pairs = list(zip(episodes, rows, strict=True))
    before = np.concatenate([episode.observations[at] for episode, at in pairs], dtype=float)
    actions = np.concatenate([episode.actions[at + shift] for episode, at in pairs], dtype=float)
    after = np.concatenate([episode.observations[at + 1] for episode, at in pairs], dtype=float)
    if spaces.choices:
        actions = (actions == np.array(spaces.values(-1)[1:])).astype(float)
    return np.column_stack([before - before[:1], np.ones(len(before))]), actions, after - before
