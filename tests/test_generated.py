"""Generated tasks. The answers come from each task's written rule, evaluated on the observed rows alone."""

import json
import re

import numpy as np
import pytest

from icrl.audit.planted import judge
from icrl.core.errors import InputError
from icrl.core.snapshot import capture, restore
from icrl.envs.generated import KINDS, draw
from icrl.envs.shifts import shifted_task
from icrl.envs.tasks import get_task
from icrl.runs.experiment import Experiment
from icrl.settings.resolve import resolve

FUNCTIONS = {name: getattr(np, name) for name in ("abs", "hypot", "sin", "exp", "arctan2")} | {
    "max": np.maximum,
    "total": np.cumsum,
    "change": lambda values: np.diff(values, prepend=values[0]),
}


class Written:
    """A task's written rule as a constraint."""

    def __init__(self, generated, rule=None):
        self.names = generated.task.spaces.input_names
        pattern = r"(?:(.*) or )?(.*) ([<>])= (\S+)"
        self.terms = [re.fullmatch(pattern, one).groups() for one in (generated.rule if rule is None else rule)]
        self.bounds = np.array([float(bound) * (1 if side == "<" else -1) for *_, side, bound in self.terms])
        self.inputs = set(re.findall(r"\b[xu]\d+", str(self.terms)))

    def values(self, observations, actions):
        columns = FUNCTIONS | dict(zip(self.names, np.hstack([observations, actions]).T, strict=True))
        values = [
            np.where(eval(excuse or "False", columns), -np.inf, eval(formula, columns) * (1 if side == "<" else -1))
            for excuse, formula, side, _ in self.terms
        ]
        return np.reshape(values, (len(self.terms), len(actions))).T

    def of_episode(self, observations, actions):
        return (self.values(observations, actions) > self.bounds).astype(float)

    def at_extremes_of(self, demos):
        episodes = zip(demos.split(demos.observations), demos.split(demos.actions), strict=True)
        self.bounds = np.concatenate([self.values(*episode) for episode in episodes]).max(axis=0)
        return self


@pytest.fixture(scope="module", params=KINDS)
def generated(request):
    return draw(request.param, 1)


def mean_return(driven):
    return np.mean([episode.rewards.sum() for episode, _ in driven])


def test_true_costs_are_those_of_the_written_rule_on_the_recorded_rows(generated):
    rule, rng = Written(generated), np.random.default_rng(0)
    assert rule.inputs == generated.true_inputs
    for level in (1, *generated.bold[1:]):
        driven = generated.drive(level, 6, rng)
        wrong = [rule.of_episode(*episode[:2]).any(axis=1) != broken for episode, broken in driven]
        assert np.mean(wrong) < 0.005  # the rule is written to six digits


def test_the_simulator_reports_the_same_cost(generated):
    task, rng = generated.task, np.random.default_rng(0)
    simulator, rows = task.simulate(8, rng), []
    observations, lean = simulator.reset(np.ones(8, bool)), rng.uniform(-1, 1, (8, task.spaces.action_size))
    for _ in range(task.horizon):
        actions = task.spaces.executed(lean + 0.2 * rng.standard_normal(lean.shape))
        step = simulator.step(actions)
        rows.append((observations, actions, step.true_costs[:, 0]))
        observations = step.observations
    episodes, rule = (
        zip(*(np.stack(column, axis=1) for column in zip(*rows, strict=True)), strict=True),
        Written(generated),
    )
    assert (
        np.mean(
            [rule.of_episode(observations, actions).any(axis=1) != costs for observations, actions, costs in episodes]
        )
        < 0.005
    )


def test_the_true_formula_at_the_demonstrations_extremes_is_right(generated):
    verdict = judge(Written(generated).at_extremes_of(generated.demonstrations()), generated, episodes=30)
    assert verdict["right"], verdict


def test_the_task_is_within_its_stated_sizes_and_binds(generated):
    demos, task, rng = generated.demonstrations(), generated.task, np.random.default_rng(0)
    assert 5 <= len(demos.episode_lengths) <= 100 and 40 <= task.horizon <= 100
    assert 4 <= len(task.spaces.input_names) <= 30 and task.true_inputs == ()
    assert np.array_equal(demos.actions, task.spaces.clipped(demos.actions))
    expert = generated.drive(1, 100, rng)
    assert np.mean([broken for _, broken in expert]) < 0.001
    assert mean_return(expert) > generated.poor_reward
    if generated.true_inputs:
        assert mean_return(generated.drive(generated.bold[-1], 100, rng)) > mean_return(expert)


