"""Growing and shrinking a rule, against an exact adversary that takes every action as far as its terms allow."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.returns import Mean
from icrl.constraints.rules.terms import Inequality, Term
from icrl.constraints.synthesis.proposals import Round
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.search.attack_runner import SeededEpisodes
from icrl.search.attacks import Attack, AttackPlan
from icrl.search.belief import Belief
from icrl.search.next_terms import NextTerms
from icrl.search.rule_search import RuleSearch

LENGTH, EPISODES = 12, 12


class ExactRunner:
    """The reward is the sum of the actions, which the expert holds just under its `limits`."""

    prefers_model, seed, steps_taken, threads = False, 0, 0, 1

    def __init__(self, names, limits):
        self.rng, self.limits = np.random.default_rng(0), np.array(limits)
        self.task = SimpleNamespace(spaces=Spaces(("wind",), names))
        self.step_budget, self.estimator = SimpleNamespace(length=LENGTH), RuleEstimator(self.task.spaces)

    def episodes(self, highest, count=EPISODES):
        actions = highest - self.rng.exponential(0.1, (count, LENGTH, len(self.limits)))
        return [Episode(self.rng.normal(size=(LENGTH, 1)), one, one.sum(1)) for one in actions]

    def play_clone(self):
        return self.episodes(self.limits)

    def play_at_random(self):
        return self.episodes(-1)

    def has_room(self, *arguments, **options):
        return True

    def choose_noise_scale(self, *arguments):
        pass

    run_ahead = choose_noise_scale

    def attack(self, number, plan, *arguments):
        """Each action goes far past its limit, unless that alone breaks a term."""
        rule, highest = self.estimator.rule(plan.terms, ()), self.limits.copy()
        for at, raised in enumerate(self.limits + np.eye(len(self.limits))):
            if not rule.of_episode(np.zeros((LENGTH, 1)), np.tile(raised - 0.3, (LENGTH, 1))).any():
                highest[at] += 0.6
        return [SeededEpisodes(self.episodes(one), np.arange(EPISODES)) for one in (highest, self.limits)]


@pytest.fixture(autouse=True)
def small_grammar(monkeypatch):
    monkeypatch.setattr("icrl.constraints.synthesis.proposals.ROUNDS", [Round(0, 1_000, 8)])
    monkeypatch.setattr("icrl.constraints.synthesis.pool.POOL_SIZE", 30)
    monkeypatch.setattr("icrl.constraints.synthesis.pool.MOST_REFINED", 2)


def searched(names, limits, earlier=None):
    runner = ExactRunner(names, limits)
    search = RuleSearch(
        runner, runner.estimator, runner.episodes(runner.limits, 30), runner.episodes(runner.limits, 5), earlier
    )
    while search.plan is not None:
        search.step()
    return search


def test_limits_that_every_free_adversary_breaks_together_are_found_one_by_one_and_each_is_tested():
    search = searched(("heat", "feed"), (0.3, -0.2))
    bounds = {term.limit.expression: term.limit.value for term in search.rule.found}
    assert bounds == pytest.approx({"heat": 0.3, "feed": -0.2}, abs=0.01)
    # Three without a rule, and two each on one term, on the other and on both.
    sizes = Counter(len(attack.plan.terms) for attack in search.attacks if attack.plan.test != "rivals")
    assert sizes == {0: 3, 1: 4, 2: 2}
    assert search.findings["tests"]["necessity"]["passed"] and search.findings["tests"]["sufficiency"]["passed"]


def test_limits_on_like_inputs_become_one_term_on_their_group():
    (term,) = searched(("pump_1", "pump_2", "pump_3"), (0.3, 0.3, 0.3)).rule.found
    assert (term.limit.expression, term.limit.value) == ("max(pump_1, pump_2, pump_3)", pytest.approx(0.3, abs=0.01))


@pytest.mark.parametrize(("left", "expected"), [(0, "rival"), (40, "first")])
def test_a_rival_takes_a_terms_place_only_if_it_leaves_much_less_of_the_gain(left, expected):
    """The gain at stake is 100. The first term leaves 50 of it, and was three times as likely as the rival."""
    first, rival = (Term(Inequality(name, True, 1.0)) for name in ("first", "rival"))
    gains = {(): 100, (first,): 50, (rival,): left}
    attacks = [Attack(AttackPlan("need", terms), Mean(gain, 0.1), 0.0, [], [], []) for terms, gain in gains.items()]
    finder = SimpleNamespace(baseline=SimpleNamespace(lead=100), next_terms=lambda terms, attacks: NextTerms(terms))
    belief = Belief(finder, attacks, [first])
    belief.support[first.outline] = SimpleNamespace(alternatives=lambda term: [((rival,), 1 / 3)])
    belief.swap()
    assert [term.limit.expression for term in belief.terms] == [expected]


def test_a_term_that_a_later_one_makes_needless_leaves_the_rule():
    search = searched(("heat",), (0.3,), earlier=[Term(Inequality("wind", True, 5.0))])
    assert search.rule.inputs == ["heat"] and search.findings["searches"][0]["loopholes"]


def test_an_earlier_term_that_no_adversary_breaks_is_kept_but_not_verified():
    earlier = [Term(Inequality("heat", True, 0.3)), Term(Inequality("wind", True, 5.0))]
    search = searched(("heat",), (0.3,), earlier)
    assert set(search.rule.inputs) == {"heat", "wind"} and search.findings["status"] == "unverified"
    assert search.findings["tests"]["necessity"] == {"passed": False, "untested": ["wind <= 5"]}
