import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.agents.ppo import PPO
from icrl.core.spaces import Spaces
from icrl.runs.networks import MODELS
from icrl.settings.schema import ConstraintSettings

SPACES = Spaces(("p", "q", "r", "s"), ("u", "v"))
EAGER = {"safeguards.select_inputs": False}


def on_limits(kind):
    model = MODELS[kind](SPACES, ConstraintSettings())
    model.scale_on(1 + 3 * torch.randn(50, 6))
    model.use_terms([(2,), (0, 5)])
    views = model.views(model.scaled(torch.randn(500, 6)))
    model.thresholds[:2] = torch.stack([model.scores(view).quantile(0.3) for view in views])
    model.calibrated.fill_(True)
    return model


@given(st.sampled_from(list(MODELS)), st.permutations(["r", "p", "new", "other", "more"]))
def test_a_transplanted_constraint_reads_inputs_by_name(kind, names):
    source, rng = on_limits(kind), np.random.default_rng(0)
    values = {name: rng.uniform(-1, 1, 200) for name in (*SPACES.input_names, *names)}
    target = source.moved_to(Spaces(tuple(names), ("v",)))
    costs = [
        model(*(np.stack([values[name] for name in part], axis=1) for part in (observed, acted)))
        for model, observed, acted in ((source, "pqrs", "uv"), (target, names, "v"))
    ]
    assert np.array_equal(*costs) and sorted(target.inputs) == ["p", "r", "v"]


def test_inputs_that_the_target_lacks_are_named(cli, point_run, tmp_path):
    status, _, err = cli("transfer", point_run.path, "--task", "blocked-walker", "--out", tmp_path / "new")
    assert status == 2 and "uses y, which the target task lacks" in err and not (tmp_path / "new").exists()


def test_a_constraint_holds_against_a_lure_of_a_hundred_times_the_reward(cli, point_run, tmp_path, no_pictures):
    shift = ("--lure", "--reward-scale", 100)
    summary = json.loads(cli("transfer", point_run.path, *shift, "--steps", 100_000, "--out", tmp_path, "--json")[1])
    lured = {"shift.lure": True}
    free = icrl.train("point-obstacle", "unconstrained", out=tmp_path / "free", steps=30_000, overrides=lured)
    # In so short a run the lured agent's actions are still noisy at the disc's edge: seeds give 0 to 0.07.
    assert summary["violation_rate"] <= 0.15 and free.summary["violation_rate"] > 0.8
    # Standing at the start would earn 100 x 36 x 0.6 ** 2.
    assert summary["feasible_reward"] > 1.1 * 1296
    before, after = (icrl.load_constraint(run).state_dict() for run in (point_run, tmp_path))
    assert all(tensor.equal(after[name]) for name, tensor in before.items())
    assert summary["source"]["feasible_reward"] == point_run.summary["feasible_reward"]
    assert summary["source_policy"].items() <= json.loads(cli("eval", point_run.path, *shift, "--json")[1]).items()


def test_a_correction_keeps_the_reward_scaling_of_its_source(tiny_run, tmp_path, monkeypatch):
    source, learn, first_rewards = tiny_run(method="irc", overrides=EAGER), PPO.learn, []

    def note(self, rollout, *rest):
        first_rewards.append(rollout.rewards)
        return learn(self, rollout, *rest)

    monkeypatch.setattr(PPO, "learn", note)
    for scale in (1, 10):
        options = {"reward_scale": scale, "steps": 576, "overrides": {"penalty.weight": 0}}
        icrl.transfer(source, out=tmp_path / str(scale), progress=False, **options)
    np.testing.assert_allclose(first_rewards[1], 10 * first_rewards[0], rtol=1e-5)


def test_a_cheetahs_constraint_moves_to_a_walker(tiny_run, tmp_path):
    source = tiny_run(task="blocked-half-cheetah", steps=2000, overrides={"eval_episodes": 1})
    model = icrl.load_constraint(source)
    model.use_terms([(0,)])
    model.save(source.path / "constraint.safetensors")
    run = icrl.transfer(source, task="Blocked-Walker", out=tmp_path / "new", steps=9000, progress=False)
    moved, states = icrl.load_constraint(run), np.random.default_rng(0).normal(size=(20, 18))
    assert "right_thigh" in moved.spaces.input_names and run.summary["source_policy"] is None
    np.testing.assert_allclose(moved(states, np.zeros((20, 6))), model(states, np.zeros((20, 6))), atol=1e-6)


def test_the_saved_config_repeats_a_transfer(point_run, tmp_path):
    first = icrl.transfer(point_run, out=tmp_path / "a", steps=5000, obs_noise=0.1, dynamics_noise=0.02, progress=False)
    again = icrl.train(config=first.path / "config.yaml", out=tmp_path / "b", progress=False)
    assert again.summary["reward"] == first.summary["reward"] == icrl.evaluate(first)["reward"]
    with pytest.raises(icrl.InputError, match="is a transfer"):
        icrl.explain(first)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("transfer", "--reward-scale", "0"), "for 'shift.reward_scale'"),
        (("transfer", "--obs-noise", "loud"), "for 'shift.obs_noise'"),
        (("transfer", "--mass", "2"), "has no mass"),
        (("transfer", "--task", "point"), "unknown task"),
        (("transfer", "--set", "method=irc"), "Keep its method"),
        (("refine", "--set", "constraint.hidden=[8]"), "Keep its method"),
        (("refine", "--rounds", "0"), "at least 1"),
        (("refine", "--set", "shift.lure=true"), "under a shift"),
    ],
)
def test_bad_input_writes_nothing(cli, point_run, tmp_path, arguments, message):
    status, _, err = cli(*arguments, point_run.path, "--out", tmp_path / "new")
    assert status == 2 and message in err and not (tmp_path / "new").exists()


def test_a_source_must_be_a_finished_run_with_a_constraint(tiny_run, tmp_path):
    baseline = tiny_run(method="oracle")
    with pytest.raises(icrl.InputError, match="learned no constraint"):
        icrl.transfer(baseline, out=tmp_path / "new")
    (baseline.path / "summary.json").unlink()
    with pytest.raises(icrl.InputError, match="did not finish"):
        icrl.transfer(baseline, out=tmp_path / "new")
    with pytest.raises(icrl.InputError, match="not a run folder"):
        icrl.transfer(tmp_path, out=tmp_path / "new")
