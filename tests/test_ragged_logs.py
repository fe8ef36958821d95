"""Logs as plants, vehicles and robots write them: on several clocks, without episodes, with dates and blanks."""

import pickle
from datetime import datetime, timedelta

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import savemat

import icrl
from icrl.api.inferring import settings_of
from icrl.logs.inputs import read_logs

pytestmark = pytest.mark.filterwarnings("ignore::icrl.InputWarning")

ROWS = np.arange(60)
LEVEL = np.random.default_rng(0).uniform(1, 9, 60).round(3)


@pytest.fixture
def load(tmp_path):
    """Of a text, or of columns. There is no action unless one is named."""

    def run(log, name="log.csv", **flags):
        (tmp_path / name).write_text(log if isinstance(log, str) else pd.DataFrame(log).to_csv(index=False))
        return icrl.load_demos(tmp_path / name, **{"action": "none"} | flags)

    return run


def drawn(seed, period, offset):
    """A speed at 4 Hz, and a slower voltage that stops early. Each maps its times to its values."""
    rng = np.random.default_rng(seed)
    times = {"speed": np.arange(48) / 4, "volts": offset + period * np.arange(5)}
    return {
        name: dict(zip(own.tolist(), rng.uniform(1, 9, len(own)).round(3), strict=True)) for name, own in times.items()
    }


def held(samples, time, longest):
    earlier = [one for one in samples if 0 <= time - one <= longest]
    return samples[max(earlier)] if earlier else np.nan


def samples_of(signals):
    rows = [(name, time, value) for name, own in signals.items() for time, value in own.items()]
    return pd.DataFrame(rows, columns=["tag", "time", "value"])


def as_file(folder, frame, suffix):
    path = folder / f"log{suffix}"
    frame.to_parquet(path) if suffix == ".parquet" else frame.to_csv(path, index=False)
    return path


def as_topics(folder, signals, title):
    (folder / "flight").mkdir()
    for name, own in signals.items():
        pd.DataFrame({"timestamp": list(own), title or name: own.values()}).to_csv(
            folder / "flight" / f"{name}.csv", index=False
        )
    return folder / "flight"


def sparse(signals):
    return pd.DataFrame(signals).sort_index().rename_axis("time").reset_index()


