"""The complexity penalty: what a term must explain to be worth having, as a share of the gain.

The forms' own penalties are in `formulas.py`. All were set on the tuning tasks that docs/methods/rule-search.md names.
"""

import numpy as np

from icrl.constraints.rules.candidates import Candidate, Dataset
from icrl.constraints.rules.formulas import ENVELOPES, FORMS, HISTORY, SHORT
from icrl.constraints.rules.terms import names_in
from icrl.core.types import Array

ANY = 0.065  # for having a rule at all
INPUT = 0.04
ACTION = 0.015  # an action causes the states, so a bound on it mimics a bound on any of them
MIXED = 0.12  # states and actions together can spell out the expert's own policy
CHOICE = 0.06  # for holding only under one choice of a discrete action
ORBIT = 0.08  # an envelope on steered inputs alone can trace the orbit of any feedback loop
CLOCK = 0.15  # and a term with a clock, its timetable
# For each factor of e by which fewer than PRESSED of the expert's steps are near the edge. A long term pays twice.
UNPRESSED, PRESSED = 0.055, 0.8
RARE, COMMON = 0.017, 0.4  # the same for the counterexamples' steps that it forbids
VIOLATOR = 0.3  # times the share of the expert's episodes that it forbids
# For each unit by which violations correlate with gains less than RELATED: of each term, and of a rule's best.
INCIDENTAL, UNRELATED, RELATED = 0.1, 0.7, 0.5
BESIDE = 0.08  # for a long term beside another, where it can trim what the first leaves to skill
UNLIVABLE = 0.15  # for a term under which no adversary came near the expert, since such a term passes unexamined
TESTED = 0.015  # off a term that has been tried, so that near ties do not use up the experiments

# These apply as far as the demonstrations all take one path, which fits many formulas.
FREEDOM = 0.18  # for a long term, and more for each number that it fits
GRAZED = 0.45  # for an edge that the expert does not dwell on. An action pays twice.
ONE_PATH = 0.3  # off every rule, since those two are to choose among rules, and not against having one


def atoms_of(one: Candidate) -> set[str]:
    """A user's feature counts as one input."""
    return {name for text in one.formula.expressions for name in names_in(text, {})}


def rule_penalty(data: Dataset) -> float:
    return ANY - ONE_PATH * data.sameness


def term_penalty(one: Candidate, data: Dataset, livable: bool | None) -> float:
    """`livable` is None for a term that has not been attacked."""
    form, atoms, pressed = one.formula.form, atoms_of(one), min(1, one.pressed / PRESSED)
    acts, sees = bool(atoms & data.actions), bool(atoms - data.actions - data.features.keys())
    # The change or the total of a state mimics a bound on an action, and not the other way round.
    mimicry = MIXED * (not acts) * sees if form in HISTORY else ACTION * acts + MIXED * (acts and sees)
    return (
        FORMS[form].penalty
        + mimicry
        + CHOICE * (bool(one.formula.conditions) and form not in ("gate", "dwell"))
        + ORBIT * (form in ENVELOPES and data.has_twins and atoms <= data.steered)
        + CLOCK * bool(atoms & data.clocks)
        - UNPRESSED * (1 + (form not in SHORT)) * np.log(max(pressed, 0.01))
        + GRAZED * (1 + acts) * data.sameness * (1 - pressed)
        + INCIDENTAL * max(0, RELATED - one.correlation)
        - RARE * (1 + (form not in SHORT)) * np.log(np.average(one.forbidden, weights=np.sqrt(data.gains)) / COMMON)
        + VIOLATOR * len(one.edge.violators) / len(data.expert.starts)
        + (0 if livable is None else -TESTED if livable else UNLIVABLE)
    )


def shared_penalties(one: Candidate, data: Dataset) -> Array:
    """A rule pays the highest of each among its terms: one for each atom, and one for freedom."""
    form, used = one.formula.form, np.isin(data.atoms, list(atoms_of(one)))
    each = INPUT * (1 + FORMS[form].further * (used.sum() - 1)) / used.sum()
    mixed = bool(one.inputs & data.actions and one.inputs - data.actions) and form not in HISTORY
    # A total, like a fitted curve, meets its edge on one path whatever the rule is.
    fitted = FORMS["envelope" if form == "total" else form].fitted
    return np.append(each * used, FREEDOM * (form not in SHORT) * (0.6 + 0.5 * fitted + mixed) * data.sameness)


def unrelated_penalty(one: Candidate) -> float:
    """A rule pays the lowest among its terms."""
    return UNRELATED * max(0, RELATED - one.correlation)
