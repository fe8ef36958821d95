"""Find the terms that are worth ranking: every short one, and the longer ones that pass a screen."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

import numpy as np

from icrl.constraints.rules import forms, histories, inputs
from icrl.constraints.rules.candidates import Candidate, Dataset
from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.gates import gates
from icrl.constraints.rules.regions import regions
from icrl.constraints.rules.screen import Screen
from icrl.constraints.rules.selection import Selection
from icrl.constraints.rules.terms import Inequality, names_in
from icrl.core.types import Array

REFITTED = dict.fromkeys(("line", "plane"), forms.lines) | dict.fromkeys(("disc", "box", "ellipse"), regions)
REFITS, ALIKE = 3, 0.85  # further fits of a chosen term's numbers, and the correlation at which two are of one term
MAX_ATOMS = 64  # in a longer formula
LEAST_LEFT = 0.1  # of the gain, for a second look at the episodes that the best rule leaves


def propose(
    data: Dataset,
    earlier: Collection[Formula],
    tested: Mapping[Formula, bool],
    admits: Callable[[Candidate], bool],
    rng: np.random.Generator,
) -> Selection:
    found: dict[Formula, Candidate | None] = {}

    def add(formulas: Iterable[Formula]) -> Selection:
        for formula in formulas:
            if formula not in found:
                candidate = data.candidate(formula)
                found[formula] = candidate if candidate is not None and admits(candidate) else None
        return Selection(data, [one for one in found.values() if one is not None], tested)

    expert, atoms = data.expert, [atom for atom in data.atoms if atom in data.steered]
    plain, actions = [atom for atom in atoms if atom not in data.progress], sorted(data.actions & set(atoms))
    bounds = add(inputs.bounds(expert, atoms, data.progress)).candidates
    exceeded = {name for one in bounds if (one.explained > 0.3).mean() > 0.05 for name in one.inputs}
    add(inputs.groups(expert, plain, actions, exceeded))
    add(histories.formulas(data, plain))
    selection = add([*earlier, *tested])
    if not earlier:
        selection = add(_screened(data, np.sqrt(data.gains), rng))
    left = selection.left(selection.ranked()[0].terms)
    if selection.unexplained(left) > LEAST_LEFT and (earlier or left.min() < 1):
        selection = add(_screened(data, np.sqrt(data.gains) * (left + 0.1) ** 2, rng))
    for one in selection.best().terms:
        if one.formula.form in REFITTED and one.formula not in tested:
            atoms = sorted(names_in(one.formula.expression, {}))
            where, refit = one.formula.conditions, REFITTED[one.formula.form]
            screens = (Screen(data, atoms, np.sqrt(data.gains), rng, where) for _ in range(REFITS))
            fits = [fit._replace(conditions=where) for screen in screens for fit in refit(screen, range(len(atoms)))]
            for loose in _fits_like(one, add(fits).candidates)[1:]:
                found[loose.formula] = loose if loose.formula in tested else None
    return add(())


def _fits_like(one: Candidate, candidates: Iterable[Candidate]) -> list[Candidate]:
    """Other numbers for the same term, the tightest first. Gains tell such near twins apart too roughly."""
    alike = [
        other
        for other in candidates
        if (other.formula.form, other.inputs) == (one.formula.form, one.inputs)
        and np.corrcoef(other.forbidden, one.forbidden)[0, 1] > ALIKE
    ]
    return sorted(alike, key=lambda other: -other.forbidden.mean() * (1 + other.pressed))


def _screened(data: Dataset, weights: Array, rng: np.random.Generator) -> Iterator[Formula]:
    screen = Screen(data, _most_telling(data), weights, rng)
    states = [at for at, atom in enumerate(screen.atoms) if atom not in data.actions]
    plain = [at for at, atom in enumerate(screen.atoms) if atom not in data.progress]
    flags = [at for at in states if screen.atoms[at] in data.discrete]  # which name a mode, and are not bounded in one
    # Formulas with an action would crowd out those on states alone.
    plain = [at for at in plain if at not in flags or len(np.unique(screen.shown[at])) > 2]
    for usable in ([at for at in plain if at in states], plain):
        if usable:
            yield from forms.pairings(screen, usable)
            yield from forms.lines(screen, usable)
            yield from gates(
                screen,
                [at for at in usable if at not in flags],
                [at for at in states if screen.atoms[at] not in data.clocks],
            )
    yield from gates(screen, plain, [at for at in states if screen.atoms[at] in data.clocks])
    yield from forms.powers(screen, plain)
    yield from forms.parabolas(screen, [at for at in plain if at in states])
    yield from forms.distances(screen, states)
    yield from regions(screen, states)
    yield from regions(screen, [at for at in plain if at not in states])
    yield from _interlocks(data, [screen.atoms[at] for at in plain if at in states], weights, rng)


def _interlocks(data: Dataset, states: list[str], weights: Array, rng: np.random.Generator) -> Iterator[Formula]:
    """Terms on the states that hold under one choice of a discrete action, such as spraying only when it is dry."""
    for action in sorted(data.actions & data.discrete) if states else ():
        values = np.unique(np.append(data.expert.values(action), data.others.values(action)))
        cuts = [float(f"{cut:.12g}") for cut in (values[:-1] + values[1:]) / 2]
        scale = float(np.diff(values).min()) / 8
        for at in range(len(values)):
            sides = [(True, cut) for cut in cuts[at - 1 : at]] + [(False, cut) for cut in cuts[at : at + 1]]
            where = tuple(Inequality(action, above, cut, scale) for above, cut in sides)
            if Screen.has_steps(data, where):
                screen, usable = Screen(data, states, weights, rng, where), range(len(states))
                found = (*inputs.bounds(data.expert, states, {}), *forms.pairings(screen, usable))
                yield from (one._replace(conditions=where) for one in (*found, *forms.lines(screen, usable)))


def _most_telling(data: Dataset) -> list[str]:
    """Of very many atoms, those whose mean or spread differs most between the expert and the others."""

    def difference(atom: str) -> float:
        shown, played = data.expert.values(atom), data.others.values(atom)
        apart = abs(np.nanmean(shown) - np.nanmean(played)) + abs(np.nanstd(shown) - np.nanstd(played))
        return np.inf if atom in data.features else float(apart / (np.nanstd(shown) + np.nanstd(played) or 1))

    if len(data.atoms) <= MAX_ATOMS:
        return data.atoms
    return sorted(data.atoms, key=difference, reverse=True)[:MAX_ATOMS]
