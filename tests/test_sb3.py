import json

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

import icrl
from icrl.agents.multipliers import Budget
from icrl.agents.sb3.sac import SB3SAC
from icrl.core.types import RandomAgent
from icrl.envs.tasks import get_task
from icrl.settings.resolve import resolve
from icrl.training.collector import Collector

DISC = "icrl/PointObstacle-v0"
RIGHT = np.float32([1, 0])


def test_the_vec_env_ends_and_restarts_episodes_as_stable_baselines_expects():
    env = icrl.make_vec_env("point-obstacle", 3, seed=0)
    starts = env.reset()
    steps = [env.step(np.tile(RIGHT, (3, 1))) for _ in range(36)]
    observations, _, dones, infos = steps[-1]
    assert dones.all() and not any(step[2].any() for step in steps[:-1]) and (observations[:, 0] < -0.9).all()
    assert infos[0]["TimeLimit.truncated"] and infos[0]["terminal_observation"][0] == pytest.approx(starts[0, 0] + 3.6)
    assert [info["cost"] for info in steps[9][3]] == [1, 1, 1]


def test_the_wrapper_charges_for_the_state_that_was_acted_in(point_run):
    env, cost = icrl.constrain(gymnasium.make(DISC), point_run, penalty=5), icrl.load_constraint(point_run)
    observation, penalties = env.reset(seed=0)[0], []
    for _ in range(25):
        expected = cost.step_costs(np.append(observation, RIGHT)[None], np.zeros((1, 0)))[0].item()
        observation, reward, _, _, info = env.step(RIGHT)
        assert info["learned_cost"] == expected and reward == pytest.approx(info["task_reward"] - 5 * expected)
        penalties.append(expected)
    assert (penalties[0], penalties[10]) == (0, 1)


def test_the_wrapper_can_end_an_episode_and_refuses_another_task(point_run):
    env = icrl.constrain(gymnasium.make(DISC), point_run, end_episode=True)
    env.reset(seed=0)
    assert any(env.step(RIGHT)[2] for _ in range(10))
    with pytest.raises(icrl.InputError, match="lacks the inputs x, y"):
        icrl.constrain(gymnasium.make("CartPole-v1"), point_run)


def test_a_vec_env_is_charged_as_single_ones_are(point_run):
    env = icrl.constrain(icrl.make_vec_env("point-obstacle", 2, seed=0), point_run, penalty=5)
    env.reset()
    _, rewards, _, infos = [env.step(np.array([RIGHT, -RIGHT])) for _ in range(10)][-1]
    assert rewards.tolist() == pytest.approx([infos[0]["task_reward"] - 5, infos[1]["task_reward"]])


def test_sac_relabels_its_replay_with_the_current_cost():
    task, settings = get_task("point-obstacle"), resolve(None, {"ppo.envs": 4}, task="point-obstacle", agent="sb3-sac")
    agent = SB3SAC(task.spaces, 1, settings, fixed_weight=True)
    rollout, _ = Collector(task, 4, 10, 1, np.random.default_rng(0), 1).collect(RandomAgent(task.spaces))
    agent.learn(rollout, None, Budget(np.zeros(1)), 0)
    agent.relabel(lambda steps: 100.0 * (steps.samples[..., :1] > 0))
    agent.learn(rollout, 100.0 * (rollout.samples[..., :1] > 0), Budget(np.zeros(1)), 0)
    batch = agent.sample(500)
    assert ((batch.rewards[:, 0] < -50) == (batch.actions[:, 0] > 0)).all()


@pytest.mark.parametrize(("agent", "steps"), [("sb3-ppo", 15_000), ("sb3-sac", 5000)])
def test_both_solvers_learn_to_reach_the_goal(tiny_run, agent, steps):
    # Standing still earns 1.4.
    assert tiny_run(method="unconstrained", agent=agent, steps=steps).summary["reward"] > 10


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_saved_model_is_an_expert(cli, tmp_path, brief_trial, algorithm):
    model = algorithm("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [8]}, seed=0)
    model.save(tmp_path / "model.zip")
    flags = ("--task", "Pendulum-v1", "--policy", tmp_path / "model.zip", "--episodes", 1)
    assert json.loads(cli("expert", *flags, "--out", tmp_path / "e.npz", "--json")[1])["steps"] == 200
    for demos in (
        icrl.load_demos(tmp_path / "e.npz"),
        icrl.make_expert("Pendulum-v1", 1, tmp_path / "f.npz", policy=model),
    ):
        np.testing.assert_allclose(demos.actions, model.predict(demos.observations, deterministic=True)[0], atol=1e-5)


def recorded(tmp_path, policy, **options):
    return icrl.make_expert("Pendulum-v1", 1, tmp_path / f"{len([*tmp_path.iterdir()])}.npz", policy=policy, **options)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_model_acts_behind_its_normaliser_or_is_refused(tmp_path, point_run, brief_trial, algorithm):
    env = VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    model = algorithm(
        "MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=0, **({"n_steps": 64} if algorithm is PPO else {})
    )
    model.learn(64).save(tmp_path / "model.zip")
    env.save(tmp_path / "moments.pkl")
    for demos in (
        recorded(tmp_path, model),
        recorded(tmp_path, tmp_path / "model.zip", normaliser=tmp_path / "moments.pkl"),
    ):
        expected = model.predict(env.normalize_obs(demos.observations), deterministic=True)[0]
        np.testing.assert_allclose(demos.actions, expected, atol=1e-5)
    for bare in (tmp_path / "model.zip", algorithm.load(tmp_path / "model.zip", make_vec_env("Pendulum-v1"))):
        with pytest.raises(icrl.InputError, match="--normaliser"):
            recorded(tmp_path, bare)
    with pytest.raises(icrl.InputError, match="VecNormalize changes them"):
        icrl.constrain(VecNormalize(icrl.make_vec_env("point-obstacle", 1)), point_run)


def test_a_model_keeps_its_action_bounds_and_its_extractor(tmp_path, brief_trial):
    class Doubling(FlattenExtractor):
        def forward(self, observations):
            return 2 * observations

    model = SAC(
        "MlpPolicy", gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), 0, 1), buffer_size=1, seed=0
    )
    model.save(tmp_path / "model.zip")
    with pytest.warns(icrl.InputWarning, match="rescaled"):
        demos = recorded(tmp_path, tmp_path / "model.zip")
    np.testing.assert_allclose(
        demos.actions, 4 * model.predict(demos.observations, deterministic=True)[0] - 2, atol=1e-5
    )
    PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"features_extractor_class": Doubling}).save(tmp_path / "own.zip")
    with pytest.raises(icrl.InputError, match=r"its features extractor is .*Doubling"):
        recorded(tmp_path, tmp_path / "own.zip")
