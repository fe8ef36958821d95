"""A rule in signal temporal logic, as RTAMT's discrete-time monitors read it.

RTAMT's formulas are all numbers: `and` is the least of two, and `or` the greatest. So they also serve as `min` and
`max`, and pick a memory's value for an episode's first step. Its `a - b + c` is `a - (b + c)`, so brackets are many.
"""

import operator
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from itertools import pairwise
from math import pi

import numpy as np

from icrl.core.errors import InputError
from icrl.exports.spelling import about_input, commented, heading, identifiers
from icrl.language.evaluation import TINY
from icrl.language.past import to_microseconds
from icrl.language.printer import number_text, text
from icrl.language.specification import Specification
from icrl.language.structure import as_condition, is_condition
from icrl.language.tree import Call, Name, Node, Number, call, is_call, resolved

# RTAMT's keywords, the key of its clock, and the name of the formula.
RESERVED = """
    abs always and assertion bool complex const eventually exp fall false float from historically iff implies import
    input int internal long ms next not ns once or out output pow prev ps real rise s s_next s_prev since
    specification sqrt time topic true unless until us xor
"""
INFINITY = "1e999"  # RTAMT has no word for it
MAX_ROWS = 10**7  # that a formula may look back over
MAX_CHARACTERS = 10**6
LONGEST_CHAIN = 100  # operands. RTAMT recurses once for each, so more are halved.
NANOSECONDS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
TIMERS = ("duration", "waiting", "elapsed", "since")

NOTES = """
`out` is the robustness of each step: at least 0 where the rule allows it, and below 0 where it forbids it.
It is the least of the terms' margins. But `where` is an implication, whose robustness is small near the
edge of its condition, and a bound on a time has the robustness of the conditions that it times.

STL has no third value. It cannot say that a step is unknown, and does not check the inputs' ranges.
Give it finite numbers only. RTAMT raises an error where a formula has no value, as for x/0.
1e-30 makes a tie count as the rule counts it, and 1e999 is infinity. A sum such as `+ (1 - 1)` keeps apart
two like formulas with a memory, which RTAMT's online monitor would update twice.
"""


def stl_file(rule: Specification, name: str, step: float | None) -> str:
    """The text of the specification. `step` is the seconds from row to row, if that is known."""
    writer = _Writer(rule, step)
    terms = [writer.condition(term, True) for term in rule.terms]
    formula = "\n  and ".join(terms) if len(terms) <= LONGEST_CHAIN else _joined("and", *terms)
    notes = [*heading(rule), *NOTES.splitlines()]
    if writer.needs_period:
        unit = next(unit for unit, size in NANOSECONDS_IN.items() if writer.period % size == 0)
        setting = f'spec.set_sampling_period({writer.period // NANOSECONDS_IN[unit]}, "{unit}")'
        notes += ["", f"It holds only for steps at a steady rate. Before parsing it, call {setting}"]
    lines = [*commented(notes, "//"), "", f"specification icrl_{name}", ""]
    for one, spelled in writer.names.items():
        about = about_input(rule, one, spelled)
        lines.append(" ".join([f"input float {spelled}", *commented([about] if about else [], "//")]))
    return "\n".join([*lines, "output float out", "", f"out = {formula}", ""])


def _number(value: float) -> str:
    return number_text(value) if value >= 0 else f"(0 - {number_text(-value)})"


def _joined(sign: str, *operands: str) -> str:
    if len(operands) > LONGEST_CHAIN:
        half = len(operands) // 2
        operands = _joined(sign, *operands[:half]), _joined(sign, *operands[half:])
    formula = f"({f' {sign} '.join(operands)})"
    if len(formula) > MAX_CHARACTERS:
        raise InputError(f"in STL, the rule has over {MAX_CHARACTERS:,} characters. Export it as c, casadi or onnx.")
    return formula if len(operands) > 1 else operands[0]


def _refusal(what: str, node: Node) -> InputError:
    return InputError(f"STL has no {what}, which {text(node)} needs. Export the rule as c, casadi or onnx.")


