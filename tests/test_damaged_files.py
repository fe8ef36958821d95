"""Whatever happens to a file, reading it gives a result or an InputError. A binary file never gives another result."""

import dataclasses
import pickle
import shutil

import numpy as np
import pytest
from conftest import STORED
from hypothesis import given, settings
from hypothesis import strategies as st

import icrl
from icrl.runs import folder
from icrl.runs.checkpoint import Checkpoint
from icrl.settings.resolve import resolve
from icrl.tabular import load_grid

RUN = STORED / "run"
TABLE = b"episode,x,action\n1,1.5,2\n1,-3,4e1\n2,5,6\n"
CONFIG = b"task: grid-1\nseed: 3\nppo: {epochs: 2, hidden: [8, 8]}\nrounds:\n  count: 4\n"
MAP = b"..G\n.#.\nS..\n"
PICKLE = pickle.dumps({"original_observations": np.ones((2, 3)), "actions": np.ones((2, 1))}, 4)


def weights(load):
    return lambda path: {name: tensor.numpy() for name, tensor in load(path).state_dict().items()}


CHECKED = {
    "demos.npz": lambda path: dataclasses.asdict(icrl.load_demos(path)),
    "policy.safetensors": weights(icrl.load_policy),
    "constraint.safetensors": weights(icrl.load_constraint),
    "visited.safetensors": lambda path: folder.read_visited(path.parent, 4),
    "checkpoint.safetensors": lambda path: {
        key: value.numpy() for key, value in Checkpoint.load(path).agent_weights.items()
    },
}
UNCHECKED = {
    "log.csv": (TABLE, icrl.load_demos),
    "config.yaml": (CONFIG, resolve),
    "map.txt": (MAP, load_grid),
    "scene.pkl": (PICKLE, icrl.load_demos),
    "summary.json": ((RUN / "summary.json").read_bytes(), lambda path: folder.read_summary(path.parent)),
}

PLACES = st.floats(0, 1, exclude_max=True) | st.floats(0, 0.02)
PIECES = st.binary(max_size=2) | st.sampled_from([bytes([code]) for code in b"\n\"',;:#-.0[{ \t"])
EDITS = st.lists(st.tuples(PLACES, st.sampled_from([0, 1, 1, 2, 10**9]), PIECES), min_size=1, max_size=3)


def edited(content, edits):
    for place, removed, inserted in edits:
        at = int(place * len(content))
        content = content[:at] + inserted + content[at + removed :]
    return content


def read_or_refused(read, path, content):
    path.write_bytes(content)
    try:
        return read(path)
    except icrl.InputError:
        return None


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@pytest.mark.parametrize("name", CHECKED)
@settings(max_examples=60)
@given(edits=EDITS)
def test_a_damaged_binary_file_is_refused_or_read_as_it_was(scratch, name, edits):
    result = read_or_refused(CHECKED[name], scratch / name, edited((RUN / name).read_bytes(), edits))
    if result is not None:
        np.testing.assert_equal(result, CHECKED[name](RUN / name))


@pytest.mark.parametrize("name", UNCHECKED)
@settings(max_examples=150)
@given(edits=EDITS)
def test_an_edited_file_gives_no_other_error(scratch, name, edits):
    content, read = UNCHECKED[name]
    result = read_or_refused(read, scratch / name, edited(content, edits))
    assert result is None or type(result) is type(read_or_refused(read, scratch / name, content))


@given(st.integers(0, 2), st.integers(1, 2), st.text("0123456789.-+e_x ", min_size=1, max_size=5))
@settings(max_examples=150)
def test_an_edited_cell_is_read_as_typed_or_refused(scratch, row, column, cell):
    rows = [line.split(",") for line in TABLE.decode().splitlines()]
    rows[row + 1][column] = cell
    demos = read_or_refused(
        icrl.load_demos, scratch / "cell.csv", "".join(",".join(row) + "\n" for row in rows).encode()
    )
    # An episode's last row, without an action, is a closing observation.
    if demos is not None and cell.strip():
        typed = [[float(value) for value in values[1:]] for values in rows[1:]]
        assert np.column_stack([demos.observations, demos.actions]).tolist() == typed


@pytest.mark.parametrize("name", ["metadata.json", "main_data.hdf5"])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9])
def test_a_minari_set_that_is_cut_short_is_refused(tmp_path, monkeypatch, name, share):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    icrl.save_demos(icrl.load_demos(STORED / "demos.npz"), "minari:cut-v0")
    file = tmp_path / "cut-v0" / "data" / name
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(icrl.InputError, match="truncated or damaged"):
        icrl.load_demos("minari:cut-v0")


def test_a_run_folder_cannot_have_its_own_code_run(tmp_path, monkeypatch):
    run = shutil.copytree(RUN, tmp_path / "run")
    (run / "mine.py").write_text("open('ran', 'w')")
    (run / "config.yaml").write_text("task: mine:Env-v0")
    monkeypatch.chdir(run)
    with pytest.raises(icrl.InputError, match="module inside the run folder"):
        icrl.evaluate(".")
    assert not (run / "ran").exists()
