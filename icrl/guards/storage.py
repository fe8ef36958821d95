"""A shield's file, and what identifies the constraint that it was fitted for."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icrl.constraints.constraint import Constraint
from icrl.core.model_files import save_tensors
from icrl.core.spaces import Spaces
from icrl.guards.action_set import ActionSet
from icrl.guards.adapters import stored_adapter
from icrl.guards.forecast import Forecast
from icrl.guards.shield import Shield, ShieldParts
from icrl.guards.value import SafetyValue

KIND = "shield"


def identity(constraint: Constraint) -> dict[str, Any]:
    """What must be unchanged in a run's constraint, for its stored shield to hold."""
    return {"inputs": list(constraint.spaces.input_names), "dt": constraint.spaces.dt, "rule": constraint.fingerprint}


def write_shield(file: Path, shield: Shield, belongs_to: Mapping[str, Any]) -> None:
    """The arrays of the safety value are stored under their numbers, and the others under their names."""
    *scaling, layers = shield.value
    arrays = {str(number): array for number, array in enumerate((*scaling, *layers))}
    arrays |= {"familiar": shield.parts.familiar, **shield.forecast._asdict()}
    description = {
        "belongs_to": belongs_to,
        "spaces": asdict(shield.spaces),
        "repertoire": shield.action_set,
        "about": shield.about,
        **shield.adapter.description,
    }
    save_tensors(file, KIND, {name: torch.tensor(np.array(array)) for name, array in arrays.items()}, description)


def stored_value(tensors: Mapping[str, torch.Tensor]) -> SafetyValue:
    count = sum(name.isdigit() for name in tensors)
    centre, spread, margin_units, fallbacks, *layers = (tensors[str(number)].numpy() for number in range(count))
    return SafetyValue(centre, spread, margin_units, fallbacks, tuple(layers))


def restored(tensors: Mapping[str, torch.Tensor], description: Mapping[str, Any], network: Constraint | None) -> Shield:
    """The shield of a file's contents. A file holds its rule, but a `network` must be given."""
    parts = ShieldParts(
        Spaces.from_json(description["spaces"]),
        ActionSet.from_json(description["repertoire"]),
        tensors["familiar"].numpy(),
        stored_value(tensors),
        stored_adapter(description, network),
        Forecast(*(tensors[name].numpy() for name in Forecast._fields)),
    )
    return Shield(parts, description["about"])
