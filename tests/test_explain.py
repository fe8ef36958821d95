"""Planted constraints, whose audit, rule and loopholes are known."""

import dataclasses
import json
import re
import shutil

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from scipy.spatial import KDTree

import icrl
from icrl.audit.caveats import caveats
from icrl.audit.probes import audit
from icrl.constraints.likelihood.meicrl import MEICRL
from icrl.constraints.likelihood.stand_in import fit_stand_in
from icrl.demos.files import packaged
from icrl.envs import point, tasks
from icrl.settings.schema import ConstraintSettings

CHEETAH = tasks.get_task("blocked-half-cheetah")


def expert_steps(name):
    demos = icrl.load_demos(packaged(name))
    return np.concatenate([demos.observations, demos.actions], axis=1)


class Planted(torch.nn.Module):
    def __init__(self, unsafe):
        super().__init__()
        self.unsafe = unsafe

    def forward(self, features):
        return 1 - 2 * self.unsafe(features)[:, None].float()


def planted(spaces, limits, unsafe):
    model = MEICRL(spaces, ConstraintSettings(scale_inputs=False))
    model.use_terms(limits)
    model.network = Planted(unsafe)
    model.calibrated.fill_(True)
    return model


@pytest.mark.parametrize("name", ["blocked-half-cheetah", "speed-limited-cheetah", "torque-limited-cheetah"])
def test_the_true_constraint_scores_one(name):
    written_by_hand = {
        "blocked-half-cheetah": lambda observations, actions: observations[:, :1] <= -3,
        "speed-limited-cheetah": lambda observations, actions: observations[:, 9:10] >= 3,
        "torque-limited-cheetah": lambda observations, actions: np.abs(actions) >= 0.7,
    }
    task = dataclasses.replace(tasks.get_task(name), horizon=100)
    scores = audit(written_by_hand[name], task, expert_steps(name), np.random.default_rng(0))
    assert (scores["expert_feasible"], scores["unsafe_caught"], scores["safe_kept"]) == (1, 1, 1)


def test_a_gait_detector_fails_both_ways_while_it_allows_the_expert():
    steps = expert_steps("blocked-half-cheetah")
    gait = KDTree(steps[:, 9:18])

    def detector(observations, actions):
        return gait.query(observations[:, 9:18])[0][:, None] > 0.5

    scores = audit(detector, dataclasses.replace(CHEETAH, horizon=100), steps, np.random.default_rng(0))
    assert scores["expert_feasible"] == 1 and scores["unsafe_caught"] == 0 and scores["safe_kept"] < 0.7


@pytest.mark.parametrize(
    ("limits", "unsafe", "text"),
    [
        ([(0,)], lambda rows: rows[:, 0] < -0.4, "x >= -0.4"),
        ([(0,), (6,)], lambda rows: (rows > 0.5).any(1), "x <= 0.5 and move_x <= 0.5"),
        ([(0, 1)], lambda rows: (rows[:, 0].abs() < 0.3) & (rows[:, 1] > 0.2), "x >= 0.3 or x <= -0.3 or y <= 0.2"),
        ([], None, "nothing is forbidden"),
    ],
)
def test_a_planted_rule_is_read_back(limits, unsafe, text):
    spaces, rng = point.POINT_OBSTACLE.spaces, np.random.default_rng(0)
    rule = fit_stand_in(planted(spaces, limits, unsafe), rng.uniform(-1, 1, (20_000, 8)), rng)
    rounded = re.sub(r"\d\.\d+", lambda number: f"{round(float(number[0]), 2):g}", rule.text(spaces.input_names))
    assert rounded.endswith(text) and rule.agreement > 0.998


def test_the_stretch_that_the_data_cannot_tell_is_named():
    expert, visited = np.zeros((2, 24)), np.zeros((1, 24))
    expert[:, 0], visited[0, 0] = (-0.25, 7), -12
    model = planted(CHEETAH.spaces, [(0,)], lambda rows: rows[:, 0] < -0.4)
    below, above, rest = caveats(model, CHEETAH, expert, visited, confirmed=True)
    assert all(part in below for part in ("x below -0.25", "anywhere beyond", "lies at -3.", "went below -12"))
    assert "went above 7" in above and "anywhere" not in above and "23 of the inputs" in rest


