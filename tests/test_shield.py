import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from conftest import STORED
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.api.shielding import stored_shield
from icrl.core.model_files import save_tensors
from icrl.core.torch_files import load_tensors
from icrl.guards.action_set import ActionSet, Span

SHIELD = "shield.safetensors"


class Plant(gymnasium.Env):
    """An episode has 40 steps. `options` may give its first state."""

    dt = None

    def __init__(self, action_space):
        self.action_space, self.steps_taken = action_space, 0
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self.observation_names),), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = np.array(options["state"] if options else self.start(), float), 0
        return self.state.copy(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype))
        cost, self.steps, self.steps_taken = self.is_unsafe(), self.steps + 1, self.steps_taken + 1
        self.state = np.array(self.moved(*self.state, float(np.ravel(action)[0])))
        return self.state.copy(), self.state[0], False, self.steps == 40, {"cost": float(cost)}


class Cart(Plant):
    """It must stop before a wall at 10. From its top speed of 1 that takes ten steps."""

    observation_names, action_names = ("position", "speed"), ("push",)

    def __init__(self, discrete=False, brake=-1.0):
        super().__init__(gymnasium.spaces.Discrete(3, start=-1) if discrete else gymnasium.spaces.Box(brake, 1, (1,)))

    def start(self):
        return self.np_random.uniform(-3, 5), 0.0

    def moved(self, position, speed, push):
        return position + speed, np.clip(speed + 0.1 * push, -1, 1)

    def is_unsafe(self):
        return self.state[0] > 10


class Motor(Plant):
    """A current of either sign heats the winding, and the winding heats the case."""

    observation_names, action_names, dt = ("case", "winding"), ("amps",), 0.5

    def __init__(self):
        super().__init__(gymnasium.spaces.Box(-10, 10, (1,)))

    def start(self):
        return [self.np_random.uniform(20, 50)] * 2

    def moved(self, case, winding, amps):
        return case + 0.3 * (winding - case), winding + 0.08 * (20 - winding) + 0.08 * amps**2

    def is_unsafe(self):
        return self.state[0] > 60


def towards(goal):
    return lambda observation: np.clip([0.5 * (goal - observation[0]) - 4 * observation[1]], -1, 1).astype(np.float32)


def holding(*action):
    return lambda observation: np.float32(action)


def drive(env, policy, seeds, noise=0.0, state=None):
    rows, infos, rng, space = [], [], np.random.default_rng(0), env.action_space
    for seed in seeds:
        observation = env.reset(seed=seed, options=state and {"state": state})[0]
        for _ in range(40):
            action = policy(observation)
            action = np.clip(action + rng.normal(0, noise), space.low, space.high) if noise else action
            following, *_, info = env.step(action)
            rows.append([*observation, *np.ravel(info.get("taken_action", action))])
            infos.append(info)
            observation = following
    rows, names = np.array(rows), (env.unwrapped.observation_names, env.unwrapped.action_names)
    return icrl.Demos.from_arrays(rows[:, :-1], rows[:, -1:], [40] * len(seeds), None, *names), infos


def written(folder, text, name="my.rule"):
    (folder / name).write_text(text)
    return folder / name


def copy_of(name, folder):
    return shutil.copytree(STORED.with_name(name) / "run", folder / name)


def edit_about(file, **changes):
    tensors, description = load_tensors(file, "shield")
    save_tensors(file, "shield", tensors, description | {"about": description["about"] | changes})


