import pickle
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.demos import files
from icrl.demos.summary import summarise
from icrl.envs.tasks import get_task
from icrl.settings import catalog

ROWS = np.arange(24.0).reshape(4, 6)
GOOD = {"observations": ROWS, "actions": ROWS[:, :2] / 100, "episode_lengths": [1, 3]}


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 5), st.booleans())
def test_saved_demonstrations_come_back_exactly(lengths, width, has_rewards):
    rows = np.random.default_rng(0).normal(size=(sum(lengths), width))
    with tempfile.TemporaryDirectory() as folder:
        icrl.save_demos(
            icrl.Demos.from_arrays(rows, -rows, lengths, rows[:, 0] if has_rewards else None), f"{folder}/d.npz"
        )
        demos = icrl.load_demos(f"{folder}/d.npz")
    assert (demos.observations == rows).all() and (demos.actions == -rows).all()
    assert demos.episode_lengths.tolist() == lengths and (demos.rewards is not None) == has_rewards


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_the_benchmark_layout_gives_its_raw_observations(tmp_path, protocol):
    episode = {"original_observations": np.asfortranarray(ROWS), "observations": ROWS * 0, "actions": ROWS[:, :2]}
    episode |= {"reward": np.ones(4, np.float32), "reward_sum": np.float64(4)}
    (tmp_path / "scene-0_len-4.pkl").write_bytes(pickle.dumps(episode, protocol))
    demos = icrl.load_demos(tmp_path)
    assert (demos.observations == ROWS).all() and demos.rewards.tolist() == [1] * 4


def test_the_shifted_layout_is_put_right(tmp_path):
    # From state 0, each action is added to the state. The last row is the next episode's start.
    episode = {
        "observations": np.array([[1.0], [3.0], [7.0], [0.0]]),
        "actions": np.array([[1.0], [2.0], [4.0], [8.0]]),
    }
    (tmp_path / "0.pkl").write_bytes(pickle.dumps(episode | {"rewards": np.ones(1), "lengths": np.array([4])}, 5))
    demos = icrl.load_demos(tmp_path / "0.pkl")
    assert demos.observations.ravel().tolist() == [1, 3, 7] and demos.actions.ravel().tolist() == [2, 4, 8]
    assert demos.episode_lengths.tolist() == [3] and demos.rewards is None


def test_the_ants_contact_columns_are_dropped_and_its_rows_put_right(tmp_path):
    observations = np.zeros((4, 113))
    observations[:, 0], actions = (1, 3, 7, 0), np.tile([[0.1], [0.2], [0.4], [0.8]], 8)
    episode = {"original_observations": observations, "observations": observations, "actions": actions}
    (tmp_path / "scene-0_len-4.pkl").write_bytes(pickle.dumps(episode | {"length": np.int64(4)}, 3))
    demos = icrl.load_demos(tmp_path, "blocked-ant")
    assert demos.observations.shape == (3, 29)
    assert demos.observations[:, 0].tolist() == [1, 3, 7] and demos.actions[:, 0].tolist() == [0.2, 0.4, 0.8]


def test_a_folder_is_read_in_natural_order_past_stray_files(tmp_path):
    for index in (10, 2):
        with (tmp_path / f"Episode {index}.NPZ").open("wb") as file:
            np.savez(file, Observations=[[index]], Actions=[0], Episode_Lengths=1)
    (tmp_path / "._Episode 2.npz").write_text("a desktop's own file")
    (tmp_path / "notes.txt").write_text("recorded on Monday")
    assert icrl.load_demos(tmp_path).observations.ravel().tolist() == [2, 10]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": ROWS[:, :5]}, "has 5 columns but the task has 6"),
        ({"observations": np.where(ROWS == 8, np.nan, ROWS)}, "NaN at row 1, column 2"),
        ({"episode_lengths": [1, 2]}, "add up to 3 but there are 4 rows"),
        ({"episode_lengths": [5, -1]}, "whole numbers"),
        ({"actions": ROWS[:3, :2]}, "'actions' has 3"),
        ({"observations": ROWS.reshape(2, 2, 6)}, "end to end"),
        ({"observations": np.array([[1], [1, 2]], object)}, "Python objects"),
        ({"observations": ROWS.astype(str)}, "array of numbers"),
        ({"observations": ROWS[:0]}, "is empty"),
        ({"actions": None}, "no 'actions' array"),
        ({"format_version": 3}, "Upgrade icrl"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, change, message):
    np.savez(tmp_path / "d.npz", **{name: rows for name, rows in (GOOD | change).items() if rows is not None})
    with pytest.raises(icrl.InputError, match=f"d.npz: .*{message}"):
        icrl.load_demos(tmp_path / "d.npz", "point-obstacle")


@given(st.sampled_from(["d.npz", "d.pkl"]), st.floats(0, 0.99))
def test_a_file_cut_anywhere_is_refused(name, share):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        np.savez(path.with_suffix(".npz"), **GOOD)
        path.with_suffix(".pkl").write_bytes(pickle.dumps({"original_observations": ROWS, "actions": ROWS}))
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        with pytest.raises(icrl.InputError, match="truncated or damaged"):
            icrl.load_demos(path)


def test_a_pickle_that_names_code_is_refused_and_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "d.pkl").write_bytes(pickle.dumps({"actions": Marker()}))
    with pytest.raises(icrl.InputError, match="names the code pathlib"):
        icrl.load_demos(tmp_path / "d.pkl")
    assert not (tmp_path / "ran").exists()


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.demos.data.MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "d.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("observations.npy", bytes(20_000))
    with pytest.raises(icrl.InputError, match="unpacks to more"):
        icrl.load_demos(tmp_path / "d.npz")


@pytest.mark.parametrize("task", catalog.names("task"))
def test_packaged_demonstrations_obey_their_constraint(task):
    summary = summarise(icrl.load_demos(files.packaged(task), task), get_task(task))
    assert summary["violation_rate"] == 0 and summary["episodes"] >= 10


@pytest.mark.parametrize(
    ("task", "reward"),
    [("blocked-half-cheetah", 2606), ("blocked-walker", 1841), ("blocked-swimmer", 830), ("biased-pendulum", 54)],
)
def test_published_episodes_load_as_they_lie(public_demos, task, reward):
    demos = icrl.load_demos(public_demos / task, task)
    assert demos.rewards.sum() == pytest.approx(reward, abs=1)
    # Our reward function, on their recording, gives their rewards.
    rebuilt = icrl.Demos.from_arrays(demos.observations, demos.actions).episodes(get_task(task))[0]
    assert np.median(np.abs(rebuilt.rewards - demos.rewards)) < 0.05


@pytest.mark.parametrize(
    ("shape", "message"), [((10, 5000), "5000 columns, over the limit"), ((10**9, 4), "limit of 67,108,864 numbers")]
)
def test_an_array_past_a_limit_is_refused_from_its_header_alone(tmp_path, shape, message):
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive, archive.open("observations.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(icrl.InputError, match=message):
        icrl.load_demos(tmp_path / "d.npz")
