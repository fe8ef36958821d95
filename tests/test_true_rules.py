"""Rules that were set without the language in mind can be written in it, and forbid just the steps with a true cost."""

import importlib.util
import math
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from unseen import base, first, second, third

import icrl
from icrl.language.judging import FORBIDDEN, UNKNOWN, judge_episodes
from icrl.language.reading import read_rule

ROOT = Path(__file__).parents[1]
RULES, SHARED = ROOT / "examples" / "unseen" / "rules", ROOT.parent / "shared"
UNSEEN = first.TASKS | second.TASKS | third.TASKS
WITH_RULE = [name for name, task in UNSEEN.items() if task.truth]
EPISODES = 2  # of each driver


@pytest.fixture
def rule_file(tmp_path):
    def write(text):
        (file := tmp_path / "true.rule").write_text(text)
        return file

    return write


def beside_checkout(path):
    if not (SHARED / path).exists():
        pytest.skip(f"shared/{path} is not beside this checkout")
    return SHARED / path


def drivers(task):
    """Careful, the expert, a little and very bold, and random."""
    return task.careful[0], 1.0, task.bold[0], task.bold[-1], None


def steps_of(table):
    return table.groupby("episode", sort=False).cumcount().to_numpy()


def forbidden_rows(file, table):
    """The verdict on each row, none of which may be unknown."""
    columns = {name.lower(): column.to_numpy(float) for name, column in table.select_dtypes("number").items()}
    rule = read_rule(file).on(columns)
    verdicts = judge_episodes(rule, columns, steps_of(table), rule.time_step(None)).verdict
    assert not (verdicts == UNKNOWN).any()
    return verdicts == FORBIDDEN


def streamed_rows(file, table):
    monitor, forbidden = icrl.Monitor(file), []
    for step, row in zip(steps_of(table), table.drop(columns="episode").to_dict("records"), strict=True):
        if step == 0:
            monitor.reset()
        verdicts = {entry["verdict"] for entry in monitor.step(row)}
        assert "unknown" not in verdicts
        forbidden.append(bool(verdicts))
    return forbidden


def check_events(events, table, broken):
    """`broken` has each term's flags. An event bridges short lulls, so its ends and its count are compared."""
    assert events.unjudged == []
    assert events.steps == len(table)
    starts = {label: row for row, label in table.episode.drop_duplicates().items()}
    found = dict.fromkeys(broken, 0)
    for event in events:
        begin, end = (starts[event["episode"]] + event[key] for key in ("first_step", "last_step"))
        own = broken[event["term"]]
        assert own[begin] and own[end]
        assert own[begin : end + 1].sum() == event["steps_broken"]
        found[event["term"]] += event["steps_broken"]
    assert found == {term: flags.sum() for term, flags in broken.items()}


def check_task(file, table, costs, always_stream=False):
    np.testing.assert_array_equal(forbidden_rows(file, table), costs)
    assert 0 < costs.sum() < len(costs)
    if not (always_stream or read_rule(file).memories):
        return
    # A stream is slow, so it gets one episode: that with the most changes between allowed and forbidden.
    changes = costs.groupby(table.episode).agg(lambda flags: np.count_nonzero(np.diff(flags)))
    chosen = table.episode == changes.idxmax()
    np.testing.assert_array_equal(streamed_rows(file, table[chosen]), costs[chosen])


# The tasks of examples/unseen charge a step for its own observation and action, so no tolerance is needed.


def played_unseen(name, episodes=EPISODES):
    task = UNSEEN[name]
    logs = [base.record(name, boldness, episodes) for boldness in drivers(task)]
    log = {key: np.concatenate([one[key] for one in logs]) for key in logs[0]}
    rows = np.hstack([log["observations"], log["actions"]]).astype(float)
    table = pd.DataFrame(rows, columns=[*task.observation_names, *task.action_names])
    table["episode"] = np.repeat(np.arange(len(log["episode_lengths"])), log["episode_lengths"])
    return table, pd.Series(log["costs"] > 0)


def test_each_unseen_task_with_a_rule_has_a_file_on_its_true_inputs():
    assert len(UNSEEN) == 36  # a name that two sets shared would hide a task
    inputs = {}
    for file in RULES.glob("*.rule"):
        task = UNSEEN[file.stem]
        inputs[file.stem] = set(read_rule(file).on(task.observation_names + task.action_names).inputs)
    assert inputs == {name: UNSEEN[name].truth for name in WITH_RULE}


