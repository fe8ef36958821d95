"""Whether a rule allows a step, forbids it, or cannot tell. The monitors and the exports all ask here."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from math import nan
from typing import NamedTuple

import numpy as np

from icrl.core.types import Array
from icrl.language.backends import Arrays, Backend, Value
from icrl.language.evaluation import TINY, Blanks, Evaluation
from icrl.language.operators import OPERATORS
from icrl.language.past import OneStep, Past, WholeEpisodes
from icrl.language.specification import Specification
from icrl.language.tree import Call, Node, walk

ALLOWED, FORBIDDEN, UNKNOWN = 0, 1, 2


class Judgement(NamedTuple):
    verdict: Value  # ALLOWED, FORBIDDEN or UNKNOWN
    margins: list[Value]  # of each term: at least 0 where it is kept, below 0 where it is broken, and else NaN
    outside: dict[str, Value]  # for each input that has a range, whether it is beyond it
    evaluation: Evaluation  # for the value of any part of a term


def judge(xp: Backend, rule: Specification, columns: Mapping[str, Value], past: Past) -> Judgement:
    """A broken term forbids a step, whatever else is unknown. `rule` comes from `Specification.on`."""
    evaluation = Evaluation(xp, columns, rule.definitions, past)
    margins = [term_margin(evaluation, term) for term in rule.terms]
    beyond = outside(xp, rule, columns)
    verdict = xp.constant(ALLOWED if margins else UNKNOWN)
    if margins:
        unknown = reduce(lambda a, b: a | b, [*map(xp.isnan, margins), *beyond.values()])
        broken = reduce(lambda a, b: a | b, [margin < 0 for margin in margins])
        verdict = xp.where(broken, xp.constant(FORBIDDEN), xp.where(unknown, xp.constant(UNKNOWN), verdict))
    return Judgement(verdict, margins, beyond, evaluation)


def outside(xp: Backend, rule: Specification, columns: Mapping[str, Value]) -> dict[str, Value]:
    ranges = {name: one.range for name, one in rule.declared.items() if one.range and name in columns}
    return {
        name: (columns[name] < xp.constant(low)) | (columns[name] > xp.constant(high))
        for name, (low, high) in ranges.items()
    }


def term_margin(evaluation: Evaluation, term: Node) -> Value:
    """A term is kept only if no missing value could have broken it, and broken where the known values break it."""
    xp = evaluation.xp
    operators = [OPERATORS[one.operator] for one in walk(term, evaluation.definitions) if isinstance(one, Call)]
    truth = evaluation.truth(term, Blanks.DOUBTED)
    is_kept, is_broken = truth == 1, truth == 0
    if any(one.neutral is not None for one in operators):
        # One blank among the inputs of a `min` must not hide another that is too low, nor stand for one itself.
        ignored, decisive = (evaluation.truth(term, blanks) for blanks in (Blanks.IGNORED, Blanks.DECISIVE))
        is_broken = is_broken | ((ignored == 0) & (decisive != 1))
    elif any(one.doubt is not None for one in operators):
        is_broken = evaluation.truth(term) == 0
    room, excess = evaluation.margin(term, Blanks.DOUBTED), evaluation.margin(term, Blanks.IGNORED)
    room = xp.where(room >= xp.constant(TINY), room - xp.constant(TINY), xp.constant(0.0))  # a tie has 0
    excess = xp.where(excess < 0, excess, xp.constant(-TINY))
    return xp.where(is_kept, room, xp.where(is_broken, excess, xp.constant(nan)))


def judge_episodes(rule: Specification, columns: Mapping[str, Array], steps: Array, dt: Array | float) -> Judgement:
    """Of episodes laid end to end. `steps` counts the rows of each from 0, and `dt` is the time of each row."""
    return judge_rows(rule, columns, WholeEpisodes(steps, np.asarray(dt, float)))


def judge_rows(rule: Specification, columns: Mapping[str, Array], past: Past) -> Judgement:
    xp = Arrays(np.zeros(len(past.first)))
    with np.errstate(all="ignore"):
        judgement = judge(xp, rule, columns, past)
    return judgement._replace(
        verdict=xp.spread(judgement.verdict).astype(int), margins=list(map(xp.spread, judgement.margins))
    )


Cells = Mapping[Hashable, Sequence[Value]]


def judge_step(
    rule: Specification, row: Mapping[str, float], dt: float, cells: Cells | None
) -> tuple[Judgement, Cells]:
    """Also gives the cells for the next step. An episode's first step has none."""
    xp = Arrays(np.float64(0))
    past = OneStep(xp, np.bool_(cells is None), np.float64(dt), cells or {})
    with np.errstate(all="ignore"):
        judgement = judge(xp, rule, {name: np.float64(value) for name, value in row.items()}, past)
    return judgement, past.following
