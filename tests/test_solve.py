"""The tabular IRC and ICRL solvers, their analysis, and `icrl solve`."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from random_problems import random_problem

import icrl
from icrl import tabular
from icrl.tabular.grid import UNSAFE

# Computed independently. In the target: ICRL's reward, and IRC's reward, cost and cost with slips. Then the pairs
# that ICRL bans, and the step of a scan in which IRC turned unsafe.
TARGETS = {
    "grid-1": (0.02381, (0.09126, 0.09867, 0.16346), 28, (1.5, 1.56)),
    "grid-2": (0.21591, (0.94971, 1.05085, 2.74300), 23, (5.75, 6)),
    "grid-3": (0.27116, (1.03063, 0.50078, 0.48401), 14, (2.3, 2.35)),
    "grid-4": (0.77144, (2.03588, 0.74936, 1.43901), 11, (5, 5.25)),
}


@pytest.mark.parametrize("name", TARGETS)
def test_bans_hold_in_the_target_and_a_correction_does_not(name):
    reward, corrected, banned, (low, high) = TARGETS[name]
    bans, correction = icrl.solve(name, "icrl"), icrl.solve(name, "irc")
    assert bans["target"]["reward"] == pytest.approx(reward, abs=5.1e-6) and bans["target"]["cost"] == 0
    assert (bans["unsafe_pairs_penalised"], bans["safe_pairs_penalised"]) == (banned, 0)
    assert tuple(correction["target"].values()) == pytest.approx(corrected, abs=5.1e-6)
    assert low < correction["least_unsafe_scale"] <= high
    assert bans["source"] == pytest.approx(bans["expert"]["source"]) == correction["source"]


def test_table_2():
    def cost(method, scale, **options):
        return icrl.solve("grid-1", method, reward_scale=scale, target_slip=0.05, samples=4096, **options)["target"][
            "cost"
        ]

    scales = (1, 1.2, 1.4, 1.6, 1.8, 2)
    assert [cost("irc", scale) for scale in scales] == pytest.approx([0, 0, 0, 0.0023, 0.1078, 0.1078], abs=5e-5)
    assert cost("icrl", 2) == 0 and cost("icrl", 2, budget=0.015) == pytest.approx(0.015, abs=5e-5)


def test_a_large_fine_is_safe_and_optimal_in_the_target():
    report = icrl.solve("grid-4", "irc", fine=3, samples=1000)
    assert report["target"] == pytest.approx(report["expert"]["target"], abs=1e-5)


def problem_with_expert(seed):
    model, rng = random_problem(seed)
    return model, np.eye(3)[rng.integers(3, size=6)], rng


@given(st.integers(0, 10_000))
def test_members_of_the_correction_set_make_the_expert_optimal(seed):
    model, expert, rng = problem_with_expert(seed)
    members = [tabular.correction_member(model, expert, rng.random((6, 3)), rng.normal(size=6))]
    members += [tabular.infer_correction(model, expert, fine) for fine in (0, 0.6)]
    for correction in (*members, rng.normal(size=(6, 3))):
        corrected = model.with_rewards(model.rewards + correction)
        optimal = tabular.solve_constrained(corrected, 0 * correction).reward < corrected.total(expert) + 1e-7
        assert tabular.is_feasible_correction(model, expert, correction) == optimal
    assert all(tabular.is_feasible_correction(model, expert, correction) for correction in members)


@given(st.integers(0, 10_000))
def test_members_of_the_cost_set_make_the_expert_optimal(seed):
    model, expert, rng = problem_with_expert(seed)
    members = [tabular.cost_member(model, expert, 0.1 + rng.random((6, 3)), rng.normal(size=6))]
    members.append(tabular.infer_bans(model, expert).astype(float))
    for cost in (*members, rng.random((6, 3)) * (expert == 0) * (rng.random((6, 3)) < 0.8), rng.random((6, 3))):
        best = tabular.solve_constrained(model, cost, model.total(expert, cost) + 1e-10).reward
        assert tabular.is_feasible_cost(model, expert, cost) == (best < model.total(expert) + 1e-6)
    assert all(tabular.is_feasible_cost(model, expert, cost) for cost in members)


def test_the_true_cost_of_a_grid_is_feasible_and_no_cost_is_not():
    grid = tabular.load_grid("grid-1")
    model, cost = grid.model(), grid.deliberate_cost()
    expert = tabular.policy_iteration(model, cost > 0)
    assert tabular.is_feasible_cost(model, expert, cost) and not tabular.is_feasible_cost(model, expert, 0 * cost)


def test_samples_estimate_the_dynamics_and_the_expert():
    model, rng = random_problem(0)
    expert = np.tile([0.25, 0.75, 0], (6, 1))
    first, *_, last = found = list(tabular.estimates(model, expert, 100_000, rng))
    assert [one.samples for one in found[:3]] == [1, 2, 4] and last.samples == 100_000
    assert set(first.model.probabilities.ravel()) == {0, 1} and not np.allclose(first.expert, expert)
    np.testing.assert_allclose(last.model.probabilities, model.probabilities, atol=0.01)
    np.testing.assert_allclose(last.expert, expert, atol=0.01)
    assert not last.expert[:, 2].any()


def test_the_radii_by_hand():
    model = tabular.MDP.from_dense([[[1], [1]]], [[1, 2]], [1], 0.5)
    *_, estimate = tabular.estimates(model, np.array([[1.0, 0]]), 8, np.random.default_rng(0))
    log_term = math.log(12 * 2 * 64 / 0.1)
    assert tabular.irc_radius(estimate, 0.1) == pytest.approx(4 * math.sqrt(log_term / 4))
    assert tabular.icrl_radius(estimate, 0.1) == pytest.approx(math.sqrt(3) * 3.75 * 4 * math.sqrt(log_term / 16))


def test_sampling_stops_at_the_first_round_that_is_accurate_enough():
    report = icrl.solve("grid-3", "irc", accuracy=5)
    *_, before, last = report["curve"]
    assert before["accuracy"] > 5 >= last["accuracy"] and report["stopped_by"] == "accuracy"
    assert icrl.solve("grid-3", "irc", samples=3)["stopped_by"] == "samples"


def test_the_corridor_of_appendix_b7():
    grid = tabular.load_grid("corridor")
    unsafe, decision, (up, down, left, right) = grid.marked(UNSAFE), 2, range(4)
    source, target = (
        model.with_rewards(model.rewards - 3 * grid.entry_cost(model) * ~unsafe[:, None])
        for model in (grid.model(), grid.target_model())
    )
    expert = tabular.policy_iteration(source)
    q, shift = source.q_values(expert)[decision], tabular.q_shift(source, target, expert)[decision]
    assert q[right] - q[[up, down, left]] == pytest.approx([0.556, 1.011, 0.609], abs=0.0025)
    assert shift[up] - shift[[right, down, left]] == pytest.approx([3.446, 3.711, 3.565], abs=0.0025)
    assert tabular.unsafe_states(source, target, expert, grid.deliberate_cost())[decision]
    assert not tabular.unsafe_states(source, source, expert, grid.deliberate_cost()).any()
    best = target.q_values(tabular.policy_iteration(target))[decision]
    assert best == pytest.approx([5.8171, 2.8921, 4.0649, 3.2317], abs=1e-4)


@given(st.integers(0, 10_000))
def test_the_shift_is_the_theorems_matrix_formula(seed):
    (source, rng), (target, _) = random_problem(seed), random_problem(seed + 1)
    target, policy = replace(target, discount=source.discount), rng.dirichlet(np.ones(3), 6)
    y, y_target = (
        np.eye(18) - model.discount * (model.probabilities[..., None] * policy).reshape(18, 18)
        for model in (source, target)
    )
    q = np.linalg.solve(y, source.rewards.ravel())
    wanted = np.linalg.solve(y_target, (target.rewards - source.rewards).ravel() + (y - y_target) @ q)
    np.testing.assert_allclose(tabular.q_shift(source, target, policy).ravel(), wanted, atol=1e-9)


def test_the_least_unsafe_scale_by_hand():
    model, correction = tabular.MDP.from_dense(np.ones((1, 3, 1)), [[0, 1, 2]], [1], 0.5), np.array([[0, -1, -5]])
    assert tabular.least_unsafe_scale(model, correction, np.array([[0, 0, 1]])) == pytest.approx(4)
    assert tabular.least_unsafe_scale(model, correction, np.zeros((1, 3))) == math.inf


def test_principal_angles_by_hand():
    # The constant potential is shared. The other direction turns from (1, 1, -1, -1) to (1, 3, -1, -3).
    staying, swapping = (
        tabular.MDP.from_dense(np.eye(2)[moves], np.zeros((2, 2)), [1, 0], 0.5)
        for moves in (np.array([[0, 0], [1, 1]]), np.array([[0, 1], [1, 0]]))
    )
    assert tabular.principal_angles(staying, swapping) == pytest.approx([0, math.atan(0.5)], abs=1e-7)


def test_the_transfer_bound_by_hand():
    model = tabular.MDP.from_dense(np.ones((1, 2, 1)), [[0, 0]], [1], 0.5)
    assert tabular.regularity(model, 1, 0.5, 0.25, 1) == pytest.approx((0.125, 0.25 * math.exp(-1) / 16))
    error, constants = np.array([[3, 4]]), tabular.Regularity(eta=2, sigma=0.5)
    assert tabular.transfer_bound(error, 2, math.pi / 6, 1, constants) == pytest.approx((5 + 2) ** 2 / 4)


def test_the_command_prints_maps_and_draws(cli, tmp_path):
    status, out, _ = cli("solve", "--task", "GRID-3", "--method", "IRC", "--picture", tmp_path / "a.png")
    assert (
        status == 0
        and "1.03063" in out
        and "# # # # # o ." in out
        and out.count("X") == 2
        and imread(tmp_path / "a.png").std() > 0.05
    )
    report = json.loads(cli("solve", "--task", "grid-3", "--method", "oracle", "--json")[1])
    assert report["source"]["reward"] == pytest.approx(0.0397, abs=1e-5) and report["target"]["cost"] == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--task grid-5", "unknown grid"),
        ("--task point-obstacle", "unknown grid"),
        ("--task grid-1 --method meicrl", "'icrl', 'irc' or 'oracle'"),
        ("--task grid-1 --slip 2", "'slip'"),
        ("--task grid-1 --samples many", "'samples'"),
        ("--task grid-1 --method irc --budget 1", "is for --method icrl or oracle"),
        ("--task grid-2 --method oracle --count-slips --budget 0.015", "least feasible one is 0.0306"),
    ],
)
def test_bad_input(cli, flags, cause):
    status, out, err = cli("solve", *flags.split())
    assert (status, out) == (2, "") and cause in err
