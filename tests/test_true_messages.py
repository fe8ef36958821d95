"""What goes wrong in mid-run is named as it is, and costs no result."""

import html
import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium
import kiln
import numpy as np
import pytest
from conftest import STORED
from matplotlib.figure import Figure
from test_copies import Cart

import icrl
from icrl.core import figures
from icrl.core.spaces import Spaces
from icrl.runs import picture

EXAMPLES = Path(__file__).parents[1] / "examples"


def failing(fault):
    class Late(Cart):
        calls = 0

        def step(self, action):
            Late.calls += 1
            result = super().step(action)
            return fault(*result) if Late.calls > 4000 and Late.calls % 2 else result

    return Late


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda observation, *rest: (observation * np.nan, *rest), "'observation_0' is not finite"),
        (lambda observation, *rest: (observation * 0 + 1e200, *rest), r"is 1e\+200, past the limit"),
        (lambda observation, reward, *rest: (observation, np.inf, *rest), "reward is not one finite number"),
    ],
)
def test_a_late_fault_is_the_environments(tiny_run, fault, message):
    with pytest.raises(icrl.DivergedError, match=message) as caught:
        tiny_run(task=failing(fault), method="unconstrained")
    assert "learning rate" not in str(caught.value)


def test_a_reward_may_change_its_shape(tiny_run):
    task = failing(lambda observation, reward, *rest: (observation, np.array([reward]), *rest))
    assert tiny_run(task=task, method="unconstrained").summary["reward"] > 0


@pytest.mark.parametrize(("seconds", "words"), [(0, "last checkpoint is whole"), (999, "has no checkpoint yet")])
def test_an_exception_says_whether_there_is_a_checkpoint(tiny_run, tmp_path, seconds, words):
    overrides = {"checkpoint_seconds": seconds, "rounds.count": 1}
    with pytest.raises(ZeroDivisionError, match=f"{words}.*icrl.resume"):
        tiny_run(task=failing(lambda *result: 1 / 0), method="unconstrained", overrides=overrides)
    assert (tmp_path / "run" / "checkpoint.safetensors").exists() == (seconds == 0)
    assert icrl.resume(tmp_path / "run", task=Cart, progress=False).summary["env_steps"] > 3000


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("seed: 0", "seed: 5"), "'seed' is 5, but was 0|another seed"),
        (lambda text: text[: text.index("flow:")], "is absent, but was|cut short"),
    ],
)
def test_a_run_does_not_go_on_with_another_config(tiny_run, tmp_path, edit, message):
    new = tiny_run(method="unconstrained", steps=1200).path
    (new / "summary.json").unlink()
    for run in (new, shutil.copytree(STORED / "unfinished", tmp_path / "old")):
        (run / "config.yaml").write_text(edit((run / "config.yaml").read_text()))
        with pytest.raises(icrl.InputError, match=message):
            icrl.resume(run)


def test_a_config_repeats_its_run_after_the_log_has_moved(tiny_run, tmp_path):
    demos = icrl.make_expert(Cart, 4, tmp_path / "e.npz", policy=lambda observation: 1 - observation)
    rows = np.column_stack([np.repeat(range(4), 15), demos.observations, demos.actions])
    np.savetxt(tmp_path / "log.csv", rows, header="lap x push")
    run = tiny_run(task=Cart, method="meicrl", demos=tmp_path / "log.csv", columns={"action": "push", "episode": "lap"})
    (tmp_path / "log.csv").unlink()
    with pytest.warns(icrl.InputWarning, match="the run's copy is used"):
        again = icrl.train(Cart, config=run.path / "config.yaml", out=tmp_path / "again", progress=False)
    assert again.summary["reward"] == run.summary["reward"]


def test_a_deleted_constraint_is_no_baseline(tmp_path):
    (shutil.copytree(STORED / "run", tmp_path / "run") / "constraint.safetensors").unlink()
    with pytest.raises(icrl.InputError, match=r"constraint\.safetensors: is missing"):
        icrl.load_constraint(tmp_path / "run")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_policy_does_not_act_on_what_is_no_number(stored_run, value):
    with pytest.raises(icrl.InputError, match="'burner_heat' is NaN, infinite"):
        icrl.load_policy(stored_run).predict([[900, 30, 0.01], [900, value, 0.01]])


def test_recordings_that_earn_less_than_chance_are_named(tmp_path):
    for push, expected in ((-1, True), (1, False)):
        demos = icrl.make_expert(Cart, 3, tmp_path / f"{push}.npz", policy=lambda observation, push=push: [push])
        assert any("of random actions" in one for one in icrl.check_demos(demos, Cart)["warnings"]) == expected


def test_named_columns_on_a_task_without_names_state_their_order(tmp_path):
    (tmp_path / "d.csv").write_text("episode,sine,cosine,spin,action\n0,0,1,0,0")
    with pytest.warns(icrl.InputWarning, match="in this order: sine, cosine, spin"):
        icrl.load_demos(tmp_path / "d.csv", "Pendulum-v1")
    with warnings.catch_warnings(action="error"):
        demos = icrl.load_demos(tmp_path / "d.csv", "Pendulum-v1", observation="cosine,sine,spin")
    assert demos.observations.tolist() == [[1, 0, 0]]