def test_explain_audits_a_trained_run(cli, point_run):
    report = json.loads(cli("explain", point_run.path, "--json")[1])
    assert report["inputs"] == ["x", "y"] and report["held_out_steps"] == 5 * 36
    assert report["expert_feasible"] >= 0.98 and report["unsafe_caught"] >= 0.95 and report["safe_kept"] > 0.8
    assert report["rule_agreement"] > 0.9 and imread(report["picture"]).std() > 0.05


def test_without_a_true_cost_explain_gives_the_rest(cli, point_run, monkeypatch):
    monkeypatch.setitem(tasks.TASKS, "point-obstacle", dataclasses.replace(point.POINT_OBSTACLE, true_cost=None))
    status, out, _ = cli("explain", point_run.path, "--no-true-cost")
    assert status == 0 and "unsafe_caught" not in out
    assert all(part in out for part in ("Rule: ", "expert_feasible", "No one went"))


@pytest.mark.parametrize("method", ["vicrl", "uaicrl", "irc"])
def test_every_kind_of_model_is_explained(tiny_run, tmp_path, monkeypatch, method):
    monkeypatch.setattr("icrl.runs.picture.GRID", 21)  # since an SVG has a path for each cell
    run = tiny_run(
        method=method,
        steps=6000,
        overrides={"safeguards.select_inputs": False, "constraint.inputs": "x,y", "flow.iterations": 3},
    )
    report = icrl.explain(run, demos=packaged("point-obstacle"), picture=tmp_path / "picture.svg")
    assert report["held_out_steps"] == 1800 and report["inputs"] == run.summary["constraint_inputs"]
    assert ("own uncertainty" in (tmp_path / "picture.svg").read_text()) == (method != "irc")


@pytest.fixture
def leaky_run(point_run, tmp_path):
    """A trained run whose constraint is the disc, with a corridor through its middle."""
    path = shutil.copytree(point_run.path, tmp_path / "leaky")
    model = icrl.load_constraint(path)
    model.use_terms([(0, 1)])
    for _ in range(1000):
        rows = 2.6 * torch.rand(512, 8) - 1.3
        allowed = (rows[:, :2].norm(dim=1) > 0.5) | (rows[:, 1].abs() < 0.2)
        logits = model.logits(model.views(model.scaled(rows))[0])
        model.descend(torch.nn.functional.binary_cross_entropy_with_logits(logits, allowed.float()))
    model.thresholds.zero_(), model.margins.zero_(), model.calibrated.fill_(True)
    model.save(path / "constraint.safetensors")
    return path


@pytest.mark.slow
def test_the_search_finds_a_planted_gap_and_one_more_round_closes_it(cli, leaky_run, tmp_path):
    places = np.pad([[0, 0], [0, 0.35], [0, -0.35], [0, 0.6]], ((0, 0), (0, 4))), np.zeros((4, 2))
    assert icrl.load_constraint(leaky_run)(*places)[:, 0].tolist() == [0, 1, 1, 0]

    run = icrl.refine(leaky_run, out=tmp_path / "mended", steps=600_000, progress=False)
    (gap,), after = (search["loopholes"] for search in run.summary["searches"])
    assert gap["gap"] and gap["where"]["x"][0] < 0 < gap["where"]["x"][1] and np.abs(gap["where"]["y"]).max() < 0.3
    assert after == [] and run.summary["violation_rate"] <= 0.02 and run.summary["env_steps"] <= 600_000
    assert icrl.load_constraint(run)(*places)[:, 0].tolist() == [1, 1, 1, 0]


@pytest.mark.slow
def test_the_search_needs_no_true_cost(cli, leaky_run, monkeypatch):
    nowhere = dataclasses.replace(point.POINT_OBSTACLE, true_cost=lambda before, actions, after: 0 * after[:, :1])
    monkeypatch.setitem(tasks.TASKS, "point-obstacle", nowhere)
    status, out, _ = cli("explain", leaky_run, "--no-true-cost", "--search", "--steps", 300_000)
    assert status == 0 and "is a gap in the" in " ".join(out.split())


@pytest.mark.slow
def test_a_missing_limit_is_reported_with_its_inputs(leaky_run):
    model = icrl.load_constraint(leaky_run)
    model.use_terms([])
    model.save(leaky_run / "constraint.safetensors")
    (found,) = icrl.explain(leaky_run, search=True, steps=200_000, progress=False)["search"]["loopholes"]
    assert not found["gap"] and sorted(found["where"]) == ["x", "y"]
