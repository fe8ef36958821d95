"""The kinds of value that settings have, and the base of their sections."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from icrl.core.spaces import input_name


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    is_scientific = isinstance(value, str) and "e" in value.lower()  # YAML reads 6e6 as text
    return float(value) if is_scientific else value


def _names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    return [input_name(name) for name in names] if isinstance(names, list | tuple) else value


def as_mapping(value: Any) -> Any:
    """Turn `NAME=TEXT`, or a list of those as the flags give it, into a mapping."""
    if not isinstance(value, str | list | tuple):
        return value
    pairs = [[part.strip() for part in str(item).split("=", 1)] for item in as_list(value)]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError("Write each as a name, = and its value")
    if len(dict(pairs)) < len(pairs):
        raise ValueError("A name is given twice")
    return dict(pairs)


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Count = Annotated[Whole, Field(ge=1)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Share = Annotated[Real, Field(ge=0, le=1)]
Level = Annotated[Real, Field(gt=0, lt=1)]
Names = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_names), Field(min_length=1)]
Layers = Annotated[tuple[Annotated[Count, Field(le=4096)], ...], Field(min_length=1, max_length=8)]


class Section(BaseModel):
    """A group of settings. The string below each field is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def plain_key(name: object) -> str:
    """Spell a key as the settings do, so that `Learning-Rate` is `learning_rate`."""
    return str(name).strip().lower().replace("-", "_")


def requirement(error: ValidationError) -> str:
    """Say what the first bad value should have been, in pydantic's words or in a validator's."""
    return error.errors()[0]["msg"].removeprefix("Value error, ")
