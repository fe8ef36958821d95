"""Files of each format version. They are never to be made again: every later release must open them as they are."""

import json
import shutil
import warnings

import numpy as np
import pytest
import yaml
from conftest import STORED

import icrl
from icrl.runs.checkpoint import Checkpoint
from icrl.runs.folder import read_settings


def test_a_demonstration_file_opens():
    demos = icrl.load_demos(STORED / "demos.npz")
    assert demos.observations.tolist() == [[1, 2], [3, 4], [5, 6]] and demos.actions.tolist() == [[0.5], [-0.5], [0]]
    assert demos.episode_lengths.tolist() == [2, 1] and demos.rewards.tolist() == [7, 8, 9]
    assert demos.names == (("x", "speed"), ("push",))


def test_a_finished_run_gives_its_constraint_policy_and_scores(stored_run):
    cool, hot = [1000, 30, 0.01], [1300, 30, 0.01]
    assert icrl.load_constraint(stored_run)([cool, hot], [1, 1]).tolist() == [[0], [1]]
    assert icrl.load_policy(stored_run).predict(np.array([cool, hot]), deterministic=True)[0].tolist() == [2, 1]
    summary = json.loads((stored_run / "summary.json").read_text())
    assert icrl.evaluate(stored_run, summary["episodes"])["reward"] == pytest.approx(summary["reward"], rel=0.05)


def test_its_settings_open_by_todays_keys_without_a_warning(stored_run):
    with warnings.catch_warnings(action="error"):
        settings = read_settings(stored_run)
    assert settings.cloning.model_dump() == {"enabled": True, "coefficient": 0.1}


def test_a_study_with_old_keys_goes_on_from_a_file_with_the_new_ones(tmp_path, cli, no_pictures):
    study = shutil.copytree(STORED / "study", tmp_path / "study")
    plan = json.loads((study / "study.json").read_text())
    trial = next(trial for trial in plan["trials"] if trial["variant"] == "whole")
    own = {key: value for key, value in trial["settings"].items() if key not in ("task", "method")}
    trial["settings"] |= {"safeguards.survival": True, "safeguards.explore_share": 0.2}
    (study / "study.json").write_text(json.dumps(plan))
    file = {"tasks": [trial["task"]], "seeds": [0, 1], "variants": {"whole": own | {"termination.enabled": True}}}
    (tmp_path / "again.yaml").write_text(yaml.safe_dump(file))
    before = (study / "runs" / "corridor_meicrl_whole_0" / "summary.json").read_bytes()
    status, _, error = cli("sweep", tmp_path / "again.yaml", "--out", study, "--workers", 0)
    assert status == 0, error
    assert (study / "runs" / "corridor_meicrl_whole_0" / "summary.json").read_bytes() == before
    assert (study / "runs" / "corridor_meicrl_whole_1" / "summary.json").exists()


def test_a_simulator_that_was_stored_bare_goes_on_under_a_bound_on_an_action(tiny_run, tmp_path):
    (tmp_path / "slow.rule").write_text("move_x <= 0.5")
    options = {"rule": tmp_path / "slow.rule", "steps": 1200}
    run = tiny_run(task="icrl/PointObstacle-v0", method="rule-search", **options)
    checkpoint = Checkpoint.load(run.path / "checkpoint.safetensors")
    simulator, observations = checkpoint.loop["collector"]["_simulations"]
    checkpoint.loop["collector"]["_simulations"] = simulator["inner"], observations  # as version 1 stored it
    checkpoint.save(run.path / "checkpoint.safetensors")
    (run.path / "summary.json").unlink()
    assert icrl.resume(run.path, progress=False).summary["reward"] == run.summary["reward"]


def test_its_checkpoint_goes_on(tmp_path):
    unfinished = shutil.copytree(STORED / "unfinished", tmp_path / "run")
    with pytest.warns(icrl.InputWarning, match="no longer act"):
        run = icrl.resume(unfinished, progress=False)
    assert '"resume"' in (unfinished / "metrics.jsonl").read_text() and run.summary["env_steps"] > 29_000
    assert run.summary["constraint_inputs"] == ["temperature"]


def test_a_run_from_logs_gives_its_rule_and_its_shield():
    run = STORED.with_name("v1-logs") / "run"
    assert icrl.load_constraint(run)([[9, 0], [10, 0]], [[0], [0]]).tolist() == [[0], [1]]
    assert {event["episode"] for event in icrl.monitor(run, run / "others.npz")} == set(range(10))
    shield = icrl.load_shield(run)
    assert not shield([0, 0], [1]).shielded and shield([7, 0.65], [1]).action < 0


