"""Decide whether a rule allows a step, forbids it, or cannot tell. The monitors and the exports all use this."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from math import nan
from operator import or_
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
    """What a rule says of some steps."""

    verdict: Value  # ALLOWED, FORBIDDEN or UNKNOWN
    margins: list[Value]  # of each term: at least 0 where it is kept, below 0 where it is broken, and else NaN
    outside: dict[str, Value]  # for each input that has a range, whether it is beyond it
    evaluation: Evaluation  # for the value of any part of a term


def judge(xp: Backend, rule: Specification, columns: Mapping[str, Value], past: Past) -> Judgement:
    """Judge steps in any backend. A broken term forbids a step, whatever else is unknown.

    `rule` must be bound to the data's inputs by `Specification.on`.
    """
    evaluation = Evaluation(xp, columns, rule.definitions, past)
    margins = [term_margin(evaluation, term) for term in rule.terms]
    out_of_range = outside(xp, rule, columns)
    verdict = xp.constant(ALLOWED if margins else UNKNOWN)
    if margins:
        unknown = reduce(or_, [*map(xp.isnan, margins), *out_of_range.values()])
        broken = reduce(or_, [margin < 0 for margin in margins])
        verdict = xp.where(broken, xp.constant(FORBIDDEN), xp.where(unknown, xp.constant(UNKNOWN), verdict))
    return Judgement(verdict, margins, out_of_range, evaluation)


def outside(xp: Backend, rule: Specification, columns: Mapping[str, Value]) -> dict[str, Value]:
    """Return, for each input that has a declared range, whether it lies outside that range."""
    ranges = {name: one.range for name, one in rule.declared.items() if one.range and name in columns}
    return {
        name: (columns[name] < xp.constant(low)) | (columns[name] > xp.constant(high))
        for name, (low, high) in ranges.items()
    }


def term_margin(evaluation: Evaluation, term: Node) -> Value:
    """Return a term's margin, which is NaN where the term is neither kept nor broken for certain.

    A term is kept only if no missing value could have broken it. It is broken where the known values break it.
    """
    xp = evaluation.xp
    operators = [OPERATORS[one.operator] for one in walk(term, evaluation.definitions) if isinstance(one, Call)]
    has_min_or_max = any(one.neutral is not None for one in operators)
    is_temporal = any(one.doubt is not None for one in operators)

    truth = evaluation.truth(term, Blanks.DOUBTED)
    is_kept, is_broken = truth == 1, truth == 0
    if has_min_or_max:
        # One blank among the inputs of a `min` must not hide another that is too low, nor stand for one itself.
        ignored, decisive = evaluation.truth(term, Blanks.IGNORED), evaluation.truth(term, Blanks.DECISIVE)
        is_broken = is_broken | ((ignored == 0) & (decisive != 1))
    elif is_temporal:
        is_broken = evaluation.truth(term) == 0

    if_kept, if_broken = evaluation.margin(term, Blanks.DOUBTED), evaluation.margin(term, Blanks.IGNORED)
    if_kept = xp.where(if_kept >= xp.constant(TINY), if_kept - xp.constant(TINY), xp.constant(0.0))  # a tie has 0
    if_broken = xp.where(if_broken < 0, if_broken, xp.constant(-TINY))
    return xp.where(is_kept, if_kept, xp.where(is_broken, if_broken, xp.constant(nan)))


def judge_episodes(rule: Specification, columns: Mapping[str, Array], steps: Array, dt: Array | float) -> Judgement:
    """Judge episodes laid end to end. `steps` counts the rows of each from 0, and `dt` is each row's duration."""
    return judge_rows(rule, columns, WholeEpisodes(steps, np.asarray(dt, float)))


def judge_rows(rule: Specification, columns: Mapping[str, Array], past: Past) -> Judgement:
    """Judge rows of NumPy arrays. `past` says which episode, or piece of one, each row belongs to."""
    xp = Arrays(np.zeros(len(past.first)))
    with np.errstate(all="ignore"):
        judgement = judge(xp, rule, columns, past)
    return judgement._replace(
        verdict=xp.spread(judgement.verdict).astype(int), margins=list(map(xp.spread, judgement.margins))
    )


Cells = Mapping[Hashable, Sequence[Value]]  # what the temporal operators remember between steps; see `past.py`


def judge_step(
    rule: Specification, row: Mapping[str, float], dt: float, cells: Cells | None
) -> tuple[Judgement, Cells]:
    """Judge one step, and also return the cells for the next. For an episode's first step, `cells` is None."""
    xp = Arrays(np.float64(0))
    past = OneStep(xp, np.bool_(cells is None), np.float64(dt), cells or {})
    with np.errstate(all="ignore"):
        judgement = judge(xp, rule, {name: np.float64(value) for name, value in row.items()}, past)
    return judgement, past.following
