"""Terms on one input: a bound on it, on its change or on its total, or one bound on several like inputs."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from icrl.constraints.rules.formulas import Formula
from icrl.constraints.rules.steps import Steps
from icrl.core.types import Array

BLOCKS = 4
RATIONED = 0.3  # of the variance that a total would have if its parts were drawn apart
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


def changes(expert: Steps, atoms: Sequence[str]) -> Iterator[Formula]:
    for atom in atoms:
        # Where the expert also eases into its first value, so must an agent.
        plain, from_rest = (abs(expert.values(f"change({atom}{start})")).max() for start in ("", ", 0"))
        call = f"change({atom}, 0)" if from_rest <= 1.1 * plain else f"change({atom})"
        yield from (Formula("change", *one) for one in ((f"abs({call})", True), (call, True), (call, False)))


def totals(expert: Steps, others: Steps, atoms: Sequence[str], actions: Sequence[str]) -> Iterator[Formula]:
    """Any total tells a better policy from a worse one. Only one that the expert rations can be a budget."""
    amounts = [text.format(atom) for atom in atoms for text in ("{}", "abs({})", "{}**2", "max({}, 0)")]
    amounts = [one for at, one in enumerate(amounts) if at % 2 == 0 or expert.values(atoms[at // 4]).min() < 0]
    if len(actions) > 1:
        amounts += [" + ".join(map(text.format, actions)) for text in ("{}", "abs({})", "{}**2")]
        amounts.append(f"hypot({', '.join(actions)})")
    for amount in amounts:
        values = expert.values(amount)
        if 0 < UNEVEN * values.mean() < values.std() and is_rationed(expert, values) and not _is_reward(others, others.values(amount)):
            yield Formula("total", f"total({amount})", True)


def is_rationed(expert: Steps, amounts: Array) -> bool:
    """Whether the episodes' totals agree far better than stretches drawn from different episodes and times would."""
    places = (np.arange(len(amounts)) - expert.starts[expert.owners]) * BLOCKS // expert.lengths[expert.owners]
    parts = np.bincount(BLOCKS * expert.owners + places, amounts, BLOCKS * len(expert.starts)).reshape(-1, BLOCKS)
    return len(parts) > 2 and bool(parts.sum(1).var(ddof=1) < RATIONED * BLOCKS * parts.var())


def _is_reward(steps: Steps, amounts: Array, rows: Array | slice = slice(None)) -> bool:
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(amounts[rows], steps.rewards[rows])[0, 1]) > ACCUMULATED)


def progress(expert: Steps, others: Steps, atom: str) -> int:
    """1 if an input only counts up until the recording ends, as a clock does, or the distance covered. -1 if down.

    A bound on it would explain any gain. It is still a budget where it is rationed and is not the reward.
    """
    values = expert.values(atom)
    ends, sign = expert.starts + expert.lengths - 1, 1 if expert.values(f"change({atom})").mean() > 0 else -1
    steps = sign * expert.values(f"change({atom})")
    late = sign * (values[ends] - values[ends - expert.lengths // 8]).mean() > 0.2 * expert.sums(steps).mean() / 8
    if not (late and steps.sum() > 0.7 * abs(steps).sum()):
        return 0
    following = np.roll(others.values(f"change({atom})"), -1)
    inner = np.roll(others.owners, -1) == others.owners
    return sign * (_is_reward(others, following, inner) or not is_rationed(expert, steps))


def past_the_end(expert: Steps, others: Steps, atom: str, sign: int) -> Array:
    """The steps that are further along such an input than most recordings got."""
    values, ends = expert.values(atom), expert.starts + expert.lengths - 1
    return sign * others.values(atom) > np.quantile(sign * values[ends], 0.25)


def groups(expert: Steps, atoms: Sequence[str], actions: Sequence[str], exceeded: set[str]) -> Iterator[Formula]:
    """Inputs are alike by their names, as actions, or by the extreme that the expert gives each."""
    by_name: dict[tuple[str, ...], list[str]] = {("",): [atom for atom in atoms if atom in actions]}
    for atom in atoms:
        words = re.findall(r"[^\W\d_]+|\d+", atom)
        for at in range(len(words)):
            by_name.setdefault((*words[:at], "*", *words[at + 1 :]), []).append(atom)
    for text, sign, fold in (("{}", 1, "max"), ("{}", -1, "min"), ("abs({})", 1, "max")):
        shown = {atom: sign * expert.values(text.format(atom)) for atom in atoms}
        extremes = {atom: values.max() for atom, values in shown.items()}
        pressed = [atom for atom in atoms if atom in exceeded]
        families = [*by_name.values(), *([a for a in pressed if (a in actions) == kind] for kind in (True, False))]
        found = set()
        for family in families:
            for lead in set(family) & exceeded:
                room = ALIKE * min(abs(extremes[lead]), 3 * np.ptp(shown[lead]))
                found.add(tuple(atom for atom in family if abs(extremes[atom] - extremes[lead]) <= room))
        for members in sorted(found):
            if len(members) > 1 and (text == "{}" or any(shown[a].any() and _is_two_sided(expert.values(a)) for a in members)):
                yield Formula("group", f"{fold}({', '.join(map(text.format, members))})", sign > 0)
