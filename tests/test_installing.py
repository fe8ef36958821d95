"""What an installation depends on: the Docker build context, the version floors, and the advice when it is wrong."""

import configparser
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path, PurePosixPath

import pytest
import torch
from packaging.requirements import Requirement

import icrl
from icrl.agents.devices import on_this_machine
from icrl.envs.own.sources import imported
from icrl.settings.resolve import resolve

ROOT = Path(__file__).parents[1]
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")
REQUIRED = {one.name: one.specifier for one in map(Requirement, SETUP["options"]["install_requires"].split())}
WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def required_with(*extras):
    lines = "\n".join([SETUP["options"]["install_requires"], *(SETUP["options.extras_require"][one] for one in extras)])
    return [Requirement(line) for line in lines.splitlines() if line]


def is_in_context(path, patterns):
    """As Docker reads `.dockerignore`: the last pattern that matches the path, or a folder above it, decides."""
    places, kept = [str(one) for one in (PurePosixPath(path), *PurePosixPath(path).parents[:-1])], True
    for pattern in patterns:
        pieces = re.findall(r"\*\*/|\*\*|.", pattern.removeprefix("!").strip("/"))
        expression = "".join(WILDCARDS.get(piece, re.escape(piece)) for piece in pieces)
        if any(re.fullmatch(expression, place) for place in places):
            kept = pattern.startswith("!")
    return kept


def copied_by_the_dockerfile():
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        if line.upper().startswith(("COPY ", "ADD ")) and "--from=" not in line:
            yield from (word for word in shlex.split(line)[1:-1] if not word.startswith("--"))


def read_by_the_wheels_build():
    yield from ("setup.cfg", "pyproject.toml", SETUP["metadata"]["license_files"])
    yield SETUP["metadata"]["long_description"].removeprefix("file: ")
    for folder in re.findall(r"= (\S+)", SETUP["options"]["package_dir"]):
        files = (file for file in (ROOT / folder).rglob("*") if "__pycache__" not in file.parts)
        yield from (file.relative_to(ROOT).as_posix() for file in files)


def test_all_that_the_dockerfile_copies_is_in_its_context():
    patterns, copied = (ROOT / ".dockerignore").read_text().split("\n"), set(copied_by_the_dockerfile())
    assert {".", "docker/cpu.txt", "docker/cuda.txt", "scripts/papers"} <= copied
    needed = sorted(copied - {"."} | set(read_by_the_wheels_build()))
    assert [path for path in needed if not ((ROOT / path).exists() and is_in_context(path, patterns))] == []
    assert not any(is_in_context(path, patterns) for path in (".venv/bin/python", "runs/a", "envs/own/__pycache__/a"))


@pytest.mark.parametrize(
    ("name", "fails", "works"),
    [
        ("filelock", "3.13.4", "3.14.0"),  # FileLock takes `blocking`
        ("safetensors", "0.4.3", "0.4.5"),  # a file without tensors can be read back
        ("scikit-learn", "1.4.0", "1.4.2"),  # it is built for NumPy 2
        ("threadpoolctl", "3.4.0", "3.5.0"),  # it finds NumPy 2's BLAS
    ],
)
def test_a_floor_keeps_out_the_release_that_fails(name, fails, works):
    assert fails not in REQUIRED[name] and works in REQUIRED[name]


def test_all_that_the_suite_needs_has_a_floor():
    """Without one, `make test-lowest` would install a package's first release."""
    needed = required_with("test")
    floored = {one.name for one in needed if any(bound.operator == ">=" for bound in one.specifier)}
    assert {one.name for one in needed} == floored >= {"numpy", "onnx", "pytest"}


@pytest.mark.parametrize(("lock", "extras"), [("cpu.txt", []), ("cuda.txt", ["warp"])])
def test_the_locks_meet_the_requirements(lock, extras):
    locked = dict(line.split("==") for line in (ROOT / "docker" / lock).read_text().split())
    needed = required_with("sb3", "ray", "wandb", *extras)
    assert [one.name for one in needed if locked[one.name] not in one.specifier] == []


def test_an_unknown_image_is_refused_before_anything_is_built():
    process = subprocess.run([ROOT / "docker" / "buildah.sh", "gpu"], capture_output=True, text=True)
    assert process.returncode == 2 and "cpu or cuda" in process.stderr


@pytest.mark.slow
def test_one_command_leaves_a_studys_report_and_all_of_its_offline_runs_in_one_folder(tmp_path):
    """A container keeps its volume, and loses its home folder."""
    pytest.importorskip("wandb")
    command = [sys.executable, ROOT / "scripts/papers/launch.py", "grids", "--quick", "--wandb", "offline"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    subprocess.run([*command, "--workers", "0"], cwd=tmp_path, env=environment, check=True)
    study = tmp_path / "runs" / "grids-quick"
    run = study / "runs" / "grid-4_meicrl_0"
    assert (study / "report" / "report.html").exists()
    assert len(list(run.glob("wandb/offline-run-*/*.wandb"))) == 1
    staged = [file.read_bytes() for file in (run / "wandb" / "artifacts").rglob("*") if file.is_file()]
    assert (run / "constraint.safetensors").read_bytes() in staged


@pytest.mark.parametrize(
    ("build", "physics", "needs"),
    [
        ("12.8", "mujoco", "a GPU, with driver R525"),
        ("12.8", "warp", "Turing.*R580"),
        ("13.0", "mujoco", "Turing.*R580"),
    ],
)
def test_the_driver_that_is_asked_for_serves_the_physics_too(monkeypatch, build, physics, needs):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    with pytest.raises(icrl.InputError, match=needs):
        on_this_machine(resolve(task="blocked-half-cheetah", device="cuda", physics=physics))


@pytest.mark.parametrize(
    ("module", "advice"),
    [
        ("nowhere", "Run the command in its folder"),
        ("nowhere.below", "Run the command in its folder"),
        ("needy", "was found, but it needs 'nowhere'"),
        ("faulty", "was found, and the error comes from its code"),
        ("safety_gymnasium", "needs Gymnasium 0.28.1"),
        ("uses_safety", "needs Gymnasium 0.28.1"),
    ],
)
def test_a_failed_import_blames_the_path_only_if_the_module_is_not_on_it(tmp_path, monkeypatch, module, advice):
    sources = {
        "needy": "import nowhere",
        "faulty": "1 / 0",
        "safety_gymnasium": "import gymnasium.wrappers.long_gone",
        "uses_safety": "import safety_gymnasium",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(icrl.InputError, match=advice) as raised:
        imported(module)
    assert ("in its folder" in str(raised.value)) == module.startswith("nowhere")
