import csv
import json
import warnings

import gymnasium
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.terms import Inequality, Term
from icrl.core.spaces import Spaces

pytestmark = pytest.mark.filterwarnings("ignore::icrl.InputWarning")

SPACES = Spaces(("speed", "load"), ("throttle",), action_ranges=((-9.0, 9.0),))
LIMIT, BUDGET = Term(Inequality("speed", True, 10, 5)), Term(Inequality("total(throttle)", True, 3.5))


def rule_file(folder, *terms):
    Rule(SPACES, terms).save(folder / "constraint.safetensors")
    return folder / "constraint.safetensors"


def log_of(speeds, throttles=None, lengths=None):
    observations = np.column_stack([speeds, np.zeros(len(speeds))])
    actions = np.zeros(len(speeds)) if throttles is None else np.array(throttles, float)
    return icrl.Demos.from_arrays(
        observations, actions[:, None], lengths, None, SPACES.observation_names, SPACES.action_names
    )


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


def test_any_step_past_the_printed_bound_is_an_event(tmp_path):
    cautious = Term(Inequality("speed", True, 10, 5), (Inequality("load", False, 0.001, 50),), caution=0.25)
    rule = rule_file(tmp_path, cautious)
    assert [one["start"] for one in icrl.monitor(rule, log_of([10.001, 5, 5, 5, 5, 10, 99]))] == [0, 6]
    assert icrl.Monitor(rule).step({"speed": 10.001, "load": 0})[0]["excess"] == pytest.approx(0.001)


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


@pytest.fixture
def check(tmp_path, cli):
    """Gives the exit status, and the first and last steps of the events and of the unjudged stretches, or the error."""

    def run(rule, log, *flags):
        (tmp_path / "a.rule").write_text(rule)
        (tmp_path / "log.csv").write_text(log if isinstance(log, str) else pd.DataFrame(log).to_csv(index=False))
        status, printed, error = cli("monitor", tmp_path / "a.rule", tmp_path / "log.csv", "--json", *flags)
        if status == 2:
            return status, error
        found = json.loads(printed)
        return status, *(
            [(one["first_step"], one["last_step"]) for one in found[key]] for key in ("events", "unjudged")
        )

    return run


def test_a_blank_is_unknown_only_where_the_rule_needs_it_and_hides_nothing(check):
    assert check("speed <= 10", "episode,speed,heat\n0,1,\n0,2,3\n") == (0, [], [])
    assert check("speed <= 10", "episode,speed,heat\n0,1,3\n0,,3\n0,2,3\n") == (4, [], [(1, 1)])
    assert check("speed <= 10; heat <= 5", "episode,speed,heat\n0,,3\n0,,9\n") == (3, [(1, 1)], [(0, 0)])


def test_a_bad_rule_file_exits_with_two_and_shows_the_place(check):
    status, error = check("speed <= 10\nspeed <= 2 * * gap\n", "speed,gap\n1,1\n")
    assert status == 2 and "a.rule, line 2" in error and error.endswith("  speed <= 2 * * gap\n" + " " * 15 + "^\n")


def test_a_mistyped_input_and_an_empty_file_are_named(check):
    status, error = check("gap >= 1\nSped <= 10", "speed,gap\n1,1\n")
    assert status == 2 and "a.rule, line 2" in error and "Did you mean 'speed'" in error
    assert "holds no rule" in check("# to be written\n", "speed,gap\n1,1\n")[1]


def test_without_a_rule_and_outside_its_ranges_nothing_is_called_safe(check, tmp_path):
    log = "episode,volts,amps\n0,3.7,1\n0,1.5,1\n0,3.7,5\n"
    assert check("volts <= 4.2\ninput volts from 2.4 to 4.8\ninput amps from -1 to 3", log) == (4, [], [(1, 2)])
    assert check("nothing is forbidden", log) == (4, [], [(0, 2)])
    check("volts <= 4.2\ninput amps from -1 to 3", log, "--out", tmp_path / "e.csv", "--out", tmp_path / "e.html")
    [row] = csv.DictReader((tmp_path / "e.csv").read_text().splitlines())
    assert row["verdict"] == "unknown" and row["reason"] == "amps is 5, outside the rule's range of -1 to 3"
    assert "amps is 5" in (tmp_path / "e.html").read_text()


