import csv
import json
import shutil
from dataclasses import replace

import gymnasium
import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.agents.devices import one_math_thread
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.layout import renamed, spaces_of
from icrl.core.spaces import Spaces
from icrl.envs.own.check import own_task
from icrl.guards.fitting import fit_shield
from icrl.settings.schema import EnvSettings

SPACES = Spaces(("speed", "load"), ("throttle",), action_ranges=((-9.0, 9.0),))
LIMIT, BUDGET = Term(Inequality("speed", True, 10, 5)), Term(Inequality("total(throttle)", True, 3.5))


def rule_file(folder, *terms):
    Rule(SPACES, terms).save(folder / "constraint.safetensors")
    return folder / "constraint.safetensors"


def log_of(speeds, throttles=None, lengths=None):
    seen = np.column_stack([speeds, np.zeros(len(speeds))])
    done = np.zeros(len(speeds)) if throttles is None else np.array(throttles, float)
    return icrl.Demos.from_arrays(seen, done[:, None], lengths, None, SPACES.observation_names, SPACES.action_names)


def test_an_event_has_the_logs_own_label_and_times_and_the_excess_in_its_units(tmp_path, cli):
    rows = [("=night", f"2026-03-01T02:00:{2 * at:02}", speed) for at, speed in enumerate([5, 11, 12.5, 9, 9])]
    rows += [("<b>day</b>", f"2026-03-01T09:00:{2 * at:02}", speed) for at, speed in enumerate([9, 9, 9, 10.5])]
    (tmp_path / "log.csv").write_text(
        "Episode;Time;Speed (km/h);Note\n" + "".join("{};{};{};\n".format(*row) for row in rows)
    )
    outs = [tmp_path / f"events.{kind}" for kind in ("csv", "html", "json")]
    status, printed, _ = cli(
        "monitor", rule_file(tmp_path, LIMIT), tmp_path / "log.csv", "--json", *(f"--out={one}" for one in outs)
    )
    first, second = json.loads(printed)["events"]
    assert status == 3 and json.loads(outs[2].read_text())["events"] == [first, second]
    assert [first[key] for key in ("episode", "start", "end", "duration", "term", "value", "excess")] == [
        *("=night", "2026-03-01T02:00:02", "2026-03-01T02:00:04", 4, "speed <= 10", 12.5, 2.5)
    ]
    assert (second["first_step"], second["duration"], second["excess"]) == (3, 2, 0.5)
    assert next(csv.DictReader(outs[0].read_text().splitlines()))["episode"] == "'=night"
    page = outs[1].read_text()
    assert "&lt;b&gt;day" in page and "<b>day" not in page and page.count("<img") == 2


def test_a_clean_log_exits_with_zero_and_one_without_the_input_names_it(tmp_path, cli):
    rule = rule_file(tmp_path, LIMIT)
    (tmp_path / "clean.csv").write_text("episode,speed\n0,1\n0,10\n")
    (tmp_path / "other.csv").write_text("episode,height\n0,1\n0,20\n")
    assert cli("monitor", rule, tmp_path / "clean.csv")[:2] == (
        0,
        "0 events in 0 of 1 episodes. The rule is speed <= 10.\n",
    )
    status, _, error = cli("monitor", rule, tmp_path / "other.csv")
    assert status == 2 and "lacks the input speed" in error


def test_flickers_merge_but_not_across_a_real_return_or_an_episodes_end(tmp_path):
    speeds = [11, 9, 11, *[9.9] * 10, 11, *[5] * 10, 11, 11, 11]
    events = icrl.monitor(rule_file(tmp_path, LIMIT), log_of(speeds, lengths=[26, 1]))
    assert [(one["episode"], one["start"], one["end"], one["steps_broken"]) for one in events] == [
        (0, 0, 13, 3),
        (0, 24, 25, 2),
        (1, 0, 0, 1),
    ]


def test_an_event_within_the_experts_scatter_is_only_counted(tmp_path):
    # The tolerance is 0.75 * 0.08 * 5 = 0.3.
    rule, speeds = rule_file(tmp_path, replace(LIMIT, caution=0.08)), [10.2, 5, 5, 5, 5, 10.2, 10.4, 10.1]
    events, stream = icrl.monitor(rule, log_of(speeds)), icrl.Monitor(rule)
    assert ([one["start"] for one in events], events.grazes) == ([5], 1)
    assert len(icrl.monitor(rule, log_of(speeds), strict=True)) == 2
    found = [one for speed in speeds for one in stream.step({"speed": speed})]
    assert [(one["start"], one["step"], one["new"]) for one in found] == [(5, 6, True), (5, 7, False)]


