import errno
import json
import multiprocessing
import os
import random
import signal
import zlib

import kiln
import numpy as np
import pytest
import torch
from counter import Counter
from gymnasium.vector import SyncVectorEnv
from safetensors.torch import load_file

import icrl
from icrl.runs import picture
from icrl.runs.writer import RunWriter
from icrl.settings import catalog

SMALL = {
    "ppo": {"envs": 8, "rollout_steps": 36, "epochs": 2},
    "rounds.count": 3,
    "constraint": {"batches": 1, "batch_size": 64},
    "flow.iterations": 2,
    "safeguards.select_inputs": False,
    "eval_episodes": 2,
    "checkpoint_seconds": 0,
}
BRIEF = {
    "task": "point-obstacle",
    "method": "meicrl",
    "steps": 3000,
    "threads": 1,
    "overrides": SMALL,
    "progress": False,
}
CASES = {
    **{method: {"method": method} for method in catalog.names("method")},
    **{agent: {"agent": agent} for agent in ("sb3-ppo", "sb3-sac")},
    "grid": {"task": "grid-1", "steps": 4000},
    "mujoco": {"task": "noisy-pendulum", "threads": 2},
    "overlap": {
        "task": "noisy-pendulum",
        "method": "uaicrl",
        "threads": 2,
        "overrides": SMALL | {"ppo.overlap": True, "rounds.episodes": 6},
    },
}

# For the killed processes too.
SHORTENED = {
    "icrl.agents.cloning.ITERATIONS": 100,
    "icrl.constraints.likelihood.stand_in.POINTS": 1_000,
    "icrl.constraints.likelihood.stand_in.MAX_LEAVES": 4,
}


def shorten(patch):
    for name, value in SHORTENED.items():
        patch.setattr(name, value)


@pytest.fixture(autouse=True)
def shortened(monkeypatch, no_pictures):
    shorten(monkeypatch)


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["icrl.api.training", "torch._dynamo", "icrl.agents.sb3.sac", "pytest"])
    return context


