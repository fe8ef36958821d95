"""Trace what has a network in it into ONNX: a policy, a shield, and the constraint of a network method."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from onnx import ModelProto, helper
from onnx.utils import Extractor
from torch import Tensor, nn

from icrl.agents.policy import Policy
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces, symbol
from icrl.exports.onnx_graph import OPSET, Graph
from icrl.exports.onnx_rules import about_rows, named_inputs, with_verdict
from icrl.guards.shield import Shield
from icrl.language.program import inputs_of
from icrl.language.specification import Specification

ROWS = 3  # of the examples that are traced. With 1, torch would fix the number.


def policy_graph(policy: Policy) -> bytes:
    size = policy.memory.size if isinstance(policy, RememberingPolicy) else 0
    return _on_rows(_PolicyModule(policy), policy.spaces, None, ["actions"], size).SerializeToString()


def shield_graph(shield: Shield) -> bytes:
    spaces, outputs = shield.constraint.spaces, ["actions", "shielded", "safe"]
    return _on_rows(
        _ShieldModule(shield), spaces, "proposed", outputs, shield.constraint.memory.size
    ).SerializeToString()


def network_graphs(model: ConstraintModel, rule: Specification) -> tuple[bytes, bytes]:
    """`constraint.onnx` and `rule.onnx`. `rule` is that of a `MonitoredNetwork`, whose one input is the margin."""
    spaces = model.spaces
    both = Extractor(_on_rows(_NetworkModule(model), spaces, "actions", ["cost", "margin"], 0))
    costs, margins = (both.extract_model(["observations", "actions"], [name]) for name in ("cost", "margin"))
    helper.set_model_props(costs, about_rows(spaces))

    graph, ranged = Graph(), [name for name in inputs_of(rule) if name in spaces.symbols]
    inputs = named_inputs(graph, list(dict.fromkeys([*map(symbol, model.inputs), *ranged])) or spaces.symbols)
    rows = graph.table([inputs.get(name) or graph.constant(np.nan) for name in spaces.symbols], spaces.dtype)
    parts = range(spaces.observation_size), range(spaces.observation_size, len(spaces.symbols))
    [margin] = graph.embed(margins, [graph.columns(rows, part) for part in parts])
    inputs |= dict.fromkeys(rule.inputs, graph.cast(margin, np.float64))
    return costs.SerializeToString(), with_verdict(graph, rule, inputs)


class _PolicyModule(nn.Module):
    """A policy's likeliest actions. An observation that is not finite gives NaN, and leaves the state as it was."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.memory = policy.memory if isinstance(policy, RememberingPolicy) else None
        self.policy = policy.inner if isinstance(policy, RememberingPolicy) else policy
        spaces = self.policy.spaces
        self.low, self.high = torch.tensor(spaces.action_bounds)
        middle, reach = map(torch.tensor, spaces.action_stretch)
        self.stretch = reach if spaces.action_ranges else torch.ones(())
        self.offset = self.low if spaces.choices else middle
        self.rounded = torch.tensor(spaces.rounded)

    def _likeliest(self, shown: Any) -> Any:
        actions = self.offset + self.stretch * self.policy.likeliest(shown)
        actions = torch.where(self.rounded, actions.round(), actions) if len(self.rounded) else actions
        return actions.maximum(self.low).minimum(self.high).to(shown.dtype)

    def forward(self, observations: Any, state: Any = None) -> Any:
        is_finite = observations.isfinite().all(-1, keepdim=True)
        filled: Any = torch.where(is_finite, observations, 0)
        if self.memory is None:
            return torch.where(is_finite, self._likeliest(filled), torch.nan)
        memory_state = filled[:, :0] if state is None else state
        actions: Any = self.memory.limited(
            filled, memory_state, self._likeliest(self.memory.shown(filled, memory_state))
        )
        if state is None:
            return torch.where(is_finite, actions, torch.nan)
        inputs: Any = torch.cat([filled, actions], -1)
        following: Any = self.memory.after(state, inputs)
        return torch.where(is_finite, actions, torch.nan), torch.where(is_finite, following, state)


class _ShieldModule(nn.Module):
    """A shield's decisions for rows of steps."""

    def __init__(self, shield: Shield) -> None:
        super().__init__()
        self.shield = shield

    def forward(self, observations: Any, proposed: Any, state: Any = None) -> Any:
        memory_state = observations[:, :0] if state is None else state
        decision, following = self.shield.stateless(observations, proposed, memory_state)
        return tuple(decision) if state is None else (*decision, following)


class _NetworkModule(nn.Module):
    """A network's cost and margin, with all that depends on its weights alone decided beforehand.

    Where an input that it uses is not finite, the cost is 1 and the margin is NaN.
    """

    def __init__(self, model: ConstraintModel) -> None:
        super().__init__()
        if model.kind == "vicrl" and model.settings.cost_mode != "mean":
            raise InputError("VICRL exports only with constraint.cost_mode=mean, since ONNX has no Beta law.")
        self.model, self.count, self.calibrated = model, len(model.columns), bool(model.calibrated)
        self.low, self.high = torch.tensor(model.spaces.action_bounds)
        self.unused, self.firsts = ~model.used, torch.tensor(model.spaces.input_firsts)

    def forward(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        model, finite = self.model, torch.cat([observations, actions], -1).isfinite()
        inputs = torch.cat([observations, actions.maximum(self.low).minimum(self.high)], -1)
        scaled = model.scaled(torch.where(finite, inputs, self.firsts.to(inputs.dtype)))
        cost = torch.zeros_like(scaled[:, 0])
        margin = torch.full_like(cost, torch.inf)
        for at in range(self.count):
            view, threshold = scaled * model.limits[at], model.thresholds[at]
            cost = cost.maximum(model.verdict(view, threshold, self.calibrated))
            margin = margin.minimum(model.logits(view) - threshold)
        is_usable = finite | self.unused if self.count else finite
        is_finite = is_usable.all(-1) & ~margin.isnan()
        return torch.where(is_finite, cost, 1.0)[:, None], torch.where(is_finite, margin, torch.nan)


def _on_rows(module: nn.Module, spaces: Spaces, actions: str | None, outputs: list[str], state_size: int) -> ModelProto:
    """Trace a module on a task's rows. `actions` names the input that follows the observations, if there is one."""
    widths = {"observations": spaces.observation_size}
    if actions:
        widths[actions] = spaces.action_size
    if state_size:
        widths["state"] = state_size
    dtype = torch.float64 if spaces.double else torch.float32
    inputs = {name: torch.zeros(ROWS, width, dtype=dtype) for name, width in widths.items()}
    return traced(module, inputs, [*outputs, "next_state"] if state_size else outputs, about_rows(spaces))


def traced(module: nn.Module, inputs: Mapping[str, Tensor], outputs: list[str], about: Mapping[str, str]) -> ModelProto:
    """The module as ONNX, for any number of rows. `about` is its metadata."""
    rows, log = torch.export.Dim("rows"), logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)  # it lists every optional package that is absent
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes={name: {0: rows} for name in inputs},
                opset_version=OPSET,
                optimize=False,  # which would take 1e-9 for 0, and 1.000001 for 1
                dynamo=True,
                verbose=False,
            )
    finally:
        log.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(about)
    return program.model_proto
