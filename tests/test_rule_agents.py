"""What a rule's agent sees and pays, against hand values."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from icrl.agents.optimiser import Optimiser
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.spaces import Spaces
from icrl.language.memory import Memory
from icrl.language.reading import parse_rule, parsed

PLANE = Spaces(("x", "y"), ("push",))


def test_a_margin_feature_is_followed_by_its_slopes_in_each_inputs_unit():
    memory = Memory(
        [], {}, PLANE.symbols, margin_features=[parsed("hypot(x, y)/10"), parsed("x/10")], sizes={"x": 1, "y": 2}
    )
    observations, states = np.array([[3.0, 4.0]]), np.zeros((1, 0))
    stored = Memory.from_json(memory.description, PLANE.symbols)
    for shown in (memory.shown(observations, states), stored.shown(torch.tensor(observations), torch.tensor(states))):
        np.testing.assert_allclose(shown, [[3, 4, 0.5, 0.06, 0.16, 0.3]], atol=2e-4)
    assert memory.added_to(PLANE).observation_size == 6


def test_the_agent_pays_before_a_limit_and_a_little_outside_its_zone():
    term = Term(Inequality("y", True, 0.5), (Inequality("x", True, 10, scale=2),), caution=0.2)
    x, y = np.array([[11, 11, 11, 11, 9, 7.9], [0.2, 0.4, 0.5 + 1e-9, 0.6, 0.5 + 1e-9, 0.9]])
    rule = Rule(PLANE, [term])
    observations = rule.memory.shown(np.column_stack([x, y]), np.zeros((len(x), 0)))
    costs = rule.agent_costs(observations, np.zeros((len(x), 1)))
    np.testing.assert_allclose(costs[:, 0], [0, 0.25, 1, 1.3, 0.5, 0], atol=1e-6)


def test_a_bound_on_an_action_is_kept_by_clipping_inside_its_zone():
    term = Term(Inequality("push", True, 0.5), (Inequality("x", True, 10, scale=2),), caution=0.2)
    rule, observations, pushes = (
        Rule(PLANE, [term]),
        np.array([[11.0, 0], [11, 0], [9, 0]]),
        np.array([[0.2], [1], [1]]),
    )
    stored = Memory.from_json(json.loads(json.dumps(rule.memory.description)), PLANE.symbols)
    for memory in (rule.memory, stored):
        # Half of the caution inside the bound, since the true limit may lie a little inside a learned one.
        assert memory.limited(observations, np.zeros((3, 0)), pushes)[:, 0] == pytest.approx([0.2, 0.4, 1])


@pytest.mark.parametrize(
    "text",
    ["max(abs(left), abs(right)) <= 0.7", "min(left, right) >= -0.2", "abs(left) < 0.3 where previous(x) > 0"],
)
def test_clipped_actions_keep_the_rule_and_allowed_ones_stay(text):
    rule, rng = Rule(Spaces(("x",), ("left", "right")), given=parse_rule(text)), np.random.default_rng(0)
    observations, actions = rng.uniform(-1, 1, (200, 1)), rng.uniform(-1, 1, (200, 2))
    states = rule.memory.along(np.hstack([observations, actions]))
    limited, allowed = (
        rule.memory.limited(observations, states, actions),
        ~rule.of_episode(observations, actions).any(1),
    )
    assert 20 < allowed.sum() < 180
    assert not rule.of_episode(observations, limited).any()
    np.testing.assert_allclose(limited[allowed], actions[allowed], atol=1e-4)


def test_a_rate_limit_holds_an_action_near_the_last_and_leaves_the_first_free():
    memory = Rule(replace(PLANE, dt=0.5), given=parse_rule("abs(rate(push)) <= 0.4")).memory
    states = np.vstack([np.zeros((1, memory.size)), memory.after(np.zeros((2, memory.size)), np.full((2, 3), 0.5))])
    held = memory.limited(np.zeros((3, 2)), states, np.array([[1.0], [1], [-1]]))
    assert held[:, 0] == pytest.approx([1, 0.698, 0.302])


@pytest.mark.parametrize("action", ["valve", "heat_exchange"])
def test_an_inputs_name_does_not_change_what_an_agent_pays(action):
    rule = Rule(Spaces(("level",), (action,)), [Term(Inequality(f"{action} - level", True, 0.3))])
    # At a level of -2, even the least action is too much, so clipping cannot keep the term.
    levels, actions = np.array([[0.0], [-2.0]]), np.ones((2, 1))
    assert rule.memory.limited(levels, np.zeros((2, 0)), actions)[0] == pytest.approx(0.297)
    assert rule.agent_costs(levels, actions)[:, 0] == pytest.approx([0, 1 + 3 * 0.7])


def test_a_flag_at_its_bound_costs_nothing_and_a_mode_is_sharp():
    rule = Rule(PLANE, given=parse_rule("x <= 0 where y >= 1"))
    observations = rule.memory.shown(np.array([[0.0, 1], [1, 1], [1, 0]]), np.zeros((3, 0)))
    assert (rule.agent_costs(observations, np.zeros((3, 1)))[:, 0] > 0).tolist() == [False, True, False]


def test_the_group_lasso_shrinks_each_inputs_weights_together_and_drops_the_smallest():
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
    network[0].weight.data, later = torch.tensor([[1.0, 0.05], [-7.0, 0.05]]), network[1].weight.detach().clone()
    Optimiser(network.parameters(), rate=0.2, max_norm=1, sparsity=0.5).step(0 * network(torch.ones(2)).sum())
    np.testing.assert_allclose(network[0].weight.detach(), [[0.98, 0], [-6.86, 0]], rtol=1e-6)
    assert torch.equal(network[1].weight, later)
