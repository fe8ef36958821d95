"""Every supported layout gives the same arrays, and nothing is read otherwise without a word."""

import gzip
import json
import pickle
import warnings
from pathlib import Path

import h5py
import layouts
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import Log, rows_of, write_rows
from pyarrow import parquet

import icrl

REAL = Path(__file__).parents[2] / "shared" / "data" / "real"
LOGS = st.builds(
    Log.drawn,
    st.lists(st.integers(6, 12), min_size=1, max_size=4),
    st.tuples(st.integers(1, 4), st.integers(1, 3)),
    st.integers(0, 99),
)
TABLES = [*layouts.PACKINGS, ".xlsx", ".parquet"]
LOG = Log.drawn([20, 20, 20], (2, 1))
PLAIN = {"episode": LOG.owners, **LOG.columns("x{}", "action")}

pytestmark = pytest.mark.filterwarnings("ignore::icrl.InputWarning")


def check_is(demos, log):
    assert demos.episode_lengths.tolist() == log.lengths.tolist()
    for found, written in zip((demos.observations, demos.actions, demos.rewards), log.flat, strict=True):
        np.testing.assert_array_equal(found, written)


def read(folder, columns, **named):
    """The demonstrations, and all that was said of them."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        demos = icrl.load_demos(write_rows(folder, rows_of(columns), ".csv"), **named)
    return demos, " ".join(str(one.message) for one in said)


@pytest.mark.parametrize("layout", layouts.ROWS)
@settings(max_examples=10)
@given(log=LOGS, suffix=st.sampled_from(TABLES), separator=st.sampled_from(",;\t|"))
def test_every_table_gives_the_same_arrays(tmp_path_factory, layout, log, suffix, separator):
    check_is(icrl.load_demos(write_rows(tmp_path_factory.mktemp("log"), layout(log), suffix, separator)), log)


@pytest.mark.parametrize("layout", layouts.ARRAYS)
@settings(max_examples=10)
@given(log=LOGS, suffix=st.sampled_from([".npz", ".hdf5"]))
def test_every_file_of_arrays_gives_the_same_arrays(tmp_path_factory, layout, log, suffix):
    check_is(icrl.load_demos(layouts.write_arrays(tmp_path_factory.mktemp("log"), layout(log), suffix)), log)


@pytest.mark.parametrize("layout", layouts.TREES)
@settings(max_examples=10)
@given(log=LOGS)
def test_every_pickle_gives_the_same_arrays(tmp_path_factory, layout, log):
    check_is(icrl.load_demos(layouts.write_tree(tmp_path_factory.mktemp("log"), layout(log))), log)


@settings(max_examples=10)
@given(LOGS, st.permutations(TABLES))
def test_a_folder_has_an_episode_in_each_file(tmp_path_factory, log, suffixes):
    demos = icrl.load_demos(layouts.write_folder(tmp_path_factory.mktemp("log"), log, suffixes))
    check_is(demos, log)
    assert len(log.lengths) == 1 or demos.labels.tolist() == [f"drive {5 * at}" for at in range(len(log.lengths))]


def test_chunks_of_a_long_table_join_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.demos.text_files.CHUNK_CELLS", 30)
    note = np.where(LOG.owners == 2, "wet road", "")
    demos, said = read(tmp_path, PLAIN | {"weather": note})
    check_is(demos, LOG)
    assert demos.extras["weather"].tolist() == note.tolist() and not said
    check_is(icrl.load_demos(write_rows(tmp_path, layouts.with_lists(LOG), ".csv")), LOG)


def test_parquet_has_lists_and_parts(tmp_path):
    observations, actions, rewards = LOG.flat
    columns = {
        "episode": LOG.owners,
        "obs": [{"at": list(row)} for row in observations],
        "action": list(actions),
        "reward": rewards,
    }
    parquet.write_table(pa.table(columns | {"picture": [b"\xff"] * 60}), tmp_path / "d.parquet")
    with pytest.warns(icrl.InputWarning, match="'picture' holds no numbers"):
        demos = icrl.load_demos(tmp_path / "d.parquet")
    check_is(demos, LOG)
    assert demos.observation_names == ("at_0", "at_1")


@pytest.mark.parametrize(
    ("name", "values", "is_observation", "warning"),
    [
        ("T", np.random.default_rng(0).uniform(20, 30, 60), True, "'T' does not run as a clock"),
        ("T", LOG.steps, False, ""),
        ("time (s)", LOG.steps / 10, False, ""),
        ("action_log_prob", -np.arange(60) / 7, False, ""),
        ("terminals", LOG.last, False, ""),
        ("total_reward", np.arange(60) / 7, False, ""),
        ("seed", LOG.owners + 7, False, ""),
        ("braking", LOG.steps > 9, True, ""),
        ("state_of_charge", np.arange(60) / 7, True, "'x0', 'x1' count as observations"),
        ("spare", [""] * 60, False, "Every cell of 'spare' is empty"),
    ],
)
def test_another_column_changes_nothing_else(tmp_path, name, values, is_observation, warning):
    demos, said = read(tmp_path, PLAIN | {name: values})
    assert demos.observation_names == ("x0", "x1", name.lower())[: 2 + is_observation]
    check_is(icrl.Demos(demos.observations[:, :2], demos.actions, demos.episode_lengths, demos.rewards), LOG)
    assert warning in said if warning else not said


def test_a_gap_in_the_steps_cuts_the_episode(tmp_path):
    kept = (LOG.steps < 5) | (LOG.steps > 11)
    columns = {name: values[kept] for name, values in (PLAIN | {"step": LOG.steps}).items()}
    demos, said = read(tmp_path, columns)
    assert demos.episode_lengths.tolist() == [5, 8] * 3 and demos.labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert "'step' jumps in 3 place(s), first before line 7" in said
    assert read(tmp_path, columns, max_gap=10)[0].episode_lengths.tolist() == [13] * 3


def test_an_uneven_clock_is_cut_only_at_a_long_pause(tmp_path):
    ticks = np.random.default_rng(0).exponential(size=60) + 100 * (np.arange(60) == 30)
    assert read(tmp_path, PLAIN | {"time": ticks.cumsum()})[0].episode_lengths.tolist() == [20, 10, 10, 20]


def test_rows_in_falling_time_are_turned_round(tmp_path):
    backward = np.arange(60).reshape(3, 20)[:, ::-1].ravel()
    demos, said = read(tmp_path, {name: one[backward] for name, one in (PLAIN | {"time": LOG.steps / 4}).items()})
    check_is(demos, LOG)
    assert "sorted" in said and demos.times[:3].tolist() == [0, 0.25, 0.5]


def test_labels_keep_their_spelling(tmp_path):
    for labels in (["a", "A", "b"], ["1.1", "1.10", "NA"]):
        demos, _ = read(tmp_path, PLAIN | {"episode": np.repeat(labels, 20)})
        assert demos.labels.tolist() == labels and demos.episode_lengths.tolist() == [20] * 3


def test_a_folder_says_what_it_skips_and_what_a_file_lacks(tmp_path):
    layouts.write_folder(tmp_path, LOG, [".csv"])
    (tmp_path / "drive 20.csv").write_text("obs_1,obs_0,action_0\n2,1,3")
    (tmp_path / "drive 25.mat").touch()
    said = icrl.check_demos(tmp_path)["warnings"]
    assert "drive 20.csv: has no rewards" in said[1] and "skipped, as no recordings: drive 25.mat" in said[0]
    assert icrl.load_demos(tmp_path).observations[-1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("columns", "message", "fix"),
    [
        ({"ep": LOG.owners}, "'episode', 'ep', and each may be the episode", {"episode": "ep"}),
        ({"action_wanted": LOG.steps}, "may or may not all be actions", {"action": "action", "ignore": "action_*d"}),
        ({"t": np.random.default_rng(0).random(60)}, "neither rises nor counts evenly", {"ignore": "t"}),
        ({"load": ["3 kg"] * 60}, "line 2: 'load' holds '3 kg'.*--ignore load", {"ignore": ["Load"]}),
        ({"step": LOG.steps // 2}, "line 3 repeats a step", {"step": "none"}),
    ],
)
def test_two_readings_are_refused_and_the_fix_works(tmp_path, columns, message, fix):
    with pytest.raises(icrl.InputError, match=message):
        read(tmp_path, PLAIN | columns)
    check_is(read(tmp_path, PLAIN | columns, **fix)[0], LOG)


def test_every_role_can_be_named(cli, tmp_path):
    observations, actions, rewards = LOG.flat
    columns = {"Lap": LOG.owners // 2, "Car": LOG.owners % 2, "n": LOG.steps, "Clock": LOG.steps / 2, "junk": LOG.steps}
    columns |= {
        "b (m, rms)": observations[:, 1],
        "a": observations[:, 0],
        "u": actions[:, 0],
        "r": rewards,
        "end": LOG.last,
    }
    path, flags = write_rows(tmp_path, rows_of(columns), ".csv"), "--episode lap,car --step n --time clock --done end"
    flags += " --observation a --observation b --action u --reward r --ignore junk"
    status, printed, _ = cli("demos", "convert", path, tmp_path / "d.npz", *flags.split())
    assert status == 0 and "a, b (m, rms)" in printed and "junk" in printed
    demos = icrl.load_demos(tmp_path / "d.npz")
    check_is(demos, LOG)
    assert demos.labels.tolist() == ["0/0", "0/1", "1/0"] and "junk" not in demos.extras
    assert icrl.load_demos(tmp_path / "d.npz", ignore="a").observation_names == ("b_m_rms",)
    assert "unknown column 'lab'. Did you mean 'lap'?" in cli("demos", "check", path, "--episode", "lab")[2]


@pytest.mark.parametrize("name", ["d.npz", "d.csv"])
def test_labels_times_and_text_stay_with_the_data(tmp_path, name):
    who = np.repeat(["Zoë", "=1+1", "李"], 20)
    demos, _ = read(tmp_path, PLAIN | {"episode": LOG.owners + 7, "time": LOG.steps / 8, "operator": who})
    icrl.save_demos(demos, tmp_path / name)
    again = icrl.load_demos(tmp_path / name)
    check_is(again, LOG)
    assert again.labels.tolist() == [7, 8, 9] and again.times.tolist() == (LOG.steps / 8).tolist()
    assert again.extras["operator"][::20].tolist() == ["Zoë", "'=1+1" if name == "d.csv" else "=1+1", "李"]


def test_names_keep_their_vowel_signs(tmp_path):
    assert read(tmp_path, PLAIN | {"गति": LOG.steps, "दूरी": LOG.steps})[0].observation_names[2:] == ("गति", "दूरी")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "d.csv").write_bytes("episode,größe,action\n1,2,3".encode(encoding))
    with pytest.raises(icrl.InputError, match="not UTF-8"):
        icrl.load_demos(tmp_path / "d.csv")


def test_a_workbook_with_two_tables_asks_which(tmp_path):
    book = openpyxl.load_workbook(path := write_rows(tmp_path, rows_of(PLAIN), ".xlsx"))
    book.copy_worksheet(book.active).title = "Tuesday"
    book.save(path)
    with pytest.raises(icrl.InputError, match=r"Sheet, Tuesday\. Choose one with --sheet"):
        icrl.load_demos(path)
    check_is(icrl.load_demos(path, sheet="tuesday"), LOG)


@pytest.mark.parametrize("suffix", [".CSV.GZ", ".csv.xz", ".zip", ".xlsx", ".parquet", ".hdf5"])
def test_each_format_keeps_to_the_limit_and_names_damage(tmp_path, monkeypatch, suffix):
    if suffix == ".hdf5":
        path = layouts.write_arrays(tmp_path, layouts.as_d4rl(LOG), suffix)
    else:
        path = write_rows(tmp_path, rows_of(PLAIN), suffix)
    with monkeypatch.context() as smaller, pytest.raises(icrl.InputError, match="limit of 100 numbers"):
        smaller.setattr("icrl.demos.data.MAX_VALUES", 100)
        icrl.load_demos(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(icrl.InputError, match="truncated or damaged"):
        icrl.load_demos(path)


def test_what_unfolds_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.demos.data.MAX_BYTES", 10**6)
    (tmp_path / "d.csv.gz").write_bytes(gzip.compress(b"episode,x,action\n1,2,3\n" + (b"0" * 9999 + b"\n") * 200))
    with pytest.raises(icrl.InputError, match="unpacks to more"):
        icrl.load_demos(tmp_path / "d.csv.gz")
    tree = [1.0] * 100
    for _ in range(6):
        tree = [tree] * 100
    (tmp_path / "d.pkl").write_bytes(pickle.dumps({"actions": tree}))
    with pytest.raises(icrl.InputError, match="repeats its parts"):
        icrl.load_demos(tmp_path / "d.pkl")


def test_hdf5_opens_no_other_file(tmp_path):
    other = layouts.write_arrays(tmp_path, layouts.as_d4rl(LOG), ".hdf5")
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.update({key: h5py.ExternalLink(str(other), key) for key in ("observations", "actions")})
    with pytest.raises(icrl.InputError, match="lies in another file"):
        icrl.load_demos(tmp_path / "d.h5")


@pytest.mark.skipif(not REAL.is_dir(), reason="the real recordings are not beside this checkout")
@pytest.mark.parametrize(
    ("name", "action", "size", "observations"),
    [
        ("openacc/long.csv.gz", "accel", (45, 80_469), ["gap", "speed", "lead_speed"]),
        ("openacc/short.csv.gz", "accel", (92, 128_366), ["gap", "speed", "lead_speed"]),
        ("juelich-pedestrians/corridor.csv.gz", "vx,vy", (359, 59_807), ["x", "y"]),
    ],
)
def test_real_logs_are_described_without_a_task(cli, name, action, size, observations):
    found = json.loads(cli("demos", "check", REAL / name, "--action", action, "--episode", "episode", "--json")[1])
    assert (found["episodes"], found["steps"]) == size and found["warnings"] == []
    assert found["columns"]["observation"] == observations and found["columns"]["time"] == ["t"]
    assert "run" in found["columns"]["kept beside"]
