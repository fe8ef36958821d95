"""What the score knows of a term beyond its edge: plain measurements of its form, its inputs and its violations."""

from collections.abc import Collection, Sequence

import numpy as np

from icrl.constraints.synthesis.drafts import Draft
from icrl.constraints.synthesis.edges import BLUR, OUTSIDE, Statistics
from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import SIZE, Sketch
from icrl.constraints.synthesis.traits import Traits
from icrl.core.parallel import team_map
from icrl.core.types import Array
from icrl.language import poles, tree

SHUFFLED_ROWS, SHUFFLED_INPUTS = 1500, 4
PLAIN = 1 + SIZE  # the length of a bound on an input, or on its size
TOUCHING = 0.2  # the figure of that name, from which an edge is sharp


def _log(share: Array | float, least: float) -> float:
    """0 where the share is 0."""
    return float(np.log1p(share / least))


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else 0.0


class TermMeasurer:
    def __init__(
        self, sample: Sample, variables: Sequence[str], actions: Collection[str], rng: np.random.Generator
    ) -> None:
        self.sample, self.variables, self.actions, self._rng = sample, variables, set(actions), rng
        self._shuffled = rng.integers(sample.split, size=(2, min(sample.split, SHUFFLED_ROWS)))
        self.traits = Traits(sample, variables, actions)

    def prior(self, sketch: Sketch) -> dict[str, float]:
        """What can be said of a term before its values are worked out."""
        acts = bool(sketch.names & self.actions)
        return {
            "length": sketch.length,
            "length_if_few": (sketch.length - 1) * 10 / (self.sample.good + 5),  # few episodes fit many formulas
            "remembers": float(sketch.remembers),
            "uses_actions": float(acts),
            # Actions and states together can spell out the expert's own controller, which any other driver breaks.
            "mixes_actions_and_observations": float(acts and not sketch.names <= self.actions),
            "input_time_share": max(self.traits.time_share[name] for name in sketch.names),
            "controllability": min(self.traits.controllability[name] for name in sketch.names),
        }

    def measured(self, drafts: Sequence[Draft], excesses: Array, near: Array) -> list[dict[str, float]]:
        """Of each draft. `near` says which good steps are near its edge."""
        shuffled = [self._inputs_to_shuffle(draft.sketch) for draft in drafts]

        def statistics(at: int) -> dict[str, float]:
            draft, (good, bad) = drafts[at], np.split(excesses[at], [self.sample.split])
            of_its_form = (
                self.prior(draft.sketch) | self._of_form(draft) | self._of_inputs(draft, near[at], shuffled[at])
            )
            return of_its_form | self._of_good_steps(draft, good, near[at]) | self._of_violations(bad)

        return team_map(statistics, range(len(drafts)))

    def _of_form(self, draft: Draft) -> dict[str, float]:
        sketch = draft.sketch
        letters = {hole.letter for hole in sketch.holes.values()}
        has_a_centre, remembers_actions = "b" in letters, sketch.remembers and sketch.names <= self.actions
        return {
            "term": 1.0,
            "episodes": float(np.log(min(self.sample.good, 100) / 20)),
            "several_inputs": float(len(sketch.names) > 1),
            "inputs": float(np.log(len(sketch.names))),
            "fitted_numbers": float(len(sketch.holes)),
            "weighted_sum": float("w" in letters and not has_a_centre),
            "ratio": float(poles.fraction(sketch.parts[0].formula)[1] is not None),
            "keep_out_zone": float(has_a_centre and sketch.parts[0].sign < 0 and not sketch.names & self.actions),
            "flags": float(sum(not predicate.spread for predicate in draft.predicates)),
            "envelope": float(sketch.is_envelope),
            # Budgets and rate limits are mostly on what is commanded. A fitted window may only smooth a noisy command.
            "remembers_actions": float(remembers_actions),
            "smooths_actions": float(remembers_actions and bool(sketch.holes)),
        }

    def _of_inputs(self, draft: Draft, near: Array, shuffled: Sequence[str]) -> dict[str, float]:
        traits, names = self.traits, draft.sketch.names
        actions, observations = names & self.actions, names - self.actions
        predictability = max((traits.predictability[name] for name in actions), default=0.0)
        return {
            # A control law gives any term on its action a sharp edge, but it does not explain a budget or a ramp.
            "action_predictability": 0.0 if draft.sketch.remembers else predictability,
            # Beside an action, what the expert watches would only spell out its controller.
            "input_influence": 0.0 if actions else min(traits.influence[name] for name in observations),
            "input_redundancy": max((traits.redundancy[name] for name in observations), default=0.0),
            "saturated": _mean(np.any([traits.saturated[name][near] for name in names], axis=0)),
            "forbidden_when_shuffled": _log(self._forbidden_once_shuffled(draft, shuffled), 0.01),
        }

    def _of_good_steps(self, draft: Draft, good: Array, near: Array) -> dict[str, float]:
        sample, applies = self.sample, good > OUTSIDE / 2
        low, middle, high, top = np.quantile(np.minimum(good[applies], 0), (0.02, 0.5, 0.9, 0.99))
        values = np.where(applies, good, middle).astype(float)
        means = np.add.reduceat(values, sample.starts[: sample.good]) / sample.lengths[: sample.good]
        return {
            "branch_diversity": _log(self._on_other_branches(draft, near), 0.05),
            "tail_width": _log((top - high) / (high - middle + BLUR), 0.1),
            "skew": float((top + low - 2 * middle) / (top - low + 0.05)),
            "jitter": _log(float(np.median(abs(np.diff(values)))), 0.005),
            "time_share": self.traits.share_timed(values),
            "between_episode_share": float(
                means.var() / (values.var() or 1)
            ),  # the share of its variance between episodes
        }

    def _of_violations(self, bad: Array) -> dict[str, float]:
        sample = self.sample
        starts = sample.starts[sample.good :] - sample.split
        depths = np.maximum.reduceat(bad, starts)
        onsets = np.minimum.reduceat(np.where(bad > BLUR, self.traits.phases[sample.split :], 1), starts)
        return {
            "least_depth": _log(min(10, np.quantile(depths[depths > BLUR], 0.2)), 0.05),
            "greatest_depth": _log(min(50, depths.max()), 0.05),
            "onset": _mean(onsets[depths > BLUR]),
        }

    def compared(self, sketches: Sequence[Sketch], violations: Array, touching: Array) -> Statistics:
        """How far a plainer term may stand behind each. `violations` has the bad steps that each forbids."""
        forbids = violations.astype(np.float32)
        also = forbids @ forbids.T / forbids.sum(1, keepdims=True).clip(min=1)  # of the row's, by the column
        is_part = np.array(
            [[other.names <= one.names and other.length < one.length - SIZE for other in sketches] for one in sketches]
        )
        acts = np.array([bool(one.names & self.actions) for one in sketches])
        is_a_plain_limit = ~acts & (touching > TOUCHING) & np.array([one.length <= PLAIN for one in sketches])
        return {
            # Its violations are those of a shorter term on some of its inputs.
            "elaborates_shorter_term": (also * is_part).max(1),
            # It is on an action, and forbids what a sharp bound on an observation does.
            "mirrors_plain_limit": acts * (also.T * is_a_plain_limit).max(1),
        }

    def _on_other_branches(self, draft: Draft, near: Array) -> float:
        """Of a size or a group's extreme: the share of the near steps that its commonest side or member leaves."""
        formula, sign = draft.predicates[0][:2]
        if tree.is_call(formula, "abs") and sign > 0:
            branches = np.array([[1], [-1]]) * self.sample.values(tree.children(formula)[0])
        elif tree.is_call(formula, "max" if sign > 0 else "min") and not draft.sketch.holes:
            branches = sign * np.array([self.sample.values(one) for one in tree.children(formula)])
        else:
            return 0.0
        counts = np.bincount(branches[:, : len(near)][:, near].argmax(0), minlength=1)
        return float(1 - counts.max() / counts.sum()) if near.any() else 0.0

    def _inputs_to_shuffle(self, sketch: Sketch) -> list[str]:
        return self._rng.permutation(sorted(sketch.names))[:SHUFFLED_INPUTS].tolist() if len(sketch.names) > 1 else []

    def _forbidden_once_shuffled(self, draft: Draft, names: Sequence[str]) -> float:
        """The share of the good steps that would break it, had its least needed input been as it is at other times."""
        if not names:
            return 0.0
        rows, others = self._shuffled
        return min(_mean(draft.excess(self.sample.displaced(rows, name, others)) > draft.tail) for name in names)
