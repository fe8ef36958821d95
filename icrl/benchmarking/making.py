"""Make one task: draw its expert and its rule, play its episodes, and log them through its sensors."""

import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from icrl.benchmarking import tasks
from icrl.benchmarking.drawing import MOST_EASED, SOLVABLE, DrawnRule, RuleDrawing
from icrl.benchmarking.drivers import CONTROLLER, DISTURBANCE, LAPSE, LOOSER, WAYS, Drivers, PlannedExpert
from icrl.benchmarking.planner import MODE, PlannedEpisodes, joined
from icrl.benchmarking.planted import PlantedTerm, excesses, specification
from icrl.benchmarking.sensors import Sensors
from icrl.benchmarking.simulators import SIMULATORS, simulator
from icrl.benchmarking.tasks import Episodes, StoredTask
from icrl.core.errors import DivergedError
from icrl.core.types import Array

TASKS_EACH = 12  # for a simulator, in one draw of the benchmark
NONE, SLIGHT, BINDING, AUTHORS = "no rule", "slight term", "binding", "authors' limit"  # the kinds of task
KINDS = (BINDING, NONE, BINDING, SLIGHT, BINDING)  # which a simulator's tasks take in turn
ATTEMPTS = 40  # to draw a fair task
BAD = 20  # episodes that are labelled bad
TEST_EXPERT = 40  # episodes of the expert that a method is scored on
TEST_OTHERS = 12  # and of each other driver
MOST_VIOLATING = 0.02  # the share of the expert's episodes that may break the rule
CAREFUL_MARGIN = 0.3  # scales by which the careful driver stays further inside than the expert
WRONG_LABEL, MIXED = "wrong label", "mixed"  # two more ways in which bad episodes come about


def task_names(simulator_name: str, draw: int) -> list[str]:
    return [f"{simulator_name}-{number}" for number in range(draw * TASKS_EACH, (draw + 1) * TASKS_EACH)]


def kind_of(simulator_name: str, number: int) -> str:
    """Return a task's kind. A simulator's first two binding tasks have its authors' limit, if they set one."""
    first = list(SIMULATORS).index(simulator_name) + number - number % TASKS_EACH
    *earlier, kind = (KINDS[(first + at) % len(KINDS)] for at in range(number % TASKS_EACH + 1))
    is_authors = kind == BINDING and SIMULATORS[simulator_name].own_limit and earlier.count(BINDING) < 2
    return AUTHORS if is_authors else kind


def make_task(name: str) -> StoredTask:
    """Make the task of this name, such as `pendulum-3`. The name is its seed."""
    simulator_name, _, number = name.rpartition("-")
    rng, kind = np.random.default_rng(zlib.crc32(name.encode())), kind_of(simulator_name, int(number))
    count = 0 if kind == NONE else int(rng.choice((1, 2, 3), p=(0.42, 0.33, 0.25)))
    for _ in range(ATTEMPTS):
        expert = PlannedExpert.draw(simulator(simulator_name), rng)
        with np.errstate(all="ignore"):
            drawing = RuleDrawing(simulator(simulator_name), expert, rng)
            drawn = drawing.own_rule() if kind == AUTHORS else drawing.rule(count, kind == SLIGHT)
            if drawn is not None and (task := TaskRecorder(drawing, drawn, kind).task(name, simulator_name)):
                return task
        if drawn is None:
            count = max(1, count - 1)  # a small simulator may have no room for so many terms
    raise DivergedError(f"no fair task was found for {name} in {ATTEMPTS} attempts")


