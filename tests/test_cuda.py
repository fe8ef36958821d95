"""These need a GPU. `test_update.py` compares CUDA graphs, and `test_warp.py` takes a GPU where there is one."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import icrl
from icrl.settings import catalog

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("method", ["meicrl", "vicrl", "uaicrl"])
def test_a_run_on_cuda_infers_the_disc(tmp_path, method):
    run = icrl.train("point-obstacle", method, out=tmp_path / "run", device="cuda", progress=False)
    assert run.summary["violation_rate"] <= 0.05
    assert icrl.load_constraint(run)(np.zeros((1, 6)), np.zeros((1, 2))).item() == 1


@pytest.mark.parametrize("method", catalog.names("method"))
def test_every_method_trains_on_cuda_and_goes_on_without_a_gpu(tiny_run, method):
    overrides = {"safeguards.select_inputs": False, "cloning.enabled": True, "flow.iterations": 3, "dlpo.head": "iqn"}
    run = tiny_run(method=method, steps=12_000, device="cuda", overrides=overrides)
    (run.path / "summary.json").unlink()
    for verb in (("train", "--device", "cpu", "--resume"), ("eval",)):
        command = [sys.executable, "-m", "icrl", *verb, run.path]
        subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
    assert icrl.resume(run.path).summary["reward"] == pytest.approx(run.summary["reward"], rel=1e-4)
