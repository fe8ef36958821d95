import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from icrl import InputError
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.expressions import evaluate
from icrl.core.parsing import checked_features, checked_formula
from icrl.core.spaces import Spaces
from icrl.language.memory import Memory
from icrl.runs.loading import read_constraint

NAMES = ("gap", "speed", "pedal")
SPACES = Spaces(NAMES[:2], NAMES[2:])
COLUMNS = {"gap": np.array([6.0, 4, 3]), "speed": np.array([2.0, 1, 4]), "pedal": np.array([0.5, -0.25, 1])}


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("gap/speed", [3, 4, 0.75]),
        (" Gap - Speed^2 ", [2, 3, -13]),
        ("hypot(gap, speed)", [math.sqrt(40), math.sqrt(17), 5]),
        ("max(gap, 2*speed, 5)", [6, 5, 8]),
        ("change(pedal)", [0, -0.75, 1.25]),
        ("change(pedal, 0)", [0.5, -0.75, 1.25]),
        ("total(abs(pedal))", [0.5, 0.75, 1.75]),
        ("curve(speed, 1.5, 10, 3.5, 30)", [15, 10, 30]),
    ],
)
def test_a_formula_gives_its_hand_values(typed, values):
    assert evaluate(checked_formula(typed, NAMES, {}), COLUMNS, {}) == pytest.approx(values)


def test_tensors_give_the_same_values():
    text, tensors = "curve(arctan2(gap, speed), 0, 1, 1, 3, 2, 0) - min(gap, 5)", {}
    tensors.update((name, torch.tensor(values)) for name, values in COLUMNS.items())
    assert evaluate(text, tensors, {}).numpy() == pytest.approx(evaluate(text, COLUMNS, {}))


@pytest.mark.parametrize(
    ("typed", "cause", "place"),
    [
        ("gap / sped", "Did you mean 'speed'", 6),
        ("gap * (speed", "never closed", 6),
        ("gap + sqr(speed)", "Did you mean 'sqrt'", 6),
        ("gap + speed.real", "not arithmetic", 6),
        ("gap > 2", "not arithmetic", 0),
        ("1 + abs(gap, speed)", "does not take 2 arguments", 4),
        ("open('made', 'w')", "unknown function", 0),
        ("1 + recent(gap, 2.5)", "whole number of steps", 4),
    ],
)
def test_a_fault_is_named_and_pointed_at(typed, cause, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause) as error:
        checked_formula(typed, NAMES, {})
    assert str(error.value).splitlines()[-1] == "  " + " " * place + "^"
    assert not list(tmp_path.iterdir())


def test_features_that_would_grow_without_bound_are_refused():
    doubling = {"f0": "gap"} | {f"f{at}": f"f{at - 1} + f{at - 1}" for at in range(1, 30)}
    for features in (doubling, {"deep": "-" * 500 + "gap"}, {"gap": "speed"}, {"loop": "loop + 1"}):
        with pytest.raises(InputError):
            checked_features(features, NAMES)


@given(st.integers(0, 2**32), st.integers(1, 12))
def test_a_memory_that_follows_step_by_step_agrees_with_the_whole_episode(seed, length):
    text = "total(abs(change(pedal, 0))*speed) + change(gap)"
    rule = Rule(SPACES, [Term(Inequality(text, True, 0.5))])
    rows, states, costs = np.random.default_rng(seed).uniform(-1, 1, (length, 3)), np.zeros((1, rule.memory.size)), []
    for row in rows:
        cost, states = rule.step_costs(row[None, :2], row[None, 2:], states)
        costs.append(cost[0, 0])
    by_hand = np.cumsum(abs(np.diff(rows[:, 2], prepend=0)) * rows[:, 1]) + np.diff(rows[:, 0], prepend=rows[0, 0])
    assert costs == (by_hand > 0.5).tolist() == rule.of_episode(rows[:, :2], rows[:, 2:])[:, 0].tolist()


def test_a_rate_limit_holds_an_action_near_the_last_and_leaves_the_first_free():
    memory = Memory(["change(pedal)"], {}, NAMES, {"change(pedal)": (-0.1, 0.2)})
    states = np.array([[0, 0.0], [3, 0.5], [3, 0.5]])
    assert memory.limited(np.zeros((3, 2)), states, np.array([[1.0], [1], [-1]]))[:, 0] == pytest.approx([1, 0.7, 0.4])


def test_a_rule_reads_as_written_judges_rows_and_comes_back_from_its_file(tmp_path):
    near = Term(Inequality("headway", False, 1.2), (Inequality("speed", True, 1.5),))
    rule = Rule(SPACES, [near, Term(Inequality("total(pedal)", True, 1))], {"headway": "gap/speed", "unused": "gap"})
    assert str(rule) == "(headway >= 1.2 where speed > 1.5) and total(pedal) <= 1, with headway = gap/speed"
    rule.save(tmp_path / "constraint.safetensors")
    loaded, rows = read_constraint(tmp_path), np.column_stack(list(COLUMNS.values()))
    assert loaded.inputs == list(NAMES)
    assert loaded.of_episode(rows[:, :2], rows[:, 2:]).tolist() == [[0, 0], [0, 0], [1, 1]]
    with pytest.warns(UserWarning, match="needs the episode") as caught:
        by_rows = [loaded(rows[:, :2], rows[:, 2:]).tolist() for _ in range(2)]
    assert len(caught) == 1 and by_rows[1] == [[0, 0], [0, 0], [1, 0]]


def test_a_stored_formula_that_is_not_arithmetic_is_refused(tmp_path):
    Rule(SPACES, [Term(Inequality("__import__('os')", True, 0))]).save(tmp_path / "constraint.safetensors")
    with pytest.raises(InputError, match="unknown function"):
        read_constraint(tmp_path)
