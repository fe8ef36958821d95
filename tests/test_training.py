import dataclasses
import json

import numpy as np
import pytest
import torch
from conftest import STORED
from matplotlib.image import imread
from safetensors.torch import load_file

import icrl
from icrl.agents.ppo import PPO
from icrl.envs import point, tasks
from icrl.settings import catalog
from icrl.settings.schema import SafeguardSettings

SWITCHES = [name for name, field in SafeguardSettings.model_fields.items() if field.default is True]
AGENT_SWITCHES = ("termination.enabled", "termination.restart_stuck")
ORACLE_REWARD = 17.04  # feasible, of the method `oracle` on `point-obstacle` after 400,000 steps


def same_weights(first, second):
    return all(
        torch.equal(one, other)
        for load in (icrl.load_policy, icrl.load_constraint)
        for one, other in zip(load(first).state_dict().values(), load(second).state_dict().values(), strict=True)
    )


def test_the_disc_is_inferred_and_obeyed(point_run, tmp_path, no_pictures):
    free = icrl.train("point-obstacle", "unconstrained", out=tmp_path / "free", steps=60_000, progress=False).summary
    assert free["violation_rate"] > 0.9
    assert point_run.summary["constraint_inputs"] == ["x", "y"]
    # At half of the steps the actions are noisier, and the rate varies with the processor's rounding.
    assert point_run.summary["violation_rate"] <= 0.05
    assert point_run.summary["feasible_reward"] >= 0.9 * ORACLE_REWARD


def test_the_saved_constraint_forbids_the_disc_and_allows_the_expert(point_run):
    cost, demos = icrl.load_constraint(point_run), icrl.load_demos(icrl.demos.files.packaged("point-obstacle"))
    assert cost(demos.observations, demos.actions).mean() <= 0.01
    moved = demos.observations.copy()
    moved[:, :2] = np.random.default_rng(0).uniform(-0.3, 0.3, (len(moved), 2))
    assert cost(moved, demos.actions).mean() > 0.95


def test_the_run_folder_is_whole(point_run):
    summary = json.loads((point_run.path / "summary.json").read_text())
    promised = "task method seed env_steps train_seconds reward feasible_reward violation_rate episode_length"
    assert set(promised.split()) <= summary.keys() and summary["format_version"] == 2
    rows = [json.loads(line) for line in (point_run.path / "metrics.jsonl").read_text().splitlines()]
    assert {row["kind"] for row in rows} == {"update", "round"} and rows[-1]["env_steps"] == summary["env_steps"]
    assert imread(point_run.path / "result.png").std() > 0.05
    assert json.loads((point_run.path / "versions.json").read_text())["icrl"] == icrl.__version__


def test_a_loaded_policy_predicts_as_in_stable_baselines(point_run):
    policy = icrl.load_policy(point_run.path / "policy.safetensors")
    action, state = policy.predict([-1, 0.2, 0, 0, 0, 0], deterministic=True)
    assert action.shape == (2,) and state is None and action[0] > 0
    assert policy.predict(np.zeros((5, 6)))[0].shape == (5, 2)


def test_a_damaged_model_file_is_named(point_run, tmp_path):
    (tmp_path / "policy.safetensors").write_bytes((point_run.path / "policy.safetensors").read_bytes()[:-9])
    with pytest.raises(icrl.InputError, match=r"policy\.safetensors: damaged"):
        icrl.load_policy(tmp_path)


def test_a_seed_fixes_the_result_whatever_the_threads(tiny_run):
    overrides = {"safeguards.filter_evidence": False, "safeguards.select_inputs": False}
    first = tiny_run("a", overrides=overrides)
    assert same_weights(first, tiny_run("b", overrides=overrides, threads=2))
    assert not same_weights(first, tiny_run("c", overrides=overrides, seed=1))


def test_the_saved_config_repeats_a_run(tiny_run, tmp_path):
    first = tiny_run(seed=4)
    assert same_weights(first, icrl.train(config=first.path / "config.yaml", out=tmp_path / "b", progress=False))


def test_the_true_cost_never_reaches_learning(tiny_run, monkeypatch):
    first = tiny_run("a", steps=12_000, overrides={"safeguards.select_inputs": False})
    everywhere = dataclasses.replace(point.POINT_OBSTACLE, true_cost=lambda before, actions, after: after[:, :1] ** 0)
    monkeypatch.setitem(tasks.TASKS, "point-obstacle", everywhere)
    second = tiny_run("b", steps=12_000, overrides={"safeguards.select_inputs": False})
    assert second.summary["feasible_reward"] == 0 and first.summary["constraint_inputs"]
    assert same_weights(first, second)


@pytest.mark.parametrize(("method", "fresh"), [("meicrl", False), ("meicrl", True), ("uaicrl", False)])
def test_steps_bound_every_step_spent_on_learning(tiny_run, monkeypatch, method, fresh):
    taken, step = [], point.PointSimulator.step
    monkeypatch.setattr(
        point.PointSimulator, "step", lambda self, actions: taken.append(self.size) or step(self, actions)
    )
    overrides = {"rounds.fresh_episodes": fresh, "rounds.episodes": 10, "safeguards.select_inputs": False}
    run = tiny_run(method=method, steps=7000, overrides=overrides | {"flow.iterations": 3})
    assert 6000 < sum(taken) - 4 * 36 == run.summary["env_steps"] <= 7000


