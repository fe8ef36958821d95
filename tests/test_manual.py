"""The manual's commands and code, as they are printed."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from conftest import STORED

import icrl
from icrl.cli import parser_for
from icrl.cli.commands import COMMANDS
from icrl.settings.resolve import changed
from icrl.settings.yaml_input import parse_assignments
from icrl.training.pace import Pace

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PARSER = parser_for([words.split()[0] for words in COMMANDS])


def blocks(page):
    return re.findall(r"```(python|bash)\n(.*?)```", page.read_text(), re.DOTALL)


def commands(block):
    return [words for line in block.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_its_flags_and_keys_and_every_named_file_exists(page):
    for language, block in blocks(page):
        if language == "python":
            compile(block, page.name, "exec")
        for words in commands(block) if language == "bash" else ():
            if words[0] == "icrl":
                parse_assignments(vars(PARSER.parse_args(words[1:])).get("overrides", []))
    folders = "icrl|agents|constraints|envs|configs|examples|scripts|tests"
    named = re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]+\.(?:py|yaml)\b", page.read_text())
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_flag_of_the_first_release_is_still_taken(capsys):
    for line in (Path(__file__).parent / "first_release_flags.txt").read_text().splitlines():
        command, _, flags = line.partition(":")
        with pytest.raises(SystemExit):
            PARSER.parse_args([*command.split(), "--help"])
        assert set(flags.split()) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out)), command


def test_the_settings_page_is_what_the_code_says(capsys):
    runpy.run_path(str(ROOT / "scripts" / "settings_page.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs" / "settings.md").read_text()


@pytest.fixture
def reader(tmp_path, monkeypatch, cli, no_pictures, brief_search):
    """Follows pages in a copy of `examples/`. Runs are cut short, so this shows only that each block works."""
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        Pace, "fitted", lambda _, own: changed(own, {"steps": min(own.steps, 8_000), "eval_episodes": 2})
    )
    names = {"icrl": icrl, "gymnasium": gymnasium}

    def follow(page, *parts, **given):
        names.update(given)
        chosen = blocks(ROOT / "docs" / page)
        for language, block in [chosen[part] for part in parts] or chosen:
            if language == "python":
                exec(block, names)
            for words in commands(block) if language == "bash" else ():
                if words[0] == "python":
                    subprocess.run([sys.executable, *words[1:]], check=True)
                elif words[0] == "icrl":
                    status, _, error = cli(*words[1:])
                    assert status in (0, 3), error
        return names

    return follow


def test_from_logs_to_the_monitor(reader):
    import convoy  # noqa: F401

    assert reader("logs.md", 0, 1)["run"].summary["rule"].startswith("speed/gap <= ")
    reader("guards.md", 0, 1)
    assert Path("events.html").exists()


def test_the_pages_of_the_tasks(reader):
    assert reader("tasks.md", 0)["env"].observation_space.shape == (18,)
    assert reader("gridworlds.md", 1)["expert"].shape == (49, 8)
    assert "shaft_velocity" in reader("simulators.md", 1)["MIXER"].observation_names


@pytest.mark.slow
def test_a_simulator_in_minutes(reader):
    reader("simulators.md")
    assert icrl.load_constraint("runs/mixer").inputs == ["shaft_velocity"]


@pytest.mark.slow
def test_your_own_task(reader):
    demos = icrl.load_demos(STORED / "run" / "demos.npz")
    rows = {"observations": np.float32(demos.observations[:9]), "actions": np.float32(demos.actions[:9])}
    icrl.export(STORED / "run", "DIR")
    assert reader("your-task.md", 0, 2, 3, run=STORED / "run", **rows)["cost"].shape == (9, 1)


@pytest.mark.slow
def test_a_generated_task_and_a_callback(reader):
    assert reader("generated-tasks.md")["generated"].true_inputs
    reader("studies.md", 2)
    assert Path("runs/a/tensorboard").is_dir()
