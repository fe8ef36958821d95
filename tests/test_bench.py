import json
import re
from concurrent.futures import ThreadPoolExecutor

import archives
import grids
import logs
import pytest
import rules
import search_cores

from icrl.bench.paced import seconds_to
from icrl.cli import make_parser


def test_bench_reports_its_ratios(cli, monkeypatch, no_pictures):
    monkeypatch.setattr("icrl.bench.robots.SB3_REPEATS", 1)
    monkeypatch.setattr("icrl.bench.references.SB3_DEFAULTS", {"n_steps": 64})
    monkeypatch.setattr("icrl.bench.robots.STARTS", {"list": ("-m", "icrl", "list")})
    monkeypatch.setattr("icrl.bench.robots.ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
    sizes = ("--task", "biased-pendulum", "--steps", 4096, "--threads", 1, "--set", "ppo.envs=16")
    sizes += ("--set", "method=meicrl", "--set", "constraint.batches=1")
    result = json.loads(cli("bench", *sizes, "--compare", "oracle", "--target", 1e9, "--json")[1])
    assert result["share_of_physics"] == result["steps_per_second"] / result["physics_steps_per_second"]
    assert result["times_sb3"] == result["share_of_physics"] / result["sb3_share_of_physics"]
    assert result["oracle"]["share_of_default"] == result["oracle"]["share_of_physics"] / result["share_of_physics"]
    least, most = result["spread"]["env_share_of_physics"]
    assert least <= result["env_share_of_physics"] <= most and result["seconds_to_target"] is None
    assert result["growth"]["16 simulations"]["peak_memory_mb"] > 50 and result["update_seconds"].keys() == {"eager"}


@pytest.mark.slow
def test_the_rule_benchmark_runs_a_task_and_finds_its_planted_bound(monkeypatch, no_pictures):
    monkeypatch.setattr("rules.ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
    monkeypatch.setattr("rules.EPISODES", 60)
    monkeypatch.setattr("rules.OBSERVATIONS", 5)
    result = rules.benchmark(["generated-bound-3"], {"steps": 4096})
    assert result["median"]["seconds"] == result["runs"]["generated-bound-3"]["seconds"]
    # The planted bound is x0 + 2*x1 <= 1, and either input may come first.
    first, weight, bound = re.fullmatch(r"x([01]) \+ (\S+)\*x[01] <= (\S+)", result["estimator"]["rule"]).groups()
    x0, x1 = (1, float(weight)) if first == "0" else (float(weight), 1)
    assert (x1 / x0, float(bound) / x0) == pytest.approx((2, 1), abs=0.1)


@pytest.mark.parametrize(("violating", "expected"), [((), 28), ((20,), 36), ((20, 30), None)])
def test_the_target_needs_a_whole_window_without_a_violation(violating, expected):
    """The mean of 13 to 28 is 20.5."""
    rows = [{"seconds": t, "feasible_reward": t, "violation_rate": t in violating} for t in range(40)]
    assert seconds_to(20.5, [{"kind": "round"}, *rows]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("task", ["kiln:Kiln-v0", "mixer:MIXER"])
def test_a_users_simulator_is_timed_against_itself(cli, no_pictures, brief_search, task):
    sizes = ("--steps", 6000, "--threads", 2, "--set", "ppo.envs=4", "--set", "eval_episodes=2")
    sizes += ("--seed", 1, "--seed", 2)
    result = json.loads(cli("bench", "--task", task, *sizes, "--json")[1])[task]
    for run in (result["unconstrained"], result["rule-search"]):
        assert run["share_of_physics"] == run["steps_per_second"] / run["physics_steps_per_second"]
    assert ("sb3" in result) == (task == "kiln:Kiln-v0")
    shares = result["rule-search"]["shares_by_seed"]
    assert len(shares) == 2 and result["rule-search"]["share_of_physics"] == min(shares)


def test_the_monitor_and_rtamt_are_timed_on_a_log_in_which_both_find_the_planted_rows(tmp_path, monkeypatch):
    against_rtamt = pytest.importorskip("against_rtamt")
    monkeypatch.setattr(against_rtamt, "RULES", {"memories": against_rtamt.RULES["memories"]})
    monkeypatch.setattr(against_rtamt, "STREAMED", 100)
    result = against_rtamt.benchmark(tmp_path, [2_000], 1)["memories"]
    timed, theirs = result["2,000 rows"], result["2,000 rows"]["RTAMT with csv"]
    assert timed["rows_broken"] == 40 and result["microseconds_a_step"].keys() == {"icrl", "RTAMT"}
    assert theirs["icrl_takes_this_share"] == timed["icrl"]["seconds"] / theirs["seconds"]


def test_the_archive_benchmark_finds_what_it_planted(monkeypatch):
    monkeypatch.setattr("archives.ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
    for result in archives.benchmark(4_000, 1).values():
        assert result["events"] == result["events_planted"] > 0


@pytest.mark.slow
def test_the_search_is_timed_on_one_core_and_on_two(monkeypatch, capsys, brief_search, no_pictures):
    monkeypatch.setattr("search_cores.LOGGED_EPISODES", 20)
    assert search_cores.compare("log", 2, 1)
    assert re.fullmatch(r"\| log( \| [\d.]+){3} \| .* \| True \|\n", capsys.readouterr().out)


def test_the_grid_benchmark_times_each_command(monkeypatch):
    asked = []
    monkeypatch.setattr("grids.timed", lambda *words: ("", {"seconds": asked.append(words[2:]) or 1.0}))
    monkeypatch.setattr("grids.ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
    monkeypatch.setattr("grids.SIDE", 8)
    grids.benchmark("grid-1", compare=["uaicrl"])
    assert [make_parser().parse_args(words).task for words in asked] == ["grid-1"] * 4


@pytest.mark.slow
def test_the_log_benchmark_times_a_run_that_finds_the_ceiling(tmp_path):
    logs._write(good := tmp_path / "good.csv", 30, 1.0, signals=1)
    logs._write(bad := tmp_path / "bad.csv", 10, 1.3, signals=1)
    result = logs._inferred(good, tmp_path / "run", "--bad", bad)
    assert "level" in result["rule"] and "signal_0" in result["rule"] and result["peak_memory_mb"] > 20
