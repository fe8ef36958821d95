import inspect
import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import icrl
from icrl.cli.commands import COMMANDS
from icrl.cli.handlers import PublicFunction

POINT = ("train", "--task", "point-obstacle")
BRIEF = ("--method", "meicrl", "--steps", "5000", "--set", "eval_episodes=3", "--set", "constraint.batches=2")


def test_list_names_tasks_and_methods(cli):
    listed = json.loads(cli("list", "--json")[1])
    assert {"blocked-half-cheetah", "point-obstacle"} <= listed["tasks"].keys()
    assert {"meicrl", "oracle", "unconstrained"} <= listed["methods"].keys()


WRAPPED = {"train": "train", "check": "check_env", "demos check": "check_demos", "expert": "make_expert"}
WRAPPED |= {"monitor": "monitor", "shield": "load_shield", "risk": "plot_risk", "compare": "compare"}
PYTHON_ONLY = {"progress", "callbacks", "known_cost", "timed", "task"}


def test_the_flags_of_a_command_are_the_parameters_of_its_function():
    public = {name: command.call.name for name, command in COMMANDS.items() if isinstance(command.call, PublicFunction)}
    for name, function in (public | WRAPPED).items():
        parameters = inspect.signature(getattr(icrl, function)).parameters.values()
        named = {parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD}
        keywords = {flag.keyword.partition(".")[0] for flag in COMMANDS[name].flags}
        assert named - PYTHON_ONLY <= keywords, name
        if len(named) == len(parameters):
            assert keywords - named <= {"train": {"resume"}, "compare": {"columns"}}.get(name, set()), name


@pytest.mark.parametrize("words", [["list"], ["train", "--help"]])
def test_a_list_and_help_do_not_wait_for_torch(words):
    code = f"import sys, icrl.cli\ntry: icrl.cli.main({words})\nfinally: sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_train_prints_one_object_and_its_progress_goes_to_stderr(cli, tmp_path):
    status, out, err = cli(*POINT, *BRIEF, "--seed", "7", "--out", tmp_path / "a run", "--json")
    assert status == 0 and json.loads(out)["seed"] == 7
    assert "reward" in err and "s left" in err


def test_eval_repeats_the_summary_and_varies_with_the_seed(cli, point_run):
    again, other = (json.loads(cli("eval", point_run.path, "--json", *more)[1]) for more in ((), ("--seed", 5)))
    assert again["feasible_reward"] == point_run.summary["feasible_reward"] != other["feasible_reward"]


def test_expert_check_and_convert(cli, point_run, tmp_path):
    made, copy = tmp_path / "e.npz", tmp_path / "new folder" / "c.npz"
    assert cli("expert", "--task", "point-obstacle", "--run", point_run.path, "--episodes", 3, "--out", made)[0] == 0
    assert cli("demos", "convert", made, copy)[0] == 0
    checked = json.loads(cli("demos", "check", copy, "--task", "point-obstacle", "--json")[1])
    assert (checked["episodes"], checked["steps"], checked["violation_rate"]) == (3, 108, 0)
    demos = icrl.load_demos(copy)
    # Row t is the state in which action t was taken: the point then moves the way that it says.
    moved, asked = np.diff(demos.observations[:36, :2], axis=0), demos.actions[:35]
    np.testing.assert_allclose(moved, 0.1 * asked / np.linalg.norm(asked, axis=1, keepdims=True).clip(min=1), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "--task", "point-obstacl"), "Did you mean 'point-obstacle'"),
        (("train",), "'task' is missing"),
        ((*POINT, "--method", "magic"), "unknown method 'magic'"),
        ((*POINT, "--agent", "magic"), "for 'agent'"),
        ((*POINT, "--preset", "paper"), "has no settings for 'point-obstacle'"),
        ((*POINT, "--set", "ppo.epoch=2"), "Did you mean 'ppo.epochs'"),
        ((*POINT, "--set", "ppo.epochs=many"), "bad value 'many' for 'ppo.epochs'"),
        ((*POINT, "--set", "ppo.epochs"), "KEY=VALUE"),
        ((*POINT, "--set", "multiplier.budget=[1, 2]"), "one for each"),
        ((*POINT, "--set", "constraint.hidden=[8]"), "'constraint.hidden' is for a method that learns a network"),
        ((*POINT, "--preset", "unguarded"), "Add --method meicrl"),
        ((*POINT, "--set", "mends=1"), "unknown key 'mends'"),
        ((*POINT, "--set", "safeguards.corridor=0.1"), "unknown key 'safeguards.corridor'"),
        ((*POINT, "--steps", "-5"), "for 'steps'"),
        ((*POINT, "--config", "absent.yaml"), "absent.yaml: no such file"),
        ((*POINT, "--demos", "absent"), "absent: no such file or folder"),
        ((*POINT, "--demos", "."), "holds no demonstrations"),
        pytest.param(
            (*POINT, "--device", "cuda"),
            "needs a GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*arguments, "--out", "run")
    assert (status, out) == (2, "") and message in err
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten(cli, point_run, tmp_path):
    (tmp_path / "mine.npz").write_text("mine")
    before = {file: file.read_bytes() for file in [*point_run.path.iterdir(), tmp_path / "mine.npz"]}
    for arguments, message in [
        ((*POINT, "--out", point_run.path), "already holds a run"),
        ((*POINT, "--out", tmp_path), "not an empty folder"),
        (("expert", "--task", "point-obstacle", "--out", tmp_path / "mine.npz"), "already exists"),
    ]:
        status, _, err = cli(*arguments)
        assert status == 2 and message in err
    assert {file: file.read_bytes() for file in before} == before
