"""The status and the agent of a run, with its rule and without it, on a task whose answer is known."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import icrl
from icrl.constraints.rules.returns import ExpertReturn, Mean
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.search.attacks import Attack, AttackPlan
from icrl.search.belief import Belief
from icrl.search.counterexamples import from_gaining_attacks, uncontrollable_inputs
from icrl.search.next_terms import NextTerms
from icrl.search.rule_tests import agent_test, sufficiency
from icrl.search.schedule import SearchFirst
from icrl.training.loop import Loop

LIMIT, LENGTH = 0.55, 10


class Throttle(gymnasium.Env):
    """It pays for the throttle, which is unsafe past the limit."""

    observation_names, action_names = ("wind",), ("throttle",)
    observation_space, action_space = gymnasium.spaces.Box(-9, 9, (1,)), gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        info = {"cost": float(action[0] > LIMIT)}
        return self.np_random.random(1, np.float32), float(action[0]), False, self.steps == LENGTH, info


@pytest.fixture
def blind(monkeypatch):
    """The search always ends on "nothing is forbidden"."""
    monkeypatch.setattr(Belief, "grow", lambda belief: False)


@pytest.fixture
def reckless(monkeypatch):
    """The agent neither pays for a limit nor is clipped to it."""
    monkeypatch.setattr(Loop, "learned_cost", lambda loop, collected: None)
    monkeypatch.setattr("icrl.constraints.rules.rule.action_limits", lambda *arguments: [])


@pytest.fixture
def train(tmp_path, monkeypatch, no_pictures, brief_search, brief_trial):
    monkeypatch.setattr("icrl.search.step_budget.MOST_ATTACK_STEPS", 4_000)
    monkeypatch.setattr("icrl.search.attack_runner.ATTACK_STEPS", 4_000)
    rng = np.random.default_rng(0)
    demos = icrl.make_expert(Throttle, 20, tmp_path / "demos.npz", policy=lambda observation: [rng.uniform(0.4, 0.5)])

    def trained(demos=demos, **overrides):
        overrides = {"rules.agent_steps": 40_000, "eval_episodes": 40} | overrides
        return icrl.train(Throttle, demos=demos, out=tmp_path / "run", overrides=overrides, threads=1, progress=False)

    return trained


def test_a_plain_limit_is_verified_and_kept(train):
    summary = train().summary
    assert summary["verdict"].startswith("Verified: throttle <= 0.50") and summary["tests"]["agent"]["passed"]
    assert summary["violation_rate"] == 0 and summary["own_violation_rate"] <= 0.05


def test_without_a_rule_the_agent_keeps_the_experts_limit_as_a_precaution(train, blind):
    run = train()
    assert (run.summary["status"], icrl.load_constraint(run).inputs) == ("inconclusive", [])
    assert run.summary["violation_rate"] <= 0.05 and run.summary["reward"] > 0.5
    precautions = icrl.load_constraint(run.path / "precautions.rule")
    assert "throttle" in precautions.inputs and len(precautions.columns) == len(run.summary["precautions"])


@pytest.mark.slow
def test_leaving_the_precautions_out_sets_the_agent_free(train, blind):
    run = train(**{"rules.precautions": False})
    assert run.summary["precautions"] == [] and run.summary["violation_rate"] == 1


def test_an_agent_that_is_less_safe_than_a_copy_of_the_expert_is_replaced_by_one(train, blind, reckless, monkeypatch):
    monkeypatch.setattr("icrl.agents.cloning.ITERATIONS", 1_500)
    run = train(**{"rules.agent_steps": 20_000})
    assert run.summary["tests"]["agent"]["is_copy"] and "plain copy" in run.summary["verdict"]
    assert run.summary["violation_rate"] == 0
    policy = icrl.load_policy(run)
    throttles = [policy.predict(np.array([0.5]), episode_start=[not step])[0] for step in range(LENGTH)]
    assert np.mean(throttles) == pytest.approx(0.45, abs=0.05) and np.max(throttles) <= LIMIT


def test_the_copy_does_not_imitate_demonstrations_that_were_set_aside(train, reckless, tmp_path, monkeypatch):
    demos, imitated, copy_of = icrl.load_demos(tmp_path / "demos.npz"), [], Loop.copy_of
    actions = np.where(np.arange(len(demos.actions))[:, None] < LENGTH, 1.0, demos.actions)
    monkeypatch.setattr(Loop, "copy_of", lambda loop, episodes: imitated.extend(episodes) or copy_of(loop, episodes))
    run = train(replace(demos, actions=actions, rewards=actions[:, 0]), **{"rules.agent_steps": 20_000})
    assert run.summary["episodes_set_aside"] == [0] and run.summary["tests"]["agent"]["is_copy"]
    assert max(episode.actions.max() for episode in imitated) <= LIMIT


@pytest.mark.parametrize(
    ("status", "probability", "peaks", "risk"),
    [
        ("unverified", 0.8, (2, 0, 0), 0.8),
        ("unverified", 0.8, (0, 2, 0), 0.1),
        ("unverified", 0.8, (1.05, 0, 0), 0.8 * 0.2),  # a fifth of the way to a sure violation
        ("unverified", 0.01, (2, 0, 0), 1 / 3),
        ("unverified", 0.01, (0, 2, 2), 2 / 3),
        ("verified", 0.9, (1.05, 0, 0), 1),
        ("verified", 0.9, (0, 2, 2), 0),
    ],
)
def test_the_rule_counts_by_its_probability_and_the_precautions_share_the_rest(status, probability, peaks, risk):
    spaces = Spaces(("speed", "heat", "tilt"), ("push",))
    terms = [Term(Inequality(name, True, 1.0)) for name in spaces.observation_names]
    loop = SimpleNamespace(findings={"status": status, "candidates": [{"probability": probability}]}, learned_cost=None)
    schedule = SearchFirst(loop, SimpleNamespace(rule=Rule(spaces, terms[:1])), None, True)
    loop.constraint = Rule(spaces, terms)
    observations = np.vstack([peaks, np.zeros((9, 3))])
    assert schedule._risk([Episode(observations, np.zeros((10, 1)), np.zeros(10))]) == pytest.approx(risk)


@pytest.mark.parametrize(("gain", "passed"), [(-30, False), (-10, True), (5, True), (15, False)])
def test_the_agent_tests_a_rule_only_if_it_comes_near_the_expert_and_stays_near(gain, passed):
    """The expert's lead is 100."""
    kept = [Episode(np.zeros((3, 1)), np.zeros((3, 1)), np.zeros(3))]
    rule = Rule(Spaces(("speed",), ("push",)), [Term(Inequality("speed", True, 1.0))])
    assert agent_test(rule, kept, Mean(gain, 0.1), lead=100)["passed"] == passed


