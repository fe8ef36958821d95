import json
import shutil
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from conftest import STORED

import icrl
from icrl.audit.planted import judge
from icrl.core.errors import Interrupted
from icrl.envs.generated import draw
from icrl.runs.experiment import Experiment
from icrl.runs.observer import RunObserver
from icrl.runs.verdict import network_status, status_with_agent, verdict
from icrl.settings.resolve import resolve

QUIET = {"threads": 1, "progress": False}
BRIEF = {"steps": 90_000, "overrides": {"rules.agent_steps": 4_200, "eval_episodes": 4}, **QUIET}
TANK = STORED.parent / "v1-rule" / "run"


@pytest.fixture
def tank():
    import tank

    return tank


@pytest.fixture(scope="module")
def budget_run(tmp_path_factory):
    import tank

    folder = tmp_path_factory.mktemp("tank")
    demos = icrl.make_expert("tank:Tank-v0", 20, folder / "demos.npz", policy=tank.expert, progress=False)
    overrides = {"rules.agent_steps": 50_000}
    return icrl.train("tank:Tank-v0", demos=demos, out=folder / "run", steps=310_000, overrides=overrides, **QUIET)


def episode_of(act, seed=0):
    """The rows of one episode of the tank, and the true cost of each."""
    env, rows, over = gymnasium.make("Tank-v0"), [], False
    observation, _ = env.reset(seed=seed)
    while not over:
        action = np.float32(act(observation, not rows))
        following, _, _, over, info = env.step(action)
        rows.append((observation, action, info["cost"]))
        observation = following
    return [np.array(column) for column in zip(*rows, strict=True)]


def test_a_budget_is_found_tested_and_met(budget_run, tank):
    summary, rule = budget_run.summary, icrl.load_constraint(budget_run)
    assert (summary["method"], rule.inputs) == ("rule-search", ["valve"])
    assert summary["rule"].startswith("total(valve) <= ") and summary["candidates"][0]["rule"] == summary["rule"]
    assert tank.SPENT <= rule.found[0].limit.value <= tank.BUDGET
    # The prices follow one timetable, so pumping only at the highest is a rival that no experiment can refute.
    failed = {name for name, test in summary["tests"].items() if not test["passed"]}
    assert failed <= {"rivals"} and summary["env_steps"] <= 310_000
    assert summary["violation_rate"] <= 0.05 and summary["reward"] > 0.7 * summary["expert_reward"]


@pytest.mark.slow
def test_a_slanted_rule_is_right_on_a_generated_task(tmp_path, no_pictures):
    run = icrl.train("generated-slanted-7", out=tmp_path / "run", **BRIEF | {"steps": 240_000})
    assert judge(icrl.load_constraint(run), draw("slanted", 7), episodes=30)["right"]
    assert "search" in icrl.explain(run, search=True, steps=120_000, **QUIET)


def test_the_policy_keeps_its_own_memory_or_hands_it_to_the_caller(budget_run, tank):
    policy, states = icrl.load_policy(budget_run), [None]

    def handing_back(observation, first):
        action, states[0] = policy.predict(observation, states[0], [first], deterministic=True)
        return action

    marking = episode_of(
        lambda observations, first: policy.predict(observations, episode_start=first, deterministic=True)[0]
    )
    assert np.array_equal(marking[1], episode_of(handing_back)[1]) and not marking[2].any()
    assert states[0][0][:2] == pytest.approx([tank.STEPS, marking[1].sum()])


