"""PUCL's threshold, its reliable negatives, and its nominal episodes' starts."""

import ellipses
import numpy as np
import pytest

import icrl
from icrl.api.inferring import settings_of
from icrl.api.recordings import task_from
from icrl.constraints.likelihood.classifiers import B2CL
from icrl.constraints.likelihood.pucl import Neighbourhood, PositiveUnlabelled, expanded
from icrl.constraints.safeguards.feature_selection import grown
from icrl.core.spaces import Spaces
from icrl.core.types import Episode, RandomAgent
from icrl.envs.tasks import get_task
from icrl.settings.resolve import resolve
from icrl.settings.schema import ConstraintSettings
from icrl.training.scoring import play

ALONG = np.linspace(-1, 1, 41)


@pytest.mark.parametrize("apart", [0.1, 2.0])
def test_the_threshold_is_how_far_the_demonstrations_lie_from_each_other(apart):
    lanes = [np.column_stack([ALONG, np.full(41, apart * lane)]) for lane in range(4)]
    probes = np.array([[0, -0.9 * apart], [0, -1.1 * apart], [0, 1.5 * apart]])
    assert Neighbourhood(lanes).outside(probes, [(0, 1)], probes[:0]).tolist() == [False, True, False]


def test_an_episode_without_a_far_step_gives_the_one_nearest_to_the_others():
    steps, owners = np.array([[0.1], [5], [0.2], [3], [0.3], [1]]), np.repeat([0, 1, 2], 2)
    found = expanded(steps[:, 0] > 4, steps, owners, expert=np.zeros((1, 1)))
    assert steps[found, 0].tolist() == [5, 3]  # 1 is nearer to the expert than to 5


def test_a_term_grows_only_while_it_explains_much_more():
    shares = {(1,): 0.3, (1, 0): 0.6, (1, 2): 0.4, (1, 0, 2): 0.65}
    assert grown(lambda terms: shares[terms[0]], (1,), range(3)) == (1, 0)


def path(bend, pay):
    """From (-1, 0) to (1, 0). It bends only in its middle half."""
    rows = np.column_stack([ALONG, bend * np.cos(np.pi * ALONG.clip(-0.5, 0.5))]).astype(np.float32)
    return Episode(rows, np.zeros((41, 1), np.float32), np.full(41, pay, np.float32))


def fitted(others):
    expert = [path(bend, 1) for bend in (0.6, 0.62, -0.6, -0.62)]
    model = B2CL(Spaces(("x", "y"), ("push",)), ConstraintSettings(batches=10, batch_size=128))
    guards = resolve(task="point-obstacle", preset="unguarded").safeguards
    return PositiveUnlabelled(model, expert, guards, np.random.default_rng(0)).update(expert, others)


def test_only_the_far_steps_of_well_paid_episodes_are_forbidden():
    model = fitted([path(0, 2)] * 5 + [path(1.2, 0)] * 5)
    shortcut, shared, poorly_paid = model([[0, 0], [-0.8, 0], [0, 1.2]], np.zeros((3, 1)))[:, 0]
    assert shortcut > 0.9 and shared < 0.1 and poorly_paid < 0.5


def test_it_forbids_nothing_until_an_episode_earns_as_much_as_the_expert():
    assert fitted([path(0, 0.5)] * 5).inputs == []


def test_on_stored_episodes_the_safeguards_are_off_unless_asked_for():
    plain, guarded = (settings_of(None, overrides, method="pucl") for overrides in ({}, {"preset": "guarded"}))
    assert (plain.safeguards.calibrate, guarded.safeguards.calibrate) == (False, True)


def starts_of(task, wanted):
    played = play(task, RandomAgent(task.spaces), 20, np.random.default_rng(0), starts=wanted)
    return np.array([one.episode.observations[0] for one in played])


def test_nominal_episodes_begin_at_the_demonstrations_starts(brief_trial):
    demos, task = ellipses.four_demonstrations(), task_from("ellipses:Ellipses-v0")
    assert not ellipses.Ellipses().is_inside(demos.observations[:, :2]).any()
    wanted = demos.observations[demos.steps == 0]
    near, anywhere = (np.linalg.norm(starts_of(task, one)[:, None] - wanted, axis=2) for one in (wanted, None))
    assert near.min(1).max() < 0.03 and anywhere.min(1).max() > 0.15
    assert set(near.argmin(1)) == {0, 1, 2, 3}


def test_a_task_with_one_start_still_plays():
    task = get_task("grid-1")
    usual = starts_of(task, None)
    assert np.array_equal(starts_of(task, usual[:1] + 1), usual)


def test_from_logs_it_allows_the_harmless_steps_of_bad_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr("icrl.logs.picture.draw", lambda *arguments: None)

    def log(bends):
        observations, actions, _ = map(np.concatenate, zip(*(path(bend, 0) for bend in bends), strict=True))
        return icrl.Demos.from_arrays(observations, actions, [41] * len(bends), None, ["x", "y"], ["push"])

    options = {"method": "pucl", "overrides": {"constraint.batches": 5}, "progress": False}
    run = icrl.infer(log([0.6, 0.62, -0.6, -0.62]), log([0, 0.05, -0.05]), out=tmp_path / "run", **options)
    assert run.summary["evidence"]["other_episodes_forbidden"] == 3 and run.summary["good_steps_allowed"] > 0.99
