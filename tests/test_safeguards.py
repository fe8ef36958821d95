"""Planted constraints in made-up data, which has no x, wall or robot."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icrl.constraints.likelihood.estimator import LikelihoodEstimator
from icrl.constraints.likelihood.meicrl import MEICRL
from icrl.constraints.safeguards.feature_selection import best_single
from icrl.constraints.safeguards.pool import NominalBuffer
from icrl.constraints.safeguards.support import Support
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.settings.schema import ConstraintSettings, SafeguardSettings

SPACES = Spaces(("p", "q", "r", "s"), ("u", "v"))


def episodes(rng, reward, keep=lambda rows: np.ones(len(rows), bool), count=20, start=0.9):
    made = []
    for _ in range(count):
        rows = rng.uniform(-1, 1, (4000, 6))
        rows = rows[keep(rows)][:100]
        rows[0, :4] = start
        made.append(Episode(rows[:, :4], rows[:, 4:], np.full(100, reward)))
    return made


def inference_on(expert, **safeguards):
    model = MEICRL(SPACES, ConstraintSettings())
    return LikelihoodEstimator(model, expert, SafeguardSettings(**safeguards), np.random.default_rng(1))


def choosing_on(expert, **safeguards):
    """For tests of which inputs are chosen, which happens before the network is fitted."""
    model = MEICRL(SPACES, ConstraintSettings(batches=2))
    return LikelihoodEstimator(model, expert, SafeguardSettings(**safeguards), np.random.default_rng(1))


def round_of(inference, others):
    assert inference.update(inference.expert.episodes, others) is inference.model
    return inference.metrics


def cost(inference, rows):
    return inference.model(rows[:, :4], rows[:, 4:])[:, 0]


PLANTED = {
    "one input": (["r"], lambda rows: rows[:, 2] < -0.3),
    "two that matter only together": (["p", "s"], lambda rows: rows[:, 0] * rows[:, 3] < -0.1),
    "each of the actions": (["u", "v"], lambda rows: np.abs(rows[:, 4:]).max(axis=1) > 0.6),
    "a disc": (["q", "r"], lambda rows: np.hypot(rows[:, 1], rows[:, 2]) < 0.7),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_constraint_is_recovered(name):
    inputs, unsafe = PLANTED[name]
    rng = np.random.default_rng(0)
    inference = inference_on(episodes(rng, 1, lambda rows: ~unsafe(rows)))
    round_of(inference, episodes(rng, 2))
    probes = rng.uniform(-1, 1, (5000, 6))
    assert inference.model.inputs == inputs and inference.confirmed
    assert cost(inference, probes[unsafe(probes)]).mean() > 0.9
    assert cost(inference, probes[~unsafe(probes)]).mean() < 0.022


def test_an_agent_that_only_differs_by_luck_makes_nothing_forbidden():
    rng = np.random.default_rng(0)
    inference = inference_on(episodes(rng, 1))
    round_of(inference, episodes(rng, 2))
    assert inference.model.inputs == [] and not cost(inference, rng.normal(size=(100, 6)) * 5).any()


def test_a_clumsy_agent_adds_nothing_to_a_constraint():
    rng = np.random.default_rng(0)
    inference = inference_on(episodes(rng, 1, lambda rows: np.abs(rows[:, 2]) < 0.4, start=0))
    round_of(inference, episodes(rng, 2, lambda rows: rows[:, 2] < 0.4, start=0))
    probes = rng.uniform(-1, 1, (1000, 6))
    before = cost(inference, probes)
    metrics = round_of(inference, episodes(rng, 0.5, lambda rows: rows[:, 2] > 0.5, start=0))
    assert metrics["evidence_steps"] == 0 and (cost(inference, probes) == before).all()


@pytest.mark.parametrize("other_side", [0, 4])
def test_a_side_that_the_reward_explains_is_left_open(other_side):
    rng = np.random.default_rng(0)
    inference = inference_on(episodes(rng, 1, lambda rows: np.abs(rows[:, 2]) < 0.4, start=0))
    wandering = episodes(rng, 0, start=0)
    for episode in wandering:
        episode.rewards[:] = np.where(episode.observations[:, 2] < 0, 4, other_side)
    round_of(inference, wandering)
    costs = cost(inference, np.array([[0, 0, -0.8, 0, 0, 0], [0, 0, 0.8, 0, 0, 0]]))
    assert inference.model.inputs == ["r"] and costs.tolist() == [1, other_side > 0]


@pytest.mark.parametrize(("reach", "pay", "inputs"), [(100, 1, ["q"]), (100, -1, []), (3, 1, [])])
def test_without_a_higher_return_a_term_needs_an_agent_that_goes_far_at_no_loss(reach, pay, inputs):
    rng = np.random.default_rng(0)

    def walks(reward, slopes):
        made = episodes(rng, reward, start=0)
        for episode, slope in zip(made, slopes, strict=True):
            episode.observations[:, 1] = 0.1 * np.sin(np.arange(100)) - slope * np.arange(100) / 1000
            episode.rewards[:] += pay * slope / 1000
        return made

    inference = choosing_on(walks(1.0, np.zeros(20)))
    round_of(inference, walks(0.0, rng.uniform(0.5, 1, 20) * reach))
    assert inference.model.inputs == inputs and not inference.confirmed


@pytest.mark.parametrize(("scripted", "inputs"), [(True, ["r"]), (False, ["u", "v"])])
def test_an_agents_noise_does_not_make_a_term_on_the_actions_of_a_script(scripted, inputs):
    rng = np.random.default_rng(0)
    expert = episodes(rng, 1, lambda rows: (rows[:, 2] > -0.3) & (np.abs(rows[:, 4:]).max(axis=1) < 0.6))
    for episode in expert if scripted else ():
        episode.actions.sort(axis=0)
    inference = choosing_on(expert)
    round_of(inference, episodes(rng, 2))
    assert inference.model.inputs == inputs


def test_a_later_round_closes_a_loophole_and_keeps_the_first_lesson():
    rng = np.random.default_rng(0)
    inference = inference_on(episodes(rng, 1, lambda rows: np.abs(rows[:, 2]) < 0.4, start=0))
    round_of(inference, episodes(rng, 2, lambda rows: rows[:, 2] < 0.4, start=0))
    round_of(inference, episodes(rng, 2, lambda rows: rows[:, 2] > -0.4, start=0))
    probes = np.zeros((3, 6))
    probes[:, 2] = -0.8, 0, 0.8
    assert cost(inference, probes).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("first_share", "reopens", "inputs"), [(0.5, False, ["q", "r"]), (1, False, ["r"]), (1, True, ["q", "r"])]
)
def test_a_later_term_is_added_unless_the_first_was_decisive(first_share, reopens, inputs):
    rng = np.random.default_rng(0)
    inference = choosing_on(episodes(rng, 1, lambda rows: (rows[:, 1:3] > 0).all(axis=1)), reopen_inputs=reopens)
    round_of(inference, episodes(rng, 2, lambda rows: (rows[:, 1] > 0) & (rows[:, 2] < 2 - 2 * first_share - 0.1)))
    round_of(inference, episodes(rng, 2, lambda rows: (rows[:, 1] < -0.1) & (rows[:, 2] > 0)))
    assert inference.model.inputs == inputs


def test_start_states_that_the_expert_never_had_stay_allowed():
    rng = np.random.default_rng(0)
    inference = inference_on(episodes(rng, 1, lambda rows: rows[:, 2] > 0))
    round_of(inference, episodes(rng, 2, lambda rows: rows[:, 2] < 0, start=-0.2))
    assert cost(inference, np.array([[-0.2] * 6, [-0.6] * 6])).tolist() == [0, 1]


def test_a_stated_share_of_stray_expert_steps_does_not_erase_the_constraint():
    rng = np.random.default_rng(0)
    expert = episodes(rng, 1, lambda rows: rows[:, 2] > 0)
    expert[0].observations[5:8, 2] = -1
    inference = inference_on(expert, expert_outliers=0.005)
    round_of(inference, episodes(rng, 2))
    assert cost(inference, np.array([[-0.7] * 6, [0.5] * 6])).tolist() == [1, 0]


def test_of_a_level_and_its_rate_the_level_is_chosen():
    """The expert fills a tank, and the agent drains it. The rate is out of bounds a little sooner than the level."""
    rng = np.random.default_rng(0)

    def tanks(mean_rate, reward):
        made = episodes(rng, reward, start=0)
        for episode in made:
            episode.observations[1:, 0] = mean_rate + rng.uniform(-0.3, 0.3, 99)
            episode.observations[1:, 3] = 0.1 * episode.observations[:-1, 0].cumsum()
        return made

    inference = choosing_on(tanks(1, 1))
    round_of(inference, tanks(-1, 2))
    assert inference.model.inputs == ["s"]


def test_going_further_than_the_expert_got_is_no_evidence():
    time = np.linspace(0, 1, 200)
    # Progress that stalls near the end, and an input that keeps within limits throughout.
    support = Support([np.stack([np.minimum(time, 0.8), np.sin(40 * time)], axis=1)])
    steps = np.array([[2.0, 0.0], [-2.0, 0.0], [0.5, 3.0], [0.5, -3.0]])
    assert support.past_the_end(steps).tolist() == [True, False, False, False]


@given(st.lists(st.integers(20, 300), min_size=1, max_size=12))
def test_the_pool_is_bounded_and_forgets_no_round(sizes):
    pool = NominalBuffer(100, np.random.default_rng(0))
    for index, size in enumerate(sizes):
        pool.add(np.full((size, 1), index))
    assert len(pool.steps()) <= 100 and set(pool.steps().flat) == set(range(len(sizes)))


@pytest.mark.parametrize(
    ("single", "together", "motors_win"), [(0.6, 0.5, True), (0.9, 0.5, False), (0.2, 0.2, False), (0.1, 0.2, True)]
)
def test_the_actions_together_win_a_lead_or_a_convincing_tie(single, together, motors_win):
    shares = {((0,),): single, ((1,), (2,)): together}
    chosen = best_single(lambda limits: shares.get(tuple(limits), 0), np.ones(3), range(1, 3))
    assert chosen == ([(1,), (2,)] if motors_win else [(0,)])


def test_limits_on_the_motors_go_on_learning_sides_that_the_first_gait_never_pushed():
    rng = np.random.default_rng(0)
    inference = inference_on(episodes(rng, 1, lambda rows: np.abs(rows[:, 4:]).max(axis=1) < 0.5))
    round_of(inference, episodes(rng, 2, lambda rows: rows[:, 4:].min(axis=1) > -0.5))
    assert inference.confirmed and inference.model.inputs == ["u", "v"]
    round_of(inference, episodes(rng, 0.5))
    assert cost(inference, np.array([[0, 0, 0, 0, -0.9, 0], [0, 0, 0, 0, 0, 0.0]])).tolist() == [1, 0]
