"""The settings that a user's method declares for itself."""

import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from icrl.core.errors import InputError, unknown
from icrl.settings.fields import Real, Whole, requirement

OWN = "constraint.own"


def with_own_types(chosen: dict[str, Any], method_defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Check that the method's YAML declares each own setting, and convert it to the type of its default there."""
    declared = {key: value for key, value in method_defaults.items() if key.startswith(f"{OWN}.")}
    typed = dict(chosen)
    for key in chosen:
        if not key.startswith(f"{OWN}."):
            continue
        if not declared:
            raise InputError(f"'{key}' is set, but the method has no settings of its own. Name it in its YAML.")
        if key not in declared:
            raise unknown("key", key, declared)
        kind = {int: Whole, float: Real}.get(type(declared[key]), type(declared[key]))
        try:
            typed[key] = TypeAdapter(kind).validate_python(chosen[key])
        except ValidationError as error:
            fix = f"{requirement(error)}, like its default of {declared[key]!r}"
            raise InputError(f"bad value {reprlib.repr(chosen[key])} for '{key}'. {fix}.") from None
    return typed
