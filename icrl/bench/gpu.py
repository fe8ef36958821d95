"""Try all that runs on a GPU, within five minutes. A part that fails or hangs does not stop the others."""

import platform
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import numpy as np
import torch
from joblib.externals.loky import ProcessPoolExecutor

from icrl.agents.acceleration import WARM_UPS
from icrl.agents.building import new_agent
from icrl.agents.devices import on_this_machine
from icrl.api.loading import load_policy
from icrl.api.training import train
from icrl.bench import scaling
from icrl.core.arrays import on_host
from icrl.core.types import Device, Metrics, Simulator
from icrl.core.version import VERSION
from icrl.core.waiting import waiting
from icrl.envs.tasks import TASKS
from icrl.settings import catalog
from icrl.settings.resolve import changed, resolve
from icrl.training.collector import Collector
from icrl.training.loop import budget

SECONDS = 280  # for all parts together
ROBOT, FALLING_ROBOT = "blocked-half-cheetah", "blocked-walker"
WEIGHT_TOLERANCE, STATE_TOLERANCE = 1e-3, 5e-3  # for float32's rounding
BRIEF = {"ppo.envs": 16, "rounds.count": 2, "constraint.batches": 2, "flow.iterations": 3, "eval_episodes": 4}


class SkippedError(Exception):
    """A part cannot run on this machine. The message says why."""

    pass


def check(device: str = "cuda") -> Metrics:
    """Try all that runs on a GPU, and give a report to paste.

    `failed` counts the parts that did, or that the time did not reach.

    Args:
        device: `cpu` rehearses the check.
    """
    on_this_machine(resolve(task=ROBOT, device=device))
    deadline, pool, results = time.monotonic() + SECONDS, ProcessPoolExecutor(1), {}
    for name, part in parts():
        began, result, detail = time.monotonic(), "failed", f"not done within {SECONDS} s"
        try:
            with waiting(f"Trying {name}"):
                if began < deadline:
                    result, detail = pool.submit(_outcome, part, device).result(deadline - began)
        except TimeoutError:
            pass
        except RuntimeError as error:  # its process died
            detail = " ".join(str(error).split())[:200]
        if result == "failed":  # an error of CUDA's spoils its process
            pool.shutdown(kill_workers=True)
            pool = ProcessPoolExecutor(1)
        results[name] = {"result": result, "detail": detail, "seconds": time.monotonic() - began}
    pool.shutdown(kill_workers=True)
    failed = sum(one["result"] == "failed" for one in results.values())
    return {"machine": _machine(device), "checks": results, "failed": failed}


def parts() -> Iterator[tuple[str, Callable[[str], str]]]:
    """Yield each part's name and function. Warp comes last, since it first compiles its kernels."""
    for method in catalog.names("method"):
        yield method, partial(short_run, method)
    for agent in ("ppo-lag", "dlpo"):
        yield f"graphs against eager steps, {agent}", partial(_graphs_agree, agent)
    yield "the time of an update", _update_time
    yield "Warp against MuJoCo", partial(_warp_agrees, ROBOT)
    yield "training on Warp", _warp_rate
    yield "Warp against MuJoCo, with falls", partial(_warp_agrees, FALLING_ROBOT)
    yield "Warp repeats", _warp_repeats


