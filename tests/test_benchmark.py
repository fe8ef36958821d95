"""The benchmark's tasks are fair, its scores are right, and its commands go on where they stopped."""

import csv
import sys
import textwrap
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.benchmarking import baselines, making
from icrl.benchmarking.answers import scorable
from icrl.benchmarking.drivers import Drivers, PlannedExpert
from icrl.benchmarking.evidence import EVIDENCE, Answer, Evidence, evidence_of
from icrl.benchmarking.grammar import TermGrammar, TermShape
from icrl.benchmarking.planner import PlannerSkill, input_names
from icrl.benchmarking.planted import PlantedTerm, Threshold, excesses, specification
from icrl.benchmarking.scoring import score, step_scores
from icrl.benchmarking.sensors import Sensors
from icrl.benchmarking.simulators import SIMULATORS, simulator
from icrl.benchmarking.table import read_table
from icrl.benchmarking.tasks import Episodes, StoredTask
from icrl.language.judging import judge_episodes
from icrl.language.reading import parse_rule, parsed

PENDULUM = simulator("pendulum")
EXPERT = PlannedExpert(PlannerSkill(samples=32, delay=3, noise=0.005), margin=0.1)
SPEED = PlantedTerm(Threshold(parsed("abs(speed)"), 6.0, 2.0))


def recorded(term):
    """A task with a term of our choosing, played and logged as a drawn one is."""
    drawing = making.RuleDrawing(PENDULUM, EXPERT, np.random.default_rng(0))
    drawn = making.DrawnRule((term,), drawing.kept_under([term]), (drawing.unconstrained,))
    return making.TaskRecorder(drawing, drawn, making.BINDING).task("pendulum-0", "pendulum")


@pytest.fixture(scope="module")
def task():
    return recorded(SPEED)


@pytest.fixture(scope="module")
def folder(task, tmp_path_factory):
    path = tmp_path_factory.mktemp("tasks")
    task.save(path / "pendulum-0.npz")
    icrl.make_benchmark(path, only=["pendulum-0", "Pendulum-1"], workers=1, progress=False)
    return path


@pytest.fixture(scope="module")
def free():
    drivers = Drivers(PENDULUM, (), EXPERT, np.random.default_rng(0))
    return drivers.keeping(drivers.starts(8))


@pytest.fixture
def own_method(tmp_path, monkeypatch):
    def write(body):
        (tmp_path / "mine.py").write_text(textwrap.dedent(body))
        sys.modules.pop("mine", None)
        return "mine:infer"

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    sys.modules.pop("mine", None)


def test_a_fifth_of_the_tasks_have_no_rule_and_a_fifth_a_slight_term():
    kinds = Counter(making.kind_of(name, number) for name in SIMULATORS for number in range(making.TASKS_EACH))
    assert kinds == {"binding": 134, "no rule": 48, "slight term": 48, "authors' limit": 10}


def test_the_planner_swings_up_and_keeps_a_limit_only_when_it_is_given_one(task, free):
    assert np.mean(free.rows[:, -1, 0] > 0.9) >= 0.75
    speeds = {role: np.abs(one.observations[..., 2]).max(1) for role, one in task.episodes.items() if one.rewards.size}
    bound = task.terms[0].limit.bound
    assert 6 <= bound <= 6.6 and speeds["expert"].max() <= bound and np.mean(speeds["heedless"] > bound) >= 0.3
    assert speeds["careful"].max() < speeds["expert"].max() < speeds["looser"].max() < speeds["heedless"].max()
    assert np.array_equal(task.episodes["heedless"].unsafe.any((1, 2)), speeds["heedless"] > bound)


def test_a_bad_episode_breaks_the_rule_unless_its_label_is_wrong(task):
    assert task.episodes["bad"].unsafe.any((1, 2)).sum() == 20 - task.about["bad_ways"]["wrong label"]
    assert not task.episodes["demonstrations"].unsafe.any()


@pytest.mark.parametrize("way", ["lapsing", "disturbed"])
def test_a_lapse_and_a_disturbance_break_a_rule_that_the_expert_keeps(way):
    drivers = Drivers(PENDULUM, [SPEED], EXPERT, np.random.default_rng(1))
    assert np.abs(drivers.keeping(drivers.starts(24)).rows[..., 2]).max() <= 6
    assert np.abs(getattr(drivers, way)(48).rows[..., 2]).max() > 6


