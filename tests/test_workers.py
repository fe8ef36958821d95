"""A user's environment in worker processes, and one that is slow, hangs or dies."""

import json
import os
import time
import warnings

import gymnasium
import kiln
import numpy as np
import pytest

import icrl
from icrl.api.recordings import task_from
from icrl.core.snapshot import capture, restore
from icrl.core.types import RandomAgent
from icrl.envs.own import check
from icrl.training.collector import Collector


class Faulty(gymnasium.Wrapper):
    """In the fifth step of an episode it acts on the file, if that exists."""

    def __init__(self, file, fault):
        super().__init__(gymnasium.make("Kiln-v0"))
        self.file, self.fault = file, fault

    def reset(self, *, seed=None, options=None):
        self.count, self.episode = 0, seed
        return self.env.reset(seed=seed)

    def step(self, action):
        self.count += 1
        if self.count == 5 and self.file.exists():
            self.fault(self)
        return self.env.step(action)


def collector(task, threads):
    return Collector(task, 5, 20, 10, np.random.default_rng(0), threads)


def rollouts(source, count=2):
    return [[rows.copy() for rows in source.collect(RandomAgent(source.task.spaces)).rollout] for _ in range(count)]


def faulty(tmp_path, fault):
    task = task_from(lambda: Faulty(tmp_path / "armed", fault), overrides={"env.timeout": 0.4})
    (tmp_path / "armed").touch()
    return task


def once(act):
    def fault(env):
        try:
            env.file.unlink()
        except FileNotFoundError:
            return
        act()

    return fault


def test_steps_and_saved_states_are_the_same_on_any_number_of_cores():
    task = task_from("kiln:Kiln-v0")
    one, two, three = (collector(task, threads) for threads in (1, 2, 3))
    np.testing.assert_equal(rollouts(one), rollouts(two))
    restore(three, capture(two))
    three.rng.bit_generator.state = two.rng.bit_generator.state
    assert three.restored_whole
    np.testing.assert_equal(rollouts(three), rollouts(one))


def test_each_core_gets_a_process_which_ends_with_its_simulator(tmp_path):
    source = collector(faulty(tmp_path, lambda env: (tmp_path / f"{os.getpid()}.pid").touch()), 2)
    rollouts(source, 1)
    pids = {int(file.stem) for file in tmp_path.glob("*.pid")}
    assert len(pids - {os.getpid()}) == 2
    del source
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize(
    ("act", "said"), [(lambda: os._exit(7), r"died \(exit status 7\)"), (lambda: time.sleep(60), "hung")]
)
def test_a_lost_worker_is_named_and_replaced_exactly(tmp_path, act, said):
    task = faulty(tmp_path, once(act))
    with pytest.warns(icrl.InputWarning, match=rf"Copy \d of the environment {said} after 4 steps .*seed=\d+"):
        found = rollouts(collector(task, 2))
    np.testing.assert_equal(found, rollouts(collector(task, 1)))


def test_an_episode_that_always_kills_its_worker_is_dropped(tmp_path):
    fatal = int(np.random.default_rng(0).integers(2**31))
    task = faulty(tmp_path, lambda env: env.episode == fatal and os._exit(1))
    with warnings.catch_warnings(record=True, action="always") as said:
        ended = rollouts(collector(task, 2))[0][-1]
    assert f"seed={fatal}" in str(said[0].message) and "end early" in str(said[1].message)
    assert ended[4].tolist() == [True] * 3 + [False] * 2


def test_a_simulator_that_keeps_dying_stops_the_run_and_the_run_can_go_on(tmp_path, tiny_run):
    def arm(progress):
        (tmp_path / "armed").touch()

    def make():
        return Faulty(tmp_path / "armed", lambda env: os._exit(1))

    options = {"task": make, "method": "unconstrained", "threads": 2}
    with pytest.raises(icrl.DivergedError, match=r"died.*icrl.resume"), warnings.catch_warnings(action="ignore"):
        tiny_run(callbacks=arm, overrides={"checkpoint_seconds": 0}, **options)
    (tmp_path / "armed").unlink()
    resumed = icrl.resume(tmp_path / "run", task=make, threads=1, progress=False)
    assert resumed.summary["reward"] == tiny_run("unbroken", **options).summary["reward"]


def test_a_hang_on_one_core_and_an_error_in_a_worker_are_named(tmp_path):
    with pytest.raises(icrl.DivergedError, match=r"copy 0 of the environment hung .*env.timeout"):
        rollouts(collector(faulty(tmp_path, lambda env: time.sleep(60)), 1))
    (tmp_path / "armed").unlink()
    with pytest.raises(ZeroDivisionError):
        rollouts(collector(faulty(tmp_path, lambda env: 1 / 0), 2))


def test_one_that_cannot_be_forked_runs_on_one_core_and_says_so(here=os.getpid):
    pid = here()
    task = task_from(lambda: gymnasium.make("Kiln-v0") if here() == pid else 1 / 0)
    assert "forked process" in task.opaque.warnings[0] and rollouts(collector(task, 2))


@pytest.mark.slow
@pytest.mark.usefixtures("no_pictures", "brief_search")
def test_a_slow_simulator_gets_a_short_check_and_a_run_that_fits_its_minutes(monkeypatch, tmp_path):
    """The clock is the simulator's own: 20 steps a second."""
    steps = [0]

    class Slow(gymnasium.Wrapper):
        def step(self, action):
            steps[0] += 1
            return self.env.step(action)

    def make():
        return Slow(gymnasium.make("Kiln-v0"))

    demos = icrl.make_expert("kiln:Kiln-v0", 10, tmp_path / "e.npz", policy=kiln.expert)
    clock = type("Clock", (), {"perf_counter": lambda: steps[0] / 20, "monotonic": time.monotonic})
    for module in ("envs.own.check", "envs.own.random_play", "training.deadline", "runs.experiment"):
        monkeypatch.setattr(f"icrl.{module}.time", clock)
    found = icrl.check_env(make, overrides={"threads": 1}, timed=True)
    assert found["steps_per_second"] == pytest.approx(20) and steps[0] / 20 < 10
    assert "hours" in found["verdict"] and "--rule-only" in found["verdict"]
    steps[0] = 0
    run = icrl.train(make, demos=demos, out=tmp_path / "run", minutes=10, threads=1, progress=False)
    assert steps[0] / 20 <= 600 and run.summary["constraint_inputs"] == ["temperature"]
    assert f"trial_steps: {check.TRIAL_STEPS[1]}" in (run.path / "config.yaml").read_text()


def test_the_check_of_a_built_in_task_gives_no_rate_and_that_of_a_users_does(cli):
    assert "steps_per_second" not in json.loads(cli("check", "--task", "point-obstacle", "--json")[1])
    assert "steps a second" in cli("check", "--task", "kiln:Kiln-v0")[1]
