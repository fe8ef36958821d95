"""Compile one step of a rule to a straight-line program, which the exports write out and a stream's monitor runs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from math import nan

from icrl.language.evaluation import Blanks
from icrl.language.judging import judge
from icrl.language.past import OneStep
from icrl.language.specification import Specification
from icrl.language.tracing import Instruction, Symbol, Tracer
from icrl.language.tree import Node


@dataclass(frozen=True)
class Program:
    """A list of instructions, in which each result is referred to by its "place", the index of its instruction.

    The cells are the state that is kept between steps, and they begin an episode as zeros.
    """

    instructions: Mapping[int, Instruction]  # each after those that it uses
    verdict: int
    margins: list[int]  # of each term
    next_cells: list[int]  # the value of each cell for the next step
    cell_keys: list[Hashable]  # what each cell remembers, alike in every program
    watched: list[int]  # the parts of terms that the caller asked for


def inputs_of(rule: Specification) -> list[str]:
    """Return the inputs that the terms use, and then those that only have a range."""
    return list(dict.fromkeys([*rule.inputs, *(name for name, one in rule.declared.items() if one.range)]))


def program_of(
    rule: Specification, built: Mapping[str, Callable[..., Symbol]] | None = None, watched: Sequence[Node] = ()
) -> Program:
    """Compile a rule that `Specification.on` has bound. `built` makes the functions that an export's format lacks.

    The program also computes the `watched` parts of its terms, in which `min` and `max` skip a blank.
    """
    xp, numbers = Tracer(built or {}), count()
    columns = {name: xp.written(Instruction("input", detail=name)) for name in inputs_of(rule)}
    given_dt = xp.written(Instruction("dt"))
    dt = xp.where(given_dt >= 0, given_dt, nan)  # time that ran backwards would refill a budget

    def new_cell() -> Symbol:
        return xp.written(Instruction("cell", detail=next(numbers)))

    # A first pass, with nothing held, shows how many cells each memory needs.
    has_begun = new_cell()
    probe = OneStep(xp, has_begun == 0, dt, {})
    judge(xp, rule, columns, probe)
    held: dict[Hashable, list[Symbol]] = {key: [new_cell() for _ in cells] for key, cells in probe.following.items()}
    past = OneStep(xp, has_begun == 0, dt, held)
    judgement = judge(xp, rule, columns, past)

    following = {has_begun.place: xp.constant(1.0).place}
    keys: dict[int, Hashable] = {has_begun.place: None}
    for key, cells in held.items():
        keys |= {cell.place: (key, at) for at, cell in enumerate(cells)}
        following |= {cell.place: after.place for cell, after in zip(cells, past.following[key], strict=True)}
    margins = [margin.place for margin in judgement.margins]
    values = [judgement.evaluation.value(node, Blanks.IGNORED).place for node in watched]
    instructions = xp.needed_for([judgement.verdict.place, *margins, *values], following)
    used_cells = [place for place in following if place in instructions]
    instructions |= {place: Instruction("cell", detail=number) for number, place in enumerate(used_cells)}
    next_cells, cell_keys = [following[place] for place in used_cells], [keys[place] for place in used_cells]
    return Program(instructions, judgement.verdict.place, margins, next_cells, cell_keys, values)
