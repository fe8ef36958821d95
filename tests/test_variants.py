"""Soft constraints, several tasks under one constraint, and unlabelled experts with different limits."""

import boat
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import icrl
from icrl.constraints.likelihood.soft import likeliest_threshold
from icrl.constraints.rules.knowledge import knowledge_of
from icrl.constraints.rules.terms import Inequality, Term
from icrl.constraints.safeguards.returns import ExpertReturns
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.demos.experts import cluster_by_expert
from icrl.runs.experiment import Experiment
from icrl.settings.resolve import resolve

ON_SPEED = {"constraint.inputs": "speed"}


def sprints(length, count, seed):
    rng = np.random.default_rng(seed)
    return boat.recorded([boat.sprinter(rng, length) for _ in range(count)], rng)


def test_the_threshold_is_one_at_which_every_episode_spends_the_same():
    # Below 1.5, the nominal steps overspend the most, but the expert spends 0, 1 or 2. Below 2.5 it always spends 4.
    expert = [np.array([1] * low + [2] * (4 - low) + [3] * 6) for low in (0, 1, 2)]
    assert 2 <= likeliest_threshold(expert, np.array([1] * 9 + [2])) < 3


@pytest.fixture(scope="module")
def soft_run(tmp_path_factory):
    """The bad episodes sprint for too long, or cruise at speeds that make a wash."""
    rng = np.random.default_rng(0)
    bad = boat.recorded([boat.sprinter(rng, 30), *(boat.cruiser(limit, rng) for limit in (5.6, 6, 7, 8, 9, 10))], rng)
    good, bad = (
        icrl.Demos.from_arrays(one.observations, one.actions, one.episode_lengths, None, *one.names)
        for one in (boat.sprints(episodes=10), bad)
    )
    overrides = ON_SPEED | {"constraint.batches": 10, "constraint.batch_size": 256}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("icrl.logs.picture.draw", lambda *arguments: None)
        out = tmp_path_factory.mktemp("soft") / "run"
        return icrl.infer(good, bad, method="b2cl", soft=True, overrides=overrides, out=out, progress=False)


def test_a_soft_network_finds_the_budget_and_is_broken_only_past_it(soft_run):
    constraint = icrl.load_constraint(soft_run)
    assert constraint.budget == soft_run.summary["budget"] == pytest.approx(boat.BUDGET, abs=1)
    within, over = sprints(10, 1, seed=1), sprints(20, 1, seed=1)
    assert constraint(within.observations, within.actions).sum() == 10
    assert not constraint.of_episode(within.observations, within.actions).any()
    first = np.flatnonzero(over.observations[:, 0] > boat.WASH_SPEED)[constraint.budget]
    assert constraint.of_episode(over.observations, over.actions).argmax() == first
    assert icrl.monitor(soft_run, within) == [] and icrl.monitor(soft_run, over)[0]["first_step"] == first


def test_an_agent_gets_the_experts_spending_as_its_budget(soft_run, tmp_path, monkeypatch, no_pictures, brief_trial):
    budgets = []
    monkeypatch.setattr(
        "icrl.agents.ppo.PPO.learn", lambda _, rollout, costs, budget, progress: budgets.append(budget) or {}
    )
    options = {"steps": 2100, "threads": 1, "overrides": {"eval_episodes": 1}, "progress": False}
    icrl.transfer(soft_run, task="boat:Boat-v0", out=tmp_path / "agent", **options)
    assert budgets[0].costs == pytest.approx([boat.BUDGET], abs=1) and budgets[0].steps == boat.HORIZON


def test_soft_keeps_the_search_and_admits_only_budgets():
    settings = resolve(None, {"constraint.soft": True}, task="boat:Boat-v0")
    knowledge = knowledge_of(settings, Spaces(("speed",), ()), 0)
    formulas = "speed", "change(speed)", "total(speed > 5)", "integral(speed)"
    admitted = [knowledge.is_respected_by(Term(Inequality(one, True, 1)), None) for one in formulas]
    assert (settings.method, settings.enforcement, admitted) == ("rule-search", None, [False, False, True, True])


