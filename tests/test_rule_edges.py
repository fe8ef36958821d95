"""Terms that rest on the expert's own edge, and the choice between terms that explain a gain alike."""

import numpy as np
import pytest

from icrl.constraints.rules.avoidance import or_avoided
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.selection import EMPTY
from icrl.core.spaces import Spaces
from icrl.core.types import Episode

LENGTH = 60
RUNNER = Spaces(("x", "pitch"), ("push",))
YARD = Spaces(("x", "y", "post_x", "post_y"), ("push",))


def runs(rng, speed, flips=False, paid=np.abs):
    made = []
    for _ in range(10):
        moves = speed * rng.uniform(0.5, 1.5, LENGTH)
        pitch = rng.normal(-3 * flips, 0.02, LENGTH)
        seen = np.column_stack([np.cumsum(moves) - moves + rng.normal(0, 0.01), pitch])
        made.append(Episode(seen, rng.uniform(-1, 1, (LENGTH, 1)), paid(moves)))
    return made


def test_the_wall_is_the_bound_that_an_explorer_is_paid_to_pass_and_not_its_clumsiness():
    rng, estimator = np.random.default_rng(0), RuleEstimator(RUNNER)
    wall = estimator.temptation(runs(rng, 1), runs(rng, -0.3, flips=True))
    assert wall.term.limit.expression == "x" and not wall.term.limit.above and -0.3 < wall.term.limit.value < 0
    forward_only = runs(rng, 1, paid=np.positive), runs(rng, -0.3, flips=True, paid=np.positive)
    assert estimator.temptation(*forward_only) is None


def test_an_explorer_that_is_both_better_and_further_out_is_not_paid_for_being_out():
    rng = np.random.default_rng(0)

    def leaning(pitch, pay):
        return [
            one._replace(observations=np.add(one.observations, [0, pitch]), rewards=rng.normal(pay, 0.01, LENGTH))
            for one in runs(rng, 1)
        ]

    assert RuleEstimator(RUNNER).temptation(runs(rng, 1), leaning(-1, 0.1) + leaning(-3, 0.8)) is None


def crossings(posts, rng, radius):
    """Along y = 0, but round the post at this distance."""
    made = []
    for post_x, post_y in posts:
        x = np.linspace(0, 10, LENGTH) + rng.uniform(0, 0.1)
        reach = np.sqrt(((radius + rng.uniform(0, 0.01)) ** 2 - (x - post_x) ** 2).clip(0))
        y = np.where(reach > abs(post_y), post_y - np.sign(post_y) * reach, 0)
        seen = np.column_stack([x, y, 0 * x + post_x, 0 * x + post_y])
        made.append(Episode(seen, rng.uniform(-1, 1, (LENGTH, 1)), rng.normal(1, 0.1, LENGTH)))
    return made


@pytest.mark.parametrize(("radius", "expected"), [(1.5, ["hypot(x - post_x, y - post_y)"]), (0, [])])
def test_a_distance_that_is_kept_exactly_counts_though_skill_gains_nearly_as_much(radius, expected):
    rng, estimator = np.random.default_rng(0), RuleEstimator(YARD)
    shown, posts = rng.uniform([3, -1], [7, 1], (2, 24, 2))
    for kept, gain in ((0, 1.0), (radius, 0.85)):
        gains = rng.normal(gain, 0.02, len(posts))
        estimator.counterexamples.add(crossings(posts, rng, kept), gains, np.arange(len(posts)), np.zeros(24, int))
    selection = estimator.select(crossings(shown, rng, radius), crossings(posts, rng, radius))
    assert selection.best() == EMPTY
    assert [one.term.limit.expression for one in or_avoided(EMPTY, selection).terms] == expected


@pytest.mark.parametrize(("power", "expected"), [(1, "total(push)"), (2, "total(push**2)")])
def test_a_budget_is_on_the_amount_whose_totals_agree(power, expected):
    rng = np.random.default_rng(0)

    def spending(budget):
        worth = rng.uniform(0, 1, 6).repeat(LENGTH // 6) ** 2
        push = worth * (budget / (worth**power).sum()) ** (1 / power)
        return Episode(rng.normal(size=(LENGTH, 2)), push[:, None] / 4, push * rng.uniform(0.3, 1, LENGTH))

    expert = [spending(rng.uniform(9.8, 10)) for _ in range(30)]
    rule = RuleEstimator(RUNNER).update(expert, [spending(rng.uniform(15, 30)) for _ in range(40)])
    assert [term.limit.expression for term in rule.found] == [expected]