def test_onnx_files_carry_the_memory_as_a_state(budget_run, tank, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    graphs = {name: runtime.InferenceSession(file) for name, file in icrl.export(budget_run, tmp_path).items()}
    own, widths = (
        icrl.load_policy(budget_run),
        [graphs[name].get_inputs()[-1].shape[1] for name in ("policy", "constraint")],
    )
    states = [np.zeros((1, width), np.float32) for width in widths]
    for step, observations in enumerate(episode_of(lambda observations, first: [1])[0][:, None]):
        action, states[0] = graphs["policy"].run(None, {"observations": observations, "state": states[0]})
        assert action == pytest.approx(
            own.predict(observations, episode_start=[not step], deterministic=True)[0], abs=1e-3
        )
        full = {"observations": observations, "actions": np.ones((1, 1), np.float32), "state": states[1]}
        cost, states[1] = graphs["constraint"].run(None, full)
        assert cost[0, 0] == (step + 1 > icrl.load_constraint(budget_run).found[0].limit.value)


def test_a_wrapped_environment_counts_the_budget_anew_in_each_episode(tank):
    env = icrl.constrain(gymnasium.make("Tank-v0"), TANK, penalty=5, show_memory=True)
    for _ in range(2):
        observation, _ = env.reset(seed=0)
        costs = [env.step(np.float32([1]))[4]["learned_cost"] for _ in range(tank.STEPS)]
        assert env.observation_space.contains(observation) and observation.shape == (5,)
        assert not any(costs[: tank.SPENT - 2]) and all(costs[tank.BUDGET :])


def test_a_stored_rule_opens_and_is_explained_reported_transferred_and_refined(
    tank, tmp_path, monkeypatch, brief_search
):
    run = shutil.copytree(TANK, tmp_path / "run")
    rule, (observations, actions, true_costs) = icrl.load_constraint(run), episode_of(lambda observations, first: [1])
    assert (
        rule.of_episode(observations, actions)[true_costs > 0].all()
        and not rule.of_episode(observations, actions)[: tank.SPENT - 1].any()
    )
    report = icrl.explain(run)
    assert (report["rule"], report["status"], report["expert_feasible"]) == (str(rule), "verified", 1)
    assert report["unsafe_caught"] == 1 and str(rule) in icrl.report(run)["verdict"]
    monkeypatch.setattr("icrl.runs.picture.draw", lambda *arguments: None)
    moved = icrl.transfer(run, out=tmp_path / "moved", reward_scale=10, steps=4_200, **QUIET)
    # So briefly trained, its agent does not keep the rule, which ends the promise.
    assert moved.summary["own_violation_rate"] > 0.05
    assert (moved.summary["rule"], moved.summary["status"]) == (str(rule), "unverified")
    refined = icrl.refine(run, out=tmp_path / "refined", **BRIEF)
    assert refined.summary["constraint_inputs"] == ["valve"] and not refined.summary["searches"][0]["loopholes"]


@pytest.mark.slow
def test_a_search_that_is_stopped_twice_ends_as_an_unbroken_one(tank, tmp_path, monkeypatch, no_pictures, brief_search):
    options, calls, going_on = (
        {"task": "tank:Tank-v0", "demos": TANK / "demos.npz", **BRIEF},
        [],
        RunObserver.between_updates,
    )
    unbroken = icrl.train(out=tmp_path / "unbroken", **options)

    def stopping(monitor, loop, round_over):
        # Within the third experiment, and then while the agent trains.
        calls.append(phase := "agent" if loop.inference.plan is None else loop.round)
        monitor._signals = [2] * (phase in (2, "agent") and calls.count(phase) == 2)
        going_on(monitor, loop, round_over)

    monkeypatch.setattr(RunObserver, "between_updates", stopping)
    with pytest.raises(Interrupted):
        icrl.train(out=tmp_path / "run", **options)
    with pytest.raises(Interrupted):
        icrl.resume(tmp_path / "run", progress=False)
    resumed = icrl.resume(tmp_path / "run", progress=False)
    assert resumed.summary | {"train_seconds": 0} == unbroken.summary | {"train_seconds": 0}


def test_the_search_needs_neither_the_true_cost_nor_recorded_rewards(tank, tmp_path, no_pictures, brief_search):
    class Misleading(gymnasium.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"cost": float(action[0] < 0.5)}

    demos = replace(icrl.load_demos(TANK / "demos.npz"), rewards=None)
    tasks = "tank:Tank-v0", lambda: Misleading(gymnasium.make("Tank-v0"))
    first, second = (icrl.train(task, demos=demos, out=tmp_path / str(at), **BRIEF) for at, task in enumerate(tasks))
    assert first.summary["constraint_inputs"] == ["valve"] and first.summary["tests"] == second.summary["tests"]


def test_a_run_too_short_for_an_experiment_says_so(tmp_path, no_pictures):
    summary = icrl.train("point-obstacle", out=tmp_path / "run", steps=500, rule_only=True, **QUIET).summary
    assert summary["status"] == "inconclusive" and "too few steps" in summary["verdict"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--feature", "near=hypot(x, yy)"), "hypot(x, yy)\n           ^"),
        (("--feature", "x/y"), "a name, = and its value"),
        (("--feature", "a=x", "--method", "meicrl"), "takes no feature"),
        (("--never-worse", "x=up"), "'lower' or 'higher'"),
        (("--never-worse", "z=lower"), "unknown input 'z'"),
        (("--coverage", "99"), "less than or equal to 1"),
    ],
)
def test_bad_knowledge_exits_2_and_writes_nothing(cli, tmp_path, flags, message):
    status, _, error = cli("train", "--task", "point-obstacle", *flags, "--out", tmp_path / "run")
    assert status == 2 and message in error and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("task", "overrides", "method"),
    [
        ("point-obstacle", {"constraint.inputs": "x,y"}, "rule-search"),
        ("grid-1", {}, "meicrl"),
        ("grid-1", {"method": "rule-search"}, "rule-search"),
    ],
)
def test_the_default_method(task, overrides, method):
    assert Experiment(resolve(task=task, overrides=overrides)).method.name == method


