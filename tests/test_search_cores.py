"""The rule search on several cores finds what it finds on one, whatever becomes of its processes."""

import json
import os
import signal
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tank  # noqa: F401 - it registers the environment
from conftest import STORED

import icrl
from icrl.constraints.rules.knowledge import Knowledge
from icrl.constraints.synthesis.context import SearchContext
from icrl.constraints.synthesis.evidence import LabelledEpisodes
from icrl.core.errors import Interrupted
from icrl.core.parallel import in_team, is_helper, side_by_side, team_map
from icrl.core.processes import CAN_FORK
from icrl.core.spaces import Spaces
from icrl.core.types import Episode
from icrl.logs.searches import LogSearch
from icrl.runs.experiment import Experiment
from icrl.runs.folder import Supplied
from icrl.runs.observer import RunObserver
from icrl.search.attacks import AttackPlan
from icrl.settings.resolve import resolve

pytestmark = pytest.mark.skipif(not CAN_FORK, reason="without a fork, all work is serial")

DEMOS = STORED.parent / "v1-rule" / "run" / "demos.npz"
HERE = os.getpid()


def children():
    return {pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()}


def shared(function, folder):
    """A map of two items, which wait for each other and so need two processes."""

    def meeting(item):
        (folder / str(item)).touch()
        while not (folder / str(1 - item)).exists():
            time.sleep(0.001)
        return function(item)

    return team_map(meeting, [0, 1])


def test_a_team_shares_out_each_map_and_every_member_learns_all_results(tmp_path):
    def work():
        pids = shared(lambda item: os.getpid(), tmp_path)
        squares = team_map(lambda item: sum(team_map(abs, [-item] * item)), range(50))
        return pids, team_map(lambda item: item + sum(squares), range(500))

    before, (pids, sums) = children(), in_team(3, work)
    assert len(set(pids)) == 2 and sums == [item + 40_425 for item in range(500)] and children() <= before


def test_a_lost_helpers_item_is_made_up_and_an_error_arrives_as_itself(tmp_path):
    assert in_team(2, lambda: shared(lambda item: item if os.getpid() == HERE else os._exit(1), tmp_path)) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        in_team(2, lambda: team_map(lambda item: 1 / item, range(-20, 20)))


def test_without_a_fork_a_team_is_this_process(monkeypatch):
    monkeypatch.setattr("icrl.core.parallel.CAN_FORK", False)
    monkeypatch.delattr("os.fork")
    assert in_team(2, lambda: team_map(lambda item: (item, is_helper()), "ab")) == [("a", False), ("b", False)]


def test_calls_side_by_side_may_fail_and_an_interruption_leaves_no_process():
    def interrupt():
        raise KeyboardInterrupt

    before = children()
    assert side_by_side([lambda: 1 / 0, lambda: "done", lambda: os._exit(1)], lambda: None) == [None, "done", None]
    with pytest.raises(KeyboardInterrupt):
        side_by_side([partial(time.sleep, 600)] * 2, interrupt)
    assert children() <= before


@pytest.mark.parametrize("has_bad", [True, False])
def test_a_log_gives_the_same_candidates_on_any_number_of_cores(brief_search, has_bad):
    rng, spaces, stages = np.random.default_rng(0), Spaces(("x", "y"), ("u",)), []

    def episodes(limit):
        rows = rng.uniform(-1, 1, (20, 60, 3))
        rows[..., 0] = np.minimum(2 * rows[..., 0], limit) - rows[..., 1] / 2
        return [Episode(own[:, :2], own[:, 2:], np.zeros(60)) for own in rows]

    evidence = LabelledEpisodes(episodes(1.0), episodes(1.5) * has_bad)
    searches = (
        LogSearch(SearchContext(spaces, Knowledge(), {}), 0, lambda: stages.append(1), threads) for threads in (1, 3)
    )
    with np.errstate(all="ignore"):
        one, three = (own.from_bad(*evidence) if has_bad else own.from_good(evidence.good) for own in searches)
    assert one.candidates == three.candidates and len(one.candidates) > 2 and len(stages) == 4


@pytest.fixture
def short_attacks(monkeypatch, brief_search):
    """In the simulator, which counts as fast however busy the machine is."""
    for name, value in {
        "step_budget.ATTACK_STEPS": 5_000,
        "attack_runner.ATTACK_STEPS": 5_000,
        "attack_runner.SLOWEST_FORKED": 0,
    }.items():
        monkeypatch.setattr(f"icrl.search.{name}", value)


