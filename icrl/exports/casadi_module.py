"""A rule as a Python module that builds a CasADi function. Writing it needs no CasADi."""

import keyword
from string import Template

from icrl.exports.source import INFIX, MATH, SourceCode, Syntax
from icrl.exports.spelling import PORTS, about_input, commented, heading, identifiers
from icrl.language.printer import text
from icrl.language.program import inputs_of, program_of
from icrl.language.specification import Specification

SYNTAX = Syntax(
    INFIX
    | {name: f"ca.{template}" for name, template in MATH.items()}
    | {
        "sqrt": "_sqrt({})",
        "power": "ca.power({}, {})",
        "where": "_where({}, {}, {})",
        "isnan": "_isnan({})",
        "isfinite": "_isfinite({})",
        "logical_and": "ca.logic_and({}, {})",
        "logical_or": "ca.logic_or({}, {})",
        "logical_not": "ca.logic_not({})",
    },
    repr,
    "{} = {}",
    "{} = {}",
)

MODULE = Template("""\
$heading
#
# `step` is a casadi.Function of one step. It takes, by name:
$inputs
# It gives:
#   verdict: ALLOWED, FORBIDDEN or UNKNOWN
#   margins: for each term, at least 0 where it is kept, below 0 where it is broken, and else NaN
$about_state#
# In an MPC: opti.subject_to(step(...)["margins"] >= 0)

from math import inf, nan

import casadi as ca

ALLOWED, FORBIDDEN, UNKNOWN = 0, 1, 2
INPUTS = $names
STATE_SIZE = $cells


def _or_zero(condition, value):
    return ca.SX.binary(ca.OP_IF_ELSE_ZERO, condition, ca.SX(value))


def _where(condition, chosen, other):
    # As if_else, which would lose the sign of a zero. No constant of CasADi's is -0, so a 0 is not negated.
    if ca.SX(chosen).is_zero():
        return _or_zero(ca.logic_not(condition), other)
    if ca.SX(other).is_zero():
        return _or_zero(condition, chosen)
    return -_or_zero(condition, -chosen) - _or_zero(ca.logic_not(condition), -other)


def _isnan(x):
    return ca.logic_not(x <= inf)  # CasADi takes x != x for false


def _isfinite(x):
    return ca.fabs(x) < inf


def _sqrt(x):
    return _where(x == 0, x, ca.sqrt(x))  # so that a length has a gradient at the origin, where solvers start


def _results(given):
$body


def _function():
    given = {name: ca.SX.sym(name, STATE_SIZE if name == "state" else 1) for name in INPUTS}
    # CasADi would take x - x and 0*x for 0, also where x is NaN.
    simplifies = ca.GlobalOptions.getSimplificationOnTheFly()
    ca.GlobalOptions.setSimplificationOnTheFly(False)
    try:
        results = _results(given)
    finally:
        ca.GlobalOptions.setSimplificationOnTheFly(simplifies)
    # Reverse mode lets a NaN from a branch that is not taken into the gradient, and forward mode does not.
    options = {"enable_reverse": False, "default_in": [0 if name == "state" else nan for name in INPUTS]}
    return ca.Function("${name}_step", list(given.values()), list(results.values()), INPUTS, list(results), options)


step = _function()
""")


def casadi_module(rule: Specification, name: str) -> str:
    """The module's source. `name` begins the name of its function."""
    program, spelled = program_of(rule), identifiers(inputs_of(rule), (*PORTS, *keyword.kwlist))
    notes = {own: about_input(rule, one, own) for one, own in spelled.items()}
    source = SourceCode(program, SYNTAX, {one: f'given["{own}"]' for one, own in spelled.items()}, 'given["state"][{}]')
    lines = ["margins = []"]
    if rule.is_clocked:
        notes["dt"] = "the seconds since the step before, or for a first step the usual ones"
        lines.append('dt = given["dt"]')
    for term, margin in zip(rule.terms, program.margins, strict=True):
        lines += ["", *commented([text(term)], "#"), *source.assigned(margin, "margins.append({})")]
    lines += ["", *source.assigned(program.verdict, "verdict = {}")]
    results = '"verdict": ca.SX(verdict), "margins": ca.vertcat(*margins)'
    if program.next_cells:
        notes["state"] = "STATE_SIZE zeros when an episode begins, and then the next_state of the step before"
        lines += ["", "cells = []"]
        lines += [line for cell in program.next_cells for line in source.assigned(cell, "cells.append({})")]
        results += ', "next_state": ca.vertcat(*cells)'
    return MODULE.substitute(
        name=name,
        heading="\n".join(commented(heading(rule), "#")),
        inputs="\n".join(commented((f"  {own}: {note}".removesuffix(": ") for own, note in notes.items()), "#")),
        about_state="#   next_state\n" if program.next_cells else "",
        names=list(notes),
        cells=len(program.next_cells),
        body="\n".join(f"    {line}".rstrip() for line in [*lines, f"return {{{results}}}"]),
    )
