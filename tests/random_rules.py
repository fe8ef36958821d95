"""Random rules from the whole table of operators, and random episodes that meet their bounds exactly."""

from typing import NamedTuple

import numpy as np

from icrl.language import tree
from icrl.language.operators import OPERATORS, Binding
from icrl.language.specification import Input, Specification
from icrl.language.tree import Call, Name, Number, call

INPUTS = ("x", "y", "lidar_0", "lidar_1")
# Sums and products of these are exact, so that ties are common.
ROUND = (-2.0, -1.0, -0.5, 0.0, 0.0, 0.5, 1.0, 1.0, 2.0, 3.0)
TIMES = (0.0, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 3.0)
ODD = (np.nan, np.nan, np.inf, -np.inf, -0.0)
TIMERS = ("duration", "since", "elapsed", "waiting")
# Libraries may round these differently. IEEE 754 fixes every bit of the others.
INEXACT = {"**", "exp", "log", "tanh", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "decayed"}


class Grammar:
    """`mixed` is how often a condition stands for a number, or a number for a condition."""

    def __init__(self, rng, operators=tuple(OPERATORS), mixed=0.1):
        self.rng, self.mixed, self.names = rng, mixed, INPUTS
        bindings = {name: OPERATORS[name].binding for name in OPERATORS if name in operators}
        self.connectives = [name for name, binding in bindings.items() if binding < Binding.COMPARISON]
        self.comparisons = [name for name, binding in bindings.items() if binding == Binding.COMPARISON]
        self.functions = [name for name, binding in bindings.items() if binding > Binding.COMPARISON]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def number(self):
        if self.rng.random() < 0.8:
            return Number(self.pick(ROUND))
        return Number(float(self.rng.normal() * 10.0 ** self.pick((0, 0, 0, 2, -9, 17))))

    def formula(self, depth):
        if depth <= 0 or self.rng.random() < 0.15:
            return Name(self.pick(self.names)) if self.rng.random() < 0.8 else self.number()
        if self.rng.random() < self.mixed:
            return self.condition(depth - 1)
        return self.applied(self.pick(self.functions), depth)

    def applied(self, name, depth):
        operator = OPERATORS[name]
        count = self.pick(operator.arguments[:3])
        if name in TIMERS:
            return call(name, *(self.condition(depth - 1) for _ in range(count)))
        if operator.numbers is not None:
            return call(name, self.formula(depth - 1), *self.plain_numbers(name, count - 1))
        arguments = [self.formula(depth - 1) for _ in range(count)]
        if operator.folds and self.rng.random() < 0.3:
            arguments[0] = self.pick([Name("lidar_*"), call("-", Name("lidar_*"), Name("x"))])
        return call(name, *arguments)

    def plain_numbers(self, name, count):
        if name == "curve":
            knots = np.sort(self.rng.choice(sorted(set(ROUND)), count // 2, replace=False))
            return [one for knot in knots for one in (knot, self.pick(ROUND))]
        choices = {"recent": (2, 3, 5), "decayed": (0.05, 0.5, 7)}.get(name, ROUND)
        return [self.pick(choices) for _ in range(count)]

    def compared(self, left, depth):
        if tree.is_call(left, *TIMERS):
            right = Number(self.pick(TIMES))
        else:
            right = self.number() if self.rng.random() < 0.5 else self.formula(depth - 1)
        return call(self.pick(self.comparisons), *((left, right) if self.rng.random() < 0.8 else (right, left)))

    def condition(self, depth):
        if depth > 0 and self.rng.random() < 0.35:
            name = self.pick(self.connectives)
            return call(name, *(self.operand(depth - 1) for _ in range(OPERATORS[name].arguments[0])))
        return self.compared(self.formula(depth), depth)

    def operand(self, depth):
        return self.formula(depth) if self.rng.random() < self.mixed else self.condition(depth)

    def rule(self, function=None, depth=2):
        """Its first term compares the result of the `function`, if one is named."""
        self.names = INPUTS
        definitions = {"own": call("-", Name("y"), self.formula(1))}
        self.names = (*INPUTS, "own")
        terms, count = [], self.rng.integers(1, 4)
        while len(terms) < count:
            if function and not terms:
                term = self.compared(self.applied(function, depth), 1)
            else:
                term = self.condition(self.rng.integers(depth + 1))
            terms += [term] if tree.inputs(term, definitions) else []
        declared = {"y": Input("m/s", (-1.0, 2.0))} if self.rng.random() < 0.3 else {}
        declared |= {"lidar_0": Input(), "lidar_1": Input("m")}
        return Specification(tuple(terms), definitions, declared, 0.1).only(terms)

    def rules(self, rounds, depth=2):
        """Each function leads one rule in every round, and every operator is in some rule."""
        rules = [self.rule(name, depth) for _ in range(rounds) for name in self.functions]
        while not operators_in(rules) >= {*self.connectives, *self.comparisons}:
            rule = self.rule(depth=depth)
            if operators_in([rule]) - operators_in(rules):
                rules.append(rule)
        return rules


def operators_in(rules):
    nodes = (node for rule in rules for term in rule.terms for node in tree.walk(term, rule.definitions))
    return {node.operator for node in nodes if isinstance(node, Call)}


class Episodes(NamedTuple):
    """Of one length. Each array has a row for each episode."""

    columns: dict
    times: np.ndarray

    @property
    def dt(self):
        """A first step lasts as long as the second."""
        ticks = np.diff(self.times)
        return np.column_stack([ticks[:, 0], ticks])


def episodes(rng, count=6, length=12, odd=0.08, jitter=0.3):
    """Every other one has the `odd` values, and every third a steady clock. Values often stay for some rows."""
    shape, columns = (count, length), {}
    for name in INPUTS:
        values = np.where(rng.random(shape) < 0.85, rng.choice(ROUND, shape), rng.normal(size=shape))
        is_odd = rng.random(shape) < odd * 2 * (np.arange(count)[:, None] % 2)
        values = np.where(is_odd, rng.choice(ODD, shape), values)
        for step in range(1, length):
            values[:, step] = np.where(rng.random(count) < 0.3, values[:, step - 1], values[:, step])
        columns[name] = values
    ticks = 0.1 * (1 + rng.uniform(-jitter, jitter, shape) * (np.arange(count)[:, None] % 3 > 0))
    return Episodes(columns, np.cumsum(ticks, axis=1))
