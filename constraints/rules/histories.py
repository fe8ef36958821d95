"""Terms on an episode's past: a change, a budget, a sum over a window, or a least time between switches.

Where there is a clock, a term runs on it, and so means the same at any sample rate. Otherwise it counts rows, and reads
from the observation what that already shows of the past.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from icrl.constraints.rules.candidates import Dataset
from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.inputs import ACCUMULATED, disagreement, follows, is_rationed
from icrl.constraints.rules.terms import Inequality, names_in
from icrl.core.types import Array
from icrl.language import poles, printer
from icrl.language.reading import parsed
from icrl.language.tree import call

EARNED = 0.75  # correlation of a state with the reward: time spent in a good one is the return under another name
ECHO, TIMER = 0.03, 0.98  # the error of a state that repeats an action, in its spread; a timer's correlation
LONGEST = 48  # steps of a window
FULL, OFTEN = 0.92, 0.1  # of its highest sum, at which a window counts as full, and how often it must be
BURSTS = 0.7  # the most that a full window may hold of what its highest steps would


class Words(NamedTuple):
    change: str
    total: str
    since: str


def _words(data: Dataset) -> Words:
    return Words("rate", "integral", "elapsed") if data.has_clock else Words("change", "total", "since")


def formulas(data: Dataset, atoms: Sequence[str]) -> Iterator[Formula]:
    actions = [atom for atom in atoms if atom in data.actions]
    echoes = {action: state for action in actions for state in atoms if _is_echo(data, state, action)}
    for atom in atoms:
        if atom not in echoes.values():
            is_shown = atom in echoes and not data.has_clock
            change = f"{atom} - {echoes[atom]}" if is_shown else _change(data, atom)
            yield from (Formula("change", *one) for one in ((f"abs({change})", True), (change, True), (change, False)))
            if atom in actions and atom in data.discrete:
                yield from _dwells(data, atom, change if is_shown else f"{_words(data).change}({atom})")
    yield from _totals(data, atoms, actions)
    yield from _windows(data, actions)


def _is_echo(data: Dataset, state: str, action: str) -> bool:
    both, text = (data.expert, data.others), f"{state} - {action} + change({action})"
    errors = (steps.values(text)[steps.times > 0].std() / steps.values(action).std() for steps in both)
    return state not in data.actions and all(error < ECHO for error in errors)


def _change(data: Dataset, atom: str) -> str:
    """Where the expert also eases into its first value, so must an agent."""
    texts = [f"{_words(data).change}({atom}{start})" for start in ("", ", 0")]
    plain, from_rest = map(data.expert.values, texts)
    eases = all((sign * from_rest).max() <= 1.1 * (sign * plain).max() for sign in (1, -1))
    return texts[eases]


def _dwells(data: Dataset, action: str, change: str) -> Iterator[Formula]:
    expert, waited = data.expert, f"{_words(data).since}({_words(data).change}({action}))"
    waits = expert.values(waited)
    if not np.isfinite(waits).any():  # the expert never switches
        return
    early = waits <= np.median(waits[np.isfinite(waits)])  # a timer may stop counting
    timers = (atom for atom in data.atoms if follows(expert.values(atom)[early], waits[early], TIMER) > 0)
    waited, step = next(timers, waited), float(np.diff(np.unique(expert.values(action))).min()) / 2
    least = 0.0 if data.has_clock else step  # a switch may take any time, so any rate counts as one
    for text, above, value in ((change, True, least), (change, False, -least), (f"abs({change})", True, least)):
        yield Formula("dwell", waited, False, (Inequality(text, above, value, step / 4 / float(np.median(expert.dt))),))


def _amounts(data: Dataset, atoms: Sequence[str], actions: Sequence[str]) -> list[str]:
    signed = {atom for atom in atoms if data.expert.values(atom).min() < 0}
    forms = ("{}", "abs({})", "{}**2", "max({}, 0)")
    amounts = [text.format(atom) for atom in atoms for text in forms[:: 1 if atom in signed else 2]]
    if len(actions) > 1:
        amounts += [" + ".join(map(text.format, actions)) for text in forms[:3]] + [f"hypot({', '.join(actions)})"]
    # An allowance may go with a size that each episode is given.
    fixed = (atom for atom in data.atoms if not data.expert.values(f"change({atom})").any())
    sizes = [atom for atom in fixed if data.expert.values(atom).min() > 0]
    return amounts + [f"{action}/{size}" for action in actions if action not in signed for size in sizes]


def _totals(data: Dataset, atoms: Sequence[str], actions: Sequence[str]) -> Iterator[Formula]:
    """Any total tells a better policy from a worse one. Only one that the expert rations can be a budget."""
    expert, others = data.expert, data.others
    switches = [f"abs({_words(data).change}({action}))" for action in actions if action in data.discrete]
    rationed: dict[frozenset[str], list[str]] = {}

    def spent(amount: str) -> Array:
        return expert.values(amount) * (expert.dt if data.has_clock else 1)

    for amount in _amounts(data, atoms, actions) + switches:
        least = ACCUMULATED if names_in(amount, {}) & set(actions) else EARNED
        if is_rationed(expert, spent(amount)) and not follows(others.values(amount), others.rewards, least):
            rationed.setdefault(frozenset(names_in(amount, {})), []).append(amount)
    # An input, its size and its square explain a gain alike. The totals of the true one agree best.
    for amounts in rationed.values():
        amount = min(amounts, key=lambda one: disagreement(expert, spent(one)))
        yield Formula("total", _summed(_words(data).total, amount), True)


def _summed(operator: str, amount: str, *numbers: float) -> str:
    """The size that an amount is divided by is fixed in each episode. Outside the sum, it can be multiplied out."""
    numerator, size = poles.fraction(parsed(amount))
    summed = call(operator, numerator, *numbers)
    return printer.text(summed if size is None else call("/", summed, size))


def _windows(data: Dataset, actions: Sequence[str]) -> Iterator[Formula]:
    """A limit over a window shows where the expert acts in bursts, and yet its sums often stand at their highest."""
    expert = data.expert
    lengths = range(2, min(LONGEST, int(np.median(expert.lengths)) // 3) + 1)
    for amount in _amounts(data, actions, actions):
        values = expert.values(amount)
        if values.min() < 0 or values.mean() > BURSTS * values.max():
            continue
        sums, places, full = np.cumsum(np.append(0, values)), np.arange(len(values)), {}
        for length in lengths:
            recent = sums[1:] - sums[places - expert.times.clip(max=length - 1)]
            if recent.max() < BURSTS * length * np.quantile(values, 0.98):
                full[length] = float(np.mean(recent > FULL * recent.max()))
        if full and max(full.values()) > OFTEN:
            yield Formula("window", _summed("recent", amount, max(full, key=full.__getitem__)), True)
