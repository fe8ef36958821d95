"""What a rule's agent sees and pays, against hand values."""

import numpy as np
import torch

from icrl.agents.optimiser import Optimiser
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.spaces import Spaces
from icrl.language.memory import Memory

PLANE = Spaces(("x", "y"), ("push",))


def test_a_gauge_is_followed_by_its_slopes_in_each_inputs_unit():
    memory = Memory([], {}, PLANE.symbols, gauges=["hypot(x, y)/10", "x/10"], sizes={"x": 1, "y": 2})
    seen, states = np.array([[3.0, 4.0]]), np.zeros((1, 0))
    stored = Memory.from_json(memory.description, PLANE.symbols)
    for shown in (memory.shown(seen, states), stored.shown(torch.tensor(seen), torch.tensor(states))):
        np.testing.assert_allclose(shown, [[3, 4, 0.5, 0.06, 0.16, 0.3]], atol=2e-4)
    assert memory.added_to(PLANE).observation_size == 6


def test_the_agent_pays_before_a_limit_and_a_little_outside_its_zone():
    term = Term(Inequality("push", True, 0.5), (Inequality("x", True, 10, scale=2),), caution=0.2)
    x, push = np.array([[11, 11, 11, 11, 9, 7.9], [0.2, 0.4, 0.5, 0.6, 0.5, 0.9]])
    rule = Rule(PLANE, [term])
    seen = rule.memory.shown(np.column_stack([x, 0 * x]), np.zeros((len(x), 0)))
    np.testing.assert_allclose(rule.agent_costs(seen, push[:, None])[:, 0], [0, 0.25, 1, 1.3, 0.5, 0], atol=1e-6)


def test_the_group_lasso_shrinks_each_inputs_weights_together_and_drops_the_smallest():
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
    network[0].weight.data, later = torch.tensor([[1.0, 0.05], [-7.0, 0.05]]), network[1].weight.detach().clone()
    Optimiser(network.parameters(), rate=0.2, max_norm=1, sparsity=0.5).step(0 * network(torch.ones(2)).sum())
    np.testing.assert_allclose(network[0].weight.detach(), [[0.98, 0], [-6.86, 0]], rtol=1e-6)
    assert torch.equal(network[1].weight, later)