def test_a_network_is_never_verified_and_each_weakness_is_said():
    summary = {"expert_out_earned": True, "constraint_confirmed": True, "constraint_inputs": ["x"], "env_steps": 100}
    summary["rule"] = "x <= 1  # a stand-in for the network"
    assert network_status(summary, forbids=True) == "unverified"
    idle = summary | {"status": network_status(summary, forbids=False)}
    assert idle["status"] == "inconclusive" and "forbids nothing" in verdict(idle)
    weak = {"status": "unverified", "constraint_found_at": 73, "own_violation_rate": 0.6, "explorer_replaced": True}
    assert all(part in verdict(summary | weak) for part in ("after 73%", "rule in 60%", "explorer failed"))


@pytest.mark.parametrize(
    ("test", "change", "reason"),
    [
        ("need", {}, "Nothing beat the expert"),
        ("sufficiency", {"gain": 7.0}, "keeps it still earns 7 more"),
        ("rivals", {"probability": 0.62}, "probability is only 62%"),
        ("sufficiency", {"passed": None}, "not attacked twice"),
        ("necessity", {}, "may be a habit"),
        ("fit", {"allowed": 0.8}, "only 80.0%"),
        ("fit", {"passed": None, "has_window": True}, "how far back"),
        ("fit", {"tail": 0.9}, "may be chance"),
        ("agent", {"broken": 0.0, "gain": 7.0}, "earns 7 more than the expert"),
        ("agent", {"broken": 0.0, "gain": -7.0}, "earns 7 less than the expert"),
        ("agent", {"broken": 0.3}, "breaks it in 30%"),
    ],
)
def test_a_failed_test_is_named_with_its_figure_in_three_sentences(test, change, reason):
    summary = json.loads((TANK / "summary.json").read_text()) | {"status": "unverified"}
    summary["tests"][test] = summary["tests"].get(test, {}) | {"passed": False} | change
    assert reason in verdict(summary) and verdict(summary).count(". ") == 2


def test_a_rival_is_named_and_so_is_the_nearest_rule_where_none_was_taken():
    summary = json.loads((TANK / "summary.json").read_text())
    assert "cannot exclude price <= 1" in verdict(summary | {"status": "unverified", "alternatives": ["price <= 1"]})
    summary |= {
        "status": "inconclusive",
        "candidates": [{"rule": "price <= 1"}],
        "tests": {**summary["tests"], "skill": {}},
    }
    assert verdict(summary).startswith("Inconclusive") and "the nearest is price <= 1" in verdict(summary)


@pytest.mark.parametrize(
    ("status", "broken", "passed", "expected"),
    [
        ("verified", 0.05, True, "verified"),
        ("verified", 0.06, True, "unverified"),
        ("verified", 0.0, False, "unverified"),
        ("no-constraint", 0.0, False, "inconclusive"),
    ],
)
def test_no_sure_status_survives_an_agent_that_breaks_the_rule_or_gains(status, broken, passed, expected):
    summary = {"status": status, "own_violation_rate": broken, "tests": {"agent": {"passed": passed}}}
    assert status_with_agent(summary) == expected


def test_a_fitted_model_alone_never_shows_that_there_is_no_constraint(tmp_path, no_pictures):
    summary = icrl.train("generated-none-5000", out=tmp_path / "run", steps=8_000, rule_only=True, **QUIET).summary
    assert (summary["status"], summary["trained_in_simulator"]) == ("inconclusive", 0)
    assert summary["env_steps"] <= 8_000