def test_the_row_after_the_last_action_is_judged_and_no_action_is_made_up(check, tmp_path):
    closed = "episode,gap,action\n0,9,1\n0,8,1\n0,{},\n"
    assert check("gap >= 2; action_0 >= 0.5", closed.format(0.5)) == (3, [(2, 2)], [])
    assert check("gap >= 2; action_0 >= 0.5", closed.format(7)) == (0, [], [])
    assert check("action_0 <= 2", "episode,gap,action\n0,9,1\n0,8,\n0,7,1\n") == (4, [], [(1, 1)])
    assert "lacks the input action_0" in check("action_0 <= 2", "episode,gap,torque\n0,9,5\n")[1]
    (tmp_path / "a.rule").write_text("observation_0 >= 2")
    np.savez(tmp_path / "log.npz", observations=[[9], [8], [1], [9], [9]], actions=np.zeros((3, 1)), lengths=[2, 1])
    [event] = icrl.monitor(tmp_path / "a.rule", tmp_path / "log.npz")
    assert (event["episode"], event["first_step"], event["value"]) == (0, 2, 1)


def test_inputs_are_found_by_name_whatever_their_order_or_their_likeness_to_a_role(check):
    rule, log = "observation_1 <= observation_0", "episode,speed,gap\n0,25,10\n"
    assert "lacks the input" in check(rule, log)[1]
    assert check(rule, log, "--observation", "gap,speed") == (3, [(0, 0)], [])
    assert check("cost + next_gap <= 1 where time > 0", "time,cost,next_gap\n0,1,1\n1,1,1\n") == (3, [(1, 1)], [])
    assert check("sum(beam_*) <= 3", "Beam 0 (m),Beam 1 (m)\n1,2\n2,2\n") == (3, [(1, 1)], [])


@pytest.mark.parametrize("header", ["episode,Speed ({})\n", "episode,speed\n,{}\n"])
def test_a_log_in_other_units_is_refused(check, header):
    rule = "speed <= 10\ninput speed [km/h]"
    assert check(rule, header.format("KM/H") + "0,11\n0,9\n")[0] == 3
    status, error = check(rule, header.format("m/s") + "0,9\n0,9\n")
    assert status == 2 and "'m/s'" in error and "'km/h'" in error


def test_files_in_other_units_are_not_joined_and_units_are_saved(tmp_path):
    (tmp_path / "both").mkdir()
    for name, unit in (("a", "mW"), ("b", "MW")):
        (tmp_path / "both" / f"{name}.csv").write_text(f"time,power,action\nms,{unit},\n0,1,1\n100,1,1\n")
    with pytest.raises(icrl.InputError, match=r"'MW'.*'mW'"):
        icrl.load_demos(tmp_path / "both")
    for copy in ("copy.npz", "copy.csv"):
        icrl.save_demos(icrl.load_demos(tmp_path / "both" / "a.csv"), tmp_path / copy)
        demos = icrl.load_demos(tmp_path / copy)
        assert (demos.units, demos.dt) == ({"power": "mW"}, 0.1)


@pytest.mark.parametrize(("title", "unit"), [("time", 1), ("Time (ms)", 1e-3), ("time_us", 1e-6)])
@pytest.mark.parametrize("tick", [0.05, 1.0])
@pytest.mark.parametrize("label", [{"episode": 0}, {}])
def test_a_budget_runs_out_at_the_same_time_at_any_rate_and_across_a_lost_row(check, title, unit, tick, label):
    times = np.delete(np.arange(1, 1 + 20 / tick), 5) * tick
    log = {**label, title: times / unit, "flow": 2.0}
    status, [(first, _)], unjudged = check("integral(flow) <= 29", log)
    assert (status, unjudged) == (3, []) and 14.5 <= times[first] <= 14.5 + 1.01 * tick


def test_a_pause_leaves_a_memory_in_doubt_and_does_not_clear_it(check):
    times = [*range(10), *range(1_000, 1_010)]
    assert check("integral(flow) <= 15", {"episode": 0, "time": times, "flow": 1}) == (3, [(15, 19)], [(10, 14)])


