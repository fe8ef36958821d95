import runpy
from pathlib import Path

import pytest

from icrl.core.errors import InputError
from icrl.runs.folder import read_settings
from icrl.settings import catalog
from icrl.settings.resolve import keys, resolve
from icrl.settings.schema import SafeguardSettings
from icrl.settings.yaml_input import parse_assignments

CLEAN = "task: point-obstacle\nsteps: 50000\nppo:\n  learning_rate: 0.0005\n"


def from_file(tmp_path, content, **flags):
    (tmp_path / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve(tmp_path / "c.yaml", **flags)


def test_later_layers_win(tmp_path):
    content = "seed: 1\nppo: {epochs: 7, clip: 0.3}\n"
    settings = from_file(tmp_path, content, overrides={"ppo.clip": 0.4, "seed": 2}, task="point-obstacle", seed=3)
    assert (settings.ppo.discount, settings.ppo.epochs, settings.ppo.clip, settings.seed) == (0.9, 7, 0.4, 3)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# My run\n\n---\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.upper(),
        "task: point-obstacle\nsteps: 5e4\nppo.learning-rate: 5e-4\n",
    ],
)
def test_a_config_as_people_type_it_reads_like_a_clean_one(tmp_path, content):
    assert from_file(tmp_path, content) == from_file(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ppo: {epocs: 3}", "Did you mean 'ppo.epochs'"),
        ("ppo: 3", "is a section"),
        ("ppo: {clip: -1}", "bad value -1 for 'ppo.clip'"),
        ("ppo: {clip: .nan}", "ppo.clip"),
        ("steps: true", "'steps'"),
        ("steps: 10", "less than one rollout"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is set twice"),
        ("ppo:\n\tclip: 1", "line 2"),
        ("- a", "key: value"),
        ("seed: " + "[" * 5000, "nested over 8"),
        ("seed: &a 1\nsteps: *a", "aliases"),
        ("seed: !!python/object/apply:os.getpid []", "constructor"),
        ("#" * 70_000, "larger than the limit"),
        ("format_version: 99", "Upgrade icrl"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_config_names_its_fault(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, content, task="point-obstacle")


def test_assignments_take_yaml_values():
    assert parse_assignments(["a=[1, 2]", "b=null", "c=false"]) == {"a": [1, 2], "b": None, "c": False}


def test_the_paper_preset_has_the_published_values_and_no_safeguard():
    settings = resolve(task="blocked-half-cheetah", preset="paper")
    assert (settings.ppo.envs, settings.ppo.rollout_steps, settings.constraint.hidden) == (5, 2048, (20,))
    assert not any(value is True for value in settings.safeguards.model_dump().values())


@pytest.mark.parametrize("task", catalog.names("task"))
def test_every_method_resolves_on_every_task(task):
    assert [resolve(task=task, method=method).method for method in catalog.names("method")] == catalog.names("method")


@pytest.mark.parametrize("task", catalog.entry("preset", "paper")["tasks"])
def test_the_paper_preset_leaves_none_of_our_tuning(task):
    preset, plain = resolve(task=task, preset="paper"), resolve(task="blocked-half-cheetah", preset="paper")
    assert (preset.ppo.envs, preset.ppo.discount, preset.ppo.alive_bonus) == (plain.ppo.envs, 0.99, 0)
    assert {resolve(task=task, method=name, preset="paper").ppo.envs for name in catalog.names("method")} == {5}


def test_a_noisy_task_and_a_method_each_add_their_published_values():
    settings = resolve(task="noisy-half-cheetah", method="vicrl", preset="paper")
    assert (settings.rounds.count, settings.rounds.episodes) == (50, 10)
    constraint = settings.constraint
    assert (constraint.cost_mode, constraint.learning_rate, constraint.prior) == ("sample", 0.005, (9, 1))


def test_inference_has_at_most_eight_switches_and_no_task_or_length_sets_one():
    assert sum(field.annotation is bool for field in SafeguardSettings.model_fields.values()) <= 8
    for task in catalog.names("task"):
        for steps in (100_000, 10**7):
            settings = resolve(task=task, method="meicrl", steps=steps)
            assert settings.safeguards == SafeguardSettings(), task
            assert settings.cloning == resolve(task=task, method="meicrl").cloning


def test_a_users_environment_has_the_same_safeguards(tiny_run, stored_run):
    run = tiny_run(task="kiln:Kiln-v0", method="meicrl", demos=stored_run / "demos.npz", steps=2000)
    assert read_settings(run.path).safeguards == SafeguardSettings(violating_share=0.1)


def test_the_manual_lists_every_setting_as_it_is(capsys):
    root = Path(__file__).parents[1]
    runpy.run_path(str(root / "scripts" / "settings_page.py"), run_name="__main__")
    page = (root / "docs" / "settings.md").read_text(encoding="utf-8")
    assert page == capsys.readouterr().out
    assert [key for key in keys() if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("flags", "overlap"),
    [
        ({}, True),
        ({"steps": 3_000_000}, False),
        ({"preset": "paper"}, False),
        ({"task": "noisy-half-cheetah", "steps": 6_000_000}, False),
        ({"overrides": {"ppo.overlap": False}}, False),
        ({"method": "meicrl"}, False),
        ({"method": "meicrl", "cloning.enabled": True}, True),
    ],
)
def test_long_settings_apply_only_to_a_long_run_of_their_own_task(flags, overlap):
    assert resolve(**{"task": "blocked-half-cheetah"} | flags).ppo.overlap == overlap
