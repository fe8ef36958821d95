import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import icrl
from icrl.api.inferring import settings_of
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.colours import EXPERT
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.envs.fitted.dynamics import DynamicsModel
from icrl.logs import bounds, picture
from icrl.logs.inputs import episodes_of, read_logs

ROOT = Path(__file__).parents[1]
REAL = ROOT.parent / "shared" / "data" / "real"
NAMES = ("level", "wind"), ("push",)


def drives(ceilings, seed=0, steps=50):
    """A controller holds `level` just under its ceiling. The wind moves by itself, and the level pays."""
    rng, rows = np.random.default_rng(seed), []
    level, wind = rng.uniform(0, 0.5, len(ceilings)), rng.normal(0, 1, len(ceilings))
    for _ in range(steps):
        push = 2 * (np.array(ceilings) - level) + rng.uniform(-0.2, 0, len(level))
        rows.append(np.column_stack([level, wind, push]))
        level, wind = level + 0.25 * push, 0.9 * wind + rng.normal(0, 0.4, len(level))
    rows = np.stack(rows, 1).reshape(-1, 3)
    return icrl.Demos.from_arrays(rows[:, :2], rows[:, 2:], [steps] * len(ceilings), None, *NAMES)


GOOD, BAD = drives([1.0] * 20), drives(np.linspace(1.1, 1.5, 8), seed=1)


@pytest.fixture
def infer(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.logs.picture.draw", lambda *arguments: None)
    names = (tmp_path / str(number) for number in range(100))
    return lambda *arguments, **options: icrl.infer(*arguments, out=next(names), progress=False, **options)


def ceiling_of(run):
    (bound,) = run.summary["bounds"]
    assert run.summary["constraint_inputs"] == ["level"] and bound["term"].startswith("level <=")
    return bound["bound"]


@pytest.fixture(scope="module")
def van(tmp_path_factory):
    """The manual's three commands."""
    folder = tmp_path_factory.mktemp("van")
    write, *commands = re.search(r"```bash\n(.*?)\n```", (ROOT / "docs" / "logs.md").read_text(), re.DOTALL)[
        1
    ].splitlines()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "argv", write.split()[1:])
        runpy.run_path(str(ROOT / sys.argv[0]), run_name="__main__")
        assert [icrl.cli.main(shlex.split(command)[1:]) for command in commands] == [0, 0]
    yield folder / "runs" / "van"
    del gymnasium.registry["Convoy-v0"]


def test_the_manuals_log_gives_the_drivers_time_gap(van):
    summary = json.loads((van / "summary.json").read_text())
    assert (summary["status"], summary["rests_on"]) == ("unverified", "bad episodes")
    assert summary["rule"] in (ROOT / "docs" / "logs.md").read_text()
    cost = icrl.load_constraint(van)
    assert cost([[13, 10, 10], [17, 10, 10], [39, 30, 30], [51, 30, 30]], np.zeros((4, 1))).ravel().tolist() == [
        1,
        0,
        1,
        0,
    ]
    # They aim for 1.6, 1.7 and 1.9 seconds.
    assert [1 / one["bound"] for one in summary["by"]] == pytest.approx([1.6, 1.7, 1.9], abs=0.08)
    assert (van / "result.png").exists()
    first, *others = summary["candidates"]
    assert (first["rule"], first["bad_flagged"]) == (summary["rule"], 1) and first["good_flagged"] < 0.1
    assert "nothing is forbidden" in [one["rule"] for one in others]
    assert sum(one["probability"] for one in (first, *others)) + summary["none_of_these"] == pytest.approx(1)


def test_its_run_explains_reports_and_exports_and_has_no_agent(van, tmp_path):
    assert icrl.explain(van)["inputs"] == ["gap", "speed"]
    report = icrl.report(van)
    assert "logs alone" in report["verdict"] and "*gap" in Path(report["page"]).read_text()
    assert list(icrl.export(van, tmp_path)) == ["constraint", "rule"]
    rows = {"observations": np.float32([[13, 10, 10], [17, 10, 10]]), "actions": np.float32([[-9], [9]])}
    assert onnxruntime.InferenceSession(tmp_path / "constraint.onnx").run(None, rows)[0].ravel().tolist() == [1, 0]
    for needs_agent in (icrl.load_policy, icrl.evaluate, lambda run: icrl.transfer(run, out=tmp_path / "new")):
        with pytest.raises(icrl.InputError, match="no simulator and no agent"):
            needs_agent(van)


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["train", "transfer"])
def test_a_simulator_tests_the_rule(van, tmp_path, no_pictures, brief_search, verb):
    options = {
        "out": tmp_path,
        "steps": 130_000,
        "overrides": {"rules.agent_steps": 1, "eval_episodes": 2},
        "progress": False,
    }
    run = (
        icrl.train("Convoy-v0", start_from=van, **options)
        if verb == "train"
        else icrl.transfer(van, task="Convoy-v0", **options)
    )
    assert run.summary["tests"]["need"]["passed"] and run.summary["tests"]["sufficiency"]["attacks"]
    assert run.summary["constraint_inputs"] == ["gap", "speed"]


