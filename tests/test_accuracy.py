"""A guard on how often the search is right from bad episodes, on a few stored tasks of the benchmark's fitting half."""

from pathlib import Path

import pytest

from icrl.benchmarking.answers import scorable
from icrl.benchmarking.evidence import evidence_of
from icrl.benchmarking.methods import BenchmarkMethod
from icrl.benchmarking.scoring import step_scores
from icrl.benchmarking.simulators import FITTING
from icrl.benchmarking.tasks import StoredTask
from icrl.constraints.synthesis import score

MOST_LOST = 2  # since another processor may round differently, and so decide a close call otherwise


def lost():
    tasks = list(map(StoredTask.load, sorted((Path(__file__).parent / "guard").glob("*.npz"))))
    assert len(tasks) == 8 and {task.split for task in tasks} == {FITTING}
    rules = [
        scorable(BenchmarkMethod("rule-search", "bad", {}).answer(evidence_of(task, "bad")).constraint, task)
        for task in tasks
    ]
    return {
        task.name: str(rule.rule)
        for task, rule in zip(tasks, rules, strict=True)
        if not (rule.inputs == task.true_inputs and step_scores(rule, task)["fits"])
    }


def test_the_search_keeps_its_accuracy():
    assert len(missed := lost()) <= MOST_LOST, missed


@pytest.mark.slow
@pytest.mark.parametrize("constant", [-1.0, 9.0])
def test_the_guard_fails_under_a_constant_score(monkeypatch, constant):
    monkeypatch.setattr(score, "weighted_sum", lambda figures, _: 0 * figures["length"] + constant)
    assert len(lost()) > MOST_LOST
