"""What the score knows of a term beyond its edge: statistics of its form, its inputs and its violations."""

from collections.abc import Collection, Sequence

import numpy as np

from icrl.constraints.synthesis.drafts import Draft
from icrl.constraints.synthesis.edges import BLUR, OUTSIDE, Statistics
from icrl.constraints.synthesis.evidence import Sample
from icrl.constraints.synthesis.grammar import ABS_LENGTH, Sketch
from icrl.constraints.synthesis.traits import Traits
from icrl.core.parallel import team_map
from icrl.core.types import Array
from icrl.language import poles, tree

SHUFFLED_ROWS, SHUFFLED_INPUTS = 1500, 4  # at most, for testing whether a term needs each of its inputs
PLAIN_LENGTH = 1 + ABS_LENGTH  # of a bound on an input, or on its absolute value
SHARP_BUNCHING = 0.2  # the statistic `peak_bunching`, from which an edge is sharp


def _soft_log(value: Array | float, unit: float) -> float:
    """A logarithm that is 0 at 0, and nearly linear below the `unit`."""
    return float(np.log1p(value / unit))


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else 0.0


class TermMeasurer:
    """Measures terms on one sample, for the score."""

    def __init__(
        self, sample: Sample, variables: Sequence[str], actions: Collection[str], rng: np.random.Generator
    ) -> None:
        self.sample, self.variables, self.actions, self._rng = sample, variables, set(actions), rng
        self._shuffled_rows = rng.integers(sample.split, size=(2, min(sample.split, SHUFFLED_ROWS)))
        self.traits = Traits(sample, variables, actions)

    def prior(self, sketch: Sketch) -> dict[str, float]:
        """The statistics that are known before a term's values are worked out."""
        uses_actions = bool(sketch.names & self.actions)
        return {
            "length": sketch.length,
            "length_if_few": (sketch.length - 1) * 10 / (self.sample.good + 5),  # few episodes fit many formulas
            "remembers": float(sketch.remembers),
            "uses_actions": float(uses_actions),
            # Actions and states together can spell out the expert's own controller, which any other driver breaks.
            "mixes_actions_and_observations": float(uses_actions and not sketch.names <= self.actions),
            "input_time_share": max(self.traits.time_share[name] for name in sketch.names),
            "controllability": min(self.traits.controllability[name] for name in sketch.names),
        }

    def measure(self, drafts: Sequence[Draft], excesses: Array, active: Array) -> list[dict[str, float]]:
        """The statistics of each draft by itself. `active` says which good steps are near its edge."""
        shuffled = [self._inputs_to_shuffle(draft.sketch) for draft in drafts]

        def statistics(at: int) -> dict[str, float]:
            draft = drafts[at]
            good, bad = np.split(excesses[at], [self.sample.split])
            return {
                **self.prior(draft.sketch),
                **self._of_form(draft),
                **self._of_inputs(draft, active[at], shuffled[at]),
                **self._of_good_steps(draft, good, active[at]),
                **self._of_violations(bad),
            }

        return team_map(statistics, range(len(drafts)))

    def _of_form(self, draft: Draft) -> dict[str, float]:
        sketch = draft.sketch
        letters = {hole.letter for hole in sketch.holes.values()}
        has_centre = "b" in letters
        remembers_actions = sketch.remembers and sketch.names <= self.actions
        return {
            "term": 1.0,
            "episodes": float(np.log(min(self.sample.good, 100) / 20)),
            "several_inputs": float(len(sketch.names) > 1),
            "inputs": float(np.log(len(sketch.names))),
            "fitted_numbers": float(len(sketch.holes)),
            "weighted_sum": float("w" in letters and not has_centre),
            "ratio": float(poles.fraction(sketch.parts[0].formula)[1] is not None),
            "keep_out_zone": float(has_centre and sketch.parts[0].sign < 0 and not sketch.names & self.actions),
            "flags": float(sum(predicate.is_flag for predicate in draft.predicates)),
            "envelope": float(sketch.is_envelope),
            # Budgets and rate limits are mostly on what is commanded. A fitted window may only smooth a noisy command.
            "remembers_actions": float(remembers_actions),
            "smooths_actions": float(remembers_actions and bool(sketch.holes)),
        }

    def _of_inputs(self, draft: Draft, active: Array, shuffled: Sequence[str]) -> dict[str, float]:
        traits, names = self.traits, draft.sketch.names
        actions, observations = names & self.actions, names - self.actions
        predictability = max((traits.predictability[name] for name in actions), default=0.0)
        return {
            # A control law gives any term on its action a sharp edge, but it does not explain a budget or a ramp.
            "action_predictability": 0.0 if draft.sketch.remembers else predictability,
            # Beside an action, an observation that influences it would only spell out the expert's controller.
            "input_influence": 0.0 if actions else min(traits.influence[name] for name in observations),
            "input_redundancy": max((traits.redundancy[name] for name in observations), default=0.0),
            "saturated": _mean(np.any([traits.saturated[name][active] for name in names], axis=0)),
            "forbidden_when_shuffled": _soft_log(self._forbidden_when_shuffled(draft, shuffled), 0.01),
        }

    def _of_good_steps(self, draft: Draft, good: Array, active: Array) -> dict[str, float]:
        sample, applies = self.sample, good > OUTSIDE / 2
        low, middle, high, top = np.quantile(np.minimum(good[applies], 0), (0.02, 0.5, 0.9, 0.99))
        values = np.where(applies, good, middle).astype(float)
        episode_means = np.add.reduceat(values, sample.starts[: sample.good]) / sample.lengths[: sample.good]
        return {
            "branch_diversity": _soft_log(self._share_on_other_branches(draft, active), 0.05),
            "tail_width": _soft_log((top - high) / (high - middle + BLUR), 0.1),
            "skew": float((top + low - 2 * middle) / (top - low + 0.05)),
            "jitter": _soft_log(float(np.median(abs(np.diff(values)))), 0.005),
            "time_share": self.traits.share_explained_by_time(values),
            "between_episode_share": float(episode_means.var() / (values.var() or 1)),
        }

    def _of_violations(self, bad: Array) -> dict[str, float]:
        sample = self.sample
        starts = sample.starts[sample.good :] - sample.split
        depths = np.maximum.reduceat(bad, starts)
        # How far through each episode its first violation comes.
        onsets = np.minimum.reduceat(np.where(bad > BLUR, self.traits.phases[sample.split :], 1), starts)
        return {
            "least_depth": _soft_log(min(10, np.quantile(depths[depths > BLUR], 0.2)), 0.05),
            "greatest_depth": _soft_log(min(50, depths.max()), 0.05),
            "onset": _mean(onsets[depths > BLUR]),
        }

    def compare(self, sketches: Sequence[Sketch], violations: Array, peak_bunching: Array) -> Statistics:
        """How far each term is only a proxy for a plainer one. `violations` has the bad steps that each forbids."""
        forbids = violations.astype(np.float32)
        # The share of the steps that the row's term forbids, which the column's term forbids too.
        shared = forbids @ forbids.T / forbids.sum(1, keepdims=True).clip(min=1)

        def is_simpler(other: Sketch, than: Sketch) -> bool:
            return other.names <= than.names and other.length < than.length - ABS_LENGTH

        simpler = np.array([[is_simpler(other, than=one) for other in sketches] for one in sketches])
        uses_actions = np.array([bool(one.names & self.actions) for one in sketches])
        is_short = np.array([one.length <= PLAIN_LENGTH for one in sketches])
        is_plain_limit = ~uses_actions & (peak_bunching > SHARP_BUNCHING) & is_short
        return {
            # Its violations are those of a shorter term on some of its inputs.
            "elaborates_shorter_term": np.where(simpler, shared, 0).max(1),
            # It is on an action, and forbids what a sharp bound on an observation does.
            "mirrors_plain_limit": np.where(uses_actions[:, None] & is_plain_limit, shared.T, 0).max(1),
        }

    def _share_on_other_branches(self, draft: Draft, active: Array) -> float:
        """For an `abs`, a `max` or a `min`: the share of the active steps that are not on its commonest branch."""
        limit = draft.predicates[0]
        formula, sign = limit.formula, limit.sign
        if tree.is_call(formula, "abs") and sign > 0:
            branches = np.array([[1], [-1]]) * self.sample.values(tree.children(formula)[0])
        elif tree.is_call(formula, "max" if sign > 0 else "min") and not draft.sketch.holes:
            branches = sign * np.array([self.sample.values(one) for one in tree.children(formula)])
        else:
            return 0.0
        counts = np.bincount(branches[:, : len(active)][:, active].argmax(0), minlength=1)
        return float(1 - counts.max() / counts.sum()) if active.any() else 0.0

    def _inputs_to_shuffle(self, sketch: Sketch) -> list[str]:
        if len(sketch.names) < 2:
            return []
        return self._rng.permutation(sorted(sketch.names))[:SHUFFLED_INPUTS].tolist()

    def _forbidden_when_shuffled(self, draft: Draft, names: Sequence[str]) -> float:
        """The share of the good steps that would break it, had its least needed input been as it is at other times."""
        if not names:
            return 0.0
        rows, other_rows = self._shuffled_rows
        samples = (self.sample.shuffled(rows, name, other_rows) for name in names)
        return min(_mean(draft.excess(sample) > draft.tail_scale) for sample in samples)
