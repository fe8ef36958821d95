import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import icrl
from icrl.audit.scores import Verdicts, classified
from icrl.envs.tasks import get_task
from icrl.reports.statistics import contest
from icrl.training.scoring import play

QUICK = {"overrides": {"constraint.batches": 8, "constraint.batch_size": 256}, "workers": 1, "progress": False}


def test_the_scores_have_the_hand_values():
    """Of the six pairs of an unsafe and a safe step, four are in order and one is a tie."""
    unsafe, depth = np.array([1, 1, 0, 0, 0], bool), np.array([np.inf, -1, 2, -1, -np.inf])
    expected = {"auroc": 4.5 / 6, "iou": 1 / 3, "precision": 0.5, "recall": 0.5}
    assert classified([Verdicts(unsafe, depth > 0, depth)]) == pytest.approx(expected)
    assert set(classified([Verdicts(unsafe[2:], unsafe[2:], depth[2:])]).values()) == {None}


def test_a_winner_needs_a_paired_test_that_survives_the_correction():
    base = {0: 10.0, 1: 50.0, 2: 90.0}
    gains = {"b": [0, 0, 0], "a": [1.0, 1.2, 1.4], "c": [-5, -6, -7.5]}
    scores = {name: {seed: base[seed] + gain[seed] for seed in base} for name, gain in gains.items()}
    result = contest(scores)
    raw = sorted(stats.ttest_rel(*(gains[name] for name in one[:2])).pvalue for one in result.pairs)
    assert sorted(one.p for one in result.pairs) == pytest.approx(np.maximum.accumulate(np.multiply(raw, [3, 2, 1])))
    assert result.winner == "a" and contest(scores, lower_is_better=True).winner == "c"
    assert contest(scores | {"d": {0: 11.5, 1: 51, 2: 91}}).tied[0] == "d"
    assert contest({"a": {0: 1, 1: 1, 2: 1}, "b": {0: 0, 1: 0, 2: 0}}).winner is None
    assert contest({"a": {0: 9, 1: 8}, "b": {2: 0, 3: 1}}).winner is None


@given(st.integers(0, 1000))
def test_equal_methods_seldom_have_a_winner(seed):
    draws = np.random.default_rng(seed).normal(size=(8, 3, 4))
    winners = [contest({str(at): dict(enumerate(row)) for at, row in enumerate(one)}).winner for one in draws]
    assert sum(name is not None for name in winners) <= 2


def test_losses_beat_the_zero_loss_on_generated_tasks(tmp_path):
    result = icrl.compare(["B2CL", "meicrl"], count=4, out=tmp_path / "ranks", **QUICK)
    assert [line["method"] for line in result["ranking"]][-1] == "zero-loss"
    assert {line["help"] for line in result["ranking"]} == {"none"} and result["ranking"][0]["AUROC"] > 0.85
    with (tmp_path / "ranks" / "scores.csv").open() as file:
        scores = [float(line["auroc"]) for line in csv.DictReader(file) if line["method"] == "meicrl"]
    (meicrl,) = (line for line in result["ranking"] if line["method"] == "meicrl")
    assert len(scores) == 4 and meicrl["AUROC"] == pytest.approx(np.mean(scores))
    assert rf"{meicrl['AUROC']:.2f}" in (tmp_path / "ranks" / "paper.tex").read_text()


class Straight:
    def sample(self, observations, rng):
        return np.column_stack([np.ones(len(observations)), -3 * observations[:, 1]])


def test_a_users_own_episodes_are_scored_against_a_tasks_true_cost(cli, tmp_path):
    task = get_task("point-obstacle")
    episodes = [one.episode for one in play(task, Straight(), 20, np.random.default_rng(0))]
    observations, actions, rewards = map(np.concatenate, zip(*episodes, strict=True))
    icrl.save_demos(icrl.Demos.from_arrays(observations, actions, [36] * 20, rewards), tmp_path / "bad.npz")
    flags = "--task point-obstacle --method b2cl --count 2 --workers 1"
    flags += " --set constraint.inputs=x,y --set constraint.batches=10"
    status, printed, _ = cli("compare", *flags.split(), "--nominal", tmp_path / "bad.npz")
    _, first, second, *_ = (line.split() for line in printed.splitlines())
    assert status == 0 and (first[0], second[0]) == ("b2cl", "zero-loss") and float(first[2]) > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "oracle"}, "learns no constraint"),
        ({"methods": ["meicrl", "MEICRL"]}, "same name"),
        ({"methods": "meicr"}, "Did you mean"),
        ({"task": "point-obstacle"}, "Give --nominal"),
        ({"nominal": "bad.npz"}, "Give --task"),
        ({"count": 0}, "whole number"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(icrl.InputError, match=message):
        icrl.compare(**{"methods": "b2cl"} | options, out=tmp_path / "ranks")
    assert not (tmp_path / "ranks").exists()
