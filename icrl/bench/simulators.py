"""The benchmark on a user's simulator: whole runs against that simulator alone, on the same cores."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from statistics import harmonic_mean, median_low
from tempfile import TemporaryDirectory
from typing import Any

from icrl.api.experts import make_expert
from icrl.bench.paced import timed_run
from icrl.bench.references import Physics, sb3_rate
from icrl.core.types import Array, Metrics
from icrl.envs.mjcf import MujocoTask
from icrl.envs.own.sources import maker
from icrl.envs.own.workers import Worker, cores_for
from icrl.runs.experiment import Experiment
from icrl.settings.resolve import changed, resolve
from icrl.settings.schema import Settings

EPISODES = 20  # that stand in for demonstrations
SB3_ROLLOUTS = 20


def _has_fallen(after: Array) -> Array:
    return (after[:, 1] <= 0.7) | (abs(after[:, 2]) >= 0.2)


def _hopping(before: Array, actions: Array, after: Array) -> Array:
    return (after[:, 0] - before[:, 0]) / 0.008 + ~_has_fallen(after) - 1e-3 * (actions * actions).sum(1)


HOPPER = MujocoTask(
    str(files("gymnasium") / "envs/mujoco/assets/hopper.xml"), _hopping, terminated=_has_fallen, frame_skip=4
)
HOPPERS = {"as an environment": "Hopper-v5", "as an MJCF model": f"{__name__}:HOPPER"}


class _Stepper:
    """One copy of an environment, which times its own steps."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.env = make()
        self.close = self.env.close

    def rate(self, steps: int) -> float:
        actions = [self.env.action_space.sample() for _ in range(steps)]
        self.env.reset()
        began = time.perf_counter()
        for action in actions:
            if any(self.env.step(action)[-3:-1]):
                self.env.reset()
        return steps / (time.perf_counter() - began)


class BareProcesses:
    """One copy on each core, under random actions, with nothing passed between the processes."""

    def __init__(self, experiment: Experiment) -> None:
        self._build, self._count = partial(_Stepper, _maker(experiment.settings)), experiment.settings.threads or 1

    def rate(self, steps: int) -> float:
        workers = [Worker(self._build, core) for core in cores_for(self._count)]
        for share in (20, 1 + steps // self._count):  # the first warms up
            for worker in workers:
                worker.send("rate", share)
            rate = sum(worker.receive(lambda: True) for worker in workers)
        for worker in workers:
            worker.close()
        return rate


def _maker(settings: Settings) -> Callable[[], Any]:
    return maker(settings.task, None, settings.env.options).make


def benchmark(flags: Mapping[str, Any], seeds: Sequence[Any]) -> Metrics:
    """Time plain PPO, and then the default method, whose run with the median share of the physics is reported.

    Without `demos`, plain PPO's episodes stand in for an expert's.
    """
    flags = {**flags, "seed": seeds[0]}
    plain = Experiment(resolve(**{**flags, "method": "unconstrained"}))
    reference = Physics if plain.task.has_functions else BareProcesses
    with TemporaryDirectory() as scratch:
        out, settings = Path(scratch), resolve(**flags)
        runs = {"unconstrained": timed_run(plain.settings, None, out / "plain", reference)}
        if settings.demos is None:
            make_expert(settings.task, EPISODES, out / "e.npz", run=out / "plain", keep_violations=True, progress=False)
            settings = changed(settings, {"demos": str(out / "e.npz")})
        each = [Experiment(settings if seed is None else changed(settings, {"seed": seed})).settings for seed in seeds]
        timings = [timed_run(one, None, out / str(at), reference) for at, one in enumerate(each)]
    settings, shares = each[0], [run["share_of_physics"] for run in timings]
    ours = runs[settings.method] = timings[shares.index(median_low(shares))] | {"shares_by_seed": shares}
    if reference is BareProcesses and find_spec("stable_baselines3"):
        bare, rollout = BareProcesses(plain), settings.ppo.envs * settings.ppo.rollout_steps
        steps = min(settings.steps, SB3_ROLLOUTS * rollout)
        before = bare.rate(rollout)
        rate = max(
            sb3_rate(_maker(settings), settings, steps, count, True, True) for count in {1, settings.threads or 1}
        )
        share = rate / harmonic_mean([before, bare.rate(rollout)])
        runs["sb3"] = {"steps_per_second": rate, "share_of_physics": share}
        ours["times_sb3"] = ours["share_of_physics"] / share
    return settings.model_dump(include={"task", "steps", "threads"}) | runs