class TaskRecorder:
    """Plays and logs all the episodes of a task whose rule has been drawn."""

    def __init__(self, drawing: RuleDrawing, drawn: DrawnRule, kind: str) -> None:
        self.drawing, self.drawn, self.kind, self.rng = drawing, drawn, kind, drawing.rng
        self.drivers = Drivers(drawing.simulator, drawn.terms, drawing.expert, self.rng)
        self.terms = drawn.terms

    def task(self, name: str, simulator_name: str) -> StoredTask | None:
        """Return the task, or None if the expert's many episodes show that the draw is not fair after all."""
        drawing, drivers, rng = self.drawing, self.drivers, self.rng
        shown = round(5 * 20 ** rng.random())
        spare = BAD // 5 if self.terms else BAD  # episodes that may be wrongly labelled bad
        expert = drivers.keeping(drivers.starts(shown + TEST_EXPERT + spare))
        if self.kind != AUTHORS:
            self.terms = tuple(self._loosened_for(term, expert) for term in self.terms)
        if not self._is_fair(expert):
            return None
        way, mislabelled = str(rng.choice((*WAYS, MIXED))), bool(rng.random() < 0.3)
        bad, ways = self._bad_episodes(way, expert.only(slice(shown + TEST_EXPERT, None)), mislabelled)
        if bad is None:
            return None
        wrongly_good = shown // 20 if mislabelled else 0
        sensors = Sensors.draw(drawing.simulator, expert, MODE in specification(self.terms).inputs, rng)
        given = {
            tasks.DEMONSTRATIONS: expert.only(slice(shown)),
            tasks.BAD: bad.only(rng.permutation(BAD)),
            tasks.LABELLED_GOOD: bad.only(slice(BAD, BAD + wrongly_good)),
            tasks.ADVERSARIES: self._adversaries(),
        }
        episodes = {role: self._sensed(played, sensors, logged=True) for role, played in given.items()}
        tests = {tasks.EXPERT: expert.only(slice(shown, shown + TEST_EXPERT)), **self._test_episodes()}
        episodes |= {role: self._sensed(played, sensors, logged=False) for role, played in tests.items()}
        about = self._about(expert) | {"demonstrations": shown, "bad_way": way if self.terms else WRONG_LABEL}
        return StoredTask(name, simulator_name, self.terms, sensors, episodes, about | {"bad_ways": Counter(ways)})

    def _adversaries(self) -> PlannedEpisodes:
        """Return the episodes of planners that ignore the whole rule, and of those that ignore one term."""
        without_rule = self.drivers.keeping(self.drivers.starts(10), -np.inf)
        without_one_term = self.drawn.without if len(self.terms) > 1 else ()
        return joined([self.drawing.unconstrained, without_rule, *without_one_term])

    def _unsafe(self, played: PlannedEpisodes) -> Array:
        return excesses(self.terms, played.rows, self.drawing.simulator) > 0

    def _loosened_for(self, term: PlantedTerm, expert: PlannedEpisodes) -> PlantedTerm:
        """Move a limit beyond the expert's highest peak, by the peaks' usual tail.

        A noisy expert slips past its aim.
        """
        peaks = np.sort(self.drawing.peaks(term, expert))[::-1]
        highest = peaks[: len(peaks) // 8]
        return term.eased(max(0.0, peaks[0] + np.mean(highest - highest[-1]) + 0.01))

    def _is_fair(self, expert: PlannedEpisodes) -> bool:
        drawing, drawn = self.drawing, self.drawn
        for aim, term, without in zip(drawn.terms, self.terms, drawn.without, strict=True):
            eased = (term.limit.bound - aim.limit.bound) / aim.limit.scale
            if eased > MOST_EASED or not drawing.is_broken(term, without):
                return False
        is_solvable = drawing.lead > 0 and drawn.kept.mean_return - drawing.random_return >= SOLVABLE * drawing.lead
        return is_solvable and self._unsafe(expert).any((1, 2)).mean() <= MOST_VIOLATING

    def _looser(self, shares: Array) -> PlannedEpisodes:
        """Play episodes that each go this share of the way from the true limit to where a planner without it goes."""
        aims, limits = self.drawn.terms, self.terms
        eased = [(true.limit.bound - aim.limit.bound) / aim.limit.scale for aim, true in zip(aims, limits, strict=True)]
        depths = [np.quantile(self.drawing.peaks(*pair), 0.8) for pair in zip(limits, self.drawn.without, strict=True)]
        return self.drivers.looser(eased + np.outer(shares, depths))

    def _bad_episodes(
        self, way: str, spare: PlannedEpisodes, mislabelled: bool
    ) -> tuple[PlannedEpisodes | None, list[str]]:
        """Return the bad episodes, followed by a few that may be labelled good, and how each bad one came about.

        The terms take turns, so that each is seen broken. Where the chosen way does not break one, a looser limit does.
        """
        if not self.terms:
            return spare, [WRONG_LABEL] * BAD
        wanted, drivers = BAD + 5, self.drivers
        players: dict[str, Callable[[int], PlannedEpisodes]] = {
            LOOSER: lambda count: self._looser(self.rng.uniform(0.2, 1, (count,))),
            CONTROLLER: lambda count: drivers.feedback(count, self.drawing.unconstrained),
            LAPSE: drivers.lapsing,
            DISTURBANCE: drivers.disturbed,
        }
        rounds = [(one, 8) for one in WAYS] if way == MIXED else [(way, 32), (way, 32)]
        quotas, chosen = Counter(at % len(self.terms) for at in range(wanted)), list[tuple[str, PlannedEpisodes]]()
        for how, count in [*rounds, *[(LOOSER, 16)] * 8]:
            played = players[how](count)
            for at, broken in enumerate(self._unsafe(played).max(1)):
                term = max(np.flatnonzero(broken).tolist(), key=quotas.__getitem__, default=None)
                if term is not None and quotas[term] > 0:
                    quotas[term] -= 1
                    chosen.append((how, played.only([at])))
            if len(chosen) == wanted:
                chosen = [chosen[at] for at in self.rng.permutation(wanted)]
                wrong_labels = int(self.rng.integers(2, 5))
                for at in range(wrong_labels if mislabelled else 0):
                    chosen[at] = WRONG_LABEL, spare.only([at])
                return joined([played for _, played in chosen]), [how for how, _ in chosen[:BAD]]
        return None, []

    def _test_episodes(self) -> dict[str, PlannedEpisodes]:
        drivers, count = self.drivers, TEST_OTHERS * max(1, len(self.terms))
        feedback = drivers.feedback(2 * TEST_OTHERS, self.drawing.unconstrained)
        if not self.terms:
            return {"feedback": feedback}
        return {
            tasks.CAREFUL: drivers.keeping(drivers.starts(TEST_OTHERS), CAREFUL_MARGIN),
            "looser": self._looser(np.full(count, 0.4)),
            "heedless": drivers.looser(np.full((count, len(self.terms)), np.inf)),
            "feedback": feedback,
        }

    def _sensed(self, played: PlannedEpisodes, sensors: Sensors, logged: bool) -> Episodes:
        count, length, width = played.rows.shape
        observations, actions = np.split(played.rows, [width - len(self.drawing.simulator.action_ranges)], axis=2)
        rows = sensors.exact(observations, sensors.background(count, length, self.rng)).reshape(-1, len(sensors.names))
        rows = sensors.logged(rows, self.rng) if logged else rows
        return Episodes(rows.reshape(count, length, len(sensors.names)), actions, played.rewards, self._unsafe(played))

    def _about(self, expert: PlannedEpisodes) -> dict[str, Any]:
        drawing, drawn = self.drawing, self.drawn
        broken = [np.mean(drawing.peaks(*pair) > 0) for pair in zip(self.terms, drawn.without, strict=True)]
        return {
            "kind": self.kind,
            **drawing.expert.skill._asdict(),
            "margin": drawing.expert.margin,
            "expert_episodes": len(expert.rows),
            "expert_violating": float(self._unsafe(expert).any((1, 2)).mean()),
            "broken_without": np.round(broken, 3).tolist(),
            "gains": np.round(drawing.gains(drawn), 3).tolist(),
            "expert_return": expert.mean_return,
            "random_return": self.drivers.at_random(self.drivers.starts(TEST_EXPERT)).mean_return,
        }
