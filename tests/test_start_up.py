"""What the work on logs and rules loads, and that its quick ways give what the general ones do."""

import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import STORED

from icrl.core.errors import InputError
from icrl.demos import plain_numbers, text_files
from icrl.settings.columns import ColumnSettings

HEAVY = {"torch", "mujoco", "gymnasium", "matplotlib", "pandas"}
SCRIPT = """
import contextlib, io, json, sys
import icrl, icrl.cli
loaded = {}
for line in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()):
        outcome = icrl.cli.main(line.split()[1:]) if line.startswith("icrl ") else eval(line)
    loaded[line] = outcome, sorted({name.partition(".")[0] for name in sys.modules})
print(json.dumps(loaded))
"""


def in_one_process(folder, *lines):
    """For each command or expression: its outcome, and the heavy libraries that are loaded after it."""
    process = subprocess.run([sys.executable, "-c", SCRIPT, *lines], cwd=folder, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return [(outcome, HEAVY & set(loaded)) for outcome, loaded in json.loads(process.stdout).values()]


def test_logs_and_rules_need_no_network_and_no_simulator(tmp_path):
    speeds = np.random.default_rng(0).uniform(0, 10, 120)
    rows = [f"{at // 10},{at % 10 / 10},{speed:.3f},{at % 3}" for at, speed in enumerate(speeds)]
    (tmp_path / "log.csv").write_text("\n".join(["episode,time,speed,action", *rows]))
    (tmp_path / "van.rule").write_text("speed <= 5\nabs(rate(speed)) <= 500\nstep 0.1 s")
    (tmp_path / "old").symlink_to(STORED.parent / "v1-logs" / "run")
    expected = {
        "icrl monitor van.rule log.csv --out events.csv": 3,
        "icrl.monitor('van.rule', 'log.csv').steps": 120,
        "icrl.Monitor('van.rule').step({'speed': 7})[0]['excess']": 2,
        "icrl demos check log.csv": 0,
        "icrl demos convert log.csv log.npz": 0,
        "icrl export van.rule --format c --out code": 0,
        "icrl export van.rule --format stl --out code": 0,
        "icrl export old --format casadi --out code": 0,
        "len(icrl.monitor('old', 'old/demos.npz'))": 0,
    }
    later = {
        "icrl demos sort log.csv --experts 2 --out sorted": 0,
        "icrl infer log.csv --out run": 0,
        "icrl monitor run log.csv --out events.html": 0,
    }
    found = in_one_process(tmp_path, *expected, *later)
    assert [outcome for outcome, _ in found] == [*expected.values(), *later.values()]
    assert [loaded for _, loaded in found[: len(expected)]] == [set()] * len(expected)
    assert "matplotlib" not in found[-3][1] and found[-1][1] <= {"pandas", "matplotlib"}
    assert (tmp_path / "run" / "result.png").exists()


def test_the_tasks_are_registered_if_gymnasium_is_imported_later(tmp_path):
    lookup = "__import__('importlib.util').util.find_spec('gymnasium').name"
    found = in_one_process(tmp_path, lookup, "__import__('gymnasium').spec('icrl/PointObstacle-v0').kwargs")
    assert found == [("gymnasium", set()), ({"task": "point-obstacle"}, {"gymnasium"})]


def tables(file, piece_cells):
    try:
        found = list(text_files.read_csv(file, ColumnSettings(), piece_cells))
    except InputError as error:
        return str(error)
    return [
        repr(vars(one) | {"columns": {name: (own.dtype, own.tolist()) for name, own in one.columns.items()}})
        for one in found
    ]


ROWS = "".join(f"1.{at // 4}0,{at},{at / 7!r},{'' if at % 3 else -at}\n" for at in range(9))


@pytest.mark.parametrize("piece_cells", [None, 12, 36])
@pytest.mark.parametrize(
    ("rows", "is_plain"),
    [
        (ROWS, True),
        (ROWS.rstrip(), True),
        (ROWS.replace("\n", "\r\n"), True),
        (f"\n{ROWS},,,\n\n\n\n\n{ROWS}\n", True),
        (ROWS + "007,9,1E-3,.5\n,10,-0,5.\n", True),
        (ROWS + "2,9,1e", True),
        ("1,0,,\n1,1,,\n", True),
        (ROWS + "2,9,1\n" + ROWS, False),
        (ROWS + "2,9,1,2,3\n", False),
        (ROWS + "2,9,1-2,-\n", False),
        (ROWS + "2,9,0x10,nan\n", False),
        (ROWS + "2,18446744073709551615,1e999,1\n", False),
        (ROWS + "Total,9,1,2\n", False),
    ],
)
def test_plain_numbers_are_read_as_pandas_reads_them(tmp_path, monkeypatch, rows, is_plain, piece_cells):
    (file := tmp_path / "log.csv").write_bytes(f"episode,step,speed,gap\n{rows}".encode())
    monkeypatch.setattr(plain_numbers, "BLOCK", 50)
    with monkeypatch.context() as patch:
        if is_plain:
            patch.delattr(text_files, "_any_tables")
        found = tables(file, piece_cells)
    monkeypatch.setattr(plain_numbers, "PLAIN", b"")
    assert found == tables(file, piece_cells)