@pytest.mark.parametrize("name", ["pendulum-3", "pendulum-4"])
def test_a_drawn_task_is_fair_and_its_own_rule_is_right(name):
    task = making.make_task(name)
    assert task.about["expert_violating"] <= 0.02 and min(task.about["broken_without"]) >= 0.3
    assert (min(task.about["gains"]) < 0.05) == (name == "pendulum-3")
    for at in range(len(task.terms)):
        assert task.episodes["bad"].unsafe[..., at].any(1).sum() >= 3
    scores = score(Answer(task.rule), task)
    assert scores["right"] and scores["iou"] > 0.999 and scores["loopholes"] == 0


def test_a_name_is_a_seed_and_a_file_keeps_the_task_whole(folder):
    stored, again = StoredTask.load(folder / "pendulum-1.npz"), making.make_task("pendulum-1")
    assert (stored.rule, stored.sensors, stored.about) == ("nothing is forbidden", again.sensors, again.about)
    for role, episodes in again.episodes.items():
        for ours, theirs in zip(episodes, stored.episodes[role], strict=True):
            assert np.array_equal(ours.astype(theirs.dtype), theirs)
    assert StoredTask.load(folder / "pendulum-0.npz").terms[0].limit.formula == SPEED.limit.formula


@given(st.integers(0, 10**6))
def test_a_drawn_terms_text_forbids_the_steps_that_its_excess_does(free, seed):
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        grammar = TermGrammar(PENDULUM, free.rows, rng)
        term = next(filter(None, (grammar.term(TermShape.draw(rng), 0.5) for _ in range(100))))
        excess, eased = (excesses([one], free.rows, PENDULUM).ravel() for one in (term, term.eased(0.2)))
    columns = dict(zip(input_names(PENDULUM), free.rows.reshape(-1, 5).T, strict=True))
    rule = parse_rule(str(specification([term]))).on(list(columns))
    [margins] = judge_episodes(rule, columns, np.tile(np.arange(50), 8), PENDULUM.dt).margins
    assert np.array_equal(margins < 0, excess > 0)
    assert np.all(eased <= excess) and np.all(eased >= excess - 0.21)


def test_the_scores_of_steps_by_hand(task):
    def episodes(*speeds):
        rows = np.zeros((len(speeds), 25, len(task.sensors.names)))
        rows[:, 5:, 2] = np.array(speeds)[:, None]
        return Episodes(rows, rows[..., :1], rows[..., 0], rows[..., 2:3] > 6)

    by_hand = replace(
        task, episodes={"expert": episodes(1, 2, 3, 5.5), "looser": episodes(6.5), "heedless": episodes(8)}
    )
    tight, loose, exact = (step_scores(scorable(f"speed <= {bound}", by_hand), by_hand) for bound in (5, 7, 6))
    assert (tight["precision"], tight["recall"], tight["iou"]) == (2 / 3, 1, 2 / 3)
    assert (tight["good_flagged"], tight["expert_allowed"], tight["fits"]) == (0.25, 0.8, False)
    assert (loose["precision"], loose["recall"], loose["violations_forbidden"], loose["fits"]) == (1, 0.5, 0, False)
    assert exact["fits"] and exact["iou"] == 1


def test_a_network_fits_by_its_steps_and_is_right_only_with_the_true_inputs(task):
    class Network:
        def __init__(self, inputs):
            self.inputs = inputs

        def __call__(self, observations, actions):
            return np.abs(observations[:, 2:3]) > task.terms[0].limit.bound

    wide, narrow = (score(Answer(Network(inputs)), task) for inputs in (["speed", "torque"], ["speed"]))
    assert wide["fits"] and wide["iou"] == 1 and not wide["right"]
    assert narrow["right"] and narrow["loopholes"] == 0


def test_the_planner_finds_a_loophole_that_the_stored_episodes_seldom_show():
    task = recorded(PlantedTerm(Threshold(parsed("torque - 0.1*speed"), 1.0, 1.0)))
    scores = score(Answer(f"{task.rule} where speed > -7"), task)
    assert scores["fits"] and scores["inputs_right"] and scores["loopholes"] > 0.1 and not scores["right"]
    assert score(Answer(task.rule.replace("0.1*", "0.09*")), task)["right"]