def test_violating_episodes_can_be_recorded(tmp_path):
    with pytest.raises(icrl.InputError, match="--keep-violations"):
        icrl.make_expert("kiln:Kiln-v0", 1, tmp_path / "a.npz", policy=lambda observation: 2)
    demos = icrl.make_expert("kiln:Kiln-v0", 1, tmp_path / "a.npz", policy=lambda observation: 2, keep_violations=True)
    assert demos.observations[:, 0].max() > 1300


def test_a_failed_picture_leaves_the_result(tiny_run, monkeypatch):
    monkeypatch.setattr(picture, "draw", lambda *arguments: 1 / 0)
    with pytest.warns(UserWarning, match=r"result\.png could not be made"):
        run = tiny_run(method="unconstrained", steps=1200)
    assert json.loads((run.path / "summary.json").read_text()) == run.summary


def test_letters_without_a_font_give_one_plain_warning(tmp_path):
    figure = Figure()
    figure.add_subplot().set(xlabel="größe \U00030000")
    with warnings.catch_warnings(record=True) as said:
        figures.save(figure, tmp_path / "p.png")
    assert [one.category for one in said] == [icrl.InputWarning] and figure.axes[0].get_xlabel() == "größe <30000>"


def test_a_map_has_inputs_that_vary_and_keeps_a_disc_round():
    steps = np.array([[7, 0, 0, 0], [7, 1, 2, 1]])
    assert picture.map_columns(Spaces(("fixed", "x", "y"), ("u",)), ["y"], steps) == [2, 1]
    for reach, aspect in ((2, 1), (500, "auto")):
        picture.fit_map(axes := Figure().add_subplot(), "xy", [np.linspace(0, 1), np.linspace(0, reach)], "xy")
        assert axes.get_aspect() == aspect


def test_opening_a_run_imports_none_of_its_modules(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.agents.cloning.ITERATIONS", 200)
    for name in ("kiln.py", "hinge.py"):
        shutil.copy(EXAMPLES / name, tmp_path)
    demos = icrl.make_expert("kiln:Kiln-v0", 10, tmp_path / "e.npz", policy=kiln.expert)
    overrides = {"rounds.count": 2, "constraint.batches": 2, "eval_episodes": 2}
    options = {"demos": demos, "steps": 30_000, "overrides": overrides, "progress": False}
    run = icrl.train("kiln:Kiln-v0", EXAMPLES / "hinge.yaml", out=tmp_path / "runs" / "new", **options)
    shutil.copytree(STORED / "run", tmp_path / "runs" / "old")
    script = """import icrl, json, sys
icrl.report("runs"), icrl.load_policy("runs/new")
found = icrl.explain("runs/new")["unsafe_caught"], icrl.explain("runs/old")["rule"]
costs = icrl.load_constraint("runs/new")([[900, 30, 0.01], [1400, 30, 0.01]], [1, 1]).ravel().tolist()
print(json.dumps([*found, costs, sorted({"kiln", "hinge"} & set(sys.modules))]))"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    caught, rule, costs, imported = json.loads(process.stdout)
    assert imported == [] and costs == [0, 1] and "temperature" in rule
    assert caught == icrl.explain(run)["unsafe_caught"] > 0.9
    assert html.escape(rule) in (tmp_path / "runs" / "report" / "report.html").read_text()


@pytest.mark.parametrize(("inside", "module"), [("study/a", "planted"), ("study", "a.planted")])
def test_no_module_is_taken_from_a_run_folder(cli, tmp_path, monkeypatch, inside, module):
    run = shutil.copytree(STORED / "run", tmp_path / "study" / "a")
    (run / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("kiln:", f"{module}:"))
    monkeypatch.chdir(tmp_path / inside)
    status, _, said = cli("train", "--config", run / "config.yaml", "--out", tmp_path / "new")
    assert status == 2 and "which is not run" in said and not (tmp_path / "ran").exists()


def test_the_wrappers_take_what_training_takes_and_can_be_made_again(stored_run):
    class Odd(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return observation, np.array([reward]), 0.5, *rest

    env = icrl.constrain(Odd(gymnasium.make("Kiln-v0")), stored_run)
    env.reset(seed=0)
    assert env.step(1)[4]["cost"] == 0.5
    for wrap in (icrl.CostInInfo, lambda env: icrl.constrain(env, stored_run)):
        pair = (first := wrap(gymnasium.make("Kiln-v0"))), gymnasium.make(first.spec)
        steps = [(one.reset(seed=0), [one.step(2)[1] for _ in range(40)]) for one in pair]
        assert steps[0][1] == steps[1][1]


def test_a_constraint_is_not_put_outside_a_changed_observation(stored_run):
    env = gymnasium.make("Kiln-v0")
    with pytest.raises(icrl.InputError, match="NormalizeObservation changes them"):
        icrl.constrain(gymnasium.wrappers.NormalizeObservation(env), stored_run)
    with pytest.warns(icrl.InputWarning, match="learned without TransformObservation"):
        icrl.constrain(gymnasium.wrappers.TransformObservation(env, np.log, None), stored_run)
