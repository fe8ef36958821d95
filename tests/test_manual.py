"""The manual's commands and code, as they are printed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from conftest import STORED

import icrl
from icrl.cli import make_parser
from icrl.language.reading import parse_rule
from icrl.settings.resolve import changed
from icrl.settings.yaml_input import parse_assignments
from icrl.training.pace import Pace

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CORRIDOR = ROOT.parent / "shared" / "data" / "real" / "juelich-pedestrians" / "corridor.csv.gz"
PARSER = make_parser()


def blocks(page):
    return re.findall(r"```(python|bash)\n(.*?)```", page.read_text(), re.DOTALL)


def commands(block):
    return [words for line in block.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_every_command_has_its_flags_and_keys_and_every_named_file_exists(page):
    for language, block in blocks(page):
        if language == "python":
            compile(textwrap.dedent(block), page.name, "exec")
        for words in commands(block) if language == "bash" else ():
            if words[0] == "icrl":
                parse_assignments(vars(PARSER.parse_args(words[1:])).get("overrides", []))
    folders = "icrl|agents|constraints|envs|configs|examples|scripts|benchmarks|tests"
    named = re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]+\.(?:py|yaml)\b", page.read_text())
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_flag_of_the_first_release_is_still_taken(capsys):
    for line in (Path(__file__).parent / "first_release_flags.txt").read_text().splitlines():
        command, _, flags = line.partition(":")
        with pytest.raises(SystemExit):
            PARSER.parse_args([*command.split(), "--help"])
        assert set(flags.split()) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out)), command


# These need Docker, a GPU, an account or many minutes. A test above checks their flags.
NOT_RUN = (
    "make ",
    "pip ",
    "source ",
    "docker ",
    "cp ",
    "python scripts/",
    "python benchmarks/",
    "icrl bench",
    "icrl sweep cheetah",
    "icrl check-gpu",
    "icrl wandb",
)
NOT_RUN_WITH = {"cuda", "large-batch"}
SHORTER = {"sweep": ["--workers", "0"], "compare": ["--workers", "1", "--set", "constraint.batches=1"]}
BRIEF = {"eval_episodes": 2, "rounds.count": 2, "flow.iterations": 3}


def is_run(words):
    return not (shlex.join(words).startswith(NOT_RUN) or NOT_RUN_WITH & set(words))


@pytest.fixture
def reader(tmp_path, monkeypatch, cli, no_pictures, brief_search):
    """Follows a page in a copy of `examples/`. Runs are cut short, so this shows only that each block works."""
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Pace, "fitted", lambda _, own: changed(own, BRIEF | {"steps": min(own.steps, 9_000)}))
    names = {"icrl": icrl, "gymnasium": gymnasium}

    def follow(page, parts=slice(None), **given):
        names.update(given)
        for language, block in blocks(ROOT / "docs" / page)[parts]:
            if language == "python":
                exec(block, names)
            for program, *words in filter(is_run, commands(block)) if language == "bash" else ():
                if program == "python":
                    subprocess.run([sys.executable, *words], check=True)
                elif program == "cd":
                    monkeypatch.chdir(*words)
                else:
                    few = ["--count", "1"] * (words[0] == "compare" and "--task" not in words)
                    status, _, error = cli(*words, *SHORTER.get(words[0], ()), *few)
                    assert program == "icrl" and status in (0, 3), error
        return names

    return follow


def drives():
    import convoy

    convoy.write_log("all.csv")
    return pd.read_csv("all.csv")


def test_every_page_with_code_is_followed():
    followed = {*re.findall(r'reader\("([^"]+)"', Path(__file__).read_text()), "tutorial.md"}  # which has its own test
    for page in PAGES:
        runs = any(language == "python" or any(map(is_run, commands(block))) for language, block in blocks(page))
        assert not runs or os.path.relpath(page, ROOT / "docs") in followed, page


def test_from_logs_to_the_monitor(reader):
    import convoy  # noqa: F401

    assert reader("logs.md", slice(2))["run"].summary["rule"].endswith("*gap")
    reader("guards.md")
    assert Path("events.html").exists()


def test_log_formats(reader):
    pytest.importorskip("rosbags")
    from test_formats import WRITERS, drive

    WRITERS["ros1"](Path(), drive(seed=0)).rename("drive.bag")
    Path("van.rule").write_text("van_speed <= 20")
    reader("log-formats.md")
    assert icrl.monitor("van.rule", "drive.bag")[0]["value"] > 20


def test_the_language(reader):
    [example] = re.findall(r"```text\n(.*?)```", (ROOT / "docs" / "rules.md").read_text(), re.DOTALL)
    assert len(parse_rule(example).terms) == 6
    reader("rules.md")
    assert str(icrl.load_constraint("runs/known")).startswith("gap >= 1.54")


def test_the_exports(reader):
    pytest.importorskip("rtamt")
    run = shutil.copytree(STORED.with_name("v1-logs") / "run", "run", ignore=shutil.ignore_patterns("shield.*"))
    icrl.export(run, "DIR")
    rows = {"observations": np.float32([[9, 0], [10, 0]]), "actions": np.zeros((2, 1), np.float32)}
    names = reader("export.md", **rows)
    assert [value for _, value in names["robustness"]] == pytest.approx([6, -1])
    assert names["verdict"].tolist() == [1] and names["cost"].tolist() == [[0], [1]]


def test_the_benchmarks_method_is_the_examples(reader):
    import own_estimator

    good, bad = (icrl.Demos.from_arrays([[1, 2], [top, 3]], [[0], [0]], None, None, ["a", "b"]) for top in (4, 5))
    printed = reader("benchmark.md", slice(2))["tightest"]
    assert printed(icrl.Evidence(good, bad)) == own_estimator.tightest(icrl.Evidence(good, bad)) == "a <= 4.0"


def write_corridor(file, people, shift=0.0):
    """Stands in for the real tracks. People walk along y, and walls keep them within 0.1 and 1.7 in x."""
    rng, rows = np.random.default_rng(0), []
    for person in range(people):
        x = rng.uniform(0.5, 1.3)
        for step, y in enumerate(np.linspace(3, -3, 40)):
            next_x = np.clip(x + rng.normal(0, 0.3), 0.1, 1.7)
            rows.append([person, step / 8, x + shift, y, 8 * (next_x - x), rng.normal(-1.2, 0.1)])
            x = next_x
    pd.DataFrame(rows, columns=["episode", "t", "x", "y", "vx", "vy"]).to_csv(file, index=False)


def test_the_readmes_walk_through(reader):
    write_corridor("corridor.csv", people=60)
    write_corridor("today.csv", people=3, shift=1.0)
    reader("../README.md", slice(2))
    assert "x <= 1.7" in icrl.monitor("runs/corridor", "today.csv")[0]["term"]
    assert str(icrl.load_constraint("runs/van")).endswith("*gap")
    assert Path("events.html").exists() and list(Path("van").glob("*.c"))


@pytest.mark.slow
@pytest.mark.skipif(not CORRIDOR.exists(), reason="the real recordings are not beside this checkout")
def test_the_readme_shows_what_is_printed_for_the_real_corridor(cli, tmp_path, monkeypatch, no_pictures):
    monkeypatch.chdir(tmp_path)
    tracks = pd.read_csv(CORRIDOR)
    tracks.to_csv("corridor.csv", index=False)
    tracks.query("episode == 0").eval("x = x + 1").to_csv("today.csv", index=False)
    _, first_block = blocks(ROOT / "README.md")[0]
    printed = "".join(cli(*words[1:])[1] for words in commands(first_block))
    [shown] = re.findall(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    for excerpt in shown.split("[...]"):
        assert excerpt.strip() in printed


def test_the_pages_of_the_tasks(reader):
    assert reader("tasks.md")["env"].observation_space.shape == (18,)
    assert reader("gridworlds.md")["expert"].shape == (49, 8)
    assert icrl.load_constraint("runs/grid").inputs == ["row", "col"] and Path("irc.png").exists()


@pytest.mark.slow
def test_recordings(reader):
    log = drives().drop(columns="reported").assign(weather="dry")
    Path("drives").mkdir()
    log.to_csv("drives.csv.gz", index=False)
    log.assign(debug_code=0).to_csv("drives/monday.csv", index=False)
    rows = {"observations": np.eye(3), "actions": np.ones((3, 1)), "episode_lengths": [3]}
    assert len(reader("recordings.md", task="convoy:Convoy-v0", **rows)["demos"].episode_lengths) == 40
    assert {"drives.npz", "mine.npz", "runs"} <= {file.name for file in Path().iterdir()}


@pytest.mark.slow
def test_a_stored_run_is_searched_and_refined(reader):
    shutil.copytree(STORED / "run", "RUN")
    reader("explain.md")
    assert icrl.load_constraint("RUN2").inputs == ["temperature"] and Path("risk.png").exists()


@pytest.mark.slow
def test_the_rest_of_the_readme(reader):
    import convoy

    good = drives().query("reported == 0").drop(columns="reported")
    good.rename(columns={"drive": "episode", "accel": "action"}).to_csv("log.csv", index=False)
    Path("my_module.py").write_text("import gymnasium")
    gymnasium.register("MyEnv-v0", convoy.Convoy, max_episode_steps=100)
    assert reader("../README.md", slice(1, None))["env"].reset(seed=0)[0].shape == (3,)
    assert all(map(os.path.exists, ("point.mp4", "runs/study/report/report.html", "events.html")))


@pytest.mark.slow
def test_a_rule_from_logs_meets_a_simulator_and_a_shield(reader):
    import convoy  # noqa: F401

    Path("my_module.py").write_text("def controller(observation): return [2.0]")
    reader("logs.md")
    shutil.copytree("runs/tested", "runs/a")
    given = {"action": np.ones(1), "proposed": np.ones(1)}
    assert "shielded" in reader("shield.md", **given)["info"] and Path("onnx/shield.onnx").exists()


@pytest.mark.slow
def test_a_robots_run_is_transferred_resumed_and_followed(reader):
    icrl.train("blocked-ant", "uaicrl", out="RUN", overrides={"constraint.inputs": "x", "preset": "unguarded"})
    shutil.copytree("RUN", "runs/a")
    reader("transfer.md")
    reader("formats.md")
    reader("wandb.md")
    spaces = icrl.load_constraint("RUN").spaces
    rows = {"observations": np.zeros((2, spaces.observation_size)), "actions": np.zeros((2, 8))}
    assert reader("methods/uaicrl.md", **rows)["cost"].inputs == icrl.load_constraint("RUN3").inputs == ["x"]
    assert Path("runs/b/summary.json").exists() and Path("runs/point/wandb").is_dir()


@pytest.mark.slow
def test_a_simulator_in_minutes(reader):
    reader("simulators.md")
    assert icrl.load_constraint("runs/mixer").inputs == ["shaft_velocity"]


@pytest.mark.slow
def test_pucl_and_the_variants(reader):
    reader("methods/pucl.md")
    assert icrl.load_constraint("runs/ellipses").spaces.observation_names[:2] == ("x", "y")
    os.chdir("..")
    reader("methods/variants.md")
    assert icrl.load_constraint("runs/network").budget is not None and Path("runs/first/summary.json").exists()


@pytest.mark.slow
def test_your_own_task(reader):
    drives().query("reported == 0").drop(columns="reported").rename(columns={"drive": "episode"}).to_csv(
        "log.csv", index=False
    )
    demos = icrl.load_demos(STORED / "run" / "demos.npz")
    rows = {"observations": np.float32(demos.observations[:9]), "actions": np.float32(demos.actions[:9])}
    assert reader("your-task.md", run=STORED / "run", **rows)["cost"](**rows).shape == (9, 1)


@pytest.mark.slow
def test_studies_and_a_method_of_your_own(reader):
    import tram

    for file, policy in (("good.csv", tram.expert), ("bad.csv", lambda observation: [1.0])):
        icrl.make_expert("tram:Tram-v0", 10, file, policy=policy, keep_violations=True, progress=False)
    assert reader("generated-tasks.md")["generated"].true_inputs
    reader("studies.md")
    assert Path("runs/a/tensorboard").is_dir() and Path("runs/study/report/report.html").exists()
    reader("adding-a-method.md")
    assert Path("runs/hinge/constraint.safetensors").exists()
