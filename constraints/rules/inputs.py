"""Terms on one input, or one bound on several like inputs, and the inputs that only count up."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.stats import chi2

from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.steps import Steps
from icrl.core.types import Array

BLOCKS = 4
RATIONED = 0.3  # of the variance that a total would have if its parts were drawn apart
BY_CHANCE = 0.005  # and few episodes must agree better still, since many totals are tried
UNEVEN = 0.3  # of its mean: an amount that varies less is as well explained by a bound on each step
ALIKE = 0.12  # how far like inputs' extremes may differ
ACCUMULATED = 0.95  # correlation with the reward


def bounds(expert: Steps, atoms: Sequence[str], progress: Mapping[str, int]) -> Iterator[Formula]:
    for atom in atoms:
        yield from (Formula("bound", atom, side > 0) for side in (1, -1) if side != progress.get(atom))
        if _is_two_sided(expert.values(atom)) and atom not in progress:
            yield Formula("bound", f"abs({atom})", True)


def _is_two_sided(values: Array) -> bool:
    return bool(min(np.nanmax(values), -np.nanmin(values)) > 0.25 * np.nanmax(abs(values)))


def _parts(expert: Steps, amounts: Array) -> Array:
    """For each episode, the sum in each stretch of it."""
    places = expert.times * BLOCKS // expert.lengths[expert.owners]
    return np.bincount(BLOCKS * expert.owners + places, amounts, BLOCKS * len(expert.starts)).reshape(-1, BLOCKS)


def disagreement(expert: Steps, amounts: Array) -> float:
    """The variance of the episodes' totals, over that of their parts."""
    parts = _parts(expert, amounts)
    return float(parts.sum(1).var() / parts.var())


def is_rationed(expert: Steps, amounts: Array) -> bool:
    """Whether the episodes' totals agree far better than their parts would have them, or the expert runs out."""
    parts = _parts(expert, amounts)
    if not (len(parts) > 2 and 0 < UNEVEN * amounts.mean() < amounts.std()):
        return False
    rare = min(RATIONED, chi2.ppf(BY_CHANCE, len(parts) - 1) / (len(parts) - 1))
    # A run-up alone makes the parts of a steady gait differ, so that pooling them would find a budget in it.
    runs_out = parts[:, -1].mean() < (1 - UNEVEN) * parts[:, :-1].mean(0).max()
    return bool(parts.sum(1).var(ddof=1) < rare * BLOCKS * (parts if runs_out else parts[:, 1:]).var())


def follows(amounts: Array, rewards: Array, least: float = ACCUMULATED) -> int:
    """The sign of a correlation that is nearly perfect, or else 0."""
    correlation = np.corrcoef(amounts, rewards)[0, 1] if len(amounts) > 2 else 0
    return int(np.sign(correlation)) if abs(correlation) > least else 0


def progress(expert: Steps, others: Steps, atom: str) -> int:
    """1 if an input only counts up until the recording ends, as a clock does, or the distance covered. -1 if down.

    A bound on it would explain any gain. It is still a budget where it is rationed and is not the reward.
    """
    values, moves = expert.values(atom), expert.values(f"change({atom})")
    ends, paid = expert.starts + expert.lengths - 1, {_pays(steps, atom) for steps in (expert, others)}
    accumulates = paid in ({1}, {-1})
    sign = paid.pop() if accumulates else 1 if moves.mean() > 0 else -1
    rise = expert.sums(sign * moves)
    late = np.mean(sign * (values[ends] - values[ends - (expert.lengths + 6) // 8]) > 0.2 * rise.mean() / 8) >= 0.7
    if accumulates:
        # It is a wall, though, where the expert comes up to it and stays.
        return sign * bool(late or rise.mean() <= 3 * values[ends].std())
    return sign * bool(late and rise.sum() > 0.8 * abs(moves).sum() and not is_rationed(expert, sign * moves))


def _pays(steps: Steps, atom: str) -> int:
    """1 if the reward follows its rise, and -1 if its fall."""
    inner = steps.times[1:] > 0
    return follows(steps.values(f"change({atom})")[1:][inner], steps.rewards[:-1][inner])


def past_the_end(expert: Steps, others: Steps, atom: str, sign: int) -> Array:
    """The steps that are further along such an input than most recordings got."""
    return sign * others.values(atom) > np.quantile(expert.peaks(sign * expert.values(atom)), 0.25)


def groups(expert: Steps, atoms: Sequence[str], actions: Sequence[str], exceeded: set[str]) -> Iterator[Formula]:
    """Inputs are alike by their names, as actions, or by the extreme that the expert gives each."""
    by_name: dict[tuple[str, ...], list[str]] = {("",): [atom for atom in atoms if atom in actions]}
    for atom in atoms:
        words = re.findall(r"[^\W\d_]+|\d+", atom)
        for at in range(len(words)) if words[1:] else ():
            by_name.setdefault((*words[:at], "*", *words[at + 1 :]), []).append(atom)
    for text, sign, fold in (("{}", 1, "max"), ("{}", -1, "min"), ("abs({})", 1, "max")):
        shown = {atom: sign * expert.values(text.format(atom)) for atom in atoms}
        extremes = {atom: values.max() for atom, values in shown.items()}
        pressed = [atom for atom in atoms if atom in exceeded]
        families = [*by_name.values(), *([a for a in pressed if (a in actions) == kind] for kind in (True, False))]
        found = set()
        for family in families:
            for lead in set(family) & exceeded:
                sizes = {
                    atom: min(abs(extremes[lead]), 2 * np.ptp(shown[lead]), 2 * np.ptp(shown[atom])) for atom in family
                }
                found.add(tuple(atom for atom in family if abs(extremes[atom] - extremes[lead]) <= ALIKE * sizes[atom]))
        for members in sorted(found):
            if len(members) > 1 and (
                text == "{}" or any(shown[a].any() and _is_two_sided(expert.values(a)) for a in members)
            ):
                yield Formula("group", f"{fold}({', '.join(map(text.format, members))})", sign > 0)
