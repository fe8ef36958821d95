"""Signs that demonstrations were not recorded as this task gives and takes its steps."""

from collections.abc import Iterator, Sequence

import numpy as np

from icrl.core.spaces import Spaces
from icrl.core.types import Array, Episode, RandomAgent, Task, step_count
from icrl.demos.data import Demos
from icrl.training.scoring import play

RANDOM_EPISODES, RANDOM_STEPS = 8, 2_000  # at least
MAX_STEPS = 20_000  # of the expert's, in whole episodes
CLEARLY_BETTER = 0.8  # share of the error that is left when the rows are moved
STEERED = 0.1  # least share of an observation's change that random actions explain
SHIFTS = {
    1: "each row seems to hold the observation after its action",
    -1: "each row seems to hold the action of the next step",
}


def mismatches(recorded: Demos, task: Task) -> Iterator[str]:
    """`recorded` is as in its file. The true cost has no part in this."""
    demos = recorded.matched_to(task, clip=False)
    spaces, random = task.spaces, random_episodes(task)
    if stray := task.outside_bounds(demos.observations):
        yield f"{_listed(stray)} left the bounds of the environment's observations. Check units and column order."
    outside = np.abs(spaces.clipped(demos.actions) - demos.actions) > 1e-4 * np.ptp(spaces.action_bounds, axis=0)
    if outside.any():
        yield f"{outside.any(1).mean():.1%} of the actions lie outside the task's range, and are clipped to it."
    if (longest := demos.episode_lengths.max()) > task.horizon:
        yield f"An episode has {longest:,} steps, and the task's have at most {task.horizon:,}. Were two joined?"

    seen = np.concatenate([episode.observations for episode in random])
    if _is_standard(demos.observations) and not _is_standard(seen):
        yield "The observations look normalised: their means are near 0 and their spreads near 1. Record raw ones."
    starts = demos.observations[np.cumsum(demos.episode_lengths) - demos.episode_lengths]
    room = np.ptp(seen, axis=0) + 1e-6 * np.abs(seen).max(0)
    elsewhere = ((starts < seen.min(0) - room) | (starts > seen.max(0) + room)).all(0)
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
    """Recordings may be cut short, so they must earn less both in an episode and in a step."""
    sets = [[episode.rewards for episode in some] for some in (demos.episodes(task), random)]
    theirs, chance = (np.mean([paid.sum() for paid in some]) for some in sets)
    steps = [np.concatenate(some).mean() for some in sets]
    ended = demos.episode_lengths.min() < demos.episode_lengths.max() < task.horizon and theirs > 0
    if theirs < chance and (steps[0] < steps[1] or (ended and steps[0] == steps[1])):
        yield (
            f"The recordings earn {theirs:.4g} an episode, less than the {chance:.4g} of random actions. "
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
    known, shown = _steps(random, spaces, 0), {shift: _steps(expert, spaces, shift) for shift in (0, *SHIFTS)}
    if min(len(known[0]), len(shown[0][0])) < 10 * (known[0].shape[1] + known[1].shape[1]):
        return 0
    states, actions, changes = known
    effects = np.linalg.lstsq(np.column_stack([actions, states]), changes)[0][: actions.shape[1]]
    steered = np.var(actions @ effects, axis=0) > STEERED * changes.var(0)

    def error(states: Array, actions: Array, changes: Array) -> Array:
        """What is left of each change, once the state has explained all that it can of the rest."""
        left = (changes - actions @ effects)[:, steered]
        return np.var(left - states @ np.linalg.lstsq(states, left)[0], axis=0) + 1e-6 * known[2].var(0)[steered]

    if not steered.any():
        return 0
    ratios = {shift: np.exp(np.log(error(*shown[shift]) / error(*shown[0])).mean()) for shift in SHIFTS}
    best = min(ratios, key=lambda shift: ratios[shift])
    return best if ratios[best] < CLEARLY_BETTER else 0


def _steps(episodes: Sequence[Episode], spaces: Spaces, shift: int) -> tuple[Array, Array, Array]:
    """States with a constant, the actions of `shift` rows later, and the changes that followed the states."""
    # Where rows are shifted, the last may hold the next episode's start.
    rows = [np.arange(1, len(episode.rewards) - 2) for episode in episodes]
    before, actions, after = (
        np.concatenate([episode[part][at + offset] for episode, at in zip(episodes, rows, strict=True)], dtype=float)
        for part, offset in ((0, 0), (1, shift), (0, 1))
    )
    if spaces.choices:
        actions = (actions == np.array(spaces.values(-1)[1:])).astype(float)
    return np.column_stack([before - before[:1], np.ones(len(before))]), actions, after - before
