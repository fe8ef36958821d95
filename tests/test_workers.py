"""A user's environment in worker processes, and one that is slow, hangs or dies."""

import json
import os
import signal
import time
import warnings
from dataclasses import replace

import gymnasium
import kiln
import numpy as np
import pytest

import icrl
from icrl.agents.adversary import Adversary, Scaling
from icrl.api.recordings import task_from
from icrl.constraints.rules.rule import Rule
from icrl.core.snapshot import capture, restore
from icrl.core.types import RandomAgent
from icrl.envs.own import check
from icrl.language.reading import parse_rule
from icrl.training.collector import Collector
from icrl.training.remembering import remembering
from icrl.training.scoring import play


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


class Uneven(gymnasium.Env):
    """A random walk that ends by itself, so that the copies restart at different steps."""

    observation_space, action_space = (gymnasium.spaces.Box(-9, 9, (size,)) for size in (3, 2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.normal(size=3)
        return self.place, {}

    def step(self, action):
        self.place = 0.8 * self.place + 0.3 * self.np_random.normal(size=3) + [*action, 0]
        return self.place, self.place[0], self.np_random.random() < 0.1, False, {"cost": float(self.place[1] > 1)}


def test_a_network_with_a_memory_and_noise_acts_alike_in_any_number_of_workers_and_after_a_resume():
    task = replace(task_from(Uneven), obs_noise=0.1, horizon=12)
    given = parse_rule("total(action_0) <= 3\nabs(change(action_1)) <= 0.2\nobservation_2 <= 1")
    task = remembering(task, Rule(task.spaces, given=given).memory)

    def begun(threads):
        scaling = Scaling.of(np.eye(task.spaces.observation_size), task.spaces)
        return collector(task, threads), Adversary(task.spaces, scaling, np.random.default_rng(0))

    def rollout(source, actor):
        found, true_costs = source.collect(actor)
        source.restart(np.arange(5) == 3)
        return [rows.copy() for rows in (*found, true_costs)]

    one, two, four = map(begun, (1, 2, 4))
    for _ in range(2):
        np.testing.assert_equal(first := rollout(*one), rollout(*two))
    assert len({tuple(column) for column in first[5].T}) == 5  # no two copies end alike
    for saved, resumed in zip((*two, two[0].rng), (*four, four[0].rng), strict=True):
        restore(resumed, capture(saved))
    assert four[0].restored_whole
    np.testing.assert_equal(rollout(*four), rollout(*one))


class Witness:
    def sample(self, observations, rng):
        return np.full((len(observations), 1), os.getpid())


def test_each_worker_acts_for_its_own_copies():
    pids = collector(task_from("kiln:Kiln-v0"), 2).collect(Witness()).rollout.samples[..., 0]
    assert (pids == pids[0]).all() and os.getpid() not in pids
    assert pids[0, 0] == pids[0, 2] != pids[0, 3] == pids[0, 4]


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


def test_a_worker_that_is_lost_in_a_played_episode_is_replaced_exactly(tmp_path):
    task = faulty(tmp_path, once(lambda: os._exit(7)))

    def played(threads):
        return list(play(task, RandomAgent(task.spaces), 3, np.random.default_rng(0), threads))

    with pytest.warns(icrl.InputWarning, match=r"Copy \d of the environment died .* after 4 steps"):
        found = played(2)
    np.testing.assert_equal(found, played(1))


def test_episodes_that_cannot_be_replayed_end_with_a_step_that_pays_nothing(tmp_path):
    fatal = int(np.random.default_rng(0).integers(2**31))
    task = faulty(tmp_path, lambda env: env.episode == fatal and os._exit(1))
    (tmp_path / "armed").unlink()
    source = collector(task, 2)
    rollouts(source, 1)
    (tmp_path / "armed").touch()
    os.kill(source.simulator._workers[0]._pid, signal.SIGKILL)
    with pytest.warns(icrl.InputWarning) as said:
        *_, rewards, _, _, ended = rollouts(source, 1)[0]
    assert "died (Killed)" in str(said[0].message) and "end early" in str(said[1].message)
    assert ended[0, :3].all() and not ended[0, 3] and not rewards[0, :3].any()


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