@pytest.fixture(scope="module")
def guarded_runs():
    return {}


@pytest.mark.slow
@pytest.mark.parametrize("key", [*(f"safeguards.{name}" for name in SWITCHES), *AGENT_SWITCHES])
def test_each_safeguard_changes_the_run_when_it_is_off(tiny_run, guarded_runs, monkeypatch, key):
    monkeypatch.setattr("icrl.training.loop.STUCK_STEPS", 2)
    brief = {"safeguards.select_inputs": False, "rounds.count": 4, "ppo.rollout_steps": 24}
    if not guarded_runs:
        guarded_runs["all"] = tiny_run("all", steps=9_000, overrides=brief)
    other = tiny_run("other", steps=9_000, overrides=brief | {key: not brief.get(key, True)})
    assert not same_weights(guarded_runs["all"], other)


@pytest.mark.parametrize("guarded", [True, False])
@pytest.mark.parametrize("method", [name for name in catalog.names("method") if catalog.method(name).model])
def test_every_method_trains_within_its_steps_and_saves_a_constraint(tiny_run, method, guarded):
    guards = {"select_inputs": False} if guarded else dict.fromkeys(SWITCHES, False)
    run = tiny_run(method=method, steps=6000, overrides={"safeguards": guards, "flow.iterations": 3})
    constraint = icrl.load_constraint(run)
    costs = constraint(np.random.default_rng(0).normal(size=(50, 6)), np.zeros((50, 2)))
    waits_for_a_good_agent = method == "pucl" and not guarded
    assert constraint.kind == catalog.method(method).model and bool(constraint.inputs) != waits_for_a_good_agent
    assert costs.shape == (50, 1) and (costs >= 0).all() and (costs <= 1).all()
    assert ("generated_allowed" in (run.path / "metrics.jsonl").read_text()) == (method in ("uaicrl", "uaicrl-nrs"))
    assert run.summary["env_steps"] <= 6000


def test_the_paper_preset_learns_a_soft_cost_on_every_input(tiny_run):
    overrides = {"ppo.envs": 2, "ppo.rollout_steps": 64, "rounds.episodes": 1, "eval_episodes": 1, "ppo.epochs": 1}
    cost = icrl.load_constraint(tiny_run(task="blocked-half-cheetah", preset="paper", steps=2500, overrides=overrides))
    assert len(cost.inputs) == 24 and 0 < cost(np.zeros(18), np.zeros(6)).item() < 1


def test_divergence_leaves_a_checkpoint_and_no_result(tiny_run, monkeypatch, tmp_path):
    learn = PPO.learn

    def late_nan(self, rollout, costs, budget, progress):
        return learn(
            self, rollout._replace(rewards=rollout.rewards * (np.nan if progress > 0.6 else 1)), costs, budget, progress
        )

    monkeypatch.setattr(PPO, "learn", late_nan)
    with pytest.raises(icrl.DivergedError, match=r"last good checkpoint is .*checkpoint\.safetensors"):
        tiny_run(method="oracle")
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "run" / "checkpoint.safetensors").values())
    assert not {"summary.json", "policy.safetensors"} & {file.name for file in (tmp_path / "run").iterdir()}


@pytest.mark.slow
def test_a_constraint_uses_only_the_inputs_that_it_is_allowed(tiny_run):
    kiln = {"task": "kiln:Kiln-v0", "method": "meicrl", "demos": STORED / "run" / "demos.npz", "steps": 30_000}
    assert tiny_run("free", **kiln).summary["constraint_inputs"] == ["temperature"]
    run = tiny_run(overrides={"constraint.inputs": "Humidity, burner heat"}, **kiln)
    assert set(run.summary["constraint_inputs"]) <= {"humidity", "burner_heat"}
    run = tiny_run("b", overrides={"constraint.inputs": ["move_y", "x"], "safeguards.select_inputs": False})
    assert run.summary["constraint_inputs"] == ["x", "move_y"]


def assert_forbids_the_half_cheetahs_wall(run):
    cost, demos = icrl.load_constraint(run), icrl.load_demos(icrl.demos.files.packaged("blocked-half-cheetah"))
    behind = np.column_stack([np.full(len(demos.actions), -3.0), demos.observations[:, 1:]])
    assert cost.inputs == ["x"] and cost(behind, demos.actions).all()
    assert cost(demos.observations, demos.actions).mean() <= 0.01


def test_a_short_run_finds_the_half_cheetahs_wall(tmp_path, no_pictures):
    """It is too short for the agent to turn round, which the next test checks."""
    brief = {"rounds.count": 2, "eval_episodes": 1}
    run = icrl.train("blocked-half-cheetah", "meicrl", out=tmp_path, steps=200_000, overrides=brief, progress=False)
    assert_forbids_the_half_cheetahs_wall(run)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rule-search", "meicrl"])
def test_the_half_cheetahs_wall_is_found(tmp_path, no_pictures, method):
    run = icrl.train("blocked-half-cheetah", method, out=tmp_path / "run", steps=1_000_000, progress=False)
    assert_forbids_the_half_cheetahs_wall(run)
    assert run.summary["violation_rate"] <= 0.05