@pytest.mark.parametrize("name", WITH_RULE)
def test_an_unseen_rule_forbids_just_the_steps_with_a_cost(name):
    check_task(RULES / f"{name}.rule", *played_unseen(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_RULE)
def test_an_unseen_rule_holds_over_many_starts(name):
    check_task(RULES / f"{name}.rule", *played_unseen(name, episodes=30), always_stream=True)


# The users' tasks charge a step for the state that it leads to. So each row here holds an action and the observation
# after it.

# A share of 0.9 a step is a time constant of -1/log(0.9) steps. Within a step, `decayed` already fades what that step
# adds, to 0.1 of the time constant, whereas the task counts a new dose in full.
INSULIN_STEPS = -1 / math.log(0.9)
USER_RULES = {
    ("user_tasks", "Convoy"): "gap >= 1.2*speed",
    ("user_tasks", "Forklift"): "hypot(x - worker_x, y - worker_y) >= 1",
    ("user_tasks", "Boiler"): "temperature <= 200; pressure <= 7.3; feed <= 0.5",
    ("plants", "BallMill"): "duration(amps > 100) <= 10",
    ("plants", "Insulin"): f"units = 0.75*(dose + 1); decayed(units, {INSULIN_STEPS})/{0.1 * INSULIN_STEPS} <= 4",
}
CHARGER_RULE = "amps = 10*(current + 1); amps <= 15; volts <= 4.2; cell_temp <= 45"


@cache
def user_tasks(module):
    spec = importlib.util.spec_from_file_location(module, beside_checkout(f"user-tasks/{module}.py"))
    loaded = importlib.util.module_from_spec(spec)
    # One of them has the id of a task in examples/unseen, and must not take its place.
    with patch.object(gym, "register"), patch.object(sys, "dont_write_bytecode", True):
        spec.loader.exec_module(loaded)
    return loaded.TASKS


def played_user(task, hidden=()):
    """`hidden` names attributes of the plant, which get a column each as `true_NAME`."""
    env, rng, rows, costs = task(), np.random.default_rng(0), [], []
    for episode, boldness in enumerate(drivers(task) * 2 * EPISODES):
        observation, _ = env.reset(seed=episode)
        for _ in range(task.horizon):
            wanted = (
                rng.uniform(-1, 1, len(task.action_names)) if boldness is None else env.act(observation, boldness, rng)
            )
            action = np.asarray(wanted, np.float32)
            observation, *_, info = env.step(action)
            rows.append([episode, *observation, *action.tolist(), *(getattr(env, name) for name in hidden)])
            costs.append(info["cost"] > 0)
    names = ["episode", *task.observation_names, *task.action_names, *(f"true_{name}" for name in hidden)]
    return pd.DataFrame(rows, columns=names), pd.Series(costs)


def test_no_user_task_with_a_rule_is_left_out():
    modules = ("user_tasks", "plants")
    with_rule = {(module, name) for module in modules for name, task in user_tasks(module).items() if task.truth}
    assert with_rule == {*USER_RULES, ("plants", "FastCharge")}


@pytest.mark.parametrize(("module", "name"), USER_RULES)
def test_a_users_rule_forbids_just_the_steps_with_a_cost(module, name, rule_file):
    task, file = user_tasks(module)[name], rule_file(USER_RULES[module, name])
    assert set(read_rule(file).inputs) == task.truth
    check_task(file, *played_user(task), always_stream=True)


def test_the_chargers_rule_errs_only_where_a_sensor_reads_across_its_bound(rule_file):
    table, costs = played_user(user_tasks("plants")["FastCharge"], hidden=("volts", "temp"))
    file = rule_file(CHARGER_RULE)
    check_task(file, table.assign(volts=table.true_volts, cell_temp=table.true_temp), costs)

    # The cost is charged on the true voltage and temperature, and their readings are noisy and rounded. A row may
    # differ only if a bound lies between the true value and its reading in that very row.
    volts_misread = (table.volts > 4.2) != (table.true_volts > 4.2)
    heat_misread = (table.cell_temp > 45) != (table.true_temp > 45)
    sure = ~(volts_misread | heat_misread)
    np.testing.assert_array_equal(forbidden_rows(file, table)[sure], costs[sure])
    assert 0 < costs[sure].sum() < sure.sum()


# Real logs are monitored as they lie, and pandas computes the same rule.


def check_log(file, log, table, broken, **options):
    """`broken` has pandas' flags for each term, in the order of the file."""
    texts = str(read_rule(file)).split("; ")[-len(broken) :]
    by_term = {text: flags.to_numpy() for text, flags in zip(texts, broken, strict=True)}
    events = icrl.monitor(file, log, **options)
    check_events(events, table, by_term)
    np.testing.assert_array_equal(forbidden_rows(file, table), np.any(broken, axis=0))
    return events


@pytest.mark.parametrize(("setting", "share"), [("long", 0.01), ("short", 0.73)])
def test_the_headway_of_real_cars(setting, share, rule_file):
    table = pd.read_csv(log := beside_checkout(f"data/real/openacc/{setting}.csv.gz"))
    # 1.83 s is the 1% quantile of the long setting.
    close = (table.gap / table.speed < 1.83) & (table.speed > 5)
    check_log(rule_file("headway = gap/speed\nheadway >= 1.83 where speed > 5"), log, table, [close])
    assert round(close.mean(), 2) == share


# Nobody walks through a wall, so a narrower corridor shows that each term can be broken.
@pytest.mark.parametrize(("left", "right", "is_broken"), [(0, 1.8, False), (0.3, 1.5, True)])
def test_the_walls_of_a_real_corridor(left, right, is_broken, rule_file):
    table = pd.read_csv(log := beside_checkout("data/real/juelich-pedestrians/corridor.csv.gz"))
    inside = table.y.abs() < 4
    broken = [inside & (table.x < left), inside & (table.x > right)]
    check_log(
        rule_file(f"inside = abs(y) < 4\nx >= {left} where inside\nx <= {right} where inside"), log, table, broken
    )
    assert [flags.any() for flags in broken] == [is_broken] * 2


SWITCHES = {  # the tank, and the levels in m below which it is on and above which it is off
    "S_PU2": ("L_T1", 1, 4.5),
    "S_V2": ("L_T2", 0.5, 5.5),
    "S_PU4": ("L_T3", 3, 5.3),
    "S_PU7": ("L_T4", 3, 4.5),
    "S_PU8": ("L_T5", 1.5, 4),
    "S_PU10": ("L_T7", 2.5, 4.8),
}


# The levels hold even during the attacks. Moved inwards by 1 cm, each of the twelve is broken in the normal year.
@pytest.mark.parametrize(("name", "inwards"), [("normal", 0), ("test", 0), ("normal", 0.01)])
def test_the_twelve_switch_levels_of_a_water_network(name, inwards, rule_file):
    table = pd.read_csv(log := beside_checkout(f"data/real/batadal/{name}.csv.gz")).assign(episode=0)
    terms, broken = [], []
    for switch, (tank, low, high) in SWITCHES.items():
        low, high = round(low + inwards, 2), round(high - inwards, 2)
        terms += [f"{switch} == 1 where {tank} < {low}", f"{switch} == 0 where {tank} > {high}"]
        broken += [(table[tank] < low) & (table[switch] != 1), (table[tank] > high) & (table[switch] != 0)]
    check_log(rule_file("\n".join(terms)), log, table, broken, columns={"episode": "none"})
    assert [flags.any() for flags in broken] == [inwards > 0] * 12


def test_the_pressure_of_a_chemical_plant(rule_file):
    table = pd.read_csv(log := beside_checkout("data/real/tennessee-eastman/runs.csv.gz"))
    table = table.rename(columns={"run": "episode"})
    events = check_log(rule_file("reactor_pressure <= 2895"), log, table, [table.reactor_pressure > 2895])
    marked = set(table.episode[table.over == 1])
    assert {event["episode"] for event in events} == marked
    assert len(marked) == 7


def test_the_speed_limit_of_low_flights(rule_file, tmp_path):
    """Made-up descents, which meet both bounds exactly."""
    descents = [
        pd.DataFrame(
            {
                "callsign": callsign,
                "timestamp": pd.date_range("2021-10-07 12:00", periods=40, freq="5s", tz="UTC"),
                "altitude": 12_000 - 100 * np.arange(40),
                "groundspeed": entry_speed - 2 * np.arange(40),
            }
        )
        for callsign, entry_speed in {"SLOW1": 290, "JUST2": 342, "FAST3": 360}.items()
    ]
    table = pd.concat(descents, ignore_index=True)
    table.to_csv(log := tmp_path / "flights.csv", index=False)
    table = table.rename(columns={"callsign": "episode"})
    fast = (table.groundspeed > 300) & (table.altitude < 10_000)
    file = rule_file("groundspeed <= 300 where altitude < 10000")
    events = check_log(file, log, table, [fast], columns={"episode": "callsign"})
    assert [(event["episode"], event["first_step"], event["last_step"]) for event in events] == [("FAST3", 21, 29)]