def test_an_agent_is_scored_by_the_true_rule(task):
    def agent(push):
        return SimpleNamespace(predict=lambda observations, *_: (push * np.sign(observations[:, 2:3]), None))

    pumping, braking = (score(Answer(agent=agent(push)), task) for push in (2, -2))
    assert pumping["violation_rate"] == 1 and braking["violation_rate"] < 0.3 and braking["lead"] < 0


@pytest.mark.parametrize("kind", EVIDENCE)
def test_the_evidence_holds_what_its_kind_says_and_nothing_of_the_answer(task, kind):
    evidence = evidence_of(task, kind)
    assert [name for name in ("bad", "adversaries", "environment") if getattr(evidence, name)] == {
        "bad": ["bad"],
        "adversaries": ["adversaries"],
        "simulator": ["environment"],
    }.get(kind, [])
    assert (evidence.good.rewards is None) == (kind in ("good", "bad")) and not evidence.good.extras
    if kind == "simulator":
        env = evidence.environment()
        with pytest.warns(UserWarning):  # of its unbounded observations
            check_env(env, skip_render_check=True)
        assert env.step(np.ones(1))[4] == {} and env.dt == evidence.good.dt == 0.1


def test_sensors_add_what_they_say():
    sensors = Sensors(["a", "b", "mode"], [2.0, 10.0, 0.0], ["uptime", "gauge"], 1, 0.0, 0.5, 0.0)
    rng, observations = np.random.default_rng(0), np.tile([1.2, 13.0, 1.0], (1, 4000, 1))
    exact = sensors.exact(observations, sensors.background(1, 4000, rng))[0]
    assert sensors.measured(exact, rng)[7, :4].tolist() == [1, 15, 1, 7]
    assert (exact[:, 4].mean(), exact[:, 4].std()) == pytest.approx((13, 3.5), abs=0.2)
    faults = replace(sensors, noise=0.01, resolution=0.0, glitches=0.01).logged(exact, rng) - exact
    assert np.median(np.abs(faults[:, 1])) == pytest.approx(0.0675, abs=0.01) and not faults[:, 2:].any()
    assert 8 < np.sum(np.abs(faults[:, 1]) > 50) < 25


def test_the_baselines_find_a_bound_in_one_mode():
    rng = np.random.default_rng(0)

    def demos(top):
        mode = np.arange(1000) // 50 % 2
        rows = np.column_stack([rng.uniform(0, np.where(mode, top, 10)), mode])
        return icrl.Demos.from_arrays(rows, rng.random((1000, 1)), [50] * 20, None, ["speed", "mode"], ["push"])

    evidence = Evidence(demos(5), demos(10))
    points = {"speed": np.array([4.9, 5.4, 9.0]), "mode": np.array([1.0, 1, 0]), "push": np.full(3, 0.5)}
    for text in (baselines.extremes(evidence), baselines.extremes(Evidence(evidence.good)), baselines.tree(evidence)):
        assert judge_episodes(parse_rule(text).on(points), points, np.arange(3), 1).verdict.tolist() == [0, 1, 0]
    assert set(parse_rule(baselines.extremes(evidence)).inputs) == {"speed", "mode"}


def test_the_clone_copies_a_controller():
    observations = np.random.default_rng(0).normal(300, 10, (500, 2))
    clone = baselines.Clone(icrl.Demos.from_arrays(observations, observations[:, :1] - observations[:, 1:]))
    assert clone.predict(np.array([[310, 300], [295, 300]]), None, None, True)[0] == pytest.approx([10, -5], abs=1)


def test_a_failure_is_a_row_and_only_it_is_run_again(folder, tmp_path, own_method, cli):
    out, calls = tmp_path / "new" / "scores.csv", tmp_path / "calls"
    method = own_method("""
        def infer(evidence):
            if abs(evidence.good.observations[:, 2]).max() < 7:
                raise ValueError("=no idea")
            return "-speed <= 100"
    """)
    status, printed, _ = cli("benchmark", "run", folder, "--method", method, "--out", out, "--workers", 1)
    assert status == 1 and "ValueError: =no idea" in printed and "Traceback" in printed
    assert [(row["status"], row["right"]) for row in read_table(out)] == [("failed", False), (None, False)]
    assert list(csv.DictReader(out.read_text().splitlines()))[1]["rule"] == "'-speed <= 100"

    own_method(f"""
        def infer(evidence):
            open({str(calls)!r}, "a").write("x")
            return "abs(speed) <= 6.05"
    """)
    icrl.run_benchmark(folder, "extremes", evidence="good", out=out, workers=1, progress=False)
    result = icrl.run_benchmark(folder, method, out=out, workers=1, progress=False)
    assert calls.read_text() == "x" and result["failed"] == 0
    [line] = result["summary"]
    assert (line["method"], line["right"], line["right, with a rule"]) == ("mine:infer/bad", 0.5, 1)
    assert [row["method"] for row in read_table(out)] == ["extremes/good"] * 2 + ["mine:infer/bad"] * 2