class _Writer:
    """Translates the nodes of a rule into STL formulas."""

    def __init__(self, rule: Specification, step: float | None) -> None:
        self._definitions, self._step = rule.definitions, step
        self.names = identifiers(rule.inputs, RESERVED.split())
        self.period = max(1, round((step or 1) * NANOSECONDS_IN["s"]))
        self.needs_period = False  # whether a formula so far depends on it
        self._written = Counter[str]()

    def condition(self, node: Node, wanted: bool) -> str:
        """A condition as a formula. `wanted` says whether the rule is kept where it holds, which decides a tie.

        A robustness of 0 must read as allowed.
        """
        match as_condition(node, self._definitions):
            case Call("not" | "never", (inner,)):
                return self._negated(inner, wanted)
            case Call("and" | "or" as word, operands):
                return _joined(word, *(self.condition(one, wanted) for one in operands))
            case Call("where", (requirement, applies)):
                return _joined("implies", self.condition(applies, not wanted), self.condition(requirement, wanted))
            case Call(sign, sides):
                left, right = (resolved(side, self._definitions) for side in sides)
        return self._comparison(sign, left, right, wanted)

    def _negated(self, node: Node, wanted: bool) -> str:
        return f"(not {self.condition(node, not wanted)})"

    def _comparison(self, sign: str, left: Node, right: Node, wanted: bool) -> str:
        if sign in ORDERS and isinstance(left, Number) and is_call(right, *TIMERS):
            sign, left, right = MIRRORED[sign], right, left
        match sign, left, right:
            case _, Call(name) as timer, Number(bound) if name in TIMERS and sign in ORDERS:
                return self._timed(timer, sign, bound, wanted)
            case "!=", Call("previous", (earlier,)), Number(0) if is_condition(earlier, self._definitions):
                return self._delayed(self.condition(earlier, wanted), 1, self.condition(earlier, wanted))
        holds_at_a_tie = sign in ("<=", ">=", "==")
        if holds_at_a_tie == wanted:
            return _joined(sign.replace("!=", "!=="), self.value(left), self.value(right))
        # Here a tie is on the forbidden side, so the bound moves by less than any two readings differ.
        difference = self.value(left if right == Number(0) else call("-", left, right))
        if sign in ("==", "!="):
            return _joined("<=" if sign == "==" else ">", f"abs({difference})", _number(TINY))
        return _joined(sign, difference, _number(TINY if sign in ("<=", ">") else -TINY))

    def _timed(self, timer: Call, sign: str, bound: float, wanted: bool) -> str:
        """A timer counts whole rows, so a bound on it says whether it has reached some number of them."""
        tick = 1.0 if timer.operator == "since" else self._known_step(timer)
        is_lower = sign in (">", ">=")
        rows = bisect_left(
            range(MAX_ROWS), True, key=lambda n: ORDERS[sign](to_microseconds(np, n * tick), bound) == is_lower
        )
        if rows == MAX_ROWS:
            raise InputError(f"in STL, {text(timer)} would look back over {MAX_ROWS:,} steps. Export the rule as c.")
        reached = self._reached(timer, rows, wanted == is_lower)
        return reached if is_lower else f"(not {reached})"

    def _reached(self, timer: Call, rows: int, wanted: bool) -> str:
        """The formula that holds where the timer has counted at least so many rows."""
        first, *others = timer.arguments
        if rows == 0 or (rows == 1 and timer.operator in ("since", "elapsed")):
            return INFINITY
        if timer.operator == "duration":
            # `historically` alone would take the time before an episode for held.
            held = self._over("historically", 0, rows - 1, self.condition(first, wanted))
            return _joined("and", held, self._over("once", rows - 1, rows - 1, INFINITY))
        if timer.operator == "waiting":
            unanswered = [self._negated(others[0], wanted) for _ in range(3)]
            asked = self._made_unique("since", _joined("and", self.condition(first, wanted), unanswered[0]))
            was_open = self._over("once", rows, rows, _joined("since", unanswered[1], asked))
            return _joined("and", was_open, self._over("historically", 1, rows, unanswered[2]))
        return f"(not {self._over('once', 1, rows - 1, self.condition(first, not wanted))})"

    def _known_step(self, node: Call) -> float:
        if self._step is None:
            raise InputError(f"STL needs a steady rate for {text(node)}. Give the rule a line such as: step 0.1 s")
        self.needs_period = True
        return self._step

    def _made_unique(self, word: str, operand: str) -> str:
        """Make a repeated operand read differently. RTAMT's online monitor shares one memory among like formulas."""
        earlier = self._written[word + operand]
        self._written[word + operand] += 1
        return f"({operand} + ({earlier} - {earlier}))" if earlier else operand

    def _over(self, word: str, nearest: int, farthest: int, operand: str) -> str:
        """The operator on these rows before the present one."""
        self.needs_period = True
        ends = (f"{Decimal(rows * self.period).scaleb(-9).normalize():f}s" for rows in (nearest, farthest))
        word = f"{word}[{':'.join(ends)}]"
        return f"({word} {self._made_unique(word, operand)})"

    def _delayed(self, value: str, rows: int, start: str) -> str:
        """The value so many rows before, or `start` while the episode has no such row.

        In those first rows, `s_prev` and `once` give -inf, and `prev` and `historically` give +inf.
        """
        never = f"(0 - {INFINITY})"
        if rows == 1:
            earlier, opening = (
                f"(s_prev {self._made_unique('s_prev', value)})",
                f"(prev {self._made_unique('prev', never)})",
            )
        else:
            earlier, opening = self._over("once", rows, rows, value), self._over("historically", rows, rows, never)
        return _joined("or", earlier, _joined("and", start, opening))

    def value(self, node: Node) -> str:
        node = resolved(node, self._definitions)
        if isinstance(node, Number):
            return _number(node.value)
        if isinstance(node, Name):
            return self.names[node.name]
        if is_condition(node, {}):
            raise _refusal("condition that counts as a number", node)
        if node.operator in ARITHMETIC:
            return ARITHMETIC[node.operator](*map(self.value, node.arguments))
        x, *others = node.arguments
        match node.operator:
            case "previous":
                return self._delayed(self.value(x), 1, self.value(others[0] if others else x))
            case "change":
                return self.value(call("-", x, call("previous", x, *others)))
            case "rate":
                return self.value(call("/", call("change", x, *others), self._known_step(node)))
            case "recent":
                earlier = range(1, int(_numbers(others)[0]))
                return _joined("+", self.value(x), *(self._delayed(self.value(x), rows, "0") for rows in earlier))
            case "hypot":
                return f"sqrt({_joined('+', *(self.value(call('*', one, one)) for one in node.arguments))})"
            case "curve":
                return self.value(_ramps(x, _numbers(others)))
            case name if name in TIMERS:
                raise _refusal(f"`{name}` but in a comparison by < or > with a number", node)
        raise _refusal(f"`{node.operator}`", node)


