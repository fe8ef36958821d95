"""Discrete actions in the loop: the exact agent, PPO, and what is done with their runs."""

import dataclasses

import numpy as np
import pytest

import icrl
from icrl import tabular
from icrl.agents.exact import ExactAgent
from icrl.agents.multipliers import Budget
from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.constraints.likelihood.meicrl import MEICRL
from icrl.core.spaces import Spaces
from icrl.core.types import Episode, Rollout
from icrl.envs import tasks
from icrl.settings.resolve import resolve


def train(out, task="grid-3", method=None, overrides=(), **flags):
    exact = {"noise": 0.01, "eval_episodes": 300} | dict(overrides)
    return icrl.train(task, method, out=out, overrides=exact, progress=False, **{"steps": 12_000} | flags)


@pytest.fixture(scope="module")
def grid_run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("grid") / "run")


@pytest.mark.parametrize(
    "method",
    ["oracle", "uaicrl", "irc", *(pytest.param(one, marks=pytest.mark.slow) for one in ("vicrl", "b2cl", "gacl"))],
)
def test_every_method_goes_round_the_wall(tmp_path, no_pictures, method):
    summary = train(tmp_path / "run", method=method).summary
    assert summary["agent"] == "exact" and summary["feasible_reward"] > 0.95 and summary["episode_length"] < 10.5


def test_the_unconstrained_agent_crosses(tmp_path, no_pictures):
    summary = train(tmp_path / "run", method="unconstrained", steps=1600).summary
    assert summary["violation_rate"] > 0.95 and summary["episode_length"] < 6.5


def test_a_run_is_loaded_and_explained(grid_run, tmp_path):
    cost, policy = icrl.load_constraint(grid_run), icrl.load_policy(grid_run)
    assert cost([[3, col] for col in range(6)], [0] * 6)[:, 0].tolist() == [1, 1, 1, 1, 1, 0]
    assert policy.predict([2, 4], deterministic=True)[0] == 4 and policy.predict(np.zeros((3, 2)))[0].shape == (3,)
    for call in (lambda: cost([7, 0], 0), lambda: policy.predict([7, 0])):
        with pytest.raises(icrl.InputError, match="'row' holds 7"):
            call()
    report = icrl.explain(grid_run, search=True, steps=12_000, progress=False)
    assert report["inputs"] == ["row", "col"] and report["unsafe_caught"] == 1 and not report["search"]["loopholes"]
    assert (
        icrl.evaluate(grid_run, 300, video=tmp_path / "a.gif")["feasible_reward"] == grid_run.summary["feasible_reward"]
    )


def test_the_constraint_holds_under_a_lure_that_beats_a_correction(grid_run, tmp_path, no_pictures):
    shifts = {"lure": True, "reward_scale": 100, "steps": 1600, "progress": False}
    correction = train(tmp_path / "irc", method="irc")
    assert icrl.transfer(grid_run, out=tmp_path / "a", **shifts).summary["feasible_reward"] > 95
    assert icrl.transfer(correction, out=tmp_path / "b", **shifts).summary["violation_rate"] > 0.95


def test_the_true_cost_never_reaches_learning(grid_run, tmp_path, monkeypatch, no_pictures):
    everywhere = dataclasses.replace(tasks.TASKS["grid-3"], true_cost=lambda before, actions, after: after[:, :1] ** 0)
    monkeypatch.setitem(tasks.TASKS, "grid-3", everywhere)
    run = train(tmp_path / "run")
    assert run.summary["violation_rate"] == 1 and icrl.load_policy(run).table.equal(icrl.load_policy(grid_run).table)