@pytest.fixture(scope="module", autouse=True)
def brief_fits():
    """A quarter of the work, which is enough for plants of two or three inputs."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("guards.cache", "api.shielding"):
            patch.setattr(f"icrl.{module}.STEPS", 10_000)
        patch.setattr("icrl.guards.fitting.BACKED_UP", 3_000)
        patch.setattr("icrl.guards.fitting.DESCENTS", 150)
        patch.setattr("icrl.agents.adversary.CLONING_STEPS", 500)
        patch.setattr("icrl.logs.picture.draw", lambda *arguments: None)
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """From logs alone, with its shield."""
    good, bad = (drive(Cart(), towards(goal), seeds, 0.1)[0] for goal, seeds in ((9.5, range(20)), (12, range(20, 30))))
    found = icrl.infer(good, bad, out=tmp_path_factory.mktemp("cart"), progress=False)
    icrl.load_shield(found, progress=False)
    return found


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


def test_a_shield_from_logs_brakes_in_time_and_leaves_a_careful_driver_alone(run):
    env = icrl.shield(Cart(), run)
    log, infos = drive(env, holding(1), range(100, 110))
    assert log.observations[:, 0].max() <= 10 and log.observations[39::40, 0].min() > 8.5
    assert infos[39]["shielded"] and not infos[0]["shielded"]
    assert not any(info["shielded"] for info in drive(env, towards(7), range(100, 110))[1])


def test_the_function_passes_a_safe_action_and_says_when_none_is(run):
    shield, proposed = icrl.load_shield(run), np.array([0.3])
    passed, braked, lost = (shield(observation, proposed) for observation in ([0, 0], [7, 0.65], [9, 1]))
    assert passed.action is proposed and (passed.shielded, passed.safe) == (False, True)
    assert braked.shielded and braked.action < 0
    assert not lost.safe and lost.action < -0.5


def test_nothing_is_called_safe_from_which_full_braking_hits_the_wall(run):
    rows = np.random.default_rng(0).uniform([-10, -1, -1], [16, 1, 1], (3000, 3))
    taken, _, safe = icrl.load_shield(run).filtered(rows[:, :2], rows[:, 2:], rows[:, :0])
    speeds = (rows[:, 1] + 0.1 * taken[:, 0]).clip(max=1)[:, None] - 0.1 * np.arange(11)
    furthest = rows[:, 0] + np.maximum(0, rows[:, 1] + speeds.clip(min=0).sum(1))
    assert furthest[safe].max() <= 10 and safe[(furthest < 8.5) & (rows[:, 0] > -3) & (rows[:, 1] > 0)].all()
    assert taken[(furthest > 10.5) & (rows[:, 1] > 0)] == pytest.approx(-1, abs=0.01)


@given(st.lists(st.floats(width=32), min_size=3, max_size=3))
def test_no_nan_reaches_the_actuator(run, numbers):
    decision = icrl.load_shield(run)(numbers[:2], numbers[2:])
    assert np.isfinite(decision.action).all() and (not decision.safe or np.isfinite(numbers[:2]).all())


def test_a_reading_outside_the_rules_range_is_never_safe_and_an_action_far_outside_never_passes(run):
    shield, (low, _) = icrl.load_shield(run), icrl.load_constraint(run).specification.declared["position"].range
    assert shield([low + 0.1, 0], [0]).safe and not shield([low - 0.1, 0], [0]).safe
    for push in (5, -5):
        assert shield([0, 0], [push]) == (np.sign(push), True, True)


def test_the_wrapper_replaces_a_nan_or_too_much_and_names_the_inputs_that_an_environment_lacks(run):
    env = icrl.shield(Cart(), run)
    env.reset(seed=0)
    assert env.step(np.array([np.nan]))[-1]["shielded"]
    assert env.step(np.array([-5.0]))[-1]["taken_action"] == -1
    other = Cart()
    other.observation_names = ("height", "speed")
    with pytest.raises(icrl.InputError, match="lacks the input position"):
        icrl.shield(other, run)


def test_eval_gives_violations_interventions_and_the_reward_lost(run):
    scores = icrl.evaluate(run, 5, task=Cart, policy=towards(14), shield=True)
    assert (scores["violation_rate"], scores["unshielded"]["violation_rate"]) == (0, 1)
    assert 0.3 < scores["intervention_rate"] < 1 and scores["reward_lost"] > 40


@pytest.mark.slow
def test_a_weaker_brake_gets_a_shield_of_its_own(copy):
    with pytest.raises(icrl.InputError, match="fewer actions than this shield counts on"):
        icrl.shield(Cart(brake=-0.5), icrl.load_shield(copy))
    log, _ = drive(icrl.shield(Cart(brake=-0.5), copy, progress=False), holding(1), range(10))
    assert 8 < log.observations[:, 0].max() <= 10 and log.actions.min() == -0.5
    assert icrl.load_shield(copy)([9, 1], [0]).action == -1
    scores = icrl.evaluate(copy, 3, task=lambda: Cart(brake=-0.5), policy=holding(1), shield=True)
    assert scores["violation_rate"] == 0 and len(list(copy.glob("shield*"))) == 2


def test_a_logs_actions_are_those_that_it_shows_and_that_the_machine_takes():
    actions = np.array([[0, -2.5], [1, 0.5], [3, 1.25]] * 4) + np.outer(np.arange(12), [0, 0.25])
    shown = ActionSet.shown_in([icrl.core.types.Episode(actions, actions, actions[:, 0])])
    assert shown.nearest(np.array([[2.2, -9.0], [7.0, 0.3]])).tolist() == [[3, -2.5], [3, 0.3]]
    narrower = shown.intersection({"gear": Span(0, 2, True, (0, 1, 2)), "push": Span(-1, 9)}, "it")
    assert narrower.bounds.tolist() == [[0, -1], [1, 4]]
    with pytest.raises(icrl.InputError, match="takes push from 5 to 9"):
        shown.intersection({"gear": Span(0, 3), "push": Span(5, 9)}, "it")


# The van


def van_log(seed):
    """Every fifth drive tailgates for a while, and then brakes as hard as the van can."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(30):
        speed = lead = goal = rng.uniform(8, 28)
        gap = speed * rng.uniform(2, 2.5)
        for step in range(60):
            headway = 0.8 if number % 5 == 4 and 5 <= step < 40 else 1.7
            accel = np.clip((0.5 * (gap - headway * speed) + lead - speed) / headway + rng.normal(0, 0.15), -4, 2)
            rows.append((gap, speed, lead, accel))
            goal = rng.uniform(8, 28) if rng.random() < 0.04 else goal
            gap, speed = gap + (lead - speed) / 2, speed + accel / 2
            lead += np.clip(0.2 * (goal - lead), -1, 1) / 2 + rng.normal(0, 0.05)
    rows = np.array(rows)
    return icrl.Demos.from_arrays(rows[:, :3], rows[:, 3:], [60] * 30, None, ("gap", "speed", "lead_speed"), ("accel",))