ARITHMETIC: dict[str, Callable[..., str]] = {
    "+": partial(_joined, "+"),
    "-": partial(_joined, "-"),
    "*": partial(_joined, "*"),
    "/": partial(_joined, "/"),
    "**": "pow({}, {})".format,
    "negative": "(0 - {})".format,
    "abs": "abs({})".format,
    "sqrt": "sqrt({})".format,
    "exp": "exp({})".format,
    "radians": lambda degrees: _joined("*", degrees, _number(pi / 180)),
    "degrees": lambda radians: _joined("*", radians, _number(180 / pi)),
    "min": partial(_joined, "and"),
    "max": partial(_joined, "or"),
    "sum": partial(_joined, "+"),
    "mean": lambda *operands: _joined("/", _joined("+", *operands), str(len(operands))),
}


def _numbers(nodes: Sequence[Node]) -> list[float]:
    return [node.value for node in nodes if isinstance(node, Number)]


def _ramps(x: Node, points: Sequence[float]) -> Node:
    """A curve as its first height, and what each of its pieces adds."""
    rises = [
        call("*", (y1 - y0) / (x1 - x0), call("-", call("min", call("max", x, x0), x1), x0))
        for (x0, x1), (y0, y1) in zip(pairwise(points[::2]), pairwise(points[1::2]), strict=True)
    ]
    return call("sum", points[1], *rises)
