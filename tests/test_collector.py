import numpy as np
import pytest

from icrl.core.spaces import Spaces
from icrl.core.types import Episode, Step, Task
from icrl.settings.schema import Settings
from icrl.training.collector import Collector
from icrl.training.loop import budget
from icrl.training.scoring import ScoredEpisode, play, score


class Counter:
    """Counts steps, and pays the count. Simulation 0 ends at 3."""

    def __init__(self, task, size, rng, threads):
        self.size, self.rng, self.count = size, rng, np.zeros((size, 1))

    def reset(self, which):
        self.count[which] = 0
        return self.count.copy()

    def step(self, actions):
        self.count += 1
        terminated = (self.count[:, 0] == 3) & (np.arange(self.size) == 0)
        return Step(self.count.copy(), self.count[:, 0].copy(), self.count == 4, terminated)


class Loud:
    def sample(self, observations, rng):
        return np.full((len(observations), 1), 7.0)


TASK = Task(Spaces(("count",), ("a",)), 6, None, None, (), Counter)


def test_a_rollout_keeps_the_true_last_observation_and_both_forms_of_the_action():
    rollout = Collector(TASK, 2, 10, 9, np.random.default_rng(0), 1).collect(Loud()).rollout
    assert rollout.observations[:, 1, 0].tolist() == [0, 1, 2, 0, 1, 2, 3, 4, 5, 0]
    assert rollout.next_observations[:, 1, 0].tolist() == [1, 2, 3, 1, 2, 3, 4, 5, 6, 1]
    assert np.flatnonzero(rollout.ended[:, 1]).tolist() == [2, 8] and not rollout.terminated[:, 1].any()
    assert np.flatnonzero(rollout.terminated[:, 0]).tolist() == [2, 5, 8]
    assert (rollout.samples == 7).all() and (rollout.actions == 1).all()


def test_episodes_are_pieced_together_across_rollouts():
    collector = Collector(TASK, 2, 2, 99, np.random.default_rng(0), 1)
    for _ in range(5):
        collector.collect(Loud())
    assert sorted(episode.rewards.tolist() for episode in collector.recent) == [[1, 2, 3]] * 3 + [[1, 2, 3, 4, 5, 6]]


def test_played_episodes_are_scored_by_hand():
    scores = score(play(TASK, Loud(), 2, np.random.default_rng(0)))
    assert scores == {"reward": 13.5, "feasible_reward": 6, "violation_rate": 0.5, "episode_length": 4.5}


def test_feasible_reward_stops_before_the_first_violation_of_any_cost():
    episode = Episode(None, None, np.array([1.0, 2.0, 4.0, 8.0]))
    assert score([ScoredEpisode(episode, np.array([[0, 0], [0, 0], [0, 1], [0, 0]]))])["feasible_reward"] == 3


@pytest.mark.parametrize(("unit", "expected"), [("step", 2), ("episode", 0.004), ("discounted", 0.2)])
def test_budget_units(unit, expected):
    settings = Settings(task="any", ppo={"discount": 0.9}, multiplier={"budget": 2, "budget_unit": unit})
    amounts, steps = budget(settings, horizon=500, expert_cost=0.5)
    assert amounts / steps == pytest.approx([expected + 0.5])


def test_of_a_large_batch_only_some_simulations_are_followed():
    collector = Collector(TASK, 1024, 12, 10, np.random.default_rng(0), 1)
    collector.collect(Loud())
    finished = collector.log.take_finished()
    assert 256 <= len(finished) <= 2 * 256 + 2 and len(collector.recent) == 10
    assert {tuple(one.episode.rewards) for one in finished} == {(1, 2, 3), (1, 2, 3, 4, 5, 6)}


def test_an_abandoned_episode_is_scored_but_is_no_evidence():
    collector = Collector(TASK, 2, 2, 9, np.random.default_rng(0), 1)
    collector.collect(Loud())
    collector.restart(np.array([False, True]))
    assert [one.episode.rewards.tolist() for one in collector.log.take_finished()] == [[1, 2]] and not collector.recent
    assert collector.collect(Loud()).rollout.observations[:, 1, 0].tolist() == [0, 1]
