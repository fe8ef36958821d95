"""Choose a rule, attack it, and choose again from what the attack found, until a rule survives."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from icrl.constraints.rules.avoidance import or_avoided
from icrl.constraints.rules.candidates import Candidate
from icrl.constraints.rules.estimator import RuleEstimator
from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.returns import ExpertReturn, Mean
from icrl.constraints.rules.rule import Rule
from icrl.constraints.rules.selection import DOUBTFUL, EMPTY, NO_RULE, Ranked, Selection
from icrl.constraints.rules.terms import Term
from icrl.constraints.safeguards.reward_estimate import with_estimated_rewards
from icrl.core.types import Array, Episode, Metrics, packed, step_count, unpacked
from icrl.search.allowance import CONFIRMATIONS
from icrl.search.laboratory import SNAPSHOTS, Laboratory
from icrl.search.rule_tests import NO_SEARCH, Outcome, judged, loophole_report
from icrl.search.trials import FREE, RULED, Plan, Trial, attacks_on, livable

MOST_RIVALS = 2  # that are attacked
MAX_EXPERT_STEPS = 100_000  # in whole episodes, taken evenly


class RuleSearch:
    """Its state changes only between experiments, so a run that is stopped loses at most one."""

    remembered = ("estimator", "rule", "findings", "_stored")

    def __init__(
        self,
        lab: Laboratory,
        estimator: RuleEstimator,
        expert: Sequence[Episode],
        held_out: Sequence[Episode] = (),
        earlier: Sequence[Term] | None = None,
        most_refinements: float = np.inf,
    ) -> None:
        """An `earlier` rule is attacked first, and may be replaced so many times."""
        self.lab, self.estimator, self._held_out, self._most_refinements = lab, estimator, held_out, most_refinements
        self._stride = 1 + step_count(expert) // MAX_EXPERT_STEPS
        self._shown, self._earlier = expert[:: self._stride], earlier
        self.rule, self.findings = Rule(lab.task.spaces), Metrics()
        self.trials: list[Trial] = []
        self.ties: list[Ranked] = []  # once it has ended: the rule, and then its rivals
        self.plan: Plan | None = self._opening()
        self._cloned: list[Episode] = []
        self._random: list[Episode] = []
        self._explored: list[Episode] = []  # by adversaries that started at random, without a rule
        self._tempting: tuple[int, Candidate | None] = -1, None  # with so many of those

    @property
    def _stored(self) -> list[Any]:
        trials = [[trial.plan.stored(), *trial.gain, trial.broken] for trial in self.trials]
        sets = [
            packed(episodes * bool(self.plan))
            for episodes in (self._cloned, self._random, self._explored, self.lab.played)
        ]
        return [trials, self.plan and self.plan.stored(), sets, self.lab.steps_taken, self.lab.loudness]

    @_stored.setter
    def _stored(self, stored: list[Any]) -> None:
        trials, plan, sets, self.lab.steps_taken, self.lab.loudness = stored
        self.trials = [Trial(Plan.restored(one), Mean(*gain), broken) for one, *gain, broken in trials]
        self.plan = plan and Plan.restored(plan)
        self._cloned, self._random, self._explored, self.lab.played = map(unpacked, sets)

    @cached_property
    def expert(self) -> Sequence[Episode]:
        if not np.isnan(self._shown[0].rewards[0]) or not self._cloned:
            return self._shown
        return with_estimated_rewards(self.lab.task, self._shown, [*self._cloned, *self._random], self.lab.seed)

    @cached_property
    def baseline(self) -> ExpertReturn:
        return ExpertReturn(self.expert, self._cloned, self._random)

    def step(self, watch: Callable[[], None] = lambda: None) -> tuple[Metrics, list[Episode]]:
        """Carry out the plan, and make the next. Gives what came of it, and the adversary's episodes."""
        lab, plan = self.lab, self.plan
        assert plan is not None
        if not self.trials and not lab.has_room(2, plan.in_model, with_clone=not self._cloned):
            lab.steps_taken *= bool(self._cloned)
            self.plan, self.rule = None, self.estimator.rule(self._earlier or (), self.expert)
            self.findings = judged(None, self.rule) | ({} if self._earlier is None else {"searches": [NO_SEARCH]})
            return {"inputs": self.rule.inputs}, []
        if not self._cloned:
            self._cloned, self._random = lab.cloned(), lab.at_random()
            lab.set_noise(self._cloned, self.baseline.lead)
        adversarial = self.estimator.counterexamples.of_best_policy() if plan.start == "adversarial" else []
        kinds = [(one.in_model, one.test == "scout") for one in (plan, *(trial.plan for trial in self.trials))]
        parts = lab.attack(kinds.count(kinds[0]) - 1, plan, self.baseline, adversarial, watch)
        selves = parts[:-1]
        gains = [self.baseline.gains(*part) for part in parts]
        final, attacked = selves[0].episodes, self.estimator.rule(plan.terms, self.expert)
        broken = np.concatenate([attacked.of_episode(*episode[:2]).any(1) for episode in final])
        self.trials.append(trial := Trial(plan, Mean.of(gains[0]), float(broken.mean())))
        self.estimator.counterexamples.add(
            [episode for part in parts for episode in part.episodes],
            np.concatenate(gains),
            np.concatenate([part.seeds for part in parts]),
            np.repeat([*range(len(selves)), -1], [len(part.episodes) for part in parts]),
        )
        if plan.is_exploring:
            self._explored += [episode for part in selves[: len(SNAPSHOTS)] for episode in part.episodes]
        with np.errstate(all="ignore"):  # a formula may have no value, and an input no spread
            self.plan = self._opening() or self._next(final, gains[0])
        figures = {"test": plan.test, "in_model": plan.in_model, "attacked": str(attacked), "gain": trial.gain.value}
        return figures | self.estimator.metrics | {"inputs": self.rule.inputs, "rule": str(self.rule)}, final

    def _places(self) -> list[bool]:
        """Where an adversary may train next, the cheapest first: True for the fitted model, False for the simulator."""
        lab, modelled = self.lab, sum(trial.plan.in_model for trial in self.trials)
        spent = self._is_misled or modelled >= CONFIRMATIONS or self._earlier is not None
        in_simulator = lab.has_room(1) if self.trials else lab.has_room(2, with_clone=True)
        return [True, False] if lab.has_model and not (spent and in_simulator) else [False]

    def _tried(self, test: str, in_model: bool) -> list[str]:
        return [trial.plan.start for trial in self.trials if (trial.plan.test, trial.plan.in_model) == (test, in_model)]

    @property
    def _is_misled(self) -> bool:
        """Whether an adversary that began as the clone, and trained freely in the model, is far worse for it."""
        free = (trial for trial in self.trials if trial.plan.in_model and not trial.plan.terms)
        return any(not (trial.plan.is_exploring or trial.is_competent(self.baseline.lead)) for trial in free)

    def _opening(self) -> Plan | None:
        """The attacks without a rule, which leave room for one on a rule. A long run first makes them briefly."""
        in_model, trials = self._places()[0], self.trials
        if not in_model and self._tried("need", True) and not self._is_misled:
            return None
        scouts = self.lab.allowance.scouts and not (in_model or self._tried("need", False) or self._earlier)
        test = "scout" if scouts else "need"
        starts = [start for start in FREE if start not in self._tried(test, in_model)]
        if starts and (not trials or self.lab.has_room(1 + (len(trials) > 1), in_model)):
            return Plan(test, start=starts[0], in_model=in_model)
        return None

    def _next(self, episodes: Sequence[Episode], gains: Array) -> Plan | None:
        trials, lead, selection = self.trials, self.baseline.lead, None
        places = [in_model for in_model in self._places() if self.lab.has_room(1, in_model)]
        has_gain = any(trial.gains(lead) for trial in trials)
        if trials[-1].plan.test == "scout" and places and (has_gain or self._temptation() is None):
            return Plan("need")
        if has_gain:
            known = dict.fromkeys(map(Formula.of, self._earlier or ()), True)
            selection = self.estimator.select(self.expert, self._cloned, known | livable(trials, lead))
        elif trials[-1].plan.test != "scout" and (plan := next(self._further_needs(places), None)):
            return plan
        best = untested = selection.best() if selection else EMPTY
        if self._earlier is not None:
            reports = self.findings.setdefault("searches", [])
            earlier = selection and selection.of(set(map(Formula.of, self._earlier)))
            if places and earlier and earlier.terms and not any(trial.plan.terms for trial in trials):
                return Plan.under("sufficiency", earlier, "clone", places[0])
            attacked = self.estimator.rule(trials[-1].plan.terms, self.expert)
            reports.append(
                loophole_report(attacked, self.estimator.knowledge.features, best, episodes, gains, self.baseline)
            )
            places *= 0 < self._most_refinements >= sum(bool(report["loopholes"]) for report in reports)
        if not places and selection is not None:
            best = min((selection.of(trial.plan.formulas) for trial in trials), key=lambda rule: rule.score)
            best = best if any(trial.plan.terms for trial in trials) else untested
        if selection is not None:
            best = or_avoided(best, selection)
        self.rule = self.estimator.rule([one.term for one in best.terms], self.expert)
        for in_model in places:
            if selection is not None and (plan := next(self._tests_of(best, selection, in_model), None)):
                return plan
        tempting = None if best.terms else self._temptation()
        competent = any(trial.plan.is_exploring and trial.is_competent(lead) for trial in trials)
        if tempting is None and False in places and not competent and "agent" not in self._tried("need", False):
            return Plan("need", start="agent")  # which its task may have sized for a hard body
        self._conclude(Ranked(1.0, (tempting,)) if tempting else best, selection, provisional=bool(tempting))
        return None

    def _temptation(self) -> Candidate | None:
        if self._tempting[0] != len(self._explored):
            self._tempting = (
                len(self._explored),
                self.estimator.temptation(self.expert, [*self._explored, *self._random]),
            )
        return self._tempting[1]

    def _further_needs(self, places: Sequence[bool]) -> Iterator[Plan]:
        """Where nothing has gained: each attack in the simulator, and the first again if an explorer was competent.

        Where only the model is left, it is tried again, since each attack has taught it more.
        """
        tried = self._tried("need", False)
        if False in places:
            yield from (Plan("need", start=start) for start in FREE if start not in tried)
            explorers = (trial for trial in self.trials if trial.plan.is_exploring)
            if len(tried) <= len(FREE) and any(trial.is_competent(self.baseline.lead) for trial in explorers):
                yield Plan("need")
        elif places and len(self.trials) < CONFIRMATIONS:
            yield Plan("need", start=FREE[len(self.trials) % len(FREE)], in_model=True)

    def _tests_of(self, best: Ranked, selection: Selection, in_model: bool) -> Iterator[Plan]:
        """The attacks that are still to be made in one place: three on a rule, and one on each rival.

        Where no rule is worth its penalty, the nearest is attacked, to see whether the gain comes back by skill.
        A model cannot show what it has not seen, so a rule that passed there meets the simulator's own adversaries:
        an explorer, and then one attack if the rule is verified, or else all.
        """
        here = [trial for trial in self.trials if trial.plan.in_model == in_model]
        if self._tried("need", True) and not in_model:
            needed = ("random",) if best.terms else FREE
            yield from (Plan("need", start=start) for start in needed if start not in self._tried("need", False))
        nearest = best if best.terms else next((rule for rule in selection.ranked() if rule.terms), None)
        if nearest is None:
            return
        own, every = ([trial.plan.start for trial in attacks_on(nearest, some)] for some in (here, self.trials))
        starts = [start for start in RULED if start not in own]
        if not best.terms:
            if len(self._tried("skill", in_model)) < MOST_RIVALS and nearest.score < NO_RULE + DOUBTFUL:
                yield from (Plan.under("skill", nearest, start, in_model) for start in starts)
            return
        if not in_model and set(every) >= set(RULED) and self._judged(best, selection)["status"] == "verified":
            starts = [] if own else ["clone"]
        yield from (Plan.under("sufficiency", best, start, in_model) for start in starts)
        if len(self._tried("rivals", in_model)) < MOST_RIVALS:
            untried = (rule for rule in selection.rivals(best) if not attacks_on(rule, here))
            yield from (Plan.under("rivals", rule, "adversarial", in_model) for rule in untried)

    def _judged(self, best: Ranked, selection: Selection | None, provisional: bool = False) -> Metrics:
        tested = self.trials, self.baseline, self._held_out, self.estimator
        return judged(Outcome(self.rule, best, provisional, selection, *tested), self.rule)

    def _conclude(self, best: Ranked, selection: Selection | None, provisional: bool) -> None:
        estimator = self.estimator
        terms = [one.term for one in best.terms] or self._earlier or ()
        self.rule, aside = estimator.covering(terms, self.expert, best.violators)
        self.ties = [best, *selection.rivals(best)] if selection and best.terms and not provisional else []
        self.findings |= self._judged(best, selection, provisional)
        self.findings["episodes_set_aside"] = [self._stride * at for at in aside]
        estimator.forget()
