"""The rule language against hand values."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from icrl import InputError
from icrl.language import poles
from icrl.language.evaluation import evaluate
from icrl.language.judging import ALLOWED, FORBIDDEN, UNKNOWN, judge_episodes
from icrl.language.past import WholeEpisodes
from icrl.language.printer import text
from icrl.language.reading import checked_features, checked_formula, parse_rule, parsed, read_rule

NAMES = ("gap", "speed", "pedal")
COLUMNS = {"gap": np.array([6.0, 4, 3]), "speed": np.array([2.0, 1, 4]), "pedal": np.array([0.5, -0.25, 1])}
NAN, INF = math.nan, math.inf
VAN = """# A van
headway = gap/speed
headway >= 1.5 where speed > 0
speed <= 20 where position > 180 and position < 304
abs(rate(valve)) <= 0.2          # a second
valve < 0.1 within 5 where alarm > 0
step 0.5 s
input gap [m] from -3 to 90
"""


def verdicts(rule, dt=1.0, **columns):
    """A letter for each step of one episode: allowed, forbidden or unknown."""
    columns = {name: np.array(values, float) for name, values in columns.items()}
    steps = np.arange(len(next(iter(columns.values()))))
    found = judge_episodes(parse_rule(rule).on(columns), columns, steps, np.array(dt, float)).verdict
    return "".join({ALLOWED: "a", FORBIDDEN: "F", UNKNOWN: "?"}[one] for one in found)


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("gap/speed", [3, 4, 0.75]),
        (" Gap - Speed^2 ", [2, 3, -13]),
        ("-speed**2 + 2**-1", [-3.5, -0.5, -15.5]),
        ("gap - speed - 1", [3, 2, -2]),
        ("hypot(gap, speed)", [math.sqrt(40), math.sqrt(17), 5]),
        ("max(gap, 2*speed, 5)", [6, 5, 8]),
        ("sin(radians(15*gap)) + 0*pi", [1, math.sqrt(3) / 2, math.sqrt(0.5)]),
        ("curve(speed, 1.5, 10, 3.5, 30)", [15, 10, 30]),
        ("previous(gap)", [6, 6, 4]),
        ("change(pedal)", [0, -0.75, 1.25]),
        ("change(pedal, 0)", [0.5, -0.75, 1.25]),
        ("total(abs(pedal))", [0.5, 0.75, 1.75]),
        ("recent(speed, 2)", [2, 3, 5]),
        ("since(speed > 1)", [INF, 1, 2]),
        # The rows take 0.5, 0.5 and 2 seconds.
        ("rate(gap)", [0, -4, -0.5]),
        ("integral(speed)", [1, 1.5, 9.5]),
        ("duration(gap < 5)", [0, 0.5, 2.5]),
        ("elapsed(speed > 1)", [INF, 0.5, 2.5]),
        ("decayed(0*gap + 1, 2)", [2 * (1 - math.exp(-seconds / 2)) for seconds in (0.5, 1, 3)]),
    ],
)
def test_a_formula_gives_its_hand_values(typed, values):
    past = WholeEpisodes(np.arange(3), np.array([0.5, 0.5, 2]))
    assert evaluate(checked_formula(typed, NAMES, {}), COLUMNS, {}, past) == pytest.approx(values)


def test_tensors_give_the_same_values():
    formula = parsed("curve(arctan2(gap, speed), 0, 1, 1, 3, 2, 0) - min(gap, 5)")
    tensors = {name: torch.tensor(values) for name, values in COLUMNS.items()}
    assert evaluate(formula, tensors, {}).numpy() == pytest.approx(evaluate(formula, COLUMNS, {}))


@pytest.mark.parametrize(
    ("rule", "columns", "expected"),
    [
        ("x <= 1", {"x": [1, 1.01, NAN, INF, -INF]}, "aF?Fa"),
        ("x < 1", {"x": [1, 0.99]}, "Fa"),
        ("0 <= x <= 1", {"x": [-1, 0, 1, 2]}, "FaaF"),
        ("x/y >= 1", {"x": [0, 1, 0], "y": [0, 0, 1]}, "?aF"),
        ("x <= 1 where mode == 2", {"x": [5, 5, NAN, 5, 0], "mode": [2, 1, 1, NAN, NAN]}, "Faa?a"),
        ("x <= 1 where on", {"x": [5, 5], "on": [1, 0]}, "Fa"),
        ("never x > 1 and y > 1", {"x": [2, 2, 0], "y": [2, 0, NAN]}, "Faa"),
        ("x <= 1; y <= 1", {"x": [NAN, NAN], "y": [2, 0]}, "F?"),
        ("min(beam_*) >= 1", {"beam_0": [2, NAN, NAN, 2], "beam_1": [2, 0, 2, 0], "beams": [0] * 4}, "aF?F"),
        ("max(pump_*) >= 1", {"pump_a": [NAN, 0], "pump_b": [0, 0]}, "?F"),
        ("min(hypot(x - post_*_x, post_*_y)) >= 5", {"x": [0, 1], "post_1_x": [3, 3], "post_1_y": [4, 4]}, "aF"),
        # A missing amount leaves a budget in doubt, and does not switch it off.
        ("total(x/y) <= 2", {"x": [1, 0, 1, 1], "y": [1, 0, 1, 1]}, "a??F"),
        ("recent(x, 2) <= 5", {"x": [1, NAN, 1, 1]}, "a??a"),
        ("duration(x > 0) <= 2", {"x": [1, NAN, 1, 0, 1, 1, 1]}, "a??aaaF"),
        ("abs(rate(x)) <= 1", {"x": [0, NAN, 2, NAN, 5]}, "a?a?F"),
        ("x < 0.5 where previous(purging) < 0.5", {"x": [0, 1, 1], "purging": [0, 1, 0]}, "aFa"),
        (
            "shut within 2 where alarm",
            {"alarm": [1, 0, 0, 1, 1, 0, 0, 0], "shut": [0, 0, 1, 0, 0, 0, 1, 0]},
            "aaaaaaFa",
        ),
        (
            "max(rack*_c) <= 1; sum(abs(*_drive)) <= 1",
            {"rack1_c": [1, 2, 1], "rack1_v": [9] * 3, "a_drive": [1, 1, -2]},
            "aFF",
        ),
        ("x*_yield <= 1 where on == true", {"x": [2, 2], "_yield": [1, 1], "on": [1, 0]}, "Fa"),
        ("rows = 2; recent(x, rows) <= 5", {"x": [3, 2, 4]}, "aaF"),
        ("x <= 5; input y from 0 to 1", {"x": [0, 0, 9, 0], "y": [1, 2, 2, NAN]}, "a?Fa"),
        ("nothing is forbidden", {"x": [0]}, "?"),
    ],
)
def test_a_step_is_allowed_forbidden_or_unknown(rule, columns, expected):
    assert verdicts(rule, **columns) == expected


def test_ticks_that_add_up_to_the_bound_keep_it():
    assert verdicts("duration(x > 0) <= 0.3", 0.1, x=[1, 1, 1, 1]) == "aaaF"


@given(st.integers(0, 2**32), st.sampled_from([0.02, 0.1, 0.25]))
def test_the_clocks_operators_give_the_exact_values_at_any_rate_with_jitter_and_lost_rows(seed, tick):
    rng = np.random.default_rng(seed)
    times = np.cumsum(tick * rng.uniform(0.8, 1.2, int(20 / tick)))
    times = np.delete(times, rng.integers(2, len(times) - 1, 3))
    past, columns = WholeEpisodes(np.arange(len(times)), np.diff(times, prepend=0)), {"x": 3 * times}
    end, slack = times[-1], 3 * tick
    exact = {
        "rate(x)": (3, 1e-9),
        "integral(x)": (1.5 * end**2, 2 * slack * end),
        "decayed(0*x + 2, 7)": (14 * (1 - math.exp(-end / 7)), 1e-9),
        "duration(x > 15)": (end - 5, slack),
        "elapsed(x < 15)": (end - 5, slack),
    }
    for formula, (value, error) in exact.items():
        assert evaluate(parsed(formula), columns, {}, past)[-1] == pytest.approx(value, abs=error)


def test_a_rule_comes_back_from_its_line_and_from_its_file():
    rule = parse_rule(VAN)
    assert str(rule) == (
        "headway = gap/speed; headway >= 1.5 where speed > 0; speed <= 20 where position > 180 and position < 304; "
        "abs(rate(valve)) <= 0.2; valve < 0.1 within 5 where alarm > 0"
    )
    assert parse_rule(str(rule)).terms == rule.terms and parse_rule(rule.file_text()) == rule
    assert (rule.step, rule.units, rule.declared["gap"].range) == (0.5, {"gap": "m"}, (-3, 90))


@pytest.mark.parametrize(
    "saved",
    [
        lambda rule: rule.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda rule: rule.replace("\n", "  \n\n\t").encode(),
        lambda rule: rule.upper().replace("[M]", "[m]").encode(),
        lambda rule: rule.replace("<=", "≤").replace(">=", "≥").replace(" and ", "\xa0&& ").encode(),
    ],
)
def test_a_file_as_people_save_it_is_the_same_rule(saved, tmp_path):
    (tmp_path / "van.rule").write_bytes(saved(VAN))
    assert read_rule(tmp_path / "van.rule") == parse_rule(VAN)


@pytest.mark.parametrize(
    ("line", "cause", "place"),
    [
        ("gap / sped >= 1", "Did you mean 'speed'", 6),
        ("gap * (speed >= 1", "never closed", 6),
        ("gap + sqr(speed) > 0", "Did you mean 'sqrt'", 6),
        ("gap + speed.real > 0", "not expected", 11),
        ("1 + abs(gap, speed) > 0", "does not take 2 arguments", 4),
        ("open('made', 'w') > 0", "unknown function", 0),
        ("1 + recent(gap, 2.5) < 3", "whole number of steps", 4),
        ("decayed(gap, speed) < 3", "plain numbers", 0),
        ("speed <= 20,5", "decimals with a point", 11),
        ("speed <= min(gap, 20,5)", "decimals with a point", 20),
        ("speed <= 20 if gap < 9", "Write `where`", 12),
        ("speed <= 20 km/h", "no units", 12),
        ("speed <= 20 where pedal = 1", "To compare", 24),
        ("speed <=", "is expected here", 8),
        ("gap/speed", "compares nothing", 0),
        ("pedal = 0", "defines it anew", 0),
        ("gap_* >= 1", "only inside a function", 0),
        ("min(lidar_*) >= 1", "no input fits", 4),
        ("speed <= ?", "no value yet", 9),
        ("speed < 1 within 5", "what starts the wait", 18),
        ("input gap from 5 to 1", "lower end", 17),
    ],
)
def test_a_fault_is_named_with_its_line_and_its_place(line, cause, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause) as error:
        parse_rule(f"# first\n\n{line}\n", "van.rule").finished().on(NAMES)
    assert str(error.value).startswith("van.rule, line 3: ")
    assert str(error.value).splitlines()[-2:] == [f"  {line}", "  " + " " * place + "^"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "rule",
    [
        "f0 = gap\n" + "".join(f"f{at} = f{at - 1} + f{at - 1}\n" for at in range(1, 60)) + "f59 > 0",
        "a = b + 1\nb = a + 1\na > 0",
        "-" * 5_000 + "gap > 0",
        "(" * 5_000 + "gap" + ")" * 5_000 + " > 0",
        " + ".join(["gap"] * 3_000) + " > 0",
        "gap > 0\n" * 300,
        "gap > 1e999",
        "gap > " + "0" * 30_000,
    ],
)
def test_a_rule_past_a_limit_is_refused(rule):
    with pytest.raises(InputError, match=r"over|at most|too large"):
        parse_rule(rule)


@pytest.mark.parametrize("features", [{"gap": "speed"}, {"loop": "loop + 1"}, {"two words": "gap"}, {"one": "1"}])
def test_a_bad_feature_is_refused(features):
    with pytest.raises(InputError):
        checked_features(features, NAMES)


@pytest.mark.parametrize(
    ("formula", "parts"),
    [("a/b", ("a", "b")), ("(a/b)*c", ("a*c", "b")), ("(a/b)/c", ("a", "b*c")), ("a*b**-1.5", ("a", "b**1.5"))],
)
def test_a_ratio_is_taken_apart(formula, parts):
    assert tuple(map(text, poles.fraction(parsed(formula)))) == parts
