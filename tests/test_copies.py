"""Environments that were changed after they were made, that share a simulator, or that exist once."""

import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv

import icrl
from icrl.api.recordings import task_from
from icrl.core.types import RandomAgent
from icrl.training.collector import Collector

WORLD = {}


class Cart(gymnasium.Env):
    observation_space, action_space, gain = Box(-99, 99, (1,), float), Box(-1, 1, (1,)), 1

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(0, 0.1, 1), 0
        return self.x, {}

    def step(self, action):
        self.x, self.steps = self.x + self.gain * action, self.steps + 1
        return self.x, float(self.x[0]), False, self.steps == 15, {}


class Shared(Cart):
    x = property(lambda self: WORLD["x"], lambda self, value: WORLD.update(x=value))


class Single(Cart):
    def __init__(self):
        if WORLD.get("running"):
            raise RuntimeError("already running")
        WORLD["running"] = True

    def close(self):
        WORLD["running"] = False


class Rebuilt(Cart):
    def __reduce__(self):
        return Rebuilt, ()


class Noisy(Cart):
    def step(self, action):
        return super().step(action + np.random.normal(0, 0.1) + np.random.default_rng().normal(0, 0.1))


def changed(kind, **attributes):
    env = kind()
    vars(env).update(attributes)
    return env


@pytest.mark.parametrize(
    ("make", "gain", "cause"),
    [
        (lambda: Shared, 1, "share one simulator"),
        (Shared, 1, "share one simulator"),
        (lambda: Single, 1, "A second one cannot be made (RuntimeError: already running)"),
        (lambda: changed(Cart, lock=threading.Lock(), gain=2), 2, "cannot be copied"),
        (lambda: changed(Rebuilt, gain=2), 2, "A copy of it acts otherwise"),
    ],
)
def test_one_that_cannot_have_copies_runs_alone_and_says_why(make, gain, cause):
    task = task_from(make())
    assert cause in task.opaque.warnings[0] and task.opaque.copies == 1
    rollout, _ = Collector(task, 1, 40, 4, np.random.default_rng(0), 1).collect(RandomAgent(task.spaces))
    np.testing.assert_allclose(rollout.next_observations - rollout.observations, gain * rollout.actions, atol=1e-5)


def test_one_that_exists_once_is_free_again_after_each_call(tmp_path, brief_search):
    demos = icrl.make_expert(Single, 6, tmp_path / "e.npz", policy=lambda observation: 2 - observation)
    overrides = {"eval_episodes": 3, "ppo.rollout_steps": 200}
    run = icrl.train(Single, demos=demos, out=tmp_path / "run", steps=3000, overrides=overrides, progress=False)
    assert not WORLD["running"]
    assert icrl.evaluate(run, 3)["reward"] == run.summary["reward"] and icrl.explain(run)["expert_feasible"] == 1


def test_noise_is_not_taken_for_sharing_and_a_vector_is_warned():
    assert icrl.check_env(Noisy)["warnings"] == icrl.check_env(Noisy())["warnings"] == []
    assert "If they share a simulator" in icrl.check_env(SyncVectorEnv([Shared] * 2))["warnings"][0]


def test_an_object_keeps_what_was_changed_in_it():
    def moon():
        env = gymnasium.make("InvertedPendulum-v5")
        env.unwrapped.model.opt.gravity[2] = -1.6
        return env

    stock, instance, factory = map(icrl.check_env, ("InvertedPendulum-v5", moon(), moon))
    assert instance == factory != stock


def test_our_own_robots_can_be_given_as_objects():
    assert task_from(gymnasium.make("icrl/BiasedPendulum-v0")).opaque.copies == 0
