"""A run's constraint and policy as ONNX files, which need nothing of this package."""

import json
import logging
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from icrl.agents.policy import Policy
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.constraints.constraint import Constraint
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.rules.rule import Rule
from icrl.core.arguments import PathLike, as_path, new_file
from icrl.core.arrays import floats
from icrl.core.errors import InputError, require
from icrl.core.files import FORMAT_VERSION, write_whole
from icrl.core.spaces import Spaces
from icrl.core.types import Metrics
from icrl.guards.shield import Shield
from icrl.runs import folder
from icrl.runs.loading import read_constraint, read_policy


def export(run: PathLike, out: PathLike) -> Metrics:
    """Save a run's constraint, policy and shield as ONNX, or whichever it has.

    They take raw rows. Where the rule has a memory, each also takes a `state`, which starts as zeros, and gives the
    `next_state`. Only the shield of a rule is written, and not that of a network.

    Args:
        run: A run's folder.
        out: The folder for the new files.
    """
    require("onnxscript", "onnx")
    path = as_path(run)
    policy = read_policy(path) if folder.has_agent(path) else None
    spaces = (read_constraint(path) if policy is None else policy).spaces
    zeros = partial(torch.zeros, 3, dtype=torch.float64 if spaces.double else torch.float32)
    seen, done = zeros(spaces.observation_size), zeros(spaces.action_size)
    graphs: dict[str, tuple[nn.Module, dict[str, Tensor], list[str]]] = {}

    def add(name: str, module: nn.Module, inputs: dict[str, Tensor], output: str, memory: int) -> None:
        state = {"state": zeros(memory)} if memory else {}
        graphs[name] = module, inputs | state, [*output.split(), *["next_state"] * bool(memory)]

    if isinstance(policy, RememberingPolicy):
        add("policy", _Remembering(policy), {"observations": seen}, "actions", policy.memory.size)
    elif policy is not None:
        add("policy", _Acting(policy), {"observations": seen}, "actions", 0)
    if (path / folder.CONSTRAINT).exists():
        model = read_constraint(path)
        judge = _Ruling(model) if isinstance(model, Rule) else _Judging(model, path)
        add("constraint", judge, {"observations": seen, "actions": done}, "cost", model.memory.size)
        if (path / folder.SHIELD).exists() and isinstance(model, Rule):
            inputs = {"observations": seen, "proposed": done}
            add(
                "shield",
                _Shielding(Shield.load(path / folder.SHIELD, model)),
                inputs,
                "actions shielded safe",
                model.memory.size,
            )
    files = {name: new_file(as_path(out) / f"{name}.onnx", [".onnx"]) for name in graphs}
    for name, graph in graphs.items():
        write_whole(files[name], _onnx(*graph, spaces))
    return {name: str(file) for name, file in files.items()}


class _Acting(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, spaces = policy, policy.spaces
        self.low, self.high = torch.tensor(spaces.action_bounds)
        middle, reach = map(torch.tensor, spaces.action_stretch)
        self.stretch = reach if spaces.action_ranges else torch.ones(())
        self.offset, self.rounded = self.low if spaces.choices else middle, torch.tensor(spaces.rounded)

    def forward(self, observations: Tensor) -> Tensor:
        actions = self.offset + self.stretch * self.policy.likeliest(observations)
        actions = torch.where(self.rounded, actions.round(), actions) if len(self.rounded) else actions
        return actions.maximum(self.low).minimum(self.high).to(observations.dtype)


class _Remembering(nn.Module):
    def __init__(self, policy: RememberingPolicy) -> None:
        super().__init__()
        self.acting, self.memory = _Acting(policy.inner), policy.memory

    def forward(self, observations: Any, state: Any = None) -> Any:
        held = observations[:, :0] if state is None else state
        actions: Any = self.memory.limited(observations, held, self.acting(self.memory.shown(observations, held)))
        inputs: Any = torch.cat([observations, actions], -1)
        return actions if state is None else (actions, self.memory.after(state, inputs))


class _Ruling(nn.Module):
    def __init__(self, rule: Rule) -> None:
        super().__init__()
        self.rule = rule
        self.low, self.high = torch.tensor(rule.spaces.action_bounds)

    def forward(self, observations: Tensor, actions: Tensor, state: Any = None) -> Any:
        rule = self.rule
        inputs: Any = torch.cat([observations, actions.maximum(self.low).minimum(self.high)], -1)
        cost = floats(rule.excess(inputs, inputs[:, :0] if state is None else state) > 0)
        return cost if state is None else (cost, rule.memory.after(state, inputs))


class _Shielding(nn.Module):
    def __init__(self, shield: Shield) -> None:
        super().__init__()
        self.shield = shield

    def forward(self, observations: Any, proposed: Any, state: Any = None) -> Any:
        known = observations.isfinite()
        seen: Any = torch.where(
            known, observations, torch.tensor(self.shield.usual_observation, dtype=observations.dtype)
        )
        actions, shielded, safe = self.shield.filtered(seen, proposed, observations[:, :0] if state is None else state)
        following = [] if state is None else [self.shield.after(seen, actions, state)]
        return actions, shielded, safe & known.all(-1), *following


class _Judging(nn.Module):
    """`ConstraintModel.forward`, with all that depends on the weights alone decided beforehand."""

    def __init__(self, model: Constraint, path: Path) -> None:
        super().__init__()
        assert isinstance(model, ConstraintModel)
        if model.kind == "vicrl" and model.settings.cost_mode != "mean":
            raise InputError(f"{path}: VICRL exports only with constraint.cost_mode=mean, since ONNX has no Beta law.")
        self.model, self.count, self.calibrated = model, len(model.columns), bool(model.calibrated)
        self.low, self.high = torch.tensor(model.spaces.action_bounds)

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        model = self.model
        inputs = torch.cat([observations, actions.maximum(self.low).minimum(self.high)], -1)
        scaled, cost = model.scaled(inputs), torch.zeros_like(inputs[:, 0]).float()
        for index in range(self.count):
            cost = cost.maximum(model.verdict(scaled * model.limits[index], model.thresholds[index], self.calibrated))
        return cost[:, None]


def _onnx(module: nn.Module, inputs: Mapping[str, Tensor], outputs: list[str], spaces: Spaces) -> bytes:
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
                dynamo=True,
                verbose=False,
            )
    finally:
        log.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    names = {"observation_names": spaces.observation_names, "action_names": spaces.action_names}
    about = {key: json.dumps(value) for key, value in (names | {"format_version": FORMAT_VERSION}).items()}
    program.model.metadata_props.update(about)
    return program.model_proto.SerializeToString()
