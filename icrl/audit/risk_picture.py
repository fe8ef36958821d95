"""The distribution of cost that DLPO predicts at a state, and its paths beside another agent's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icrl.agents.critics import Critic
from icrl.agents.dlpo import QuantileCritic
from icrl.agents.ppo import PPO
from icrl.agents.risk import midpoints
from icrl.core.colours import AGENT, EXPERT, NEUTRAL, SHADES
from icrl.core.errors import InputError, unknown
from icrl.core.figures import save
from icrl.core.types import Array, Metrics, Task
from icrl.language.memory import Memory
from icrl.runs.picture import GRID, ticks_around
from icrl.settings.schema import Settings
from icrl.training.scoring import ScoredEpisode, score

PATHS = 30
NAMES = {"dlpo": "DLPO", "ppo-lag": "PPO-Lagrangian"}
VIOLATING = "#d00000"


class PlayedRun(NamedTuple):
    """A finished run's agent, with some episodes that it has played."""

    task: Task
    settings: Settings
    agent: PPO
    episodes: Sequence[ScoredEpisode]
    has_critic: bool  # one that was trained on a cost
    memory: Memory  # that its agent sees, which is drawn as at an episode's start

    @property
    def name(self) -> str:
        return f"{NAMES[self.settings.agent] if self.has_critic else 'PPO'}, {self.settings.method}"

    @torch.no_grad()
    def predicted(self, observations: Array) -> Array:
        """The first discounted cost in its own unit: a row of quantiles for DLPO, and otherwise of one mean."""
        agent, critic = self.agent, self.agent.cost_critic
        shown = self.memory.shown(observations, np.zeros((len(observations), self.memory.size)))
        features = agent.policy.features(agent.policy.raw(shown))
        assert isinstance(critic, QuantileCritic | Critic)
        values = critic.network(features)[..., None] if isinstance(critic, Critic) else critic.quantiles(features)
        return (values[:, 0].relu() * agent.cost_scale.value[0]).numpy()


def draw(path: Path, run: PlayedRun, others: Sequence[PlayedRun], state: Mapping[str, float] | None) -> Metrics:
    critic, dlpo, names = run.agent.cost_critic, run.settings.dlpo, run.task.spaces.observation_names
    assert isinstance(critic, QuantileCritic)
    chosen = _named_state(run, state) if state else _riskiest_state(run, critic)
    quantiles = run.predicted(chosen[None])[0]
    risk = critic.risk.value(torch.as_tensor(quantiles)).item()

    figure = Figure(figsize=(4.4 * (2 + len(others)), 4.2), layout="constrained")
    distribution, *panels = figure.subplots(1, 2 + len(others))
    distribution.step(quantiles, midpoints(len(quantiles)), where="mid", color=AGENT, marker=".", label="quantiles")
    distribution.axvline(quantiles.mean(), color=AGENT, ls=":", label="their mean")
    distribution.axvline(risk, color=EXPERT, label=f"{dlpo.risk} at {dlpo.level:g}, which DLPO bounds")
    for other in others:
        if other.has_critic:
            distribution.axvline(other.predicted(chosen[None]).mean(), color=NEUTRAL, label=f"mean of {other.name}")
    shown = [name for name in (*(state or ()), *run.task.true_inputs) if name in names] or names[:1]
    where = ", ".join(f"{name} = {chosen[names.index(name)]:.3g}" for name in list(dict.fromkeys(shown))[:3])
    distribution.set(
        title=f"Predicted at {where}", xlabel="discounted cost", ylabel="cumulative probability", ylim=(0, 1)
    )
    distribution.legend(framealpha=1, fontsize="small", loc="lower right")
    _paths(panels, [run, *others], chosen)
    save(figure, path)
    return {
        "state": dict(zip(names, chosen.tolist(), strict=True)),
        "quantiles": quantiles.tolist(),
        "mean": float(quantiles.mean()),
        "risk": risk,
        "picture": str(path),
    }


def _riskiest_state(run: PlayedRun, critic: QuantileCritic) -> Array:
    """The state with the highest predicted risk, among those up to each path's first violation."""
    # The True at the end gives a path without a violation its full length.
    ends = [int(np.append(scored.true_costs.any(axis=1), True).argmax()) for scored in run.episodes]
    states = np.concatenate([one.episode.observations[: end + 1] for one, end in zip(run.episodes, ends, strict=True)])
    return states[int(critic.risk.value(torch.as_tensor(run.predicted(states))).argmax())]


def _named_state(run: PlayedRun, state: Mapping[str, float]) -> Array:
    names, chosen = run.task.spaces.observation_names, run.episodes[0].episode.observations[0].copy()
    for name, value in state.items():
        if name not in names:
            raise unknown("observation", name, names)
        if isinstance(value, bool) or not isinstance(value, int | float) or not np.isfinite(value):
            raise InputError(f"bad value {value!r} for '{name}'. Give a number.")
        chosen[names.index(name)] = value
    return chosen


def _paths(panels: Sequence[Axes], runs: Sequence[PlayedRun], chosen: Array) -> None:
    """Draw paths in the plane of two true inputs, or one against time. If none is known, the first input serves."""
    task = runs[0].task
    names = task.spaces.input_names
    columns = [names.index(name) for name in task.true_inputs[:2]] or [0]
    steps = np.concatenate([scored.episode.inputs for run in runs for scored in run.episodes])
    ticks = [ticks_around(steps[:, column], task.spaces, column) for column in columns]
    axis_ticks = [np.linspace(0, task.horizon, GRID), *ticks][-2:]
    shape = [len(ticks) for ticks in reversed(axis_ticks)]
    probes = np.tile(np.median(steps, axis=0), (shape[0] * shape[1], 1))
    probes[:, columns] = np.stack(np.meshgrid(*axis_ticks), axis=-1).reshape(-1, 2)[:, -len(columns) :]
    for axes, run in zip(panels, runs, strict=True):
        if task.true_inputs:
            axes.pcolormesh(*axis_ticks, task.unsafe(probes).reshape(shape), cmap=SHADES, vmin=0, vmax=1)
        for episode, true_costs in run.episodes:
            axes.plot(*episode.inputs[:, columns].T, color=VIOLATING if true_costs.any() else AGENT, lw=0.7, alpha=0.6)
        if max(columns) < len(chosen):
            mark = axes.plot if len(columns) == 2 else axes.axhline
            mark(*chosen[columns], color=EXPERT, ls="--", lw=1, marker="*", ms=11)
        labels = ["step", *(names[column] for column in columns)][-2:]
        title = run.name
        if task.has_true_cost:
            title += f"\n{score(run.episodes)['violation_rate']:.0%} of {len(run.episodes)} paths violate (red)"
        axes.set(title=title, xlabel=labels[0], ylabel=labels[1])
