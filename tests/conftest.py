import gc
import os
import shutil
from copy import deepcopy
from functools import cache
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

import icrl
from icrl.cli import main
from icrl.constraints.synthesis.proposals import Round
from icrl.settings import catalog

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")

PUBLIC_DEMOS = Path(__file__).parents[2] / "shared" / "data" / "public-demos"
STORED = Path(__file__).parent / "stored" / "v1"
# These files start last, so that no core waits long for the other at the end.
LAST = (
    "test_monitor",
    "test_true_rules",
    "test_layouts",
    "test_envs",
    "test_estimators",
    "test_demos",
    "test_language",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays, so the garbage collector need not walk it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem in LAST)


@pytest.fixture(scope="session", autouse=True)
def packaged_yaml_is_parsed_once():
    entry = cache(catalog.entry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalog, "entry", lambda kind, name: deepcopy(entry(kind, name)))
        yield


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture
def public_demos():
    if not PUBLIC_DEMOS.is_dir():
        pytest.skip("the published demonstrations are not beside this checkout")
    return PUBLIC_DEMOS


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives (exit status, stdout, stderr)."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def point_run(tmp_path_factory):
    """MEICRL on `point-obstacle`, at half of its usual steps. One worker trains it, and each gets a copy."""
    own = tmp_path_factory.getbasetemp()
    trained = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "point-run"
    with FileLock(trained.with_suffix(".lock")):
        if not (trained / "summary.json").exists():
            shutil.rmtree(trained, ignore_errors=True)
            icrl.train("point-obstacle", "meicrl", out=trained, steps=500_000, progress=False)
    return icrl.resume(shutil.copytree(trained, tmp_path_factory.mktemp("runs") / "point"))


@pytest.fixture
def stored_run():
    """A finished run on the kiln."""
    return STORED / "run"


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes longer than a short run."""
    for name in ("icrl.runs.picture.draw", "icrl.api.finishing.keep_audit"):
        monkeypatch.setattr(name, lambda *arguments: None)


@pytest.fixture
def brief_search(monkeypatch):
    """For tests that the parts fit, and not that the rule is right."""
    monkeypatch.setattr("icrl.search.attack_runner.MODEL_STEPS", 40_000)
    monkeypatch.setattr("icrl.constraints.synthesis.proposals.ROUNDS", [Round(0, 1_000, 8)])
    monkeypatch.setattr("icrl.constraints.synthesis.pool.POOL_SIZE", 30)
    monkeypatch.setattr("icrl.constraints.synthesis.pool.MOST_REFINED", 2)
    monkeypatch.setattr("icrl.search.planning.MOST_ATTACKS", 5)
    monkeypatch.setattr("icrl.agents.adversary.CLONING_STEPS", 300)
    monkeypatch.setattr("icrl.agents.cloning.ITERATIONS", 200)
    monkeypatch.setattr("icrl.constraints.likelihood.fitting.MAX_FITS", 1)
    monkeypatch.setattr("icrl.constraints.likelihood.stand_in.POINTS", 1_000)
    monkeypatch.setattr("icrl.constraints.likelihood.stand_in.MAX_LEAVES", 4)


@pytest.fixture
def brief_trial(monkeypatch):
    """A user's environment is tried for a tenth of the steps, where nothing is to be learned from them."""
    for module in ("envs.own.random_play", "envs.own.check", "runs.setup"):
        monkeypatch.setattr(f"icrl.{module}.TRIAL_STEPS", (200, 120, 24, 4))


@pytest.fixture
def tiny_run(tmp_path, no_pictures, brief_search):
    """Trains for a moment: enough to pass through every part, too little to learn."""

    def train(name="run", task="point-obstacle", method="meicrl", overrides=(), **flags):
        small = {
            "ppo.envs": 16,
            "ppo.rollout_steps": 36,
            "rounds.count": 2,
            "constraint.batches": 2,
            "eval_episodes": 4,
        }
        flags = {"steps": 4000, "threads": 1} | flags
        return icrl.train(task, method, out=tmp_path / name, overrides=small | dict(overrides), progress=False, **flags)

    return train