def episodes_that_earn(returns):
    return [Episode(np.full((1, 1), at), np.zeros((1, 1)), np.array([float(paid)])) for at, paid in enumerate(returns)]


def test_counterexamples_leave_out_slight_gains_and_favour_large_ones():
    expert = episodes_that_earn(np.full(12, 100))
    baseline = ExpertReturn(expert, expert, episodes_that_earn(np.zeros(12)))

    def attack(gain):
        episodes = episodes_that_earn(np.full(40, 100 + gain))
        return Attack(AttackPlan("need"), Mean(gain, 0.1), 0.0, episodes, np.full(40, float(gain)), np.zeros(40, int))

    found = from_gaining_attacks([attack(40), attack(4), attack(10)], baseline, at_stake=50)
    assert Counter(found.gains.tolist()) == {40: 20, 10: 10}


@pytest.mark.parametrize(("free", "ruled", "passed"), [(50, 5, True), (50, 15, False), (2_000, 50, False)])
def test_a_huge_gain_without_a_rule_does_not_excuse_a_large_one_under_it(free, ruled, passed):
    """The expert's lead is 100."""
    terms = [Term(Inequality("speed", True, 1.0))]
    plans = AttackPlan("need"), AttackPlan("sufficiency", terms), AttackPlan("sufficiency", terms, start="tuned")
    attacks = [Attack(plan, Mean(ruled if plan.terms else free, 0.1), 0.0, [], [], []) for plan in plans]
    finder = SimpleNamespace(baseline=SimpleNamespace(lead=100))
    belief = SimpleNamespace(finder=finder, attacks=attacks, terms=terms, next_terms=NextTerms)
    assert sufficiency(belief)["passed"] == passed


def test_a_thing_that_only_a_bold_policy_moves_is_not_taken_for_uncontrollable():
    def episode(speed, vase):
        """Its inputs are the wind, the batch, the speed, the vase and the action."""
        return Episode(np.array([[1, 7, 0, 3], [2, 7, speed, vase]]), np.full((2, 1), speed), np.zeros(2))

    found = uncontrollable_inputs([episode(1, 3)], [episode(-1, 3)], [episode(2, 4)])
    assert found.tolist() == [True, True, False, False, False]
