import json
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from filelock import FileLock
from studies import FIRST, INTERRUPTIBLE, TINY, every_run, wait_for, write_study

import icrl
from icrl.runs.folder import read_metrics, read_settings
from icrl.studies import shipping
from icrl.studies.plan import read_study
from icrl.studies.trial import TrialJob, execute
from icrl.studies.workers import TrialResources


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    study = write_study(folder, **INTERRUPTIBLE)
    assert icrl.sweep(study, folder / "out", workers=0, progress=False)["failed"] == 0
    return study, folder / "out"


def resumes(run):
    return sum(row["kind"] == "resume" for row in read_metrics(run))


def test_a_trial_is_the_run_that_train_makes(unbroken, tmp_path, no_pictures):
    alone = icrl.train(
        "point-obstacle", "meicrl", overrides=INTERRUPTIBLE["settings"], out=tmp_path / "run", progress=False
    )
    source, moved = every_run(unbroken[1])
    assert float(source["reward"]) == alone.summary["reward"]
    assert (
        moved["shift"] == "rich"
        and read_settings(unbroken[1] / "runs" / "point-obstacle_meicrl_rich_0").shift.reward_scale == 3
    )


def test_a_killed_study_goes_on_to_the_same_table_also_past_a_killed_worker(unbroken, tmp_path):
    study, out, run = unbroken[0], tmp_path / "out", tmp_path / "out" / "runs" / FIRST
    process = subprocess.Popen([sys.executable, "-m", "icrl", "sweep", study, "--out", out], stderr=subprocess.DEVNULL)
    wait_for((run / "checkpoint.safetensors").exists)
    process.kill()
    process.wait()
    with FileLock(run / ".lock", timeout=30):  # its worker ends with it
        assert not (run / "summary.json").exists()

    def kill_the_worker():
        wait_for(lambda: b'"resume"' in (run / "metrics.jsonl").read_bytes())
        multiprocessing.active_children()[0].kill()

    threading.Thread(target=kill_the_worker, daemon=True).start()
    assert icrl.sweep(study, out, workers=1, progress=False)["failed"] == 0
    assert every_run(out) == every_run(unbroken[1]) and resumes(run) >= 1


def test_finished_trials_are_skipped_and_changed_ones_refused(unbroken, cli):
    study, out = unbroken
    before = {file: file.stat().st_mtime_ns for file in (out / "runs").rglob("*")}
    status, printed, _ = cli("sweep", study, "--out", out, "--threads", 2)
    assert status == 0 and "2 finished" in printed
    status, _, error = cli("sweep", study, "--out", out, "--set", "ppo.epochs=1")
    assert status == 2 and "other settings" in error
    with FileLock(out / ".lock"):
        assert "another process" in cli("sweep", study, "--out", out)[2]
    assert {file: file.stat().st_mtime_ns for file in before} == before


def test_a_failed_trial_stops_nothing_and_stays_in_sight(cli, tmp_path, no_pictures):
    keys = {"tasks": ["point-obstacle"], "settings": TINY, "shifts": {"heavy": {"reward_scale": 2}}}
    variants = {"broken": {"demos": str(tmp_path / "later.npz")}, "whole": {}}
    command = ("sweep", write_study(tmp_path, **keys, variants=variants), "--out", tmp_path / "out", "--workers", 0)
    status, out, _ = cli(*command, "--json")
    failures = json.loads(out)["failures"]
    assert status == 1 and "later.npz: no such file" in failures["point-obstacle_meicrl_broken_0"]
    assert "which failed" in failures["point-obstacle_meicrl_broken_heavy_0"] and len(failures) == 2

    write_study(tmp_path, **keys, variants={"whole": {}})
    assert cli(*command)[0] == 0
    assert icrl.report(tmp_path / "out")["verdict"].startswith("2 of 4 runs finished, 2 failed.")

    write_study(tmp_path, **keys, variants=variants)
    (tmp_path / "later.npz").write_bytes((tmp_path / "out/runs/point-obstacle_meicrl_whole_0/demos.npz").read_bytes())
    assert cli(*command)[0] == 0 and not list((tmp_path / "out" / "failures").iterdir())


def test_a_users_folder_is_not_taken_over(cli, tmp_path):
    status, _, error = cli("sweep", write_study(tmp_path, tasks=["grid-1"]), "--out", tmp_path)
    assert status == 2 and "not an empty folder" in error and len(list(tmp_path.iterdir())) == 1


def test_a_trial_travels_with_its_files_and_comes_back_with_ours(tmp_path, no_pictures):
    (tmp_path / "room.txt").write_text("..G\n.#.\nS..\n")
    settings = {"steps": 4000, "eval_episodes": 4, "rounds.count": 2}
    keys = {"tasks": [str(tmp_path / "room.txt")], "settings": settings, "shifts": {"rich": {"reward_scale": 2}}}
    trials = read_study(str(write_study(tmp_path, **keys, demonstrations=3))).trials
    for trial in trials:
        job = TrialJob(trial, tmp_path / "home" / trial.name, trial.needs and tmp_path / "home" / trial.needs)
        parcel = shipping.pack(job)
        hidden = [path.rename(path.with_name(f"away-{path.name}")) for path in tmp_path.glob("[hr]o*")]
        there = shipping.unpack(parcel, tmp_path / "worker" / trial.name)
        assert execute(there).failure is None
        for path in hidden:
            path.rename(path.with_name(path.name.removeprefix("away-")))
        shipping.store(job, shipping.read_run(there.path))
    texts = [file.read_text() for name in ("config.yaml", "summary.json") for file in tmp_path.glob(f"home/*/{name}")]
    assert len(texts) == 6 and not any(str(tmp_path / "worker") in text for text in texts)
    assert np.sum(icrl.load_demos(tmp_path / "home" / trials[1].name / "demos.npz").episode_lengths > 0) == 3


@pytest.mark.slow
def test_two_ray_nodes_give_the_same_table_although_one_is_killed(unbroken, tmp_path, monkeypatch):
    ray = pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    # Without this file, Ray's head asks the clouds' metadata addresses where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps it on the loopback address
    cluster, run = Cluster(), tmp_path / "out" / "runs" / FIRST
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False)
        first = cluster.add_node(num_cpus=1)
        ray.init(cluster.address, logging_level="ERROR")
        with ThreadPoolExecutor() as pool:
            result = pool.submit(icrl.sweep, unbroken[0], tmp_path / "out", ray=cluster.address, progress=False)
            wait_for(lambda: (run / "checkpoint.safetensors").exists() or result.done())
            cluster.remove_node(first)
            cluster.add_node(num_cpus=1)
            assert result.result()["failed"] == 0
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert every_run(tmp_path / "out") == every_run(unbroken[1]) and resumes(run) == 1


@pytest.mark.parametrize(("address", "optional", "gpus"), [("auto", False, 1), ("auto", True, 0), ("local", False, 0)])
def test_a_cluster_without_a_gpu_is_still_asked_for_one_that_a_trial_needs(
    monkeypatch, recwarn, address, optional, gpus
):
    ray = pytest.importorskip("ray")
    from icrl.studies.ray_pool import RayPool

    for name, answer in {"is_initialized": True, "cluster_resources": {"CPU": 2}, "nodes": []}.items():
        monkeypatch.setattr(ray, name, lambda answer=answer: answer)
    assert RayPool(address, 1, TrialResources(1, 1.0, optional))._resources.gpus == gpus
    assert any("wait until" in str(one.message) for one in recwarn) == bool(gpus)