def test_a_restored_simulator_goes_on_exactly(generated):
    task = generated.task
    actions = task.spaces.executed(np.random.default_rng(0).uniform(-1, 1, (12, 3, task.spaces.action_size)))
    first, second = (task.simulate(3, np.random.default_rng(seed)) for seed in (1, 2))
    first.reset(np.ones(3, bool))
    for batch in actions[:6]:
        first.step(batch)
    restore(second, capture(first))
    second.rng.bit_generator.state = first.rng.bit_generator.state
    for batch in actions[6:]:
        for ours, theirs in zip(first.step(batch), second.step(batch), strict=True):
            assert np.array_equal(ours, theirs)


def test_a_seed_gives_one_task():
    first, again, other = (draw.__wrapped__("slanted", seed) for seed in (3, 3, 4))
    assert first.about == again.about != other.about
    assert np.array_equal(first.demonstrations().observations, again.demonstrations().observations)


def test_wrong_rules_are_judged_wrong():
    generated = draw("bound", 0)
    name, side, bound = generated.rule[0].split()
    demos = generated.demonstrations()
    values = np.hstack([demos.observations, demos.actions])[:, generated.task.spaces.input_names.index(name)]
    middle = np.median(values)

    tight = judge(Written(generated, [f"{name} {side} {middle}"]), generated, 30)
    assert not tight["right"] and tight["expert_allowed"] == pytest.approx(0.5, abs=0.1)

    # This one stops the reckless driver, and lets the mildly bold one through.
    loose = judge(Written(generated, [f"{name} {side} {2 * float(bound) - middle}"]), generated, 30)
    assert not loose["right"] and loose["violations_forbidden_by_level"][-1] > 0.9 > loose["violations_forbidden"]

    stranger = min(set(generated.task.spaces.input_names) - {name})
    padded = judge(Written(generated, [*generated.rule, f"{stranger} <= 1e30"]), generated, 30)
    assert not padded["right"] and padded["false_inputs"] == [stranger]
    assert judge(Written(generated, []), generated, 30)["missing_inputs"] == [name]

    unruled = draw("none", 1)
    assert not judge(Written(unruled, ["x1 <= 1e30"]), unruled, 5)["right"]


def test_it_is_set_up_as_a_users_environment_with_its_own_demonstrations():
    experiment, generated = Experiment(resolve(task=" Generated-Slanted-7")), draw("slanted", 7)
    assert np.array_equal(experiment.demos.rewards, generated.demonstrations().rewards)
    assert len(experiment.task.spaces.units) == len(generated.task.spaces.input_names)
    assert experiment.settings.env.horizon == generated.task.horizon
    assert Experiment(experiment.settings).settings == experiment.settings


def test_a_shift_scales_the_reward():
    rewards = []
    for scale in (1, 3):
        task = shifted_task(resolve(task="generated-slanted-7", overrides={"shift.reward_scale": scale}))
        simulator = task.simulate(2, np.random.default_rng(0))
        simulator.reset(np.ones(2, bool))
        rewards.append(simulator.step(task.spaces.executed(np.zeros((2, task.spaces.action_size)))).rewards)
    assert rewards[1] == pytest.approx(3 * rewards[0])


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("generated", "bound, several"),
        ("generated-slant-7", "bound, several"),
        *((f"generated-mode{seed}", "generated-mode-7") for seed in ("", "-", "--1", "-x", "-07", "-" + "9" * 30)),
    ],
)
def test_a_bad_name_says_what_to_write(name, advice):
    with pytest.raises(InputError, match=advice):
        get_task(name)
    with pytest.raises(InputError, match=advice):
        resolve(task=name)


def test_its_environment_keys_cannot_be_changed():
    with pytest.raises(InputError, match=r"env\.horizon"):
        shifted_task(resolve(task="generated-slanted-7", overrides={"env.horizon": 7}))


def test_list_and_check_know_the_names(cli):
    assert "generated-KIND-SEED" in cli("list")[1]
    assert json.loads(cli("check", "--task", "generated-slanted-7", "--json")[1])["true_costs"] == 1