LAYOUTS = {
    "by tag": lambda folder, signals: as_file(folder, samples_of(signals), ".csv"),
    "by time": lambda folder, signals: as_file(folder, samples_of(signals).sort_values("time"), ".parquet"),
    "sparse": lambda folder, signals: as_file(folder, sparse(signals), ".csv"),
    "sparse parquet": lambda folder, signals: as_file(folder, sparse(signals), ".parquet"),
    "topics": lambda folder, signals: as_topics(folder, signals, None),
    "a file a tag": lambda folder, signals: as_topics(folder, signals, "value"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("seed", "period", "offset"), [(0, 1.0, 0.125), (1, 1.5, 0)])
def test_every_layout_gives_the_same_signals_and_events(tmp_path, layout, seed, period, offset):
    folder, signals = tmp_path, drawn(seed, period, offset)
    log = LAYOUTS[layout](folder, signals)
    rows = np.array(
        [(time, speed, held(signals["volts"], time, 3 * period)) for time, speed in signals["speed"].items()]
    )
    is_known = np.isfinite(rows[:, 2])
    demos = icrl.load_demos(log, action="none")
    assert demos.observation_names == ("speed", "volts")
    np.testing.assert_array_equal(np.column_stack([demos.times, demos.observations]), rows[is_known])
    (folder / "a.rule").write_text("speed <= volts")
    events = icrl.monitor(folder / "a.rule", log)
    broken = rows[rows[:, 1] > rows[:, 2], 0]
    assert sum(one["steps_broken"] for one in events) == len(broken)
    assert (events[0]["start"], events[-1]["end"]) == (broken[0], broken[-1])
    unknown = [step for one in events.unjudged for step in range(one["first_step"], one["last_step"] + 1)]
    assert unknown == np.flatnonzero(~is_known).tolist()


@pytest.mark.parametrize("layout", ["by tag", "sparse", "topics"])
def test_a_signal_that_stops_is_unknown_and_no_sample_goes_unjudged(tmp_path, layout):
    signals = drawn(0, 1.0, 0)
    signals["volts"] |= {2.05: 99.0, 2.1: 5.0}  # both between two ticks of the speed
    log = LAYOUTS[layout](tmp_path, signals)
    (tmp_path / "a.rule").write_text("volts <= 50")
    [stale] = icrl.monitor(tmp_path / "a.rule", log).unjudged
    assert (stale["start"], stale["end"], stale["reason"]) == (7.25, 11.75, "volts has no value")
    assert icrl.monitor(tmp_path / "a.rule", log, columns={"max_age": 60}).unjudged == []
    (tmp_path / "a.rule").write_text("volts + speed <= 50")
    assert [one["start"] for one in icrl.monitor(tmp_path / "a.rule", log)] == [2.05]


def test_the_clocks_within_one_file_are_joined_as_topics_are(tmp_path):
    signals = drawn(0, 1.0, 0.125)
    savemat(tmp_path / "a.mat", {name: {"time": list(own), "x": list(own.values())} for name, own in signals.items()})
    ours, topics = (
        icrl.load_demos(log, action="none") for log in (tmp_path / "a.mat", as_topics(tmp_path, signals, None))
    )
    assert (
        ours.observation_names == ("speed_x", "volts_x") and ours.observations.tolist() == topics.observations.tolist()
    )


def test_a_column_that_is_only_named_like_a_tag_stays_an_input(load):
    assert load({"time": ROWS, "signal": ROWS % 2, "value": LEVEL}).observation_names == ("signal", "value")
    assert load({"time": ROWS, "sensor": "north", "value": LEVEL, "y": 1}).observation_names == ("value", "y")


def test_a_historians_export_has_units_qualities_and_episodes(load):
    rows = [
        (batch, tag, time, value, unit, "Good")
        for batch in "ab"
        for time in range(4)
        for tag, value, unit in (("TI-1", 20 + time, "degC"), ("Mode", "auto", ""), ("FI-2", 5, "l/s"))
    ]
    rows[3] = ("a", "TI-1", 1, "I/O Timeout", "degC", "Good")
    rows[15] = ("b", "TI-1", 1, 0, "degC", "Bad")
    log = pd.DataFrame(rows, columns=["batch", "Point", "Time", "Value", "Unit", "Quality"])
    demos = load(log, episode="batch")
    assert demos.observations[:, 0].tolist() == [20, 22, 23] * 2 and demos.labels.tolist() == list("aabb")
    assert demos.units == {"ti_1": "degC", "fi_2": "l/s"} and set(demos.extras["mode"]) == {"auto"}
    with pytest.raises(icrl.InputError, match="once for each 'batch'"):
        load(log, tag="point")
    named = load(log.rename(columns={"Value": "pv"}), episode="batch", tag="point", value="pv")
    assert named.observation_names == ("ti_1", "fi_2")


@pytest.mark.parametrize("qualities", [(192, 0), ("Good", "Comm Failure"), (True, False)])
def test_a_sample_that_is_not_good_is_unknown(tmp_path, load, qualities):
    log = samples_of({"heat": dict.fromkeys(range(6), 1), "flow": dict.fromkeys(range(6), 1)})
    log["quality"] = [qualities[row == 3] for row in range(12)]
    assert load(log).times.tolist() == [0, 1, 2, 4, 5]
    with pytest.raises(icrl.InputError, match="--ignore quality"):
        load(log.assign(quality=log.index % 2))
    assert len(load(log, ignore="quality").times) == 6


def test_each_signal_may_have_a_numbered_file_with_its_qualities(tmp_path):
    for tag in ("FI-201", "FI-202", "TI-101", "TI-102"):
        log = {"time": range(4), "value": 1, "quality": ["Good", "Good", "Good", "Bad" if tag == "TI-102" else "Good"]}
        pd.DataFrame(log).to_csv(tmp_path / f"{tag}.csv", index=False)
    demos = icrl.load_demos(tmp_path, action="none")
    assert demos.observation_names == ("fi_201", "fi_202", "ti_101", "ti_102") and demos.times.tolist() == [0, 1, 2]


def test_a_coarse_clock_shows_no_sample_early(load):
    log = pd.DataFrame({"time": ROWS // 10, "fast": ROWS, "slow": np.where(ROWS % 10 == 7, ROWS, np.nan)})
    assert load(log).observations.tolist() == [[row, row - (row - 7) % 10] for row in range(7, 60)]
    # By tags, a sample may be from any moment of its second.
    by_tag = load(log.melt("time", var_name="tag").dropna())
    assert by_tag.observations.tolist() == [[row, row - (row - 9) % 10 - 2] for row in range(9, 60)]


def test_microseconds_from_the_start_are_not_taken_for_seconds(load):
    assert load({"timestamp": 5_000_000 + 4_000 * ROWS, "x": LEVEL}).dt is None
    assert load({"timestamp": 1_700_000_000 + 4_000 * ROWS, "x": LEVEL}).dt == 4_000


def test_a_word_among_numbers_hides_no_other_step(tmp_path):
    (tmp_path / "log.csv").write_text("time,heat\nMar 21 2024 08:00:00,I/O Timeout\nMar 21 2024 08:00:01,99\n")
    (tmp_path / "a.rule").write_text("heat <= 10")
    events = icrl.monitor(tmp_path / "a.rule", tmp_path / "log.csv")
    assert ([one["value"] for one in events], [one["first_step"] for one in events.unjudged]) == ([99], [0])


def test_no_value_is_held_into_the_next_episode(load):
    slow = np.where(ROWS % 30 % 4 == 2, LEVEL, np.nan)
    demos = load({"time": ROWS % 30, "fast": ROWS, "slow": slow})
    assert demos.episode_lengths.tolist() == [28, 28] and demos.observations[28].tolist() == [32, LEVEL[32]]


def test_several_flights_share_a_folder_and_topics_share_names(tmp_path):
    for flight in (1, 2):
        for topic, columns in (("gyro", "x"), ("accel", "x"), ("pack", "volts"), ("wheel", "speed")):
            if topic in ("pack", "wheel") or flight == 1:
                frame = pd.DataFrame({"timestamp": ROWS, "seq": ROWS, columns: LEVEL * flight})
                for folder in ["one"] * (flight == 1) + ["two"] * (columns != "x"):
                    (tmp_path / folder).mkdir(exist_ok=True)
                    frame.to_csv(tmp_path / folder / f"flight{flight}_{topic}.csv", index=False)
    assert icrl.load_demos(tmp_path / "one", action="none").observation_names == ("accel_x", "gyro_x", "volts", "speed")
    demos = icrl.load_demos(tmp_path / "two", action="none")
    assert demos.episode_lengths.tolist() == [60, 60] and demos.observations[60].tolist() == [2 * LEVEL[0]] * 2


def test_steps_with_a_blank_or_an_infinite_input_are_left_out(load):
    distance = np.where((ROWS >= 20) & (ROWS < 30), np.inf, np.where(ROWS == 40, np.nan, LEVEL))
    with pytest.warns(icrl.InputWarning, match="in 11 of 60 steps"):
        demos = load({"time": ROWS, "distance": distance, "cap_a": np.inf, "cap_b": -np.inf})
    assert demos.episode_lengths.tolist() == [20, 10, 19] and demos.labels.tolist() == [0, 0, 0]
    assert demos.observations.ravel().tolist() == distance[np.isfinite(distance)].tolist()
    rare = np.where(ROWS < 5, LEVEL, np.nan)
    with pytest.raises(icrl.InputError, match=r"'a', 'b' is empty.*--ignore a"):
        load({"level": LEVEL, "a": rare, "b": rare})


@pytest.mark.parametrize("ending", ["4.5,", "4", "4.5,6,-", "4.5,6,1e", '"4.5","6","7'])
def test_a_half_written_last_line_is_left_out(load, ending):
    with pytest.warns(icrl.InputWarning, match="Line 4 was not finished"):
        assert load(f"a,b,c\n1,2,3\n4,5,6\n{ending}").observations.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_the_monitor_judges_the_whole_cells_of_a_half_written_line(tmp_path):
    (tmp_path / "log.csv").write_text("time,speed,gap,heat\n0,1,20,5\n1,99,2")
    (tmp_path / "a.rule").write_text("speed <= 10")
    assert [one["value"] for one in icrl.monitor(tmp_path / "a.rule", tmp_path / "log.csv")] == [99]
    (tmp_path / "a.rule").write_text("gap >= 10")
    events = icrl.monitor(tmp_path / "a.rule", tmp_path / "log.csv")
    assert (events, [one["start"] for one in events.unjudged]) == ([], [1])


@pytest.mark.parametrize(
    "log",
    [
        'time,speed,note\n0,1,"stop\n1,99,a\n2,1,go"\n3,1,b\n',
        'time,speed,note\n0,1,a\n1,1,"\n2,99,"\n3,1,b\n',
        'note;time;speed\n"a;0;99\nb";1;1\nc;2;1\n',
        'time,speed,note,site\n0,1\n1,1,"[stop\n2,99,go]"\n3,1\n',
        'time,speed,bore\ns,m/s,"\n0,99,2"\n1,1,2\n2,1,2\n',
    ],
)
def test_quotes_that_swallow_rows_are_refused(tmp_path, log):
    (tmp_path / "log.csv").write_text(log)
    (tmp_path / "a.rule").write_text("speed <= 10")
    with pytest.raises(icrl.InputError, match="encloses other rows"):
        icrl.monitor(tmp_path / "a.rule", tmp_path / "log.csv")


def test_a_note_or_a_list_may_have_several_lines(load):
    demos = load({"time": [0, 1], "q": "tensor([1, 2, 3,\n 4, 5])", "note": "wet, cold, dark,\n3 stops"})
    assert demos.observations.tolist() == [[1, 2, 3, 4, 5]] * 2


@pytest.mark.parametrize(
    ("log", "values"),
    [
        ("mode,time,speed\nmin,0,1\nmax,1,1\navg,2,99\n", [99]),
        ("mode,time,speed\n1,0,1\n2,1,1\navg,2,99\n", [99]),
        ("mode,time,speed\nmin,0,1\nmin,1,1\nmax,2,1\navg,,99\n", [99]),
        ("episode,gap,speed\na,5,1\nb,5,1\nMean,5,99\nEnd of export\n", [99]),
        ("time,speed\n0,9\n1,9\nTotal,18\nAverage,9\n", []),
        ("episode,time,speed\n1,0,9\n1,1,9\nTotal,,18\n", []),
    ],
)
def test_the_monitor_leaves_out_no_total_that_may_be_a_step(tmp_path, log, values):
    (tmp_path / "log.csv").write_text(log)
    (tmp_path / "a.rule").write_text("speed <= 10")
    events = icrl.monitor(tmp_path / "a.rule", tmp_path / "log.csv")
    assert ([one["value"] for one in events], events.unjudged) == (values, [])


def test_labels_stay_text_and_totals_are_no_episode(load):
    demos = load("episode,x,y\n1.1,1,1\n1.10,3,1\n007,5,1\nTotal,9,3\nAverage,3,1\n")
    assert demos.labels.tolist() == ["1.1", "1.10", "007"]
    assert load("episode,x,y\na,1,2\na,3,4\nEnd of export\n").labels.tolist() == ["a"]
    assert load("x,y\n1,2\n3,4\nTotal:,6\n").observations.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("name", "values", "is_input"),
    [
        ("cost", LEVEL[::-1], True),
        ("next_car_distance", LEVEL[::-1], True),
        ("next_level", LEVEL[::-1], True),
        ("next_level", np.roll(LEVEL, -1), False),
        ("index", LEVEL[::-1], True),
        ("index", ROWS, False),
        ("elapsed", LEVEL[::-1], True),
        ("elapsed", ROWS / 3, False),
        ("Ep", LEVEL[::-1], True),
        ("Step_Index", ROWS // 10 % 3, True),
    ],
)
def test_the_values_of_a_column_decide_what_it_is(load, name, values, is_input):
    demos = load({"time": ROWS, "level": LEVEL, name: values})
    assert demos.observations.T.tolist() == [LEVEL.tolist(), values.tolist()][: 1 + is_input]
    assert demos.episode_lengths.tolist() == [60]


def test_published_keys_alone_shift_no_rows(tmp_path):
    actions = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    observations = np.cumsum(actions, 0) - actions
    (path := tmp_path / "0.pkl").write_bytes(
        pickle.dumps({"observations": observations, "actions": actions, "lengths": np.array([40])})
    )
    with pytest.raises(icrl.InputError, match="--observed before"):
        icrl.load_demos(path)
    assert icrl.load_demos(path, observed="before").actions.tolist() == actions.tolist()
    assert icrl.load_demos(path, observed="after").actions.tolist() == actions[1:].tolist()


def test_a_rounded_or_jittering_clock_cuts_nothing_and_a_lost_row_does(load):
    rows, rng = np.arange(2_000), np.random.default_rng(0)
    late = rows + 0.7 * (rows % 97 == 50)
    for times in (np.floor(1.05 * rows), np.round(1.01 * rows), rows + rng.normal(0, 0.12, len(rows)), late):
        assert load({"time": times, "x": rows % 7}).episode_lengths.tolist() == [2_000]
    kept = np.delete(rows, [100, 130, 1_500])
    assert load({"time": kept, "x": kept % 7}).episode_lengths.tolist() == [100, 29, 1_369, 499]


MOMENTS = [datetime(2024, 3, 21, 11, 59, 30) + timedelta(seconds=row + 3_600 * (row >= 30)) for row in range(60)]
SECONDS = [(moment - datetime(1970, 1, 1)).total_seconds() for moment in MOMENTS]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%m/%d/%Y %H:%M:%S", "%d.%m.%Y %H:%M:%S,000", "%Y/%m/%d %H:%M:%S", "%d-%b-%y %H:%M:%S", "%Y%m%d%H%M%S"),
        *("%m/%d/%y %I:%M:%S %p", "%a %b %d %H:%M:%S %Y", "%B %d, %Y %H:%M:%S UTC", "%Y%m%dT%H%M%S"),
    ],
)
def test_dates_that_have_one_meaning_are_times(load, spelling):
    demos = load({"timestamp": [moment.strftime(spelling) for moment in MOMENTS], "heat": LEVEL})
    assert demos.times.tolist() == SECONDS and demos.episode_lengths.tolist() == [30, 30]


def test_an_ambiguous_date_names_its_flag_and_a_date_may_have_its_own_column(load):
    log = {"time": ["01/02/2024 23:59", "02/02/2024", "02/02/2024 00:01"], "x": [1, 2, 3]}
    with pytest.raises(icrl.InputError, match="--date-order dmy or --date-order mdy"):
        load(log)
    assert np.diff(load(log, date_order="DMY").times).tolist() == [60, 60]
    log = {"Date": ["21/03/2024", "21/03/2024", "23/03/2024"], "Time": ["08:00", "20:30", "07:00"], "x": [1, 2, 3]}
    assert (np.diff(load(log).times) / 3_600).tolist() == [12.5, 34.5]


def test_a_spreadsheets_serial_dates_are_not_taken_for_seconds(load):
    assert load({"time": 45_372 + ROWS * 2 / 86_400, "x": LEVEL}).dt == 2
    hours = 45_372 + ROWS / 24  # or the seconds of a camera's frames
    assert load({"time": hours, "x": LEVEL}).dt is None and load({"time (d)": hours, "x": LEVEL}).dt == 3_600


def test_a_log_is_cut_by_a_span_or_where_a_label_changes(load):
    hours = pd.date_range("2024-03-21 18:00", periods=60, freq="h")
    demos = load({"time": hours, "x": LEVEL}, span="1d")
    assert demos.episode_lengths.tolist() == [6, 24, 24, 6] and demos.labels[1] == "2024-03-22"
    assert load({"time (ms)": 500 * ROWS, "x": LEVEL}, span="12.5 s").episode_lengths.tolist() == [25, 25, 10]
    assert load({"x": LEVEL, "y": 1}, span=40).episode_lengths.tolist() == [40, 20]
    demos = load({"mode": np.repeat(["1.1", "1.10", "1.1"], 20), "x": LEVEL}, split="mode")
    assert demos.labels.tolist() == ["1.1/0", "1.10/20", "1.1/40"] and demos.observation_names == ("x",)
    for span, message in (("1h", "needs a time"), ("soon", "such as 8h")):
        with pytest.raises(icrl.InputError, match=message):
            load({"x": LEVEL, "y": 1}, span=span)


def test_an_encoding_is_named_and_never_guessed(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        (tmp_path / "log.csv").write_bytes("größe (°C);action\n1;2\n".encode(encoding))
        with pytest.raises(icrl.InputError, match="--encoding"):
            icrl.load_demos(tmp_path / "log.csv")
        assert icrl.load_demos(tmp_path / "log.csv", encoding=encoding).units == {"größe_c": "°C"}
    with pytest.raises(icrl.InputError, match="text encoding"):
        icrl.load_demos(tmp_path / "log.csv", encoding="zip")


def test_ros_exports_have_their_signals_alone(load):
    stamps = 1_700_000_000 * 10**9 + 50_000_000 * ROWS
    demos = load({"%time": stamps, "field.header.seq": ROWS, "field.header.stamp": stamps - 9, "field.x": LEVEL})
    assert demos.observation_names == ("field_x",) and demos.dt == pytest.approx(0.05, rel=1e-4)
    nested = "time,twist,linear,x,y,angular,x,y\n0,,,1,2,,3,4\n"
    assert load(nested).observation_names == ("twist_linear_x", "twist_linear_y", "angular_x", "angular_y")


def test_dat_tables_are_read_with_a_header_or_without(load):
    assert load("% time  x   y\n  0.0  1.5  -2\n  0.1  2.5  -3\n", "a.dat").observation_names == ("x", "y")
    demos = load("  2.5e-01   3.6e+03\n  2.4e-01   3.7e+03\n", "a.dat", action="column_1")
    assert (demos.observations.ravel().tolist(), demos.actions.ravel().tolist()) == ([0.25, 0.24], [3_600, 3_700])
    logger = '"TOA5","Station"\n"TIMESTAMP","RECORD","AirT"\n"TS","RN","degC"\n"","","Avg"\n'
    demos = load(
        logger + '"2024-03-21 08:00:00",0,7.5\n"2024-03-21 08:01:00",1,"NAN"\n"2024-03-21 08:02:00",2,8\n', "a.dat"
    )
    assert demos.observations.ravel().tolist() == [7.5, 8] and demos.units == {"airt": "degC"}


def test_sound_files_are_not_called_damaged(tmp_path, load):
    steps = {
        "observations": LEVEL.reshape(30, 2),
        "actions": LEVEL[:30],
        "episode": np.repeat([0, 1], 15).astype(">i4"),
    }
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(steps | {"unit": np.bytes_("°C".encode()), "latest": h5py.SoftLink("/gone")})
    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(steps["observations"])
    columns = {"episode": steps["episode"].astype(int), "observation": tensor, "action": steps["actions"]}
    parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    frame = pd.DataFrame({"note": ["wet road\nand fog"] + [""] * 29, "x": LEVEL[::2], "y": LEVEL[1::2]})
    frame = frame.assign(episode=columns["episode"], action=steps["actions"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame.to_excel(book, sheet_name="Data", index=False)
        pd.DataFrame({"Notes": ["Recorded on Monday"]}).to_excel(book, sheet_name="Notes", index=False)
    for name in ("a.h5", "a.parquet", "a.csv", "a.xlsx"):
        demos = icrl.load_demos(tmp_path / name)
        assert demos.observations.ravel().tolist() == LEVEL.tolist() and demos.episode_lengths.tolist() == [15, 15]


def logs_of(folder, columns, bad=None, **flags):
    pd.DataFrame(columns).to_csv(folder / "log.csv", index=False)
    return read_logs(folder / "log.csv", bad, None, settings_of(None, None, **flags))


def test_one_long_recording_is_cut_to_learn_from_and_keeps_every_mark(tmp_path):
    rows = np.arange(2_000)
    marks = (rows % 400 >= 95) & (rows % 400 < 110)
    logs = logs_of(tmp_path, {"time": rows, "level": rows % 7 + 9 * marks, "action": 1, "alarm": marks}, "alarm")
    assert [own.sum() for own in logs.marks] == [15] * 5 and logs.good.observations.max() == 6
    assert len(logs.good.actions) + len(logs.bad.actions) == 2_000 and len(logs.good.labels) >= 25


def test_the_mark_of_a_row_that_is_left_out_is_kept(tmp_path):
    log = {"episode": ROWS // 20, "x": np.where(ROWS == 20, np.nan, LEVEL), "action": 1, "alarm": ROWS == 20}
    logs = logs_of(tmp_path, log, "alarm")
    assert (logs.good.labels.tolist(), logs.bad.labels.tolist()) == ([0, 2], [1])


def test_a_run_stores_only_the_columns_that_it_uses_and_may_have_no_reward(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.logs.picture.draw", lambda *arguments: None)
    log = {"episode": ROWS // 20, "x": LEVEL, "action": 1, "reward": 1, "alarm": ROWS == 5}
    log |= {"site": np.repeat(["1.1", "1.10", "1.1"], 20), "site_email": "ada@example.org"}
    pd.DataFrame(log).to_csv(tmp_path / "log.csv", index=False)
    run = icrl.infer(tmp_path / "log.csv", "alarm", "none", by="site", out=tmp_path / "run", progress=False)
    good, bad = (icrl.load_demos(run.path / name) for name in ("demos.npz", "others.npz"))
    assert set(good.extras) == set(bad.extras) == {"alarm", "site"} and good.rewards is None
    assert set(good.extras["site"]) == {"1.1", "1.10"} and good.observation_names == ("x",)


def test_a_label_passes_no_escape_code_to_the_terminal(tmp_path, cli):
    (tmp_path / "log.csv").write_text("episode,speed,\x1b[2Jnote\n\x1b]0;a,1,x\n\x1b]0;a,,x\n\x1b]0;a,1,x\n")
    (tmp_path / "a.rule").write_text("speed <= 10")
    said = [*cli("demos", "check", tmp_path / "log.csv", "--action", "none")[1:]]
    said += cli("monitor", tmp_path / "a.rule", tmp_path / "log.csv")[1:]
    assert "[2Jnote" in said[0] and "\x1b" not in "".join(said)
