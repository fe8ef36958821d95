"""What a GPU would refuse or wait for, found without one."""

import gc
import json
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import mixer
import numpy as np
import pytest
import torch
from stand_in import StandIn

import icrl
from icrl.agents.building import new_agent
from icrl.agents.devices import on_this_machine
from icrl.api.recordings import task_from
from icrl.bench import gpu
from icrl.core.types import Device
from icrl.envs.device_physics import DeviceRandom, DeviceRobots
from icrl.settings import catalog
from icrl.settings.resolve import resolve
from icrl.training.collector import Collector

EAGER = {"ppo.cuda_graphs": False, "ppo.epochs": 1, "constraint.iterations": 2}


@pytest.fixture
def stand_in(monkeypatch):
    with StandIn(monkeypatch) as device:
        yield device


def test_the_stand_in_traps_mixed_devices_and_counts_reads(stand_in):
    there = torch.ones(3, device="cuda") * 2
    for fault in (lambda: there + torch.ones(3), lambda: there.numpy(), lambda: torch.ones(3)[there.long()]):
        with pytest.raises((RuntimeError, TypeError), match=r"stand-in|two devices"):
            fault()
    assert not stand_in.reads.total()
    assert there.sum().item() == 6 and there.cpu().numpy().sum() == 6 and len(there[there > 0]) == 3
    assert stand_in.reads.total() == 3


@pytest.mark.parametrize("method", [name for name in catalog.names("method") if not name.startswith("uaicrl-")])
def test_every_method_keeps_its_tensors_on_one_device(stand_in, no_pictures, brief_search, method):
    assert "steps" in gpu.short_run(method, "cuda", **EAGER) and stand_in.reads.total()


class Coasting(DeviceRobots):
    """In Warp's place, whose kernels take minutes to compile."""

    def __init__(self, robot, task, size, rng, device):
        super().__init__(robot, task, size, DeviceRandom(rng, device.name))
        zeros, model = partial(torch.zeros, size, device=device.name), self.model
        self.bind(tuple(map(zeros, (model.nq, model.nv, model.nv, 0))), zeros(model.nu), zeros(model.nsensordata))

    def advance(self):
        self.velocities += 0.3 * self.controls
        self.positions += 0.04 * self.velocities


@pytest.fixture
def ending_mixer(monkeypatch):
    pytest.importorskip("mujoco_warp")
    monkeypatch.setattr("icrl.envs.mjcf.on_warp", Coasting)
    return replace(mixer.MIXER, terminated=lambda after: abs(after[:, mixer.SPEED]) > 1, horizon=12)


def test_a_rollout_on_a_device_reads_from_it_only_at_its_end(stand_in, ending_mixer):
    task, counts = task_from(ending_mixer), []
    agent = new_agent(task, 1, resolve(None, EAGER, task="point-obstacle", device="cuda", physics="warp"))
    for length in (4, 40):
        collector = Collector(task, 8, length, 8, np.random.default_rng(0), 1, Device("cuda"))
        stand_in.reads.clear()
        rollout = collector.collect(agent.actor()).rollout
        counts.append(stand_in.reads.total())
    assert counts[0] == counts[1] < 10
    after, before = (rows.cpu().numpy()[..., mixer.SPEED] for rows in (rollout.next_observations, rollout.observations))
    assert rollout.terminated.any() and (rollout.terminated == (abs(after) > 1)).all()
    assert (abs(before[1:][rollout.ended[:-1]]) <= 0.3).all() and (before[1:] == after[:-1])[~rollout.ended[:-1]].all()
    collector.simulator.velocities[3] = torch.nan
    with pytest.raises(icrl.DivergedError, match="diverged"):
        collector.collect(agent.actor())


@pytest.mark.parametrize("method", ["meicrl", pytest.param("rule-search", marks=pytest.mark.slow)])
@pytest.mark.usefixtures("brief_trial")
def test_a_run_with_its_physics_on_a_device_trains_and_goes_on(stand_in, ending_mixer, tiny_run, tmp_path, method):
    task = replace(ending_mixer, terminated=None, horizon=30)
    demos = icrl.make_expert(task, 10, tmp_path / "e.npz", policy=mixer.expert)
    overrides = EAGER | {"physics": "warp", "known_costs": "paddle > 5", "cloning.enabled": True}
    run = tiny_run(task=task, method=method, demos=demos, steps=9_000, device="cuda", overrides=overrides)
    (run.path / "summary.json").unlink()
    assert icrl.resume(run, progress=False).summary["reward"] == run.summary["reward"]


def test_a_replaced_agents_update_is_freed_at_once():
    gc.disable()
    try:
        agent = new_agent(task_from("point-obstacle"), 1, resolve(task="point-obstacle"))
        held = [weakref.ref(one) for one in (agent.update, *agent.update.epochs.values())]
        del agent
        assert not any(one() for one in held)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("flags", "said"),
    [({"preset": "large-batch"}, "finds no GPU. MuJoCo Warp is very slow"), ({"physics": "warp"}, "very slow")],
)
def test_nothing_takes_the_cpu_without_a_word(monkeypatch, flags, said):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.warns(icrl.InputWarning, match=said):
        assert on_this_machine(resolve(task="blocked-half-cheetah", **flags)).device == "cpu"


def test_the_gpu_check_reports_each_part_and_goes_on_past_a_failure(cli, monkeypatch):
    class Pool(ThreadPoolExecutor):
        def shutdown(self, kill_workers):
            super().shutdown()

    real = dict(gpu.parts())
    chosen = {"broken": lambda device: 1 / 0} | {
        name: real[name] for name in real if "update" in name or "dlpo" in name
    }
    monkeypatch.setattr(gpu, "parts", chosen.items)
    monkeypatch.setattr(gpu, "ProcessPoolExecutor", Pool)
    status, out, _ = cli("check-gpu", "--device", "cpu", "--json")
    assert status == 1 and [one["result"] for one in json.loads(out)["checks"].values()] == ["failed", "skipped", "ok"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert cli("check-gpu")[0] == 2