def _outcome(part: Callable[[str], str], device: str) -> tuple[str, str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return "ok", part(device)
    except SkippedError as reason:
        return "skipped", str(reason)
    except Exception as error:  # finding them is the point
        place = traceback.extract_tb(error.__traceback__)[-1]
        return "failed", f"{type(error).__name__} in {place.name}, line {place.lineno}: {str(error)[:300]}"


def _machine(device: str) -> Metrics:
    name = torch.cuda.get_device_name() if device == "cuda" else "cpu"
    warp = {package: version(package) for package in ("warp-lang", "mujoco-warp") if find_spec("mujoco_warp")}
    system = {"python": platform.python_version(), "torch": torch.__version__, "CUDA": torch.version.cuda}
    return {"device": name, "icrl": VERSION} | system | warp


def short_run(method: str, device: str, **overrides: object) -> str:
    """Train for just long enough to capture the CUDA graphs. A network must fit, although no agent is good so soon."""
    searches = catalog.method(method).estimator == "rules"
    # PUCL alone waits for an agent that matches the expert, unless the filter gives it the better half of the episodes.
    filters = catalog.method(method).estimator == "positive-unlabelled"
    settings = BRIEF | {"safeguards.filter_evidence": filters, "safeguards.select_inputs": False} | overrides
    with TemporaryDirectory() as out:
        steps = 20_000 if searches else 6_000
        run = train("point-obstacle", method, out=out, steps=steps, device=device, overrides=settings, progress=False)
        assert all(weight.isfinite().all() for weight in load_policy(run).parameters()), "a weight is not finite"
    assert catalog.method(method).cost != "learned" or run.summary["constraint_inputs"], "it inferred nothing"
    return f"{run.summary['env_steps']:,} steps"


def _graphs_agree(agent: str, device: str) -> str:
    if device != "cuda":
        raise SkippedError("graphs need a GPU")
    task, weights = TASKS["point-obstacle"], []
    settings = resolve(task="point-obstacle", method="oracle", agent=agent, device=device)
    for graphs in (False, True):
        torch.manual_seed(0)
        learner = new_agent(task, 1, changed(settings, {"ppo.cuda_graphs": graphs}))
        collector = Collector(task, settings.ppo.envs, settings.ppo.rollout_steps, 1, np.random.default_rng(0), 1)
        collected = collector.collect(learner.actor())
        for _ in range(WARM_UPS):
            learner.learn(*collected, budget(settings, task.horizon), 0)
        weights.append(torch.nn.utils.parameters_to_vector(learner.parameters()).detach())
    difference = float((weights[0] - weights[1]).abs().max())
    assert difference < WEIGHT_TOLERANCE, f"weights differ by {difference:.2g}"
    return f"weights differ by {difference:.2g}"


def _update_time(device: str) -> str:
    seconds = scaling.update_seconds(
        resolve(task=ROBOT, method="oracle", device=device, overrides={"ppo.overlap": False})
    )
    times = ", ".join(f"{name} {1000 * value:.1f} ms" for name, value in seconds.items())
    return times + (f"; {seconds['eager'] / seconds['graphs']:.1f} times as fast" if "graphs" in seconds else "")


def _on_warp(name: str, size: int, device: Device) -> Simulator:
    task = TASKS[name]
    if not find_spec("mujoco_warp") or task.on_warp is None:
        raise SkippedError("the `warp` extra is not installed")
    simulator = task.on_warp(task, size, np.random.default_rng(0), device)
    simulator.reset(np.ones(size, bool))
    return simulator


def _warp_agrees(name: str, device: str) -> str:
    """Compare single steps, each from the same state, since contacts amplify rounding."""
    task, rng, errors = TASKS[name], np.random.default_rng(0), []
    ours, theirs = _on_warp(name, 8, Device(device)), task.simulate(8, rng)
    theirs.reset(np.ones(8, bool))
    for _ in range(8):
        for field in ("positions", "velocities"):
            getattr(ours, field)[:] = torch.as_tensor(getattr(theirs, field))
        actions = rng.uniform(-0.8, 0.8, (8, task.spaces.action_size))
        found, expected = on_host(ours.step(torch.tensor(actions, device=device)).observations), theirs.step(actions)  # type: ignore[arg-type]
        errors.append(np.max(abs(found - expected.observations) / (1 + abs(expected.observations)), axis=1))
    # A contact that only just touches may do so in one precision alone.
    error = float(np.quantile(errors, 0.9))
    assert error < STATE_TOLERANCE, f"states differ by {error:.2g}"
    return f"nine states in ten are within {error:.2g}"


def _warp_rate(device: str) -> str:
    _on_warp(ROBOT, 1, Device(device))
    sizes = {} if device == "cuda" else {"ppo.envs": 8, "ppo.rollout_steps": 4}
    settings = resolve(None, sizes, task=ROBOT, method="oracle", preset="large-batch", device=device)
    rate = scaling.training_rate(settings, settings.ppo.envs, settings.ppo.rollout_steps, 8)
    return f"{rate:,.0f} steps a second with {settings.ppo.envs:,} simulations"


def _warp_repeats(device: str) -> str:
    ends = []
    for _ in range(2):
        simulator = _on_warp(ROBOT, 64 if device == "cuda" else 2, Device(device, deterministic=True))
        actions = torch.ones(simulator.size, TASKS[ROBOT].spaces.action_size, device=device)
        ends.append([on_host(simulator.step(actions).observations) for _ in range(50)][-1])  # type: ignore[arg-type]
    assert np.array_equal(*ends), "two runs with deterministic=true differ"
    return "two runs with deterministic=true are the same"