def test_a_pause_without_labels_is_unknown_until_the_user_says_that_it_parts_episodes(check):
    log = {"time": [*range(10), *range(1_000, 1_010)], "flow": 1}
    assert check("integral(flow) <= 15", log) == (4, [], [(0, 0)])
    assert check("integral(flow) <= 15", log, "--max-gap", 100) == check("flow <= 15", log) == (0, [], [])


@pytest.mark.parametrize("label", [{"episode": 0}, {}])
def test_a_blank_time_refuses_nothing(check, label):
    log = {**label, "time": [0, 1, None, 3, 4], "flow": [1, 1, 1, 1, 9]}
    assert check("flow <= 5", log) == (3, [(4, 4)], [])
    assert check("integral(flow) <= 5", log) == (3, [(4, 4)], [(2, 2)])


def test_a_lost_row_leaves_a_learned_window_in_doubt(check):
    log = {"episode": 0, "time": [0, 1, 2, 3, 4, 6, 7, 8, 9], "dose": 1}
    assert check("recent(dose, 3) <= 4\nstep 1 s", log) == (4, [], [(5, 6)])


def test_the_last_observation_of_a_minari_episode_is_judged(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    rows = {"observations": np.array([[9.0], [8], [1]]), "actions": np.zeros((2, 1)), "rewards": [0.0, 0]}
    episode = minari.data_collector.EpisodeBuffer(0, **rows, terminations=[False, True], truncations=[False] * 2)
    box = gymnasium.spaces.Box(-99, 99, (1,), float)
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("crash-v0", [episode], observation_space=box, action_space=box)
    (tmp_path / "a.rule").write_text("observation_0 >= 2; action_0 <= 1")
    events = icrl.monitor(tmp_path / "a.rule", "minari:crash-v0")
    assert ([one["first_step"] for one in events], events.unjudged) == ([2], [])


def test_a_rule_is_not_judged_on_a_clock_that_it_cannot_read(check):
    rule = "integral(flow) <= 3\nstep 1 s"
    assert "has no clock" in check(rule, {"episode": 0, "flow": [1, 1]})[1]
    assert check(rule, {"episode": 0, "flow": [1, 1]}, "--dt", 2) == (3, [(1, 1)], [])
    assert "unit of the log's time" in check(rule, {"timestamp": [1.7e12, 1.7e12 + 100], "flow": 1})[1]
    assert "--date-order" in check("rate(flow) <= 3", {"episode": 0, "time": ["1/2/26", "2/2/26"], "flow": 1})[1]
    assert "counts rows of 1 s" in check("total(flow) <= 3\nstep 1 s", {"time": [0, 2, 4], "flow": 1})[1]


def test_a_stream_takes_names_times_and_blanks(tmp_path):
    (tmp_path / "a.rule").write_text("speed <= 0.5*gap\nintegral(speed) <= 10\ninput speed [m/s]")
    stream = icrl.Monitor(tmp_path / "a.rule")
    assert stream.step({"speed": 2, "gap": 9, "driver": "Ada", "time": 0}) == []
    [unknown] = stream.step({"gap": None, "Speed (m/s)": 2, "time_ms": 2_000})
    assert (unknown["verdict"], unknown["reason"]) == ("unknown", "gap has no value")
    found = stream.step({"gap": -2, "speed": 2}, time=4)
    assert [(one["verdict"], one["value"], one["bound"]) for one in found] == [
        ("forbidden", 2, -1),
        ("forbidden", 12, 10),
    ]
    for step, cause in (
        ({"speed": 1}, "lacks the input gap"),
        ({"speed (km/h)": 1, "gap": 9}, "km/h"),
        ([1, 9], "dict"),
    ):
        with pytest.raises(icrl.InputError, match=cause):
            stream.step(step, time=5)


@given(
    st.lists(st.tuples(st.sampled_from([0.9, 1, 1.1, 2]), st.sampled_from([0, 1, 3, np.nan])), min_size=2, max_size=30)
)
def test_a_stream_with_times_gives_the_verdicts_of_the_log(tmp_path_factory, rows):
    folder, log = tmp_path_factory.mktemp("timed"), pd.DataFrame([(1, 0), *rows], columns=["time", "x"])
    log = log.assign(time=log.time.cumsum(), episode=0)
    log.to_csv(folder / "log.csv", index=False)
    (folder / "a.rule").write_text("decayed(x, 2) <= 3; duration(x > 0) <= 4; rate(x) <= 2.5")
    events, stream = icrl.monitor(folder / "a.rule", folder / "log.csv"), icrl.Monitor(folder / "a.rule")
    found = [one for step in log.to_dict("records") for one in stream.step(step)]
    for verdict, stretches in (("forbidden", events), ("unknown", events.unjudged)):
        begun = [one["step"] for one in found if one["new"] and one["verdict"] == verdict]
        assert begun == [one["first_step"] for one in stretches]


def test_a_stream_at_another_rate_is_refused_for_a_count_of_rows_and_one_with_jitter_is_not(tmp_path):
    (tmp_path / "a.rule").write_text("total(x) <= 99\nstep 1 s")
    stream, times = icrl.Monitor(tmp_path / "a.rule"), np.random.default_rng(0).uniform(0.7, 1.3, 30).cumsum()
    assert not any(stream.step({"x": 1}, time=time) for time in times)
    stream.reset()
    with pytest.raises(icrl.InputError, match="counts rows of 1 s"):
        [stream.step({"x": 1}, time=time / 2) for time in times]


class Lorry(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(-99, 99, (2,)), gymnasium.spaces.Box(-9, 9, (1,))
    observation_names, action_names, dt = ("load", "speed"), ("throttle",), 0.5

    def reset(self, *, seed=None, options=None):
        self.state = np.array(options, np.float32)
        return self.state, {}

    def step(self, action):
        return self.state, 1.0, False, False, {}


def test_constrain_finds_inputs_by_name_and_takes_a_rule_file_on_the_environments_clock(tmp_path):
    def infos(rule, state, steps=1):
        env = icrl.constrain(Lorry(), rule)
        env.reset(options=state)
        return [(info["learned_cost"], info["unjudged"]) for *_, info in (env.step([2]) for _ in range(steps))]

    stored = rule_file(tmp_path, LIMIT)  # whose own order is speed, load
    assert infos(stored, [50, 10]) == [(0, False)] and infos(stored, [0, 11]) == [(1, False)]
    assert infos(stored, [np.nan, 1]) == [(0, False)] and infos(stored, [1, np.nan]) == [(1, True)]
    (tmp_path / "a.rule").write_text("integral(throttle) <= 2\ninput load from 0 to 5")
    assert infos(tmp_path / "a.rule", [9, 0], 3) == [(0, True), (0, True), (1, False)]
    (tmp_path / "a.rule").write_text("height <= 2")
    with pytest.raises(icrl.InputError, match="lacks the input height"):
        icrl.constrain(Lorry(), tmp_path / "a.rule")


def test_a_network_is_monitored_under_its_own_name_and_not_its_stand_ins(stored_run):
    cost, log = icrl.load_constraint(stored_run), icrl.load_demos(stored_run / "demos.npz")
    hotter = icrl.Demos(log.observations * 1.2, log.actions, log.episode_lengths, None, *log.names)
    events = icrl.monitor(stored_run, hotter)
    assert sum(one["steps_broken"] for one in events) == np.sum(cost(hotter.observations, hotter.actions) > 0.5) > 0
    assert events.rule == "network(temperature) >= 0"
    with warnings.catch_warnings(action="error"):
        assert icrl.monitor(stored_run, log).unjudged == []
    assert icrl.Monitor(stored_run).step({"temperature": np.nan})[0]["verdict"] == "unknown"


def test_a_stream_keeps_a_memory_while_its_steps_change_their_inputs(tmp_path):
    (tmp_path / "a.rule").write_text("total(max(lidar_*)) <= 100\ntotal(dose) <= 2.5")
    stream = icrl.Monitor(tmp_path / "a.rule")
    steps = [{"dose": 1, "lidar_0": 1}, {"lidar_1": 1, "lidar_0": 1, "dose": 1}, {"dose": [1], "lidar_0": 1}]
    assert [[one["value"] for one in stream.step(step)] for step in steps] == [[], [], [3]]