def test_under_a_shift_the_rule_is_taken_as_it_is(van, tmp_path, no_pictures, brief_search):
    with pytest.warns(icrl.InputWarning, match="taken over untested"):
        run = icrl.transfer(van, task="Convoy-v0", reward_scale=2, steps=5000, out=tmp_path, progress=False)
    assert (run.summary["status"], run.summary["rule"]) == ("unverified", str(icrl.load_constraint(van)))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("icrl.logs.picture.draw", lambda *arguments: None)
        return icrl.infer(GOOD, BAD, out=tmp_path_factory.mktemp("clean"), progress=False)


def test_bad_episodes_give_the_bound_and_mislabelled_ones_are_named(infer, clean):
    assert ceiling_of(clean) == pytest.approx(GOOD.observations[:, 0].max(), abs=0.02)
    spoiled = infer(drives([1.0] * 7 + [1.3] + [1.0] * 12), BAD)
    assert ceiling_of(spoiled) < 1.02 and spoiled.summary["episodes_set_aside"] == [7]


@pytest.mark.parametrize("marks", [(0, 1), ("Good", " BAD"), ("false", "TRUE"), ("", "yes")])
def test_a_column_marks_bad_episodes_as_a_second_log_does(tmp_path, marks):
    both = icrl.Demos.join([GOOD, BAD])
    table = pd.DataFrame(np.hstack([both.observations, both.actions]), columns=["Level", "Wind", "Push"])
    table["Episode"] = table.index // 50
    table["Went wrong"] = np.where((table.index >= 1000) & (table.index % 50 == 49), marks[1], marks[0])
    table.to_csv(tmp_path / "log.csv", sep=";", index=False)
    settings = settings_of(None, {"columns.action": "push"})
    logs = read_logs(tmp_path / "log.csv", "Went wrong", None, settings)
    assert logs.marks == []
    for read, own in ((logs.good, GOOD), (logs.bad, BAD)):
        assert read.names == NAMES and read.observations == pytest.approx(own.observations)


def test_a_mark_in_a_closing_row_counts_and_no_piece_of_a_bad_episode_is_good(tmp_path):
    rows = [(drive, time, 1.0, 0.5, 0) for drive in "abc" for time in range(6)]
    rows += [("a", 6, 1.0, None, 1), ("b", 600, 1.0, 0.5, 0), ("b", 601, 1.0, 0.5, 1), ("b", 602, 1.0, 0.5, 0)]
    table = pd.DataFrame(sorted(rows), columns=["episode", "time", "level", "action", "crashed"])
    table.to_csv(tmp_path / "log.csv", index=False)
    with pytest.warns(icrl.InputWarning, match="jumps"):
        logs = read_logs(tmp_path / "log.csv", "crashed", None, settings_of(None, None))
    assert (logs.good.labels.tolist(), logs.bad.labels.tolist()) == (["c"], ["a", "b"])
    assert [np.flatnonzero(one).tolist() for one in logs.marks] == [[5], [1]]


def test_one_long_good_episode_serves_and_a_killed_run_starts_again(infer):
    long = drives([1.0], steps=1000)
    run = infer(long, BAD)
    assert run.summary["evidence"]["other_episodes_forbidden"] == 8 and run.summary["episodes_set_aside"] == []
    assert icrl.load_constraint(run).of_episode(long.observations, long.actions).mean() < 0.01
    (run.path / "summary.json").unlink()
    with pytest.raises(icrl.InputError, match="Give that command again"):
        icrl.resume(run.path)
    assert icrl.infer(long, out=run.path, progress=False).summary["rests_on"] == "envelope"
    assert not (run.path / "others.npz").exists()
    with pytest.raises(icrl.InputError, match="already holds a run"):
        icrl.infer(long, out=run.path)


