import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
from offline_wandb import of_kind, values
from studies import TINY, write_study

import icrl
from icrl.runs import names
from icrl.runs.folder import read_metrics
from icrl.runs.observer import RunObserver
from icrl.settings.resolve import resolve

pytest.importorskip("wandb")
BRIEF = [f"--set={key}={value}" for key, value in TINY.items()]


@pytest.fixture(autouse=True)
def closed_port(tmp_path, monkeypatch):
    """W&B's address in every test, and its files kept out of the user's home."""
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for kind in ("CONFIG", "DATA", "CACHE"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "wandb-home"))
    with socket.socket() as bound:  # which never listens
        bound.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{bound.getsockname()[1]}")
        yield


def test_an_offline_study_holds_the_whole_record_of_a_resumed_run(tmp_path, monkeypatch):
    settings = TINY | {"steps": 20_000, "agent": "dlpo", "safeguards.select_inputs": False, "wandb.project": "Mine"}
    study, run = (
        write_study(tmp_path, tasks=["point-obstacle"], settings=settings),
        tmp_path / "out/runs/point-obstacle_meicrl_0",
    )
    between = RunObserver.between_updates

    def stop_in_the_second_round(self, loop, round_over):
        between(self, loop, round_over)
        if loop.round == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunObserver, "between_updates", stop_in_the_second_round)
        icrl.sweep(study, tmp_path / "out", workers=0, wandb="offline", progress=False)
    first_id = of_kind(run, "run")[0].run_id
    assert icrl.sweep(study, tmp_path / "out", workers=0, wandb="offline")["failed"] == 0

    about = of_kind(run, "run")[0]
    assert (about.run_id, about.project, about.run_group) == (first_id, "Mine", "study")
    assert values(about.config.update)["ppo"]["envs"] == 16
    *history, media = (values(record.item) for record in of_kind(run, "history"))
    rows = read_metrics(run)
    rows.remove(next(row for row in rows if row["kind"] == "resume"))
    assert len(history) == len(rows) > 30
    for sent, row in zip(history, rows, strict=True):
        numbers = {key.rpartition("/")[2]: value for key, value in sent.items()}
        for key in row.keys() - {"format_version", "kind", "inputs"}:
            assert numbers.get(key) == (row[key][0] if isinstance(row[key], list) else row[key])
    axes = {metric.glob_name: metric.step_metric for metric in of_kind(run, "metric")}
    assert (axes["safety/*"], axes["inference/*"]) == ("env_steps", "round")
    logged = {key.partition(".")[0] for key in media}
    assert logged >= {*names.PICTURES.values(), *names.EPISODE_COSTS.values(), names.VIDEO, names.AUDIT}
    summary = {key: value for record in of_kind(run, "summary") for key, value in values(record.update).items()}
    assert summary["final/feasible_reward"] == json.loads((run / "summary.json").read_text())["feasible_reward"]
    (artifact,) = (one for one in of_kind(run, "artifact") if one.type == "constraint")
    assert [entry.path for entry in artifact.manifest.contents] == ["constraint.safetensors"]


@pytest.mark.slow
def test_with_a_closed_port_training_finishes_and_says_so_once(cli, tmp_path, monkeypatch, no_pictures):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    status, _, error = cli(
        "train",
        "--task",
        "point-obstacle",
        "--method",
        "meicrl",
        *BRIEF,
        "--wandb",
        "online",
        "--out",
        tmp_path / "run",
    )
    assert status == 0 and (tmp_path / "run" / "summary.json").exists()
    assert error.count("W&B failed") == 1 and "icrl wandb upload" in error


def test_without_an_account_a_study_says_so_once_and_goes_on(cli, tmp_path, monkeypatch, no_pictures):
    monkeypatch.setenv("NETRC", str(tmp_path / "none"))
    study = write_study(tmp_path, tasks=["point-obstacle"], methods=["oracle"], seeds=[0, 1], settings=TINY)
    status, _, error = cli("sweep", study, "--out", tmp_path / "out", "--workers", 0, "--wandb", "online")
    assert status == 0 and error.count("W&B failed") == 1
    status, _, error = cli("wandb", "upload", tmp_path / "out")
    assert status == 1 and "0 of 2 runs were sent" in error


def test_it_is_off_unless_asked_for(tiny_run, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert not list(tiny_run(method="oracle").path.glob("*wandb*"))


def test_several_costs_each_get_a_name():
    row = {"format_version": 1, "kind": "update", "env_steps": 5, "round": 1, "cost": [0.1, 0.2], "reward": None}
    assert names.grouped(row) == {"env_steps": 5, "round": 1, "safety/cost": 0.1, "safety/cost_2": 0.2}


def test_the_dashboard_is_saved_with_a_panel_for_each_metric(monkeypatch):
    saved = []

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            variables = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("variables") or {}
            saved.extend([variables] * ("spec" in variables))
            viewer = {"id": "1", "entity": "us", "username": "us", "teams": {"edges": []}}
            data = (
                {"upsertView": {"view": {"id": "1", "name": variables.get("name")}}}
                if "spec" in variables
                else {"viewer": viewer}
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        process = subprocess.run(
            [sys.executable, "-m", "icrl", "wandb", "dashboard", "--entity", "us"],
            capture_output=True,
            text=True,
            timeout=120,
        )
        server.shutdown()
    assert process.returncode == 0 and "/us/icrl" in process.stdout, process.stderr
    wanted = ["reward/feasible_reward", "safety/violation_rate", "inference/out_earning", names.VIDEO, names.AUDIT]
    assert all(name in saved[0]["spec"] for name in wanted)


def test_the_example_sweep_gives_a_config_that_train_takes(tmp_path):
    sweep = yaml.safe_load((Path(__file__).parents[1] / "examples" / "wandb-sweep.yaml").read_text())
    chosen = {key: spec.get("value") or spec["values"][-1] for key, spec in sweep["parameters"].items()}
    (tmp_path / "args.json").write_text(json.dumps(chosen))
    settings = resolve(tmp_path / "args.json")
    assert (settings.method, settings.ppo.learning_rate, settings.seed) == ("vicrl", 0.003, 2)


def test_a_ray_trial_gets_the_stored_key_and_no_local_socket(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    from icrl.studies.ray_pool import wandb_account

    (tmp_path / "netrc").write_text(f"machine wandb.invalid login user password {'k' * 40}\n")
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    kept = {"WANDB_BASE_URL": "https://wandb.invalid", "WANDB_PROJECT": "mine"}
    for name, value in (kept | {"NETRC": str(tmp_path / "netrc"), "WANDB_SERVICE": "3-1-unix-/tmp/s"}).items():
        monkeypatch.setenv(name, value)
    assert wandb_account() == kept | {"WANDB_API_KEY": "k" * 40}
