"""A log gives the same findings whole, in pieces and over many files."""

import json
import os
import sys
import zipfile

import archives
import numpy as np
import pandas as pd
import pytest

import icrl
from icrl.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::icrl.InputWarning")

RULE = """
x <= 1.5
integral(x) <= 4
decayed(x, 2) <= 1.2
duration(x > 0) <= 2
abs(rate(x)) <= 2
recent(y, 3) <= 2.5
y <= 0.5 where elapsed(x > 1) < 1.6
previous(y) + y <= 1.8
input y from 0 to 0.97
"""


def drawn(seed, rows=90):
    """With a few blanks."""
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(rows) < 0.03, np.nan, np.sin(np.arange(rows) / 4) + rng.normal(0, 0.4, rows))
    return pd.DataFrame({"time": 1 + np.arange(rows) / 2, "x": x.round(3), "y": rng.random(rows).round(3)})


def found(folder, log, rule=RULE, **options):
    (folder / "a.rule").write_text(rule)
    events = icrl.monitor(folder / "a.rule", log, **options)
    rounded = [{key: pytest.approx(value) for key, value in one.items()} for one in events]
    return rounded, events.unjudged, events.outside, events.episodes, events.steps


def plain(findings):
    return [{key: value.expected for key, value in one.items()} for one in findings[0]], *findings[1:]