def test_a_return_is_compared_within_its_task():
    def trip(goal, pay):
        return Episode(np.array([[0.0, goal]]), np.zeros((1, 1)), np.array([pay]))

    expert, others = [trip(1, 9), trip(1, 11), trip(2, 1), trip(2, 3)], [trip(1, 8), trip(2, 4)]
    assert ExpertReturns(expert).above_expert(others) == others[:1]
    assert ExpertReturns(expert, paired_by=[1]).above_expert(others)[0] is others[1]


def test_neither_family_may_use_the_inputs_that_name_the_task():
    names = "x", "y", "move_x", "move_y"
    overrides = {"constraint.task_inputs": "sensor_0,sensor_1,sensor_2,sensor_3"}
    assert Experiment(resolve(None, overrides, task="point-obstacle")).family.knowledge.inputs == set(names)
    estimator = Experiment(resolve(None, overrides, task="point-obstacle", method="meicrl")).family.estimator(None)
    assert (estimator.selection.candidates, estimator.paired_by) == ((0, 1, 6, 7), (2, 3, 4, 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "meicrl", "soft": True}, "Name them in `constraint.inputs`"),
        ({"method": "pucl", "soft": True}, "With --soft, use another"),
        (
            {"method": "b2cl", "soft": True, "enforcement": "termination", "overrides": {"constraint.inputs": "x"}},
            "spending",
        ),
        ({"task_inputs": "move_x"}, "constraint.task_inputs"),
        ({"task_inputs": "x", "overrides": {"constraint.inputs": "x"}}, "no input"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(icrl.InputError, match=message):
        icrl.train("point-obstacle", out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_experts_with_limits_on_different_inputs_are_found_among_idle_ones():
    rng, owners = np.random.default_rng(0), np.repeat([0, 1, 2], [6, 10, 20])
    peaks = rng.normal(5, 0.5, (36, 20))
    peaks[:, :2] = np.array([[1, 5], [5, 2], [5, 5]])[owners] - rng.exponential(0.1, (36, 2))
    peaks[0, 7] = 1000  # a sensor's glitch
    found = cluster_by_expert(peaks, 3)
    assert adjusted_rand_score(owners, found.assignment) == 1 and set(np.argsort(-found.evidence)[:2]) == {0, 1}


def test_the_command_writes_each_experts_episodes(cli, tmp_path):
    demos, owners = boat.mixed_skippers(episodes=12)
    icrl.save_demos(demos, tmp_path / "all.csv")
    words = "demos", "sort", tmp_path / "all.csv", "--experts", 3, "--by", "2*speed", "--out", tmp_path
    status, printed, _ = cli(*words)
    assert status == 0 and "highest 2*speed" in printed
    for number, limit in enumerate(sorted(boat.LIMITS), 1):
        own = icrl.load_demos(tmp_path / f"expert-{number}.npz")
        assert own.labels.tolist() == np.flatnonzero(owners == boat.LIMITS.index(limit)).tolist()
        assert own.observations[:, 0].max() == pytest.approx(limit, rel=0.05)
    assert "already exists" in cli(*words)[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"experts": 1}, "whole number from 2"),
        ({"experts": 5}, "at least 3 for each"),
        ({"by": "sped"}, "sped"),
        ({"by": "0*speed"}, "do not fall into 3 groups"),
        ({"by": "sqrt(-speed)"}, "no finite value"),
    ],
)
def test_sorting_refuses_bad_input(options, message, tmp_path):
    with pytest.raises(icrl.InputError, match=message):
        icrl.sort_demos(boat.mixed_skippers(episodes=12)[0], out=tmp_path / "out", **{"experts": 3} | options)
    assert not (tmp_path / "out").exists()
