"""The terms that a user gave a run, beside its demonstrations."""

from collections.abc import Sequence

import numpy as np

from icrl.constraints.rules.rule import Rule
from icrl.core.errors import InputError
from icrl.core.spaces import symbol
from icrl.core.types import Episode, Metrics, dt_of
from icrl.demos.data import Demos
from icrl.demos.units import check_units
from icrl.language.printer import text
from icrl.language.specification import Specification


def check_given(given: Specification, demos: Demos) -> None:
    try:
        check_units({symbol(name): unit for name, unit in demos.units.items()}, given.units, "the rule")
    except InputError as error:
        raise InputError(f"the log {error}") from None


def given_terms(rule: Rule, expert: Sequence[Episode]) -> list[Metrics]:
    """For the summary: each, with the share of the expert's episodes that break it."""
    terms = rule.given.terms
    broken = [(rule.margin_of_episode(*one[:2], dt_of(one)) < 0).any(0) for one in expert if terms]
    shares = np.mean(broken, axis=0).tolist() if broken else [None] * len(terms)
    return [{"term": text(term), "expert_breaks": share} for term, share in zip(terms, shares, strict=False)]