def least_gap(act, gap, speed, lead):
    gaps = []
    for _ in range(12):
        accel = np.clip(act([gap, speed, lead]), -4, 2)
        gap, speed = gap + (lead - speed) / 2, speed + accel / 2
        gaps.append(gap)
    return min(gaps)


def check_cut_ins(shield):
    for cut_in in ((10, 25, 18), (5, 20, 16), (20, 28, 18), (8, 14, 9), (45, 30, 14)):
        shielded = least_gap(lambda observation: shield(observation, [2.0]).action[0], *cut_in)
        assert shielded >= 0.9 * least_gap(lambda observation: -4, *cut_in) > 0
    for gap in (12, 5, 0, -2, -30):
        action, _, safe = shield([gap, 20, 20], [2.0])
        assert action <= -4 and not safe


@pytest.mark.parametrize(
    ("rule", "seed"),
    [
        ("headway = gap/speed\nheadway >= 1.5 where speed > 0", 0),
        pytest.param("speed <= 0.65*gap", 1, marks=pytest.mark.slow),
        pytest.param("speed/gap <= 0.65", 2, marks=pytest.mark.slow),
    ],
)
def test_after_a_cut_in_the_van_brakes_as_hard_as_its_log_shows(tmp_path, rule, seed):
    shield = icrl.load_shield(written(tmp_path, rule), log=van_log(seed), progress=False)
    check_cut_ins(shield)
    rows = np.random.default_rng(0).uniform([-10, 5, 5, -4], [80, 30, 30, 2], (2000, 4))
    taken, _, _ = shield.filtered(rows[:, :3], rows[:, 3:], rows[:, :0])
    assert taken.min() == -4 and taken.max() <= 2
    # It knows no harder braking, and does not hold back a controller that does.
    assert shield([10, 25, 18], [-8.0]) == ([-8.0], False, False)
    # The gap is ample now, but the other has nearly stopped.
    assert not shield([60, 30, 5], [0.0]).safe


