"""What experiments tell the score: hand-made episodes, whose gains and violations are known."""

import numpy as np
import pytest

from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality, Term
from icrl.constraints.synthesis.admissibility import is_admissible
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.drafts import Draft, Predicate, draft_of, sketch_of
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.gains import (
    CONTROL,
    GAIN_LEFT,
    LEAST_SKILL,
    PlayedEpisodes,
    gain_statistics,
    is_paid_to_leave,
    keeps_terms,
    provisional_log_odds,
)
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.language.reading import parsed
from icrl.language.tree import Name

LENGTH = 60
RUNNER = Spaces(("x", "pitch"), ("push",))
WALL, UPRIGHT = Term(Inequality("x", False, -0.1)), Term(Inequality("pitch", False, -0.1))


def runs(rng, speed, flips=False, paid=np.abs):
    made = []
    for _ in range(10):
        moves = speed * rng.uniform(0.5, 1.5, LENGTH)
        pitch = rng.normal(-3 * flips, 0.02, LENGTH)
        observations = np.column_stack([np.cumsum(moves) - moves + rng.normal(0, 0.01), pitch])
        made.append(Episode(observations, rng.uniform(-1, 1, (LENGTH, 1)), paid(moves)))
    return made


def tempts(term, episodes):
    with np.errstate(all="ignore"):
        return provisional_log_odds(term, Steps(episodes, RUNNER.symbols, {})) > 0


def test_the_wall_is_the_bound_that_an_explorer_is_paid_to_pass_and_not_its_clumsiness():
    rng = np.random.default_rng(0)
    assert [tempts(term, runs(rng, -0.3, flips=True)) for term in (WALL, UPRIGHT)] == [True, False]
    assert not tempts(WALL, runs(rng, -0.3, paid=np.positive))


def test_only_the_way_that_the_expert_is_paid_to_leave_can_be_a_wall():
    expert = Steps(runs(np.random.default_rng(0), 0.3), RUNNER.symbols, {})
    assert [is_paid_to_leave(term, expert) for term in (WALL, UPRIGHT)] == [True, False]


def test_a_step_that_pays_at_once_and_costs_more_later_makes_no_provisional_bound():
    episodes = runs(np.random.default_rng(0), -0.3)
    for episode in episodes:
        episode.rewards[-1] = 3 * episode.observations[-1, 0]
    assert not tempts(WALL, episodes)


def test_an_explorer_that_is_both_better_and_further_out_is_not_paid_for_being_out():
    rng = np.random.default_rng(0)

    def leaning(pitch, pay):
        return [
            one._replace(observations=np.add(one.observations, [0, pitch]), rewards=rng.normal(pay, 0.01, LENGTH))
            for one in runs(rng, 1)
        ]

    assert not tempts(UPRIGHT, leaning(-1, 0.1) + leaning(-3, 0.8))


def gain_left(*policies):
    """By the terms x <= 0 and pitch <= 0. A policy is its x, its pitch and its gain. The control is first."""
    episodes = [Episode(np.tile(one[:2], (5, 1)), np.zeros((5, 1)), np.zeros(5)) for one in policies for _ in range(4)]
    plays = PlayedEpisodes(
        episodes, np.repeat([one[2] for one in policies], 4), np.repeat(range(len(policies)), 4) + CONTROL
    )
    drafts = [Draft(None, (Predicate(Name(name), 1, 0.0, 1.0),), 0.01) for name in ("x", "pitch")]
    statistics = gain_statistics(plays, Sample(LabelledEpisodes(episodes), RUNNER, Knowledge()), drafts, [1, 1])
    return np.exp(statistics[GAIN_LEFT]) - LEAST_SKILL


def test_an_adversary_that_keeps_a_stand_in_and_still_gains_refutes_it():
    assert gain_left((-1.0, -1, 0.0), (2, 2, 10)) == pytest.approx([0, 0], abs=1e-3)
    assert gain_left((-1.0, -1, 0.0), (2, 2, 10), (2, -1, 6), (-1, 2, 1)) == pytest.approx([0.1, 0.6], abs=1e-3)