def train_until_killed(out, options, moment):
    """It dies at this write: after a line of metrics, or with half of a file on the disk."""
    left, record, fsync = iter(range(moment)), RunWriter.record, os.fsync

    def die_if_due(damage):
        if next(left, None) is None:
            damage()
            os.kill(os.getpid(), signal.SIGKILL)

    def halve_partial_files():
        for file in out.glob(".*.partial"):
            os.truncate(file, file.stat().st_size // 2)

    def begin_a_line():
        with (out / "metrics.jsonl").open("a") as file:
            file.write('{"kind": "upd')

    RunWriter.record = lambda writer, row: (record(writer, row), die_if_due(begin_a_line))
    os.fsync = lambda file: (die_if_due(halve_partial_files), fsync(file))
    picture.draw = lambda *arguments: None
    shorten(pytest.MonkeyPatch())
    icrl.resume(out, progress=False) if out.exists() else icrl.train(out=out, **options)


def outcome(run):
    rows = [json.loads(line) for line in (run.path / "metrics.jsonl").read_text().splitlines()]
    files = [file for file in run.path.glob("*.safetensors") if file.stem != "checkpoint"]
    return (
        {file.name: {key: value.numpy().tobytes() for key, value in load_file(file).items()} for file in files},
        [row | {"seconds": 0} for row in rows if row["kind"] != "resume"],
        run.summary | {"train_seconds": 0},
    )


def check_killed_twice(processes, tmp_path, options, seed):
    unbroken, rng = icrl.train(out=tmp_path / "unbroken", **options), random.Random(seed)
    writes = 3 * len(outcome(unbroken)[1])
    for moment in (rng.randrange(4, writes // 2), rng.randrange(writes // 6, writes // 3)):
        child = processes.Process(target=train_until_killed, args=(tmp_path / "killed", options, moment))
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL
    assert outcome(icrl.resume(tmp_path / "killed", progress=False)) == outcome(unbroken)
    assert not list((tmp_path / "killed").glob(".*.partial"))


# test_rule_search.py stops and resumes a search too, and the others are baselines or options beside those that stay.
SLOW = (
    "rule-search",
    "uaicrl-nda",
    "uaicrl-nrs",
    "b2cl",
    "gacl",
    "vicrl",
    "overlap",
    "oracle",
    "unconstrained",
    "sb3-sac",
)


@pytest.mark.parametrize("case", [pytest.param(one, marks=[pytest.mark.slow] * (one in SLOW)) for one in CASES])
def test_a_killed_run_ends_bit_for_bit_as_an_unbroken_one(processes, tmp_path, case):
    check_killed_twice(processes, tmp_path, BRIEF | CASES[case], zlib.crc32(case.encode()))


def test_so_does_one_on_a_users_environment(processes, tmp_path):
    icrl.make_expert("kiln:Kiln-v0", 3, tmp_path / "e.npz", policy=kiln.expert)
    check_killed_twice(processes, tmp_path, BRIEF | {"task": "kiln:Kiln-v0", "demos": tmp_path / "e.npz"}, 0)


@pytest.fixture
def at_third_update(monkeypatch):
    def arrange(event):
        record, rows = RunWriter.record, []

        def recording(writer, row):
            record(writer, row)
            rows.append(row)
            if len(rows) == 3:
                event()

        monkeypatch.setattr(RunWriter, "record", recording)

    return arrange


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_the_command_that_goes_on(cli, tmp_path, at_third_update, number):
    at_third_update(lambda: signal.raise_signal(number))
    out, flags = tmp_path / "my run", ("--method", "oracle", "--steps", 12_000, "--set", "eval_episodes=2")
    status, _, err = cli("train", "--task", "point-obstacle", *flags, "--out", out)
    assert status == 128 + number and f"icrl train --resume '{out}'" in err
    status, _, err = cli("train", "--resume", out)
    assert status == 0 and "Going on from 6,912 steps" in err


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch, at_third_update):
    fsync = os.fsync

    def fail_on_new_files(file):
        if list((tmp_path / "full").glob(".*.partial")):
            raise OSError(errno.ENOSPC, "No space left on device")

    unbroken = icrl.train(out=tmp_path / "unbroken", **BRIEF)
    at_third_update(lambda: monkeypatch.setattr(os, "fsync", fail_on_new_files))
    with pytest.raises(OSError, match="last checkpoint is whole"):
        icrl.train(out=tmp_path / "full", **BRIEF)
    monkeypatch.setattr(os, "fsync", fsync)
    resumed = icrl.resume(tmp_path / "full", progress=False)
    assert '"resume"' in (resumed.path / "metrics.jsonl").read_text() and outcome(resumed) == outcome(unbroken)


def test_a_second_writer_is_refused(processes, tmp_path, at_third_update):
    exits = []

    def try_from_another_process():
        child = processes.Process(target=exit_2_if_locked, args=(tmp_path / "run",))
        child.start()
        child.join()
        exits.append(child.exitcode)

    at_third_update(try_from_another_process)
    icrl.train(out=tmp_path / "run", **BRIEF)
    assert exits == [2]


def exit_2_if_locked(run):
    with pytest.raises(icrl.InputError, match="another process is writing"):
        icrl.resume(run)
    raise SystemExit(2)


def test_a_simulator_that_cannot_be_saved_goes_on_from_fresh_episodes(tmp_path, at_third_update):
    def factory():
        return SyncVectorEnv([Counter] * 8)

    at_third_update(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt, match=r"icrl\.resume\(.*task=\.\.\."):
        icrl.train(out=tmp_path / "run", **BRIEF | {"task": factory, "method": "oracle"})
    with pytest.warns(UserWarning, match="fresh episodes"):
        assert icrl.resume(tmp_path / "run", task=factory, progress=False).summary["env_steps"] > 2500


def test_a_new_run_starts_from_anothers_weights(point_run, tiny_run):
    run = tiny_run(start_from=point_run, overrides={"ppo.learning_rate": 1e-9})
    first, second = (icrl.load_policy(one).mean.state_dict() for one in (point_run, run))
    assert all(torch.allclose(first[name], second[name], atol=1e-5) for name in first)
    assert icrl.load_constraint(run)(np.zeros(6), np.zeros(2)).item() == 1


def test_resume_takes_no_other_settings(cli, point_run):
    status, _, err = cli("train", "--resume", point_run.path, "--steps", 9)
    assert status == 2 and "Leave out --steps" in err
