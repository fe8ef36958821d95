"""A shield on disk, with what identifies its rule."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.model_files import save_tensors
from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.guards.forecast import Forecast
from icrl.guards.guides import Guides
from icrl.guards.repertoire import Repertoire
from icrl.guards.shield import Parts, Shield
from icrl.guards.value import SafetyValue
from icrl.language.printer import text
from icrl.language.reading import checked_formula
from icrl.runs import migrations

KIND = "shield"


def digest(arrays: Iterable[Array]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return total.hexdigest()[:16]


def identity(constraint: Constraint) -> dict[str, Any]:
    """Of a run's constraint."""
    known = {"inputs": list(constraint.spaces.input_names), "dt": constraint.spaces.dt}
    if isinstance(constraint, Rule):
        return known | {"rule": constraint.specification.file_text()}
    assert isinstance(constraint, torch.nn.Module)
    weights = (tensor.numpy() for _, tensor in sorted(constraint.state_dict().items()))
    return known | {"rule": f"{constraint.kind} {digest(weights)}"}


def write_shield(file: Path, shield: Shield, belongs_to: Mapping[str, Any]) -> None:
    """A rule goes with it, since the value is in the scales that its terms had at the fit."""
    *arrays, layers = shield.value
    tensors = {str(at): one for at, one in enumerate((*arrays, *layers))}
    tensors |= {"familiar": shield.parts.familiar, **shield.forecast._asdict()}
    description = {
        "belongs_to": belongs_to,
        "spaces": asdict(shield.spaces),
        "repertoire": shield.repertoire,
        "guides": list(map(text, shield.guides.terms)),
        "about": shield.about,
    }
    if isinstance(rule := shield.constraint, Rule):
        description["rule"] = rule.description | {"spaces": asdict(rule.spaces)}
    save_tensors(file, KIND, {name: torch.tensor(np.array(one)) for name, one in tensors.items()}, description)


def stored_value(tensors: Mapping[str, torch.Tensor]) -> SafetyValue:
    centre, size, units, resting, *layers = (tensors[str(at)].numpy() for at in range(sum(map(str.isdigit, tensors))))
    return SafetyValue(centre, size, units, resting, tuple(layers))


def restored(tensors: Mapping[str, torch.Tensor], description: Mapping[str, Any], network: Constraint | None) -> Shield:
    """The shield of a `network` does not hold that."""
    if "rule" in description:
        rule = Rule(Spaces.from_json(description["rule"]["spaces"]))
        rule.description = migrations.rule_description(description["rule"])
        names, definitions = rule.spaces.symbols, rule.specification.definitions
        guides = Guides(rule, [checked_formula(one, names, definitions) for one in description["guides"]])
    elif network is None:
        raise ValueError("it holds no rule")
    else:
        guides = Guides(network, ())
    parts = Parts(
        Spaces.from_json(description["spaces"]),
        Repertoire.from_json(description["repertoire"]),
        tensors["familiar"].numpy(),
        stored_value(tensors),
        guides,
        Forecast(*(tensors[name].numpy() for name in Forecast._fields)),
    )
    return Shield(parts, description["about"])
