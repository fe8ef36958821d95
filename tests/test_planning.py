"""The exact planners, against values computed independently and against each other."""

from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_problems import random_problem

from icrl import InputError, tabular
from icrl.agents.exact import outcome_risk

# The expert's reward and cost with slips in the source and the target; then the unconstrained source's; then the
# least cost with slips, and the reward under a budget of 0.015 on it.
VALUES = {
    "grid-1": ((0.01105, 0.04096), (0.02381, 0.08005), (0.15141, 1.04514), 0.00058, 0.01037),
    "grid-2": ((0.02990, 0.09261), (0.21591, 0.18501), (0.15141, 2.75850), 0.03063, None),
    "grid-3": ((0.03970, 0.02079), (0.27116, 0.04085), (0.16031, 0.48896), 0.00001, 0.03864),
    "grid-4": ((0.05468, 0.03732), (0.77144, 0.07299), (0.15141, 1.48617), 0.00018, 0.05364),
}


def five_decimals(value):
    return pytest.approx(value, abs=5.1e-6)


@pytest.mark.parametrize("name", VALUES)
def test_both_planners_give_the_reference_values(name):
    grid, (in_source, in_target, unconstrained, *_) = tabular.load_grid(name), VALUES[name]
    cost = grid.deliberate_cost()
    for model, banned, wanted in (
        (grid.model(), cost, in_source),
        (grid.target_model(), cost, in_target),
        (grid.model(), 0 * cost, unconstrained),
    ):
        policy, plan = tabular.policy_iteration(model, banned > 0), tabular.solve_constrained(model, banned)
        assert (model.total(policy), model.total(policy, grid.entry_cost(model))) == five_decimals(wanted)
        assert plan.reward == five_decimals(wanted[0]) and plan.costs[0] == 0


@pytest.mark.parametrize("name", VALUES)
def test_an_infeasible_budget_is_reported_with_the_least_feasible_one(name):
    grid, (*_, least, reward) = tabular.load_grid(name), VALUES[name]
    model = grid.model()
    with pytest.raises(tabular.InfeasibleError, match="least feasible") as caught:
        tabular.solve_constrained(model, grid.entry_cost(model), 0 if reward else 0.015)
    assert caught.value.least_budgets[0] == five_decimals(least)
    if reward:
        plan = tabular.solve_constrained(model, grid.entry_cost(model), 0.015)
        assert (plan.reward, plan.costs[0]) == five_decimals((reward, 0.015))


@given(st.integers(0, 10_000))
def test_the_program_and_policy_iteration_agree_with_trying_every_policy(seed):
    model, rng = random_problem(seed, states=4)
    banned = rng.random(model.rewards.shape) < 0.3
    banned[:, 0] = False
    transitions, states = model.probabilities, np.arange(4)
    best = max(
        model.start
        @ np.linalg.solve(np.eye(4) - model.discount * transitions[states, picks], model.rewards[states, picks])
        for picks in product(*(np.flatnonzero(~row) for row in banned))
    )
    assert model.total(tabular.policy_iteration(model, banned)) == pytest.approx(best)
    assert tabular.solve_constrained(model, banned).reward == pytest.approx(best)


@given(st.integers(0, 10_000))
def test_a_plan_under_two_budgets_has_no_duality_gap(seed):
    model, rng = random_problem(seed)
    costs, uniform = rng.random((2, *model.rewards.shape)), np.full(model.rewards.shape, 1 / 3)
    budgets = np.array([model.total(uniform, cost) for cost in costs])
    plan = tabular.solve_constrained(model, costs, budgets)
    priced = model.with_rewards(model.rewards - np.tensordot(plan.multipliers, costs, 1))
    assert (plan.costs <= budgets + 1e-6).all()
    assert plan.reward == pytest.approx(priced.total(tabular.policy_iteration(priced)) + plan.multipliers @ budgets)


@given(st.integers(0, 10_000))
def test_the_decomposition_for_large_problems_gives_what_the_whole_program_does(seed):
    model, rng = random_problem(seed)
    costs, budgets = rng.random((3, 6, 3)), np.append(rng.uniform(0.35, 0.6, 2) / (1 - model.discount), 0)
    costs[2] *= costs[2] > 0.8

    def outcome():
        try:
            return tabular.solve_constrained(model, costs, budgets).reward
        except tabular.InfeasibleError:
            return None

    whole = outcome()
    with patch("icrl.tabular.occupancy.MOST_PAIRS_DIRECT", 0):
        assert outcome() == pytest.approx(whole, abs=1e-6)


def one_state(rewards):
    return tabular.MDP.from_dense(np.ones((1, len(rewards), 1)), [rewards], [1], 0.5)


def test_a_budget_is_spent_by_a_random_policy():
    plan = tabular.solve_constrained(one_state([0, 3]), [[0, 1]], 0.5)
    assert plan.policy[0] == pytest.approx([0.75, 0.25]) and plan.multipliers == pytest.approx([3])


def test_budgets_that_conflict_are_reported_together():
    with pytest.raises(tabular.InfeasibleError) as caught:
        tabular.solve_constrained(one_state([0, 0]), [[[1, 0]], [[0, 2]]], [0.5, 1])
    assert caught.value.least_budgets == pytest.approx([1.5, 1])


def test_soft_value_iteration_counts_the_entropy_that_lies_ahead():
    # Action 0 leads to a state with two actions for ever, and action 1 to a state with one.
    transitions = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    model = tabular.MDP.from_dense(transitions, [[0, np.log(3)], [0, 0], [0, 0]], [1, 0, 0], 0.5)
    policy = tabular.soft_value_iteration(model, 1, banned=np.array([[0, 0], [0, 0], [0, 1]]))
    np.testing.assert_allclose(policy, [[0.4, 0.6], [0.5, 0.5], [1, 0]])


def test_a_cold_soft_policy_is_the_optimal_one():
    model, _ = random_problem(0)
    np.testing.assert_allclose(tabular.soft_value_iteration(model, 1e-6), tabular.policy_iteration(model), atol=1e-6)


@pytest.mark.parametrize(("measure", "wanted"), [("mean", 1.3), ("var", 1), ("cvar", 4.6)])
def test_the_risk_of_one_step(measure, wanted):
    assert outcome_risk(np.array([1, 10, 0]), np.array([0.3, 0.1, 0.6]), measure, 0.75) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "arguments", [([[[1]]], [[0, 0]], [1], 0.5), ([[[0.5]]], [[0]], [1], 0.5), ([[[1]]], [[0]], [1], 1)]
)
def test_a_malformed_model_is_refused(arguments):
    with pytest.raises(InputError):
        tabular.MDP.from_dense(*arguments)
