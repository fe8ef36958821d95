"""A rule as C99 that needs only <math.h>: no globals, no allocation and no loops."""

import math
from string import Template

from icrl.exports.source import INFIX, MATH, SourceCode, Syntax
from icrl.exports.spelling import about_input, commented, harmless, heading, identifiers
from icrl.language.judging import ALLOWED, FORBIDDEN
from icrl.language.printer import text
from icrl.language.program import Program, inputs_of, program_of
from icrl.language.specification import Specification

# The keywords of C and C++, and the macros in lower case that standard headers and compilers define.
RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype
    default delete do double dynamic_cast else enum errno explicit export extern false far float for fortran friend
    goto i386 if imaginary inline int interface linux long math_errhandling mips mutable namespace near new noexcept
    noreturn not not_eq nullptr operator or or_eq pascal private protected public register reinterpret_cast requires
    restrict return short signed sizeof small sparc static static_assert static_cast stderr stdin stdout struct sun
    switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned
    using virtual void volatile wchar_t while xor xor_eq
"""


def _number(value: float) -> str:
    return "NAN" if math.isnan(value) else repr(value).replace("inf", "INFINITY")


SYNTAX = Syntax(
    INFIX
    | MATH
    | {
        "where": "({} ? {} : {})",
        "isnan": "isnan({})",
        "isfinite": "isfinite({})",
        "logical_and": "({} && {})",
        "logical_or": "({} || {})",
        "logical_not": "(!{})",
    },
    _number,
    "const double {} = {};",
    "const int {} = {};",
)

HEADER = Template("""\
$heading

#ifndef ICRL_${NAME}_H
#define ICRL_${NAME}_H

#ifdef __cplusplus
extern "C" {
#endif

#define ${NAME}_TERMS $terms

// Unknown is 0, so that a result that was never filled in does not read as allowed.
typedef enum { ${NAME}_UNKNOWN = 0, ${NAME}_FORBIDDEN = 1, ${NAME}_ALLOWED = 2 } ${name}_verdict;

// Give NAN for a reading that is missing. Beyond an input's range, a step is unknown unless it is forbidden.
typedef struct {
$members
} ${name}_inputs;

// What the rule remembers. Set it to zeros when an episode begins: ${name}_state state = {{0}};
typedef struct {
    double cells[$cells];
} ${name}_state;

typedef struct {
    ${name}_verdict verdict;
    double margins[${NAME}_TERMS]; // at least 0 where a term is kept, below 0 where it is broken, and else NAN
} ${name}_result;

// Judges one step, and moves the state on.$about_dt
$signature;

#ifdef __cplusplus
}
#endif

#endif
""")

SOURCE = Template("""\
// Written by `icrl export`. ${name}.h has the rule, and says how to call it.

#include "${name}.h"

#include <math.h>

#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Fast math drops the tests for NaN, so a missing reading could be allowed. Compile this file without it."
#endif

// A fused multiply-add rounds otherwise, which can move a step that is exactly on a bound.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif

// A condition is 1 where it holds, 0 where it does not, and NAN where that is unknown.
// 1e-30 stands for the margin of a tie, so that its sign tells < from <=.
$signature
{
$body
}
""")


def c_files(rule: Specification, name: str) -> tuple[str, str]:
    """The header and the source. `name` is that of the files, and begins every name in them."""
    program, members = program_of(rule), identifiers(inputs_of(rule), RESERVED.split())
    dt = ", double dt" if rule.is_clocked else ""
    fields = {
        "name": name,
        "NAME": name.upper(),
        "heading": "\n".join(commented(heading(rule), "//")),
        "terms": len(rule.terms),
        "members": "\n".join(_member(spelled, about_input(rule, one, spelled)) for one, spelled in members.items()),
        "cells": max(1, len(program.next_cells)),  # C has no empty struct
        "about_dt": "\n// dt is the seconds since the step before, or for a first step the usual ones." if dt else "",
        "signature": f"{name}_result {name}_step({name}_state *state, const {name}_inputs *in{dt})",
        "body": "\n".join(f"    {line}".rstrip() for line in _body(rule, program, members, name)),
    }
    return HEADER.substitute(fields), SOURCE.substitute(fields)


def _member(spelled: str, about: str) -> str:
    return f"    double {spelled}; // {harmless(about)}" if about else f"    double {spelled};"


def _body(rule: Specification, program: Program, members: dict[str, str], name: str) -> list[str]:
    """The lines of the step function. `members` gives the name in C of each input."""
    inputs = {symbol: f"in->{member}" for symbol, member in members.items()}
    source = SourceCode(program, SYNTAX, inputs, "before.cells[{}]")
    lines = [f"{name}_result result;"]
    lines.append(f"const {name}_state before = *state;" if program.next_cells else "(void)state;")
    operations = {one.operation for one in program.instructions.values()}
    if "input" not in operations:
        lines.append("(void)in;")
    if rule.is_clocked and "dt" not in operations:
        lines.append("(void)dt;")
    for at, (term, margin) in enumerate(zip(rule.terms, program.margins, strict=True)):
        lines += ["", *commented([text(term)], "//"), *source.assigned(margin, f"result.margins[{at}] = {{}};")]
    allowed, forbidden, unknown = (f"{name.upper()}_{word}" for word in ("ALLOWED", "FORBIDDEN", "UNKNOWN"))
    lines += ["", "// A broken term forbids the step, whatever else is unknown."]
    lines += source.assigned(program.verdict, "const double code = {};")
    lines.append(f"result.verdict = code == {ALLOWED} ? {allowed} : code == {FORBIDDEN} ? {forbidden} : {unknown};")
    if program.next_cells:
        lines += ["", "// What the next step needs."]
    for at, cell in enumerate(program.next_cells):
        lines += source.assigned(cell, f"state->cells[{at}] = {{}};")
    return [*lines, "return result;"]