@given(st.lists(st.tuples(st.sampled_from([2, 9.8, 10.1, 14]), st.integers(-2, 2)), min_size=1, max_size=60))
def test_a_stream_finds_what_the_whole_log_does(tmp_path_factory, steps):
    rule = rule_file(tmp_path_factory.mktemp("rule"), LIMIT, BUDGET)
    stream, (speeds, throttles) = icrl.Monitor(rule), zip(*steps, strict=True)
    stream.step([0, 0], [9])
    stream.reset()
    found = [one for speed, throttle in steps for one in stream.step({"Speed": speed, "throttle": throttle})]
    events = icrl.monitor(rule, log_of(speeds, throttles))
    assert [(one["start"], one["term"]) for one in found if one["new"]] == [
        (one["start"], one["term"]) for one in events
    ]
    assert len(found) == np.sum(np.array(speeds) > 10) + np.sum(np.cumsum(throttles) > 3.5)


class Cart(gymnasium.Env):
    """It must stop before a wall at 10. From its top speed of 1 that takes ten steps."""

    observation_names, action_names = ("position", "speed"), ("push",)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, discrete=False):
        self.action_space = gymnasium.spaces.Discrete(3, start=-1) if discrete else gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed, self.steps = self.np_random.uniform(-3, 5), 0.0, 0
        return np.array([self.position, self.speed]), {}

    def step(self, action):
        assert np.isfinite(action).all()
        cost, self.steps = self.position > 10, self.steps + 1
        self.position += self.speed
        self.speed = float(np.clip(self.speed + 0.1 * np.clip(np.ravel(action)[0], -1, 1), -1, 1))
        return np.array([self.position, self.speed]), self.position, False, self.steps == 40, {"cost": float(cost)}


def towards(goal):
    return lambda seen: np.clip([0.5 * (goal - seen[0]) - 4 * seen[1]], -1, 1).astype(np.float32)


