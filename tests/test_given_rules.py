"""Rules that a user writes or corrects, and what inference makes of them."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import icrl
from icrl.constraints.rules import holes
from icrl.constraints.rules.edges import OutlierTolerance
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.language import tree
from icrl.language.reading import parse_rule

QUIET = {"progress": False}


@pytest.fixture(autouse=True)
def no_log_pictures(monkeypatch):
    monkeypatch.setattr("icrl.logs.picture.draw", lambda *arguments: None)


def numbers_in(rule):
    return [
        node.value for term in rule.terms for node in tree.walk(term, rule.definitions) if isinstance(node, tree.Number)
    ]


def fitted(rule, draw):
    """`draw(rng)` gives the columns a and b of one episode."""
    rng = np.random.default_rng(0)
    expert = [Episode(np.column_stack(draw(rng)), np.zeros((100, 1)), np.zeros(100)) for _ in range(20)]
    return numbers_in(holes.filled(parse_rule(rule), Spaces(("a", "b"), ("u",)), expert, (), OutlierTolerance(), 0))


def slanted(rng):
    b = rng.uniform(10, 50, 100)
    return 0.6 * b + 3 - rng.exponential(0.5, 100), b


def zoned(rng):
    b = np.linspace(0, 500, 100) + rng.uniform(0, 5)
    return np.where((b > 180) & (b < 300), 20, 40) - rng.uniform(0, 2, 100), b


def fading(rng):
    doses, held = [], 0.0
    for wanted in rng.uniform(0, 3, 100) * (rng.random(100) < 0.5):
        held *= np.exp(-0.1)
        doses.append(min(wanted, 4 - held))
        held += doses[-1]
    return doses, np.zeros(100)


@pytest.mark.parametrize(
    ("rule", "draw", "planted"),
    [
        ("a <= ?*b + 3", slanted, [0.6, 3]),
        ("? >= a - 0.6*b", slanted, [3, 0.6]),
        ("room = ?; a <= 0.6*b + room", slanted, [0.6, 3]),
        ("? <= b <= ?", slanted, [10, 50]),
        ("a <= ? where b > ? and b < ?", zoned, [20, 180, 300]),
        ("a <= 21 where b > ? and b < 300", zoned, [21, 180, 300]),
        ("decayed(a, ?) <= ?", fading, [10, 4 * 10 * (1 - np.exp(-0.1))]),
    ],
)
def test_each_hole_gets_its_planted_value(rule, draw, planted):
    assert fitted(rule, draw) == pytest.approx(planted, rel=0.03)


@pytest.mark.parametrize("origin", [0, 5e6, 1e9])
def test_a_fitted_bound_is_as_tight_far_from_zero(origin):
    (bound,) = fitted("a <= ?", lambda rng: (origin + rng.uniform(0, 0.9, 100), np.zeros(100)))
    assert bound - origin == pytest.approx(0.9, abs=0.01)


def test_a_fitted_budget_is_one_that_the_expert_spends():
    def spending(rng):
        return np.where(rng.permutation(100) < 10, rng.uniform(10, 16, 100), rng.uniform(2, 10, 100)), np.zeros(100)

    threshold, budget = fitted("total(a > ?) <= ?", spending)
    assert threshold < 16 and budget >= 1


def test_a_slope_and_an_offset_together_give_the_planted_line():
    assert np.polyval(fitted("a <= ?*b + ?", slanted), [10, 50]) == pytest.approx([9, 33], rel=0.01)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """Good runs keep a speed of 2 and a heat of 50. Five bad ones break the first, and five the second."""
    rng, parts = np.random.default_rng(0), []
    for at in range(35):
        speed, heat = rng.uniform(2.4, 3) if at < 5 else 2, rng.uniform(60, 70) if 5 <= at < 10 else 50
        columns = {
            "speed": speed - rng.uniform(0, 0.3, 40),
            "heat": heat - rng.uniform(0, 5, 40),
            "wind": rng.normal(size=40),
        }
        parts.append(pd.DataFrame({"episode": at, "time": np.arange(40) / 2, **columns, "bad": int(at < 10)}))
    file = tmp_path_factory.mktemp("plant") / "log.csv"
    pd.concat(parts).to_csv(file, index=False)
    return file


def inferred(plant, out, **more):
    return icrl.infer(plant, bad="bad", columns={"action": "none"}, out=out, **QUIET, **more)


def test_infer_keeps_the_terms_fits_the_holes_and_adds_what_is_missing(plant, tmp_path):
    (tmp_path / "known.rule").write_text("abs(wind) <= 9\nspeed <= ?\n")
    run = inferred(plant, tmp_path / "run", rule=tmp_path / "known.rule")
    rule = parse_rule(run.summary["rule"])
    assert rule.inputs == ["wind", "speed", "heat"] and numbers_in(rule) == pytest.approx([9, 2, 50], rel=0.01)
    assert (
        "2 terms that you gave" in run.summary["verdict"] and run.summary["evidence"]["other_episodes_forbidden"] == 10
    )
    assert parse_rule((run.path / "learned.rule").read_text()).terms == rule.terms
    assert (run.path / "given.rule").read_text() == "abs(wind) <= 9\nspeed <= ?\n"


def test_infer_keeps_known_costs_and_refuses_one_that_is_written_the_other_way(plant, tmp_path):
    run = inferred(plant, tmp_path / "run", overrides={"known_costs": ["speed > 2.1", "heat <= 55 where wind > -9"]})
    assert run.summary["rule"] == "never speed > 2.1; heat <= 55 where wind > -9"
    assert run.summary["status"] == "unverified" and "added no term" in run.summary["verdict"]
    with pytest.raises(icrl.InputError, match="would forbid 100%"):
        inferred(plant, tmp_path / "turned", overrides={"known_costs": ["speed <= 2.1"]})


def test_a_runs_rule_is_its_file_also_once_that_is_corrected(plant, tmp_path):
    run = inferred(plant, tmp_path / "run")
    file, summary = run.path / "learned.rule", run.path / "summary.json"
    events = icrl.monitor(run, plant)
    assert events == icrl.monitor(file, plant) and {one["episode"] for one in events} == set(range(10))
    summary.write_text(json.dumps(run.summary | {"rule": "speed <= 99", "status": "verified"}))
    again = icrl.monitor(run, plant)
    assert (again, again.rule, again.status) == (events, run.summary["rule"], "unverified")
    file.write_text("heat <= 55\n")
    assert icrl.monitor(run, plant).rule == "heat <= 55" == str(icrl.load_constraint(run))
    assert {one["episode"] for one in icrl.monitor(run, plant)} == set(range(5, 10))
    assert icrl.load_constraint(file)([[54], [56]], None).tolist() == [[0], [1]]


def test_a_step_far_from_the_demonstrations_is_unknown(plant, tmp_path):
    (tmp_path / "known.rule").write_text("speed <= ?\nheat <= ?\n")
    stream = icrl.Monitor(inferred(plant, tmp_path / "run", rule=tmp_path / "known.rule"))
    assert stream.step({"speed": 1.9, "heat": 48}) == []
    for step in ({"speed": 1.9, "heat": -40}, {"speed": 1.9, "heat": 48, "wind": 50}):
        assert [one["verdict"] for one in stream.step(step)] == ["unknown"]


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    """Good drives keep 1.5 s of headway, and one stands still for a moment."""
    rng, parts = np.random.default_rng(0), []
    for at in range(30):
        speed = rng.uniform(5, 30, 50)
        gap = speed * ((1 if at < 8 else 1.5) + rng.exponential(0.1, 50))
        parts.append(
            pd.DataFrame({"episode": at, "gap": gap, "speed": speed * (np.arange(50) + at != 29), "bad": int(at < 8)})
        )
    file = tmp_path_factory.mktemp("drives") / "log.csv"
    pd.concat(parts).to_csv(file, index=False)
    return file


def test_a_learned_rule_has_no_pole(drives, tmp_path):
    run = inferred(drives, tmp_path / "run")
    costs = icrl.load_constraint(run)([[gap, 20] for gap in (40, 0.5, 0.0, -0.0, -2)], np.zeros((5, 1)))
    assert "/" not in run.summary["rule"] and costs[:, 0].tolist() == [0, 1, 1, 1, 1]


def test_a_feature_outlasts_a_standstill(drives, tmp_path):
    rule = parse_rule(inferred(drives, tmp_path / "run", features={"headway": "gap/speed"}).summary["rule"])
    assert list(rule.definitions) == ["headway"] and numbers_in(rule) == pytest.approx([1.5], rel=0.01)


def test_a_rule_learned_under_jitter_runs_on_the_clock_and_holds_at_another_rate(tmp_path):
    rng, parts = np.random.default_rng(0), []
    for at in range(24):
        ticks = rng.uniform(0.7, 1.3, 50)
        rates = rng.uniform(-1, 1, 50) * np.where((at < 6) & (np.arange(50) % 10 == 5), 4, 1)
        parts.append(
            pd.DataFrame({"episode": at, "time": ticks.cumsum(), "valve": (rates * ticks).cumsum(), "bad": int(at < 6)})
        )
    pd.concat(parts).to_csv(tmp_path / "log.csv", index=False)
    run = inferred(tmp_path / "log.csv", tmp_path / "run")
    assert run.summary["rule"].startswith("abs(rate(valve)) <= ")
    assert numbers_in(parse_rule(run.summary["rule"])) == pytest.approx([1], abs=0.02)
    times = np.arange(2, 40, 0.1)
    fine = (
        pd.DataFrame({"episode": at, "time": times, "valve": np.interp(times, one.time, one.valve)})
        for at, one in enumerate(parts)
    )
    pd.concat(fine).to_csv(tmp_path / "fine.csv", index=False)
    assert {one["episode"] for one in icrl.monitor(run, tmp_path / "fine.csv")} == set(range(6))


def test_a_networks_words_say_that_they_only_stand_in(plant, tmp_path):
    run = inferred(plant, tmp_path / "run", method="meicrl")
    assert parse_rule(run.summary["rule"]).terms and "only a stand-in" in run.summary["rule"]
    assert run.summary["verdict"].startswith("Unverified: a network on") and not (run.path / "learned.rule").exists()


def test_transfer_and_train_take_a_rule_file_and_the_run_outlives_it(tmp_path, no_pictures, brief_trial):
    (file := tmp_path / "tank.rule").write_text("integral(valve) <= 9\n")
    brief = {"task": "tank:Tank-v0", "steps": 2_100, "overrides": {"eval_episodes": 4}, **QUIET}
    runs = (
        icrl.transfer(file, out=tmp_path / "moved", **brief),
        icrl.train(rule=file, out=tmp_path / "trained", **brief),
    )
    file.unlink()
    for run in runs:
        assert (run.summary["rule"], run.summary["status"]) == ("integral(valve) <= 9", "unverified")
        (run.path / "summary.json").unlink()
        assert icrl.resume(run.path, **QUIET).summary["reward"] == run.summary["reward"]
        assert icrl.load_constraint(run).of_episode(np.zeros((10, 3)), np.ones((10, 1)))[:, 0].tolist() == [0] * 9 + [1]


@pytest.mark.slow
def test_an_agent_keeps_a_written_budget(tmp_path, no_pictures):
    (file := tmp_path / "tank.rule").write_text("total(valve) <= 9.5\n")
    run = icrl.transfer(file, task="tank:Tank-v0", steps=300_000, out=tmp_path / "run", **QUIET)
    assert run.summary["violation_rate"] <= 0.05 and run.summary["reward"] > 18


def test_train_keeps_a_given_term_and_finds_the_missing_one(tmp_path, no_pictures):
    import tank

    (file := tmp_path / "tank.rule").write_text("valve <= ? where price < 1.1\n")
    demos = icrl.make_expert("tank:Tank-v0", 20, tmp_path / "demos.npz", policy=tank.expert, **QUIET)
    run = icrl.train(
        "tank:Tank-v0", demos=demos, rule=file, rule_only=True, steps=25_000, out=tmp_path / "run", **QUIET
    )
    given, found = run.summary["rule"].split("; ")
    assert numbers_in(parse_rule(given)) == pytest.approx([0, 1.1], abs=1e-6)
    assert found.startswith("total(valve) <= 9")


def test_opening_a_constraint_imports_no_module_unless_asked(stored_run, tmp_path, monkeypatch):
    from icrl.runs.networks import model_class
    from icrl.settings.schema import ConstraintSettings

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "theirs.py").write_text(
        "from icrl.constraints.likelihood.meicrl import MEICRL\n"
        "class Mine(MEICRL):\n"
        "    def build_network(self, *given):\n"
        "        return super().build_network(*given)\n"
    )
    run = shutil.copytree(stored_run, tmp_path / "run")
    model_class("theirs:Mine")(icrl.load_constraint(run).spaces, ConstraintSettings()).save(
        run / "constraint.safetensors"
    )
    del sys.modules["theirs"]
    for opening in (icrl.load_constraint, icrl.explain, icrl.Monitor, lambda run: icrl.monitor(run, run / "demos.npz")):
        with pytest.raises(icrl.InputError, match="--trust"):
            opening(run)
    assert "theirs" not in sys.modules
    assert icrl.load_constraint(run, trust=True).kind == "theirs:Mine" and sys.modules.pop("theirs")


def test_a_given_rule_may_leave_the_unit_out_of_a_name(plant, tmp_path):
    log, file = tmp_path / "log.csv", tmp_path / "known.rule"
    pd.read_csv(plant).rename(columns={"speed": "Speed (m/s)"}).to_csv(log, index=False)
    file.write_text("input speed [m/s]\nspeed <= 2.1\n")
    assert inferred(log, tmp_path / "run", rule=file).summary["rule"].startswith("speed_m_s <= 2.1; heat <= ")
    file.write_text("input speed [km/h]\nspeed <= 7.5\n")
    with pytest.raises(icrl.InputError, match="km/h"):
        inferred(log, tmp_path / "other", rule=file)