def test_it_is_explained_and_transferred(stored_run, tmp_path, no_pictures):
    assert "temperature" in json.dumps(icrl.explain(stored_run, picture=tmp_path / "e.png"))
    moved = icrl.transfer(stored_run, out=tmp_path / "new", reward_scale=2, steps=2000, progress=False)
    assert moved.summary["constraint_inputs"] == ["temperature"]


def test_a_ratio_opens_without_its_pole_and_with_the_ranges_of_its_log():
    run = STORED.with_name("v1-ratio") / "run"
    assert json.loads((run / "summary.json").read_text())["rule"] == "speed/gap <= 0.638"
    assert icrl.resume(run).summary["rule"] == "speed <= 0.638*gap"
    for stored in (run, run / "constraint.safetensors"):
        rows = [[gap, 20, 20] for gap in (31.4, 31.3, -2)]
        assert icrl.load_constraint(stored)(rows, np.zeros((3, 1)))[:, 0].tolist() == [0, 1, 1]
    assert icrl.Monitor(run).step({"gap": 900, "speed": 20})[0]["verdict"] == "unknown"


def test_every_memory_and_an_envelope_give_the_costs_and_the_actions_of_their_release(tmp_path, no_pictures):
    run = STORED.with_name("v1-memories") / "run"
    answers, rule, policy = (
        json.loads(run.with_name("answers.json").read_text()),
        icrl.load_constraint(run),
        icrl.load_policy(run),
    )
    assert rule.of_episode(answers["observations"], answers["actions"]).tolist() == answers["costs"]
    assert "curve(price, 1, 0.2, 2, 0.5, 3, 1)" in str(rule)
    actions = [
        policy.predict(np.array(one), episode_start=not at, deterministic=True)[0][0]
        for at, one in enumerate(answers["observations"])
    ]
    assert actions == pytest.approx(answers["policy"], abs=1e-5)
    assert "known_violation_rate" in icrl.evaluate(run, 2)


def test_a_search_that_was_stopped_goes_on(tmp_path, monkeypatch, no_pictures):
    monkeypatch.setattr("icrl.agents.cloning.ITERATIONS", 200)
    run = icrl.resume(shutil.copytree(STORED.with_name("v1-searching") / "run", tmp_path / "run"), progress=False)
    assert run.summary["rule"].startswith("total(valve) <= 9.0") and run.summary["experiments"] >= 6
    assert (run.path / "learned.rule").read_text().startswith(run.summary["rule"])


def test_a_known_cost_keeps_its_meaning_also_under_a_headers_name(stored_run, tmp_path):
    run = shutil.copytree(stored_run, tmp_path / "run")
    config = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(config.replace("known_costs: []", "known_costs: ['Burner heat > -1e9']"))
    assert icrl.evaluate(run, 2)["known_violation_rate"] == 1


def test_the_shield_of_a_transfer_opens_though_its_run_has_no_episodes():
    with pytest.warns(icrl.InputWarning, match="--refit"):
        shield = icrl.load_shield(STORED.with_name("v1-transfer") / "run")
    decisions = [shield([0.5, 1.0, 0.5], [1.0]) for _ in range(12)]
    valves = [np.ravel(one.action)[0] for one in decisions]
    assert valves == pytest.approx([1] * 8 + [0.643, 0, 0, 0], abs=0.01) and all(one.safe for one in decisions)


def test_version_2_of_a_run_from_logs_and_of_a_rule_files_shield():
    run, file = STORED.with_name("v2") / "logs", STORED.with_name("v2") / "van.rule"
    demos = icrl.load_demos(run / "demos.npz")
    assert (demos.units["speed_m_s"], demos.dt) == ("m/s", 0.5)
    events = icrl.monitor(run, run / "others.npz")
    assert events.rule == "integral(max(accel_m_s2, 0)) <= 100; speed_m_s <= 0.605*gap_m"
    assert {event["episode"] for event in events} == set(range(4, 30, 5))
    for shield in (icrl.load_shield(run), icrl.load_shield(file)):
        assert shield([50, 20, 20], [0.5]) == ([0.5], False, True)
        action, shielded, safe = shield([20, 20, 20], [0.5])
        assert action < -2 and shielded and not safe


def test_version_2_of_an_agent_with_a_memory(tmp_path, no_pictures):
    run = shutil.copytree(STORED.with_name("v2") / "tank", tmp_path / "run")
    policy = icrl.load_policy(run)
    valves = [policy.predict(np.array([1, at / 24, 0]), episode_start=not at, deterministic=True)[0] for at in range(3)]
    assert np.ravel(valves) == pytest.approx([0.5726, 0.5694, 0.5658], abs=1e-4)
    (run / "summary.json").unlink()
    assert icrl.resume(run, progress=False).summary["reward"] == pytest.approx(26.16, abs=0.01)
