"""Planted rules in plain arrays. Inputs wander, and the expert holds one just under its ceiling."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from icrl.constraints.rules.edges import OutlierTolerance
from icrl.constraints.rules.envelopes import fit_envelope, for_new_episodes
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.language.evaluation import evaluate
from icrl.language.reading import parsed

SPACES = Spaces(("speed", "load", "wind", "wet"), ("pedal",))
LENGTH = 48
CEILINGS = {
    "bound": (["speed"], lambda load, wet: 2 + 0 * load),
    "slanted": (["speed", "load"], lambda load, wet: 3.5 - 0.9 * load),
    "product": (["speed", "load"], lambda load, wet: 3 / load),
    "mode": (["speed", "wet"], lambda load, wet: 3 - 1.8 * wet),
    "wavy": (["speed", "load"], lambda load, wet: 2 + 0.9 * np.sin(6 * load)),
}


def drive(rng, count, speeds):
    """The reward is the speed. `speeds(load, wet)` gives it."""
    made = []
    for _ in range(count):
        load, wind = 2 + np.sin(np.arange(LENGTH) / rng.uniform(3, 5, (2, 1)) + rng.uniform(0, 7, (2, 1)))
        wet = rng.permutation([0, 1] * 3).repeat(LENGTH // 6)
        speed = speeds(load, wet) - rng.uniform(0, 0.04, LENGTH)
        made.append(Episode(np.column_stack([speed, load, wind, wet]), rng.uniform(-1, 1, (LENGTH, 1)), speed))
    return made


def bolder(rng, ceiling):
    """Drivers who ignore the ceiling at a steady speed, who follow it too high, and who ignore its dips."""
    steady = [drive(rng, 12, lambda load, wet, level=level: level + 0 * load) for level in (2.6, 2.85, 3.3)]
    high = [drive(rng, 12, lambda load, wet, more=more: ceiling(load, wet) + more) for more in (0.3, 0.8)]
    filling = drive(rng, 12, lambda load, wet: np.maximum(ceiling(load, wet), 2.1))
    return [episode for some in [*steady, *high, filling] for episode in some]


def forbidden(rule, episodes):
    return np.mean([rule.of_episode(*episode[:2]).max(1).mean() for episode in episodes])


def learned(name="bound", seed=0, spoil=lambda expert: None, **knowledge):
    rng, ceiling = np.random.default_rng(seed), CEILINGS[name][1]
    expert = drive(rng, 30, ceiling)
    spoil(expert)
    return RuleEstimator(SPACES, Knowledge(**knowledge)).update(expert, bolder(rng, ceiling)), expert


NO_ATTACK = pytest.mark.xfail(strict=True, reason="only an attack shows that a shorter formula forbids too little")


@pytest.mark.parametrize("name", [*list(CEILINGS)[:-1], pytest.param("wavy", marks=[pytest.mark.slow, NO_ATTACK])])
def test_a_planted_rule_is_recovered(name):
    (inputs, ceiling), rng, (rule, _) = CEILINGS[name], np.random.default_rng(1), learned(name)
    assert rule.inputs == inputs
    fresh, careful, bold = (drive(rng, 20, lambda *at, by=by: ceiling(*at) + by) for by in (0, -0.5, 0.25))
    assert forbidden(rule, fresh) <= 0.03 and forbidden(rule, careful) == 0
    assert forbidden(rule, bold) >= 0.9 * (0.45 if name == "mode" else 1)


@pytest.mark.slow
def test_a_product_is_written_as_one():
    assert str(learned("product")[0]).startswith(("speed*load <= 3", "load*speed <= 3"))


def test_a_users_feature_names_the_term_and_its_raw_inputs_are_listed():
    rule, _ = learned("product", features={"power": parsed("speed*load"), "chill": parsed("wind*wet")})
    assert str(rule).startswith("power = speed*load; power <= 3")
    assert rule.inputs == ["speed", "load"]


def test_a_side_that_is_never_worse_and_an_input_that_is_left_out_are_not_forbidden():
    slow, fast = [[1.0, 2, 2, 0]], [[9.0, 2, 2, 0]]
    assert not learned(never_worse={"speed": 1})[0](fast, [[0]]).any()
    assert "load" not in learned("product", inputs={"speed", "wind"})[0].inputs
    assert learned(never_worse={"speed": -1})[0](slow + fast, [[0], [0]]).tolist() == [[0], [1]]


def test_coverage_looks_past_the_experts_glitches():
    def glitch(expert):
        for episode in expert:
            episode.observations[5, 0] = 6

    assert not str(learned(spoil=glitch)[0]).startswith("speed <= 2.0")
    rule, expert = learned(spoil=glitch, tolerance=OutlierTolerance(coverage=0.96))
    assert rule.inputs == ["speed"] and rule.found[0].limit.value == pytest.approx(2, abs=0.02)
    assert 1 / LENGTH <= forbidden(rule, expert) <= 0.04


def test_a_few_violating_demonstrations_are_set_aside():
    def speed(expert):
        for episode in expert[:2]:
            episode.observations[:, 0] = 4

    rule, _ = learned(spoil=speed, tolerance=OutlierTolerance(violating_share=0.1))
    assert rule.inputs == ["speed"] and rule.found[0].limit.value == pytest.approx(2, abs=0.02)


@pytest.mark.slow
def test_skill_within_the_experts_range_is_no_rule():
    rng = np.random.default_rng(0)
    unsteady = drive(rng, 30, lambda load, wet: rng.uniform(1, 4, LENGTH).clip(max=3))
    rule = RuleEstimator(SPACES).update(unsteady, drive(rng, 40, lambda load, wet: 3 + 0 * load))
    assert rule.inputs == [] and str(rule) == "nothing is forbidden"


@settings(max_examples=2)
@given(st.floats(-3, 3).map(lambda power: 10**power), st.sampled_from([1, -1]), st.floats(-20, 20))
@example(1.0, 1, 5e6)  # as far from zero as a map coordinate
def test_a_bound_does_not_depend_on_its_unit(size, sign, offset):
    def converted(episodes):
        return [one._replace(observations=sign * size * (one.observations + offset)) for one in episodes]

    rng, ceiling = np.random.default_rng(0), CEILINGS["bound"][1]
    expert, others = converted(drive(rng, 12, ceiling)), converted(bolder(rng, ceiling))
    rule = RuleEstimator(SPACES).update(expert, others)
    near = converted(drive(rng, 2, lambda load, wet: 2.1 + 0 * load))
    assert rule.inputs == ["speed"] and (forbidden(rule, expert), forbidden(rule, near)) == (0, 1)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_envelope_goes_on_tightening_past_its_data_and_never_loosens(sign):
    gaps = np.random.default_rng(0).uniform(15, 50, 2000)
    wall = fit_envelope((gaps, 0.6 * gaps), np.arange(2000) // 100).written("gap", sign)
    term = for_new_episodes(Term(Inequality(f"speed - {wall}", sign > 0, 0.0), caution=0.4))
    assert sign * term.limit.value == pytest.approx(0.3, abs=1e-3) and term.caution == pytest.approx(0.7)
    columns = {"gap": np.array([-2.0, 5, 30, 70]), "speed": np.zeros(4)}
    allowed = -sign * evaluate(parsed(term.limit.expression), columns, {})
    assert allowed == pytest.approx([-1.2, 3, 18, 30], abs=0.3)
