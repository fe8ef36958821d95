"""The ONNX files of a rule, a run and a shield."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import cast

from icrl.api.shielding import stored_shield
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.rules.rule import Rule
from icrl.core.errors import InputError, InputWarning, require
from icrl.guards.monitored import read_monitored
from icrl.language.specification import Input
from icrl.runs import folder
from icrl.runs.loading import read_constraint
from icrl.runs.networks import read_policy


def _onnx(**graphs: bytes) -> dict[str, tuple[str, bytes]]:
    return {name: (f"{name}.onnx", graph) for name, graph in graphs.items()}


def of_rule(rule: Rule) -> dict[str, tuple[str, bytes]]:
    require("onnx", "onnx")
    from icrl.exports.onnx_rules import cost_graph, verdict_graph

    declared = dict.fromkeys(rule.spaces.symbols, Input()) | dict(rule.specification.declared)
    return _onnx(constraint=cost_graph(rule), rule=verdict_graph(replace(rule.specification, declared=declared)))


def of_run(path: Path, trust: bool) -> dict[str, tuple[str, bytes]]:
    require("onnxscript", "onnx")
    from icrl.exports import onnx_networks

    files = _onnx(policy=onnx_networks.policy_graph(read_policy(path))) if folder.has_agent(path) else {}
    if files and not (path / folder.CONSTRAINT).exists():
        return files
    constraint = read_constraint(path, trust)
    if isinstance(constraint, Rule):  # which is written node by node, where a network is traced by torch
        return files | of_rule(constraint) | of_shield(path, trust)
    costs, verdicts = onnx_networks.network_graphs(cast(ConstraintModel, constraint), read_monitored(path, trust).rule)
    return files | _onnx(constraint=costs, rule=verdicts)


def of_shield(path: Path, trust: bool) -> dict[str, tuple[str, bytes]]:
    try:
        shield = stored_shield(path, trust)
    except InputError as refusal:
        warnings.warn(f"shield.onnx is left out. {refusal}", InputWarning, stacklevel=3)
        return {}
    if shield is None:
        return {}
    require("onnxscript", "onnx")
    from icrl.exports.onnx_networks import shield_graph

    return _onnx(shield=shield_graph(shield))