def test_a_search_is_the_same_on_two_cores_also_if_stopped_within_a_group(
    tmp_path, monkeypatch, no_pictures, short_attacks
):
    def rounds(run):
        rows = map(json.loads, (run.path / "metrics.jsonl").read_text().splitlines())
        return [row | {"seconds": 0} for row in rows if row["kind"] == "round"]

    search = partial(icrl.train, "tank:Tank-v0", demos=DEMOS, steps=60_000, rule_only=True, progress=False)
    one, going_on, waiting = search(out=tmp_path / "one", threads=1), RunObserver.between_updates, []

    def stopping(monitor, loop, round_over):
        waiting.append(len(loop.inference.runner._finished))
        monitor._signals = [signal.SIGINT] * (round_over and loop.round == 1)
        going_on(monitor, loop, round_over)

    monkeypatch.setattr(RunObserver, "between_updates", stopping)
    with pytest.raises(Interrupted):
        search(out=tmp_path / "two", threads=2)
    assert waiting.pop() == 2
    two = icrl.resume(tmp_path / "two", progress=False)
    assert waiting.count(1) == 2  # the other free attacks ran side by side again, and so did those on the rule
    assert two.summary | {"train_seconds": 0} == one.summary | {"train_seconds": 0} and rounds(two) == rounds(one)


class Tank(gymnasium.Wrapper):
    """It reports no cost. Once a file exists, its steps call `act`, which may give one."""

    def __init__(self, file, act):
        super().__init__(gymnasium.make("Tank-v0"))
        self.file, self.act, self.is_armed = file, act, False

    def reset(self, *, seed=None, options=None):
        self.is_armed = self.file.exists()
        return self.env.reset(seed=seed)

    def step(self, action):
        return *self.env.step(action)[:4], self.act(self.file) if self.is_armed else {}


def armed_search(tmp_path, act, threads=2):
    """It has played its clone, and is about to attack."""
    settings = resolve(task="tank:Tank-v0", overrides={"steps": 60_000, "threads": threads, "env.timeout": 1})
    make = partial(Tank, tmp_path / f"armed-{threads}", act)
    search = Experiment(settings, Supplied(make), icrl.load_demos(DEMOS)).family.rule_search()
    search._play_clone()
    (tmp_path / f"armed-{threads}").touch()
    return search


def hang_once(file):
    with suppress(FileNotFoundError):
        file.unlink()
        time.sleep(600)
    return {}


def test_an_attack_that_hangs_is_made_again_exactly(tmp_path, monkeypatch, short_attacks):
    monkeypatch.setattr("icrl.search.attack_runner.HANG_SECONDS", 0)
    hanging, sound = armed_search(tmp_path, hang_once), armed_search(tmp_path, lambda file: {}, threads=1)
    with pytest.warns(icrl.InputWarning, match="made again"):
        assert [hanging.step()[0] for _ in range(2)] == [sound.step()[0] for _ in range(2)]
    assert hanging.runner.steps_taken == sound.runner.steps_taken


@pytest.mark.filterwarnings("ignore:An experiment failed")
def test_an_environments_fault_keeps_its_message(tmp_path, short_attacks):
    with pytest.raises(icrl.DivergedError, match=r"info\['cost'\] is 'high'"):
        armed_search(tmp_path, lambda file: {"cost": "high"}).step()


def test_a_true_cost_that_only_an_attack_has_met_is_known_to_the_run(tmp_path, short_attacks):
    search = armed_search(tmp_path, lambda file: {"cost": 1.0})
    assert not search.runner.task.has_true_cost
    search.step()
    assert search.runner.task.has_true_cost


def test_an_environment_that_exists_only_once_stays_in_this_process(tmp_path, monkeypatch, short_attacks):
    env = gymnasium.vector.SyncVectorEnv([partial(gymnasium.make, "Tank-v0")] * 4)
    settings = resolve(task="tank:Tank-v0", overrides={"steps": 60_000, "threads": 2})
    search = Experiment(settings, Supplied(env), icrl.load_demos(DEMOS)).family.rule_search()
    monkeypatch.delattr("os.fork")
    search.step()
    assert search.plan == AttackPlan("need", start="random")