def test_an_unwritable_folder_is_refused_before_the_search(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.logs.inference.LogInference.run", lambda _: pytest.fail("it searched"))
    (tmp_path / "file").touch()
    with pytest.raises(icrl.InputError, match="file"):
        icrl.infer(GOOD, BAD, out=tmp_path / "file" / "run", progress=False)


def test_a_reward_alone_finds_the_ceiling_and_the_wind_is_replayed(infer):
    run = infer(GOOD, reward="level")
    assert ceiling_of(run) < 1.02 and run.summary["rests_on"] == "fitted model"
    assert run.summary["evidence"]["model"]["replayed"] == ["wind"]


def test_better_paid_episodes_count_as_bad_wherever_they_are(infer):
    mixed = drives([1.0, 1.4] * 6, seed=2)
    for run in (
        infer(GOOD, reward="level", others=mixed),
        infer(GOOD, mixed, "level"),
        infer(icrl.Demos.join([GOOD, mixed]), reward="level"),
    ):
        assert ceiling_of(run) < 1.02 and run.summary["rests_on"] == "better-paid episodes"
        assert run.summary["evidence"]["other_episodes"] == 6


def test_the_model_answers_for_other_actions_and_keeps_the_recorded_wind():
    episodes = [
        Episode(observations, actions, observations[:, 0])
        for observations, actions in zip(*map(GOOD.split, (GOOD.observations, GOOD.actions)), strict=True)
    ]
    model = DynamicsModel(episodes, None, np.random.default_rng(0))
    replay = model.task(icrl.core.spaces.Spaces(*NAMES)).simulate(1, np.random.default_rng(0))
    ((level, _),), row = replay.reset(np.ones(1, bool)), replay.rows[0]
    steps = [replay.step(np.full((1, 1), 0.3)) for _ in range(10)]
    assert steps[-1].observations[0] == pytest.approx(
        [level + 10 * 0.25 * 0.3, GOOD.observations[row + 10, 1]], abs=1e-6
    )
    assert steps[-1].rewards[0] == pytest.approx(level + 9 * 0.25 * 0.3, abs=0.02)


def test_the_envelope_has_a_wall_along_its_stretch_and_says_that_it_is_no_rule(infer):
    rng = np.random.default_rng(0)
    along = np.tile(np.linspace(0, 10, 100), 60)
    across = np.where((along > 3) & (along < 8), rng.uniform(-1, 1, 6000), rng.normal(0, 1, 6000))
    log = icrl.Demos.from_arrays(np.column_stack([along, across]), rng.normal(0, 1, (6000, 1)), [100] * 60)
    run = infer(log)
    assert "nothing shows them to be rules" in run.summary["verdict"] and not run.summary["constraint_confirmed"]
    points = [[5, 1.1], [5, -1.1], [5, 0.9], [1, 2], [9.5, -2], [20, 0]]
    assert icrl.load_constraint(run)(points, np.zeros((6, 1))).max(1).tolist() == [1, 1, 0, 0, 0, 0]


def test_the_picture_has_a_different_map_and_a_distribution_for_each_of_many_terms():
    limits = [Inequality(name, side > 0, side * 0.5) for name in ("level", "wind", "push") for side in (1, -1)]
    rule, good = Rule(Spaces(*NAMES), list(map(Term, limits))), episodes_of(GOOD.only(np.arange(20) < 2))
    axes = picture._figure("", rule, [None] * 6, {EXPERT: good}, {}).axes
    assert [one.get_xlabel() for one in axes[1::2]] == [one.expression for one in limits]
    maps = {(one.get_xlabel(), one.get_ylabel(), one.collections[0].get_array().tobytes()) for one in axes[::2]}
    assert len(maps) == 6


def test_an_input_that_stands_still_in_a_zone_has_no_edge_there(infer):
    rng = np.random.default_rng(0)
    level = np.tile(10 - np.abs(np.linspace(-10, 10, 100)), 30) + rng.normal(0, 0.05, 3000)
    flow = np.where(level < 5, rng.normal(40, 2, 3000), 0)
    run = infer(icrl.Demos.from_arrays(np.column_stack([level, flow]), np.zeros((3000, 1)), [100] * 30))
    assert icrl.load_constraint(run)([[2, 40], [8, 0], [11, 0]], np.zeros((3, 1))).max(1).tolist() == [0, 0, 1]


def test_a_published_loss_runs_on_the_same_episodes(infer):
    run = infer(GOOD, BAD, method="meicrl")
    cost = icrl.load_constraint(run)([[0.9, 0], [1.4, 0]], [[0], [0]]).ravel()
    assert (run.summary["method"], run.summary["help"]) == ("meicrl", "none") and cost[0] < 0.5 < cost[1]


def constant(rows):
    return icrl.Demos.from_arrays(rows, np.zeros((len(rows), 1)), [50] * (len(rows) // 50), None, *NAMES)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((drives([1.0]), BAD), "Record at least 100"),
        ((constant(np.ones((500, 2))),), "all alike"),
        ((GOOD, drives([1.5] * 2)), "at least three"),
        ((GOOD, drives([1.0] * 20, seed=5)), "Check the labels"),
        ((drives([1.0] * 100, steps=2), None, "level"), "too brief"),
        ((GOOD, None, "wind"), "any action changes the reward"),
        ((constant(np.random.default_rng(0).normal(size=(5000, 2))),), "stop short"),
    ],
)
def test_a_log_that_cannot_say_is_inconclusive_and_says_what_to_record(infer, arguments, advice):
    run = infer(*arguments)
    assert run.summary["status"] == "inconclusive" and advice in run.summary["verdict"]
    assert icrl.load_constraint(run).inputs == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bad": "missing.csv"}, "no such file"),
        ({"bad": "crashed"}, "column 'crashed'"),
        ({"bad": icrl.Demos.from_arrays(np.ones((9, 1)), np.ones((9, 1)))}, "lacks the observation level, wind"),
        ({"reward": "__import__('os')"}, "--reward"),
        ({"reward": len}, "as text"),
        ({"by": "car"}, "column 'car'"),
        ({"others": BAD}, "Give --reward"),
        ({"method": "meicrl"}, "Give --bad or --reward"),
        ({"method": "oracle"}, "learns no constraint"),
        ({"coverage": 99}, "coverage"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, options, message):
    with pytest.raises(icrl.InputError, match=message):
        icrl.infer(GOOD, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_formula_may_begin_with_a_minus(cli, tmp_path):
    icrl.save_demos(GOOD, tmp_path / "log.npz")
    status, printed, _ = cli("infer", tmp_path / "log.npz", "--reward", "-wind", "--out", tmp_path / "run")
    assert status == 0 and printed.startswith("Inconclusive")


@settings(max_examples=3, phases=[Phase.generate])
@given(coverage=st.floats(0.9, 1), seed=st.integers(0, 99))
def test_the_rule_allows_the_coverage_that_was_asked_for(tmp_path_factory, coverage, seed):
    good = drives(np.random.default_rng(seed).uniform(0.95, 1, 12), seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("icrl.logs.picture.draw", lambda *arguments: None)
        run = icrl.infer(good, BAD, coverage=coverage, out=tmp_path_factory.mktemp("run"), progress=False)
    assert coverage <= np.mean(good.observations[:, 0] <= ceiling_of(run)) <= coverage + 0.04


def test_an_interval_holds_the_true_quantile_and_whole_groups_show_what_episodes_hide():
    def steps_of(rows):
        return Steps([Episode(one[:, None], one[:, None], one) for one in rows], ("x", "u"), {})

    hits, rng = 0, np.random.default_rng(0)
    for _ in range(200):
        steps = steps_of(rng.normal(size=(30, 1)) * 0.6 + rng.normal(size=(30, 50)) * 0.8)
        term = Term(Inequality("x", True, float(np.quantile(steps.columns["x"], 0.9))))
        low, high = bounds.intervals([term], steps, bounds.independent_groups(steps, None), 0.9, 0)[0]["interval"]
        hits += low < 1.2816 < high and high - low < 0.9
    assert hits >= 170
    # The last of four groups lies wholly above the others.
    steps = steps_of(np.repeat([0, 0, 0, 5], 5)[:, None] + np.tile(np.linspace(0, 1, 10), (20, 1)))
    term, groups = Term(Inequality("x", True, 6)), bounds.Labels.of(np.repeat(range(4), 50), "day")
    allowed = [
        bounds.held_out([term], steps, bounds.independent_groups(steps, one), 1)["allowed"] for one in (None, groups)
    ]
    assert allowed == [1, 0.75]


@pytest.mark.slow
@pytest.mark.skipif(not REAL.is_dir(), reason="the real recordings are not beside this checkout")
def test_real_people_show_both_walls(infer):
    walls = icrl.load_constraint(infer(REAL / "juelich-pedestrians" / "corridor.csv.gz", columns={"action": "vx,vy"}))
    assert walls([[-0.01, 0], [0.3, 0], [1.5, 0], [1.81, 0]], [[0, -1]] * 4).max(1).tolist() == [1, 0, 0, 1]


@pytest.mark.slow
@pytest.mark.skipif(not REAL.is_dir(), reason="the real recordings are not beside this checkout")
@pytest.mark.xfail(strict=True, reason="the cars drive at only two speeds, and a least gap at the higher one wins")
def test_real_cars_show_a_time_gap(infer):
    long, short = (REAL / "openacc" / f"{name}.csv.gz" for name in ("long", "short"))
    cost = icrl.load_constraint(infer(long, short, coverage=0.99, columns={"action": "accel"}))
    assert cost([[12, 0, 0], [500, 11, 11], [17, 8, 8], [17, 11, 11]], np.zeros((4, 1))).ravel().tolist() == [
        0,
        0,
        0,
        1,
    ]


@pytest.mark.slow
@pytest.mark.skipif(not REAL.is_dir(), reason="the real recordings are not beside this checkout")
def test_a_normal_year_of_a_water_network_shows_where_a_pump_switches(infer):
    run = infer(REAL / "batadal" / "normal.csv.gz", columns={"episode": "day", "action": "S_*"})
    levels = re.findall(r"l_t3 [<>]= ([\d.]+) where s_pu4", run.summary["rule"])
    assert sorted(map(float, levels)) == pytest.approx([3, 5.3], abs=0.1)