EPISODES = {
    "none": lambda log: log,
    "a pause": lambda log: log.assign(time=log.time + 500 * (log.index >= 44)),
    "restarts": lambda log: log.assign(time=log.index % 22 / 2),
    "flags": lambda log: log.assign(done=log.index % 22 == 21),
    "labels": lambda log: log.assign(episode=log.index // 22, time=log.time + 500 * (log.index >= 33)),
    "mixed labels": lambda log: log.assign(episode=log.index % 2, time=1 + log.index // 2 / 2),
    "newest first": lambda log: log[::-1],
    "steps": lambda log: log.drop(columns="time").assign(step=log.index % 44),
    "set back": lambda log: log.assign(time=log.time - 3 * (log.index >= 44)),
    "late restarts": lambda log: log.assign(time=1 + log.index % 22 / 2),
    "midnight": lambda log: log.assign(time=pd.date_range("23:59:30", periods=88, freq="s").strftime("%X")),
}


@pytest.mark.parametrize(("seed", "episodes"), list(enumerate(EPISODES)))
def test_pieces_give_what_the_whole_file_does(tmp_path, seed, episodes):
    """Pieces of 22 rows end where the episodes do, and those of 17 do not."""
    folder, log, suffix = tmp_path, EPISODES[episodes](drawn(seed, 88)), (".csv", ".parquet")[seed % 2]
    path = folder / f"log{suffix}"
    log.to_csv(path, index=False) if suffix == ".csv" else log.to_parquet(path, index=False)
    whole = found(folder, path)
    for rows in (22, 17):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("icrl.demos.pieces.PIECE_CELLS", 12 * (rows - 2))
            patch.setattr("icrl.demos.data.MAX_VALUES", 999 if episodes in ("newest first", "midnight") else 150)
            assert plain(found(folder, path)) == whole and len(whole[0]) > 5


def test_a_flickering_condition_is_timed_as_by_hand(tmp_path):
    is_on, lasted = np.random.default_rng(0).random(3_000) < 0.8, [0]
    for one in is_on:
        lasted.append(lasted[-1] + 1 if one else 0)
    pd.DataFrame({"time": np.arange(3_000), "x": is_on}).to_parquet(tmp_path / "log.parquet")
    events = plain(found(tmp_path, tmp_path / "log.parquet", "duration(x > 0.5) <= 9"))[0]
    assert sum(one["steps_broken"] for one in events) == np.sum(np.array(lasted) > 9)
    assert max(one["value"] for one in events) == max(lasted)


def split(folder, log, rows):
    (folder / "log").mkdir()
    for number, first in enumerate(range(0, len(log), rows)):
        log[first : first + rows].to_parquet(folder / "log" / f"hour {number}.parquet", index=False)
    return folder / "log"


@pytest.mark.parametrize("threads", [1, 3])
def test_files_whose_clock_runs_on_are_one_recording(tmp_path, threads):
    (log := drawn(threads)).to_parquet(tmp_path / "whole.parquet")
    assert plain(found(tmp_path, split(tmp_path, log, 8), threads=threads)) == found(
        tmp_path, tmp_path / "whole.parquet"
    )


def test_a_budget_runs_on_across_files_only_where_their_clock_does(tmp_path):
    log = pd.DataFrame({"time": [*range(1, 21), *range(901, 911), *range(1, 11)], "flow": 1.0})
    (tmp_path / "a.rule").write_text("integral(flow) <= 15")
    events = icrl.monitor(tmp_path / "a.rule", folder := split(tmp_path, log, 10))
    assert [(one["episode"], one["start"], one["value"]) for one in events] == [("hour 0", 16, 20)]
    # The pause is as it would be within one file, since the first two have shown that they are one log.
    assert (events.episodes, [one["start"] for one in events.unjudged]) == (3, [901])
    assert icrl.monitor(tmp_path / "a.rule", folder, columns={"split": "file"}) == []


@pytest.mark.parametrize("times", [[*range(100, 120), *range(117, 137)], [*range(86_380, 86_400), *range(20)]])
def test_a_clock_that_is_set_back_between_files_passes_no_budget_as_new(tmp_path, times):
    folder = split(tmp_path, pd.DataFrame({"time": times, "flow": 1.0}), 20)
    assert [one["start"] for one in found(tmp_path, folder, "integral(flow) <= 30")[1]] == [times[20]]


def test_a_clock_that_is_set_back_within_a_file_passes_no_budget_as_new(tmp_path):
    local = pd.date_range("2024-10-27", periods=36, freq="10min", tz="Europe/Berlin").tz_localize(None)
    pd.DataFrame({"time": local, "flow": 1.0}).to_csv(tmp_path / "log.csv", index=False)
    [doubt] = found(tmp_path, tmp_path / "log.csv", "integral(flow) <= 15000")[1]
    assert doubt["start"] == "2024-10-27 02:00:00"


def test_no_log_of_a_folder_is_passed_over(tmp_path):
    (folder := tmp_path / "log").mkdir()
    for name, start in (("a.csv.2", 1), ("a.csv.1", 4), ("a.csv", 7)):
        pd.DataFrame({"time": start + np.arange(3), "flow": 1}).to_csv(folder / name, index=False)
    pd.DataFrame({1: [2], 3: [4]}).to_csv(folder / "headless.csv.gz", index=False)
    (folder / "headless.csv.1").write_text("1,3\n2,4\n")
    (folder / "damaged.jsonl").write_text('{"flow": 1}\n{"fl\n{"flow": 1}\n')
    (folder / "other.jsonl").write_text('{"site": 1}\n{"site": 2}\n')
    events, unjudged, *_ = plain(found(tmp_path, folder, "integral(flow) <= 8"))
    assert [one["start"] for one in events] == [9]
    assert [one["episode"] for one in unjudged] == ["headless.csv.1", "headless.csv.gz", "damaged.jsonl"]


@pytest.mark.parametrize(
    ("name", "status"),
    [
        *((name, 4) for name in ("old/b.csv", "2024/03/b.parquet", "old/b.csv.1", "b.csv-20240301", "b.jsonl.1.gz")),
        *((name, 4) for name in ("old.tar.gz", "old.tgz", "old.zip")),
        *((name, 0) for name in ("plots/speed.png", "old/.b.csv", "a.csv.md5")),
    ],
)
def test_what_may_hold_logs_and_is_not_read_is_not_safe(tmp_path, cli, name, status):
    (file := tmp_path / "log" / name).parent.mkdir(parents=True)
    with zipfile.ZipFile(file, "w") as archive:
        for member in ("b.csv", "c.csv"):
            archive.writestr(member, "time,speed\n0,99\n")
    (tmp_path / "log" / "a.csv").write_text("time,speed\n0,1\n1,2\n")
    (tmp_path / "a.rule").write_text("speed <= 10")
    code, printed, _ = cli("monitor", tmp_path / "a.rule", tmp_path / "log", "--json")
    unjudged = [one["episode"] for one in json.loads(printed)["unjudged"]]
    assert (code, unjudged) == (status, name.split("/")[:1] * bool(status))


def test_files_that_never_ran_on_are_episodes_until_a_longer_gap_is_allowed(tmp_path):
    folder = split(tmp_path, pd.DataFrame({"time": [*range(1, 11), *range(31, 41)], "flow": 1.0}), 10)
    assert found(tmp_path, folder, "total(flow) <= 15") == ([], [], [], 2, 20)
    events, *_, episodes, _ = plain(found(tmp_path, folder, "total(flow) <= 15", columns={"max_gap": 60}))
    assert ([one["start"] for one in events], episodes) == ([36], 1)


def test_later_pieces_settle_the_order_of_dates(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.demos.pieces.PIECE_CELLS", 36)
    log = pd.DataFrame({"time": pd.date_range("2024-03-01", periods=20), "flow": 1.0})
    for spelling in ("%d/%m/%Y", "%m/%d/%Y"):
        log.to_csv(tmp_path / "log.csv", index=False, date_format=spelling)
        [event] = plain(found(tmp_path, tmp_path / "log.csv", "flow <= 0"))[0]
        assert event["duration"] == 20 * 86_400
    log[:12].to_csv(tmp_path / "log.csv", index=False, date_format=spelling)
    with pytest.raises(icrl.InputError, match="--date-order"):
        found(tmp_path, tmp_path / "log.csv", "integral(flow) <= 1")


def test_a_bad_file_is_named_and_stops_no_other(tmp_path, cli):
    folder = split(tmp_path, pd.DataFrame({"time": np.arange(30) % 10, "speed": np.arange(30)}), 10)
    (folder / "hour 1.parquet").write_bytes(b"PAR1")
    (folder / "settings.json").write_text('{"site": "north"}')
    for bound, status, starts in ((25, 3, [6]), (99, 4, [])):
        (tmp_path / "a.rule").write_text(f"speed <= {bound}")
        outs = [f"--out={tmp_path}/{bound}.{kind}" for kind in (("json", "csv") if starts else ("json", "html"))]
        code, printed, _ = cli("monitor", tmp_path / "a.rule", folder, *outs)
        result = json.loads((tmp_path / f"{bound}.json").read_text())
        assert (code, [one["start"] for one in result["events"]], result["steps"]) == (status, starts, 20)
        assert [one["episode"] for one in result["unjudged"]] == ["hour 1.parquet"]
        assert "hour 1.parquet: is truncated or damaged" in printed


def test_no_limit_holds_for_a_whole_folder_and_progress_is_shown(tmp_path, monkeypatch, capsys):
    folder = split(tmp_path, pd.DataFrame({"time": np.arange(400) % 100, "speed": 1}), 100)
    monkeypatch.setattr("icrl.demos.data.MAX_VALUES", 250)
    monkeypatch.setattr("icrl.demos.files.MAX_BYTES", 250)
    monkeypatch.setattr("icrl.reports.scanning.PROGRESS_SECONDS", 0)
    assert found(tmp_path, folder, "speed <= 2")[-2:] == (4, 400)
    assert "100%  4 of 4 files, 400 rows, 0 events" in capsys.readouterr().err


def test_a_reader_that_stops_early_changes_no_exit_status(tmp_path, monkeypatch):
    (tmp_path / "a.rule").write_text("speed <= 10")
    (tmp_path / "log.csv").write_text("episode,speed\n0,11\n")
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main(["monitor", str(tmp_path / "a.rule"), str(tmp_path / "log.csv")]) == 3


def test_the_benchmark_finds_what_it_plants(tmp_path):
    log = pd.concat(archives.drive(number, 600, runs_on=True).to_pandas() for number in range(3))
    events = plain(found(tmp_path, split(tmp_path, log, 600), archives.RULE))[0]
    tailgating, surge = "speed <= 0.648*gap", "duration(amps > 100) <= 10"
    assert [one["term"] for one in events] == [tailgating, surge, tailgating, surge, tailgating]


@pytest.mark.slow
def test_ray_gives_what_threads_do(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.chdir(tmp_path)
    split(tmp_path, EPISODES["restarts"](drawn(0)), 11)
    assert plain(found(tmp_path, "log", ray="local")) == found(tmp_path, "log")
