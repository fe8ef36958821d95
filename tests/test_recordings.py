import dataclasses
import json

import kiln
import numpy as np
import pytest
import tram
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.demos import files

HEADER = ["episode", "obs_x", "obs_speed", "action", "reward"]
ROWS = [["a", "1.5", "-2", "0.25", "1"], ["a", "1200.5", "3e-2", "-1", "2"], ["b", "0", "4", "0.5", "-3.5"]]


def load(folder, text, task=None):
    (folder / "log.csv").write_bytes(text.encode())
    return icrl.load_demos(folder / "log.csv", task)


def check_is_the_sample(demos):
    assert demos.observations.tolist() == [[1.5, -2], [1200.5, 0.03], [0, 4]]
    assert demos.actions.ravel().tolist() == [0.25, -1, 0.5] and demos.rewards.tolist() == [1, 2, -3.5]
    assert demos.episode_lengths.tolist() == [2, 1] and demos.observation_names == ("x", "speed")


@given(
    separator=st.sampled_from(",;\t|"),
    commas=st.booleans(),
    mark=st.sampled_from(["", "\ufeff"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    spelling=st.sampled_from([str, str.upper, lambda name: f" {name.replace('_', ' ').title()} "]),
    title=st.sampled_from([[], ["Episode log, Monday", ""]]),
    gap=st.sampled_from([[], [[]], [[""] * 5]]),
    order=st.permutations([0, 1, 3, 4]),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, separator, commas, mark, ending, spelling, title, gap, order
):
    def written(cell):
        return (f'"{cell}"' if separator == "," else cell).replace(".", ",") if commas else cell

    rows = [list(map(spelling, HEADER)), *([written(cell) for cell in row] for row in ROWS)]
    lines = [[row[at] for at in (*order, 2)] for row in rows]
    text = ending.join([*title, *map(separator.join, [*lines[:2], *gap, *lines[2:], *gap])])
    check_is_the_sample(load(tmp_path_factory.mktemp("csv"), mark + text))


def test_a_loggers_mixed_episodes_closing_rows_and_bookkeeping_are_sorted_out(tmp_path):
    text = """time,ep,step,x,speed,action,reward,done
        09:00,7,0,1.5,-2,0.25,1,no
        09:00,8,0,0,4,0.5,-3.5,no
        09:01,7,1,1200.5,0.03,-1,2,no
        09:01,8,1,9,9,,,yes"""
    check_is_the_sample(load(tmp_path, text))


def test_columns_are_matched_to_the_tasks_by_name(tmp_path):
    demos = load(tmp_path, "Burner,Humidity,Episode,Burner heat,Temperature\n2,0.01,1,30,500", "kiln:Kiln-v0")
    assert demos.observations.tolist() == [[500, 30, 0.01]] and demos.actions.tolist() == [[2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5,6", "no header"),
        ("episode,x,y\n1,2,3", "no columns for the action"),
        ("episode,x,X,action\n1,2,3,4", "two columns named 'x'"),
        ("episode,x,action", "no rows"),
        ("episode,x,action\n1,2,5,3", "line 2 has 4 cells.*decimal commas"),
        ("episode;x;action\n1;1,200;3", "thousands or decimals"),
        ("episode,x,action\n1,2 m,3", "line 2: 'x' holds '2 m'"),
        ("episode,x,action\n1,,3", "line 2: 'x' is empty"),
        ("episode,x,action\n1,2,3\n,2,3", "line 3 has no episode"),
        ("episode,x,action\n1,2,3\n2,2,3\n1,2,3", "line 4 goes back"),
        ("episode,step,x,action\n1,0,2,3\n1,0,2,3", "line 3 repeats a step"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(icrl.InputError, match=f"log.csv: .*{message}"):
        load(tmp_path, text)


def test_a_name_that_is_a_formula_is_saved_as_text(tmp_path):
    icrl.save_demos(icrl.Demos.from_arrays([[1]], [[2]], observation_names=["=SUM(A1)"]), tmp_path / "d.csv")
    assert (tmp_path / "d.csv").read_text().splitlines()[0] == "episode,step,obs_sum_a1,action_0"


def test_dict_observations_become_named_columns():
    demos = icrl.Demos.from_arrays([{"at": [1, 2], "Fuel": 3}, {"at": [4, 5], "Fuel": 6}], [0, 1])
    assert demos.observation_names == ("at_0", "at_1", "fuel") and demos.observations.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("name", ["d.csv", "minari:mine/kiln-v0"])
def test_recordings_come_back_exactly(tmp_path, monkeypatch, name):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    made = icrl.make_expert("kiln:Kiln-v0", 2, name, policy=kiln.expert)
    np.testing.assert_equal(dataclasses.asdict(icrl.load_demos(name)), dataclasses.asdict(made))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_reads_our_sets_and_we_read_its_own(tmp_path, monkeypatch):
    import minari
    from gymnasium.spaces import Box, Dict, Discrete
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    observations = {"at": np.float32([[1, 2], [3, 4], [5, 6]])}
    buffer = EpisodeBuffer(
        observations=observations, actions=[1, 0], rewards=[7.0, 8], terminations=[0, 1], truncations=[0, 0]
    )
    shapes = {"observation_space": Dict(at=Box(0, 9, (2,))), "action_space": Discrete(2)}
    minari.create_dataset_from_buffers("theirs-v0", [buffer], **shapes)
    demos = icrl.load_demos("minari:theirs-v0")
    assert demos.observations.tolist() == [[1, 2], [3, 4]] and demos.actions.ravel().tolist() == [1, 0]
    icrl.save_demos(demos, "minari:ours-v0")
    [episode] = minari.load_dataset("ours-v0")
    assert episode.rewards.tolist() == [7, 8] and episode.observations[:2].tolist() == [[1, 2], [3, 4]]


def test_check_reports_counts_ranges_and_constant_columns(cli, tmp_path):
    load(tmp_path, "episode,x,gear,action\n1,2,1,0\n1,-4,1,1\n2,3,1,0")
    found = json.loads(cli("demos", "check", tmp_path / "log.csv", "--json")[1])
    assert (found["episodes"], found["steps"], found["constant_columns"]) == (2, 3, ["gear"])
    assert found["ranges"]["x"] == [-4, 3]


@pytest.fixture(scope="module", params=["tram:Tram-v0", "point-obstacle", "blocked-half-cheetah"])
def recorded(request, tmp_path_factory):
    if (task := request.param) != "tram:Tram-v0":
        return task, icrl.load_demos(files.packaged(task))
    return task, icrl.make_expert(task, 10, tmp_path_factory.mktemp("tram") / "e.npz", policy=tram.expert)


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda observations, actions: (observations, actions), None),
        (
            lambda observations, actions: ((observations - observations.mean(0)) / observations.std(0), actions),
            "look normalised",
        ),
        (lambda observations, actions: (np.roll(observations, -1, axis=0), actions), "observation after its action"),
        (lambda observations, actions: (observations, actions * 3), "outside the task's range"),
    ],
)
def test_check_finds_what_does_not_fit_the_task(recorded, spoil, warning):
    task, demos = recorded
    spoiled = icrl.Demos.from_arrays(*spoil(demos.observations, demos.actions), demos.episode_lengths)
    warnings = icrl.check_demos(spoiled, task)["warnings"]
    assert warning in " ".join(warnings) if warning else warnings == []
