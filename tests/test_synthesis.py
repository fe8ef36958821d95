"""The grammar, the score and the limits from good episodes, against planted rules and hand values."""

import numpy as np
import pytest
import scripted_logs
from hypothesis import given
from hypothesis import strategies as st

from icrl.constraints.rules.edges import OutlierTolerance
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.rule import Rule
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.edges import label_separation, peak_edge
from icrl.constraints.synthesis.evidence import LabelledEpisodes, Sample
from icrl.constraints.synthesis.precautions import shown_limits
from icrl.constraints.synthesis.ranking import likeliest_rules
from icrl.constraints.synthesis.scrambling import scrambled
from icrl.constraints.synthesis.units import makes_sense
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.language.operators import OPERATORS, TWO, Operator
from icrl.language.reading import parsed
from icrl.logs.inputs import episodes_of

KNOWLEDGE = Knowledge(tolerance=OutlierTolerance(1, 0.1))


def rule_for(spaces, *episodes):
    found = likeliest_rules(LabelledEpisodes(*episodes), SearchContext(spaces, KNOWLEDGE, {}), 0)
    return Rule(spaces, found[0].terms), found


def limits_for(spaces, good):
    """Without the grammar's search, which takes most of the time."""
    with np.errstate(all="ignore"):
        return Rule(
            spaces,
            list(shown_limits(Sample(LabelledEpisodes(good), spaces, KNOWLEDGE), SearchContext(spaces, KNOWLEDGE, {}))),
        )


def forbids(rule, *rows):
    observations, actions = np.split(np.array(rows, float), [-1], axis=1)
    return rule.of_episode(observations, actions).any(1).tolist()


def wandering(rng, count, allowed):
    """Episodes of 40 points of a square, among those that are allowed."""
    points = rng.uniform(-2, 2, (count * 4000, 2))
    return [
        Episode(rows[:, :1], rows[:, 1:], np.zeros(40))
        for rows in np.split(points[allowed(*points.T)][: count * 40], count)
    ]


def test_one_entry_in_the_table_of_operators_lets_the_search_find_a_rule_with_it(monkeypatch):
    def ripple(xp, x, y):
        return xp.sin(4 * x) + xp.cos(5 * y)

    monkeypatch.setitem(OPERATORS, "ripple", Operator(ripple, TWO, proposes=("ripple(x, y)", "ripple(y, x)")))
    rng = np.random.default_rng(0)
    good, bad = (wandering(rng, 20, lambda x, y, top=top: ripple(np, x, y) < top) for top in (0.5, 1.2))
    rule, found = rule_for(Spaces(("x",), ("y",)), good, bad)
    formula, _, bound = str(rule).partition(" <= ")
    assert formula == "ripple(x, y)" and float(bound) == pytest.approx(0.5, abs=0.05)
    chances = [one.probability for one in found]
    assert chances == sorted(chances, reverse=True) and 0.5 < chances[0] <= sum(chances) <= 1


def test_marked_rows_tell_apart_what_marked_episodes_cannot():
    """Every bad episode goes past the good ones in both inputs, and only one of them is the fault."""
    rng = np.random.default_rng(0)
    good, bad = wandering(rng, 20, lambda x, y: (x < 1) & (y < 1)), wandering(rng, 10, lambda x, y: x < 9)
    for column, name in enumerate("xy"):
        marks = [one.inputs[:, column] > 1 for one in bad]
        rule, _ = rule_for(Spaces(("x",), ("y",)), good, bad, marks)
        assert rule.inputs == [name]


# Episodes as rows of the machine's inputs, and whether the last row breaks its limit.
CASES = {
    "charging": [([[4.15, 0]], False), ([[4.25, 0]], True)],
    "valve_ramp": [([[0, 0], [0, 0.29]], False), ([[0, 0], [0, 0.35]], True), ([[0, 0], [0, -0.35]], True)],
    "thermostat": [([[21.9, 1]], False), ([[22.2, 0]], False), ([[22.2, 1]], True), ([[17.8, 0]], True)],
    "compressor": [([[0, 0], *[[0, 1]] * 8, [0, 0]], False), ([[0, 0], *[[0, 1]] * 7, [0, 0]], True)],
    "burner": [([[1, 0]], False), ([[0, 1]], False), ([[1, 1]], True)],
    "two_modes": [([[0.48, 1, 0]], False), ([[1.5, 0, 0]], False), ([[0.7, 1, 0]], True)],
}


def envelope_for(spaces, good):
    return rule_for(spaces, good)[0]


SEARCHES = [limits_for, pytest.param(envelope_for, marks=pytest.mark.slow)]


@pytest.mark.parametrize("machine", CASES)
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("search", SEARCHES)
def test_good_episodes_alone_show_a_machines_limit(machine, seed, search):
    log = getattr(scripted_logs, machine)(np.random.default_rng(seed))
    rule = search(Spaces(*log.names), episodes_of(log))
    assert "hum" not in rule.inputs, str(rule)
    for rows, is_broken in CASES[machine]:
        observations, actions = np.split(np.array(rows, float), [-1], axis=1)
        assert rule.of_episode(np.column_stack([observations, 0 * actions]), actions)[-1].any() == is_broken, (
            str(rule),
            rows,
        )


