import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icrl
from icrl.settings import catalog
from icrl.studies.plan import Trial, read_study
from icrl.studies.workers import TrialResources, gpu_names


@pytest.fixture
def planned(tmp_path):
    def read(text, **options):
        (tmp_path / "study.yaml").write_text(text)
        return read_study(str(tmp_path / "study.yaml"), **options).trials

    return read


def test_a_dry_run_lists_every_combination_and_writes_nothing(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "tasks: [point-obstacle]\nmethods: [irc, oracle]\nseeds: [3, 4]\nshifts: {rich: {reward_scale: 10}}"
    )
    status, out, _ = cli("sweep", tmp_path / "s.yaml", "--dry-run", "--out", tmp_path / "out", "--json")
    names = [f"point-obstacle_{row}_{seed}" for row in ("irc", "irc_rich", "oracle", "oracle_rich") for seed in (3, 4)]
    assert status == 0 and json.loads(out)["trials"] == dict.fromkeys(names, "waiting")
    assert not (tmp_path / "out").exists()


def test_a_constraint_is_transferred_and_a_baseline_trains_under_the_shift(planned):
    _, moved, _, baseline = planned(
        "tasks: [blocked-ant]\nmethods: [irc, oracle]\nseeds: [7]\nshifts: {a: {dynamics-noise: 0.1, mass: 2}}"
    )
    assert (moved.kind, moved.needs) == ("transfer", "blocked-ant_irc_7")
    assert (baseline.kind, baseline.needs) == ("train", None)
    assert moved.settings["noise"] == baseline.settings["noise"] == 0.1 and moved.settings["shift.mass"] == 2


def test_later_layers_win(planned):
    text = """
    tasks: [point-obstacle]
    settings: {steps: 1e5, ppo: {epochs: 2, clip: 0.1}, noise: 0.1}
    parts:
      - settings: {ppo.epochs: 3, ppo.clip: 0.3}
        variants: {v: {ppo.clip: 0.4}}
    """
    (trial,) = planned(text, overrides={"noise": 0.2})
    assert [trial.settings[key] for key in ("steps", "ppo.epochs", "ppo.clip", "noise")] == [100_000, 3, 0.4, 0.2]


def test_demonstrations_bring_their_own_expert(planned):
    expert, run = planned("tasks: [grid-1]\nseeds: [2]\ndemonstrations: 5\nsettings: {noise: 0.01}")
    assert (expert.name, expert.settings["noise"], run.needs) == ("grid-1_oracle_2", 0.01, "grid-1_oracle_2")


def test_a_study_as_people_type_it(planned):
    clean = planned("tasks: [grid-1, grid-2]\nmethods: [irc]\nseeds: [0, 1]")
    assert planned("# mine\n\nTasks: Grid-1; GRID-2\r\nMETHODS: IRC\nseeds: 0, 1, 1\nshifts:\n") == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methods: [irc]", "'tasks' is missing"),
        ("task: grid-1", "Did you mean 'tasks'"),
        ("tasks: [grid-9]", "unknown task 'grid-9'"),
        ("tasks: [grid-1]\nmethods: [meicr]", "Did you mean 'meicrl'"),
        ("tasks: [grid-1]\nseeds: 3", r"\[3\] for one seed"),
        ("tasks: [grid-1]\nseeds: []", "for 'seeds'"),
        ("tasks: [grid-1]\nsettings: {seed: 1}", "under `seeds`"),
        ("tasks: [grid-1]\nsettings: {ppo.epoch: 1}", "Did you mean 'ppo.epochs'"),
        ("tasks: [grid-1]\nshifts: {a: {reward_scale: -1}}", "for 'shift.reward_scale'"),
        ("tasks: [grid-1]\nshifts: [lure]", "name: {key: value}"),
        ("tasks: [grid-1]\nvariants: {off: {}}", "in quotes"),
        ("tasks: [grid-1]\nparts: [{settings: {noise: 0.1}}, {}]", "two trials are named"),
        ("tasks: [grid-1]\nexact: true\nshifts: {a: {}}", "no shifts"),
        (f"tasks: [grid-1, grid-2]\nseeds: {list(range(5001))}", "over the limit of 10,000"),
        ("tasks: !!python/object/apply:os.getcwd []", "constructor"),
    ],
    ids=range(15),
)
def test_a_bad_study_is_refused_with_its_cause(planned, text, message):
    with pytest.raises(icrl.InputError, match=message):
        planned(text)


@pytest.mark.parametrize("name", catalog.names("study"))
def test_each_packaged_trial_comes_after_the_one_that_it_needs(name):
    seen = {None}
    for trial in read_study(name).trials:
        assert trial.needs in seen
        seen.add(trial.name)
    assert len(seen) > 2


@given(st.lists(st.text(min_size=1), min_size=2, max_size=2, unique=True))
def test_any_two_names_get_two_plain_folders(variants):
    names = [Trial(kind="train", task="a/b", method="m", variant=one, seed=0, settings={}).name for one in variants]
    assert names[0].lower() != names[1].lower()
    assert all(name.replace("-", "").replace("_", "").replace(".", "").isalnum() and len(name) < 200 for name in names)


def test_workers_fit_the_cores_and_the_gpus(monkeypatch):
    assert [TrialResources(*needs).trials_that_fit(16, 2) for needs in ((1, 0), (3, 0), (1, 1), (1, 0.3), (32, 1))] == [
        16,
        5,
        2,
        6,
        1,
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    assert gpu_names(2) == ["5", "7"]