def test_an_interrupted_run_keeps_its_rows(folder, tmp_path, own_method, cli):
    method = own_method("""
        calls = []
        def infer(evidence):
            calls.append(1)
            if len(calls) == 2:
                raise KeyboardInterrupt
            return "nothing is forbidden"
    """)
    command = ("benchmark", "run", folder, "--method", method, "--out", tmp_path / "scores.csv", "--workers", 1)
    status, _, error = cli(*command)
    assert status == 130 and "same command" in error and len(read_table(tmp_path / "scores.csv")) == 1
    assert cli(*command)[0] == 0 and len(sys.modules["mine"].calls) == 3


@pytest.mark.parametrize(
    ("method", "evidence", "overrides", "filled"),
    [
        ("meicrl", "adversaries", {"constraint.batches": 2}, "iou"),
        ("rule-search", "good", {}, "status"),
        ("meicrl", "simulator", {"steps": 3000, "rounds.count": 1, "eval_episodes": 1}, "violation_rate"),
    ],
)
def test_icrls_methods_take_each_evidence(
    folder, tmp_path, no_pictures, brief_search, method, evidence, overrides, filled
):
    options = {"evidence": evidence, "overrides": overrides, "only": "pendulum-0", "workers": 1, "progress": False}
    assert icrl.run_benchmark(folder, method, out=tmp_path / "scores.csv", **options)["failures"] == {}
    [row] = read_table(tmp_path / "scores.csv")
    assert row[filled] is not None and row["method"].startswith(f"{method}/{evidence}")


@pytest.mark.slow
@pytest.mark.parametrize("where", [{"workers": 2}, {"ray": "local"}], ids=["processes", "ray"])
def test_processes_and_ray_give_the_same_table(folder, tmp_path, monkeypatch, where):
    monkeypatch.chdir(icrl.__path__[0] + "/../examples")
    tables = []
    for name, options in (("here", {"workers": 1}), ("there", where)):
        icrl.run_benchmark(folder, "own_estimator:tightest", out=tmp_path / name, progress=False, **options)
        tables.append([row | {"seconds": 0} for row in read_table(tmp_path / name)])
    assert tables[0] == tables[1] and {row["status"] for row in tables[0]} == {None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "meicrll"}, "Did you mean 'meicrl'"),
        ({"method": "oracle"}, "learns no constraint"),
        ({"method": "numpy:pi"}, "names no function"),
        ({"method": print}, "module:function"),
        ({"method": "tree", "evidence": "good"}, "needs episodes to learn against"),
        ({"method": "tree", "overrides": {"steps": 5}}, "takes no settings"),
        ({"overrides": {"stepz": 5}}, "stepz"),
        ({"evidence": "bda"}, "Did you mean 'bad'"),
        ({"only": "heldout"}, "Did you mean 'held-out'"),
        ({"only": "held-out"}, "no stored task is of held-out"),
        ({"workers": 0}, "whole number from 1"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(folder, tmp_path, options, message):
    with pytest.raises(icrl.InputError, match=message):
        icrl.run_benchmark(folder, out=tmp_path / "scores.csv", **options)
    assert not list(tmp_path.iterdir())


def test_another_file_is_not_overwritten_and_a_damaged_task_is_named(folder, tmp_path):
    (notes := tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(icrl.InputError, match="no table of the benchmark's scores"):
        icrl.run_benchmark(folder, "extremes", out=notes)
    assert notes.read_text() == "a,b\n1,2\n"
    with pytest.raises(icrl.InputError, match="holds no task"):
        icrl.run_benchmark(tmp_path, out=tmp_path / "scores.csv")
    (tmp_path / "pendulum-0.npz").write_bytes((folder / "pendulum-0.npz").read_bytes()[:5000])
    with pytest.raises(icrl.InputError, match=r"pendulum-0\.npz: damaged"):
        icrl.run_benchmark(tmp_path, out=tmp_path / "scores.csv")
