import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import rules

from icrl.bench.paced import seconds_to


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
    result = json.loads(cli("bench", "--task", task, *sizes, "--json")[1])[task]
    for run in (result["unconstrained"], result["rule-search"]):
        assert run["share_of_physics"] == run["steps_per_second"] / run["physics_steps_per_second"]
    assert ("sb3" in result) == (task == "kiln:Kiln-v0")
