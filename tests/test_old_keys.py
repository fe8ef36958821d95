"""Keys of earlier releases, and the one set of defaults that replaced them."""

import json
import shutil
import warnings

import pytest
import yaml
from conftest import STORED

import icrl
from icrl.runs.folder import read_settings
from icrl.settings import catalog
from icrl.settings.resolve import flatten, resolve
from icrl.settings.schema import SafeguardSettings

FIRST_CONFIG = yaml.safe_load((STORED / "run" / "config.yaml").read_text())


def test_inference_has_at_most_eight_switches_and_no_task_or_length_sets_one():
    assert sum(field.annotation is bool for field in SafeguardSettings.model_fields.values()) <= 8
    for task in catalog.names("task"):
        for steps in (100_000, 10**7):
            settings = resolve(task=task, method="meicrl", steps=steps)
            assert settings.safeguards == SafeguardSettings(), task
            assert settings.cloning == resolve(task=task, method="meicrl").cloning


def test_a_users_environment_has_the_same_safeguards(tiny_run):
    run = tiny_run(task="kiln:Kiln-v0", method="meicrl", demos=STORED / "run" / "demos.npz", steps=2000)
    assert read_settings(run.path).safeguards == SafeguardSettings(violating_share=0.1)


def test_a_renamed_key_acts_without_a_warning():
    old = {"mends": 2, "Safeguards": {"Survival": False, "restart-stuck": False, "imitate": True, "imitation_pull": 3}}
    with warnings.catch_warnings(action="error"):
        settings = resolve(overrides=old, task="point-obstacle")
    assert settings.refinements == 2 and settings.cloning.model_dump() == {"enabled": True, "coefficient": 3}
    assert not any(settings.termination.model_dump().values())
    with pytest.raises(icrl.InputError, match="set twice"):
        flatten({"safeguards.survival": True, "termination.enabled": False})


def test_every_key_of_the_first_release_is_taken_and_the_idle_ones_warn_once():
    with pytest.warns(icrl.InputWarning, match=r"no longer act.*safeguards\.corridor") as caught:
        settings = resolve(STORED / "run" / "config.yaml")
    assert len(caught) == 1 and settings.cloning.enabled == FIRST_CONFIG["safeguards"]["imitate"]
    with pytest.warns(icrl.InputWarning):  # it still asks for a network
        assert resolve(overrides={"safeguards.explore_share": 0.3}, task="point-obstacle").method == "meicrl"


def test_a_finished_run_opens_without_a_warning():
    with warnings.catch_warnings(action="error"):
        assert read_settings(STORED / "run").cloning.enabled


def test_a_study_with_old_keys_goes_on_and_warns_once(tmp_path, cli, no_pictures):
    study = shutil.copytree(STORED / "study", tmp_path / "study")
    plan = json.loads((study / "study.json").read_text())
    old = {"safeguards.survival": True, "safeguards.explore_share": 0.2}
    trial = next(one for one in plan["trials"] if (one["kind"], one["variant"]) == ("train", "whole"))
    trial["settings"] |= old
    (study / "study.json").write_text(json.dumps(plan))
    own = {key: value for key, value in trial["settings"].items() if key not in ("task", "method")}
    file = {"tasks": [trial["task"]], "seeds": [0, 1], "variants": {trial["variant"]: own}}
    (tmp_path / "again.yaml").write_text(yaml.safe_dump(file))
    before = (study / "runs" / "corridor_meicrl_whole_0" / "summary.json").read_bytes()
    status, _, error = cli("sweep", tmp_path / "again.yaml", "--out", study, "--workers", 0)
    assert status == 0 and error.count("no longer act") == 1, error
    assert (study / "runs" / "corridor_meicrl_whole_0" / "summary.json").read_bytes() == before
    assert (study / "runs" / "corridor_meicrl_whole_1" / "summary.json").exists()


def test_a_stored_run_of_the_paper_preset_keeps_the_settings_that_it_began_with(tmp_path):
    config = resolve(task="blocked-half-cheetah", preset="paper").model_dump(mode="json")
    newer = {"ppo": ("bootstrap_time_limits", "clip_costs"), "constraint": ("weights_seed", "kl_in_logs")}
    assert [config[part].pop(key) for part, keys in newer.items() for key in keys] == [False, False, 0, False]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    settings = resolve(inherited=read_settings(tmp_path).model_dump()).model_dump()
    assert [settings[part][key] for part, keys in newer.items() for key in keys] == [True, True, None, True]