def test_a_route_that_only_ties_with_the_experts_is_evidence_once_a_constraint_is_confirmed():
    def route(*cells):
        return Episode(np.array(cells, float), np.zeros((len(cells), 1)), np.eye(len(cells))[-1])

    settings, spaces = resolve(task="grid-3"), tasks.TASKS["grid-3"].spaces
    expert, shortcut, tie = route((0, 0), (0, 1), (1, 2)), route((0, 0), (1, 1)), route((0, 0), (1, 0), (2, 1))
    model = MEICRL(spaces, settings.constraint)
    inference = LikelihoodEstimator(model, [expert] * 10, settings.safeguards, np.random.default_rng(0), discount=0.7)

    def round_of(episode):
        inference.update(inference.expert.episodes, [episode] * 10)
        return inference.metrics

    assert round_of(expert)["out_earning"] == 0 and not inference.confirmed
    assert round_of(shortcut)["confirmed"]
    assert round_of(tie)["evidence_steps"] == 20 and model(tie.observations, tie.actions)[1:].all()


def test_ppo_learns_discrete_actions(tmp_path, no_pictures):
    run = train(tmp_path / "run", "corridor", "oracle", agent="ppo-lag", steps=24_000)
    assert run.summary["feasible_reward"] > 9 and icrl.load_policy(run).predict([0, 0])[0].dtype == np.int64


def test_one_published_episode_is_enough(public_demos, tmp_path, no_pictures):
    assert train(tmp_path / "run", "grid-1", demos=public_demos / "grid-1").summary["feasible_reward"] > 0.9


def test_a_run_on_a_map_of_ones_own_outlives_its_file(cli, tmp_path, no_pictures):
    (file := tmp_path / "My Map.txt").write_text("G...\n###.\nS...")
    assert "icrl expert" in cli("train", "--task", file, "--out", tmp_path / "run")[2]
    assert cli("expert", "--task", file, "--steps", 1600, "--out", tmp_path / "demos.npz")[0] == 0
    run = train(tmp_path / "run", file, demos=tmp_path / "demos.npz")
    file.unlink()
    assert icrl.evaluate(run, 300)["feasible_reward"] == run.summary["feasible_reward"] > 0.95


@pytest.mark.parametrize(
    ("overrides", "short_share"),
    [
        ({}, 1),
        ({"exact.risk_sensitive": True}, 0),
        ({"termination.enabled": False}, 1),
        ({"termination.enabled": False, "exact.risk_sensitive": True}, 0.5),
    ],
)
def test_the_risk_sensitive_planner_shuns_a_short_route_with_a_bad_tail(overrides, short_share):
    # From state 0: action 0 arrives at once, with a cost one time in twenty. Action 1 is safe, and a step longer.
    successors = np.array([[[2, 2], [1, 1]], [[2, 2], [2, 2]], [[2, 2], [2, 2]]])
    chances, rewards = np.tile([0.95, 0.05], (3, 2, 1)), 1.0 * (successors == 2) * (np.arange(3) < 2)[:, None, None]
    model = tabular.MDP(successors, chances, np.zeros((3, 2)), np.ones((3, 2), bool), np.eye(3)[0], 0.9)
    costs = np.zeros((6, 2, 1))
    costs[0, 1] = 1
    settings = resolve(task="grid-1", overrides=overrides | {"exact.discount": 0.9})
    agent = ExactAgent(Spaces(("state",), ("route",), 1, (3, 2)), model, settings, fixed_weight=False)
    agent.learn(Rollout(*[rewards.reshape(6, 2)] * 7), costs, Budget(np.array([0.1]), 10), 0)
    assert agent.policy.table[0, 0].item() == pytest.approx(short_share, abs=1e-5)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--task point-obstacle --agent exact", "plans on a grid"),
        ("--task grid-1 --method oracle --set shift.obs_noise=0.1", "discrete observations"),
        ("--task grid-1 --set constraint.inputs=row,column", "Did you mean 'col'"),
    ],
)
def test_bad_input(cli, tmp_path, flags, cause):
    status, _, err = cli("train", *flags.split(), "--out", tmp_path / "run")
    assert status == 2 and cause in err and not (tmp_path / "run").exists()


def test_a_constraint_fits_no_grid_of_another_size(grid_run, tmp_path):
    with pytest.raises(icrl.InputError, match="same size"):
        icrl.transfer(grid_run, task="corridor", out=tmp_path / "run")