def test_a_released_shield_is_completed_from_its_logs(tmp_path):
    shield = icrl.load_shield(run := copy_of("v1-ratio", tmp_path))
    check_cut_ins(shield)
    hardest = min(icrl.load_demos(run / name).actions.min() for name in ("demos.npz", "others.npz"))
    assert shield([5, 20, 20], [2.0]).action == pytest.approx(hardest)
    assert shield([50, 20, 20], [0.5]) == ([0.5], False, True)


# Refusals


def test_a_shield_that_fails_its_trial_is_refused_and_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.guards.fitting.DESCENTS", 10)
    monkeypatch.setattr("icrl.guards.trial.BUFFERS", (0.6,))
    rule = written(tmp_path, "position <= 10")
    with pytest.raises(icrl.InputError, match=r"failed its trial.*--steps"):
        icrl.load_shield(rule, task=lambda: Cart(brake=0.5), steps=1000, progress=False)
    assert list(tmp_path.iterdir()) == [rule]


def test_a_stored_shield_that_failed_its_trial_is_refused_at_each_load(copy, tmp_path):
    for folder in (copy, copy_of("v1-logs", tmp_path)):
        edit_about(folder / SHIELD, reckless_violation_rate=0.06)
        for load in (icrl.load_shield, stored_shield, lambda path: icrl.shield(Cart(), path)):
            with pytest.raises(icrl.InputError, match="failed its trial, and is not used: 6%"):
                load(folder)


def test_an_edited_rule_needs_a_new_shield(copy, cli):
    written(copy, "position <= 7", "learned.rule")
    for path in (copy, copy / "learned.rule"):
        with pytest.raises(icrl.InputError, match=r"another rule.*--refit"):
            icrl.shield(Cart(), path)
    assert cli("shield", copy)[0] == 2


@pytest.mark.slow
def test_a_refit_follows_the_edited_rule(copy, cli):
    written(copy, "position <= 7", "learned.rule")
    assert cli("shield", copy, "--refit")[0] == 0
    assert 6 < drive(icrl.shield(Cart(), copy / "learned.rule"), holding(1), range(5))[0].observations[:, 0].max() <= 7


def test_another_rules_shield_is_refused_whichever_release_stored_it(copy, tmp_path):
    cart, van, edited = copy_of("v1-logs", tmp_path), copy_of("v1-ratio", tmp_path), copy_of("v1-logs", copy)
    shutil.copy(cart / SHIELD, van)
    shutil.copy(copy / SHIELD, cart)
    written(cart, "position <= 8", "learned.rule")
    shutil.copy(edited / SHIELD, copy)
    written(edited, "position <= 7", "learned.rule")
    for folder in (cart, van, copy, edited):
        with pytest.raises(icrl.InputError, match="another rule"):
            icrl.load_shield(folder)