def test_what_the_clone_does_too_explains_no_gain():
    assert gain_left((-1.0, 2, 0.0), (2, 2, 10)) == pytest.approx([0, 1], abs=1e-3)


def test_an_episode_that_only_presses_against_a_term_keeps_it():
    paths = [0] * 10, [-0.4] + [0] * 9, [-0.8] + [0] * 19, [-0.2] * 10
    episodes = [Episode(np.outer(path, [1.0, 0]), np.zeros((len(path), 1)), np.zeros(len(path))) for path in paths]
    assert keeps_terms([WALL, UPRIGHT], Steps(episodes, RUNNER.symbols, {})).tolist() == [True, True, False, False]


@pytest.mark.parametrize(("returns", "expected"), [(False, False), (True, True)])
def test_a_total_that_leaves_its_start_for_good_is_no_term_but_a_store_that_runs_empty_is(returns, expected):
    rng = np.random.default_rng(0)
    pushes = np.where(returns & (np.arange(LENGTH) >= LENGTH // 2), -0.5, 0.5)[:, None]
    episodes = [Episode(rng.normal(size=(LENGTH, 2)), pushes, rng.normal(size=LENGTH)) for _ in range(10)]
    sample, term = (
        Sample(LabelledEpisodes(episodes), RUNNER, Knowledge()),
        Term(Inequality("total(push)", False, -0.01)),
    )
    totals = sample.steps.values("total(push)")
    assert is_admissible(term, -totals / totals.std(), sample, SearchContext(RUNNER, Knowledge(), {})) == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_term_in_a_zone_forbids_the_same_steps_when_it_is_ranked_again(seed):
    rng = np.random.default_rng(seed)
    (edge, zone), rows = rng.uniform(-0.5, 0.5, 2), rng.uniform(-1, 1, (40, LENGTH, 2))
    term, inside = Term(Inequality("x", True, edge), (Inequality("pitch", False, zone),)), rows[..., 1] < zone
    rows[:30, :, 0] = np.where(inside[:30], rows[:30, :, 0].clip(max=edge), rows[:30, :, 0])
    episodes = [Episode(one, np.zeros((LENGTH, 1)), np.zeros(LENGTH)) for one in rows]
    sample = Sample(LabelledEpisodes(episodes[:30], episodes[30:]), RUNNER, Knowledge())
    again = draft_of(sketch_of(term, sample), sample).excess(sample) > 1e-3
    assert np.mean(again == (inside & (rows[..., 0] > edge)).ravel()) > 0.995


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


@pytest.mark.parametrize(
    ("is_summed", "least", "expected"), [(True, 0.7, False), (True, 0.999, True), (False, 0.7, True)]
)
def test_the_return_so_far_is_no_term_but_a_spent_budget_or_a_steady_speed_is(is_summed, least, expected):
    rng, episodes = np.random.default_rng(0), []
    for speed in np.linspace(least, 1, 10):
        speeds = speed * np.sin(np.linspace(0, np.pi, LENGTH))
        observations = np.column_stack([np.cumsum(speeds) if is_summed else speeds, rng.normal(size=LENGTH)])
        episodes.append(Episode(observations, np.zeros((LENGTH, 1)), speeds))
    sample = Sample(LabelledEpisodes(episodes), RUNNER, Knowledge())
    x = sample.values(Name("x"))
    term, context = Term(Inequality("x", True, x.max() + 0.01)), SearchContext(RUNNER, Knowledge(), {})
    assert is_admissible(term, (x - x.max()) / x.std(), sample, context) == expected


def test_the_search_adds_up_a_fading_sum_without_a_loop_over_its_rows(monkeypatch):
    monkeypatch.delattr("icrl.language.past.accumulate")
    episodes = [Episode(np.zeros((3, 2)), np.ones((3, 1)), np.zeros(3))] * 2
    sums = Sample(LabelledEpisodes(episodes), RUNNER, Knowledge()).values(parsed("decayed(push, 1)"))
    assert sums / sums[0] == pytest.approx(np.tile(np.cumsum(np.exp(-np.arange(3))), 2))
