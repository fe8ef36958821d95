import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import icrl
from icrl.agents.budgeted import EpisodeCosts
from icrl.agents.multipliers import RelativeMultiplier
from icrl.api.reuse import inherited as inherited_from
from icrl.core.errors import InputError
from icrl.runs.folder import read_metrics, read_settings
from icrl.settings.resolve import resolve
from icrl.settings.safeguards import help_given
from icrl.settings.schema import MultiplierSettings

trained = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "budget_results.py"))["trained"]
BRIEF = {"steps": 12_000, "threads": 1, "progress": False, "overrides": {"eval_episodes": 2}}


def test_the_multiplier_alone_meets_a_budget_at_nearly_the_best_reward():
    (scores,) = trained([0.2])
    assert scores["cost"] == pytest.approx(0.2, abs=0.03) and scores["reward"] > 0.95 * 10 * np.sqrt(0.2)


def test_a_violation_rate_is_met():
    (scores,) = trained([0], violation_rate=0.1)
    assert scores["violation rate"] == pytest.approx(0.1, abs=0.03)


def test_dlpo_bounds_the_risk_from_the_start():
    """Under 0.25 spills an episode, all are in the costliest quarter, so the CVaR is four times the mean."""
    (scores,) = trained([0.6], agent="dlpo")
    assert scores["CVaR"] == pytest.approx(0.6, rel=0.1) and scores["cost"] == pytest.approx(0.15, rel=0.1)


@pytest.mark.parametrize("budget", [0.005, 50])
def test_a_relative_multiplier_falls_as_fast_as_it_rises_and_averages_bursts(budget):
    def after(*costs):
        multiplier = RelativeMultiplier(1, MultiplierSettings(initial=1, learning_rate=0.1, proportional=0))
        for cost in costs:
            multiplier.meet(torch.tensor([cost * budget]), torch.tensor([budget]))
        return multiplier.value.log().item()

    assert (after(2, 2, 2), after(0, 0, 0), after(*[5, 0, 0, 0, 0] * 4)) == pytest.approx((0.3, -0.3, 0), abs=1e-5)


def test_episode_costs_run_across_rollouts():
    episodes, ended = EpisodeCosts(1, 1, 0.5), torch.tensor([False, True, False]).view(3, 1, 1)
    episodes(torch.tensor([1.0, 2, 4]).view(3, 1, 1), ended)
    before, weights = episodes(torch.tensor([8.0, 4, 1]).view(3, 1, 1), ended)
    assert (before.flatten().tolist(), weights.flatten().tolist()) == ([4, 8, 0], [0.5, 0.25, 1])
    assert episodes.latest.flatten().tolist() == [2, 9]


@pytest.mark.parametrize(
    ("asked", "enforcement", "terminates"),
    [
        ({}, None, True),
        ({"multiplier.budget": 0}, None, True),
        ({"multiplier.budget": 0.2}, "multiplier", False),
        ({"multiplier.budget": 0.2, "termination.enabled": True}, None, True),
        ({"violation_rate": 0.1}, "multiplier", False),
        ({"enforcement": "Penalty"}, "penalty", False),
    ],
)
def test_what_is_asked_for_replaces_what_is_inherited_and_is_stored(asked, enforcement, terminates):
    for inherited in (None, resolve(task="point-obstacle").model_dump()):
        settings = resolve(None, asked, inherited, task="point-obstacle")
        assert (settings.enforcement, settings.termination.enabled) == (enforcement, terminates)
        assert resolve(overrides=settings.model_dump()) == settings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"violation_rate": 0.1, "enforcement": "termination"}, "only a multiplier"),
        ({"violation_rate": 5}, "less than 1"),
        ({"violation_rate": 0.1, "agent": "sb3-ppo"}, "cannot aim"),
        ({"enforcement": "multiplier", "method": "irc"}, "fixed penalty"),
        ({"enforcement": "penalty", "agent": "dlpo"}, "no cost critic"),
        ({"enforcement": "multiplier", "overrides": {"termination.enabled": True}}, "contradicts"),
    ],
)
def test_a_contradiction_is_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        icrl.train("point-obstacle", out=tmp_path / "run", **options)


@pytest.mark.parametrize("options", [{"enforcement": "penalty"}, {"violation_rate": 0.2, "agent": "dlpo"}])
def test_a_run_keeps_its_enforcement(options, tmp_path, no_pictures):
    run = icrl.train("point-obstacle", "oracle", out=tmp_path / "run", **options, **BRIEF)
    last = read_metrics(run.path)[-1]
    assert (last["multiplier"] is None) == ("enforcement" in options)
    assert icrl.evaluate(run, 2)["episodes"] == 2
    moved = resolve(inherited=inherited_from(run.path, "blocked-ant"), task="blocked-ant")
    assert moved.model_dump().items() >= options.items()
    assert (moved.multiplier.kind == "relative") == ("violation_rate" in options)


@pytest.mark.parametrize(
    ("asked", "rate"),
    [
        ({}, 0),
        ({"method": "uaicrl"}, 0),
        ({"violation_rate": 0.2}, 0.2),
        ({"method": "irc"}, None),
        ({"agent": "sb3-ppo"}, None),
        ({"preset": "paper"}, None),
        ({"multiplier.budget": 1}, None),
        ({"termination.enabled": True}, None),
    ],
)
def test_a_tasks_own_rate_gives_way_to_any_choice(asked, rate):
    settings = resolve(overrides=asked, task="noisy-half-cheetah")
    assert settings.violation_rate == rate and resolve(overrides=settings.model_dump()) == settings


def test_a_run_of_the_first_release_keeps_its_agent_on_a_task_whose_defaults_changed(stored_run, tmp_path):
    config = yaml.safe_load((stored_run / "config.yaml").read_text()) | {"task": "noisy-half-cheetah", "env": {}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    settings = read_settings(tmp_path)
    assert (settings.violation_rate, settings.enforcement, settings.ppo.angles) == (None, None, None)


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ({}, "our method"),
        ({"method": "vicrl"}, "safeguards"),
        ({"method": "vicrl", "preset": "paper"}, "none"),
        ({"method": "irc", "preset": "unguarded"}, "none"),
        ({"method": "meicrl", "preset": "paper", "safeguards.calibrate": True}, "safeguards"),
        ({"method": "oracle"}, "safeguards"),
        ({"method": "unconstrained"}, "none"),
    ],
)
def test_a_run_says_whether_it_had_help(asked, given):
    assert help_given(resolve(overrides=asked, task="blocked-half-cheetah")) == given