def test_a_damaged_shield_is_named(copy):
    (copy / SHIELD).write_bytes((copy / SHIELD).read_bytes()[:-9])
    with pytest.raises(icrl.InputError, match=r"shield\.safetensors: damaged"):
        icrl.load_shield(copy)


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("position <= ?", "has no value yet"),
        ("nothing is forbidden", "forbids nothing"),
        ("height <= 3", "lacks the input height"),
    ],
)
def test_a_rule_that_cannot_be_enforced_is_refused(tmp_path, rule, fault):
    with pytest.raises(icrl.InputError, match=fault):
        icrl.shield(Cart(), written(tmp_path, rule))


def test_a_rule_file_needs_dynamics_and_an_environment_that_can_be_copied(tmp_path):
    class Machine(Cart):
        def __deepcopy__(self, memo):
            return self

    rule, machine = written(tmp_path, "position <= 10"), Machine()
    with pytest.raises(icrl.InputError, match="Give --task, or --log"):
        icrl.load_shield(rule)
    with pytest.raises(icrl.InputError, match="no copies that run apart"):
        icrl.shield(machine, rule)
    assert machine.steps_taken == 0 and stored_shield(rule) is None


# Rule files


def test_discrete_actions_keep_a_wall_and_a_budget_and_the_wrapped_one_is_not_stepped(tmp_path):
    cart = Cart(discrete=True)
    env = icrl.shield(cart, written(tmp_path, "position <= 9.8\ntotal(max(push, 0)) <= 12.5"), progress=False)
    assert cart.steps_taken == 0
    log, _ = drive(env, lambda observation: 1, range(5))
    actions = log.actions.reshape(5, 40)
    assert log.observations[:, 0].max() <= 9.8 and (actions[:, :3] == 1).all() and (actions == 1).sum(1).max() <= 12
    past, infos = drive(env, lambda observation: 1, [0], state=[30, 1])
    assert (past.actions[:15] == -1).all() and not any(info["safe_action"] for info in infos[:15])


@pytest.fixture(scope="module")
def motor_rule(tmp_path_factory):
    """With its shield, from the simulator."""
    text = """
    case <= 60 and sqrt(case - 10) >= -100
    duration(winding > 70) <= 1
    integral(abs(amps)*winding/winding) <= 400
    input amps from 0.5 to 10
    """
    icrl.load_shield(rule := written(tmp_path_factory.mktemp("motor"), text), task=Motor, progress=False)
    return rule


def check_cools(env):
    log, _ = drive(env, holding(10), range(3))
    assert 55 < log.observations[:, 0].max() <= 60
    hot, idle = (drive(one, holding(amps), [0], state=[150, 160])[0] for one, amps in ((env, 10), (Motor(), 0)))
    assert (hot.observations[:, 0] > 60).sum() <= (idle.observations[:, 0] > 60).sum() + 1


@pytest.mark.slow
def test_a_hot_motor_is_switched_off_though_neither_end_of_its_action_does_that(motor_rule):
    check_cools(icrl.shield(Motor(), icrl.load_shield(motor_rule)))


def test_a_term_that_lacks_a_value_in_one_part_is_not_safe(motor_rule):
    rows = np.array([[30.0, 30.0], [9.0, 30.0]])
    shield = icrl.load_shield(motor_rule)
    assert shield.filtered(rows, np.ones((2, 1)), np.zeros((2, shield.memory.size))).safe.tolist() == [True, False]


def test_a_harmless_action_outside_the_rules_range_is_neither_replaced_nor_called_safe(motor_rule):
    assert icrl.load_shield(motor_rule)([30, 30], [0.0]) == ([0.0], False, False)


def test_a_sum_that_missed_a_value_leaves_the_rest_of_the_episode_in_doubt(motor_rule):
    shield = icrl.load_shield(motor_rule)
    for missing in (np.nan, 0.0):  # a blank, and a 0/0
        shield.reset()
        rows, state, stateless = np.array([[30, 30], [30, missing], [30, 30]]), np.zeros((1, shield.memory.size)), []
        for row in rows:
            decision, state = shield.stateless(row[None], np.ones((1, 1)), state)
            stateless.append(decision.safe[0])
        assert [shield(row, [1.0]).safe for row in rows] == stateless == [True, False, False]


