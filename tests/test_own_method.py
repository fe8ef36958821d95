import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from studies import write_study

import icrl

EXAMPLES = Path(__file__).parents[1] / "examples"
BRIEF = {"steps": 4000, "rounds.count": 2, "constraint.batches": 1, "eval_episodes": 2}


def test_one_file_and_one_yaml_outside_the_package_learn_a_constraint(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    shutil.copy(EXAMPLES / "hinge.py", tmp_path / "mine.py")
    (tmp_path / "Mine.yaml").write_text("model: mine:Hinge")
    command = [
        "train",
        "--task",
        "grid-4",
        "--method",
        "Mine.yaml",
        "--set",
        "rounds.count=6",
        "--out",
        "run",
        "--json",
    ]
    status, printed, _ = cli(*command)
    assert status == 0 and Path(sys.modules.pop("mine").__file__).samefile("mine.py")
    summary = json.loads(printed)
    # The straight way crosses the block, and slips alone break a tenth of the episodes.
    assert summary["method"] == "Mine" and summary["violation_rate"] < 0.2 and summary["feasible_reward"] > 0.8


def test_a_run_outlives_its_methods_yaml(tiny_run, tmp_path):
    run = tiny_run(method=shutil.copy(EXAMPLES / "hinge.yaml", tmp_path))
    (tmp_path / "hinge.yaml").unlink()
    assert icrl.load_constraint(run).kind == "hinge:Hinge" and icrl.load_constraint(run).settings.weight_decay == 1e-4
    assert icrl.evaluate(run, 2)["method"] == "hinge"
    assert icrl.transfer(run, out=tmp_path / "moved", reward_scale=2, progress=False).summary["method"] == "hinge"


def test_code_beside_a_stored_constraint_is_not_run(tiny_run, monkeypatch):
    run = tiny_run(method=EXAMPLES / "hinge.yaml")
    (run.path / "hinge.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(run.path)
    monkeypatch.delitem(sys.modules, "hinge")
    for load in (icrl.load_constraint, icrl.evaluate):
        with pytest.raises(icrl.InputError, match="which is not run"):
            load(run.path)
    assert not (run.path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("about: nothing", "needs `model: module:Class`"),
        ("modl: meicrl", "Did you mean 'model'"),
        ("model: meicr", "Did you mean 'meicrl'"),
        ("model: absent:Model", "importing 'absent' failed"),
        ("model: json:loads", "not a subclass"),
        ("model: icrl:ConstraintModel", "with a `loss`"),
        ("model: meicrl\nsettings: {ppo.epoch: 1}", "Did you mean 'ppo.epochs'"),
    ],
)
def test_a_bad_method_is_refused_before_anything_is_written(tiny_run, tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(icrl.InputError, match=message):
        tiny_run(method=tmp_path / "bad.yaml")
    assert not (tmp_path / "run").exists()


def test_a_study_sweeps_a_methods_own_setting(tmp_path, no_pictures, brief_search):
    variants = {"usual": {}, "wide": {"constraint.own.Margin": "3e0"}}
    study = write_study(
        tmp_path, tasks=["grid-4"], methods=[str(EXAMPLES / "hinge.yaml")], variants=variants, settings=BRIEF
    )
    trials = icrl.sweep(study, tmp_path / "out", workers=0, progress=False)["trials"]
    usual, wide = (icrl.load_constraint(tmp_path / "out" / "runs" / name) for name in trials)
    assert (usual.settings.own, wide.settings.own) == ({"margin": 1}, {"margin": 3})
    steps = torch.zeros(1, 3)
    assert wide.loss(steps, steps) >= 6 > usual.loss(steps, steps)


@pytest.mark.parametrize(
    ("method", "key", "value", "message"),
    [
        (EXAMPLES / "hinge.yaml", "margn", 2, "Did you mean 'constraint.own.margin'"),
        (EXAMPLES / "hinge.yaml", "margin", "wide", "like its default of 1.0"),
        (EXAMPLES / "hinge.yaml", "margin", [1], "bad value .1. for"),
        ("meicrl", "margin", 2, "no settings of its own"),
    ],
)
def test_a_bad_own_setting_is_refused(tiny_run, method, key, value, message):
    with pytest.raises(icrl.InputError, match=message):
        tiny_run(method=method, overrides={f"constraint.own.{key}": value})
