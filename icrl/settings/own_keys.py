"""The settings that a user's method declares for itself."""

import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from icrl.core.errors import InputError, unknown
from icrl.settings.fields import Real, Whole

OWN = "constraint.own"


def with_own_types(chosen: dict[str, Any], of_method: Mapping[str, Any]) -> dict[str, Any]:
    """A method's own setting must be one that its YAML names, and takes the type of its default there."""
    declared, typed = {key: value for key, value in of_method.items() if key.startswith(f"{OWN}.")}, dict(chosen)
    for key in (key for key in chosen if key.startswith(f"{OWN}.")):
        if not declared:
            raise InputError(f"'{key}' is set, but the method has no settings of its own. Name it in its YAML.")
        if key not in declared:
            raise unknown("key", key, declared)
        kind = {int: Whole, float: Real}.get(type(declared[key]), type(declared[key]))
        try:
            typed[key] = TypeAdapter(kind).validate_python(chosen[key])
        except ValidationError as error:
            rule = f"{error.errors()[0]['msg'].removeprefix('Value error, ')}, like its default of {declared[key]!r}"
            raise InputError(f"bad value {reprlib.repr(chosen[key])} for '{key}'. {rule}.") from None
    return typed