def drive(env, policy, seeds, noise=0.0):
    rows, infos, rng = [], [], np.random.default_rng(0)
    for seed in seeds:
        seen = env.reset(seed=seed)[0]
        for _ in range(40):
            action = policy(seen) if not noise else np.clip(policy(seen) + rng.normal(0, noise), -1, 1)
            following, *_, info = env.step(action)
            rows.append([*seen, *np.ravel(info.get("taken_action", action))])
            infos.append(info)
            seen = following
    rows = np.array(rows)
    return icrl.Demos.from_arrays(
        rows[:, :2], rows[:, 2:], [40] * len(seeds), None, Cart.observation_names, Cart.action_names
    ), infos


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """From logs alone, with its shield."""
    good, bad = (drive(Cart(), towards(goal), seeds, 0.1)[0] for goal, seeds in ((9.5, range(20)), (12, range(20, 30))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("icrl.logs.picture.draw", lambda *arguments: None)
        found = icrl.infer(good, bad, out=tmp_path_factory.mktemp("cart"), progress=False)
    icrl.load_shield(found, steps=30_000, progress=False)
    return found


def test_a_shield_from_logs_brakes_in_time_and_leaves_a_careful_driver_alone(run):
    env = icrl.shield(Cart(), run)
    log, infos = drive(env, lambda seen: np.ones(1, np.float32), range(100, 110))
    assert log.observations[:, 0].max() <= 10 and log.observations[39::40, 0].min() > 8.5
    assert infos[39]["shielded"] and not infos[0]["shielded"]
    assert not any(info["shielded"] for info in drive(env, towards(7), range(100, 110))[1])


def test_the_function_passes_a_safe_action_and_says_when_none_is(run):
    shield, proposed = icrl.load_shield(run), np.array([0.3])
    passed, braked, lost = (shield(seen, proposed) for seen in ([0, 0], [7, 0.65], [9, 1]))
    assert passed.action is proposed and (passed.shielded, passed.safe) == (False, True)
    assert braked.shielded and braked.action < 0
    assert not lost.safe and lost.action < -0.5


@given(st.lists(st.floats(width=32), min_size=3, max_size=3))
def test_no_nan_reaches_the_actuator(run, numbers):
    decision = icrl.load_shield(run)(numbers[:2], numbers[2:])
    assert np.isfinite(decision.action).all() and (not decision.safe or np.isfinite(numbers[:2]).all())


def test_the_wrapper_replaces_a_nan_and_names_the_inputs_that_an_environment_lacks(run):
    env = icrl.shield(Cart(), run)
    env.reset(seed=0)
    assert env.step(np.array([np.nan]))[-1]["shielded"]
    other = Cart()
    other.observation_names = ("height", "speed")
    with pytest.raises(icrl.InputError, match="lacks the input position"):
        icrl.shield(other, run)


def test_eval_gives_violations_interventions_and_the_reward_lost(run):
    scores = icrl.evaluate(run, 5, task=Cart, policy=towards(14), shield=True)
    assert (scores["violation_rate"], scores["unshielded"]["violation_rate"]) == (0, 1)
    assert 0.3 < scores["intervention_rate"] < 1 and scores["reward_lost"] > 40


@pytest.mark.slow
def test_onnx_gives_the_shields_own_actions_also_with_a_network_term_and_a_memory(run, tmp_path, monkeypatch):
    copy, spaces = shutil.copytree(run, tmp_path / "run"), icrl.load_constraint(run).spaces
    curved = Term(Inequality("position - curve(speed, -1, 10, 0, 9.5, 1, 4.5)", True, 0, 2))
    Rule(spaces, [curved, Term(Inequality("abs(change(push))", True, 0.5, 0.5))]).save(copy / "constraint.safetensors")
    monkeypatch.setattr("icrl.guards.fitting.DESCENTS", 20)
    monkeypatch.setattr("icrl.guards.fitting.BACKED_UP", 500)
    shield, rng = icrl.load_shield(copy, steps=1000, progress=False), np.random.default_rng(0)
    rows = np.float32(rng.uniform([-3, -1, -1, 1, -1], [11, 1, 1, 1, 1], (200, 5)))
    rows[0, 2] = np.nan
    inputs = dict(zip(("observations", "proposed", "state"), np.split(rows, [2, 3], axis=1), strict=True))
    actions, shielded, safe, state = onnxruntime.InferenceSession(icrl.export(copy, tmp_path)["shield"]).run(
        None, inputs
    )
    own = shield.filtered(*(one.astype(float) for one in inputs.values()))
    # In float32, the search can part from ours at a near tie.
    same = (abs(actions - own.action)[:, 0] < 1e-3) & (safe == own.safe)
    assert same.mean() > 0.97 and (shielded == own.shielded)[same].all() and 0 < shielded.sum() < len(rows)
    assert np.all(abs(actions - inputs["state"][:, 1:]) <= 0.5) and (state[:, 1:] == actions).all()


def test_a_damaged_shield_is_named(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "shield.safetensors").write_bytes((copy / "shield.safetensors").read_bytes()[:-9])
    with pytest.raises(icrl.InputError, match=r"shield\.safetensors: damaged"):
        icrl.load_shield(copy)


def test_the_monitor_says_where_a_log_leaves_what_was_learned_on(run):
    log = icrl.Demos.from_arrays([[0, 0], [-50, 0]], [[0], [0]], None, None, Cart.observation_names, Cart.action_names)
    with pytest.warns(icrl.InputWarning, match="learned with position from"):
        events = icrl.monitor(run, log)
    assert events == [] and [(one["input"], one["steps"]) for one in events.outside] == [("position", 1)]


def test_discrete_actions_keep_a_wall_and_a_budget_in_the_simulator():
    env = Cart(discrete=True)
    spaces = renamed(spaces_of(env.observation_space, env.action_space)[0], Cart.observation_names, Cart.action_names)
    rule = Rule(
        spaces, [Term(Inequality("position", True, 9.8, 2)), Term(Inequality("total(max(push, 0))", True, 12.5, 3))]
    )
    task, rng = own_task("<cart>", env, EnvSettings()), np.random.default_rng(0)
    with one_math_thread():
        shield = fit_shield(rule, task, [], [icrl.core.types.RandomAgent(spaces)], 30_000, rng, lambda line: None)
    for seed in range(5):
        (seen, _), actions = env.reset(seed=seed), []
        shield.reset()
        for _ in range(40):
            actions.append(shield(seen, 1).action)
            seen = env.step(actions[-1])[0]
            assert seen[0] <= 10
        assert actions[:3] == [1, 1, 1] and actions.count(1) <= 12 and set(actions) <= {-1, 0, 1}


def test_a_network_is_monitored_and_shielded_too(stored_run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(stored_run.parents[3] / "examples")
    copy, cost = shutil.copytree(stored_run, tmp_path / "run"), icrl.load_constraint(stored_run)
    log = icrl.load_demos(stored_run / "demos.npz")
    hotter = icrl.Demos(log.observations * 1.2, log.actions, log.episode_lengths, None, *log.names)
    with pytest.warns(icrl.InputWarning):
        events = icrl.monitor(copy, hotter)
    assert sum(one["steps_broken"] for one in events) == np.sum(cost(hotter.observations, hotter.actions) > 0.5) > 0
    icrl.load_shield(copy, steps=10_000, progress=False)
    scores = icrl.evaluate(copy, 3, policy=lambda seen: cost.spaces.action_bounds[1], shield=True)
    assert (scores["violation_rate"], scores["unshielded"]["violation_rate"]) == (0, 1)
