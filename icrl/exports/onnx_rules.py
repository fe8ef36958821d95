"""A rule as ONNX: its verdict and margins from inputs by name, and its cost from a task's rows."""

import json
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np

from icrl.constraints.rules.rule import Rule
from icrl.core.files import FORMAT_VERSION
from icrl.core.spaces import Spaces
from icrl.exports.onnx_graph import Graph
from icrl.exports.spelling import PORTS, identifiers
from icrl.language.printer import text
from icrl.language.program import inputs_of, program_of
from icrl.language.specification import Specification
from icrl.language.trigonometry import FOR_ONNX

PIECES = 3  # numbers of float32 that together hold one of float64


def metadata(**fields: object) -> dict[str, str]:
    return {key: json.dumps(value) for key, value in (fields | {"format_version": FORMAT_VERSION}).items()}


def about_rows(spaces: Spaces) -> dict[str, str]:
    return metadata(observation_names=spaces.observation_names, action_names=spaces.action_names)


def about_rule(rule: Specification) -> dict[str, str]:
    return metadata(rule=rule.file_text(), terms=list(map(text, rule.terms)))


def verdict_graph(rule: Specification) -> bytes:
    """`rule.onnx`. A rule without terms or ranges takes its declared inputs, only to know how many rows there are."""
    graph = Graph()
    return with_verdict(graph, rule, named_inputs(graph, inputs_of(rule) or list(rule.declared)))


def named_inputs(graph: Graph, names: Sequence[str]) -> dict[str, str]:
    return {name: graph.input(spelled, np.float64) for name, spelled in identifiers(names, PORTS).items()}


def with_verdict(graph: Graph, rule: Specification, inputs: Mapping[str, str]) -> bytes:
    """Finish the graph with the rule's verdict and margins. A rule without terms has one margin, which is NaN."""
    program = program_of(rule, FOR_ONNX)
    dt = graph.input("dt", np.float64) if rule.is_clocked else ""
    cells = _state(graph, len(program.next_cells), np.float64)
    results = graph.run(program, inputs, dt, cells)
    graph.output("verdict", graph.cast(results.verdict, np.int64), np.int64)
    graph.output_table("margins", results.margins or [graph.constant(np.nan)], np.float64)
    if cells:
        graph.output_table("next_state", results.next_cells, np.float64)
    return graph.serialised(about_rule(rule))


def cost_graph(rule: Rule) -> bytes:
    """`constraint.onnx`, which gives what `of_episode` does. A row that lacks one of the rule's inputs costs 1."""
    spaces, graph, program = rule.spaces, Graph(), program_of(rule.specification, FOR_ONNX)
    observations = graph.input("observations", spaces.dtype, spaces.observation_size)
    actions = graph.input("actions", spaces.dtype, spaces.action_size)
    columns = [graph.column(observations, at) for at in range(spaces.observation_size)]
    columns += [_clipped(graph, graph.column(actions, at), *ends) for at, ends in enumerate(spaces.action_bounds.T)]
    inputs = dict(zip(spaces.symbols, columns, strict=True))

    # A clock that was rounded to float32 in each step would drift across a bound that it should only reach.
    pieces = 1 if spaces.double else PIECES
    state = _state(graph, pieces * len(program.next_cells), spaces.dtype)
    cells = [reduce(partial(graph.node, "Sub"), state[at : at + pieces]) for at in range(0, len(state), pieces)]
    results = graph.run(program, inputs, graph.constant(rule.memory.dt), cells)

    blanks = [graph.node("IsNaN", inputs[name]) for name in rule.specification.inputs or inputs]
    is_blank, zero = reduce(partial(graph.node, "Or"), blanks), graph.constant(0)
    not_kept = [graph.node("Not", graph.node("LessOrEqual", zero, margin)) for margin in results.margins]
    graph.output_table("cost", [graph.node("Or", is_blank, one) for one in not_kept] or [is_blank], np.float32)
    if cells:
        following = [piece for cell in results.next_cells for piece in _split(graph, cell, pieces)]
        graph.output_table("next_state", following, spaces.dtype)
    return graph.serialised(about_rows(spaces) | about_rule(rule.specification))


def _state(graph: Graph, size: int, dtype: type) -> list[str]:
    state = graph.input("state", dtype, size) if size else ""
    return [graph.column(state, at) for at in range(size)]


def _clipped(graph: Graph, action: str, low: float, high: float) -> str:
    """Clip an action so that a NaN stays one, which ONNX does not promise of `Clip`."""
    least, most = graph.constant(low), graph.constant(high)
    raised = graph.where(graph.node("Less", action, least), least, action)
    return graph.where(graph.node("Less", most, action), most, raised)


def _split(graph: Graph, value: str, pieces: int) -> Sequence[str]:
    """Split a value into numbers that float32 holds. The first of them, less the others, is the value."""
    if pieces == 1:
        return [value]

    def rounded(exact: str) -> str:
        return graph.cast(graph.cast(exact, np.float32), np.float64)

    first = rounded(value)
    excess = graph.where(graph.isfinite(first), graph.node("Sub", first, value), graph.constant(0))
    second = rounded(excess)
    return first, second, graph.node("Sub", excess, second)