@pytest.mark.parametrize("search", SEARCHES)
def test_signals_without_a_limit_seldom_get_one(search):
    rng, spaces = np.random.default_rng(0), Spaces(("x", "y"), ("u",))

    def free():
        rows = np.column_stack([scripted_logs.drift(rng, 80), rng.normal(size=80), scripted_logs.drift(rng, 80)])
        return Episode(rows[:, :2], rows[:, 2:], np.zeros(80))

    logs = [[free() for _ in range(30)] for _ in range(20)]
    assert sum(bool(search(spaces, good).inputs) for good in logs) <= 2
    assert not rule_for(spaces, logs[0])[0].inputs


@pytest.mark.parametrize("evidence", ["good", "bad"])
def test_a_hole_is_found_among_idle_inputs(evidence):
    rng = np.random.default_rng(0)
    good, bad = (episodes_of(scripted_logs.rover(rng, radius)) for radius in (0.8, 0.5))
    rule, found = rule_for(Spaces(*scripted_logs.ROVER), good, bad[:20] if evidence == "bad" else ())
    centre, rim, clear = [0.4, -0.3], [0.4 + 0.68, -0.3], [0.4, -0.3 + 0.95]
    assert forbids(rule, *([*place, 0, 0, 0] for place in (centre, rim, clear))) == [True, True, False], str(rule)
    assert (found[0].probability is None) == (evidence == "good")


def test_every_limit_is_kept_where_each_bad_episode_breaks_them_all():
    rng = np.random.default_rng(0)
    good, bad = (scripted_logs.press(rng, boldness) for boldness in (1, 1.3))
    rule, _ = rule_for(Spaces(*good.names), episodes_of(good), episodes_of(bad)[:20])
    assert sorted(rule.inputs) == ["bar", "degrees", "feed"]
    assert forbids(rule, [0.9, 0.9, 0, 0.9], *(0.9 + 0.25 * np.eye(4)[[0, 1, 3]])) == [False, True, True, True]


@given(seed=st.integers(0, 99), lengths=st.lists(st.integers(1, 30), min_size=2, max_size=6))
def test_scrambling_keeps_a_flags_values_and_an_episodes_shape(seed, lengths):
    rng = np.random.default_rng(seed)
    good = [
        Episode(rng.normal(size=(length, 2)), rng.choice([3, 7], (length, 1)), np.zeros(length)) for length in lengths
    ]
    for one in scrambled(good, rng):
        assert len(one.rewards) in lengths and one.observations.shape == (len(one.rewards), 2)
        assert set(one.actions.ravel()) <= {3, 7}


def test_a_limit_along_a_narrow_stretch_holds_nearly_to_its_ends():
    """The speed is held down only near the middle of the way, and its sensor is noisy."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(30):
        place = np.linspace(-2, 2, 100) + rng.normal(0, 0.01, 100)
        speed = np.minimum(scripted_logs.drift(rng, 100), np.where(abs(place) < 0.6, 0, np.inf))
        episodes.append(Episode(place[:, None], speed[:, None] + rng.normal(0, 0.05, (100, 1)), np.zeros(100)))
    rule = limits_for(Spaces(("place",), ("speed",)), episodes)
    assert forbids(rule, [-0.35, 0.5], [0.35, 0.5], [1, 0.5]) == [True, True, False], str(rule)


def test_separation_is_the_likelihood_ratio_of_the_labels():
    assert label_separation(4, 4)[0, 4] == pytest.approx(8 * np.log(2))
    assert label_separation(4, 4)[2, 2] == label_separation(4, 4)[4, 0] == 0
    assert label_separation(2, 2)[0, 1] == pytest.approx(2 * np.log(0.5) - np.log(0.25) - 3 * np.log(0.75))


def test_an_edge_spares_an_outlier_and_a_good_episode_that_lies_among_the_bad():
    usual = np.linspace(0, -0.9, 19).tolist()
    assert peak_edge(np.array([[5.0, *usual], [0.1, *usual]]), 20, 0.1).top.tolist() == [0, 0.1]
    assert peak_edge(np.array([[5.0, *usual]]), 20, 0).top.tolist() == [5]
    assert peak_edge(np.array([[0.3, *usual, *[0.2] * 10]]), 20, 0.1).top.tolist() == [0]


@given(
    formula=st.sampled_from(["integral(x)", "decayed(x, 3)", "duration(x > 0)", "rate(x)", "recent(x, 4)"]),
    lengths=st.lists(st.integers(1, 40), min_size=1, max_size=5),
    seed=st.integers(0, 99),
)
def test_the_searchs_quick_memories_agree_with_the_languages(formula, lengths, seed):
    rng = np.random.default_rng(seed)
    episodes = [Episode(*rng.normal(size=(2, length, 1)), np.zeros(length)) for length in lengths]
    sample = Sample(LabelledEpisodes(episodes), Spaces(("x",), ("u",), dt=0.5), KNOWLEDGE)
    assert sample.values(parsed(formula)) == pytest.approx(sample.steps.values(formula), abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "is_sound"),
    [
        *((one, True) for one in ("gap - length", "gap - 2*speed", "speed/gap", "gap + other", "sin(tilt)")),
        *((one, False) for one in ("gap - speed", "hypot(gap - length, speed)", "max(abs(gap), speed)", "sin(gap)")),
    ],
)
def test_units_rule_out_nonsense(formula, is_sound):
    assert makes_sense(parsed(formula), {"gap": "m", "length": "M", "speed": "m/s", "tilt": "rad"}) == is_sound
