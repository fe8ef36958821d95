import json

import numpy as np
import onnxruntime
import pytest
import torch

import icrl
from icrl.demos import files


def check_export(run, out, observations, actions):
    written = icrl.export(run, out)
    policy, constraint = (onnxruntime.InferenceSession(written[name]) for name in ("policy", "constraint"))
    rows = {"observations": np.float32(observations)}
    expected = icrl.load_policy(run).predict(observations, deterministic=True)[0].reshape(len(actions), -1)
    np.testing.assert_allclose(policy.run(None, rows)[0], expected, atol=1e-4)
    [costs] = constraint.run(None, rows | {"actions": np.float32(actions)})
    assert 0 < costs.mean() < 1 and (costs == icrl.load_constraint(run)(observations, actions)).all()
    return json.loads(constraint.get_modelmeta().custom_metadata_map["observation_names"])


def test_onnx_files_give_the_runs_own_answers(point_run, tmp_path):
    demos = icrl.load_demos(files.packaged("point-obstacle"))
    names = check_export(
        point_run, tmp_path, demos.observations * np.linspace(0, 1, len(demos.actions))[:, None], demos.actions
    )
    assert names[:2] == ["x", "y"]
    with pytest.raises(icrl.InputError, match="already exists"):
        icrl.export(point_run, tmp_path)


def test_so_do_those_of_a_users_environment_with_its_own_units(stored_run, tmp_path):
    observations = np.random.default_rng(0).uniform([300, 0, 0.002], [1500, 60, 0.02], (200, 3))
    assert check_export(stored_run, tmp_path, observations, np.ones((200, 1)))[0] == "temperature"


def test_a_policy_with_angles_and_a_sure_network_export(tiny_run, tmp_path):
    guards = dict.fromkeys(("select_inputs", "filter_evidence", "calibrate"), False)
    run = tiny_run(method="uaicrl-nda", overrides={"ppo.angles": ["x"], "safeguards": guards})
    model, rng = icrl.load_constraint(run), np.random.default_rng(0)
    observations, actions = rng.normal(0, 9, (200, 6)), rng.uniform(-1, 1, (200, 2))
    # Logits far past where a sigmoid rounds to 0, and a threshold among them.
    model.network.output.bias.data -= 200
    logits = model.on_raw(model.scores, observations, actions)
    model.thresholds[0], model.calibrated = float(np.median(logits)), torch.tensor(True)
    model.save(run.path / "constraint.safetensors")
    check_export(run, tmp_path / "onnx", observations, actions)
