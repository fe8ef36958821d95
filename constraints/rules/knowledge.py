"""What a user knows about a rule."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules import holes
from icrl.constraints.rules.edges import OutlierTolerance
from icrl.constraints.rules.steps import Steps
from icrl.constraints.rules.terms import Term, names_in
from icrl.core.arguments import as_path
from icrl.core.errors import InputError, unknown
from icrl.core.spaces import Spaces, input_name, symbol
from icrl.core.types import Episode
from icrl.language.reading import checked_features, read_rule
from icrl.language.specification import Specification
from icrl.language.structure import memories
from icrl.language.tree import HOLE, Node, walk
from icrl.settings.schema import Settings

NUDGE = 0.05  # of an input's spread, by which it is moved to test a side that is never worse
SUMS = ("total", "integral")


class Knowledge(NamedTuple):
    """What a user has said about the rule, before any search. Inputs go by their symbols."""

    features: Mapping[str, Node] = {}
    never_worse: Mapping[str, int] = {}  # 1 where higher values are never worse, or -1
    inputs: Collection[str] | None = None  # that the rule may use
    tolerance: OutlierTolerance = OutlierTolerance()
    given: Specification = Specification()  # terms that the rule is to keep
    soft: bool = False  # whether each term must be a budget

    def fitted(self, spaces: Spaces, expert: Sequence[Episode], bad: Sequence[Episode], seed: int) -> "Knowledge":
        """The same knowledge, with a number for each `?` in the given terms."""
        return self._replace(given=holes.filled(self.given, spaces, expert, bad, self.tolerance, seed))

    def variables(self, spaces: Spaces) -> list[str]:
        """The user's features and the inputs, as far as a rule may use them."""
        allowed = set(self.inputs or spaces.symbols)
        return [
            variable for variable in (*self.features, *spaces.symbols) if names_in(variable, self.features) <= allowed
        ]

    def is_respected_by(self, term: Term, steps: Steps) -> bool:
        """Whether no step becomes worse as an input moves to the side that is never worse.

        A soft term must also add something up over the episode.
        """
        if self.soft and not any(one.operator in SUMS for one in memories(term.node, self.features)):
            return False
        if not self.never_worse:
            return True  # the usual case, which is asked about every candidate
        for name in term.inputs(self.features) & self.never_worse.keys():
            moved = steps.shifted(name, self.never_worse[name] * NUDGE * steps.columns[name].std())
            if np.any(moved.excess(term) > np.maximum(steps.excess(term), -1) + 1e-6):
                return False
        return True


def knowledge_of(
    settings: Settings,
    spaces: Spaces,
    violating_share: float,
    given: Specification | None = None,
    units: Mapping[str, str] | None = None,
) -> Knowledge:
    """Gather it from the settings. The terms that are `given`, and those of the rule file, may have holes."""
    rules, given = settings.rules, given or Specification()
    allowed = settings.constraint.allowed_inputs(spaces)
    sides = {input_name(name): 1 if side == "higher" else -1 for name, side in rules.never_worse.items()}
    for name in sides.keys() - set(spaces.input_names):
        raise InputError(f"'rules.never_worse': {unknown('input', name, spaces.input_names)}")
    if settings.rule_file is not None:
        written = read_rule(as_path(settings.rule_file)).in_names_of(spaces.input_names, units or {})
        given = given.joined(written.on(spaces.symbols))
    for name in given.definitions.keys() & set(spaces.symbols):
        raise given.fault(name, f"'{name}' is the name of an input. Give the definition another.")
    given.time_step(spaces.dt, "the data")
    # A definition that is a formula of the inputs may serve the search too.
    fixed = {name: node for name, node in given.definitions.items() if HOLE not in walk(node, given.definitions)}
    return Knowledge(
        checked_features(rules.features, spaces.symbols, fixed),
        {symbol(name): side for name, side in sides.items()},
        set(map(symbol, allowed)) if allowed else None,
        OutlierTolerance(rules.coverage or 1.0, violating_share),
        given,
        settings.constraint.soft,
    )