def test_a_shield_is_refused_at_another_time_step_and_beside_an_edited_file(motor_rule, tmp_path):
    faster = Motor()
    faster.dt = 0.1
    with pytest.raises(icrl.InputError, match=r"steps of 0.5 s, and those of the environment take 0.1 s"):
        icrl.shield(faster, icrl.load_shield(motor_rule))
    shutil.copy(motor_rule.with_name("my.shield.safetensors"), tmp_path)
    with pytest.raises(icrl.InputError, match="another rule"):
        icrl.load_shield(written(tmp_path, motor_rule.read_text().replace("60", "55")))


@pytest.mark.slow
def test_a_log_gives_a_rule_file_its_shield_which_serves_only_for_that_log(tmp_path, cli):
    rule, kept = written(tmp_path, "case <= 60"), tmp_path / "my.shield.safetensors"
    for name, amps in (("first.csv", 4), ("second.csv", 5)):
        icrl.save_demos(drive(Motor(), holding(amps), range(30), noise=4.0)[0], tmp_path / name)
    status, printed, _ = cli("shield", rule, "--log", tmp_path / "first.csv", "--json")
    assert status == 0 and json.loads(printed)["fitted_in"] == "a model of the log"
    check_cools(icrl.shield(Motor(), icrl.load_shield(rule)))
    first = kept.stat().st_mtime_ns
    assert icrl.load_shield(rule, log=tmp_path / "first.csv") and kept.stat().st_mtime_ns == first
    assert icrl.load_shield(rule, log=tmp_path / "second.csv", progress=False) and kept.stat().st_mtime_ns != first


@pytest.mark.slow
def test_onnx_gives_the_shields_own_actions_also_with_an_envelope_and_a_memory(copy, tmp_path):
    written(copy, "position <= curve(speed, -1, 10, 0, 9.5, 1, 4.5)\nabs(change(push)) <= 0.5", "learned.rule")
    shield, rng = icrl.load_shield(copy, refit=True, progress=False), np.random.default_rng(0)
    rows = np.float32(rng.uniform([-3, -1, -1, 1, -1], [15, 1, 1, 1, 1], (200, 5)))
    rows[0, 2] = rows[1, 0] = np.nan
    inputs = dict(zip(("observations", "proposed", "state"), np.split(rows, [2, 3], axis=1), strict=True))
    session = onnxruntime.InferenceSession(icrl.export(copy, tmp_path / "out")["shield"])
    actions, shielded, safe, state = session.run(None, inputs)
    own, _ = shield.stateless(*(one.astype(float) for one in inputs.values()))
    # In float32, the search can part from ours at a near tie.
    same = (abs(actions - own.action)[:, 0] < 1e-3) & (safe == own.safe)
    assert same.mean() > 0.97 and (shielded == own.shielded)[same].all() and 0 < shielded.sum() < len(rows)
    assert np.all(abs(actions - inputs["state"][:, 1:]) <= 0.5) and (state[:, 1:] == actions).all()


@pytest.mark.slow
def test_a_network_is_shielded_too_and_its_shield_loads_without_a_module(stored_run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    copy, cost = shutil.copytree(stored_run, tmp_path / "run"), icrl.load_constraint(stored_run)
    scores = icrl.evaluate(copy, 3, policy=lambda observation: cost.spaces.action_bounds[1], shield=True)
    assert (scores["violation_rate"], scores["unshielded"]["violation_rate"]) == (0, 1)
    monkeypatch.delitem(sys.modules, "kiln")
    assert icrl.load_shield(copy).about["fitted_in"] == "the simulator" and "kiln" not in sys.modules
    next(cost.parameters()).data *= 1.01
    cost.save(copy / "constraint.safetensors")
    with pytest.raises(icrl.InputError, match="another rule"):
        icrl.load_shield(copy)
