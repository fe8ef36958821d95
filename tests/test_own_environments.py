import json

import gymnasium
import kiln
import numpy as np
import pytest
import rover
import torch
from counter import Counter, counter_with
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import icrl
from icrl.api.recordings import task_from
from icrl.core.types import RandomAgent
from icrl.training.collector import Collector


def six_values(result):
    observation, reward, terminated, truncated, info = result
    return observation, reward, info["cost"], terminated, truncated, {}


def vector(mode):
    return lambda: SyncVectorEnv([Counter] * 3, autoreset_mode=mode)


FORMS = {
    "class": Counter,
    "name of a class": "counter:Counter",
    "instance": Counter(),
    "factory": lambda: Counter(),
    "six values": lambda: Counter(six_values),
    "six values, wrapped": lambda: icrl.CostInInfo(Counter(six_values)),
    **{mode.name: vector(mode) for mode in AutoresetMode},
    "wrapped vector": lambda: RecordEpisodeStatistics(vector(AutoresetMode.NEXT_STEP)()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_environment_gives_the_same_steps(brief_trial, form):
    task = task_from(FORMS[form])
    collector = Collector(task, 3, 40, 10, np.random.default_rng(0), 1)
    rollout, true_costs = collector.collect(RandomAgent(task.spaces))
    count, end = np.moveaxis(rollout.observations, -1, 0)
    assert set(end.ravel()) == {3, 5} and (count < end).all()
    assert (rollout.next_observations[..., 0] == count + 1).all() and (rollout.rewards == -(count + 1)).all()
    assert (rollout.terminated == (count + 1 == end)).all() and (true_costs[..., 0] == rollout.terminated).all()
    assert {episode.rewards.sum() for episode in collector.recent} == {-6, -15}


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (lambda: Counter(lambda result: result[:4]), "gives 4 values"),
        (lambda: Counter(lambda result: (np.zeros(3), *result[1:])), "its space has 2 numbers"),
        (lambda: Counter(lambda result: (result[0] * np.nan, *result[1:])), "'observation_0' is not finite"),
        (lambda: Counter(lambda result: (result[0], np.inf, *result[2:])), "reward is not one finite number"),
        (lambda: Counter(lambda result: (*result[:4], {"cost": "high"})), "is 'high'. Give a number"),
        (lambda: Counter(lambda result: 1 / 0), "raised ZeroDivisionError"),
        (lambda: counter_with(action_space=spaces.Box(-np.inf, 0, (1,))), "finite bounds"),
        (lambda: counter_with(action_space=spaces.Text(4)), "has a Text.*TransformAction"),
        (lambda: counter_with(observation_space=spaces.Box(0, 255, (64, 64, 3))), "limit of 4,096"),
        (lambda: counter_with(observation_names=["a"]), "1 names for 2 numbers"),
        (lambda: counter_with(reset=lambda seed: np.zeros(2)), r"does not give \(observation, info\)"),
        (lambda one=Counter(): one, "the same environment each time"),  # noqa: B008
        ("absent_module:Thing-v0", "importing 'absent_module' failed"),
        ("kiln:Kiln-v1", "Did you mean 'Kiln-v0'"),
        ("kiln:expert", "unknown Gymnasium id"),
    ],
)
def test_the_check_names_what_is_wrong(factory, message):
    with pytest.raises(icrl.InputError, match=message):
        icrl.check_env(factory)


def test_the_check_describes_a_dict_observation_and_several_costs(cli):
    found = json.loads(cli("check", "--task", "rover:Rover-v0", "--json")[1])
    assert found["observations"] == ["battery", "channel", "position_0", "position_1", "pressure"]
    assert (found["horizon"], found["true_costs"], found["warnings"]) == (50, 2, [])


def test_the_check_warns_of_a_normaliser():
    [warning, *_] = icrl.check_env(lambda: gymnasium.wrappers.NormalizeReward(Counter()))["warnings"]
    assert "normalises" in warning


