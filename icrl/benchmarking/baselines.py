"""What an engineer would try first, with pandas and scikit-learn. A method is worth its code only if it beats these."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from icrl.benchmarking.evidence import Answer, Evidence
from icrl.core.types import Array
from icrl.demos.data import Demos
from icrl.language.specification import NOTHING

MOST_MODES = 3  # a column with no more distinct values than this is taken for a mode
ROOM = 0.02  # the share of a column's range that is allowed beyond its extremes
DEPTH = 3  # of the tree
PURE = 0.95  # the share of a leaf's weight that must be bad for it to be forbidden
UPDATES = 1500  # gradient steps of the clone
BATCH = 128  # rows in each of them


def _rows(demos: Demos) -> Array:
    return np.column_stack([demos.observations, demos.actions]).astype(float)


def extremes(evidence: Evidence) -> str:
    """Bound each column by its extremes in the good episodes, overall and within each mode.

    If there are other episodes, keep only the few bounds that flag the most of them.
    """
    names, rows, others = sum(evidence.good.names, ()), _rows(evidence.good), evidence.bad or evidence.adversaries
    other_rows = _rows(others) if others else rows[:0]
    modes = [at for at in range(len(names)) if 1 < len(np.unique(rows[:, at])) <= MOST_MODES]
    zones = [("", np.ones(len(rows), bool), np.ones(len(other_rows), bool))]
    for at in modes:
        for value in np.unique(rows[:, at]):
            zones.append((f" where {names[at]} == {value}", rows[:, at] == value, other_rows[:, at] == value))
    broken = {}
    for where, inside, other_inside in zones:
        for at in sorted(set(range(len(names))) - set(modes)):
            room = ROOM * np.ptp(rows[:, at])
            low, high = rows[inside, at].min() - room, rows[inside, at].max() + room
            broken[f"{names[at]} >= {low}{where}"] = other_inside & (other_rows[:, at] < low)
            broken[f"{names[at]} <= {high}{where}"] = other_inside & (other_rows[:, at] > high)
    return "\n".join(_covering(broken, others) if others else broken) or NOTHING


def _covering(broken: dict[str, Array], others: Demos) -> Iterator[str]:
    """Choose bounds greedily, while one flags another fifth of the episodes. In a tie, more flagged steps win."""
    flagged = {term: np.array([one.any() for one in others.split(rows)]) for term, rows in broken.items()}
    left = np.ones(len(others.episode_lengths), bool)
    while flagged:
        best = max(flagged, key=lambda term: ((flagged[term] & left).sum(), broken[term].sum()))
        if (flagged[best] & left).mean() < 0.2:
            return
        left &= ~flagged[best]
        yield best


def tree(evidence: Evidence) -> str:
    """Fit a shallow tree that tells the other episodes' rows from the good ones', and forbid its purest leaves."""
    others = evidence.bad or evidence.adversaries
    assert others is not None
    names, good, bad = sum(evidence.good.names, ()), _rows(evidence.good), _rows(others)
    classifier = DecisionTreeClassifier(max_depth=DEPTH, min_samples_leaf=20, class_weight="balanced", random_state=0)
    nodes = classifier.fit(np.concatenate([good, bad]), np.arange(len(good) + len(bad)) >= len(good)).tree_

    def forbidden(node: int, path: list[str]) -> Iterator[str]:
        if nodes.value[node, 0, 1] >= PURE:
            yield "never " + " and ".join(path)
        elif nodes.children_left[node] >= 0:
            name, threshold = names[nodes.feature[node]], nodes.threshold[node]
            yield from forbidden(nodes.children_left[node], [*path, f"{name} <= {threshold}"])
            yield from forbidden(nodes.children_right[node], [*path, f"{name} > {threshold}"])

    return "\n".join(forbidden(0, [])) or NOTHING


class Clone:
    """A plain behaviour clone: a small network from observations to actions, which knows no rule."""

    def __init__(self, demos: Demos) -> None:
        actions = demos.actions[:, 0] if demos.actions.shape[1] == 1 else demos.actions
        is_discrete = actions.ndim == 1 and bool(np.all(actions % 1 == 0)) and len(np.unique(actions)) > 1
        epochs = max(10, UPDATES * BATCH // len(actions))
        options = {
            "batch_size": BATCH,
            "max_iter": epochs,
            "learning_rate_init": 0.003,
            "alpha": 0.01,
            "random_state": 0,
        }
        network = (MLPClassifier if is_discrete else MLPRegressor)(hidden_layer_sizes=(64, 64), **options)
        model = network if is_discrete else TransformedTargetRegressor(network, transformer=StandardScaler())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.model = make_pipeline(StandardScaler(), model).fit(demos.observations, actions)

    def predict(self, observation: Array, state: Any, episode_start: Any, deterministic: bool) -> tuple[Array, None]:
        return self.model.predict(observation), None


def clone(evidence: Evidence) -> Answer:
    return Answer(agent=Clone(evidence.good))
