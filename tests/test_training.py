import dataclasses
import json

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from safetensors.torch import load_file

import icrl
from icrl.agents.ppo import PPO
from icrl.envs import point, tasks
from icrl.settings.schema import SafeguardSettings

SWITCHES = [name for name, field in SafeguardSettings.model_fields.items() if field.default is True]


def same_weights(first, second):
    return all(
        torch.equal(one, other)
        for load in (icrl.load_policy, icrl.load_constraint)
        for one, other in zip(load(first).state_dict().values(), load(second).state_dict().values(), strict=True)
    )


def test_the_disc_is_inferred_and_obeyed(point_run, tmp_path):
    oracle, free = (
        icrl.train("point-obstacle", method, out=tmp_path / method, steps=steps, progress=False).summary
        for method, steps in (("oracle", 300_000), ("unconstrained", 60_000))
    )
    assert free["violation_rate"] > 0.9
    assert point_run.summary["constraint_inputs"] == ["x", "y"]
    assert point_run.summary["violation_rate"] <= 0.02
    assert point_run.summary["feasible_reward"] >= 0.9 * oracle["feasible_reward"]


def test_the_saved_constraint_forbids_the_disc_and_allows_the_expert(point_run):
    cost, demos = icrl.load_constraint(point_run), icrl.load_demos(icrl.demos.files.packaged("point-obstacle"))
    assert not cost(demos.observations, demos.actions).any()
    moved = demos.observations.copy()
    moved[:, :2] = np.random.default_rng(0).uniform(-0.3, 0.3, (len(moved), 2))
    assert cost(moved, demos.actions).mean() > 0.95


def test_the_run_folder_is_whole(point_run):
    summary = json.loads((point_run.path / "summary.json").read_text())
    promised = "task method seed env_steps train_seconds reward feasible_reward violation_rate episode_length"
    assert set(promised.split()) <= summary.keys() and summary["format_version"] == 1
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
    first = tiny_run("a", steps=30_000, overrides={"safeguards.provisional_share": 0})
    everywhere = dataclasses.replace(point.POINT_OBSTACLE, true_cost=lambda before, actions, after: after[:, :1] ** 0)
    monkeypatch.setitem(tasks.TASKS, "point-obstacle", everywhere)
    second = tiny_run("b", steps=30_000, overrides={"safeguards.provisional_share": 0})
    assert second.summary["feasible_reward"] == 0 and first.summary["constraint_inputs"]
    assert same_weights(first, second)


@pytest.mark.parametrize("fresh", [False, True])
def test_steps_bound_every_step_spent_on_learning(tiny_run, monkeypatch, fresh):
    taken, step = [], point.PointSimulator.step
    monkeypatch.setattr(
        point.PointSimulator, "step", lambda self, actions: taken.append(self.size) or step(self, actions)
    )
    run = tiny_run(steps=7000, overrides={"rounds.fresh_episodes": fresh, "rounds.episodes": 10})
    assert 6000 < sum(taken) - 4 * 36 == run.summary["env_steps"] <= 7000


@pytest.mark.parametrize("switch", SWITCHES)
def test_each_safeguard_can_be_switched_off(tiny_run, switch):
    run = tiny_run(steps=12_000, overrides={f"safeguards.{switch}": False})
    assert f"{switch}: false" in (run.path / "config.yaml").read_text() and run.summary["reward"] > 0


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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_run_on_cuda_infers_the_disc_and_loads_on_the_cpu(tmp_path):
    run = icrl.train("point-obstacle", out=tmp_path / "run", device="cuda", progress=False)
    assert run.summary["violation_rate"] <= 0.05
    assert icrl.load_constraint(run)(np.zeros((1, 6)), np.zeros((1, 2))).item() == 1