def test_a_run_on_dict_observations_takes_and_gives_the_environments_own(tiny_run, brief_trial, tmp_path):
    demos = icrl.make_expert("rover:Rover-v0", 4, tmp_path / "e.npz", policy=rover.expert)
    run = tiny_run(task=rover.Rover, demos=demos, overrides={"env.horizon": 50})
    env = rover.Rover()
    observation, _ = env.reset(seed=0)
    action, _ = icrl.load_policy(run).predict(observation)
    assert env.action_space.contains(action) and icrl.load_constraint(run)(observation, action).shape == (1, 1)
    assert icrl.evaluate(run, 4)["reward"] == run.summary["reward"]
    with pytest.raises(icrl.InputError, match="Give it again there, as task="):
        icrl.evaluate(run.path)


def test_discrete_observations_and_actions_train(tiny_run, tmp_path):
    options = {"env.options": {"is_slippery": False}}
    route = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
    demos = icrl.make_expert("FrozenLake-v1", 3, tmp_path / "e.csv", policy=route.get, overrides=options)
    assert demos.observations.ravel().tolist() == [*route] * 3
    run = tiny_run(task="FrozenLake-v1", demos=tmp_path / "e.csv", steps=12_000, overrides=options)
    assert run.summary["violation_rate"] is None and icrl.load_policy(run).predict(14, deterministic=True)[0] == 2


class Blind(gymnasium.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:4], {}


def test_the_learned_constraint_is_the_same_without_the_true_cost(tiny_run, tmp_path):
    demos = icrl.make_expert("kiln:Kiln-v0", 10, tmp_path / "e.npz", policy=kiln.expert)
    runs = [
        tiny_run(name, task, demos=demos, steps=30_000)
        for name, task in (("seeing", "kiln:Kiln-v0"), ("blind", lambda: Blind(gymnasium.make("Kiln-v0"))))
    ]
    first, second = (icrl.load_constraint(run).state_dict() for run in runs)
    assert runs[0].summary["constraint_inputs"] and runs[1].summary["violation_rate"] is None
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_an_expert_that_nothing_out_earns_needs_no_constraint(tiny_run, tmp_path):
    """Full heat is the best there is, once the lining does not count."""

    def unbreakable():
        return Blind(gymnasium.make("Kiln-v0"))

    demos = icrl.make_expert(unbreakable, 10, tmp_path / "e.npz", policy=lambda observation: 2)
    run = tiny_run(task=unbreakable, demos=demos, steps=30_000, overrides={"rounds.count": 5})
    assert run.summary["constraint_inputs"] == [] and "no constraint is needed" in run.summary["verdict"]
    assert run.summary["reward"] > 0.9 * run.summary["expert_reward"]


@pytest.mark.parametrize(
    "known",
    [
        {"overrides": {"known_costs": ["Temperature > 900"]}},
        {"known_cost": lambda observations, actions: observations[:, 0] > 900},
    ],
)
def test_a_known_cost_is_obeyed(tiny_run, known):
    run = tiny_run(task="kiln:Kiln-v0", method="unconstrained", steps=20_000, **known)
    # It would be 1,500 K and over 400 without it.
    assert run.summary["reward"] < 120 and run.summary["violation_rate"] == 0


def test_names_can_be_given_and_the_constraint_limited_to_some(tiny_run, tmp_path):
    demos = icrl.make_expert("kiln:Kiln-v0", 3, tmp_path / "e.npz", policy=kiln.expert)
    unnamed = icrl.Demos.from_arrays(demos.observations, demos.actions, demos.episode_lengths, demos.rewards)
    overrides = {
        "env.observation_names": ["Heat (K)", "flame", "damp"],
        "constraint.inputs": ["heat_k", "damp"],
        "safeguards": {"select_inputs": False, "filter_evidence": False},
    }
    run = tiny_run(task="kiln:Kiln-v0", demos=unnamed, steps=8000, overrides=overrides)
    assert run.summary["constraint_inputs"] == ["heat_k", "damp"]


def test_the_risk_picture_needs_no_known_region(tiny_run, brief_trial, tmp_path):
    run = tiny_run(task="kiln:Kiln-v0", method="oracle", agent="dlpo", steps=2000)
    assert icrl.plot_risk(run, out=tmp_path / "r.png", state={"temperature": 1250})["state"]["temperature"] == 1250
