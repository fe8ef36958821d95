"""What the score is fitted on, and the fit itself."""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.rules.terms import Inequality, Term
from icrl.constraints.synthesis.context import SearchContext

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
known_tasks, fit_score = map(import_module, ("known_tasks", "fit_score"))


def test_the_written_tasks_have_limits_on_their_own_inputs_which_their_experts_keep():
    rng, plants = np.random.default_rng(0), known_tasks.written_plants()
    unsafe = [known_tasks.played(plant(), 1.0, 1, rng)[1][0] for plant in plants]
    assert [one.shape[1] for one in unsafe] == [len(plant.limits) for plant in plants]
    assert all(plant.truth <= {*plant.observation_names, *plant.action_names} for plant in plants)
    # As in the benchmark's stored tasks, an expert may slip in one episode of fifty.
    assert len(plants) > 100 and np.mean([one.any() for one in unsafe]) <= 0.02


def test_the_key_takes_the_true_bound_and_neither_a_loose_nor_a_tight_one():
    (plant,) = (one for one in known_tasks.written_plants() if one.__name__ == "PylonRacer")
    task = known_tasks.written_task(plant)
    key = known_tasks.AnswerKey(task, SearchContext(task.spaces, Knowledge(), {}))
    forbidden = [key.forbidden(Term(Inequality("attack_deg", True, bound))) for bound in (13.8, 20.0, 8.0)]
    assert [key.fits(one, [0]) for one in forbidden] == [True, False, False]


def test_the_conditional_logit_recovers_the_weights_that_made_its_choices():
    rng, true = np.random.default_rng(0), np.array([1.5, -0.7])
    figures = rng.normal(size=(2_000, 5, 2))
    chosen = (figures @ true + rng.gumbel(size=(2_000, 5))).argmax(1)
    found = fit_score.conditional_logit(list(zip(figures, np.eye(5)[chosen], strict=True)), ["a", "b"], "bad")
    assert list(found.values()) == pytest.approx(true, abs=0.12)
